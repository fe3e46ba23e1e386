"""An auxiliary node that can receive thousands of messages per second."""

from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation

from bpe_ros.ros.common.graph import AUXILIARY_NODE_SUFFIX
from bpe_ros.ros.common.node import AuxiliaryNode, SettingsNode
from bpe_ros.ros.common.qos import STREAM_QUEUE_DEPTH

MAX_ENTITY_COUNT = 256  # the wait set's capacity for each of subscriptions, clients and services


class _PolledCallbackGroup(ReentrantCallbackGroup):
    """A callback group whose subscriptions the executor never runs."""

    def can_execute(self, entity: Any) -> Any:
        return False


class PollingNode(AuxiliaryNode):
    """Polls its subscriptions with a wait set, as `rclpy.wait_for_message` does.

    An executor's overhead for each message is several times the cost of a control step, so the
    executor runs only clients and services. Timers are not supported.

    Attributes:
        publisher_gid: the global identifier of the publisher whose message is being handled, or
            None in ROS 2 releases before Kilted.
    """

    def __init__(self, name: str, namespace: str) -> None:
        self.publisher_gid: dict[str, Any] | None = None
        self._polled_callbacks: dict[Any, Callable[[Any], object]] = {}  # by subscription
        super().__init__(name, namespace)
        self._service_executor = SingleThreadedExecutor()
        self._service_executor.add_node(self)
        context_handle = self.context.handle
        assert context_handle is not None
        self._wait_set = rclpy_implementation.WaitSet(
            MAX_ENTITY_COUNT,  # subscriptions
            0,  # guard conditions
            0,  # timers
            MAX_ENTITY_COUNT,  # clients
            MAX_ENTITY_COUNT,  # services
            0,  # events
            context_handle,
        )

    def create_subscription(
        self, msg_type: Any, topic: str, callback: Any, qos_profile: Any, **options: Any
    ) -> Any:
        """Subscribe as rclpy does. Subscriptions are polled in the order of their creation."""
        subscription = super().create_subscription(
            msg_type, topic, callback, qos_profile, callback_group=_PolledCallbackGroup(), **options
        )
        self._polled_callbacks[subscription] = callback
        return subscription

    def destroy_subscription(self, subscription: Any) -> bool:
        self._polled_callbacks.pop(subscription, None)
        return super().destroy_subscription(subscription)

    def spin_once(self, timeout_s: float) -> None:
        """Wait at most `timeout_s` for any input, and handle all queued messages."""
        wait_set = self._wait_set
        wait_set.clear_entities()
        for subscription in self._polled_callbacks:
            wait_set.add_subscription(subscription.handle)
        for client in self.clients:
            wait_set.add_client(client.handle)
        for service in self.services:
            wait_set.add_service(service.handle)
        wait_set.wait(max(round(timeout_s * 1e9), 0))
        self.drain_queues()
        if wait_set.get_ready_entities("client") or wait_set.get_ready_entities("service"):
            self._service_executor.spin_once(0)

    def drain_queues(self) -> None:
        """Handle the queued messages without waiting. A callback must not change subscriptions."""
        for subscription, callback in self._polled_callbacks.items():
            for _ in range(STREAM_QUEUE_DEPTH):
                received = subscription.handle.take_message(subscription.msg_type, subscription.raw)
                if not received:
                    break
                message, message_info = received
                self.publisher_gid = message_info.get("publisher_gid")
                callback(message)


def create_polling_node(main_node: SettingsNode, name: str | None = None) -> PollingNode:
    """Return a polling node in the namespace of `main_node`, by default named after that node."""
    full_name = (name or main_node.get_name()) + AUXILIARY_NODE_SUFFIX
    return PollingNode(full_name, main_node.get_namespace())
