"""The checks of states and of joint trajectories against joint limits."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicHermiteSpline

from bpe_ros.core.faults import FaultCode
from bpe_ros.robot.joint_trajectory import compute_spline_delay, create_spline_trajectory
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.trajectory_check import check_trajectory_limits
from test.support.robots import TWO_LINK_URDF

# The shoulder is continuous. The elbow is limited to ±2 rad and 3 rad/s.
LIMITS = RobotModel(TWO_LINK_URDF).limits


def compute_zero_efforts(position, velocity, acceleration):
    return np.zeros_like(position)


@pytest.mark.parametrize(
    ("elbow_position", "elbow_velocity", "is_coasting", "expected_code"),
    [
        (2.009, 0, True, None),
        (0, -3.29, True, None),
        (1.9, 2, False, None),
        (1.9, 2, True, FaultCode.POSITION_LIMIT_IMMINENT),
        (1.9, 3.31, True, FaultCode.SPEED_LIMIT),
        (-2.011, -4, True, FaultCode.POSITION_LIMIT),
        (0, np.nan, False, FaultCode.SIMULATION_DIVERGED),
    ],
)
def test_state_check_reports_most_severe_violation(
    elbow_position, elbow_velocity, is_coasting, expected_code
):
    position = np.array([[100.0, elbow_position]])
    velocity = np.array([[0.0, elbow_velocity]])
    fault = LIMITS.check_state(position, velocity, is_coasting)
    assert (None if fault is None else fault.code) is expected_code
    assert LIMITS.has_violation(position, velocity, is_coasting) == (expected_code is not None)


def test_displacement_wraps_for_continuous_joints_only():
    displacement = LIMITS.compute_displacement(start=np.full(2, -2.0), end=np.full(2, 2.0))
    np.testing.assert_allclose(displacement, [4 - 2 * np.pi, 4])


def test_limit_arrays_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        LIMITS.speed[0] = 100


def test_stored_rows_keep_their_order_and_may_omit_jerk():
    limits = LIMITS.tighten_bounds(acceleration=np.full(2, 7), jerk=np.full(2, 9))
    rows = limits.to_stored_rows()
    # The rows are lower, upper, speed, acceleration, effort and jerk. Column 1 is the elbow.
    assert rows[:, 1].tolist() == [-2, 2, 3, 7, 5, 9]
    assert LIMITS.apply_stored_rows(rows[:5]).to_stored_rows()[3:, 1].tolist() == [7, 5, np.inf]


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([20, 700]))
def test_trajectory_check_finds_extrema_of_controller_spline(seed, step_count):
    amplitudes = np.random.default_rng(seed).normal(0, 0.1, (4, 2))
    path = (1 - np.cos(np.outer(np.linspace(0, 1, step_count + 1), [3, 5, 8, 13]))) @ amplitudes
    trajectory = create_spline_trajectory(path, 2 / step_count, LIMITS)
    spline = CubicHermiteSpline(trajectory.time, trajectory.position, trajectory.velocity)
    path_times = compute_spline_delay(trajectory) + np.linspace(0, 2, step_count + 1)
    max_smoothing_error = 12 / step_count**2 + 1e-4  # second order in the sample interval
    assert abs(spline(path_times) - path)[:-1].max() < max_smoothing_error

    time = np.linspace(0, trajectory.time[-1], 20_000)
    loose_limits = replace(LIMITS, lower=[-9, -9], upper=[9, 9], speed=[99, 99])
    cases = [
        ("upper", spline(time), FaultCode.POSITION_LIMIT),
        ("speed", abs(spline(time, 1)), FaultCode.SPEED_LIMIT),
        ("acceleration", abs(spline(time, 2)), FaultCode.ACCELERATION_LIMIT),
    ]
    for field_name, spline_samples, expected_code in cases:
        sufficient_limits = loose_limits.tighten_bounds(
            **{field_name: spline_samples.max(axis=0) + 1e-3}
        )
        assert check_trajectory_limits(trajectory, sufficient_limits, compute_zero_efforts) is None
        exceeded_limits = loose_limits.tighten_bounds(
            **{field_name: spline_samples.max(axis=0) - 1e-3}
        )
        fault = check_trajectory_limits(trajectory, exceeded_limits, compute_zero_efforts)
        assert fault.code is expected_code
