"""The `Task` base class: episode conditions, a reward, and a factory for the policy."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.parameterization import Parameterization
from bpe_ros.settings.group import SettingsGroup

if TYPE_CHECKING:
    from bpe_ros.commands.base import CommandedRobot
    from bpe_ros.robot.dynamics import DynamicsParameters
    from bpe_ros.signals.base import SignalSource
    from bpe_ros.tasks.success import SuccessCriterion

SEED_COUNT = 2**31  # episode seeds are sampled from range(SEED_COUNT)


@dataclass(frozen=True, eq=False, kw_only=True)
class Task(ABC):
    """A problem to learn. It holds no policy and no posterior.

    Attributes:
        settings_group: the class of the settings from which the task is created.
        default_library_ranges: the parameter ranges of a motion library, unless they are set.
        is_benchmark: whether a run on less than the default budget may end without success.
        setup_episode_count: the number of episodes that `from_settings` runs, which count against
            the budget.
        trainer_name: the key in `SEQUENTIAL_TRAINERS` of a trainer that replaces the policy search.
        backends: the names of the backends that can run the task. The default is `pybullet` if it
            is listed, and otherwise the first name.
        default_budget: the number of simulated episodes, unless the budget is set.
        is_stochastic: whether one candidate's return changes from one episode to the next.
        unused_settings: the names in `settings_group` that have no effect in this configuration.
        notices: sentences for the user about how the task's input files were interpreted.
        robot: the robot of a `RobotTask`, and otherwise None.
        initial_observations: (N, inputs) the observations of the setup episodes, which normalize
            the policy's inputs. It is empty if the task defines the input scales.
    """

    settings_group: ClassVar[type[SettingsGroup]]
    default_library_ranges: ClassVar[Mapping[str, Any]] = {}
    is_benchmark: ClassVar[bool] = False
    setup_episode_count: ClassVar[int] = 0
    trainer_name: ClassVar[str | None] = None

    name: str
    backends: tuple[str, ...]
    default_budget: int
    is_stochastic: bool = True
    unused_settings: frozenset[str] = frozenset()
    notices: tuple[str, ...] = ()
    robot: "CommandedRobot | None" = None
    initial_observations: Array = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: Any) -> Self:
        """Return the task for an instance of `settings_group`, or raise `BpeError`."""

    @abstractmethod
    def create_policy(self, dynamics: "DynamicsParameters | None" = None) -> Parameterization:
        """Return the policy to learn for this task, unless a stored policy replaces it.

        Args:
            dynamics: the most likely dynamics, or None for the robot's default dynamics.
        """

    @property
    def joint_names(self) -> tuple[str, ...]:
        return ()

    @property
    def signal_sources(self) -> "tuple[SignalSource, ...]":
        return ()

    @property
    def success_criterion(self) -> "SuccessCriterion | None":
        return None

    def sample_conditions(self, rng: np.random.Generator, episode_count: int) -> EpisodeConditions:
        """Return the conditions of `episode_count` episodes, which all candidates share."""
        return EpisodeConditions.from_seeds(rng.integers(SEED_COUNT, size=episode_count))

    def stratify_conditions(
        self, conditions: EpisodeConditions, offset: float
    ) -> EpisodeConditions:
        """Return `conditions` with evenly spaced initial states, if the task defines a spacing.

        Args:
            offset: the shift of the initial states, as a fraction of the spacing, from 0 to 1.
        """
        return conditions

    def collect_observations(self, policy: Parameterization, candidates: Array, seed: int) -> Array:
        """Run one episode of each of (J, n) `candidates`, and return (N, inputs) observations.

        Only a task with `initial_observations` collects observations.
        """
        return np.empty((0, 0))

    def is_policy_compatible(
        self, policy: Parameterization, local_policy: Parameterization
    ) -> bool:
        """Return whether the task can run `policy`. `local_policy` is from `create_policy`."""
        has_same_type = type(policy) is type(local_policy)
        return has_same_type and policy.parameter_count == local_policy.parameter_count

    def get_traits(self) -> dict[str, Any]:
        """Return the properties that must match for tasks to share solutions, as in a library."""
        return {"robot": self.name}


class EnvironmentTask(ABC):
    """A task that the backend `gymnasium` can run."""

    @abstractmethod
    def create_environment(self) -> Any:
        """Return a new `gymnasium.Env`."""

    def reset_environment(self, environment: Any, conditions: EpisodeConditions, index: int) -> Any:
        """Reset `environment` for episode `index` of `conditions`, and return the observation."""
        observation, _ = environment.reset(seed=int(conditions.seed[index]))
        return observation
