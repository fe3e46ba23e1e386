"""The checks between a client's request and the robot's controller."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from bpe_ros.commands.limiter import CommandLimiter, create_limiter_bounds
from bpe_ros.commands.publishing import CommandPublisher, SentCommand, StreamedCommand
from bpe_ros.commands.response import ResponseMonitor
from bpe_ros.commands.state import StateEstimate
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.kernels.limiter import LimiterBounds
from bpe_ros.robot.spec import RobotSpec

REFUSAL_CONTEXT = "a request was refused"

LimiterFactory = Callable[[LimiterBounds, Array], CommandLimiter]


def format_command_layout(robot: RobotSpec) -> str:
    """Return the kind of command and the joints, on which a monitor and its client must agree."""
    return f"{robot.command_interface.name} commands for {', '.join(robot.joint_names)}"


class CommandValidator(ABC):
    """Checks each command that a client requests, and publishes it.

    Attributes:
        trajectory_start_time: the robot's time at which the last trajectory starts, or 0.
        received_point_count: the number of accepted points of an incomplete trajectory.
    """

    def __init__(self, robot: RobotSpec, state: StateEstimate, publisher: CommandPublisher) -> None:
        self.trajectory_start_time = 0.0
        self.received_point_count = 0
        self._robot = robot
        self._state = state
        self._publisher = publisher
        self._last_sent: SentCommand | None = None
        robot.scene.check_collision(robot.home)  # compiles the check before any motion

    @abstractmethod
    def forward_command(self, payload: Any) -> Fault | None:
        """Publish the command in a request's JSON `payload`, or return a fault.

        Raises:
            KeyError, TypeError, ValueError: if `payload` is malformed.
        """

    def publish_due_command(self) -> None:  # noqa: B027 - most commands can simply be held
        """Publish a command that is due without a request, such as one for an overdue command."""

    def end_motion(self, is_completed: bool) -> SentCommand | None:
        """Return the motion's last command. The next command starts a new motion.

        Args:
            is_completed: whether the client ended the motion itself, without a fault.
        """
        last_sent = self._last_sent
        self._last_sent = None
        return last_sent

    def _create_shape_fault(self) -> Fault:
        message = f"the robot accepts {format_command_layout(self._robot)}"
        return Fault(FaultCode.INVALID_COMMAND, message)


class StreamValidator(CommandValidator):
    """Limits a stream of commands and their rate, and checks the robot's response to them."""

    def __init__(
        self,
        robot: RobotSpec,
        state: StateEstimate,
        publisher: CommandPublisher,
        create_limiter: LimiterFactory,
        response_monitor: ResponseMonitor,
    ) -> None:
        super().__init__(robot, state, publisher)
        self._create_limiter = create_limiter
        self._response_monitor = response_monitor
        self._period = robot.control_period
        self._bounds = create_limiter_bounds(state.limits, self._period, state.tolerance)
        self._next_command_time = 0.0  # on the control clock
        self._start_position = robot.home

    def forward_command(self, payload: Any) -> Fault | None:
        now = self._state.get_control_time()
        request = np.array(payload, dtype=float)
        fault = self._check_request(request)
        if fault is None:
            if self._last_sent is None:
                self._start_motion(now)
            position = self._state.full_position
            fault = self._robot.scene.check_collision(position, start=self._start_position)
        if fault is not None:
            return fault.with_context(REFUSAL_CONTEXT)
        # Commands that arrive in a burst may get one period ahead of their schedule, and no more.
        if self._next_command_time > now + self._period:
            return None
        self._next_command_time = max(self._next_command_time, now - self._period) + self._period
        return self._publish_command(request)

    def _check_request(self, request: Array) -> Fault | None:
        if request.shape != (self._robot.driven_count,):
            return self._create_shape_fault()
        if not np.isfinite(request).all():
            message = f"the command is not finite: {request.tolist()}"
            return Fault(FaultCode.INVALID_COMMAND, message)
        return None

    def _start_motion(self, now: float) -> None:
        self._limiter = self._create_limiter(self._bounds, self._state.position)
        self._next_command_time = now
        self._response_monitor.reset()
        # A collision pair that is already too close at the start is a fault only if it gets closer.
        self._start_position = self._state.full_position

    def _publish_command(self, request: Array) -> Fault | None:
        command = self._limit_command(request, self._state.get_monotonic_time())
        fault = self._response_monitor.check_response(command)
        if fault is not None:
            return fault
        try:
            command = self._response_monitor.select_command(command)
        except FaultError as error:
            return error.fault
        self._publisher.publish_command(command)
        return None

    def _limit_command(self, request: Array, send_time: float) -> Array:
        """Return the limited command, and record it as sent at the monotonic `send_time`."""
        state = self._state
        command = self._limiter.limit_command(request, state.extrapolated_position, state.velocity)
        self._last_sent = StreamedCommand(
            command=command,
            rate=self._limiter.state.rate,
            send_time=send_time,
            period=self._period,
        )
        return command
