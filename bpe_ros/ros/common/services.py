"""`Trigger` services, including services whose name several runs may share.

A run locks its namespace on one computer only, and ROS delivers a request to every server of its
name. So a service that starts motion must refuse an ambiguous request, and a service that stops
motion must reach every run.
"""

import secrets
import time
from collections.abc import Callable

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import String
from std_srvs.srv import Trigger

from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH

DISCOVERY_TIME_S = 5.0  # the time that a new node needs to discover all other nodes

TriggerHandler = Callable[[], Trigger.Response]


def create_trigger_service(node: Node, name: str, handler: TriggerHandler) -> None:
    """Serve `name` with the response that `handler` returns."""
    node.create_service(Trigger, name, lambda _request, _response: handler())


def create_exclusive_service(
    node: SettingsNode, name: str, handler: TriggerHandler, server_node: Node | None = None
) -> None:
    """Serve a `Trigger`, but refuse requests while another run also serves `name`.

    `PAIR/name` is served as well, and reaches this run alone.

    Args:
        node: the node that provides the namespace and the setting `pair`. The caller must spin it.
        name: the service name, relative to the namespace of `node`.
        handler: the function that returns the response.
        server_node: the node that handles the requests, if not `node`.
    """
    for relative_name in {name, node.get_paired_name(name)}:
        service_name = node.resolve_service_name(relative_name)
        exclusive_handler = _create_exclusive_handler(node, name, service_name, handler)
        _serve_after_discovery(node, service_name, exclusive_handler, server_node or node)


def create_broadcast_service(
    node: SettingsNode, name: str, handler: TriggerHandler, server_node: Node | None = None
) -> None:
    """Serve a `Trigger`, and forward each request to the other runs that serve `name`.

    A client sends its request once it has discovered any one server, which may be another run's.
    `create_exclusive_service` describes the arguments.
    """
    service_name = node.resolve_service_name(name)
    sender_id = secrets.token_hex(8)
    relay_topic = f"{service_name}/_requests"
    relay_publisher = node.create_publisher(String, relay_topic, DEFAULT_QUEUE_DEPTH)

    def handle_request() -> Trigger.Response:
        response = handler()
        relay_publisher.publish(String(data=sender_id))
        return response

    def handle_relayed_request(message: String) -> None:
        if message.data != sender_id:
            handler()

    node.create_subscription(String, relay_topic, handle_relayed_request, DEFAULT_QUEUE_DEPTH)
    create_trigger_service(server_node or node, service_name, handle_request)


def format_exclusive_call(node: SettingsNode, name: str) -> str:
    """Return the shell command that calls the exclusive service `name` of this run only."""
    service_name = node.resolve_service_name(name)
    if _count_servers(node, service_name) > 1:
        service_name = node.resolve_service_name(node.get_paired_name(name))
    return f"ros2 service call {service_name} std_srvs/srv/Trigger"


def _create_exclusive_handler(
    node: SettingsNode, name: str, service_name: str, handler: TriggerHandler
) -> TriggerHandler:
    has_paired_alternative = service_name != node.resolve_service_name(node.get_paired_name(name))

    def handle_request() -> Trigger.Response:
        server_count = _count_servers(node, service_name)
        if server_count <= 1:
            return handler()
        reason = f"refused, as {server_count} runs offer {service_name}"
        advice = "give each run its own namespace"
        if has_paired_alternative:
            command = format_exclusive_call(node, name)
            node.get_logger().warning(f"{reason}. For this run alone: {command}")
            advice = "use the command that your run prints"
        return Trigger.Response(success=False, message=f"{reason}; {advice}")

    return handle_request


def _serve_after_discovery(
    node: SettingsNode, service_name: str, handler: TriggerHandler, server_node: Node
) -> None:
    """Announce the server on a marker topic now, and start it after `DISCOVERY_TIME_S`.

    By then the servers of other runs have been discovered.
    """

    def start_server() -> None:
        timer.cancel()
        create_trigger_service(server_node, service_name, handler)

    node.create_publisher(String, _get_marker_topic(service_name), 1)
    delay_s = max(node.creation_time + DISCOVERY_TIME_S - time.monotonic(), 0.0)
    steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
    timer = node.create_timer(delay_s, start_server, clock=steady_clock)


def _get_marker_topic(service_name: str) -> str:
    return f"{service_name}/_servers"


def _count_servers(node: Node, service_name: str) -> int:
    marker_count = node.count_publishers(_get_marker_topic(service_name))
    return max(marker_count, node.count_services(service_name))
