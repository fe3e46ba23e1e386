"""Scores swing-ups on varied dynamics, by how surely they end in balance.

The score does not use the reward, which seldom distinguishes a sure catch from a lucky one.
"""

from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.core.arrays import Array, Indices, Mask
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.policies.swing_up import SwingUpPolicy
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.simulation.dynamics_model import DynamicsModel
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.tasks.robot import RobotTask


@dataclass(frozen=True)
class RobustnessConfig:
    """The terms of the score. A failed balance costs 1.

    Attributes:
        fault_cost: the cost of an episode that violates a limit or collides.
        error_cost: the maximum cost of the mean error at the end of an episode.
        delay_cost: the cost of being away from the goal for the whole episode.
        near_goal_rad: the error in an unstable joint below which the robot counts as at the goal.
    """

    fault_cost: float = 2.0
    error_cost: float = 0.5
    delay_cost: float = 0.3
    near_goal_rad: float = 0.3


@dataclass(frozen=True, eq=False)
class BalanceScores:
    """(J, K) scores, which are at most 0, and whether each episode ends safely in balance."""

    scores: Array
    is_balanced: Mask


class RobustnessEvaluator:
    """Simulates `task` on the samples of `posterior`."""

    def __init__(
        self, task: RobotTask, posterior: DynamicsPosterior, config: RobustnessConfig
    ) -> None:
        self.task = task
        self._config = config
        self._simulator = Simulator(task, DynamicsModel(posterior, samples_posterior=True))

    def create_conditions(self, sample_indices: Indices) -> EpisodeConditions:
        """Return one episode from home for each of the (K,) `sample_indices`."""
        conditions = EpisodeConditions.at_rest(self.task.robot.home, len(sample_indices))
        return replace(conditions, posterior_index=sample_indices)

    @np.errstate(invalid="ignore", over="ignore")
    def score_candidates(
        self, policy: SwingUpPolicy, candidates: Array, conditions: EpisodeConditions
    ) -> BalanceScores:
        """Run each of the (J, n) `candidates` under each of the K `conditions`."""
        config = self._config
        task = self.task
        robot = task.robot
        metric = task.balance_metric
        episodes = self._simulator.run_episodes(policy, candidates[:, None], conditions)
        has_fault = robot.limits.has_violation(
            episodes.position, episodes.velocity, robot.is_coasting
        )
        if robot.scene.can_collide:
            for index in robot.check_episodes(episodes):
                has_fault[index] = True
        shortfall = metric.compute_shortfall(episodes)
        errors = metric.compute_errors(episodes.position)
        final_error = (errors[..., -metric.hold_step_count :, :] / metric.tolerance).max(axis=-1)
        is_away = (errors[..., metric.is_unstable] > config.near_goal_rad).any(axis=-1)
        costs = shortfall + config.error_cost * np.tanh(final_error / 2).mean(axis=-1)
        costs += config.delay_cost * is_away.mean(axis=-1)
        max_cost = config.fault_cost + config.error_cost + config.delay_cost
        return BalanceScores(
            scores=-np.where(has_fault, max_cost, costs),
            is_balanced=~has_fault & (shortfall < metric.config.max_success_shortfall),
        )
