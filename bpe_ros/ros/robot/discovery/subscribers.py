"""The nodes that subscribe to commands, with their parameters and lifecycle states."""

import math
import posixpath
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import TransitionEvent
from rcl_interfaces.srv import GetParameters

from bpe_ros.hardware.controller_selection import CommandSubscriber
from bpe_ros.hardware.wiring import Wiring
from bpe_ros.ros.common.graph import UNKNOWN_NODE_NAME, list_foreign_nodes
from bpe_ros.ros.common.node import DIAGNOSTICS_TOPIC
from bpe_ros.ros.common.polling_node import PollingNode
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH, create_best_effort_qos
from bpe_ros.ros.robot.discovery.config import DiscoveryConfig

MANAGER_SERVICE_SUFFIX = "/list_controllers"
MANAGER_STATUS_SUFFIX = "Controllers Activity"
CONTROLLER_STATE_KEY_SUFFIX = ".state"
# These nodes of bpe_ros subscribe to topics that have the message type of commands.
INTERNAL_NODE_SUFFIXES = ("/learner", "/runner", "/controller")

StateCallback = Callable[[CommandSubscriber], None]


class _SubscriberProxy:
    """Queries the parameters of one subscriber, and tracks its lifecycle state.

    Attributes:
        subscriber: the subscriber's description, with the fields received so far.
    """

    def __init__(
        self,
        node: PollingNode,
        subscriber: CommandSubscriber,
        controller_parameter: str,
        on_state: StateCallback,
        config: DiscoveryConfig,
    ) -> None:
        self.subscriber = subscriber
        self._node = node
        self._parameter_names = ["joints", controller_parameter]
        self._on_state = on_state
        self._config = config
        self._discovery_time = time.monotonic()
        self._last_request_time = -math.inf
        self._last_transition_time = -math.inf
        self._last_report_times: dict[str, float] = {}  # by lifecycle state
        self._future: Any = None
        self._has_response = False
        self._has_timed_out = False

        name_prefix = subscriber.node_name
        if UNKNOWN_NODE_NAME in name_prefix:  # a controller's topic is under its node's name
            name_prefix = posixpath.dirname(subscriber.topic).rstrip("/")
        self._client: Any = node.create_client(GetParameters, f"{name_prefix}/get_parameters")
        self._transition_subscription = node.create_subscription(
            TransitionEvent,
            f"{name_prefix}/transition_event",
            self._handle_transition,
            create_best_effort_qos(DEFAULT_QUEUE_DEPTH),
        )

    def poll_parameters(self) -> None:
        """Read the response if it has arrived, and otherwise repeat the request when due."""
        if self._has_response:
            return
        if self._future is not None and self._future.done():
            self._has_response = True
            self._read_parameters(self._future.result().values)
            return
        now = time.monotonic()
        is_due = now > self._last_request_time + self._config.request_retry_period_s
        if is_due and self._client.service_is_ready():
            request = GetParameters.Request(names=self._parameter_names)
            self._future = self._client.call_async(request)
            self._last_request_time = now

    def is_discovery_complete(self, last_new_service_time: float) -> bool:
        """Return whether the subscriber has reported its joints and its state, or has timed out.

        The timeout is `response_timeout_s` if the subscriber may be a controller, and otherwise
        `settling_time_s` after the last new service.
        """
        subscriber = self.subscriber
        if self._has_response and (subscriber.lifecycle_state or not subscriber.joint_names):
            return True
        may_be_controller = (
            self._has_response
            or UNKNOWN_NODE_NAME in subscriber.node_name
            or posixpath.dirname(subscriber.topic) == subscriber.node_name
            or self._client.service_is_ready()
        )
        now = time.monotonic()
        last_change_time = max(self._discovery_time, last_new_service_time)
        if not may_be_controller and now > last_change_time + self._config.settling_time_s:
            self._has_timed_out = True
        if now > self._discovery_time + self._config.response_timeout_s:
            self._has_timed_out = True
        return self._has_timed_out

    def handle_manager_report(self, lifecycle_state: str, is_ambiguous: bool) -> None:
        """Adopt a reported state, unless the report may predate the last transition event.

        Args:
            is_ambiguous: whether the report may come from another manager with a controller of
                the same name. All recent reports must then agree.
        """
        now = time.monotonic()
        period = self._config.manager_report_period_s
        self._last_report_times[lifecycle_state] = now
        recent_state_count = sum(
            now - report_time < period for report_time in self._last_report_times.values()
        )
        is_unanimous = recent_state_count == 1 and now > self._discovery_time + period
        if is_ambiguous and not is_unanimous:
            return
        if now > self._last_transition_time + period:
            self._set_lifecycle_state(lifecycle_state)

    def close(self) -> None:
        self._node.destroy_subscription(self._transition_subscription)
        self._node.destroy_client(self._client)

    def _read_parameters(self, parameter_values: list[Any]) -> None:
        if len(parameter_values) != len(self._parameter_names):
            return
        joints_value, controller_value = parameter_values
        # The second parameter is either the name of an interface or a flag for partial goals.
        self.subscriber = replace(
            self.subscriber,
            joint_names=tuple(joints_value.string_array_value),
            interface_name=controller_value.string_value,
            allows_partial_goals=controller_value.bool_value,
        )

    def _handle_transition(self, event: TransitionEvent) -> None:
        self._last_transition_time = time.monotonic()
        self._set_lifecycle_state(event.goal_state.label)

    def _set_lifecycle_state(self, lifecycle_state: str) -> None:
        self.subscriber = replace(self.subscriber, lifecycle_state=lifecycle_state)
        self._on_state(self.subscriber)


class SubscriberRegistry:
    """Tracks the foreign subscribers to topics that have the message type of the commands.

    Args:
        node: the node that owns the subscriptions and clients. The caller must spin it.
        on_state: the callback that receives a subscriber whenever its lifecycle state is reported.

    Attributes:
        last_new_service_time: the monotonic time at which the number of services last increased.
    """

    def __init__(
        self, node: PollingNode, wiring: Wiring, on_state: StateCallback, config: DiscoveryConfig
    ) -> None:
        self.last_new_service_time = time.monotonic()
        self._node = node
        self._wiring = wiring
        self._on_state = on_state
        self._config = config
        self._proxies: dict[tuple[str, str], _SubscriberProxy] = {}  # by topic and node name
        self._manager_namespaces: list[str] = []
        self._service_count = 0
        node.create_subscription(
            DiagnosticArray,
            wiring.diagnostics_topic,
            self._handle_diagnostics,
            create_best_effort_qos(DEFAULT_QUEUE_DEPTH),
        )

    @property
    def has_pending_subscribers(self) -> bool:
        """Whether the joints or the lifecycle state of any subscriber are still awaited."""
        return not all(
            proxy.is_discovery_complete(self.last_new_service_time)
            for proxy in self._proxies.values()
        )

    def has_controller(self, topic: str) -> bool:
        """Return whether a subscriber to `topic` has reported the joints that it drives."""
        subscribers = [proxy.subscriber for proxy in self._proxies.values()]
        return any(
            subscriber.topic == topic and subscriber.joint_names for subscriber in subscribers
        )

    def poll_subscribers(self, topics: Iterable[str], is_moving: bool) -> list[CommandSubscriber]:
        """Return the current subscribers to `topics`.

        If `is_moving` is true, new subscribers are ignored: creating endpoints delays commands.
        """
        subscriber_keys = [
            (topic, name) for topic in topics for name in self._list_subscriber_names(topic)
        ]
        if not is_moving:
            self._update_managers()
            self._update_proxies(subscriber_keys)
        subscribers = []
        for key in subscriber_keys:
            proxy = self._proxies.get(key)
            if proxy is None:
                continue
            proxy.poll_parameters()
            is_complete = proxy.is_discovery_complete(self.last_new_service_time)
            subscribers.append(replace(proxy.subscriber, is_discovery_complete=is_complete))
        return subscribers

    def _list_subscriber_names(self, topic: str) -> list[str]:
        endpoints = [
            endpoint
            for endpoint in self._node.get_subscriptions_info_by_topic(topic)
            if endpoint.topic_type == self._wiring.command_interface.message_type
            and not endpoint.node_name.startswith(self._config.observer_node_prefixes)
        ]
        node_names = list_foreign_nodes(endpoints)
        if topic == self._wiring.command_topic:
            return node_names
        return [name for name in node_names if not name.endswith(INTERNAL_NODE_SUFFIXES)]

    def _update_managers(self) -> None:
        service_names = [name for name, _ in self._node.get_service_names_and_types()]
        if len(service_names) > self._service_count:
            self.last_new_service_time = time.monotonic()
        self._service_count = len(service_names)
        self._manager_namespaces = [
            posixpath.dirname(name.removesuffix(MANAGER_SERVICE_SUFFIX)) or "/"
            for name in service_names
            if name.endswith(MANAGER_SERVICE_SUFFIX)
        ]

    def _update_proxies(self, subscriber_keys: list[tuple[str, str]]) -> None:
        for key in self._proxies.keys() - set(subscriber_keys):
            self._proxies.pop(key).close()
        for topic, node_name in subscriber_keys:
            if (topic, node_name) not in self._proxies:
                self._proxies[topic, node_name] = _SubscriberProxy(
                    self._node,
                    CommandSubscriber(topic=topic, node_name=node_name),
                    self._wiring.command_interface.controller_parameter,
                    self._on_state,
                    self._config,
                )

    def _handle_diagnostics(self, message: DiagnosticArray) -> None:
        lifecycle_states = {
            key_value.key.removesuffix(CONTROLLER_STATE_KEY_SUFFIX): key_value.value
            for status in message.status
            if status.name.endswith(MANAGER_STATUS_SUFFIX)
            for key_value in status.values
        }
        # A report does not name its manager, and all managers publish on the global topic.
        is_global_topic = self._wiring.diagnostics_topic == DIAGNOSTICS_TOPIC
        is_ambiguous = is_global_topic and len(self._manager_namespaces) > 1
        for proxy in self._proxies.values():
            namespace, controller_name = posixpath.split(proxy.subscriber.node_name)
            lifecycle_state = lifecycle_states.get(controller_name)
            if lifecycle_state and namespace in self._manager_namespaces:
                proxy.handle_manager_report(lifecycle_state, is_ambiguous)
