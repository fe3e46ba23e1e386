"""Publishes the simulated robot's clock, and a message for each of its signal sources."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher
from rosgraph_msgs.msg import Clock

from bpe_ros.hardware.simulated_robot import SimulatedRobot
from bpe_ros.hardware.wiring import Wiring
from bpe_ros.ros.common.messages import encode_time, import_message_class
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH


@dataclass(frozen=True)
class _DelayedMessage:
    due_time: float
    publisher: Publisher
    message: Any


class SensorPublisher:
    """Publishes sensor messages. Joint states are delayed by up to `sim_jitter`, in order."""

    def __init__(self, node: Node, robot: SimulatedRobot, wiring: Wiring) -> None:
        self._robot = robot
        self._publishers: dict[str, Publisher] = {}  # by source name
        for source in robot.task.signal_sources:
            topic = wiring.signal_topics[source.name] if source.is_buffered else wiring.state_topic
            message_class = import_message_class(source.message_type)
            self._publishers[source.name] = node.create_publisher(
                message_class, topic, DEFAULT_QUEUE_DEPTH
            )
        self._clock_publisher: Publisher | None = None
        if wiring.clock_topic:
            self._clock_publisher = node.create_publisher(Clock, wiring.clock_topic, 1)
        self._delayed_messages: deque[_DelayedMessage] = deque()

    def publish_state(self) -> None:
        """Publish the robot's current state, and then its time."""
        now = self._robot.time
        stamp = encode_time(now)
        signals = self._robot.read_signals()
        for source in self._robot.task.signal_sources:
            publisher = self._publishers[source.name]
            message = publisher.msg_type()
            source.encode_message(signals, message)
            message.header.stamp = stamp
            if source.is_buffered:
                publisher.publish(message)
            else:
                self._publish_with_latency(publisher, message, now)
        if self._clock_publisher is not None:
            self._clock_publisher.publish(Clock(clock=stamp))

    def _publish_with_latency(self, publisher: Publisher, message: Any, now: float) -> None:
        due_time = now + self._robot.sample_latency()
        queue = self._delayed_messages
        queue.append(_DelayedMessage(due_time=due_time, publisher=publisher, message=message))
        while queue and queue[0].due_time <= now:
            delayed = queue.popleft()
            delayed.publisher.publish(delayed.message)
