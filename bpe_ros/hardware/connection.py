"""The middleware interface through which a client reaches the safety monitor and the robot."""

from typing import Protocol

from bpe_ros.commands.publishing import CommandPublisher
from bpe_ros.core.faults import Fault
from bpe_ros.core.safety import Watchdog
from bpe_ros.hardware.messages import ControllerRoute, MonitorStatus
from bpe_ros.hardware.state_estimator import StateEstimator


class ResetResponse(Protocol):
    """The response of a `std_srvs/Trigger` service."""

    success: bool
    message: str


class ResetFuture(Protocol):
    """A pending call of the reset service. An rclpy future implements this protocol."""

    def done(self) -> bool: ...

    def result(self) -> ResetResponse: ...


class RobotConnection(CommandPublisher, Protocol):
    """A client's connection to the safety monitor, the joint states and the reset service.

    The client publishes commands itself only to stop the robot after the monitor has died.

    Attributes:
        status_watchdog: the result of `create_status_watchdog`, which is fed with each status.
    """

    state: StateEstimator
    status_watchdog: Watchdog

    @property
    def status(self) -> MonitorStatus:
        """The latest status of the monitor."""

    def format_arm_command(self) -> str:
        """Return the shell command that arms the robot."""

    def spin(self, timeout: float) -> None:
        """Wait at most `timeout` seconds for a message, and handle all that have arrived."""

    def send_request(self, text: str) -> None:
        """Send a `MotionRequest` in JSON to the monitor."""

    def connect_controller(self, route: ControllerRoute) -> Fault | None:
        """Prepare to publish on `route`. Return a fault until it and any reset service connect."""

    def call_reset_service(self) -> ResetFuture: ...


def create_status_watchdog(state: StateEstimator) -> Watchdog:
    """Return the watchdog that expires if the safety monitor stops publishing its status."""
    timeout = max(state.wiring.state_timeout, state.wiring.command_timeout)
    return Watchdog(timeout, state.get_monotonic_time)
