"""The guard's logic: which client may move the robot, and when the robot must stop."""

from dataclasses import dataclass

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.commands.publishing import CommandPublisher
from bpe_ros.commands.safe_stop import SafeStop
from bpe_ros.commands.validation import REFUSAL_CONTEXT, format_command_layout
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.safety import SafetyLatch, Watchdog
from bpe_ros.hardware.messages import (
    NO_ROUTE,
    ControllerRoute,
    MonitorStatus,
    MotionRequest,
    RequestKind,
)
from bpe_ros.hardware.state_estimator import StateEstimator

CLIENT_REPLACED_FAULT = Fault(FaultCode.CLIENT_REPLACED, "another runner has connected")
CLIENT_STOP_FAULT = Fault(FaultCode.STOP_REQUESTED, "the runner requested a stop")


@dataclass(frozen=True)
class SafetyMonitorConfig:
    """The timing of the safety monitor, apart from the timeouts in the wiring.

    Attributes:
        backlog_time_s: the time allowed for handling queued messages after the monitor was delayed.
    """

    backlog_time_s: float = 0.1


DEFAULT_MONITOR_CONFIG = SafetyMonitorConfig()


@dataclass(frozen=True)
class ArmResult:
    """The outcome of a request to arm, and the fault that prevents a motion now."""

    is_armed: bool
    blocking_fault: Fault | None

    @property
    def message(self) -> str:
        if not self.is_armed:
            return f"not armed: {self.blocking_fault}"
        if self.blocking_fault is not None:
            return f"armed, and waiting: {self.blocking_fault}"
        return "armed"


class SafetyMonitor:
    """Forwards requests while it is armed and has no fault. Every stop latches until `arm`.

    Attributes:
        latch: the armed state and the last fault. Change it only through `arm` and `stop`.
        is_resetting: whether the user's reset service may be commanding the robot.
    """

    def __init__(
        self,
        robot: CommandedRobot,
        state: StateEstimator,
        publisher: CommandPublisher,
        is_armed: bool,
        config: SafetyMonitorConfig = DEFAULT_MONITOR_CONFIG,
    ) -> None:
        self.state = state
        self.latch = SafetyLatch(is_armed)
        self.is_resetting = False

        self._publisher = publisher
        self._config = config
        self._interface = robot.command_interface
        self._command_layout = format_command_layout(robot)
        self._validator = self._interface.create_validator(robot, state, publisher)
        timeout = state.wiring.command_timeout
        self._client_watchdog = Watchdog(timeout, state.get_monotonic_time)
        # Detects a delay of the monitor's process.
        self._update_watchdog = Watchdog(timeout, state.get_monotonic_time)
        self._controller_fault: Fault | None = None
        self._route = NO_ROUTE
        self._client_id = ""
        self._is_moving = False
        self._has_been_ready = False  # until then a fault is part of start-up, and stops nothing
        self._safe_stop: SafeStop | None = None
        self._deferred_stop_time: float | None = None
        self._braking_end_time = 0.0

    @property
    def is_busy(self) -> bool:
        """Whether the monitor is commanding the robot, or has yet to complete a stop."""
        is_stopping = self._safe_stop is not None or self._deferred_stop_time is not None
        return self._is_moving or is_stopping

    @property
    def is_braking(self) -> bool:
        """Whether the controller is still decelerating along a braking trajectory."""
        return self.state.get_monotonic_time() < self._braking_end_time

    def set_controller_fault(self, fault: Fault | None) -> None:
        """Record why the robot's controller cannot be commanded, or None if it can."""
        self._controller_fault = fault

    def set_route(self, route: ControllerRoute) -> None:
        """Record the selected controller, which the status passes on to the client."""
        self._route = route

    def check_readiness(self) -> Fault | None:
        """Return the fault that prevents a motion now, apart from arming."""
        return self.state.check_validity(self._is_moving) or self._controller_fault

    def get_status(self) -> MonitorStatus:
        stop_fault = self.latch.active_fault
        return MonitorStatus(
            command_layout=self._command_layout,
            client_id=self._client_id,
            stop_count=self.latch.stop_count,
            is_armed=self.latch.is_armed,
            stop_fault=stop_fault,
            rest_fault=None if stop_fault is None else self.state.check_rest(),
            blocking_fault=self.check_readiness(),
            is_busy=self.is_busy,
            trajectory_start_time=self._validator.trajectory_start_time,
            received_point_count=self._validator.received_point_count,
            route=self._route,
        )

    def arm(self) -> ArmResult:
        """Arm, unless a robot that has been ready has a fault."""
        fault = self.check_readiness()
        if fault is None or not self._has_been_ready:
            self.latch.arm()
        return ArmResult(is_armed=self.latch.is_armed, blocking_fault=fault)

    def stop(self, fault: Fault) -> None:
        """Disarm because of `fault`, and bring the robot to rest. It does nothing if disarmed."""
        if not self.latch.trip(fault):
            return
        self.is_resetting = False
        if self._has_been_ready and self._safe_stop is None:
            self._start_safe_stop()

    def update(self) -> None:
        """Check the state and the timeouts, and continue a stop. Call it every few milliseconds."""
        now = self._run_checks()
        if self._is_moving:
            self._validator.publish_due_command()
        self._continue_safe_stop(now)

    def handle_request(self, text: str) -> None:
        """Execute a `MotionRequest` in JSON. A malformed request stops the robot."""
        now = self._run_checks()  # a request that arrives too late must not resume a motion
        self._continue_safe_stop(now)
        try:
            self._execute_request(MotionRequest.from_json(text))
        except KeyError as error:
            self.stop(
                Fault(FaultCode.INVALID_REQUEST, f"{REFUSAL_CONTEXT}: it lacks the key {error}")
            )
        except (TypeError, ValueError) as error:
            self.stop(Fault(FaultCode.INVALID_REQUEST, f"{REFUSAL_CONTEXT}: {error}"))

    def _run_checks(self) -> float:
        """Stop the robot if there is a fault, and return the monotonic time of the check."""
        now = self.state.get_monotonic_time()
        fault = self.check_readiness()
        was_delayed = self._update_watchdog.has_expired(now)
        heartbeat_fault = None
        if self._is_moving:
            heartbeat_fault = self._client_watchdog.check_heartbeat("runner", now)

        if self._is_moving and was_delayed:
            message = f"the guard was delayed for over {self._update_watchdog.timeout_s:g} s"
            self.stop(Fault(FaultCode.MONITOR_DELAYED, message))
        elif fault is not None and self._has_been_ready and not self.is_resetting:
            self.stop(fault)
        elif heartbeat_fault is not None:
            self.stop(heartbeat_fault)
            self._client_id = ""  # arming now also gives permission to a replacement runner
        elif self._safe_stop is not None and was_delayed:
            self._start_safe_stop()

        if fault is None:
            self._has_been_ready = True
        was_ever_armed = self.latch.is_armed or self.latch.stop_count > 0
        if self._controller_fault is not None and not was_ever_armed:
            self._has_been_ready = False  # a controller manager may be slow to report
        self._update_watchdog.feed(now)
        return now

    def _execute_request(self, request: MotionRequest) -> None:
        if self._client_id not in ("", request.client_id):
            self.stop(CLIENT_REPLACED_FAULT)
        self._client_id = request.client_id
        if not self.latch.accepts_request(request.stop_count):
            return
        self.is_resetting = request.kind is RequestKind.RESET
        if request.kind is RequestKind.STOP:
            self.stop(request.fault or CLIENT_STOP_FAULT)
        elif request.kind in (RequestKind.IDLE, RequestKind.RESET):
            if self._is_moving:
                self._start_safe_stop(is_completed=True)
        else:
            self._continue_motion(request)

    def _continue_motion(self, request: MotionRequest) -> None:
        fault = self.check_readiness()
        if fault is not None:
            self.stop(fault)
            return
        if not self._is_moving:
            self.state.start_motion()
            self._is_moving = True
            self._safe_stop = None
            self._deferred_stop_time = None
        if request.kind is RequestKind.COMMAND:
            fault = self._validator.forward_command(request.payload)
            if fault is not None:
                self.stop(fault)
                return
        # Checking a trajectory takes time, which must not count as a delay of either process.
        now = self.state.get_monotonic_time()
        self._client_watchdog.feed(now)
        self._update_watchdog.feed(now)

    def _start_safe_stop(self, is_completed: bool = False) -> None:
        """End the motion. `is_completed` means that the client ended it without a fault."""
        now = self.state.get_monotonic_time()
        last_sent = self._validator.end_motion(is_completed)
        if not self._is_moving:
            self.state.start_motion()
        self._is_moving = False
        self._safe_stop = None
        self._deferred_stop_time = None
        if self._update_watchdog.has_expired(now) and self._interface.stop_needs_state:
            # The client may have stopped the robot meanwhile, so wait for a current joint state.
            self._deferred_stop_time = now + self._config.backlog_time_s
            return
        self._safe_stop = self._interface.start_safe_stop(self.state, self._publisher, last_sent)
        self._braking_end_time = self._safe_stop.braking_end_time

    def _continue_safe_stop(self, now: float) -> None:
        if self._deferred_stop_time is not None and now >= self._deferred_stop_time:
            self._start_safe_stop()
        if self._safe_stop is not None:
            self._safe_stop.publish_due_command()
            if self._safe_stop.is_done:
                self._safe_stop = None
