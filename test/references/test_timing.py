"""The timing of a reference, and the refusal of motions that the robot cannot make."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bpe_ros.core.faults import FaultCode
from test.references.helpers import (
    JOINT_NAMES,
    PATH,
    PERIOD_S,
    TIME_S,
    compute_min_jerk,
    compute_peak,
    compute_polyline_distance,
    create_message,
    get_refusal,
    load_motion,
    load_path,
    write_joint_table,
    write_table,
    write_yaml,
)
from test.support.robots import COLLISION_URDF

SQUARE = np.array([[0, 0], [0.4, 0], [0.4, 0.4], [0, 0.4], [0, 0]])
SWEEP = np.outer(compute_min_jerk(TIME_S / 2), [2.0, 0])  # of the straight arm
BALL_RADIUS_M = 0.05


def create_ball(angle):
    position = [0.6 * np.cos(angle), 0.6 * np.sin(angle), 0]
    return {"urdf": COLLISION_URDF, "objects": {"ball": {"sphere": BALL_RADIUS_M, "at": position}}}


def compute_trapezoid(time, speed, acceleration, duration):
    """Return the position, velocity and acceleration of a time-optimal move."""
    ramp = speed / acceleration
    switches = time[:, None] - [0, ramp, duration - ramp, duration]
    steps = acceleration * np.array([1, -1, -1, 1])
    elapsed = switches.clip(0)
    return elapsed**2 / 2 @ steps, elapsed @ steps, (switches >= 0) @ steps


@pytest.mark.parametrize(("speed", "acceleration", "duration"), [(2, 6, 0.987), (0.3, 0.7, 7.431)])
def test_time_optimal_plan_at_the_limits_keeps_its_timing(speed, acceleration, duration):
    time = np.append(np.arange(0, duration, 0.1), duration)
    arrays = [
        np.outer(row, [1, 0.4]) for row in compute_trapezoid(time, speed, acceleration, duration)
    ]
    message = create_message(
        time, positions=arrays[0], velocities=arrays[1], accelerations=arrays[2]
    )
    path = load_path(write_yaml(message), max_speed=speed, max_acceleration=acceleration)
    sample_time = PERIOD_S * np.arange(len(path))
    assert sample_time[-1] < duration + 0.03
    expected = compute_trapezoid(sample_time, speed, acceleration, duration)[0]
    assert_allclose(path[:, 0], expected, atol=1e-3)
    assert compute_peak(path, 2) <= acceleration * (1 + 1e-6)


def test_duration_scales_the_timing():
    assert_allclose(load_path(write_joint_table(), duration=4)[::2], PATH, atol=1e-9)
    assert_allclose(load_path(write_joint_table(2 * TIME_S), duration=2), PATH, atol=1e-9)


def test_constant_speed_gets_ramps():
    angle = np.pi * TIME_S
    circle = 0.3 * np.column_stack([np.cos(angle), np.sin(angle)])
    _, reference = load_motion(write_joint_table(position=circle), max_acceleration=8, max_jerk=200)
    path = reference.position
    assert_allclose(np.linalg.norm(path, axis=1), 0.3, atol=1e-7)
    assert_allclose(path[-1], circle[-1], atol=1e-9)
    speed = np.linalg.norm(np.diff(path, axis=0), axis=1) / PERIOD_S
    assert_allclose(speed[40:-40], 0.3 * np.pi, rtol=1e-3)
    assert len(reference.notes) == 1
    assert len(load_path("path.csv", duration=2.5)) == 251


def test_waypoints_are_reached_on_time_along_straight_lines():
    path = load_path(write_yaml(create_message(range(5), positions=SQUARE)))
    assert_allclose(path[::100], SQUARE, atol=1e-9)
    assert compute_polyline_distance(path, SQUARE) < 1e-9


@pytest.mark.parametrize("point_count", [9, 21, 401])
def test_corners_of_a_sampled_path_are_not_cut(point_count):
    time = np.linspace(0, 4, point_count)
    position = np.column_stack([np.interp(time, range(5), column) for column in SQUARE.T])
    path = load_path(write_joint_table(time, position, number_format="%.6f"), max_acceleration=5)
    assert compute_polyline_distance(path, SQUARE) < 2e-6
    assert compute_polyline_distance(SQUARE, path) < 1e-4


@pytest.mark.parametrize(
    ("overrides", "code", "time"),
    [
        ({"max_speed": 0.8}, FaultCode.SPEED_LIMIT, 1.0),
        ({"max_acceleration": [1.2, 5]}, FaultCode.ACCELERATION_LIMIT, 0.42),
        ({"max_jerk": [5, 50]}, FaultCode.JERK_LIMIT, 0.0),
    ],
)
def test_excess_over_a_limit_names_its_time(overrides, code, time):
    error = get_refusal(write_joint_table(), **overrides)
    assert error.fault.code is code
    assert abs(error.time - 1) == pytest.approx(1 - time, abs=0.05)  # the motion is symmetric


def test_position_limit_names_its_time():
    error = get_refusal(write_joint_table(position=np.outer(TIME_S, [0, 1.25])))
    assert error.fault.code is FaultCode.POSITION_LIMIT
    assert error.time == pytest.approx(1.6, abs=0.01)


def test_collision_names_its_time():
    error = get_refusal(write_joint_table(position=SWEEP), **create_ball(1.0))
    contact_angle = 1.0 - np.arcsin((BALL_RADIUS_M + 0.02) / 0.6)
    assert error.fault.code is FaultCode.COLLISION
    assert error.time == pytest.approx(np.interp(contact_angle, SWEEP[:, 0], TIME_S), abs=0.01)
    untimed_error = get_refusal(write_table(JOINT_NAMES, SWEEP), duration=3, **create_ball(1.0))
    assert untimed_error.time is None


@pytest.mark.parametrize("home", [None, [-1, 0]])
def test_start_in_or_near_an_obstacle_is_not_excused(home):
    error = get_refusal(write_joint_table(position=SWEEP), home=home, **create_ball(0))
    assert (error.fault.code, error.time) == (FaultCode.COLLISION, 0)
    error = get_refusal("path.csv", home=home, min_clearance=0.1, **create_ball(-0.2))
    assert (error.fault.code, error.time) == (FaultCode.CLEARANCE_LIMIT, 0)


def test_start_must_be_reachable_from_home():
    error = get_refusal(write_joint_table(position=SWEEP), home=[-1, 0], **create_ball(-0.5))
    assert error.fault.code is FaultCode.RESET_FAILED
    assert_allclose(load_path("path.csv", home=[0.5, 0], **create_ball(-0.5)), SWEEP, atol=1e-9)


def test_short_line_is_not_slowed_to_hide_its_speed():
    error = get_refusal(write_joint_table([0, 0.05], [[0, 0], [0.5, 0]]))
    assert error.fault.code is FaultCode.SPEED_LIMIT


def test_start_beyond_a_limit_is_refused():
    error = get_refusal(write_joint_table(position=np.degrees(PATH)), urdf=COLLISION_URDF)
    assert (error.fault.code, error.time) == (FaultCode.POSITION_LIMIT, 0)


def test_fine_pattern_without_times_is_not_smoothed():
    weave = np.column_stack([0.01 * np.arange(30), 0.03 * (np.arange(30) % 2)])
    path = load_path(write_table(JOINT_NAMES, weave), duration=10)
    assert compute_polyline_distance(path, weave) < 1e-9
