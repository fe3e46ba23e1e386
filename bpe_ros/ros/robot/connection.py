"""The connection of a runner or a controller node to the guard, the robot and the reset service."""

from typing import Any

from std_srvs.srv import Trigger

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.hardware.connection import ResetFuture, create_status_watchdog
from bpe_ros.hardware.messages import ControllerRoute, MonitorStatus
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.safety import GUARD_TOPICS, SafetyClient
from bpe_ros.ros.robot.topics import RobotTopics
from bpe_ros.settings import Settings
from bpe_ros.tasks.robot import RobotTask

INITIAL_STATUS = MonitorStatus()


class RosConnection(RobotTopics):
    """Implements `hardware.connection.RobotConnection`, which documents its members."""

    def __init__(self, main_node: SettingsNode, task: RobotTask, settings: Settings) -> None:
        super().__init__(main_node, task, settings)
        self.status_watchdog = create_status_watchdog(self.state)
        self._guard_client = SafetyClient(
            main_node, self.node, GUARD_TOPICS, MonitorStatus.from_json, self.status_watchdog
        )
        self._reset_client: Any = None
        if self.wiring.reset_service:
            self._reset_client = self.node.create_client(Trigger, self.wiring.reset_service)

    @property
    def status(self) -> MonitorStatus:
        return self._guard_client.status or INITIAL_STATUS

    def format_arm_command(self) -> str:
        return self._guard_client.format_arm_command()

    def spin(self, timeout: float) -> None:
        self.node.spin_once(timeout)

    def send_request(self, text: str) -> None:
        self._guard_client.send_request(text)

    def connect_controller(self, route: ControllerRoute) -> Fault | None:
        self.set_route(route)
        if fault := self.check_controller_match():
            return fault
        if self._reset_client is not None and not self._reset_client.service_is_ready():
            message = f"there is no reset service {self.wiring.reset_service}"
            return Fault(FaultCode.PEER_MISSING, message)
        return None

    def call_reset_service(self) -> ResetFuture:
        return self._reset_client.call_async(Trigger.Request())
