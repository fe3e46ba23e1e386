"""Success criteria: whether an episode achieved the task's objective, whatever its return."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Mask
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.tasks.balance import BalanceMetric
from bpe_ros.tasks.episode import EpisodeFactory
from bpe_ros.tasks.user_functions import EpisodeFunction, require_boolean


class SuccessCriterion(ABC):
    """Classifies episodes as successes or failures."""

    @property
    @abstractmethod
    def description(self) -> str:
        """The success condition, as a verb phrase for messages."""

    @abstractmethod
    def classify_episodes(self, trajectory: Trajectory) -> Mask:
        """Return whether each episode succeeded, with the leading axes of `trajectory`."""


@dataclass(frozen=True, eq=False)
class BalanceCriterion(SuccessCriterion):
    """The default for a swing-up: the episode ends with the robot balanced at its goal."""

    metric: BalanceMetric

    @property
    def description(self) -> str:
        return "ends balanced at the goal"

    def classify_episodes(self, trajectory: Trajectory) -> Mask:
        return self.metric.compute_shortfall(trajectory) <= self.metric.config.max_success_shortfall


@dataclass(frozen=True, eq=False)
class FunctionCriterion(SuccessCriterion):
    """The setting `success`: the user's `function(episode) -> bool`."""

    function: EpisodeFunction
    episode_factory: EpisodeFactory

    @property
    def description(self) -> str:
        return f"passes {self.function.reference.attribute}"

    def classify_episodes(self, trajectory: Trajectory) -> Mask:
        episodes = self.episode_factory.iterate_episodes(trajectory)
        successes = self.function.evaluate_episodes(episodes, require_boolean)
        return np.reshape(successes, trajectory.batch_shape)
