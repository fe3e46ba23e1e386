"""The ROS interface that the guard and the keeper share, and its client.

Each server holds a `core.safety.SafetyLatch`, and acts for a client in another process. The client
repeats its request as a heartbeat, and receives the status. Requests and statuses are JSON.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import String
from std_srvs.srv import Trigger

from bpe_ros.core.faults import Fault
from bpe_ros.core.safety import Watchdog
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH, create_best_effort_qos
from bpe_ros.ros.common.services import (
    create_broadcast_service,
    create_exclusive_service,
    format_exclusive_call,
)

ARM_SERVICE = "arm"
STOP_SERVICE = "stop"
DIAGNOSTICS_PERIOD_S = 1.0  # the interval between diagnostics while the status is unchanged


@dataclass(frozen=True)
class SafetyTopics:
    """The topics between a server and its client, named relative to the setting `pair`."""

    status_topic: str
    status_subscription_qos: QoSProfile | int
    request_topic: str
    request_queue_depth: int


GUARD_TOPICS = SafetyTopics(
    status_topic="guard_status",
    status_subscription_qos=create_best_effort_qos(1),
    request_topic="orders",
    request_queue_depth=DEFAULT_QUEUE_DEPTH,
)
KEEPER_TOPICS = SafetyTopics(
    status_topic="keeper_status",
    status_subscription_qos=1,
    request_topic="trial_values",
    request_queue_depth=1,
)


class SafetyStatus(Protocol):
    """The members that `MonitorStatus` and `KeeperStatus` share."""

    @property
    def is_armed(self) -> bool: ...

    @property
    def stop_count(self) -> int: ...

    def to_json(self) -> str: ...


@dataclass(frozen=True)
class StatusSummary:
    """The `message`, `level` and `fault` that a status has on `/diagnostics`."""

    message: str
    level: bytes
    fault: Fault | None = None


class SafetyServer[Status: SafetyStatus](ABC):
    """Receives a client's requests, publishes its status, and serves `arm` and `stop`.

    Args:
        main_node: the node that publishes the diagnostics. The caller must spin it.
        endpoint_node: the node that owns the topics and services, which may be `main_node`.
        topics: the server's status and request topics.
    """

    def __init__(self, main_node: SettingsNode, endpoint_node: Node, topics: SafetyTopics) -> None:
        self._main_node = main_node
        self._endpoint_node = endpoint_node
        self._last_summary: StatusSummary | None = None
        self._next_diagnostics_time = -math.inf
        self._status_publisher = endpoint_node.create_publisher(
            String, main_node.resolve_paired_topic(topics.status_topic), 1
        )
        endpoint_node.create_subscription(
            String,
            main_node.resolve_paired_topic(topics.request_topic),
            lambda message: self._handle_request(message.data),
            topics.request_queue_depth,
        )

    def _create_arming_services(self) -> None:
        create_exclusive_service(
            self._main_node, ARM_SERVICE, self._handle_arm, self._endpoint_node
        )
        create_broadcast_service(
            self._main_node, STOP_SERVICE, self._handle_stop, self._endpoint_node
        )

    def _publish_status(self, status: Status) -> None:
        self._status_publisher.publish(String(data=status.to_json()))

    def _update_diagnostics(self, status: Status) -> bool:
        """Publish diagnostics if they have changed or are due, and return whether they changed."""
        summary = self._summarize_status(status)
        has_changed = summary != self._last_summary
        if has_changed or time.monotonic() >= self._next_diagnostics_time:
            latch_values = {"armed": status.is_armed, "stop_count": status.stop_count}
            self._main_node.publish_diagnostics(
                summary.message, summary.level, summary.fault, latch_values
            )
            self._last_summary = summary
            self._next_diagnostics_time = time.monotonic() + DIAGNOSTICS_PERIOD_S
        return has_changed

    @abstractmethod
    def _summarize_status(self, status: Status) -> StatusSummary: ...

    @abstractmethod
    def _handle_request(self, request_json: str) -> None: ...

    @abstractmethod
    def _handle_arm(self) -> Trigger.Response: ...

    @abstractmethod
    def _handle_stop(self) -> Trigger.Response: ...


class SafetyClient[Status: SafetyStatus]:
    """Sends requests to a `SafetyServer`, and stores the server's latest status.

    Args:
        main_node: the node that provides the namespace and the setting `pair`.
        endpoint_node: the node that owns the publisher and subscription. The caller must spin it.
        topics: the server's status and request topics.
        parse_status: the inverse of the status's `to_json`.
        status_watchdog: the watchdog that is fed whenever a status is received.

    Attributes:
        status: the server's latest status, or None if no status has been received.
    """

    def __init__(
        self,
        main_node: SettingsNode,
        endpoint_node: Node,
        topics: SafetyTopics,
        parse_status: Callable[[str], Status],
        status_watchdog: Watchdog,
    ) -> None:
        self.status: Status | None = None
        self.status_watchdog = status_watchdog
        self._main_node = main_node
        self._parse_status = parse_status
        self._request_publisher = endpoint_node.create_publisher(
            String,
            main_node.resolve_paired_topic(topics.request_topic),
            topics.request_queue_depth,
        )
        endpoint_node.create_subscription(
            String,
            main_node.resolve_paired_topic(topics.status_topic),
            self._handle_status,
            topics.status_subscription_qos,
        )

    def send_request(self, request_json: str) -> None:
        self._request_publisher.publish(String(data=request_json))

    def format_arm_command(self) -> str:
        """Return the shell command that arms this run."""
        return format_exclusive_call(self._main_node, ARM_SERVICE)

    def _handle_status(self, message: String) -> None:
        self.status = self._parse_status(message.data)
        self.status_watchdog.feed()
