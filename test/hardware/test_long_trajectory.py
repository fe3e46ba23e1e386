"""A long trajectory reaches the controller at the control rate, after a check in slices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bpe_ros.commands.trajectory import encode_trajectory
from bpe_ros.core.faults import FaultCode
from bpe_ros.hardware.messages import MotionRequest, RequestKind
from bpe_ros.policies.waypoints import WaypointPolicy
from bpe_ros.robot.joint_trajectory import create_spline_trajectory
from test.support.virtual_robot import VirtualRobot

RATE_HZ = 200
STEP_COUNT = 1200  # three slices
PHASE = np.linspace(0, 1, STEP_COUNT + 1)[:, None]
PATH = np.sin(np.pi * PHASE) ** 4 * (0.5 + 0.002 * np.sin(100 * np.pi * PHASE)) * [1, -1]


def create_robot(**setting_overrides):
    return VirtualRobot(policy="dmp", rate=RATE_HZ, duration=6, **setting_overrides)


def create_trajectory(robot, path=PATH):
    return create_spline_trajectory(path, 1 / RATE_HZ, robot.task.robot.driven_limits)


def request_slices(robot, trajectory):
    for rows in trajectory.list_slices():
        robot.request_command(encode_trajectory(trajectory, rows))


def list_long_commands(robot):
    return [command for command in robot.commands if len(command.time) > STEP_COUNT]


@pytest.mark.slow
def test_episode_keeps_detail_although_messages_are_lost():
    robot = create_robot()
    publish_trajectory = robot.publish_trajectory
    send_request = robot.send_request
    copies = []
    slice_indices = []

    def publish_fifth_copy(trajectory, start_time=0.0):
        if len(trajectory.time) > STEP_COUNT:
            copies.append(trajectory)
        if len(trajectory.time) <= STEP_COUNT or len(copies) == 5:
            publish_trajectory(trajectory, start_time)

    def drop_one_slice(text):
        request = MotionRequest.from_json(text)
        if request.kind is RequestKind.COMMAND and request.payload["point_count"] > STEP_COUNT:
            slice_indices.append(request.payload["first_index"])
            if slice_indices == [0, 500]:
                return
        send_request(text)

    robot.publish_trajectory = publish_fifth_copy
    robot.send_request = drop_one_slice
    solution = WaypointPolicy.for_robot(robot.task.robot, STEP_COUNT).create_solution(PATH)
    recording = robot.run_episode(solution)
    assert slice_indices == [0, 500, 500, 1000]
    assert_allclose(np.diff(copies[0].time[1:]), 1 / RATE_HZ)
    assert_allclose(recording.position, PATH, atol=2e-4)  # a tenth of the ripple


def test_violation_in_last_slice_sends_nothing():
    robot = create_robot()
    path = PATH.copy()
    path[1100, 1] += 0.1
    request_slices(robot, create_trajectory(robot, path))
    assert robot.stop_fault.code is FaultCode.SPEED_LIMIT
    robot.run_for(2)
    assert not list_long_commands(robot)
    assert not robot.get_history().position.any()


@pytest.mark.parametrize("index", [498, 499, 500, 501])
def test_acceleration_step_between_slices_is_refused(index):
    robot = create_robot(max_jerk=100)
    acceleration = np.zeros((STEP_COUNT + 1, 2))
    # It steps by 0.8 rad/s² at `index`, which is a jerk of 160, and by 0.4 rad/s² elsewhere.
    acceleration[index - 10 : index] = 0.4
    acceleration[index : index + 10] = -0.4
    path = np.cumsum(np.cumsum(acceleration, axis=0), axis=0) / RATE_HZ**2
    trajectory = create_trajectory(robot, path)
    assert robot.task.robot.check_path(0.6 * path) is None
    request_slices(robot, trajectory)
    assert robot.stop_fault.code is FaultCode.JERK_LIMIT


def test_trajectory_with_missing_slice_does_not_start():
    robot = create_robot()
    trajectory = create_trajectory(robot)
    for rows in trajectory.list_slices()[::2]:
        robot.request_command(encode_trajectory(trajectory, rows))
    robot.run_for(1, send_heartbeats=True)
    assert not robot.commands


def test_stop_during_delivery_keeps_robot_at_rest():
    robot = create_robot()
    request_slices(robot, create_trajectory(robot))
    robot.run_for(0.3, send_heartbeats=True)
    copy_count = len(list_long_commands(robot))
    stop_time = robot.time
    robot.send_test_request(RequestKind.STOP)
    robot.run_for(2)
    assert len(list_long_commands(robot)) == copy_count > 0
    assert robot.command_times[-1] > stop_time + 0.4
    assert abs(robot.get_history().position).max() < 1e-9


def test_oversized_or_moving_end_is_refused():
    robot = create_robot()
    trajectory = create_trajectory(robot)
    robot.request_command(encode_trajectory(trajectory, slice(0, 500)) | {"point_count": 10**9})
    assert robot.stop_fault.code is FaultCode.INVALID_TRAJECTORY
    robot = create_robot()
    request_slices(robot, trajectory.select_points(slice(0, 700)))
    assert robot.stop_fault.code is FaultCode.INVALID_TRAJECTORY
