"""Estimates a robot's joint state from its messages, and checks that the state is valid."""

import math
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from bpe_ros.commands.state import REST_DURATION_S
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.safety import Clock
from bpe_ros.hardware.joint_estimator import (
    DEFAULT_ESTIMATOR_CONFIG,
    JointEstimator,
    JointSample,
    StateEstimatorConfig,
)
from bpe_ros.hardware.state_log import JointStateLog
from bpe_ros.hardware.wiring import Wiring
from bpe_ros.robot.spec import RobotSpec


class StateEstimator:
    """The latest state of a robot's joints, collected by name from any number of publishers.

    It implements `commands.state.StateEstimate`, where the shared members are documented.
    """

    def __init__(
        self,
        robot: RobotSpec,
        wiring: Wiring,
        monotonic_clock: Clock = time.monotonic,
        config: StateEstimatorConfig = DEFAULT_ESTIMATOR_CONFIG,
    ) -> None:
        self.wiring = wiring
        self.config = config
        self.limits = robot.driven_limits
        self.tolerance = wiring.home_tolerance
        self.max_servo_error = wiring.max_servo_error
        self.turn_offset = np.zeros(robot.driven_count)
        self._monotonic_clock = monotonic_clock
        self._full_limits = robot.limits
        self._joints = [
            JointEstimator(robot.limits, index, self.tolerance, config)
            for index in range(robot.joint_count)
        ]
        self._driven_joints = self._joints[: robot.driven_count]
        self._joint_indices = {name: index for index, name in enumerate(robot.joint_names)}
        self._last_message_names: Sequence[str] | None = None
        self._log: JointStateLog | None = None
        self._message_fault: Fault | None = None  # applies until `_message_fault_end_time`
        self._message_fault_end_time = -math.inf
        self._discontinuity: Fault | None = None  # allowed during a reset, but not during a motion
        self._simulated_time = 0.0
        self._clock_update_time = -math.inf  # on the monotonic clock
        self._stamp_offset = 0.0  # the latest stamp minus the control time at its arrival

    @property
    def position(self) -> Array:
        return np.array([joint.position for joint in self._driven_joints])

    @property
    def velocity(self) -> Array:
        return np.array([joint.velocity for joint in self._driven_joints])

    @property
    def effort(self) -> Array:
        """(driven,) the published efforts, or NaN if none are published."""
        return np.array([joint.sample.effort for joint in self._driven_joints])

    @property
    def full_position(self) -> Array:
        return np.array([joint.position for joint in self._joints])

    @property
    def full_velocity(self) -> Array:
        """(joints,) the velocities, including the passive joints."""
        return np.array([joint.velocity for joint in self._joints])

    @property
    def extrapolated_position(self) -> Array:
        age = min(self.get_monotonic_time() - self.receive_time, self.wiring.state_timeout)
        return self.position + age * self.velocity

    @property
    def filtered_position(self) -> Array:
        return np.array([joint.position - joint.filter_lag for joint in self._driven_joints])

    @property
    def stamp(self) -> float:
        return min(joint.stamp for joint in self._joints)

    @property
    def receive_time(self) -> float:
        return min(joint.receive_time for joint in self._joints)

    @property
    def stationary_duration(self) -> Array:
        return np.array([joint.stamp - joint.last_motion_stamp for joint in self._driven_joints])

    @property
    def unchanged_duration(self) -> float:
        return min(joint.stamp - joint.last_change_stamp for joint in self._joints)

    @property
    def last_moving_speed(self) -> Array:
        return np.array([joint.last_moving_speed for joint in self._driven_joints])

    @property
    def has_published_velocity(self) -> bool:
        return not any(math.isnan(joint.sample.velocity) for joint in self._joints)

    def get_monotonic_time(self) -> float:
        return self._monotonic_clock()

    def get_control_time(self) -> float:
        return self._simulated_time if self.wiring.clock_topic else self.get_monotonic_time()

    def get_robot_time(self) -> float:
        return self.get_control_time() + self._stamp_offset

    def handle_clock(self, simulated_time: float) -> None:
        """Handle a reading of the simulated clock, in seconds."""
        if simulated_time < self._simulated_time:
            step = self._simulated_time - simulated_time
            message = f"{self.wiring.clock_topic} jumped backward by {step:.3g} s"
            self._discontinuity = Fault(FaultCode.CLOCK_ERROR, message)
        if simulated_time != self._simulated_time:
            self._simulated_time = simulated_time
            self._clock_update_time = self.get_monotonic_time()

    def handle_joint_state(
        self,
        names: Sequence[str],
        positions: Sequence[float],
        velocities: Sequence[float],
        efforts: Sequence[float],
        stamp: float,
        publisher_id: Hashable,
    ) -> None:
        """Handle a message. A field whose length differs from that of `names` counts as NaN.

        Args:
            stamp: the header's time in seconds, or 0 for the time of arrival.
            publisher_id: any value that distinguishes publishers.
        """
        if not stamp:
            stamp = self._simulated_time if self.wiring.clock_topic else time.time()
        self._last_message_names = names
        now = self.get_monotonic_time()
        fields = [
            field if len(field) == len(names) else [math.nan] * len(names)
            for field in (positions, velocities, efforts)
        ]
        for name, position, velocity, effort in zip(names, *fields, strict=True):
            if name in self._joint_indices:
                sample = JointSample(position=position, velocity=velocity, effort=effort)
                self._handle_sample(self._joint_indices[name], sample, stamp, publisher_id, now)

    @contextmanager
    def record_states(self) -> Iterator[JointStateLog]:
        """Yield a log to which every sample is added until the block ends."""
        self._log = JointStateLog(len(self._joints))
        try:
            yield self._log
        finally:
            self._log = None

    def start_motion(self) -> None:
        """Discard any earlier discontinuity, and adopt the driver's angles."""
        self._discontinuity = None
        self.turn_offset = np.zeros_like(self.turn_offset)
        for joint in self._joints:
            joint.start_motion()

    def wrap_angles(self, center: Array) -> Array:
        """Move each continuous joint's angle to within pi of (joints,) `center`.

        Returns:
            The (driven,) increase of `turn_offset`.
        """
        displacement = self._full_limits.compute_displacement(start=self.full_position, end=center)
        wrapped_position = center - displacement
        previous_offset = self.turn_offset
        shift = self.position - wrapped_position[: len(previous_offset)]
        self.turn_offset = previous_offset + shift
        for joint, position in zip(self._joints, wrapped_position.tolist(), strict=True):
            joint.position = position
        return self.turn_offset - previous_offset

    def check_rest(self) -> Fault | None:
        """Return a fault unless all joints are known to be at rest.

        The message contains no measurements, so that the reported status rarely changes.
        """
        if self.check_validity(is_moving=False) is not None:
            return Fault(FaultCode.STATE_MISSING, "its state is unknown")
        moving_names = [
            joint.name
            for joint in self._joints
            if joint.stamp - joint.last_motion_stamp < REST_DURATION_S
        ]
        if len(moving_names) > 1:
            return Fault(FaultCode.ROBOT_MOVING, "several joints are still moving")
        if moving_names:
            return Fault(FaultCode.ROBOT_MOVING, f"{moving_names[0]} is still moving")
        return None

    def check_validity(self, is_moving: bool) -> Fault | None:
        now = self.get_monotonic_time()
        if is_moving and self._discontinuity is not None:
            return self._discontinuity
        if now < self._message_fault_end_time:
            return self._message_fault
        return self._check_timing(now, is_moving) or self._check_joints()

    def _check_timing(self, now: float, is_moving: bool) -> Fault | None:
        wiring = self.wiring
        is_stale = now - self.receive_time > wiring.state_timeout
        # A paused clock also makes the state stale, and is then the cause to report.
        clock_timeout = wiring.state_timeout / 2 if is_stale else wiring.state_timeout
        if wiring.clock_topic and now - self._clock_update_time > clock_timeout:
            message = f"{wiring.clock_topic} is paused or is not published"
            return Fault(FaultCode.CLOCK_ERROR, message)
        if is_stale:
            return self._create_timeout_fault(now)
        if is_moving and not wiring.clock_topic:
            latency = max(joint.latency for joint in self._joints)
            if latency > wiring.state_timeout:
                message = f"the state on {wiring.state_topic} is stale: it is {latency:.2g} s late"
                return Fault(FaultCode.STATE_STALE, message)
        return None

    def _check_joints(self) -> Fault | None:
        for joint in self._joints:
            if joint.is_frozen(self.wiring.state_timeout):
                message = f"the state of {joint.name} on {self.wiring.state_topic} is frozen"
                return Fault(FaultCode.STATE_FROZEN, message)
            if joint.is_far_out_of_range:
                zero_velocity = 0 * self.full_position  # only the position limits are checked
                return self._full_limits.check_state(self.full_position, zero_velocity)
        return None

    def _create_timeout_fault(self, now: float) -> Fault:
        topic = self.wiring.state_topic
        timeout = self.wiring.state_timeout
        if self._last_message_names is None:
            return Fault(FaultCode.STATE_MISSING, f"no joint states were received on {topic}")
        missing_names = [joint.name for joint in self._joints if joint.publisher_id is None]
        if missing_names:
            published_names = sorted(self._last_message_names)[: self.config.max_listed_names]
            return Fault(
                FaultCode.STATE_MISSING,
                f"{topic} lacks {', '.join(missing_names)}; it has {', '.join(published_names)}. "
                "The setting `joints` selects the driven joints",
            )
        stale_names = [joint.name for joint in self._joints if now - joint.receive_time > timeout]
        subject = "the state"
        if len(stale_names) < len(self._joints):
            subject = f"the state of {', '.join(stale_names)}"
        message = f"{subject} on {topic} is stale: no update for {timeout:g} s"
        return Fault(FaultCode.STATE_STALE, message)

    def _handle_sample(
        self, index: int, sample: JointSample, stamp: float, publisher_id: Hashable, now: float
    ) -> None:
        joint = self._joints[index]
        topic = self.wiring.state_topic
        timeout = self.wiring.state_timeout
        is_consecutive = now - joint.receive_time < timeout
        has_new_publisher = is_consecutive and publisher_id != joint.publisher_id
        if has_new_publisher and joint.record_publisher_change(publisher_id, now, timeout):
            message = f"two publishers on {topic} both publish {joint.name}"
            fault = Fault(FaultCode.STATE_PUBLISHER_CONFLICT, message)
            self._hold_message_fault(fault, self.config.publisher_conflict_s)
        elif stamp == joint.stamp:
            return  # a repeated message does not count as an update
        non_finite_fault = self._check_finite(joint, sample, is_consecutive)
        if non_finite_fault is not None:
            self._hold_message_fault(non_finite_fault, timeout)
            return
        if is_consecutive:
            self._detect_discontinuity(joint, sample, stamp)
        joint.add_sample(sample, stamp, now, publisher_id, is_consecutive)
        if self._discontinuity is None and joint.is_velocity_inconsistent:
            message = f"the velocity of {joint.name} on {topic} is inconsistent with its position"
            self._discontinuity = Fault(FaultCode.STATE_INCONSISTENT, message)
        self._stamp_offset = stamp - self.get_control_time()
        if self._log is not None:
            self._log.add_sample(index, stamp, joint.position, joint.velocity, sample.effort)

    def _check_finite(
        self, joint: JointEstimator, sample: JointSample, is_consecutive: bool
    ) -> Fault | None:
        """Return a fault for a non-finite value. A NaN velocity is valid if none was published."""
        had_velocity = is_consecutive and not math.isnan(joint.sample.velocity)
        if not math.isfinite(sample.position):
            quantity = "position"
        elif math.isinf(sample.velocity) or (had_velocity and math.isnan(sample.velocity)):
            quantity = "velocity"
        else:
            return None
        message = f"the {quantity} of {joint.name} on {self.wiring.state_topic} is not finite"
        return Fault(FaultCode.STATE_NOT_FINITE, message)

    def _detect_discontinuity(
        self, joint: JointEstimator, sample: JointSample, stamp: float
    ) -> None:
        topic = self.wiring.state_topic
        change = joint.compute_position_change(sample, stamp)
        if joint.is_jump(change, stamp):
            message = f"{joint.name} jumped by {change:.3g} on {topic}; are there two publishers?"
            self._discontinuity = Fault(FaultCode.STATE_DISCONTINUOUS, message)
        elif stamp < joint.stamp and self._discontinuity is None:
            message = f"the time on {self.wiring.clock_topic or topic} jumped backward"
            self._discontinuity = Fault(FaultCode.CLOCK_ERROR, message)

    def _hold_message_fault(self, fault: Fault, duration: float) -> None:
        """Report `fault` for `duration` seconds, unless another fault is reported for longer."""
        end_time = self.get_monotonic_time() + duration
        if end_time > self._message_fault_end_time:
            self._message_fault = fault
            self._message_fault_end_time = end_time
