"""The publisher protocol of a robot's controller, and records of the commands that were sent."""

from dataclasses import dataclass
from typing import Protocol

from bpe_ros.core.arrays import Array
from bpe_ros.robot.joint_trajectory import JointTrajectory


class TrajectoryBuffer(Protocol):
    """A long message for the robot's controller, which is built in several short calls."""

    def append_points(self, points: JointTrajectory) -> None: ...

    def seal_message(self, start_time: float) -> None:
        """Complete the message, whose times count from the robot's time `start_time`."""

    def publish_message(self) -> None:
        """Send the sealed message. This may be repeated."""


class CommandPublisher(Protocol):
    """Sends commands for the driven joints to the robot's controller."""

    def publish_command(self, command: Array) -> None:
        """Send one (driven,) streamed command."""

    def publish_trajectory(self, trajectory: JointTrajectory, start_time: float = 0.0) -> None:
        """Send a trajectory that starts at the robot's time `start_time`, or on arrival for 0."""

    def create_trajectory_buffer(self) -> TrajectoryBuffer: ...


@dataclass(frozen=True, eq=False)
class StreamedCommand:
    """The latest of a stream of commands.

    Attributes:
        command: (driven,) the command that was sent.
        rate: (driven,) the change of `command` per second.
        send_time: the time at which `command` was sent, in s on the monotonic clock.
        period: the time between two commands, in s.
    """

    command: Array
    rate: Array
    send_time: float
    period: float


@dataclass(frozen=True, eq=False)
class ScheduledTrajectory:
    """A trajectory that was sent.

    Attributes:
        start_time: the time at which the trajectory starts, in s on the robot's clock.
        is_completed: whether the client ended the motion itself, without a fault.
    """

    trajectory: JointTrajectory
    start_time: float
    is_completed: bool = False


SentCommand = StreamedCommand | ScheduledTrajectory
"""The last command of a motion. Its angles include `StateEstimate.turn_offset`."""
