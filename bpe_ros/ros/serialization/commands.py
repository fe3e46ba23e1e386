"""Commands for a robot's controller, as the message type that their command interface names."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory as JointTrajectoryMessage
from trajectory_msgs.msg import JointTrajectoryPoint

from bpe_ros.commands.base import CommandInterface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.joint_trajectory import JointTrajectory
from bpe_ros.ros.common.messages import decode_seconds, encode_duration, encode_time


@dataclass(frozen=True, eq=False)
class TrajectoryCommand:
    """A joint trajectory for a controller.

    Attributes:
        joint_names: the joint name for each column of `trajectory`.
        start_time: the start time in seconds on the robot's clock, or 0 to start on arrival.
    """

    joint_names: Sequence[str]
    trajectory: JointTrajectory
    start_time: float


class CommandCodec[Command](ABC):
    """Converts between commands and messages of `message_class`."""

    message_class: ClassVar[type]

    @abstractmethod
    def encode_command(self, command: Command) -> Any:
        """Return the message for `command`."""

    @abstractmethod
    def decode_command(self, message: Any) -> Command:
        """Return the command in `message`, or raise `BpeError` if `message` is malformed."""


class ArrayCodec(CommandCodec[Array]):
    """The codec for commands with one value for each joint, in the controller's joint order."""

    message_class = Float64MultiArray

    def encode_command(self, command: Array) -> Float64MultiArray:
        return Float64MultiArray(data=command.tolist())

    def decode_command(self, message: Float64MultiArray) -> Array:
        return np.array(message.data)


def encode_trajectory_points(trajectory: JointTrajectory) -> list[JointTrajectoryPoint]:
    """Return one message for each point of `trajectory`."""
    times = trajectory.time.tolist()
    positions = trajectory.position.tolist()
    velocities = trajectory.velocity.tolist()
    points = []
    for time, position, velocity in zip(times, positions, velocities, strict=True):
        point = JointTrajectoryPoint(time_from_start=encode_duration(time))
        point.positions.extend(position)
        point.velocities.extend(velocity)
        points.append(point)
    return points


class TrajectoryCodec(CommandCodec[TrajectoryCommand]):
    """The codec for joint trajectories. Missing velocities are decoded as zeros."""

    message_class = JointTrajectoryMessage

    def encode_command(self, command: TrajectoryCommand) -> JointTrajectoryMessage:
        message = JointTrajectoryMessage(joint_names=list(command.joint_names))
        message.header.stamp = encode_time(command.start_time)
        message.points.extend(encode_trajectory_points(command.trajectory))
        return message

    def decode_command(self, message: JointTrajectoryMessage) -> TrajectoryCommand:
        joint_count = len(message.joint_names)
        for point in message.points:
            if len(point.positions) != joint_count or len(point.velocities) not in (0, joint_count):
                raise BpeError(
                    f"a trajectory for {joint_count} joints has a point with "
                    f"{len(point.positions)} positions and {len(point.velocities)} velocities"
                )
        zero_velocity = [0.0] * joint_count
        trajectory = JointTrajectory(
            time=np.array([decode_seconds(point.time_from_start) for point in message.points]),
            position=np.array([point.positions for point in message.points]),
            velocity=np.array([point.velocities or zero_velocity for point in message.points]),
        )
        return TrajectoryCommand(
            joint_names=message.joint_names,
            trajectory=trajectory,
            start_time=decode_seconds(message.header.stamp),
        )


COMMAND_CODECS: dict[str, CommandCodec[Any]] = {
    "std_msgs/msg/Float64MultiArray": ArrayCodec(),
    "trajectory_msgs/msg/JointTrajectory": TrajectoryCodec(),
}
"""The codec for each `CommandInterface.message_type`."""


def get_command_codec(interface: CommandInterface) -> CommandCodec[Any]:
    """Return the codec for the message type of `interface`, or raise `BpeError`."""
    if interface.message_type not in COMMAND_CODECS:
        raise BpeError(
            f"commands cannot be sent as {interface.message_type}; the supported message types "
            f"are {', '.join(COMMAND_CODECS)}"
        )
    return COMMAND_CODECS[interface.message_type]
