"""Detects tracking errors, stalls and arrival while a robot follows a trajectory."""

import math
from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.state import REST_DURATION_S
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.hardware.state_estimator import StateEstimator
from bpe_ros.robot.joint_trajectory import JointTrajectory

STALL_ADVICE = "is it paused, or has its controller stopped or aborted on a tolerance?"
DELIVERY_ADVICE = (
    "The robot never moved, so this long trajectory may not have reached the controller: raise "
    "net.core.rmem_default on its computer to 4194304."
)


@dataclass(frozen=True)
class TrackingConfig:
    """The thresholds of `TrackingMonitor`.

    Attributes:
        max_path_error_rad: the distance from the path beyond which a joint is blocked or saturated.
        stall_timeout_s: the time for which the robot may be stationary. A robot at 25% speed
            scaling can take this long to start.
        min_sample_count: the minimum number of points at which the path is compared.
        max_sample_interval_s: the maximum time between two of those points.
    """

    max_path_error_rad: float = 0.5
    stall_timeout_s: float = 1.5
    min_sample_count: int = 200
    max_sample_interval_s: float = 0.02


DEFAULT_TRACKING_CONFIG = TrackingConfig()


@dataclass(frozen=True)
class EndError:
    """The joint that is farthest from the end of its trajectory.

    Attributes:
        distance: the joint's distance from its final planned position, in rad or m.
        is_within_servo_error: whether gravity or friction can explain `distance`.
    """

    joint_name: str
    distance: float
    is_within_servo_error: bool


class TrackingMonitor:
    """Monitors a trajectory that starts at the robot's time `start_time`.

    A robot that is late but on the path has no tracking error. Positions are divided by each
    joint's `unit_scale`.
    """

    def __init__(
        self,
        trajectory: JointTrajectory,
        start_time: float,
        state: StateEstimator,
        config: TrackingConfig = DEFAULT_TRACKING_CONFIG,
    ) -> None:
        self._start_time = start_time
        self._state = state
        self._config = config
        self._duration = trajectory.time[-1]
        self._is_long = trajectory.has_several_slices
        sample_count = math.ceil(self._duration / config.max_sample_interval_s)
        self._path_times = np.linspace(
            0, self._duration, max(sample_count, config.min_sample_count)
        )
        self._path = trajectory.interpolate_position(self._path_times) / state.limits.unit_scale
        self._path_span = np.ptp(self._path, axis=0)
        self._sample_lag = 0  # the number of samples by which the robot was last found behind
        self._is_slow = False  # a slow robot can appear stationary near the end of the path
        self._min_position = self._get_position()
        self._max_position = self._get_position()
        self._recorded_times: list[float] = []
        self._recorded_positions: list[Array] = []

    @property
    def elapsed_time(self) -> float:
        """The seconds from the start of the trajectory to the latest state."""
        return self._state.stamp - self._start_time

    def record_state(self) -> None:
        """Record the current position. Call this for each new state, before the other methods."""
        position = self._get_position()
        self._recorded_times.append(self.elapsed_time)
        self._recorded_positions.append(position)
        self._min_position = np.minimum(self._min_position, position)
        self._max_position = np.maximum(self._max_position, position)
        if not self._is_near_end() and self.elapsed_time > self._duration + REST_DURATION_S:
            self._is_slow = True

    def has_arrived(self) -> bool:
        """Return whether the robot has moved along the path, and rests at its end."""
        state = self._state
        rest_duration = REST_DURATION_S
        if self._is_slow:
            rest_duration = self._config.stall_timeout_s - REST_DURATION_S
        min_span = self._path_span / 2 - state.tolerance
        return bool(
            self._is_near_end()
            and self.elapsed_time >= self._duration
            and state.stationary_duration.min() >= rest_duration
            and (self._max_position - self._min_position >= min_span).all()
        )

    def has_settled_off_target(self) -> bool:
        """Return whether the controller ran the whole trajectory, and a servo settled off its end.

        A pause or an abort stops every joint while the reference is still as far from the end as
        the robot remains. A servo that sags or sticks keeps moving over that last segment too.
        """
        state = self._state
        settled_duration = min(state.stationary_duration.min(), self.elapsed_time - self._duration)
        if settled_duration < self._config.stall_timeout_s:
            return False
        position = self._get_position()
        remaining_distance = abs(self._path - self._path[-1]).max(axis=1)
        end_error = abs(position - self._path[-1]).max()
        segment_length = min(end_error, remaining_distance.max()) / 2
        if segment_length < state.tolerance / 2:
            return False
        segment_start_time = self._path_times[remaining_distance >= segment_length][-1]
        segment_start_time += state.config.position_filter_s
        is_in_segment = np.array(self._recorded_times) >= segment_start_time
        segment = np.array(self._recorded_positions)[is_in_segment]
        return bool(abs(segment - position).max() > segment_length / 2)

    def compute_end_error(self) -> EndError:
        limits = self._state.limits
        errors = abs(self._get_position() - self._path[-1])
        index = errors.argmax()
        return EndError(
            joint_name=limits.names[index],
            distance=float(errors[index] * limits.unit_scale[index]),
            is_within_servo_error=bool(errors[index] <= self._state.max_servo_error),
        )

    def check_stall(self) -> Fault | None:
        """Return a fault if the robot is stationary while its trajectory continues, or after it."""
        state = self._state
        timeout = self._config.stall_timeout_s
        stationary_duration = min(float(state.stationary_duration.min()), self.elapsed_time)
        if stationary_duration < timeout:
            return None
        start_index = self._count_passed_samples(self.elapsed_time - stationary_duration) - 1
        missed_path = self._path[start_index : self._count_passed_samples(self.elapsed_time)]
        is_overdue = self.elapsed_time > self._duration + timeout
        if not is_overdue and np.ptp(missed_path, axis=0).max() < state.max_servo_error:
            return None
        error = self.compute_end_error()
        message = (
            f"the robot stopped following the trajectory, with {error.joint_name} "
            f"{error.distance:.2g} from its end; {STALL_ADVICE}"
        )
        if self._is_long and stationary_duration == self.elapsed_time:
            message += f" {DELIVERY_ADVICE}"
        elif error.is_within_servo_error:
            message += " If static friction holds that joint instead, raise home_tolerance"
        return Fault(FaultCode.TRAJECTORY_STALLED, message)

    def check_path_error(self) -> Fault | None:
        """Return a fault if the robot is far from every point of the path up to now."""
        passed_path = self._path[: self._count_passed_samples(self.elapsed_time)]
        position = self._get_position()
        expected_position = passed_path[max(len(passed_path) - 1 - self._sample_lag, 0)]
        if abs(expected_position - position).max() <= self._config.max_path_error_rad:
            return None  # a search at every state would take quadratic time
        errors = abs(passed_path - position)
        nearest_index = int(errors.max(axis=1).argmin())
        self._sample_lag = len(passed_path) - 1 - nearest_index
        nearest_error = errors[nearest_index]
        if nearest_error.max() > self._config.max_path_error_rad:
            joint_name = self._state.limits.names[nearest_error.argmax()]
            return Fault(FaultCode.TRACKING_ERROR, f"{joint_name} fell behind its trajectory")
        return None

    def _get_position(self) -> Array:
        return self._state.filtered_position / self._state.limits.unit_scale

    def _is_near_end(self) -> bool:
        return bool((abs(self._get_position() - self._path[-1]) <= self._state.tolerance).all())

    def _count_passed_samples(self, time: float) -> int:
        return max(1, int(np.searchsorted(self._path_times, time, side="right")))
