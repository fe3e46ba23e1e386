"""The simulated robot treats commands as the controllers of ros2_control do."""

import math

import numpy as np
import pytest

from bpe_ros.core.faults import FaultCode
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.hardware.simulated_robot import SimulatedRobot
from bpe_ros.robot.joint_trajectory import (
    JointTrajectory,
    compute_spline_delay,
    create_spline_trajectory,
)
from bpe_ros.tasks import create_task
from test.support.robots import create_task_settings

JOINT_NAMES = ["shoulder", "elbow"]


def create_simulated_robot(start_time, **setting_overrides):
    settings = create_task_settings(**setting_overrides)
    task = create_task(settings)
    return SimulatedRobot(
        task, task.robot.default_dynamics, settings, seed=0, start_time=start_time
    )


def test_delayed_command_is_held_and_wrong_size_deactivates_controller():
    robot = create_simulated_robot(start_time=0, interface="velocity", sim_delay=0.1)
    controller = robot.controller

    def read_velocity_after(period_count):
        for _ in range(period_count):
            robot.advance_time()
        return robot.read_signals()[JOINT_VELOCITY]

    controller.handle_command([0.2, 0.1], 0)
    assert not read_velocity_after(10).any()
    assert controller.handle_command([0, math.nan], robot.time).code is FaultCode.INVALID_COMMAND
    assert read_velocity_after(100) == pytest.approx([0.2, 0.1], abs=1e-3)
    assert controller.handle_command([0], robot.time).code is FaultCode.CONTROLLER_INACTIVE
    controller.handle_command([0.5, 0.5], robot.time)
    assert read_velocity_after(20) == pytest.approx([0, 0], abs=1e-3)


def test_trajectory_is_validated_reordered_and_followed():
    robot = create_simulated_robot(start_time=10, policy="dmp")
    controller = robot.controller
    path = np.outer(np.linspace(0, 1, 51) ** 2, [0.2, 0.4])
    trajectory = create_spline_trajectory(path, 0.02, robot.task.robot.limits)
    trajectory_without_braking = JointTrajectory(
        trajectory.time[:-1], trajectory.position[:-1], trajectory.velocity[:-1]
    )
    faults = [
        controller.handle_trajectory(["elbow"], trajectory, start_time=0, arrival_time=10),
        controller.handle_trajectory(
            JOINT_NAMES, trajectory_without_braking, start_time=0, arrival_time=10
        ),
        controller.handle_trajectory(JOINT_NAMES, trajectory, start_time=5, arrival_time=10),
    ]
    assert {fault.code for fault in faults} == {FaultCode.INVALID_TRAJECTORY}
    assert len(set(faults)) == 3
    start_time = 10.5 - compute_spline_delay(trajectory)
    assert controller.handle_trajectory(JOINT_NAMES[::-1], trajectory, start_time, 10) is None
    while robot.time < 11 - 1e-6:
        robot.advance_time()
    # Half of the duration gives a quarter of the path, in the reversed joint order.
    assert robot.read_signals()[JOINT_POSITION] == pytest.approx([0.1, 0.05], abs=2e-3)
