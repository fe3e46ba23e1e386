"""A robot that ignores its commands is stopped, but one with delay or static friction is not."""

from contextlib import suppress

import numpy as np
import pytest

from bpe_ros.core.faults import FaultCode, FaultError
from bpe_ros.hardware.errors import PolicyFaultError
from bpe_ros.settings import Settings
from test.support.robots import TWO_LINK_URDF
from test.support.virtual_robot import (
    FAR_POSITION,
    INTERFACE_SETTINGS,
    SENSOR_NOISE,
    STREAMED_INTERFACES,
    VirtualRobot,
    create_virtual_robot,
)

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "friction",
    [{"urdf": TWO_LINK_URDF.replace('damping="0.5"', 'friction="1"')}, {"sim_friction": 0.2}],
    ids=["in_urdf", "unmodeled"],
)
def test_joint_held_by_friction_is_scored(friction):
    robot = VirtualRobot(goal=[0.1, 0.1], duration=5, **friction)
    for _ in range(2):
        assert np.ptp(robot.run_episode().position, axis=0).max() < 0.02
    assert robot.is_armed


@pytest.mark.parametrize("interface_name", INTERFACE_SETTINGS)
@pytest.mark.parametrize("noise", [{}, SENSOR_NOISE], ids=["exact", "noisy"])
@pytest.mark.parametrize("start_position", [None, FAR_POSITION], ids=["home", "far"])
def test_inactive_controller_is_detected_without_manager(interface_name, noise, start_position):
    robot = create_virtual_robot(
        interface_name, sim_active=False, has_manager=False, start_position=start_position, **noise
    )
    with pytest.raises(FaultError) as error:
        robot.run_episode()
    assert error.value.fault.code in (FaultCode.JOINT_STALLED, FaultCode.TRAJECTORY_STALLED)
    robot.controller.set_active(True)
    robot.run_for(1)
    assert not robot.is_armed
    assert abs(robot.get_history().velocity).max() < 0.2


@pytest.mark.parametrize("interface_name", INTERFACE_SETTINGS)
def test_episode_is_invalid_if_controller_is_deactivated(interface_name):
    robot = create_virtual_robot(interface_name)

    def schedule_deactivation():
        robot.schedule_event(0.7, lambda: robot.controller.set_active(False))

    with pytest.raises(FaultError):
        robot.run_episode(robot.create_moving_solution(), schedule_deactivation)


def test_chattering_controller_with_stationary_joint_is_not_stopped():
    robot = VirtualRobot(Settings(policy="linear", **SENSOR_NOISE))
    solution = robot.create_solution()
    # A large negative velocity gain applies the maximum effort against the velocity.
    solution.members[0, -2] = -1e4
    recording = robot.run_episode(solution)
    assert np.ptp(recording.command) > 3.9  # the effort limit is ±2 N m
    assert np.ptp(recording.position) < 0.2
    assert robot.is_armed


def test_pendulum_that_swings_home_unpowered_fails_verification():
    robot = VirtualRobot(Settings(sim_friction=0.05))
    solution = robot.create_solution()
    solution.members[0, -1] = 0.2  # the bias, which is a constant command

    def schedule_deactivation():
        robot.schedule_event(9, lambda: robot.controller.set_active(False))

    with pytest.raises(FaultError) as error:
        robot.run_episode(solution, schedule_deactivation)
    assert error.value.fault.code is FaultCode.JOINT_STALLED


@pytest.mark.parametrize(
    ("inactive_time", "expected_code"), [(0.2, None), (3, FaultCode.JOINT_STALLED)]
)
def test_position_command_stays_near_joint(inactive_time, expected_code):
    robot = create_virtual_robot("position", start_position=FAR_POSITION)
    robot.schedule_event(1, lambda: robot.controller.set_active(False))
    robot.schedule_event(1 + inactive_time, lambda: robot.controller.set_active(True))
    with suppress(FaultError):
        robot.run_episode()
    assert (robot.stop_fault.code if robot.stop_fault else None) is expected_code
    robot.run_for(4)
    history = robot.get_history()
    position = history.position[np.searchsorted(history.time, robot.command_times) - 1]
    assert abs(np.array(robot.commands) - position).max() < 0.1
    assert abs(history.velocity).max() < 3


@pytest.mark.parametrize(
    ("interface_name", "max_travel"),
    [("effort", 1), ("velocity", 0.4), ("position", 0.4), ("trajectory", 1)],
)
@pytest.mark.parametrize("velocity_sensor", ["measured", "none"])
@pytest.mark.parametrize("freeze_delay", [0, 1.5], ids=["at_rest", "moving"])
def test_frozen_state_stops_robot_within_short_distance(
    interface_name, max_travel, velocity_sensor, freeze_delay
):
    robot = create_virtual_robot(
        interface_name, start_position=FAR_POSITION, sim_velocity=velocity_sensor
    )
    robot.schedule_event(freeze_delay, lambda: robot.simulation.set_frozen(True))
    freeze_time = robot.time + freeze_delay
    with pytest.raises(FaultError):
        robot.run_episode()
    robot.run_for(3)
    history = robot.get_history(since=freeze_time)
    assert np.ptp(history.position, axis=0).max() < max_travel
    assert abs(history.velocity).max() < 1.6


def test_speed_limit_holds_if_driver_publishes_zero_velocity():
    robot = VirtualRobot(
        policy="linear",
        joints=["shoulder"],
        goal=[0],
        sim_velocity="zero",
        urdf=TWO_LINK_URDF.replace("0.5", "0.01"),  # lowers the damping
    )
    solution = robot.create_solution()
    solution.members[0, -1] = 0.2  # the bias, which is a constant command
    robot.run_episode(solution)
    assert 3.5 < abs(robot.get_history().velocity[:, 0]).max() < 4.4  # the limit is 4 rad/s


@pytest.mark.parametrize("interface_name", STREAMED_INTERFACES)
def test_delayed_robot_is_not_stopped_after_large_step(interface_name):
    robot = create_virtual_robot(interface_name, sim_delay=0.1, rate=25, duration=0.4)
    solution = robot.create_solution()
    step_size = 3 if robot.task.robot.command_interface.has_servo else 0.02
    solution.members[0, -2:] = step_size  # the biases of both joints
    with suppress(PolicyFaultError):
        robot.run_episode(solution)
    assert robot.is_armed
