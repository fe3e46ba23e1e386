"""The limiter of streamed commands."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpe_ros.commands import get_streamed_interface
from bpe_ros.commands.limiter import create_limiter_bounds
from bpe_ros.robot.model import RobotModel
from test.support.robots import TWO_LINK_URDF

LIMITS = RobotModel(TWO_LINK_URDF).limits
ELBOW_LIMIT_RAD = 2
PERIOD_S = 0.02
JOINT_VECTORS = st.tuples(st.floats(-50, 50), st.floats(-50, 50)).map(np.array)


@given(JOINT_VECTORS, JOINT_VECTORS, JOINT_VECTORS)
def test_limited_command_never_exceeds_limits(request_command, position, velocity):
    start = np.clip(position, -ELBOW_LIMIT_RAD, ELBOW_LIMIT_RAD)

    def limit_command(interface_name):
        bounds = create_limiter_bounds(LIMITS, PERIOD_S)
        limiter = get_streamed_interface(interface_name).create_limiter(bounds, start)
        return limiter.limit_command(request_command, position, velocity)

    effort = limit_command("effort")
    assert (abs(effort) <= LIMITS.effort).all()
    assert (effort * velocity <= 0)[abs(velocity) >= LIMITS.speed].all()
    velocity_command = limit_command("velocity")
    assert (abs(velocity_command) <= LIMITS.speed).all()
    if abs(position[1]) >= ELBOW_LIMIT_RAD:
        assert velocity_command[1] * position[1] <= 0
    position_command = limit_command("position")
    assert abs(position_command[1]) <= ELBOW_LIMIT_RAD
    assert (abs(position_command - start) <= PERIOD_S * LIMITS.speed).all()


@pytest.mark.slow
@settings(max_examples=16)
@given(st.integers(0, 10**6), st.sampled_from(["velocity", "position"]))
def test_random_commands_respect_limits_and_pass_second_limiter(seed, interface_name):
    interface = get_streamed_interface(interface_name)
    max_acceleration = np.array([3.0, 8.0])
    bounds = create_limiter_bounds(LIMITS.tighten_bounds(acceleration=max_acceleration), PERIOD_S)
    position = np.zeros(2)
    velocity = np.zeros(2)
    velocities = []
    client_limiter = interface.create_limiter(bounds, position)
    monitor_limiter = interface.create_limiter(bounds, position)
    for request in np.repeat(np.random.default_rng(seed).normal(0, 4, (6, 2)), 60, axis=0):
        command = client_limiter.limit_command(request, position, velocity)
        monitor_command = monitor_limiter.limit_command(command, position, velocity)
        assert abs(monitor_command - command).max() < 1e-9
        velocity = (command - position) / PERIOD_S if interface.commands_position else command
        position = position + PERIOD_S * velocity
        velocities.append(velocity)
        assert abs(position[1]) <= ELBOW_LIMIT_RAD + 1e-9
    assert (abs(np.diff(velocities, axis=0)) / PERIOD_S <= max_acceleration + 1e-6).all()


def test_jerk_limit_bounds_acceleration():
    limits = LIMITS.tighten_bounds(acceleration=np.array([3.0, 8.0]), jerk=np.array([500.0, 500.0]))
    assert create_limiter_bounds(limits, PERIOD_S).acceleration == pytest.approx([3, 5])
