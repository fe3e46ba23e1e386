"""The robot's topics: its joint states and clock, and the commands for its controller."""

import gc
import math
import time
from collections.abc import Callable, Hashable
from typing import Any

from rclpy.serialization import serialize_message
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory as JointTrajectoryMessage

from bpe_ros.commands.publishing import TrajectoryBuffer
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.hardware.messages import NO_ROUTE, ControllerRoute
from bpe_ros.hardware.state_estimator import StateEstimator
from bpe_ros.hardware.wiring import Wiring, create_wiring
from bpe_ros.robot.joint_trajectory import JointTrajectory
from bpe_ros.ros.common.messages import decode_seconds, encode_time
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.polling_node import create_polling_node
from bpe_ros.ros.common.qos import STREAM_QUEUE_DEPTH, create_best_effort_qos
from bpe_ros.ros.serialization.commands import (
    TrajectoryCommand,
    encode_trajectory_points,
    get_command_codec,
)
from bpe_ros.settings import Settings
from bpe_ros.tasks.robot import RobotTask


def resolve_wiring(main_node: SettingsNode, task: RobotTask, settings: Settings) -> Wiring:
    """Return the wiring of `task` with absolute names, after the remappings of `main_node`."""
    wiring = create_wiring(task.robot, task.signal_sources, settings)
    return wiring.map_names(main_node.resolve_topic_name)


class _RosTrajectoryBuffer:
    """Implements `TrajectoryBuffer`. The message is serialized once, for all of its copies."""

    def __init__(self, joint_names: tuple[str, ...], publish: Callable[[bytes], None]) -> None:
        self._message = JointTrajectoryMessage(joint_names=list(joint_names))
        self._serialized_message = b""
        self._publish = publish

    def append_points(self, points: JointTrajectory) -> None:
        self._message.points.extend(encode_trajectory_points(points))

    def seal_message(self, start_time: float) -> None:
        self._message.header.stamp = encode_time(start_time)
        self._serialized_message = serialize_message(self._message)
        self._message.points.clear()  # freeing the points later would delay a safe stop

    def publish_message(self) -> None:
        self._publish(self._serialized_message)


class RobotTopics:
    """Passes joint states to a `StateEstimator`, and is a `CommandPublisher` after `set_route`.

    Attributes:
        node: the node that owns the subscriptions and the publisher. The caller must spin it.
        published_count: the number of commands published so far.
        last_publish_time: the time of the latest command, in seconds on the monotonic clock.
    """

    def __init__(self, main_node: SettingsNode, task: RobotTask, settings: Settings) -> None:
        self.wiring = resolve_wiring(main_node, task, settings)
        self.state = StateEstimator(task.robot, self.wiring)
        self.node = create_polling_node(main_node)
        self.command_codec = get_command_codec(self.wiring.command_interface)
        self.published_count = 0
        self.last_publish_time = -math.inf
        self._joint_names = task.robot.driven_limits.names
        self._route = NO_ROUTE
        # For each of the controller's joints, its index in `_joint_names`.
        self._controller_joint_indices: list[int] = []
        self._command_publisher: Any = None

        state_qos = create_best_effort_qos(STREAM_QUEUE_DEPTH)
        self.node.create_subscription(
            JointState, self.wiring.state_topic, self._handle_joint_state, state_qos
        )
        if self.wiring.clock_topic:
            self.node.create_subscription(
                Clock, self.wiring.clock_topic, self._handle_clock, create_best_effort_qos(1)
            )
        gc.freeze()  # a full collection of all imported objects would take several control periods

    def set_route(self, route: ControllerRoute) -> None:
        """Publish all further commands to the controller of `route`."""
        if route.topic != self._route.topic:
            if self._command_publisher is not None:
                self.node.destroy_publisher(self._command_publisher)
            message_class = self.command_codec.message_class
            self._command_publisher = self.node.create_publisher(message_class, route.topic, 1)
        self._route = route
        self._controller_joint_indices = [
            self._joint_names.index(name) for name in route.joint_names
        ]

    def check_controller_match(self) -> Fault | None:
        """Return a fault until DDS has matched the command publisher with the controller."""
        if self._command_publisher.get_subscription_count() > 1:  # the guard also subscribes
            return None
        message = f"the controller on {self._route.topic} is not yet connected"
        return Fault(FaultCode.CONTROLLER_PENDING, message)

    def publish_command(self, command: Array) -> None:
        """Publish `command` (one value for each driven joint) in the controller's joint order."""
        self._publish_encoded(command[self._controller_joint_indices])

    def publish_trajectory(self, trajectory: JointTrajectory, start_time: float = 0.0) -> None:
        """Publish a trajectory that starts at the robot's time `start_time`, or on arrival if 0."""
        command = TrajectoryCommand(
            joint_names=self._joint_names, trajectory=trajectory, start_time=start_time
        )
        self._publish_encoded(command)

    def create_trajectory_buffer(self) -> TrajectoryBuffer:
        return _RosTrajectoryBuffer(self._joint_names, self._publish_message)

    def _publish_encoded(self, command: Array | TrajectoryCommand) -> None:
        self._publish_message(self.command_codec.encode_command(command))

    def _publish_message(self, message: Any) -> None:
        if self._command_publisher is None:
            return
        self.published_count += 1
        self.last_publish_time = time.monotonic()
        self._command_publisher.publish(message)

    def _handle_joint_state(self, message: JointState) -> None:
        publisher_id: Hashable
        if self.node.publisher_gid:
            publisher_id = bytes(self.node.publisher_gid["data"])
        else:
            publisher_id = frozenset(message.name)
        self.state.handle_joint_state(
            names=message.name,
            positions=message.position,
            velocities=message.velocity,
            efforts=message.effort,
            stamp=decode_seconds(message.header.stamp),
            publisher_id=publisher_id,
        )

    def _handle_clock(self, message: Clock) -> None:
        self.state.handle_clock(decode_seconds(message.clock))
