"""The limiter laws, which map a requested command to the nearest one within the robot's limits.

Each law is branch-free arithmetic, so the same function runs on NumPy arrays of shape
(..., joints) and inside compiled code. Units are rad or m, and seconds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.model import DriveMode

LOOK_AHEAD_S = 0.1  # approximate braking time of a joint
MIN_VELOCITY_RISE_TIME_S = 0.2  # the time for a velocity command to go from 0 to the speed limit
MIN_POSITION_LEAD_RAD = 0.05  # the distance by which a position command may always lead its joint
MAX_SERVO_LAG_S = 0.15  # a position command may also lead its joint by the velocity times this
MAX_BRAKING_DISTANCE_RAD = 1e9  # replaces the infinite distance of a continuous joint
# The largest rate of a position command, as a fraction of the speed limit. It is below 1 because a
# servo exceeds the mean rate after each step.
POSITION_RATE_FRACTION = 0.8
# The largest excess of a position command's rate over the joint velocity, as a fraction of the
# speed limit.
RATE_EXCESS_FRACTION = 0.2
# The braking deceleration over the acceleration limit. The margin allows for discrete steps.
BRAKING_FRACTION = 0.8


class LimiterBounds(NamedTuple):
    """The limits in the form that the laws use. Arrays are (joints,).

    Attributes:
        lower, upper: the position limits.
        speed, acceleration, effort: the limits on the magnitudes of these quantities.
        max_lead: the maximum distance of a position command from a stationary joint.
        period: the time between commands, in s.
    """

    lower: Array
    upper: Array
    speed: Array
    acceleration: Array
    effort: Array
    max_lead: Array
    period: float


class LimiterState(NamedTuple):
    """A limiter's previous output `command`, its `rate` of change, and the previous `request`."""

    command: Array
    rate: Array
    request: Array


LimiterLaw = Callable[[LimiterBounds, Array, Array, Array, LimiterState], Array]
"""Maps the bounds, the request, the position, the velocity and the previous state to a command."""


def clip(value: Array, lower: Array | float, upper: Array | float) -> Array:
    """Return `np.clip(value, lower, upper)`, three times faster for small arrays."""
    return np.minimum(np.maximum(value, lower), upper)


def compute_approach_speed(distance: Array, acceleration: Array, delay: float) -> Array:
    """Return the highest speed that allows a stop within `distance`, braking after `delay`."""
    margin = np.minimum(np.maximum(distance, 0.0), MAX_BRAKING_DISTANCE_RAD)
    discriminant = delay * delay + 2 * margin / (BRAKING_FRACTION * acceleration)
    return 2 * margin / (delay + np.sqrt(discriminant))


def compute_velocity_range(
    bounds: LimiterBounds, position: Array, acceleration: Array
) -> tuple[Array, Array]:
    """Return the lowest and highest velocity, which taper to zero at the position limits."""
    delay = 2 * max(LOOK_AHEAD_S, 2 * bounds.period)
    negative_speed = compute_approach_speed(position - bounds.lower, acceleration, delay)
    min_velocity = -np.minimum(negative_speed, bounds.speed)
    positive_speed = compute_approach_speed(bounds.upper - position, acceleration, delay)
    return min_velocity, np.minimum(positive_speed, bounds.speed)


def compute_lead_range(
    bounds: LimiterBounds, position: Array, velocity: Array
) -> tuple[Array, Array]:
    """Return the lowest and highest position command within the allowed lead from `position`."""
    negative_lead = bounds.max_lead - MAX_SERVO_LAG_S * np.minimum(velocity, 0.0)
    min_command = position - negative_lead
    max_command = position + bounds.max_lead + MAX_SERVO_LAG_S * np.maximum(velocity, 0.0)
    return min_command, max_command


def limit_effort(
    bounds: LimiterBounds, request: Array, position: Array, velocity: Array, previous: LimiterState
) -> Array:
    """Clip to the effort limit, and to zero in a direction in which the joint is too fast."""
    unlimited_acceleration = bounds.speed * np.inf  # has the type and shape of the other bounds
    min_velocity, max_velocity = compute_velocity_range(bounds, position, unlimited_acceleration)
    min_effort = -bounds.effort * (velocity > min_velocity)
    max_effort = bounds.effort * (velocity < max_velocity)
    return clip(request, min_effort, max_effort)


def limit_velocity(
    bounds: LimiterBounds, request: Array, position: Array, velocity: Array, previous: LimiterState
) -> Array:
    """Limit the change from the previous command, and then the speed."""
    min_velocity, max_velocity = compute_velocity_range(bounds, position, bounds.acceleration)
    max_acceleration = np.minimum(bounds.speed / MIN_VELOCITY_RISE_TIME_S, bounds.acceleration)
    max_change = max_acceleration * bounds.period
    command = clip(request, previous.command - max_change, previous.command + max_change)
    return clip(command, min_velocity, max_velocity)


def compute_tracking_rate(bounds: LimiterBounds, request: Array, previous: LimiterState) -> Array:
    """Return the command rate that follows the request and closes the previous gap to it."""
    period = bounds.period
    gap = clip(previous.request, bounds.lower, bounds.upper) - previous.command
    approach_speed = compute_approach_speed(np.abs(gap), bounds.acceleration, period / 2)
    closing_speed = np.minimum(approach_speed, np.abs(gap) / period)
    request_change = clip(request, bounds.lower, bounds.upper) - previous.command - gap
    return request_change / period + np.sign(gap) * closing_speed


def limit_position(
    bounds: LimiterBounds, request: Array, position: Array, velocity: Array, previous: LimiterState
) -> Array:
    """Limit the command's rate, its acceleration, its range and its distance from the joint."""
    period = bounds.period
    acceleration = bounds.acceleration
    rate = compute_tracking_rate(bounds, request, previous)

    max_rate = POSITION_RATE_FRACTION * bounds.speed
    max_excess = RATE_EXCESS_FRACTION * bounds.speed
    lowest_rate = clip(velocity - max_excess, -max_rate, -max_excess)
    highest_rate = clip(velocity + max_excess, max_excess, max_rate)
    rate = clip(rate, lowest_rate, highest_rate)

    negative_speed = compute_approach_speed(previous.command - bounds.lower, acceleration, period)
    positive_speed = compute_approach_speed(bounds.upper - previous.command, acceleration, period)
    rate = clip(rate, -negative_speed, positive_speed)
    rate = clip(rate, previous.rate - acceleration * period, previous.rate + acceleration * period)

    min_command, max_command = compute_lead_range(bounds, position, velocity)
    min_command = np.maximum(min_command, bounds.lower)
    max_command = np.minimum(max_command, bounds.upper)
    # The range always contains the previous command. Otherwise the command would follow a joint
    # that is displaced by a load, and an arm would drift down under gravity.
    command = previous.command + period * rate
    return clip(
        command,
        np.minimum(min_command, previous.command),
        np.maximum(max_command, previous.command),
    )


LIMITER_LAWS: dict[DriveMode, LimiterLaw] = {
    DriveMode.EFFORT: limit_effort,
    DriveMode.VELOCITY: limit_velocity,
    DriveMode.POSITION: limit_position,
}
"""The law that the fused rollout applies in each drive mode."""
