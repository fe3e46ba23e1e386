"""The guard node: the safety monitor, through which every command reaches the robot.

It is a separate process, so that it can stop the robot when a runner crashes or blocks.
"""

import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import Empty
from std_srvs.srv import Trigger

from bpe_ros.commands.trajectory import DEFAULT_TRAJECTORY_COMMAND_CONFIG
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.process import shutdown_requested
from bpe_ros.core.safety import STOP_SERVICE_FAULT
from bpe_ros.hardware.messages import MonitorStatus
from bpe_ros.hardware.preflight import load_robot_task
from bpe_ros.hardware.safety_monitor import SafetyMonitor
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.safety import GUARD_TOPICS, SafetyServer, StatusSummary
from bpe_ros.ros.robot.discovery.controller_discovery import ControllerDiscovery
from bpe_ros.ros.robot.gripper import create_cancel_publishers
from bpe_ros.ros.robot.topics import RobotTopics

STARTUP_FAULT = Fault(FaultCode.CONTROLLER_PENDING, "the guard is starting")
SHUTDOWN_FAULT = Fault(FaultCode.INTERRUPTED, "the guard is shutting down")


@dataclass(frozen=True)
class GuardConfig:
    """The guard's timing.

    Attributes:
        monitor_period_s: the interval between two updates of the safety monitor.
        discovery_period_s: the interval between two queries of the ROS graph.
        goal_cancel_timeout_s: the timeout for canceling replaced action goals at shutdown. By then
            the goals have ended anyway.
    """

    monitor_period_s: float = 0.005
    discovery_period_s: float = 0.1
    goal_cancel_timeout_s: float = DEFAULT_TRAJECTORY_COMMAND_CONFIG.hold_time_s


DEFAULT_GUARD_CONFIG = GuardConfig()


@dataclass
class _PeriodicCall:
    callback: Callable[[], None]
    period_s: float
    due_time: float = 0.0


class Guard(SafetyServer[MonitorStatus]):
    """Connects a `SafetyMonitor` to the robot's topics and to its client."""

    def __init__(self, node: SettingsNode, config: GuardConfig = DEFAULT_GUARD_CONFIG) -> None:
        task = load_robot_task(node.settings)
        self._config = config
        self._topics = RobotTopics(node, task, node.settings)
        self._discovery = ControllerDiscovery(self._topics)
        self._monitor = SafetyMonitor(
            task.robot, self._topics.state, self._topics, is_armed=node.settings.armed
        )
        self._graph_fault: Fault | None = STARTUP_FAULT
        self._update_controller_fault()
        # The requests are subscribed to last, so that each is checked against the newest state.
        super().__init__(node, self._topics.node, GUARD_TOPICS)
        self._create_arming_services()
        self._cancel_publishers = create_cancel_publishers(
            self._topics.node, self._topics.wiring.release_topics
        )
        self._last_handled_stop_count = 0
        # rclpy's logger inspects its caller, and the first inspection indexes every module.
        # That must not delay the commands of the first safe stop, which is logged.
        inspect.stack()

    def spin(self) -> None:
        """Monitor the robot until the process is interrupted."""
        calls = [
            _PeriodicCall(self._update_monitor, self._config.monitor_period_s),
            _PeriodicCall(self._report_status, self._topics.wiring.heartbeat_period),
            _PeriodicCall(self._update_discovery, self._config.discovery_period_s),
        ]
        while not shutdown_requested.is_set():
            next_due_time = min(call.due_time for call in calls)
            self._topics.node.spin_once(next_due_time - time.monotonic())
            for call in calls:
                now = time.monotonic()
                if now >= call.due_time:
                    call.due_time = now + call.period_s
                    call.callback()

    def close(self) -> None:
        """Complete a safe stop, and cancel the action goals that this run's commands replaced."""
        self._monitor.stop(SHUTDOWN_FAULT)
        self._report_status()
        while self._monitor.is_busy:
            time.sleep(self._config.monitor_period_s)
            self._topics.node.drain_queues()
            self._monitor.update()
            self._report_status()
        deadline = time.monotonic() + self._config.goal_cancel_timeout_s
        while self._discovery.action_monitor.has_replaced_goals and time.monotonic() < deadline:
            self._cancel_replaced_goals()
            self._topics.node.spin_once(self._config.monitor_period_s)

    def _update_monitor(self) -> None:
        if self._monitor.is_resetting:
            self._discovery.clear_transient_fault()
        self._update_controller_fault()
        if self._monitor.check_readiness() is not None:
            self._topics.node.drain_queues()  # the state may be stale because this process was late
        self._monitor.update()
        self._cancel_replaced_goals()

    def _update_controller_fault(self) -> None:
        self._monitor.set_controller_fault(self._graph_fault or self._discovery.check_events())

    def _cancel_replaced_goals(self) -> None:
        """Cancel goals only after braking, since a controller stops abruptly on a cancellation."""
        if not self._monitor.is_braking:
            self._discovery.action_monitor.cancel_replaced_goals()

    def _report_status(self) -> None:
        """Publish the status. After a stop, cancel all releases, as the runner may have died."""
        status = self._monitor.get_status()
        self._publish_status(status)
        if status.stop_count != self._last_handled_stop_count:
            self._last_handled_stop_count = status.stop_count
            for publisher in self._cancel_publishers.values():
                publisher.publish(Empty())

    def _update_discovery(self) -> None:
        self._graph_fault = self._discovery.check_graph(is_moving=self._monitor.is_busy)
        self._update_controller_fault()
        self._monitor.set_route(self._discovery.route)
        self._main_node.spin_once(0)
        status = self._monitor.get_status()
        has_changed = self._update_diagnostics(status)
        if has_changed and status.stop_fault is not None:
            self._main_node.get_logger().warning(status.format_stop())

    def _summarize_status(self, status: MonitorStatus) -> StatusSummary:
        if status.stop_fault is not None:
            return StatusSummary(
                message=status.format_stop(), level=DiagnosticStatus.ERROR, fault=status.stop_fault
            )
        fault = status.blocking_fault
        if not status.is_armed:
            return StatusSummary(message="not armed", level=DiagnosticStatus.WARN, fault=fault)
        if fault is not None:
            return StatusSummary(message=fault.message, level=DiagnosticStatus.WARN, fault=fault)
        return StatusSummary(message="armed", level=DiagnosticStatus.OK)

    def _handle_request(self, request_json: str) -> None:
        self._monitor.handle_request(request_json)

    def _handle_arm(self) -> Trigger.Response:
        arm_result = self._monitor.arm()
        return Trigger.Response(success=arm_result.is_armed, message=arm_result.message)

    def _handle_stop(self) -> Trigger.Response:
        self._monitor.stop(STOP_SERVICE_FAULT)
        rest_fault = self._topics.state.check_rest()
        if rest_fault is None:
            message = "disarmed; the robot is at rest"
        else:
            message = f"disarmed; the robot is commanded to stop, and {rest_fault}"
        return Trigger.Response(success=True, message=message)


def run_node(node: SettingsNode) -> None:
    """Run the guard, and stop the robot on any exit."""
    guard = Guard(node)
    try:
        guard.spin()
    finally:
        guard.close()
