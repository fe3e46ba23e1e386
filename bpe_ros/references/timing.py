"""Samples a curve with its original timing, plus a speed ramp wherever it must start or stop."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.references.config import TimingConfig
from bpe_ros.references.curve import Curve
from bpe_ros.robot.limits import JointLimits

# The peak first and second derivatives of the smoothstep, which is the speed during a ramp.
PEAK_RAMP_SLOPE = 1.5
PEAK_RAMP_CURVATURE = 6.0
SPEED_SAMPLE_COUNT = 1000  # for the curve's peak speed
RAMP_CANDIDATE_COUNT = 21
BISECTION_COUNT = 20


@dataclass(frozen=True)
class _Piece:
    """The motion from one stop to the next.

    Attributes:
        start, end: the curve's parameters at the stops.
        rate: the derivative of the parameter with respect to time, between the ramps.
        start_ramp, end_ramp: the durations of the ramps, in s.
    """

    start: float
    end: float
    rate: float
    start_ramp: float
    end_ramp: float

    @property
    def duration(self) -> float:
        return (self.end - self.start) / self.rate + (self.start_ramp + self.end_ramp) / 2

    def compute_parameters(self, time: Array) -> Array:
        """Return the curve's parameters at `time` seconds after the piece starts."""
        progress = time - _compute_ramp_delay(time, self.start_ramp)
        progress += _compute_ramp_delay(self.duration - time, self.end_ramp) - self.end_ramp / 2
        return self.start + self.rate * progress


class Schedule:
    """The curve's parameter as a function of time.

    Args:
        rate: the factor by which the curve's original timing is sped up.
    """

    def __init__(
        self, curve: Curve, limits: JointLimits, rate: float, config: TimingConfig
    ) -> None:
        self._curve = curve
        self._limits = limits
        self._config = config
        velocity = curve.spline(curve.subdivide_knots(1, SPEED_SAMPLE_COUNT), 1)
        self._peak_speed = rate * abs(velocity / limits.unit_scale).max()
        self._pieces = [
            self._create_piece(start, end, rate) for start, end in itertools.pairwise(curve.stops)
        ]
        self._start_times = np.cumsum([0, *(piece.duration for piece in self._pieces)])

    @property
    def duration(self) -> float:
        return float(self._start_times[-1])

    def compute_parameters(self, time: Array) -> Array:
        """Return the parameters at increasing times in s. The curve's end is held."""
        time = np.minimum(time, self.duration)
        piece_times = np.split(time, np.searchsorted(time, self._start_times[1:-1]))
        return np.concatenate(
            [
                piece.compute_parameters(times - start_time)
                for piece, times, start_time in zip(
                    self._pieces, piece_times, self._start_times, strict=False
                )
            ]
        )

    def _create_piece(self, start: float, end: float, rate: float) -> _Piece:
        """A line between waypoints keeps its duration if it can. Other pieces keep their speed."""
        duration = (end - start) / rate
        end_parameters = [start, np.nextafter(end, start)]
        start_speed, end_speed = rate * abs(self._curve.spline(end_parameters, 1))
        if self._curve.is_polyline:
            ramp = self._find_punctual_ramp(start_speed, duration)
            if ramp is not None:
                return _Piece(start, end, rate * duration / (duration - ramp), ramp, ramp)
        start_ramp = self._compute_ramp_duration(start_speed)
        end_ramp = self._compute_ramp_duration(end_speed)
        # Ramps cover half their duration at full speed. A piece that is shorter is slowed down,
        # unless that would hide an excess over a speed limit.
        ramp_fraction = 2 * duration / max(start_ramp + end_ramp, 2 * duration)
        if (np.maximum(start_speed, end_speed) <= self._limits.speed).all():
            ramp_fraction = math.sqrt(ramp_fraction)
            rate *= ramp_fraction
        return _Piece(start, end, rate, start_ramp * ramp_fraction, end_ramp * ramp_fraction)

    def _find_punctual_ramp(self, mean_speed: Array, duration: float) -> float | None:
        """Return the shortest ramps with which a line takes `duration` seconds, or None."""
        for steepness in (1.0, self._config.punctual_ramp_factor):
            for ramp in np.linspace(0, duration / 2, RAMP_CANDIDATE_COUNT):
                speed = mean_speed * duration / (duration - ramp)
                is_within_speed_limits = (speed <= self._limits.speed).all()
                if is_within_speed_limits and ramp >= self._compute_ramp_duration(
                    speed / steepness
                ):
                    return float(ramp)
        return None

    def _compute_ramp_duration(self, speed: Array) -> float:
        """Return the seconds in which the joints reach (joints,) `speed` from rest."""
        limits = self._limits
        fraction = self._config.ramp_limit_fraction
        acceleration = np.minimum(fraction * limits.acceleration, limits.default_acceleration)
        durations = [
            PEAK_RAMP_SLOPE * speed / acceleration,
            np.sqrt(PEAK_RAMP_CURVATURE * speed / (fraction * limits.jerk)),
            self._config.min_ramp_s * speed / limits.unit_scale / self._peak_speed,
        ]
        duration = float(np.max(durations))
        return duration if duration > self._config.negligible_ramp_s else 0.0


def create_schedule(
    curve: Curve, limits: JointLimits, duration: float | None, config: TimingConfig
) -> Schedule:
    """Return the curve's original timing, or that timing scaled to take `duration` seconds.

    If the ramps alone need longer than `duration`, so does the result.
    """
    if duration is None:
        return Schedule(curve, limits, 1.0, config)
    lower_rate = np.ptp(curve.stops) / duration
    upper_rate = 2 * lower_rate
    schedule = Schedule(curve, limits, lower_rate, config)
    if math.isclose(schedule.duration, duration):
        return schedule
    for _ in range(BISECTION_COUNT):
        rate = (lower_rate + upper_rate) / 2
        schedule = Schedule(curve, limits, rate, config)
        if schedule.duration > duration:
            lower_rate = rate
        else:
            upper_rate = rate
    return schedule


def _compute_ramp_delay(time: Array, ramp_duration: float) -> Array:
    """Return the seconds by which a ramp from rest has delayed a motion, after `time` seconds."""
    if not ramp_duration:
        return np.zeros_like(time)
    phase = np.minimum(time / ramp_duration, 1)
    return ramp_duration * (phase - phase**3 + phase**4 / 2)
