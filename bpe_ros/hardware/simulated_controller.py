"""A simulated controller that accepts and rejects the same commands as ros2_control."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.robot.joint_trajectory import JointTrajectory
from bpe_ros.signals.base import SimulatedState

MAX_END_VELOCITY = 1.2e-7  # the float epsilon with which joint_trajectory_controller tests for rest


@dataclass(frozen=True, eq=False)
class _QueuedCommand:
    """A command that takes effect at `due_time`. A trajectory with `start_time` 0 starts then."""

    due_time: float
    command: Array | JointTrajectory
    start_time: float = 0.0


class SimulatedController:
    """Holds its last command indefinitely. Times are seconds on the simulated robot's clock.

    Args:
        time_step: the physics time step, in s.
        get_state: returns the robot's true state, without a leading axis.
        sample_latency: returns the seconds by which a message is delayed.

    Attributes:
        is_active: whether the lifecycle state is active. Change it only through `set_active`.
        speed_scaling: the ratio of the executed to the planned speed, as set by a speed slider.
    """

    def __init__(
        self,
        robot: CommandedRobot,
        time_step: float,
        get_state: Callable[[], SimulatedState],
        sample_latency: Callable[[], float],
        is_active: bool,
    ) -> None:
        self.is_active = is_active
        self.speed_scaling = 1.0
        self._robot = robot
        self._time_step = time_step
        self._get_state = get_state
        self._sample_latency = sample_latency
        self._queue: deque[_QueuedCommand] = deque()
        self._held_command = np.zeros(robot.driven_count)
        self._spline: CubicHermiteSpline | None = None
        self._spline_time = 0.0

    def abort_motion(self) -> None:
        """Discard all commands and hold the current position, as after a tolerance violation."""
        self._queue.clear()
        self._spline = None
        position = self._get_state().position[: self._robot.driven_count]
        self._held_command = self._robot.command_interface.get_rest_command(position)

    def set_active(self, is_active: bool) -> None:
        if self.is_active and not is_active:
            self.abort_motion()
        self.is_active = is_active

    def handle_command(self, command: Sequence[float], arrival_time: float) -> Fault | None:
        """Behave as forward_command_controller does, and return the error that it would log."""
        driven_count = self._robot.driven_count
        if not np.isfinite(command).all():
            return Fault(FaultCode.INVALID_COMMAND, "dropped a command that is not finite")
        if len(command) != driven_count:
            self.set_active(False)
            message = f"deactivated by a command of {len(command)} values for {driven_count} joints"
            return Fault(FaultCode.CONTROLLER_INACTIVE, message)
        if self.is_active:
            due_time = arrival_time + self._sample_latency()
            self._queue.append(_QueuedCommand(due_time=due_time, command=np.array(command)))
        return None

    def handle_trajectory(
        self,
        joint_names: Sequence[str],
        trajectory: JointTrajectory,
        start_time: float,
        arrival_time: float,
    ) -> Fault | None:
        """Behave as joint_trajectory_controller does, and return the error that it would log.

        A `start_time` of 0 means on arrival.
        """
        fault = self._check_trajectory(joint_names, trajectory, start_time, arrival_time)
        if fault is not None or not self.is_active:
            return fault
        joint_indices = [list(joint_names).index(name) for name in self._robot.driven_limits.names]
        reordered = replace(
            trajectory,
            position=trajectory.position[:, joint_indices],
            velocity=trajectory.velocity[:, joint_indices],
        )
        due_time = arrival_time + self._sample_latency()
        self._queue.append(
            _QueuedCommand(due_time=due_time, command=reordered, start_time=start_time)
        )
        return None

    def advance_reference(self, now: float) -> Array:
        """Return the (driven, channels) input of the drives for the physics step from `now`."""
        while self._queue and self._queue[0].due_time <= now + self._time_step / 2:
            queued = self._queue.popleft()
            if isinstance(queued.command, JointTrajectory):
                self._start_trajectory(queued.command, (queued.start_time or now) - now)
            else:
                self._held_command = queued.command
        spline = self._spline
        step_start = self._spline_time
        step_end = step_start + self._time_step * self.speed_scaling
        if spline is None or step_end > spline.x[-1]:
            return np.transpose([self._held_command])
        self._spline_time = step_end
        start_velocity, end_velocity = self.speed_scaling * spline([step_start, step_end], nu=1)
        acceleration = (end_velocity - start_velocity) / self._time_step
        return np.transpose([spline(step_start), start_velocity, acceleration])

    def _check_trajectory(
        self,
        joint_names: Sequence[str],
        trajectory: JointTrajectory,
        start_time: float,
        arrival_time: float,
    ) -> Fault | None:
        if sorted(joint_names) != sorted(self._robot.driven_limits.names):
            reason = "whose joints are not the controller's"
        elif not len(trajectory.time) or (np.diff(trajectory.time) <= 0).any():
            reason = "that is empty, or whose times do not increase"
        elif (abs(trajectory.velocity[-1]) > MAX_END_VELOCITY).any():
            reason = "that does not end at rest"
        elif start_time and start_time + trajectory.time[-1] < arrival_time:
            reason = "that ends in the past"
        else:
            return None
        return Fault(FaultCode.INVALID_TRAJECTORY, f"refused a trajectory {reason}")

    def _start_trajectory(self, trajectory: JointTrajectory, time_to_start: float) -> None:
        """Fit a cubic spline through the points, from the current state if none has passed."""
        times = trajectory.time + time_to_start
        is_future = times > self._time_step / 2
        self._held_command = trajectory.position[-1]
        self._spline = None
        self._spline_time = 0.0
        if not is_future.any():
            return
        if times[0] < -self._time_step / 2:
            self._spline = CubicHermiteSpline(times, trajectory.position, trajectory.velocity)
            return
        state = self._get_state()
        driven = slice(self._robot.driven_count)
        self._spline = CubicHermiteSpline(
            np.append(0, times[is_future]),
            np.vstack([state.position[driven], trajectory.position[is_future]]),
            np.vstack([state.velocity[driven], trajectory.velocity[is_future]]),
        )
