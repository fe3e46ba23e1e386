"""A motion that brings every joint to rest at a constant deceleration."""

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.robot.limits import JointLimits

TIME_EPSILON_S = 1e-9  # avoids a division by zero for a joint that is at rest


class BrakingProfile:
    """Stops all joints at the same time, or a joint earlier if it would leave its range.

    Args:
        limits: the limits of the driven joints.
        position, velocity: (driven,) the state at time 0.
        min_duration: the lower bound of `duration`, in s.

    Attributes:
        duration: the seconds until all joints are at rest.
        stop_times: (driven,) the seconds until each joint is at rest.
    """

    def __init__(
        self, limits: JointLimits, position: Array, velocity: Array, min_duration: float = 0.0
    ) -> None:
        self._position = position
        self._velocity = np.clip(velocity, -limits.speed, limits.speed)
        self.duration = max(min_duration, float(limits.compute_braking_time(self._velocity).max()))
        max_stop_times = limits.compute_max_braking_time(position, self._velocity)
        max_stop_times = np.clip(max_stop_times, TIME_EPSILON_S, None)
        self.stop_times = np.minimum(max_stop_times, max(self.duration, TIME_EPSILON_S))

    def compute_velocity(self, time: float | Array) -> Array:
        """Return the (..., driven) velocities at a scalar or (..., 1) `time`."""
        braking_time = np.maximum(np.minimum(time, self.stop_times), 0)
        velocity = self._velocity * (1 - braking_time / self.stop_times)
        return velocity + 0.0  # turns -0.0 into 0.0

    def compute_position(self, time: float | Array) -> Array:
        """Return the (..., driven) positions. Before time 0 the velocity is constant."""
        mean_velocity = (self._velocity + self.compute_velocity(time)) / 2
        return self._position + mean_velocity * np.minimum(time, self.stop_times)
