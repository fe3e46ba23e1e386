"""The state estimator of one joint. It uses floats, not arrays, as it runs for every message."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

from bpe_ros.robot.limits import JointLimits


@dataclass(frozen=True)
class StateEstimatorConfig:
    """The filters and plausibility checks of joint states.

    Attributes:
        velocity_filter_s: the time constant of a velocity that is derived from positions.
        position_filter_s: the time constant of the position filter that rejects sensor noise.
        consistency_window_s: the window over which the integrated velocity is compared with the
            change in position.
        max_inconsistency_rad: the constant part of the tolerance of that comparison.
        max_inconsistency_fraction: the additional tolerance, as a fraction of the travel.
        max_frozen_travel_rad: the distance that the velocity may imply while no value changes.
        max_jump_rad: the allowed position change in one message, in addition to plausible travel.
        jump_speed_factor: the speed of plausible travel, as a multiple of the speed limit.
        max_range_excess_rad: the distance beyond a position limit at which the state is invalid,
            because the URDF cannot describe this robot.
        max_clock_drift: the fraction by which the robot's clock may run slow.
        publisher_conflict_s: the duration of the fault for a second publisher, whose rate may be
            much lower than the first publisher's.
        max_listed_names: the number of a topic's joints that an error message lists.
    """

    velocity_filter_s: float = 0.005
    position_filter_s: float = 0.05
    consistency_window_s: float = 0.25
    max_inconsistency_rad: float = 0.1
    max_inconsistency_fraction: float = 0.6
    max_frozen_travel_rad: float = 0.03
    max_jump_rad: float = 0.3
    jump_speed_factor: float = 3.0
    max_range_excess_rad: float = 0.1
    max_clock_drift: float = 0.01
    publisher_conflict_s: float = 2.0
    max_listed_names: int = 20


DEFAULT_ESTIMATOR_CONFIG = StateEstimatorConfig()


@dataclass(frozen=True, slots=True)
class JointSample:
    """A joint's values as published. ros2_control sends NaN for a sensor that it lacks."""

    position: float
    velocity: float
    effort: float

    def differs_from(self, other: "JointSample") -> bool:
        """Return whether any value differs. NaN does not count as a difference."""
        return (
            abs(self.position - other.position) > 0
            or abs(self.velocity - other.velocity) > 0
            or abs(self.effort - other.effort) > 0
        )


class JointEstimator:
    """Filters the samples of the joint at `index`. Stamps are on the robot's clock.

    Attributes:
        sample, stamp, receive_time, publisher_id: the contents and the origin of the latest
            accepted message. `receive_time` is on the monotonic clock.
        position: the position, which is unwrapped for a continuous joint.
        filter_lag: `position` minus the filtered position.
        last_moving_speed: the speed at which the position last changed.
        last_change_stamp: the stamp at which any published value last changed.
        last_motion_stamp: the stamp at which the filtered position last moved by `tolerance` / 2.
        max_stamp_lead: the maximum of `stamp - receive_time`, which the least delayed message sets.
    """

    def __init__(
        self, limits: JointLimits, index: int, tolerance: float, config: StateEstimatorConfig
    ) -> None:
        self.name = limits.names[index]
        self.sample = JointSample(position=math.nan, velocity=math.nan, effort=math.nan)
        self.stamp = 0.0
        self.receive_time = -math.inf
        self.publisher_id: Hashable = None
        self.position = math.nan
        self.velocity = 0.0
        self.filter_lag = 0.0
        self.last_moving_speed = 0.0
        self.last_change_stamp = 0.0
        self.last_motion_stamp = 0.0
        self.max_stamp_lead = -math.inf

        self._config = config
        self._tolerance = tolerance
        self._is_continuous = bool(limits.is_continuous[index])
        self._unit_scale = float(limits.unit_scale[index])
        self._speed_limit = float(limits.speed[index])
        self._lower = float(limits.lower[index])
        self._upper = float(limits.upper[index])
        self._has_velocity_sensor = False
        self._filtered_displacement = 0.0  # since `last_motion_stamp`
        self._inconsistency = 0.0
        self._traveled_distance = 0.0
        self._previous_publisher_id: Hashable = None
        self._publisher_change_time = -math.inf

    @property
    def latency(self) -> float:
        """The delay of the latest message, in s, relative to the least delayed message."""
        return self.max_stamp_lead + self.receive_time - self.stamp

    @property
    def is_velocity_inconsistent(self) -> bool:
        """Whether the published velocity does not explain the change in position."""
        config = self._config
        max_inconsistency = (
            config.max_inconsistency_rad * self._unit_scale
            + config.max_inconsistency_fraction * self._traveled_distance
        )
        return abs(self._inconsistency) > max_inconsistency

    @property
    def is_far_out_of_range(self) -> bool:
        margin = self._config.max_range_excess_rad * self._unit_scale
        return not self._lower - margin < self.position < self._upper + margin

    def is_frozen(self, timeout: float) -> bool:
        """Return whether no value has changed for `timeout` s, at a speed above sensor bias."""
        unchanged_duration = self.stamp - self.last_change_stamp
        if unchanged_duration <= timeout:
            return False
        max_bias = max(self._tolerance, self._config.max_frozen_travel_rad / unchanged_duration)
        return abs(self.velocity) > max_bias * self._unit_scale

    def compute_position_change(self, sample: JointSample, stamp: float) -> float:
        """Return the change since the latest sample, which is NaN if there is none.

        A fast wheel turns by over half a turn between two samples, so the published velocity
        selects the number of whole turns.
        """
        change = sample.position - self.sample.position
        if not self._is_continuous:
            return change
        change = math.remainder(change, math.tau)
        mean_velocity = (self.sample.velocity + sample.velocity) / 2
        missing_turns = (mean_velocity * max(stamp - self.stamp, 0) - change) / math.tau
        if not math.isfinite(missing_turns):
            return change
        return change + math.tau * round(missing_turns)

    def is_jump(self, change: float, stamp: float) -> bool:
        """Return whether the joint cannot have moved by `change` until `stamp`."""
        config = self._config
        max_travel = config.jump_speed_factor * self._speed_limit * max(stamp - self.stamp, 0)
        return abs(change) > config.max_jump_rad * self._unit_scale + max_travel

    def record_publisher_change(self, publisher_id: Hashable, now: float, timeout: float) -> bool:
        """Return whether two publishers alternate. A one-time replacement is not a conflict."""
        is_previous_publisher = publisher_id == self._previous_publisher_id
        is_recent = now - self._publisher_change_time < timeout
        self._previous_publisher_id = self.publisher_id
        self._publisher_change_time = now
        return is_previous_publisher and is_recent

    def start_motion(self) -> None:
        """Adopt the driver's angle, and discard the history of latency and inconsistency."""
        self.position = self.sample.position
        self.max_stamp_lead = self.stamp - self.receive_time
        self._inconsistency = 0.0

    def add_sample(
        self,
        sample: JointSample,
        stamp: float,
        receive_time: float,
        publisher_id: Hashable,
        is_consecutive: bool,
    ) -> None:
        """Update the estimate. Unless `is_consecutive`, the previous sample is too old to use."""
        change = self.compute_position_change(sample, stamp)
        interval = max(stamp - self.stamp, 0)
        if not is_consecutive or stamp < self.stamp:
            self.last_change_stamp = stamp
            self.last_motion_stamp = stamp
        if is_consecutive:
            self._update_filters(sample, change, interval)
        else:
            self._update_filters(sample, change=0.0, interval=0.0)
        if sample.differs_from(self.sample):
            self.last_change_stamp = stamp
        if abs(self._filtered_displacement) > self._tolerance / 2 * self._unit_scale:
            self._filtered_displacement = 0.0
            self.last_motion_stamp = stamp
        if self._is_continuous and math.isfinite(change):
            self.position += change
        else:
            self.position = sample.position
        drifted_lead = self.max_stamp_lead - self._config.max_clock_drift * interval
        self.max_stamp_lead = max(stamp - receive_time, drifted_lead)
        self.sample = sample
        self.stamp = stamp
        self.receive_time = receive_time
        self.publisher_id = publisher_id

    def _update_filters(self, sample: JointSample, change: float, interval: float) -> None:
        previous_velocity = self.velocity
        self._update_velocity(sample, change, interval)
        if change and interval:
            self.last_moving_speed = abs(change) / interval

        time_constant = self._config.position_filter_s
        filter_lag = (self.filter_lag + change) * time_constant / (time_constant + interval)
        displacement = self._filtered_displacement + change + self.filter_lag - filter_lag
        self._filtered_displacement = displacement
        self.filter_lag = filter_lag

        implied_change = (previous_velocity + self.velocity) / 2 * interval
        window = self._config.consistency_window_s
        decay = window / (window + interval)
        self._traveled_distance = decay * (self._traveled_distance + abs(implied_change))
        if self._has_velocity_sensor:
            self._inconsistency = decay * (self._inconsistency + change - implied_change)
        else:
            self._inconsistency = 0.0

    def _update_velocity(self, sample: JointSample, change: float, interval: float) -> None:
        """Some drivers always publish 0, so a velocity is used once it has been nonzero."""
        is_still_measured = self._has_velocity_sensor and sample.velocity == 0
        self._has_velocity_sensor = abs(sample.velocity) > 0 or is_still_measured
        if self._has_velocity_sensor:
            self.velocity = sample.velocity
        elif interval:
            time_constant = self._config.velocity_filter_s
            self.velocity = (time_constant * self.velocity + change) / (time_constant + interval)
        else:
            self.velocity = 0.0
