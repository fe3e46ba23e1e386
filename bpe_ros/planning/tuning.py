"""Searches a swing-up's parameters for a sure catch, and for a sure recovery."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.planning.problem import SwingUpProblem
from bpe_ros.planning.robustness import RobustnessEvaluator
from bpe_ros.policies.swing_up import SwingUpPolicy
from bpe_ros.policies.swing_up_design import FROZEN_SIGMA
from bpe_ros.tasks.base import SEED_COUNT

ConditionSampler = Callable[[int], EpisodeConditions]
"""Returns the conditions of the given number of episodes."""


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """One search.

    Attributes:
        sigmas: the initial standard deviation of each searched field of `SwingUpParameters`.
        repeats: the number of episodes for each candidate.
        max_joint_step_count: the number of physics steps times joints after which the search ends.
    """

    sigmas: Mapping[str, float]
    max_iteration_count: int
    max_joint_step_count: int
    population: int = 16
    repeats: int = 12


def search_parameters(
    evaluator: RobustnessEvaluator,
    policy: SwingUpPolicy,
    parameters: Array,
    sample_conditions: ConditionSampler,
    config: SearchConfig,
    rng: np.random.Generator,
) -> Array:
    """Return the (n,) mean of a search from `parameters`, for the highest robustness score."""
    task = evaluator.task
    sigma = policy.create_sigma(config.sigmas)
    is_searched = sigma > FROZEN_SIGMA
    optimizer = BPE(
        parameters[is_searched],
        sigma[is_searched],
        int(rng.integers(SEED_COUNT)),
        population=config.population,
    )
    episode_cost = task.step_count * task.robot.substep_count * task.robot.joint_count
    iteration_cost = episode_cost * config.population * config.repeats
    affordable_count = math.ceil(config.max_joint_step_count / iteration_cost)
    candidates = np.tile(parameters, (config.population, 1))
    for _ in range(min(config.max_iteration_count, affordable_count)):
        candidates[:, is_searched] = optimizer.ask()
        conditions = sample_conditions(config.repeats)
        optimizer.tell(evaluator.score_candidates(policy, candidates, conditions).scores)
    candidates[0, is_searched] = optimizer.mean
    return candidates[0]


def add_pushes(
    conditions: EpisodeConditions,
    problem: SwingUpProblem,
    policy: SwingUpPolicy,
    max_push: float,
    rng: np.random.Generator,
) -> EpisodeConditions:
    """Return `conditions` that start on the plan or at the goal, just after a push.

    Args:
        max_push: the largest change in an unstable joint's velocity, as a multiple of its scale.
    """
    joint_count = problem.robot.joint_count
    states = policy.design.states[:, : 2 * joint_count]
    episode_count = len(conditions)
    knot_indices = np.minimum(rng.integers(2 * len(states), size=episode_count), len(states) - 1)
    position, velocity = np.hsplit(states[knot_indices], 2)
    # An impulse on one unstable joint also changes the velocities of the joints that it drags.
    pushed_indices = rng.choice(np.flatnonzero(problem.is_unstable), episode_count)
    episode_indices = np.arange(episode_count)
    responses = np.linalg.inv(problem.rigid_body.compute_mass_matrix(position))
    responses = responses[episode_indices, pushed_indices]
    responses /= responses[episode_indices, pushed_indices, None]
    if problem.robot.command_interface.has_servo:
        responses[:, : problem.robot.driven_count] = 0
    magnitudes = rng.choice([-1, 1], episode_count) * rng.uniform(0.2, 1, episode_count) * max_push
    changes = magnitudes * problem.state_scale[joint_count + pushed_indices]
    return replace(conditions, position=position, velocity=velocity + changes[:, None] * responses)
