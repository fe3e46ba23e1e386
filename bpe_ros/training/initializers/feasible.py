"""Ensures in simulation that a search from scratch starts within the robot's limits.

The objective is the utilization, which is the peak fraction of a limit, and not the reward.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import SearchSpace
from bpe_ros.core.status import PROGRESS
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.policies.balancing import BalancingPolicy
from bpe_ros.policies.base import OpenLoopPolicy, Policy
from bpe_ros.simulation.simulator import DEFAULT_SIMULATOR_CONFIG, Simulator
from bpe_ros.training.algorithms import create_preconditioned_optimizer
from bpe_ros.training.initializers.base import Initializer, InitializerContext, InitialSolution

DIVERGED_UTILIZATION = 1e9  # replaces the NaN of a simulation that diverged

logger = logging.getLogger(__name__)

UtilizationFunction = Callable[[Array], Array]
"""Maps (J, n) candidates to the (J, driven) peak fractions of a limit in an episode from home."""


@dataclass(frozen=True)
class FeasibleInitializerConfig:
    """Hyperparameters of `FeasibleInitializer`.

    Attributes:
        target_utilization: the utilization at which the search stops. It is below 1 to leave a
            margin.
        min_penalized_utilization: the utilization below which a candidate has no cost.
        max_iteration_count: the maximum number of iterations of the search for the mean.
        sample_count: the number of random candidates that test a sigma.
        max_halving_count: the number of successively halved sigmas that are tried.
        max_step_count: the maximum number of simulated control periods in an episode.
    """

    target_utilization: float = 0.9
    min_penalized_utilization: float = 0.5
    max_iteration_count: int = 150
    sample_count: int = 8
    max_halving_count: int = 8
    max_step_count: int = 1000


@dataclass(frozen=True)
class FeasibleInitializer(Initializer):
    """Searches for a feasible mean, and for a sigma at which most samples are feasible."""

    config: FeasibleInitializerConfig = FeasibleInitializerConfig()

    def is_applicable(self, context: InitializerContext, current: InitialSolution) -> bool:
        robot = context.problem.task.robot
        if robot is None or not robot.enforces_limits or current.is_warm_start:
            return False
        # An open-loop motion starts smoothly by design, and a swing-up uses `SwingUpInitializer`.
        return not isinstance(current.solution.policy, OpenLoopPolicy | BalancingPolicy)

    def find_initial_solution(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        problem = context.problem
        task = problem.robot_task
        policy = current.solution.policy
        space = policy.get_search_space(np.random.default_rng(context.settings.seed))
        samples_per_step = BPE.default_population * task.robot.joint_count
        max_steps_in_memory = DEFAULT_SIMULATOR_CONFIG.max_sample_count // samples_per_step
        short_task = task.limit_step_count(min(self.config.max_step_count, max_steps_in_memory))
        with Simulator(short_task, problem.dynamics_model) as simulator:
            compute_utilization = partial(_compute_utilization, simulator, policy)
            mean = self._find_mean(compute_utilization, space, current.parameters)
            sigma_factor = self._find_sigma_factor(compute_utilization, space, mean)
        return current.with_parameters(mean, sigma_factor)

    def _find_mean(
        self, compute_utilization: UtilizationFunction, space: SearchSpace, initial_mean: Array
    ) -> Array:
        config = self.config
        create_inner = partial(BPE, bounds=space.bounds)
        optimizer = create_preconditioned_optimizer(space, create_inner, initial_mean, space.sigma)
        for iteration in range(config.max_iteration_count):
            logger.log(
                PROGRESS,
                "Searching for an initial policy within the limits: step %d of at most %d",
                iteration + 1,
                config.max_iteration_count,
            )
            utilization = compute_utilization(np.vstack([optimizer.mean, optimizer.ask()]))
            mean_utilization = utilization[0]
            candidate_utilization = utilization[1:]
            max_utilization = config.target_utilization if iteration > 0 else 1
            if mean_utilization.max() < max_utilization:
                return optimizer.mean
            excess = np.maximum(candidate_utilization / config.min_penalized_utilization, 1)
            optimizer.tell(-(np.log(excess) ** 2).sum(axis=1))
        return initial_mean

    def _find_sigma_factor(
        self, compute_utilization: UtilizationFunction, space: SearchSpace, mean: Array
    ) -> float:
        shape = (self.config.sample_count, len(mean))
        steps = space.sigma * np.random.default_rng(0).standard_normal(shape)
        if space.create_preconditioner is not None:
            steps = space.create_preconditioner(mean, np.empty(0))(steps)
        for halving_count in range(self.config.max_halving_count):
            utilization = compute_utilization(mean + steps / 2**halving_count)
            if np.median(utilization.max(axis=1)) < 1:
                return 0.5**halving_count
        return 1.0


def _compute_utilization(simulator: Simulator, policy: Policy, candidates: Array) -> Array:
    robot = simulator.task.robot
    conditions = simulator.task.create_home_conditions()
    ensembles = candidates[:, None]  # each has one member
    episodes = simulator.run_episodes(policy, ensembles, conditions)
    utilization = robot.limits.compute_utilization(
        episodes.position[:, 0], episodes.velocity[:, 0], robot.is_coasting
    )
    return np.nan_to_num(utilization[:, : robot.driven_count], nan=DIVERGED_UTILIZATION)
