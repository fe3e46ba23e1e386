"""The client of the safety monitor: permission to move, requests and heartbeats."""

import math
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.commands.publishing import ScheduledTrajectory, SentCommand, StreamedCommand
from bpe_ros.commands.trajectory import encode_trajectory
from bpe_ros.commands.validation import format_command_layout
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.core.process import shutdown_requested
from bpe_ros.core.safety import Watchdog
from bpe_ros.hardware.connection import RobotConnection
from bpe_ros.hardware.errors import PolicyFaultError
from bpe_ros.hardware.messages import MonitorStatus, MotionRequest, RequestKind
from bpe_ros.kernels.limiter import LimiterState
from bpe_ros.robot.joint_trajectory import JointTrajectory

DEADLINE_EPSILON_S = 1e-7
INTERRUPT_FAULT = Fault(FaultCode.INTERRUPTED, "the run was interrupted")
# The monitor's status no longer has the cause of a stop once it is armed again or restarted.
UNKNOWN_STOP_FAULT = Fault(FaultCode.INTERRUPTED, "the guard stopped the robot, or was restarted")

Condition = Callable[[], bool]
FaultCheck = Callable[[], Fault | None]


@dataclass(frozen=True)
class StatusReport:
    """A status message for the user, and the fault that the message describes."""

    message: str
    fault: Fault | None = None


StatusCallback = Callable[[StatusReport], None]


@dataclass(frozen=True)
class MonitorClientConfig:
    """The timing of the client, apart from the timeouts in the wiring.

    Attributes:
        startup_time_s: the delay before a robot that is not ready is reported to the user.
        stop_poll_period_s: the polling period of a safe stop that the client itself publishes.
        polls_per_heartbeat: the number of status polls per heartbeat period during a stop.
        slice_timeout_s: the time after which an unacknowledged slice of a trajectory is sent again.
    """

    startup_time_s: float = 2.0
    stop_poll_period_s: float = 0.005
    polls_per_heartbeat: int = 4
    slice_timeout_s: float = 0.5


DEFAULT_CLIENT_CONFIG = MonitorClientConfig()


class MonitorClient:
    """Moves the robot through the safety monitor. Angles are wrapped like `state.position`.

    Only the episode's thread sends heartbeats, so the robot stops if that thread blocks.
    The waiting methods raise `FaultError` once the permission is lost.

    Args:
        ready_timeout: the timeout, in s, for the robot's first readiness and for a service call.
        report_status: called repeatedly while `wait_for_permission` waits.

    Attributes:
        stop_count: the monitor's stop count when it last gave permission.
    """

    def __init__(
        self,
        connection: RobotConnection,
        robot: CommandedRobot,
        ready_timeout: float,
        report_status: StatusCallback,
        config: MonitorClientConfig = DEFAULT_CLIENT_CONFIG,
    ) -> None:
        self.connection = connection
        self.state = connection.state
        self.wiring = connection.state.wiring
        self.ready_timeout = ready_timeout
        self.stop_count = -1

        self._robot = robot
        self._report_status = report_status
        self._config = config
        self._client_id = secrets.token_hex(4)
        self._command_layout = format_command_layout(robot)
        self._heartbeat_period = self.wiring.heartbeat_period
        # Expires when the monitor's watchdog on this client does.
        self._request_watchdog = Watchdog(
            self.wiring.command_timeout, self.state.get_monotonic_time
        )
        self._last_sent: SentCommand | None = None
        self._revoked_stop_count = -1  # `stop_count` at the last call of `stop`
        self._revocation_fault: Fault | None = None
        self._is_moving = False
        self._has_been_ready = False
        self._was_delayed = False

    @property
    def has_permission(self) -> bool:
        """Whether the last permission is still valid."""
        status = self.connection.status
        return status.is_armed and self._revoked_stop_count < status.stop_count == self.stop_count

    def wait_for_permission(self, check_prerequisites: FaultCheck = lambda: None) -> None:
        """Wait until the robot is armed and ready, and `check_prerequisites` returns None.

        Raises:
            BpeError: if the robot has never been ready after `ready_timeout`.
        """
        self.connection.spin(0)
        self.connection.status_watchdog.expire()  # only a new status counts
        start_time = self.state.get_monotonic_time()
        while True:
            self._spin_once(RequestKind.IDLE, self._heartbeat_period)
            status = self.connection.status
            elapsed = self.state.get_monotonic_time() - start_time
            fault = self._check_readiness() or check_prerequisites()
            if fault is None:
                self._has_been_ready = True
                is_revoked = status.stop_count <= self._revoked_stop_count
                if status.is_armed and not status.is_busy and not is_revoked:
                    self.stop_count = status.stop_count
                    return
            elif not self._has_been_ready and elapsed > self.ready_timeout:
                raise BpeError(f"the robot was not ready in {elapsed:.0f} s: {fault}")
            self._report_waiting(status, fault, elapsed)

    def idle_until(self, is_done: Condition) -> None:
        """Wait with the robot at rest, for as long as the permission is valid."""
        while not is_done():
            self._spin_once(RequestKind.IDLE, self._heartbeat_period)
            self._require_permission()

    def wait_passively(
        self, kind: RequestKind, timeout: float, is_done: Condition = lambda: False
    ) -> bool:
        """Wait without commanding the robot, and return whether `is_done` within `timeout` s.

        Another node may command the robot meanwhile if `kind` is RESET, and not if it is IDLE.
        """
        end_time = self.state.get_monotonic_time() + timeout
        self.connection.spin(0)
        self.connection.status_watchdog.feed()  # this process may have been busy
        while not is_done():
            if self.state.get_monotonic_time() > end_time:
                return False
            self._spin_once(kind, self._heartbeat_period)
            self._require_permission()
        return True

    @contextmanager
    def run_motion(self) -> Iterator[None]:
        """Start a motion. The robot gets the safe stop when the block exits.

        After a `KeyboardInterrupt`, `close` stops the robot instead.
        """
        self.state.start_motion()
        self._send_request(RequestKind.HEARTBEAT)
        self._is_moving = True
        self._last_sent = None
        try:
            yield
            self.wait_until(math.inf, lambda: self.connection.status.is_busy)
            self._send_request(RequestKind.IDLE)
            self.idle_until(lambda: not self.connection.status.is_busy)
        except (FaultError, PolicyFaultError) as error:
            self.stop(error.fault)
            raise
        except Exception as error:
            self.stop(Fault(FaultCode.INTERRUPTED, str(error)))
            raise
        self._is_moving = False
        self._was_delayed = False

    def wait_until(self, deadline: float, is_done: Condition = lambda: False) -> None:
        """Continue the motion until the control time `deadline`, or until `is_done`."""
        while not is_done():
            remaining_time = deadline - self.state.get_control_time()
            if remaining_time <= DEADLINE_EPSILON_S:
                break
            timeout = self._heartbeat_period if self.wiring.clock_topic else remaining_time
            self._spin_once(RequestKind.HEARTBEAT, timeout)
            self._require_permission()
        self.poll_motion()

    def poll_motion(self) -> None:
        """Continue the motion without waiting: send any due heartbeat, and check the new state."""
        self._spin_once(RequestKind.HEARTBEAT, 0)
        self._require_permission()
        fault = self.state.check_validity(is_moving=True)
        if fault is not None:
            raise FaultError(fault)

    def send_command(self, limiter_state: LimiterState) -> None:
        """Request the streamed command that the limiter has just produced."""
        command = limiter_state.command
        if self._robot.command_interface.commands_position:
            command = command + self.state.turn_offset
        self._last_sent = StreamedCommand(
            command=command,
            rate=limiter_state.rate,
            send_time=self.state.get_monotonic_time(),
            period=self._robot.control_period,
        )
        self._send_request(RequestKind.COMMAND, payload=command.tolist())

    def start_trajectory(self, trajectory: JointTrajectory) -> float:
        """Request a trajectory, and return the robot's time at which it starts."""
        connection = self.connection
        previous_start_time = connection.status.trajectory_start_time
        trajectory = replace(trajectory, position=trajectory.position + self.state.turn_offset)

        def is_started() -> bool:
            return connection.status.trajectory_start_time != previous_start_time

        slices = trajectory.list_slices()
        if self._robot.scene.can_collide:
            slices = trajectory.list_request_slices()
        if len(slices) > 1:
            for rows in slices:
                self._send_slice(trajectory, rows, is_started)
        else:
            self._send_request(RequestKind.COMMAND, payload=encode_trajectory(trajectory))
        self.wait_until(math.inf, is_started)
        start_time = connection.status.trajectory_start_time
        self._last_sent = ScheduledTrajectory(trajectory=trajectory, start_time=start_time)
        return start_time

    def stop(self, fault: Fault) -> None:
        """Latch the monitor. If it does not answer, a moving robot is stopped from this process."""
        if self.stop_count > self._revoked_stop_count:
            self._send_request(RequestKind.STOP, fault=fault)
        if self._is_moving and not self._wait_for_monitor_stop():
            interface = self._robot.command_interface
            safe_stop = interface.start_safe_stop(self.state, self.connection, self._last_sent)
            while not safe_stop.is_done:
                self.connection.spin(self._config.stop_poll_period_s)
                safe_stop.publish_due_command()
        self._revoked_stop_count = self.stop_count
        self._revocation_fault = fault
        self._is_moving = False
        self._was_delayed = False
        self._last_sent = None

    def close(self) -> None:
        if self._is_moving:
            self.stop(INTERRUPT_FAULT)

    def _send_slice(self, trajectory: JointTrajectory, rows: slice, is_started: Condition) -> None:
        """Send the points at `rows` until the monitor's status shows that it has accepted them."""

        def is_accepted() -> bool:
            return is_started() or self.connection.status.received_point_count == rows.stop

        while not is_accepted():
            self._send_request(RequestKind.COMMAND, payload=encode_trajectory(trajectory, rows))
            deadline = self.state.get_control_time() + self._config.slice_timeout_s
            self.wait_until(deadline, is_accepted)

    def _check_readiness(self) -> Fault | None:
        connection = self.connection
        status = connection.status
        if connection.status_watchdog.has_expired() or status.client_id != self._client_id:
            return Fault(FaultCode.MONITOR_UNRESPONSIVE, "the guard does not answer")
        if status.command_layout != self._command_layout:
            raise BpeError(f"the guard accepts {status.command_layout}, not {self._command_layout}")
        return (
            status.blocking_fault
            or self.state.check_validity(is_moving=False)
            or connection.connect_controller(status.route)
        )

    def _report_waiting(self, status: MonitorStatus, fault: Fault | None, elapsed: float) -> None:
        if status.stop_fault is not None:
            status = self._attribute_stop(status)
            message = f"{status.format_stop()} - To go on: {self.connection.format_arm_command()}"
            self._report_status(StatusReport(message, status.stop_fault))
        elif status.stop_count <= self._revoked_stop_count and self._revocation_fault is not None:
            message = f"commanded to stop: {self._revocation_fault}"
            self._report_status(StatusReport(message, self._revocation_fault))
        elif fault is not None and elapsed > self._config.startup_time_s:
            self._report_status(StatusReport(f"waiting for the robot: {fault}", fault))
        elif fault is None and not status.is_armed:
            arm_command = self.connection.format_arm_command()
            message = f"not armed. To let the robot go home and start: {arm_command}"
            self._report_status(StatusReport(message))

    def _attribute_stop(self, status: MonitorStatus) -> MonitorStatus:
        """Return `status`, with a policy timeout in place of the heartbeat timeout it caused."""
        fault = self._revocation_fault
        is_same_stop = status.stop_count == self._revoked_stop_count + 1
        if is_same_stop and fault is not None and fault.code is FaultCode.POLICY_TIMEOUT:
            return replace(status, stop_fault=fault)
        return status

    def _wait_for_monitor_stop(self) -> bool:
        """Return whether the monitor stops the robot. Only one process may publish the stop."""
        connection = self.connection
        if self._was_delayed:
            connection.status_watchdog.feed()
            self._last_sent = None
        while connection.status.stop_count == self.stop_count:
            if connection.status_watchdog.has_expired():
                return False
            connection.spin(self._heartbeat_period / self._config.polls_per_heartbeat)
        return True

    def _require_permission(self) -> None:
        status = self.connection.status
        if self._was_delayed:
            message = f"the runner was delayed for over {self.wiring.command_timeout:g} s"
            raise FaultError(Fault(FaultCode.CLIENT_DELAYED, message))
        if self.connection.status_watchdog.has_expired():
            raise FaultError(
                Fault(FaultCode.MONITOR_UNRESPONSIVE, "the guard died or is unresponsive")
            )
        if status.stop_count != self.stop_count or not status.is_armed:
            self._is_moving = False  # the monitor has stopped the robot
            raise FaultError(status.stop_fault or UNKNOWN_STOP_FAULT)

    def _spin_once(self, kind: RequestKind, timeout: float) -> None:
        """Send a request if a heartbeat is due, and handle messages until the next is due."""
        if shutdown_requested.is_set():
            raise KeyboardInterrupt
        if self.state.get_monotonic_time() >= self._get_heartbeat_due_time():
            self._send_request(kind)
        time_to_heartbeat = self._get_heartbeat_due_time() - self.state.get_monotonic_time()
        self.connection.spin(min(timeout, time_to_heartbeat))

    def _get_heartbeat_due_time(self) -> float:
        return self._request_watchdog.last_feed_time + self._heartbeat_period

    def _send_request(
        self, kind: RequestKind, payload: Any = None, fault: Fault | None = None
    ) -> None:
        if self._is_moving and self._request_watchdog.has_expired():
            self._was_delayed = True
        request = MotionRequest(
            client_id=self._client_id,
            stop_count=self.stop_count,
            kind=kind,
            payload=payload,
            fault=fault,
        )
        self.connection.send_request(request.to_json())
        self._request_watchdog.feed()
