"""Detects `FollowJointTrajectory` goals on the robot's controller, and cancels replaced goals.

bpe_ros commands by topic, so every goal comes from another node. A goal is replaced when a command
of this run supersedes its trajectory. Only `action_msgs` is needed, since all actions share the
types of their status topic and their cancel service.
"""

import math
import posixpath
import time
from collections.abc import Callable
from typing import Any

from action_msgs.msg import GoalInfo, GoalStatus, GoalStatusArray
from action_msgs.srv import CancelGoal
from rclpy.qos import DurabilityPolicy, QoSProfile
from unique_identifier_msgs.msg import UUID

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.ros.common.graph import list_foreign_nodes, list_topics
from bpe_ros.ros.common.qos import STREAM_QUEUE_DEPTH
from bpe_ros.ros.robot.discovery.config import DiscoveryConfig
from bpe_ros.ros.robot.topics import RobotTopics

DEFAULT_ACTION_NAME = "follow_joint_trajectory"
FEEDBACK_TYPE = "control_msgs/action/FollowJointTrajectory_FeedbackMessage"
FEEDBACK_SUFFIX = "/_action/feedback"
STATUS_QOS = QoSProfile(depth=STREAM_QUEUE_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
ACTIVE_STATUSES = (
    GoalStatus.STATUS_ACCEPTED,
    GoalStatus.STATUS_EXECUTING,
    GoalStatus.STATUS_CANCELING,
)


class _GoalTracker:
    """The active goals of one action."""

    def __init__(
        self,
        topics: RobotTopics,
        action_name: str,
        on_goal: Callable[[Fault], None],
        config: DiscoveryConfig,
    ) -> None:
        self._topics = topics
        self._node = topics.node
        self._action_name = action_name
        self._on_goal = on_goal
        self._config = config
        self._subscription = self._node.create_subscription(
            GoalStatusArray, f"{action_name}/_action/status", self._handle_status, STATUS_QOS
        )
        self._cancel_client: Any = self._node.create_client(
            CancelGoal, f"{action_name}/_action/cancel_goal"
        )
        self._listed_goal_ids: set[bytes] | None = None  # the goals in the last status message
        self._activation_times: dict[bytes, float] = {}  # when each goal became active, by id
        self._last_unmatched_time = time.monotonic()
        self._last_cancel_time = -math.inf
        self._goal_fault: Fault | None = None

    def check_active_goals(self) -> Fault | None:
        return self._goal_fault if self._activation_times else None

    def poll_servers(self) -> bool:
        """Return whether every server has been matched for at least `latched_status_delay_s`."""
        server_count = self._node.count_publishers(self._subscription.topic_name)
        if server_count == 0:  # a server that has exited does not report the end of its goals
            self._activation_times.clear()
            self._listed_goal_ids = None
        if self._subscription.get_publisher_count() < server_count:
            self._last_unmatched_time = time.monotonic()
        return time.monotonic() > self._last_unmatched_time + self._config.latched_status_delay_s

    def get_replaced_goals(self) -> list[bytes]:
        """Return the ids of the active goals that may predate this run's last command."""
        deadline = self._topics.last_publish_time + self._config.goal_status_latency_s
        return [
            goal_id
            for goal_id, activation_time in self._activation_times.items()
            if activation_time < deadline
        ]

    def cancel_replaced_goals(self) -> None:
        if time.monotonic() < self._last_cancel_time + self._config.cancel_retry_period_s:
            return
        for goal_id in self.get_replaced_goals():
            self._last_cancel_time = time.monotonic()
            goal_info = GoalInfo(goal_id=UUID(uuid=list(goal_id)))
            self._cancel_client.call_async(CancelGoal.Request(goal_info=goal_info))

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
        self._node.destroy_client(self._cancel_client)

    def _handle_status(self, message: GoalStatusArray) -> None:
        statuses = {bytes(goal.goal_info.goal_id.uuid): goal.status for goal in message.status_list}
        self._activation_times = {
            goal_id: self._activation_times.get(goal_id, time.monotonic())
            for goal_id, status in statuses.items()
            if status in ACTIVE_STATUSES
        }
        # A first status may list goals that ended long ago. Later, any new goal is a fault.
        previous_goal_ids = self._listed_goal_ids
        if previous_goal_ids is None:
            previous_goal_ids = statuses.keys() - self._activation_times.keys()
        self._listed_goal_ids = set(statuses)
        if self._listed_goal_ids - previous_goal_ids:
            self._goal_fault = self._create_goal_fault()
            self._on_goal(self._goal_fault)

    def _create_goal_fault(self) -> Fault:
        endpoints = self._node.get_subscriptions_info_by_topic(self._action_name + FEEDBACK_SUFFIX)
        client_names = list_foreign_nodes(endpoints, include_unknown=False)
        sender = " or ".join(client_names) or "another node"
        message = f"{sender} also commands the robot, by a goal to the action {self._action_name}"
        return Fault(FaultCode.FOREIGN_COMMAND, message)


class ActionMonitor:
    """Monitors the actions that command the same joints as a command topic."""

    def __init__(
        self, topics: RobotTopics, on_goal: Callable[[Fault], None], config: DiscoveryConfig
    ) -> None:
        """`on_goal` is called as soon as a server accepts a new goal."""
        self._topics = topics
        self._on_goal = on_goal
        self._config = config
        self._command_topic = ""
        self._trackers: dict[str, _GoalTracker] = {}  # by action name
        self._is_synchronized = False

    @property
    def has_replaced_goals(self) -> bool:
        """Whether a goal is still active although a command of this run has replaced it."""
        return any(tracker.get_replaced_goals() for tracker in self._trackers.values())

    def discover_actions(self, command_topic: str) -> None:
        """Monitor the default action in the namespace of `command_topic`.

        If the subscribers to `command_topic` serve exactly one action, monitor that action too.
        """
        if command_topic != self._command_topic:
            self._command_topic = command_topic
            self._is_synchronized = False
            for tracker in self._trackers.values():
                tracker.close()
            self._trackers.clear()
        action_names = {posixpath.join(posixpath.dirname(command_topic), DEFAULT_ACTION_NAME)}
        served_names = self._find_served_actions()
        # A driver with several actions has one for each group of joints, such as a gripper.
        if len(served_names) == 1:
            action_names.update(served_names)
        for name in action_names - self._trackers.keys():
            self._trackers[name] = _GoalTracker(self._topics, name, self._on_goal, self._config)

    def check_servers(self) -> Fault | None:
        """Return a fault while an active goal could be undetected. Call this periodically."""
        pending_names = [
            name for name, tracker in self._trackers.items() if not tracker.poll_servers()
        ]
        if pending_names and not self._is_synchronized:
            message = f"the action {pending_names[0]} has not yet reported its goals"
            return Fault(FaultCode.CONTROLLER_PENDING, message)
        self._is_synchronized = True
        return None

    def check_active_goals(self) -> Fault | None:
        """Return a fault if any goal is active."""
        for tracker in self._trackers.values():
            if fault := tracker.check_active_goals():
                return fault
        return None

    def cancel_replaced_goals(self) -> None:
        """Cancel the replaced goals, which would otherwise succeed when this run's motion ends."""
        for tracker in self._trackers.values():
            tracker.cancel_replaced_goals()

    def _find_served_actions(self) -> list[str]:
        node = self._topics.node
        endpoints = node.get_subscriptions_info_by_topic(self._command_topic)
        subscriber_names = set(list_foreign_nodes(endpoints, include_unknown=False))
        action_names = []
        for topic in list_topics(node, FEEDBACK_TYPE):
            server_names = list_foreign_nodes(node.get_publishers_info_by_topic(topic))
            if subscriber_names.intersection(server_names):
                action_names.append(topic.removesuffix(FEEDBACK_SUFFIX))
        return action_names
