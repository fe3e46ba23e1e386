"""The services and the topic with which a user injects faults into the simulated robot."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from std_msgs.msg import Float64
from std_srvs.srv import SetBool, Trigger

from bpe_ros.hardware.simulated_robot import SimulatedRobot
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH


def create_fault_injection(
    node: Node, namespace: str, robot: SimulatedRobot, on_change: Callable[[], None]
) -> None:
    """Create `activate`, `freeze`, `abort` and `speed_scaling` in `namespace`.

    Args:
        on_change: the callback that runs after a request has taken effect, before the response.
    """
    controller = robot.controller

    def create_service(service_type: Any, name: str, apply_request: Callable[[Any], None]) -> None:
        def handle_request(request: Any, response: Any) -> Any:
            apply_request(request)
            on_change()
            response.success = True
            return response

        node.create_service(service_type, f"{namespace}/{name}", handle_request)

    def set_speed_scaling(message: Float64) -> None:
        controller.speed_scaling = min(max(message.data, 0.0), 1.0)

    create_service(SetBool, "activate", lambda request: controller.set_active(request.data))
    create_service(SetBool, "freeze", lambda request: robot.set_frozen(request.data))
    create_service(Trigger, "abort", lambda _request: controller.abort_motion())
    node.create_subscription(
        Float64, f"{namespace}/speed_scaling", set_speed_scaling, DEFAULT_QUEUE_DEPTH
    )
