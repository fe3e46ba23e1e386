"""`duration: fastest`, against closed forms."""

import math
from dataclasses import replace

import numpy as np
import pytest

from bpe_ros.core.faults import FaultCode
from test.references.helpers import (
    JOINT_NAMES,
    PATH,
    PERIOD_S,
    TIME_S,
    compute_peak,
    compute_polyline_distance,
    get_refusal,
    load_motion,
    load_path,
    write_joint_table,
    write_table,
)
from test.support.urdf_builder import create_joint, create_link, create_urdf

INERTIA_KG_M2 = 0.5
EFFORT_LIMIT_NM = 2.0
ROTOR_URDF = create_urdf(
    create_link("rotor", inertia=[INERTIA_KG_M2] * 3),
    create_joint("rotor", limit=f'lower="-9" upper="9" effort="{EFFORT_LIMIT_NM}" velocity="9"'),
)


def assert_near_optimum(path, optimal_duration):
    duration = PERIOD_S * (len(path) - 1)
    assert optimal_duration - PERIOD_S <= duration <= 1.02 * optimal_duration + PERIOD_S


@pytest.mark.parametrize(
    ("limits", "optimal_duration"),
    [
        ({"max_acceleration": 2}, 2 * math.sqrt(1 / 2)),
        ({"max_acceleration": 2, "max_speed": 0.5}, 1 / 0.5 + 0.5 / 2),
        ({"max_acceleration": 2, "max_speed": 0.9, "max_jerk": 8}, 1 / 0.9 + 0.9 / 2 + 2 / 8),
        ({"max_jerk": 4}, (32 / 4) ** (1 / 3)),
    ],
)
def test_line_takes_the_optimal_time(limits, optimal_duration):
    path = load_path(write_joint_table(), duration="fastest", **limits)
    assert_near_optimum(path, optimal_duration)
    assert compute_polyline_distance(path, PATH[[0, -1]]) < 1e-5
    for order, name in enumerate(("max_speed", "max_acceleration", "max_jerk"), start=1):
        assert compute_peak(path, order) <= limits.get(name, math.inf) * (1 + 1e-6)


def test_result_does_not_depend_on_the_timing_or_on_pauses():
    vertices = [[0, 0], [0.5, 0], [0.5, 0], [0.5, 0.5]]
    timed_path = load_path(
        write_joint_table([0, 1, 5, 9], vertices), duration="fastest", max_acceleration=2
    )
    path = load_path(write_table(JOINT_NAMES, vertices), duration="fastest", max_acceleration=2)
    np.testing.assert_allclose(timed_path, path, atol=1e-6)
    assert_near_optimum(path, 2.0)
    assert compute_polyline_distance(path, [[0, 0], [0.5, 0], [0.5, 0.5]]) < 1e-5


def test_path_may_reverse():
    position = np.outer(np.sin(0.5 * np.pi * TIME_S) ** 2, [0.5, 0.2])
    path = load_path(write_joint_table(position=position), duration="fastest", max_acceleration=2)
    assert_near_optimum(path, 2.0)
    assert path[:, 0].max() == pytest.approx(0.5, abs=1e-4)


def test_fitted_friction_and_armature_are_used():
    name = write_table(["time", "to_rotor"], [0, 1], [0, 2])
    robot, unfitted_reference = load_motion(name, urdf=ROTOR_URDF, duration="fastest")
    peak_effort = INERTIA_KG_M2 * compute_peak(unfitted_reference.position, 2)
    assert peak_effort == pytest.approx(EFFORT_LIMIT_NM / 2, rel=0.05)

    dynamics = replace(robot.nominal_dynamics, armature=np.array([0.5]), friction=np.array([0.5]))
    path = load_path(name, urdf=ROTOR_URDF, duration="fastest", fitted_dynamics=dynamics)
    assert_near_optimum(path, math.sqrt(2 * 2 * (1 / 1.5 + 1 / 2.5)))

    dynamics = replace(dynamics, damping=np.array([1.0]))
    path = load_path(name, urdf=ROTOR_URDF, duration="fastest", fitted_dynamics=dynamics)
    velocity = np.gradient(path[:, 0], PERIOD_S)[1:-1]
    effort = np.diff(path[:, 0], 2) / PERIOD_S**2 + velocity + 0.5
    assert abs(effort).max() <= EFFORT_LIMIT_NM
    assert np.median(abs(effort)) > 0.95 * EFFORT_LIMIT_NM


def test_lighter_fitted_robot_stays_within_what_the_guard_accepts():
    name = write_table(["time", "to_rotor"], [0, 1], [0, 2])
    robot, _ = load_motion(name, urdf=ROTOR_URDF, duration=9)
    dynamics = robot.nominal_dynamics.scale_masses(0.5)
    path = load_path(name, urdf=ROTOR_URDF, duration="fastest", fitted_dynamics=dynamics)
    assert_near_optimum(path, 2 * math.sqrt(2 * INERTIA_KG_M2 / EFFORT_LIMIT_NM))


def test_pose_that_cannot_be_held_names_its_time():
    urdf = create_urdf(create_link("bar", mass=10, center=(0, 0, -0.4)), create_joint("bar"))
    name = write_table(["time", "to_bar"], [0, 1], [0, 1])
    error = get_refusal(name, urdf=urdf, duration="fastest")
    assert error.fault.code is FaultCode.EFFORT_LIMIT
    assert error.time == pytest.approx(math.asin(20 / (10 * 9.81 * 0.4)), abs=0.01)


def test_given_timing_is_checked_with_the_fitted_dynamics():
    name = write_table(["time", "to_rotor"], TIME_S, 2 * PATH[:, 0])  # at up to 2.9 rad/s²
    robot, _ = load_motion(name, urdf=ROTOR_URDF)
    error = get_refusal(
        name, urdf=ROTOR_URDF, fitted_dynamics=robot.nominal_dynamics.scale_masses(2)
    )
    assert error.fault.code is FaultCode.EFFORT_LIMIT
    assert abs(error.time - 1) == pytest.approx(1 / math.sqrt(3), abs=0.02)


def test_joint_without_an_acceleration_limit_gets_the_default():
    name = write_joint_table()
    assert compute_peak(load_path(name, duration="fastest"), 2) == pytest.approx(5, rel=0.03)
    assert compute_peak(load_path(name, duration="fastest", max_acceleration=100), 2) > 8
