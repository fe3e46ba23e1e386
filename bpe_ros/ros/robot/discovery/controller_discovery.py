"""Selects the robot's controller from the ROS graph, and reports when it cannot be commanded."""

import math
import posixpath
import time
from dataclasses import replace

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.hardware.controller_selection import (
    CommandSubscriber,
    ControllerSelection,
    select_controller,
)
from bpe_ros.hardware.messages import ControllerRoute
from bpe_ros.ros.common.graph import list_foreign_nodes, list_topics
from bpe_ros.ros.robot.discovery.action_monitor import ActionMonitor
from bpe_ros.ros.robot.discovery.config import DEFAULT_DISCOVERY_CONFIG, DiscoveryConfig
from bpe_ros.ros.robot.discovery.exclusive_topic import ExclusiveCommandTopic
from bpe_ros.ros.robot.discovery.subscribers import SubscriberRegistry
from bpe_ros.ros.robot.topics import RobotTopics


class ControllerDiscovery:
    """Keeps `topics` connected to the controller of the task's joints.

    Args:
        is_passive: whether to only observe, and never create a command publisher.
    """

    def __init__(
        self,
        topics: RobotTopics,
        is_passive: bool = False,
        config: DiscoveryConfig = DEFAULT_DISCOVERY_CONFIG,
    ) -> None:
        self._topics = topics
        self._config = config
        self._transient_fault: Fault | None = None
        self._transient_fault_end_time = -math.inf
        self._last_invalid_state_time = time.monotonic()
        self._is_startup_complete = False
        self._command_topic = ExclusiveCommandTopic(
            topics, self._handle_foreign_command, is_passive
        )
        self.action_monitor = ActionMonitor(topics, self._set_transient_fault, config)
        self.subscribers = SubscriberRegistry(
            topics.node, topics.wiring, self._handle_lifecycle_state, config
        )

    @property
    def route(self) -> ControllerRoute:
        """The selected controller, or `NO_ROUTE`."""
        return self._command_topic.route

    def check_graph(self, is_moving: bool) -> Fault | None:
        """Update `route`, and return a fault unless commands reach the right joints exclusively.

        Call this several times a second. If `is_moving` is true, the command topic does not change.
        """
        selection = self._select_controller(is_moving)
        route_fault = selection.fault or self._command_topic.connect_route(selection.route)
        if self.route.topic and not is_moving:
            self.action_monitor.discover_actions(self.route.topic)
        action_fault = self.action_monitor.check_servers()
        return route_fault or self._check_clock() or self._check_startup() or action_fault

    def check_events(self) -> Fault | None:
        """Return a fault for a recent foreign command or deactivation, or for an active goal.

        Unlike `check_graph`, this method does not query the graph, so any call rate is acceptable.
        """
        if time.monotonic() < self._transient_fault_end_time:
            return self._transient_fault
        return self.action_monitor.check_active_goals()

    def clear_transient_fault(self) -> None:
        """Discard recent events, since the user's reset service may command the robot."""
        self._transient_fault_end_time = -math.inf

    def _select_controller(self, is_moving: bool) -> ControllerSelection:
        node = self._topics.node
        wiring = self._topics.wiring
        if is_moving:
            wiring = replace(wiring, command_topic=self.route.topic, is_command_topic_fixed=True)
        if wiring.is_command_topic_fixed:
            command_topics = [wiring.command_topic]
        else:
            command_topics = list_topics(node, wiring.command_interface.message_type)
        subscribers = self.subscribers.poll_subscribers(command_topics, is_moving)

        namespaces = {posixpath.dirname(wiring.state_topic)}
        for endpoint in node.get_publishers_info_by_topic(wiring.state_topic):
            namespaces.add(endpoint.node_namespace)
        joint_names = self._topics.state.limits.names
        selection = select_controller(subscribers, wiring, joint_names, namespaces)
        if selection.fault is not None and self._is_startup_complete:
            # A subscriber that appears later must not stop the robot while it is being queried.
            queried_subscribers = [
                subscriber for subscriber in subscribers if subscriber.is_discovery_complete
            ]
            selection = select_controller(queried_subscribers, wiring, joint_names, namespaces)
        return selection

    def _check_startup(self) -> Fault | None:
        """Return a fault until a controller is discovered, or the graph has settled.

        Joint states may arrive before the controller exists, when only a logger subscribes to the
        command topic.
        """
        if self._is_startup_complete:
            return None
        now = time.monotonic()
        if self._topics.state.check_validity(is_moving=False) is not None:
            self._last_invalid_state_time = now
        last_change_time = max(
            self._last_invalid_state_time, self.subscribers.last_new_service_time
        )
        has_settled = now > last_change_time + self._config.settling_time_s
        if has_settled or self.subscribers.has_controller(self.route.topic):
            self._is_startup_complete = True
            return None
        return Fault(FaultCode.CONTROLLER_PENDING, "no controller has been discovered yet")

    def _check_clock(self) -> Fault | None:
        wiring = self._topics.wiring
        stamp = self._topics.state.stamp
        if wiring.clock_topic or not stamp:
            return None
        is_wall_time = abs(stamp - time.time()) <= self._config.max_wall_clock_offset_s
        if is_wall_time or self._topics.node.count_publishers("/clock") == 0:
            return None
        message = f"the stamps on {wiring.state_topic} follow /clock; add use_sim_time:=true"
        return Fault(FaultCode.CLOCK_ERROR, message)

    def _handle_lifecycle_state(self, subscriber: CommandSubscriber) -> None:
        is_selected = subscriber.topic == self.route.topic and bool(subscriber.joint_names)
        if is_selected and not subscriber.is_active:
            message = f"the controller {subscriber.node_name} is inactive; activate it"
            self._set_transient_fault(Fault(FaultCode.CONTROLLER_INACTIVE, message))

    def _handle_foreign_command(self) -> None:
        """Set a fault, or extend the current fault so that the graph is queried only once."""
        fault = self.check_events()
        if fault is None:
            endpoints = self._topics.node.get_publishers_info_by_topic(self.route.topic)
            publisher_names = list_foreign_nodes(endpoints, include_unknown=False)
            sender = " or ".join(publisher_names) or "another node"
            message = f"{sender} also publishes on {self.route.topic}"
            fault = Fault(FaultCode.FOREIGN_COMMAND, message)
        self._set_transient_fault(fault)

    def _set_transient_fault(self, fault: Fault) -> None:
        self._transient_fault = fault
        self._transient_fault_end_time = time.monotonic() + self._config.transient_fault_duration_s
