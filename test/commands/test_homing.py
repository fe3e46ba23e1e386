"""Homing with each kind of command."""

import math
from pathlib import Path

import numpy as np
import pytest
import yaml

from bpe_ros.commands.settling import SettlingDetector
from bpe_ros.core.faults import FaultCode
from bpe_ros.settings import Settings
from bpe_ros.tasks import load_task_robot
from test.support.robots import CART_POLE_URDF, create_task_settings
from test.support.virtual_robot import (
    CART_POLE_TASK,
    FAR_POSITION,
    INTERFACE_SETTINGS,
    MODEL_ERRORS,
    SENSOR_NOISE,
    START_TIME_S,
    STREAMED_INTERFACES,
    VirtualRobot,
    create_virtual_robot,
)

MAX_HOME_ERROR_RAD = 0.08
MAX_HOMING_SPEED_RAD_S = 0.85


@pytest.mark.slow
@pytest.mark.parametrize("interface_name", INTERFACE_SETTINGS)
@pytest.mark.parametrize(
    ("imperfections", "has_manager"),
    [
        ({}, True),
        (MODEL_ERRORS, False),
        (MODEL_ERRORS | SENSOR_NOISE, False),
        ({"sim_velocity": "zero"}, True),
        ({"sim_velocity": "none"}, False),
        ({"sim_friction": 0.15}, False),
    ],
    ids=["ideal", "model_errors", "noisy", "zero_velocity", "no_velocity", "friction"],
)
def test_working_robot_homes_slowly_and_is_never_stopped(
    interface_name, imperfections, has_manager
):
    robot = create_virtual_robot(
        interface_name, start_position=FAR_POSITION, has_manager=has_manager, **imperfections
    )
    recording = robot.run_episode()
    robot.run_episode(robot.create_moving_solution())
    assert robot.is_armed
    assert abs(recording.position[0]).max() < MAX_HOME_ERROR_RAD
    history = robot.get_history()
    homing_velocity = history.velocity[history.time < robot.episode_start_times[0]]
    assert abs(homing_velocity).max() < MAX_HOMING_SPEED_RAD_S


@pytest.mark.slow
def test_homing_turns_continuous_joint_in_shorter_direction():
    robot = VirtualRobot(start_position=[2.5, -1.5], home=[-3, 0.5], goal=[-3, 0.6])
    assert robot.run_episode().position[0] == pytest.approx([-3, 0.5], abs=0.05)
    assert robot.get_history().position[-1] == pytest.approx([math.tau - 3, 0.5], abs=0.2)


@pytest.mark.slow
def test_homing_settles_pendulum_that_its_drive_cannot_hold():
    settings = Settings(sim_mass=1.15, sim_delay=0.02, **SENSOR_NOISE)
    robot = VirtualRobot(settings, start_position=[0.02])
    assert abs(robot.run_episode().position[0]) == pytest.approx([np.pi], abs=0.07)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("interface_name", "mass", "delay", "friction"),
    [("effort", 0.7, 0.04, 0.01), *((name, 1, 0.06, 0.03) for name in STREAMED_INTERFACES)],
)
def test_homing_damps_passive_joint_despite_delay(interface_name, mass, delay, friction):
    robot = create_virtual_robot(
        interface_name,
        start_position=[0, 1],
        rate=20,
        sim_mass=mass,
        sim_delay=delay,
        sim_friction=friction,
        **CART_POLE_TASK,
    )
    robot.run_episode()
    assert robot.episode_start_times[0] - START_TIME_S < 30


@pytest.mark.slow
def test_homing_waits_for_inverted_passive_joint_to_reach_stable_equilibrium():
    damped_urdf = CART_POLE_URDF.replace("0.0005", "0.02")  # raises the pole's damping
    damped_task = CART_POLE_TASK | {"urdf": damped_urdf}
    robot = VirtualRobot(start_position=[0, np.pi - 1e-6], policy="pd", **damped_task)
    assert abs(robot.run_episode().position[0, 1]) < 0.03


def test_jerk_limit_slows_approach_to_goal():
    def compute_approach_velocity(**setting_overrides):
        robot = load_task_robot(create_task_settings(interface="velocity", **setting_overrides))
        homing = robot.command_interface.create_homing(robot, max_speed=np.full(2, 0.5))
        for _ in range(30):
            command = homing.compute_command(np.full(2, 0.1), np.zeros(2), np.zeros(2), np.zeros(2))
        return command

    bounds = {"has_acceleration_limits": True, "max_acceleration": 5}
    bounds |= {"has_jerk_limits": True, "max_jerk": 50}
    limits = {"joint_limits": {"shoulder": bounds, "elbow": dict(bounds)}}
    Path("limits.yaml").write_text(yaml.safe_dump(limits))
    # The velocity is the distance of 0.1 rad times the approach gain: 2.5 Hz, or 1 Hz if limited.
    assert compute_approach_velocity() == pytest.approx(0.25)
    assert compute_approach_velocity(max_acceleration="limits.yaml") == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("position", "velocity", "is_settled"),
    [([0.04, 0], [0, 0], True), ([0.06, 0], [0, 0], False), ([0, 0], [0, 0.06], False)],
)
def test_settling_needs_rest_at_goal_for_whole_window(position, velocity, is_settled):
    robot = load_task_robot(create_task_settings())
    detector = SettlingDetector(robot, tolerance=0.05, goal=np.zeros(2))
    faults = [
        detector.check_settled(time, np.array(position), np.array(velocity))
        for time in np.arange(0, 0.5, 0.03)
    ]
    first_full_window_index = 14  # at 0.42 s, the first sample after the window of 0.4 s
    assert {fault.code for fault in faults[:first_full_window_index]} == {FaultCode.RESET_FAILED}
    assert (faults[first_full_window_index] is None) == is_settled
