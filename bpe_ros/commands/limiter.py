"""Maps a feedback policy's commands to the nearest commands that respect the robot's limits."""

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.limiter import MIN_POSITION_LEAD_RAD, LimiterBounds, LimiterLaw, LimiterState
from bpe_ros.robot.limits import JointLimits


def create_limiter_bounds(
    limits: JointLimits, period: float, tolerance: float = MIN_POSITION_LEAD_RAD
) -> LimiterBounds:
    """Return the bounds for commands that are sent every `period` seconds.

    The acceleration can reverse from one command to the next, so the jerk limit also bounds it.

    Args:
        limits: the limits of the driven joints.
        tolerance: the minimum allowed lead of a position command over its joint, in rad.
    """
    return LimiterBounds(
        lower=limits.lower,
        upper=limits.upper,
        speed=limits.speed,
        acceleration=np.minimum(limits.acceleration, limits.jerk * period / 2),
        effort=limits.effort,
        max_lead=max(tolerance, MIN_POSITION_LEAD_RAD) * limits.unit_scale,
        period=period,
    )


class CommandLimiter:
    """Limits the commands of one motion from rest, once a period. Arrays are (..., driven).

    Attributes:
        state: the last command, its rate of change, and the request from which it was computed.
    """

    def __init__(self, law: LimiterLaw, bounds: LimiterBounds, rest_command: Array) -> None:
        self._law = law
        self._bounds = bounds
        self.state = LimiterState(
            command=rest_command, rate=np.zeros_like(rest_command), request=rest_command
        )

    def limit_command(self, request: Array, position: Array, velocity: Array) -> Array:
        """Return the command to send for `request`, in the measured state."""
        command = self._law(self._bounds, request, position, velocity, self.state)
        rate = (command - self.state.command) / self._bounds.period
        self.state = LimiterState(command=command, rate=rate, request=request)
        return command

    def subtract_offset(self, offset: Array) -> None:
        """Shift the stored position commands, after the positions were shifted by `-offset`."""
        self.state = self.state._replace(
            command=self.state.command - offset, request=self.state.request - offset
        )
