"""The interface of a physics backend."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.kernels.limiter import LimiterBounds
from bpe_ros.kernels.model import BatchModel, StepSamples
from bpe_ros.kernels.policy import CompiledPolicy
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.signals.base import SimulatedState

DEFAULT_MAX_BATCH_SIZE = 256


@dataclass(frozen=True, eq=False)
class BatchConditions:
    """The initial states and the dynamics of a batch of simulated episodes.

    Attributes:
        position, velocity: (episodes, joints) the initial joint states.
        dynamics: the dynamics parameters. A field without a leading axis applies to all episodes.
        holding_effort: (driven,) the effort that the drives apply until the first command acts.
    """

    position: Array
    velocity: Array
    dynamics: DynamicsParameters
    holding_effort: Array | float = 0.0

    def select_episodes(self, index: Indices) -> Self:
        """Return the conditions of the episodes at `index`."""
        return replace(
            self,
            position=self.position[index],
            velocity=self.velocity[index],
            dynamics=self.dynamics.select_batch(index),
        )


class PhysicsBackend(ABC):
    """Simulates a batch of episodes of one robot. It is a context manager that closes itself.

    No episode's result may depend on the other episodes of its batch.

    Attributes:
        supports_contact: whether the backend can simulate a scene that `needs_contact_physics`.
    """

    supports_contact: ClassVar[bool] = False

    @abstractmethod
    def __init__(self, robot: RobotSpec) -> None: ...

    @property
    def max_batch_size(self) -> int:
        """The number of episodes beyond which a batch is no more efficient."""
        return DEFAULT_MAX_BATCH_SIZE

    @abstractmethod
    def reset(self, conditions: BatchConditions) -> None:
        """Start one episode for each row of `conditions`, with the scene's release times."""

    @abstractmethod
    def get_state(self) -> SimulatedState:
        """Return the current state, with one leading axis for the episodes."""

    @abstractmethod
    def step(self, commands: Array) -> StepSamples:
        """Apply (episodes, driven, steps, channels) commands, each for one control period.

        There is one channel, or three for a trajectory's position, velocity and acceleration.
        """

    def set_release_times(self, release_times: Mapping[str, float]) -> None:  # noqa: B027
        """Replace the seconds after `reset` at which held objects are released, by name.

        An object that is not named stays held. Only a backend with contact has objects.
        """

    def close(self) -> None:  # noqa: B027 - optional
        """Release the backend's resources."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()


class FusedRolloutBackend(PhysicsBackend):
    """A backend that can close the feedback loop of a compiled policy internally."""

    @abstractmethod
    def run_policy(
        self, policy: CompiledPolicy, step_count: int, limiter_bounds: LimiterBounds | None
    ) -> StepSamples:
        """Run `step_count` control periods after `reset`. See `RobotBatch.run_policy`."""


def create_batch_model(robot: RobotSpec) -> BatchModel:
    """Return the description of `robot` that the drive kernels take."""
    return BatchModel(
        topology=robot.model.tree.topology,
        nominal_dynamics=robot.nominal_dynamics,
        gravity=robot.gravity,
        drive_mode=robot.command_interface.drive_mode,
        driven_count=robot.driven_count,
        effort_limit=robot.limits.effort,
        end_stops=robot.model.end_stops,
        control_period=robot.control_period,
        substep_count=robot.substep_count,
        max_speed=robot.max_simulated_speed,
    )


def compute_initial_command(robot: RobotSpec, conditions: BatchConditions) -> Array:
    """Return the (episodes, driven) command that is in effect until the first one arrives."""
    driven_position = conditions.position[:, : robot.driven_count]
    return robot.command_interface.get_rest_command(driven_position) + conditions.holding_effort
