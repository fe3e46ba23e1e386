"""Backtracking from a final controller that violates a limit, toward the incumbent.

The optimum often lies on a limit. Backtracking uses only which episodes fail, and not the returns.
"""

from collections.abc import Sequence

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.policies.base import OpenLoopPolicy
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import Problem


def find_feasible_fraction(
    problem: Problem,
    start_members: Array,
    end_members: Array,
    conditions: EpisodeConditions,
    fractions: Sequence[float],
) -> float:
    """Return a fraction of the distance between two (M, n) controllers at which no episode fails.

    The result is the second of two consecutive feasible `fractions`, which leaves a margin for
    other conditions. The result is 1 if `end_members` is feasible, or if there is no such pair.
    """
    robot = problem.task.robot
    if robot is None or not robot.enforces_limits:
        return 1.0
    if isinstance(problem.policy, OpenLoopPolicy):  # its motion was checked when it was planned
        return 1.0
    with create_simulator(problem) as simulator:

        def is_feasible(fraction: float) -> bool:
            members = interpolate_parameters(start_members, end_members, fraction)
            candidates = members[None]  # a batch of one
            evaluation = simulator.evaluate_candidates(problem.policy, candidates, conditions)
            return bool(np.isfinite(evaluation.returns).all())

        if is_feasible(1.0):
            return 1.0
        is_previous_feasible = False
        for fraction in fractions:
            is_current_feasible = is_feasible(fraction)
            if is_current_feasible and is_previous_feasible:
                return fraction
            is_previous_feasible = is_current_feasible
    return 1.0


def interpolate_parameters(start: Array, end: Array, fraction: float) -> Array:
    return start + fraction * (end - start)
