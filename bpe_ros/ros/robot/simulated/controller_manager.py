"""Emulates the parameters and lifecycle reports of ros2_control for the simulated controller."""

import math
import posixpath
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from lifecycle_msgs.msg import State, TransitionEvent
from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.hardware.simulated_controller import SimulatedController
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH
from bpe_ros.ros.common.services import create_trigger_service

REPORT_PERIOD_S = 1.0  # as in ros2_control


def create_parameter_service(controller_node: Node, robot: CommandedRobot) -> None:
    """Serve the controller's parameters `joints` and `interface_name`."""
    parameters: dict[str, Any] = {
        "joints": list(robot.driven_limits.names),
        "interface_name": robot.command_interface.name,
    }

    def get_parameters(
        request: GetParameters.Request, response: GetParameters.Response
    ) -> GetParameters.Response:
        response.values = [
            Parameter(name, value=parameters.get(name)).get_parameter_value()
            for name in request.names
        ]
        return response

    controller_node.create_service(GetParameters, "~/get_parameters", get_parameters)


class SimulatedControllerManager:
    """Publishes the lifecycle state of `controller`, whose node is `controller_node`."""

    def __init__(
        self, controller_node: Node, controller: SimulatedController, diagnostics_topic: str
    ) -> None:
        self._controller = controller
        self._controller_name = controller_node.get_name()
        self._was_active = controller.is_active
        self._next_report_time = -math.inf
        # Discovery recognizes a manager by the name of this service, and never calls it.
        service_name = posixpath.join(
            controller_node.get_namespace(), "controller_manager", "list_controllers"
        )
        create_trigger_service(
            controller_node, service_name, lambda: Trigger.Response(success=True)
        )
        self._diagnostics_publisher = controller_node.create_publisher(
            DiagnosticArray, diagnostics_topic, DEFAULT_QUEUE_DEPTH
        )
        self._transition_publisher = controller_node.create_publisher(
            TransitionEvent, "~/transition_event", DEFAULT_QUEUE_DEPTH
        )

    def report_state(self) -> None:
        """Publish an event if the state has changed, and the diagnostics if they are due."""
        is_active = self._controller.is_active
        state_label = "active" if is_active else "inactive"
        if is_active != self._was_active:
            self._was_active = is_active
            self._transition_publisher.publish(TransitionEvent(goal_state=State(label=state_label)))
        if time.monotonic() >= self._next_report_time:
            self._next_report_time = time.monotonic() + REPORT_PERIOD_S
            status = DiagnosticStatus(
                name="controller_manager: Controllers Activity",
                values=[KeyValue(key=f"{self._controller_name}.state", value=state_label)],
            )
            self._diagnostics_publisher.publish(DiagnosticArray(status=[status]))
