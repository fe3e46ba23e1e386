"""Whole joint trajectories, for a `joint_trajectory_controller`."""

import math
import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bpe_ros.commands.base import CommandedRobot, CommandInterface
from bpe_ros.commands.braking import BrakingProfile
from bpe_ros.commands.publishing import CommandPublisher, ScheduledTrajectory, SentCommand
from bpe_ros.commands.safe_stop import SafeStop
from bpe_ros.commands.state import StateEstimate
from bpe_ros.commands.trajectory_delivery import TrajectoryDelivery
from bpe_ros.commands.validation import REFUSAL_CONTEXT, CommandValidator
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.trajectory import JOINT_POSITION
from bpe_ros.kernels.model import DriveMode
from bpe_ros.robot.joint_trajectory import JointTrajectory, compute_travel_time
from bpe_ros.robot.spec import RobotSpec

ALL_ROWS = slice(0, None)


@dataclass(frozen=True)
class TrajectoryCommandConfig:
    """How trajectories are started and stopped.

    Attributes:
        min_lead_time_s: the minimum time from sending a trajectory to its start, so that it never
            arrives late.
        max_start_error_rad: the maximum distance from the robot to a trajectory's first point, in
            addition to the setting `home_tolerance`.
        transition_speed_fraction: the fraction of the speed limit at which the controller may move
            the robot to a trajectory's first point.
        min_braking_time_s: the minimum duration of a stop, so that an error in the state does not
            make the stop abrupt.
        hold_time_s: the time for which a braking trajectory holds its last point, during which the
            action goal that it replaced can be canceled.
        stop_repeat_time_s: the time for which a stop is repeated during the delivery of a long
            trajectory, whose copies may have filled the controller's socket buffer.
        max_point_count: the maximum number of points in a trajectory.
    """

    min_lead_time_s: float = 0.2
    max_start_error_rad: float = 0.1
    transition_speed_fraction: float = 0.5
    min_braking_time_s: float = 0.2
    hold_time_s: float = 2.0
    stop_repeat_time_s: float = 0.5
    max_point_count: int = 100_000


DEFAULT_TRAJECTORY_COMMAND_CONFIG = TrajectoryCommandConfig()


def encode_trajectory(trajectory: JointTrajectory, rows: slice = ALL_ROWS) -> dict[str, Any]:
    """Return the JSON payload of a request to follow `trajectory`, with its points at `rows`."""
    points = trajectory.select_points(rows)
    return {
        "point_count": len(trajectory.time),
        "first_index": rows.start,
        "time": points.time.tolist(),
        "position": points.position.tolist(),
        "velocity": points.velocity.tolist(),
    }


def decode_trajectory(payload: Any) -> JointTrajectory:
    """Return the points in a result of `encode_trajectory`. The array shapes are not checked."""
    return JointTrajectory(
        time=np.array(payload["time"], dtype=float),
        position=np.array(payload["position"], dtype=float),
        velocity=np.array(payload["velocity"], dtype=float),
    )


class TrajectoryValidator(CommandValidator):
    """Checks each slice of a trajectory as it arrives, and starts it once all have passed."""

    def __init__(
        self,
        robot: RobotSpec,
        state: StateEstimate,
        publisher: CommandPublisher,
        config: TrajectoryCommandConfig = DEFAULT_TRAJECTORY_COMMAND_CONFIG,
    ) -> None:
        super().__init__(robot, state, publisher)
        self._config = config
        self._trajectory: JointTrajectory | None = None  # while its points are being received
        self._delivery: TrajectoryDelivery | None = None
        robot.scene.check_planned_path(robot.home[np.newaxis], robot.home)  # prepares its pairs

    def forward_command(self, payload: Any) -> Fault | None:
        points = decode_trajectory(payload)
        first_index = operator.index(payload["first_index"])
        if first_index not in (0, self.received_point_count):
            return None  # the client has repeated a slice that was received
        fault = self._receive_points(points, first_index, operator.index(payload["point_count"]))
        if fault is not None:
            return fault.with_context(REFUSAL_CONTEXT)
        return None

    def publish_due_command(self) -> None:
        if self._delivery is not None:
            self._delivery.publish_due_copy(self._state.get_robot_time())

    def end_motion(self, is_completed: bool) -> SentCommand | None:
        self.received_point_count = 0
        self._trajectory = None
        self._delivery = None
        last_sent = super().end_motion(is_completed)
        if isinstance(last_sent, ScheduledTrajectory):
            return replace(last_sent, is_completed=is_completed)
        return last_sent

    def _receive_points(
        self, points: JointTrajectory, first_index: int, point_count: int
    ) -> Fault | None:
        """Check and store the next `points`, and start the trajectory if they complete it."""
        rows = slice(first_index, first_index + len(points.time))
        expected_shape = (len(points.time), self._robot.driven_count)
        if not expected_shape == points.position.shape == points.velocity.shape:
            return self._create_shape_fault()
        if not rows.stop <= point_count <= self._config.max_point_count:
            message = f"point_count must be {rows.stop} to {self._config.max_point_count}"
            return Fault(FaultCode.INVALID_TRAJECTORY, f"{message}, not {point_count}")
        if first_index == 0:
            self._allocate_trajectory(point_count)
        trajectory = self._trajectory
        assert trajectory is not None
        trajectory.time[rows] = points.time
        trajectory.position[rows] = points.position
        trajectory.velocity[rows] = points.velocity
        fault = self._robot.check_trajectory_slice(trajectory, rows)
        if fault is not None:
            return fault
        if self._delivery is not None:
            self._delivery.append_points(points)
        self.received_point_count = rows.stop
        if rows.stop < len(trajectory.time):
            return None
        self.received_point_count = 0
        return self._start_trajectory(trajectory)

    def _allocate_trajectory(self, point_count: int) -> None:
        robot = self._robot
        position, velocity = np.zeros((2, point_count, robot.driven_count))
        self._trajectory = JointTrajectory(np.zeros(point_count), position, velocity)
        self._delivery = None
        if self._trajectory.has_several_slices:
            self._delivery = TrajectoryDelivery(
                self._publisher, point_count, robot.driven_count, robot.control_period
            )

    def _start_trajectory(self, trajectory: JointTrajectory) -> Fault | None:
        state = self._state
        max_error = (self._config.max_start_error_rad + state.tolerance) * state.limits.unit_scale
        if (abs(trajectory.position[0] - state.position) > max_error).any():
            message = "the trajectory does not start at the robot's position"
            return Fault(FaultCode.INVALID_TRAJECTORY, message)
        start_time = self._compute_start_time(trajectory)
        if self._delivery is None:
            self._publisher.publish_trajectory(trajectory, start_time)
        else:
            self._delivery.start_publishing(start_time)
            start_time += self._delivery.hold_time
        self.trajectory_start_time = start_time
        self._last_sent = ScheduledTrajectory(trajectory=trajectory, start_time=start_time)
        return None

    def _compute_start_time(self, trajectory: JointTrajectory) -> float:
        """Return a time that is a whole number of periods after the state's stamp.

        Until then the controller moves the robot to the first point.
        """
        state = self._state
        period = self._robot.control_period
        start_error = trajectory.position[0] - state.position
        transition_time = _compute_transition_time(start_error, state, self._config)
        lead_time = max(self._config.min_lead_time_s, transition_time)
        time_after_stamp = state.get_robot_time() + lead_time - state.stamp
        return state.stamp + period * math.ceil(time_after_stamp / period)


class BrakingTrajectoryStop(SafeStop):
    """Stops with a braking trajectory.

    The controller joins each trajectory to the robot's current state, so each repeated message
    holds only the remainder of the braking profile.
    """

    def __init__(
        self,
        state: StateEstimate,
        publisher: CommandPublisher,
        last_sent: SentCommand | None,
        trajectory_config: TrajectoryCommandConfig = DEFAULT_TRAJECTORY_COMMAND_CONFIG,
    ) -> None:
        super().__init__(state, publisher, last_sent)
        self._hold_time = trajectory_config.hold_time_s
        position = self._initial_position
        velocity = self._initial_velocity
        min_duration = trajectory_config.min_braking_time_s
        if isinstance(last_sent, ScheduledTrajectory):
            trajectory_time = state.get_robot_time() - last_sent.start_time
            if trajectory_time < 0 and last_sent.trajectory.has_several_slices:
                self._ramp_duration = trajectory_config.stop_repeat_time_s
            planned_position = last_sent.trajectory.interpolate_position(trajectory_time)
            planned_velocity = last_sent.trajectory.interpolate_velocity(trajectory_time)
            error = planned_position - position
            is_at_rest = not velocity.any()
            has_arrived = not planned_velocity.any() and self._is_error_small(error, last_sent)
            if not self._is_state_valid or (has_arrived and is_at_rest):
                position = planned_position
                velocity = planned_velocity
            elif is_at_rest:
                # The robot is paused, or its state is frozen and it is at `planned_position`.
                transition_time = _compute_transition_time(error, state, trajectory_config)
                min_duration = max(min_duration, transition_time)
        start_position = self._extrapolate_position(position, velocity)
        self._profile = BrakingProfile(state.limits, start_position, velocity, min_duration)
        self.braking_end_time = self._start_time + self._profile.duration

    def _is_error_small(self, error: Array, last_sent: ScheduledTrajectory) -> bool:
        """Return whether the (driven,) tracking `error` permits holding the planned position.

        A servo's steady-state error would recur if its reference moved to the measured position.
        """
        state = self._state
        tolerance = state.max_servo_error if last_sent.is_completed else state.tolerance
        return bool((abs(error / state.limits.unit_scale) < tolerance).all())

    def _extrapolate_position(self, position: Array, velocity: Array) -> Array:
        """Return the position when the controller receives the stop, within the joints' ranges."""
        state = self._state
        delay = self._config.latency_s
        if self._is_state_valid:
            delay += state.get_robot_time() - state.stamp
        time_to_limit = state.limits.compute_max_braking_time(position, velocity) / 2
        return position + np.minimum(delay, time_to_limit) * velocity

    def _publish_command(self, target_time: float) -> None:
        profile = self._profile
        period = self._config.command_period_s
        elapsed_time = target_time - period
        stop_times = np.append(profile.stop_times, profile.duration)
        # Waypoints are at least two periods in the future, and are rounded to 0.01 s.
        times = np.unique(stop_times.clip(elapsed_time + 2 * period).round(2))
        times[-1] = max(times[-1], profile.duration)
        times = np.append(times, times[-1] + self._hold_time)
        trajectory = JointTrajectory(
            time=times - elapsed_time,
            position=profile.compute_position(times[:, None]),
            velocity=profile.compute_velocity(times[:, None]),
        )
        self._publisher.publish_trajectory(trajectory)


def _compute_transition_time(
    displacement: Array, state: StateEstimate, config: TrajectoryCommandConfig
) -> float:
    max_speed = state.limits.speed * config.transition_speed_fraction
    return compute_travel_time(displacement, max_speed, state.limits)


class TrajectoryInterface(CommandInterface):
    """Sends whole trajectories. A step's recorded command is the planned position at its end."""

    name = "trajectory"
    drive_mode = DriveMode.TRAJECTORY
    commanded_signal = JOINT_POSITION
    is_streamed = False
    uses_computed_torque = True
    default_topic = "/joint_trajectory_controller/joint_trajectory"
    message_type = "trajectory_msgs/msg/JointTrajectory"
    controller_parameter = "allow_partial_joints_goal"
    extra_joint_advice = "set its allow_partial_joints_goal"
    safe_stop_class = BrakingTrajectoryStop

    @property
    def setting_advice(self) -> str:
        return "policy:=dmp"

    def create_validator(
        self, robot: CommandedRobot, state: StateEstimate, publisher: CommandPublisher
    ) -> CommandValidator:
        return TrajectoryValidator(robot, state, publisher)

    def get_command_times(self, time: Array) -> Array:
        return time[1:]

    def resample_commands(self, time: Array, commands: Array, grid: Array) -> Array:
        return np.column_stack([np.interp(grid[1:], time[1:], column) for column in commands.T])

    def to_drive_commands(self, commands: Array, period: float) -> Array:
        """Return the position, velocity and acceleration at the start of each step."""
        path = np.vstack([commands[:1], commands]).T
        velocity = np.gradient(path, period, axis=1)
        return np.stack([path[:, :-1], velocity[:, :-1], np.diff(velocity) / period], axis=-1)
