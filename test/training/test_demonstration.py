"""The initial motion follows a demonstration to within its noise, and ends at the goal."""

import logging
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bpe_ros
from test.support.bags import create_joint_state, write_bag
from test.support.robots import TWO_LINK_URDF, write_task_files
from test.support.training import create_setup

FAST_LIMITS = 'effort="500" velocity="40"'
FAST_URDF = TWO_LINK_URDF.replace('effort="10" velocity="4"', FAST_LIMITS).replace(
    'effort="5" velocity="3"', FAST_LIMITS
)
PHASE = np.linspace(0, 1, 151)
CONTROL_PERIOD_S = 0.02
ARM_SETTINGS = {"task": "arm", "joints": 2}
ARM_PHASE = np.linspace(0, 1, 251)
ARM_PERIOD_S = 0.002
ARM_GOAL_RAD = np.pi / 3


def compute_minimum_jerk_profile(phase):
    return phase**3 * (10 - 15 * phase + 6 * phase**2)


def create_wiping_path(phase, stroke_count=6):
    strokes = 0.3 * np.sin(2 * np.pi * stroke_count * phase) * np.sin(np.pi * phase)
    return np.column_stack([compute_minimum_jerk_profile(phase), strokes])


def create_arm_path(phase):
    detours = [-0.6 * np.sin(np.pi * phase) ** 2, 0.2 * np.sin(2 * np.pi * phase) ** 2]
    return ARM_GOAL_RAD * (phase**2 * (3 - 2 * phase))[:, None] + np.column_stack(detours)


def write_demonstration(position, start_time=0, duration=3):
    time = start_time + np.linspace(0, duration, len(position))
    np.savetxt("demonstration.csv", np.column_stack([time, position]), delimiter=",")
    return "demonstration.csv"


def write_motion_task(**setting_overrides):
    default_settings = {"policy": "dmp", "goal": None, "duration": 3, "backend": "fast"}
    return write_task_files(urdf=FAST_URDF, **default_settings | setting_overrides)


def plan_initial_motion(settings_file=None, **setting_overrides):
    setup = create_setup(settings_file, **setting_overrides)
    candidates = setup.optimizer.mean[None, None]  # one candidate with one member
    return setup.problem.policy.bind_parameters(candidates)


def plan_path_from_demonstration(position, **setting_overrides):
    """Return the initial path of a run that starts from (rows, 2) recorded positions."""
    motion = plan_initial_motion(
        write_motion_task(**setting_overrides), init_from=write_demonstration(position)
    )
    return motion.position[0]


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 0.002])
@pytest.mark.parametrize("stroke_count", [2, 6, 12])
def test_strokes_are_followed_to_within_noise(stroke_count, noise):
    path = create_wiping_path(np.linspace(0, 1, 601), stroke_count)
    recorded_positions = np.random.default_rng(0).normal(path, noise)
    error = plan_path_from_demonstration(recorded_positions) - create_wiping_path(
        PHASE, stroke_count
    )
    assert np.sqrt(np.mean(error**2)) < 5e-4 + noise


@pytest.mark.parametrize("goal", [[0.3, -0.2], {"shoulder": 0.3, "elbow": -0.2}])
def test_end_is_moved_to_goal_and_error_is_logged(goal, caplog):
    caplog.set_level(logging.INFO, logger="bpe_ros")
    path = plan_path_from_demonstration(create_wiping_path(PHASE), goal=goal)
    assert_allclose(path[-1], [0.3, -0.2], atol=1e-3)
    assert np.ptp(path[60:90, 1]) > 0.5  # the strokes in the middle of the motion remain
    assert "RMS" in caplog.text
    assert "0.7 in shoulder" in caplog.text  # from the recorded 1.0 rad to the goal of 0.3 rad


@pytest.mark.parametrize("min_angle", [-np.pi, 0])
def test_wrapped_angles_are_unwrapped(min_angle):
    expected = np.outer(compute_minimum_jerk_profile(PHASE), [-5, -0.5])
    recorded_positions = (expected - min_angle) % (2 * np.pi) + min_angle
    assert_allclose(plan_path_from_demonstration(recorded_positions), expected, atol=3e-3)


def test_recording_at_constant_velocity_is_retimed_along_its_path():
    path = plan_path_from_demonstration(np.column_stack([PHASE, PHASE**2]))
    assert_allclose(path[:, 1], path[:, 0] ** 2, atol=2e-3)
    assert_allclose(path[-1], [1, 1], atol=1e-3)
    assert abs(np.diff(path, axis=0)[[0, -1]]).max() < 1e-3


@pytest.mark.slow
def test_corners_are_smoothed_to_satisfy_acceleration_limit():
    corner = np.interp(PHASE, [0, 0.5, 1], [0, 0.5, 0])
    path = plan_path_from_demonstration(np.column_stack([corner, 0 * corner]), max_acceleration=5)
    assert abs(np.diff(path, 2, axis=0)).max() / CONTROL_PERIOD_S**2 <= 5
    assert path[:, 0].max() == pytest.approx(0.5, abs=0.03)


@pytest.mark.slow
def test_too_many_strokes_are_rejected_before_run_is_created():
    demonstration = write_demonstration(create_wiping_path(np.linspace(0, 1, 3001), 70))
    with pytest.raises(bpe_ros.BpeError, match=r"cannot follow .*demonstration\.csv"):
        bpe_ros.learn(write_motion_task(), init_from=demonstration, episodes=12)
    assert not Path("runs").exists()


def test_feedback_policy_rejects_demonstration():
    with pytest.raises(bpe_ros.BpeError, match="dmp"):
        plan_path_from_demonstration(create_wiping_path(PHASE), policy="pd")


@pytest.mark.parametrize(
    ("row_count", "noise", "space", "tolerance"),
    [
        (300, 0, "smooth", 3e-3),
        (300, 0.01, "smooth", 0.015),
        (9, 0, "smooth", 0.03),
        (300, 0, "full", 3e-4),
    ],
)
def test_arm_starts_on_demonstrated_path(row_count, noise, space, tolerance):
    recorded_positions = np.random.default_rng(0).normal(
        create_arm_path(np.linspace(0, 1, row_count)), noise
    )
    demonstration = write_demonstration(recorded_positions, start_time=100, duration=7)
    motion = plan_initial_motion(**ARM_SETTINGS, init_from=demonstration, space=space)
    assert_allclose(motion.position[0], create_arm_path(ARM_PHASE), atol=tolerance)
    acceleration = np.diff(motion.velocity[0], axis=0) / ARM_PERIOD_S
    assert abs(acceleration).max() < 150  # the demonstration's maximum is 80 rad/s^2


@pytest.mark.slow
def test_arm_starts_on_path_of_bag_without_its_idle_ends():
    times = np.linspace(-3, 6, 900)
    path = np.random.default_rng(0).normal(create_arm_path(np.clip(times / 2, 0, 1)), 2e-4)
    records = []
    for stamp, position in zip(100 + times, path, strict=True):
        message = create_joint_state(stamp, ["joint2", "joint1"], position[::-1])
        records.append((stamp, "/arm/joint_states", message))
    motion = plan_initial_motion(**ARM_SETTINGS, init_from=write_bag(records))
    assert_allclose(motion.position[0], create_arm_path(ARM_PHASE), atol=0.04)
