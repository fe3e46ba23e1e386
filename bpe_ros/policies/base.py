"""The interfaces of policies.

Shapes: n parameters, M members of an ensemble, J candidates, and K episodes for each candidate.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import Parameterization, Solution
from bpe_ros.core.trajectory import Signals
from bpe_ros.kernels.policy import CompiledPolicy
from bpe_ros.policies.context import PolicyContext, PolicyProfile
from bpe_ros.settings.tasks import CustomTaskSettings
from bpe_ros.signals.observation import ObservationBuilder


class Policy(Parameterization):
    """A parameterized controller: a `FeedbackPolicy` or a `TrajectoryPolicy`.

    Its stored fields are numbers and tuples of them.

    Attributes:
        search_keys: the stored keys that affect only the search, and not the controller.
        adaptable_keys: the other stored keys in which `adopt_solution` allows a difference.
        default_library_task_count: the default number of tasks in a motion library.
        max_library_parameter_count: the largest `parameter_count` that a motion library accepts,
            which limits its memory use.
        accepts_custom_observation: whether the inputs may come from the user's `observe`.
        learns_goal_and_duration: whether `goal: free` and a range of durations are supported.
        has_initial_controller: whether the initial parameters are the user's working controller,
            which runs first on a robot and is replaced only by a better one.
        is_planned: whether an initializer computes the policy from a model of the dynamics, so that
            it is planned again after each fit, and its few parameters need only a short search.
    """

    search_keys: ClassVar[tuple[str, ...]] = ()
    adaptable_keys: ClassVar[tuple[str, ...]] = ()
    default_library_task_count: ClassVar[int] = 12
    max_library_parameter_count: ClassVar[float] = 3000
    accepts_custom_observation: ClassVar[bool] = False
    learns_goal_and_duration: ClassVar[bool] = False
    has_initial_controller: ClassVar[bool] = False
    is_planned: ClassVar[bool] = False

    # Creation

    @classmethod
    @abstractmethod
    def get_profile(cls, settings: CustomTaskSettings) -> PolicyProfile:
        """Return the policy's profile, or raise `BpeError` if `settings` conflict with it."""

    @classmethod
    def validate_context(cls, context: PolicyContext) -> None:
        """Raise `BpeError` if `create` would not support `context`, without computing dynamics."""

    @classmethod
    @abstractmethod
    def create(cls, context: PolicyContext) -> "Policy":
        """Return the policy for a user's robot, scaled so that initial episodes are safe."""

    def refit(self, context: PolicyContext) -> Self:
        """Return a copy for the same parameters, redesigned for `context.dynamics`."""
        return self

    def with_inputs_from(self, local_policy: Parameterization) -> Self:
        """Return a copy with the parts of `local_policy` that a file or message may lack.

        These parts are the user's function, and the observation layout that older versions omit.
        """
        return self

    # Execution

    @property
    @abstractmethod
    def kind(self) -> str:
        """The value of the setting `policy` that selects this policy."""

    @abstractmethod
    def bind_parameters(self, parameters: Array) -> "BoundFeedback | PlannedMotion":
        """Return the J controllers that (J, M, n) `parameters` define."""

    # Libraries and `init_from`

    def get_defining_values(self) -> dict[str, Any]:
        """Return the stored values that give the parameters their meaning, by stored key."""
        return {
            key: getattr(self, field_name)
            for key, field_name in self.stored_keys.items()
            if key not in self.search_keys
        }

    def get_traits(self) -> dict[str, Any]:
        """Return the values in which a solution's policy must match for `adopt_solution`.

        Libraries store the result.
        """
        traits: dict[str, Any] = {"policy": self.stored_kind}
        for key, value in self.get_defining_values().items():
            if key not in self.adaptable_keys:
                traits[key] = value
        return traits

    def adopt_solution(self, solution: Solution[Any]) -> Solution[Self]:
        """Convert a `solution` with equal traits to one for this task, member by member."""
        return Solution(self, solution.members)

    @property
    def has_random_features(self) -> bool:
        """Whether solutions that were learned with different seeds cannot be blended."""
        return False

    def compute_basis(self) -> Array:
        """Return (n, k) directions that each change the behavior about equally."""
        return np.diag(self._get_initial_sigma())

    def project_onto_basis(self, parameter_changes: Array) -> Array:
        """Return the (N, k) coordinates of (N, n) `parameter_changes` in `compute_basis()`."""
        return parameter_changes / self._get_initial_sigma()

    def _get_initial_sigma(self) -> Array:
        return self.get_search_space(np.random.default_rng(0)).sigma


class BoundFeedback(ABC):
    """J feedback controllers, each of which runs K episodes. They may have internal state."""

    @property
    def compiled_policy(self) -> CompiledPolicy | None:
        """The compiled form of these controllers, or None if they have none."""
        return None

    @property
    def user_code_location(self) -> str | None:
        """The file and line of the user's function that computes the commands; None if built in."""
        return None

    def warm_up(self) -> None:  # noqa: B027 - optional
        """Load or compile what `compute_commands` needs, so that no control period is delayed."""

    def reset(self) -> None:  # noqa: B027 - optional
        """Clear the internal state. It is called before every episode."""

    @abstractmethod
    def compute_commands(self, time: float, signals: Signals) -> Array:
        """Return the (J * K, driven) commands for one control period.

        Args:
            time: seconds since the start of the episode.
            signals: (J * K, size) arrays, in which each controller has K consecutive rows.
        """


@dataclass(frozen=True)
class FeedbackPolicy(Policy):
    """Computes one command in each control period.

    Attributes:
        observation: the builder of the input vector, or None if the policy has no inputs or the
            builder is unknown. Comparisons ignore it, because older files and messages may lack it.
    """

    observation: ObservationBuilder | None = field(default=None, compare=False, kw_only=True)

    @abstractmethod
    def bind_parameters(self, parameters: Array) -> BoundFeedback: ...

    def with_inputs_from(self, local_policy: Parameterization) -> Self:
        if isinstance(local_policy, FeedbackPolicy) and local_policy.observation is not None:
            return replace(self, observation=local_policy.observation)
        return self


class OpenLoopPolicy(Policy):
    """Commands joint positions that depend only on time, so its motion is known in advance."""

    @abstractmethod
    def compute_path(self, members: Array) -> Array:
        """Return the (steps + 1, driven) positions of the (M, n) ensemble `members`."""


@dataclass(frozen=True, eq=False)
class PlannedMotion:
    """J joint trajectories.

    Attributes:
        position, velocity: (J, steps + 1, driven) the joint states, in SI units.
        duration: (J,) the time in s at which each trajectory comes to rest, or None if the duration
            is not learned.
    """

    position: Array
    velocity: Array
    duration: Array | None = None

    @classmethod
    def from_positions(cls, position: Array, period: float) -> Self:
        """Return the motions through (J, steps + 1, driven) positions, which start at rest."""
        velocity = np.gradient(position, period, axis=1)
        velocity[:, 0] = 0
        return cls(position=position, velocity=velocity)


class TrajectoryPolicy(OpenLoopPolicy):
    """Plans a whole joint trajectory, which the robot's own controller tracks."""

    @abstractmethod
    def bind_parameters(self, parameters: Array) -> PlannedMotion: ...

    @abstractmethod
    def fit_parameters(self, phase: Array, path: Array) -> Array:
        """Return (n,) parameters that follow an (N, driven) `path` at (N,) `phase` in [0, 1]."""

    def compute_path(self, members: Array) -> Array:
        single_candidate = members[np.newaxis]
        return self.bind_parameters(single_candidate).position[0]
