"""The reader of serialized trajectories agrees with rclpy."""

import numpy as np
import pytest
from rclpy.serialization import serialize_message

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.joint_trajectory import JointTrajectory
from bpe_ros.ros.serialization.commands import TrajectoryCodec, TrajectoryCommand
from bpe_ros.ros.serialization.trajectory_bytes import decode_trajectory_bytes


def create_message(joint_names):
    position, velocity = np.random.default_rng(0).normal(size=(2, 30, len(joint_names)))
    trajectory = JointTrajectory(0.13 * np.arange(30), position, velocity)
    return TrajectoryCodec().encode_command(TrajectoryCommand(joint_names, trajectory, 1e9 + 0.5))


@pytest.mark.parametrize("joint_names", [["a"], ["elbow"], ["épaule", "j2", "wrist_3"]])
@pytest.mark.parametrize("field_name", ["velocities", "accelerations", "effort"])
def test_bytes_are_decoded_as_rclpy_does(joint_names, field_name):
    message = create_message(joint_names)
    for point in message.points:
        setattr(point, field_name, [] if field_name == "velocities" else point.positions)
    command = decode_trajectory_bytes(serialize_message(message))
    expected = TrajectoryCodec().decode_command(message)
    assert (command.joint_names, command.start_time) == (joint_names, expected.start_time)
    np.testing.assert_equal(vars(command.trajectory), vars(expected.trajectory))


@pytest.mark.parametrize("index", [0, 1, 29])
def test_point_with_too_few_positions_is_refused(index):
    message = create_message(["shoulder", "elbow"])
    message.points[index].positions.pop()
    with pytest.raises(BpeError):
        decode_trajectory_bytes(serialize_message(message))
