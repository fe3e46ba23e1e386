"""Samples distant goals for a free-goal motion, as a local search cannot pass an obstacle.

The samples depend only on the limits and the scene. Each evaluated sample counts as an episode.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.policies.free_dmp import FreeDmpPolicy
from bpe_ros.training.initializers.base import Initializer, InitializerContext, InitialSolution


@dataclass(frozen=True)
class GoalSamplingConfig:
    """Hyperparameters of `GoalSamplingInitializer`. Sigmas are in smooth-basis coordinates.

    Attributes:
        candidate_count: the number of candidates in one iteration.
        max_goal_count: the maximum number of goals that are sampled in one iteration.
        detour_count: the number of paths that are tried for each goal, with increasing detours.
        goal_sigma: the standard deviation of a goal's displacement.
        detour_sigma: the standard deviation of the largest detour.
        clearance_m: the minimum distance to obstacles.
        max_range_fraction: the maximum displacement of a goal, as a fraction of its distance to a
            joint limit.
    """

    candidate_count: int = 24
    max_goal_count: int = 200
    detour_count: int = 12
    goal_sigma: float = 8.0
    detour_sigma: float = 4.0
    clearance_m: float = 0.02
    max_range_fraction: float = 0.7


@dataclass(frozen=True)
class GoalSamplingInitializer(Initializer):
    """Adds a sampler of distant goals to a simulated search that has no warm start."""

    config: GoalSamplingConfig = GoalSamplingConfig()

    def is_applicable(self, context: InitializerContext, current: InitialSolution) -> bool:
        policy = current.solution.policy
        if current.is_warm_start or context.settings.is_on_robot:
            return False
        return isinstance(policy, FreeDmpPolicy) and policy.has_free_goal

    def find_initial_solution(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        robot = context.problem.robot_task.robot
        sampler = partial(self._sample_candidates, robot, current.solution.policy)
        return replace(current, sampler=sampler)

    def create_placeholder(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        return self.find_initial_solution(context, current)

    def _sample_candidates(
        self,
        robot: CommandedRobot,
        policy: FreeDmpPolicy,
        center: Array,
        sigma_factor: float,
        rng: np.random.Generator,
    ) -> Array:
        """Return (n,) `center`, followed by feasible candidates whose goals are around its goal."""
        config = self.config
        joint_count = len(policy.start)
        basis = policy.compute_basis()
        # The basis has the goal's directions, the duration's if it is learned, and then the path's.
        path_offset = joint_count + 1 if policy.min_duration else joint_count
        goal_basis = basis[:, :joint_count]
        detour_basis = basis[:, path_offset : path_offset + joint_count]
        center_goal = policy.compute_path(center[None])[-1]  # of an ensemble of one
        limits = robot.driven_limits
        goal_scale = goal_basis[policy.weight_count :].sum(axis=0)
        min_step = config.max_range_fraction * (limits.lower - center_goal) / goal_scale
        max_step = config.max_range_fraction * (limits.upper - center_goal) / goal_scale
        detour_factors = np.linspace(0, 1, config.detour_count)[:, None]
        candidates = [center]
        for _ in range(config.max_goal_count):
            goal_step = rng.normal(0, sigma_factor * config.goal_sigma, joint_count)
            direct_motion = center + goal_basis @ np.clip(goal_step, min_step, max_step)
            detours = rng.normal(0, config.detour_sigma, (config.detour_count, joint_count))
            motions = direct_motion + (detours * detour_factors) @ detour_basis.T
            candidate = self._select_feasible_motion(robot, policy, motions)
            if candidate is not None:
                candidates.append(candidate)
            if len(candidates) == config.candidate_count:
                break
        return np.array(candidates)

    def _select_feasible_motion(
        self, robot: CommandedRobot, policy: FreeDmpPolicy, motions: Array
    ) -> Array | None:
        """Return the first of the (N, n) `motions` that has clearance. All have the same goal.

        Return None if no motion has clearance, or if the first such motion fails `check_path`.
        """
        clearance = self.config.clearance_m
        ensembles = motions[:, None]  # each has one member
        paths = policy.bind_parameters(ensembles).position
        for motion, driven_path in zip(motions, paths, strict=True):
            path = robot.append_passive_positions(driven_path)
            if robot.scene.has_clearance(path, clearance):
                return motion if robot.check_path(driven_path) is None else None
            if not robot.scene.has_clearance(path[-1:], clearance):
                return None  # no detour can change the goal
        return None
