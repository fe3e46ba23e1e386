"""Ensures that one guard, and no other node, publishes on the controller's command topic."""

import hashlib
import socket
import time
from collections.abc import Callable
from typing import Any

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.hardware.messages import NO_ROUTE, ControllerRoute
from bpe_ros.ros.common.graph import AUXILIARY_NODE_SUFFIX
from bpe_ros.ros.common.qos import STREAM_QUEUE_DEPTH, create_best_effort_qos
from bpe_ros.ros.common.services import DISCOVERY_TIME_S
from bpe_ros.ros.environment import acquire_machine_lock, get_domain_id, is_discovery_local
from bpe_ros.ros.robot.topics import RobotTopics

GUARD_NODE_NAME = f"guard{AUXILIARY_NODE_SUFFIX}"  # the node that publishes a guard's commands
SIMULATED_TOPIC_INFIX = "/sim/"  # marks a simulated robot's topic, which is private to one run


class ExclusiveCommandTopic:
    """Connects `topics` to a controller, and counts the commands that the controller receives.

    Args:
        on_foreign_command: the callback for each command that `topics` did not publish.
        is_passive: whether to only observe the topic, without a lock or a publisher.

    Attributes:
        route: the route to the connected controller, or `NO_ROUTE`.
    """

    def __init__(
        self, topics: RobotTopics, on_foreign_command: Callable[[], None], is_passive: bool
    ) -> None:
        self.route = NO_ROUTE
        self._topics = topics
        self._on_foreign_command = on_foreign_command
        self._is_passive = is_passive
        self._lock: socket.socket | None = None
        self._subscription: Any = None
        self._received_count = 0
        self._connection_time = 0.0

    def connect_route(self, route: ControllerRoute) -> Fault | None:
        """Switch to `route` unless another guard uses it. Return a fault until `route` is usable.

        On one computer a lock excludes other guards. Across computers, only discovery detects them.
        """
        endpoints = self._topics.node.get_publishers_info_by_topic(route.topic)
        guard_count = sum(endpoint.node_name == GUARD_NODE_NAME for endpoint in endpoints)
        if route.topic != self.route.topic:
            if guard_count > 0 or not self._lock_topic(route.topic):
                return _create_conflict_fault(route.topic)
            self._subscribe_to_commands(route.topic)
        self.route = route
        if self._is_passive:
            return None
        self._topics.set_route(route)
        if guard_count > 1:
            return _create_conflict_fault(route.topic)
        is_reachable_remotely = not (is_discovery_local() or SIMULATED_TOPIC_INFIX in route.topic)
        if is_reachable_remotely and time.monotonic() < self._connection_time + DISCOVERY_TIME_S:
            message = f"the guard is verifying that no other computer commands {route.topic}"
            return Fault(FaultCode.CONTROLLER_PENDING, message)
        return self._topics.check_controller_match()

    def _lock_topic(self, topic: str) -> bool:
        if self._is_passive:
            return True
        topic_hash = hashlib.sha256(f"{get_domain_id()}{topic}".encode()).hexdigest()
        lock = acquire_machine_lock(topic_hash)  # `topic` may be too long for a socket name
        if lock is None:
            return False
        if self._lock is not None:
            self._lock.close()
        self._lock = lock
        return True

    def _subscribe_to_commands(self, topic: str) -> None:
        node = self._topics.node
        if self._subscription is not None:
            node.destroy_subscription(self._subscription)
        self._subscription = node.create_subscription(
            self._topics.command_codec.message_class,
            topic,
            self._count_command,
            create_best_effort_qos(STREAM_QUEUE_DEPTH),
            raw=True,
        )
        self._received_count = self._topics.published_count
        self._connection_time = time.monotonic()

    def _count_command(self, _serialized_message: bytes) -> None:
        if self._received_count < self._topics.published_count:
            self._received_count += 1
        else:
            self._on_foreign_command()


def _create_conflict_fault(topic: str) -> Fault:
    return Fault(FaultCode.GUARD_CONFLICT, f"another run's guard also commands {topic}")
