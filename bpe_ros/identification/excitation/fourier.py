"""Periodic joint motions as finite Fourier series, scaled to a range and to the limits."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array

SAMPLES_PER_HARMONIC = 32  # of one cycle, for finding its extrema


@dataclass(frozen=True, eq=False)
class MotionBounds:
    """The (joints,) bounds of a motion, in SI units. A missing bound is infinite."""

    lower: Array
    upper: Array
    speed: Array
    acceleration: Array
    jerk: Array


@dataclass(frozen=True, eq=False)
class FourierCycle:
    """The motion `center + Re(sum(coefficients[k] * exp(2 pi i (k + 1) t / period)))`.

    Attributes:
        center: (joints,) the mean position.
        coefficients: (harmonics, joints) the complex amplitudes, in rad or m.
        period: the duration of one cycle, in s.
    """

    center: Array
    coefficients: Array
    period: float

    def compute_derivative(self, time: Array, order: int) -> Array:
        """Return the (samples, joints) time derivative of the position. Order 0 is the position."""
        frequencies = 2j * np.pi * np.arange(1, len(self.coefficients) + 1) / self.period
        oscillation = (frequencies**order * np.exp(np.outer(time, frequencies))) @ self.coefficients
        if order == 0:
            return self.center + oscillation.real
        return oscillation.real

    def sample_times(self, sample_count: int) -> Array:
        """Return (sample_count,) evenly spaced times that cover one cycle."""
        return np.linspace(0, self.period, sample_count, endpoint=False)


def scale_cycle(shape: Array, period: float, home: Array, bounds: MotionBounds) -> FourierCycle:
    """Return the largest cycle within `bounds` that is, for each joint, a multiple of `shape`.

    A joint that does not fill its range stays as near to its (joints,) `home` as it can.

    Args:
        shape: (harmonics, joints) complex amplitudes of any magnitude.
    """
    unscaled_cycle = FourierCycle(center=np.zeros_like(home), coefficients=shape, period=period)
    time = unscaled_cycle.sample_times(SAMPLES_PER_HARMONIC * len(shape))
    position = unscaled_cycle.compute_derivative(time, order=0)
    scale = (bounds.upper - bounds.lower) / np.ptp(position, axis=0)
    for order, limit in enumerate((bounds.speed, bounds.acceleration, bounds.jerk), start=1):
        peak = abs(unscaled_cycle.compute_derivative(time, order)).max(axis=0)
        scale = np.minimum(scale, limit / peak)
    min_center = bounds.lower - scale * position.min(axis=0)
    max_center = bounds.upper - scale * position.max(axis=0)
    center = np.clip(home, min_center, max_center)
    return FourierCycle(center=center, coefficients=scale * shape, period=period)


def create_path(
    cycle: FourierCycle, home: Array, time: Array, speed_factor: float, ramp_time: float
) -> Array:
    """Return the (samples, joints) positions of a motion that starts and ends at rest at `home`.

    Each position lies between `home` and the cycle, so it is within any range that contains both.

    Args:
        speed_factor: the ratio of the motion's speed to the speed of `cycle`.
        ramp_time: the time in s over which the motion blends from and to `home`.
    """
    phase = np.clip(np.minimum(time, time[-1] - time) / ramp_time, 0, 1)
    envelope = phase**3 * (10 - 15 * phase + 6 * phase**2)  # a minimum-jerk step
    position = cycle.compute_derivative(speed_factor * time, order=0)
    return home + envelope[:, None] * (position - home)
