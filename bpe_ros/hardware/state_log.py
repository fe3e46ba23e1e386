"""A record of every joint state that is received."""

import math
from collections.abc import Sequence

import numpy as np

from bpe_ros.core.arrays import Array


class JointStateLog:
    """A time series for each joint, because the joints may come from different publishers.

    Attributes:
        stamps: each joint's sample times, in seconds on the robot's clock.
    """

    def __init__(self, joint_count: int) -> None:
        self.stamps: list[list[float]] = [[] for _ in range(joint_count)]
        self._positions: list[list[float]] = [[] for _ in range(joint_count)]
        self._velocities: list[list[float]] = [[] for _ in range(joint_count)]
        self._efforts: list[list[float]] = [[] for _ in range(joint_count)]

    @property
    def end_stamp(self) -> float:
        """The first joint's latest stamp, or -inf if any joint has no sample."""
        return self.stamps[0][-1] if all(self.stamps) else -math.inf

    def add_sample(
        self, joint_index: int, stamp: float, position: float, velocity: float, effort: float
    ) -> None:
        self.stamps[joint_index].append(stamp)
        self._positions[joint_index].append(position)
        self._velocities[joint_index].append(velocity)
        self._efforts[joint_index].append(effort)

    def interpolate_position(self, stamps: Array) -> Array:
        """Return the (N, joints) positions at (N,) `stamps`."""
        return self._interpolate_samples(self._positions, stamps)

    def interpolate_velocity(self, stamps: Array) -> Array:
        """Return the (N, joints) velocities at (N,) `stamps`."""
        return self._interpolate_samples(self._velocities, stamps)

    def interpolate_effort(self, stamps: Array) -> Array:
        """Return the (N, joints) efforts at (N,) `stamps`, which are NaN if none are published."""
        return self._interpolate_samples(self._efforts, stamps)

    def _interpolate_samples(
        self, joint_samples: Sequence[Sequence[float]], stamps: Array
    ) -> Array:
        series = zip(self.stamps, joint_samples, strict=True)
        return np.column_stack([np.interp(stamps, times, samples) for times, samples in series])
