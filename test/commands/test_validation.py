"""The validation of requested commands by the safety monitor."""

import math

import numpy as np
import pytest

from bpe_ros.core.faults import FaultCode
from bpe_ros.robot.joint_trajectory import (
    JointTrajectory,
    create_linear_trajectory,
)
from bpe_ros.robot.model import RobotModel
from test.support.robots import COLLISION_URDF, TWO_LINK_URDF
from test.support.scenes import create_wall
from test.support.virtual_robot import VirtualRobot, create_virtual_robot

LIMITS = RobotModel(TWO_LINK_URDF).limits
WALL = {"wall": create_wall(gap=0.001)}


@pytest.mark.parametrize(
    ("payload", "expected_code"),
    [
        ([1], FaultCode.INVALID_COMMAND),
        ([1, math.nan], FaultCode.INVALID_COMMAND),
        ([[1, 2]], FaultCode.INVALID_COMMAND),
        (None, FaultCode.INVALID_COMMAND),
        ("fast", FaultCode.INVALID_REQUEST),
        ({"time": [0]}, FaultCode.INVALID_REQUEST),
    ],
)
def test_malformed_command_stops_robot(payload, expected_code):
    robot = VirtualRobot()
    robot.request_command(payload)
    assert np.array(robot.commands).tolist() == [[0, 0]]
    assert not robot.is_armed
    assert robot.stop_fault.code is expected_code


@pytest.mark.parametrize("payload", [None, [1, 2], {"time": [0, 1]}])
def test_malformed_trajectory_stops_robot(payload):
    robot = create_virtual_robot("trajectory")
    robot.request_command(payload)
    assert robot.stop_fault.code is FaultCode.INVALID_REQUEST


def test_velocity_command_rises_gradually():
    robot = create_virtual_robot("velocity")
    for _ in range(20):
        robot.request_command([50, 50])
        robot.run_for(0.02)
    # The command reaches the speed limits in 10 periods.
    assert robot.commands[0] == pytest.approx([0.4, 0.3])
    assert robot.commands[-1] == pytest.approx([4, 3])


def test_burst_of_position_commands_respects_speed_limit():
    robot = create_virtual_robot("position")
    for _ in range(50):
        robot.request_command([50, 50])
    assert (robot.commands[-1] <= 2 * robot.task.robot.control_period * LIMITS.speed).all()


@pytest.mark.parametrize(
    ("start", "end", "duration", "point_count", "expected_code", "joint_name"),
    [
        ([0, 0], [0, 2.001], 3, 2, FaultCode.POSITION_LIMIT, "elbow"),
        ([0, 0], [0, 1.9], 0.94, 2, FaultCode.SPEED_LIMIT, "elbow"),
        ([0, 0], [1.2, 0], 0.46, 21, FaultCode.EFFORT_LIMIT, "shoulder"),
        ([0.5, 0], [0.6, 0], 1, 2, FaultCode.INVALID_TRAJECTORY, ""),
        ([0, 0], [math.nan, 0], 1, 2, FaultCode.INVALID_TRAJECTORY, ""),
    ],
)
def test_whole_trajectory_is_checked_without_margin(
    start, end, duration, point_count, expected_code, joint_name
):
    robot = create_virtual_robot("trajectory")
    phase = np.linspace(0, 1, point_count)[:, None]
    displacement = np.subtract(end, start)
    cubic = JointTrajectory(
        time=duration * phase[:, 0],
        position=start + displacement * phase**2 * (3 - 2 * phase),
        velocity=displacement * 6 * phase * (1 - phase) / duration,
    )
    robot.request_trajectory(cubic)
    assert robot.stop_fault.code is expected_code
    assert joint_name in robot.stop_fault.message
    assert len(robot.commands) == 1
    assert not robot.commands[0].position.any()


def test_trajectory_into_wall_at_home_is_refused():
    robot = create_virtual_robot("trajectory", urdf=COLLISION_URDF, objects=WALL, goal=[-0.5, 0])
    robot.request_trajectory(
        create_linear_trajectory(np.zeros(2), np.array([0.5, 0]), np.ones(2), LIMITS)
    )
    robot.run_for(0.1, send_heartbeats=True)
    assert robot.status.stop_fault.code is FaultCode.COLLISION


@pytest.mark.parametrize("direction", [1, -1])
def test_motion_that_starts_in_contact_may_only_move_away(direction):
    robot = create_virtual_robot(
        "velocity", urdf=COLLISION_URDF, objects=WALL, goal=[-0.5, 0], start_position=[0.002, 0]
    )
    assert robot.task.robot.scene.check_collision(robot.state.full_position) is not None
    for _ in range(25):
        robot.request_command([0.05 * direction, 0])
        robot.run_for(0.02)
    shoulder_position = robot.get_history().position[-1, 0]
    if direction > 0:
        assert robot.stop_fault.code is FaultCode.COLLISION
        assert shoulder_position < 0.006
    else:
        assert robot.is_armed
        assert shoulder_position < -0.02
