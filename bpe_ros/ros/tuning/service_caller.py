"""Blocking calls to other nodes' parameter services, which recover from a failed discovery."""

import os
import posixpath
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import rclpy
from rcl_interfaces.srv import (
    DescribeParameters,
    GetParameters,
    SetParameters,
    SetParametersAtomically,
)
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from bpe_ros.core.errors import BpeError
from bpe_ros.ros.common.node import AuxiliaryNode
from bpe_ros.ros.common.transport import disable_shared_memory

SERVICE_NAMES = {
    GetParameters: "get_parameters",
    DescribeParameters: "describe_parameters",
    SetParameters: "set_parameters",
    SetParametersAtomically: "set_parameters_atomically",
}


@dataclass(frozen=True)
class ServiceCallConfig:
    """Timing of a blocking service call.

    Attributes:
        timeout_s: the timeout of the whole call, including discovery and retries.
        reconnect_delay_s: the time without the service after which a new DDS participant is
            created. Discovery may wait 3 s for a participant's next announcement.
        retry_period_s: the interval between two requests. A request or a response can be lost
            during discovery.
        poll_period_s: the interval between two checks of whether the service is ready.
    """

    timeout_s: float = 15.0
    reconnect_delay_s: float = 5.0
    retry_period_s: float = 1.0
    poll_period_s: float = 0.02


DEFAULT_SERVICE_CALL_CONFIG = ServiceCallConfig()


class ServiceCaller:
    """Calls services from a separate node and executor, so a call may block inside a callback.

    Fast DDS 3 hides an endpoint of an unknown type until a type lookup completes, and sometimes
    the lookup never completes. The DDS participant then lists the remote node but never its
    services. A new participant discovers the services.
    """

    def __init__(self, config: ServiceCallConfig = DEFAULT_SERVICE_CALL_CONFIG) -> None:
        self._config = config
        self._resources = ExitStack()
        self._clients: dict[str, Any] = {}
        context = rclpy.get_default_context()
        if not context.ok():
            context = self._create_context()
        self._create_node(context)

    def call_service(self, node_name: str, service_type: Any, **request_fields: Any) -> Any:
        """Return the response of the node `node_name`, or raise `BpeError` after the timeout."""
        config = self._config
        service_name = f"{node_name}/{SERVICE_NAMES[service_type]}"
        deadline = time.monotonic() + config.timeout_s
        reconnect_time = time.monotonic() + config.reconnect_delay_s
        client = self._get_client(service_type, service_name)
        while time.monotonic() < deadline:
            if client.service_is_ready():
                future = client.call_async(service_type.Request(**request_fields))
                self._executor.spin_until_future_complete(future, config.retry_period_s)
                if future.done():
                    return future.result()
                client.remove_pending_request(future)
            elif time.monotonic() > reconnect_time and node_name in self._list_nodes():
                self.close()
                self._create_node(self._create_context())
                client = self._get_client(service_type, service_name)
                reconnect_time = time.monotonic() + config.reconnect_delay_s
            else:
                time.sleep(config.poll_period_s)
        visible_nodes = self._list_nodes()
        if node_name in visible_nodes or client.service_is_ready():
            raise BpeError(f"{service_name} did not respond in {config.timeout_s:g} s")
        raise BpeError(
            f"there is no node {node_name}; ROS domain {self._node.context.get_domain_id()} has "
            f"{', '.join(visible_nodes) or 'no nodes'}"
        )

    def close(self) -> None:
        """Destroy the node, and shut down its context unless it is the default context."""
        self._clients.clear()
        self._resources.close()

    def _create_context(self) -> rclpy.Context:
        context = rclpy.Context()
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        self._resources.callback(context.try_shutdown)
        return context

    def _create_node(self, context: rclpy.Context) -> None:
        # With shared memory, Fast DDS can crash in `destroy_node` after another process is killed.
        with disable_shared_memory():
            self._node = AuxiliaryNode(f"_bpe_parameters_{os.getpid()}", context=context)
        self._resources.callback(self._node.destroy_node)
        self._executor = SingleThreadedExecutor(context=context)
        self._resources.callback(self._executor.shutdown)
        self._executor.add_node(self._node)

    def _get_client(self, service_type: Any, service_name: str) -> Any:
        if service_name not in self._clients:
            self._clients[service_name] = self._node.create_client(service_type, service_name)
        return self._clients[service_name]

    def _list_nodes(self) -> list[str]:
        return sorted(
            posixpath.join(namespace, name)
            for name, namespace in self._node.get_node_names_and_namespaces()
            if name != self._node.get_name()
        )
