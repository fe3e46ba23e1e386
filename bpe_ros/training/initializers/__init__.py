"""Initializers, which select the solution that a search starts from."""

from typing import Any

import numpy as np

from bpe_ros.core.parameterization import Solution
from bpe_ros.core.registry import Registry
from bpe_ros.training.config import TrainingConfig
from bpe_ros.training.initializers.base import Initializer, InitializerContext, InitialSolution

INITIALIZERS: Registry[type[Initializer]] = Registry(
    {
        "previous_run": "bpe_ros.training.initializers.previous_run:PreviousRunInitializer",
        "demonstration": "bpe_ros.training.initializers.demonstration:DemonstrationInitializer",
        "library": "bpe_ros.training.initializers.library:LibraryInitializer",
        "plan": "bpe_ros.training.initializers.plan:PlanInitializer",
        "swing_up": "bpe_ros.training.initializers.swing_up:SwingUpInitializer",
        "feasible": "bpe_ros.training.initializers.feasible:FeasibleInitializer",
        "clearance": "bpe_ros.training.initializers.clearance:ClearanceInitializer",
        "goal_sampling": "bpe_ros.training.initializers.goal_sampling:GoalSamplingInitializer",
        "pretraining": "bpe_ros.training.initializers.pretraining:PretrainingInitializer",
    }
)
"""The initializers, in order. Each applicable initializer refines the preceding result."""


def get_initializer(name: str, config: TrainingConfig) -> Initializer:
    """Return the instance that `config` has for `name`, or else a default one."""
    if name in config.initializers:
        return config.initializers[name]
    return INITIALIZERS[name]()


def find_initial_solution(
    context: InitializerContext, warm_start: Solution[Any] | None = None
) -> InitialSolution:
    """Apply the initializers to `warm_start`, or else to the policy's untrained parameters."""
    if warm_start is None:
        initial_solution = create_untrained_solution(context)
    else:
        initial_solution = InitialSolution.from_warm_start(warm_start, context.config)
    for name in INITIALIZERS:
        initializer = get_initializer(name, context.config)
        if initializer.is_applicable(context, initial_solution):
            initial_solution = initializer.find_initial_solution(context, initial_solution)
    return initial_solution


def create_placeholder_solution(context: InitializerContext) -> InitialSolution:
    """Return a solution with the structure of `find_initial_solution`, for a resumed run."""
    initial_solution = create_untrained_solution(context)
    for name in INITIALIZERS:
        initializer = get_initializer(name, context.config)
        if initializer.is_applicable(context, initial_solution):
            initial_solution = initializer.create_placeholder(context, initial_solution)
    return initial_solution


def create_untrained_solution(context: InitializerContext) -> InitialSolution:
    """Return the mean of the policy's search space, for the run's seed."""
    policy = context.problem.policy
    space = policy.get_search_space(np.random.default_rng(context.settings.seed))
    members = space.mean[None]  # an ensemble of one
    return InitialSolution(solution=Solution(policy, members))
