"""The topics that tell a gripper when to release each held object."""

import posixpath
from collections.abc import Mapping

from builtin_interfaces.msg import Time
from rclpy.node import Node
from rclpy.publisher import Publisher
from std_msgs.msg import Empty

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.ros.common.messages import encode_time


def get_cancel_topic(release_topic: str) -> str:
    """Return `/NAME/cancel_release` for `/NAME/release`."""
    return posixpath.join(posixpath.dirname(release_topic), "cancel_release")


def create_cancel_publishers(node: Node, release_topics: Mapping[str, str]) -> dict[str, Publisher]:
    """Return a publisher on the cancel topic of each of `release_topics`, by object name."""
    return {
        object_name: node.create_publisher(Empty, get_cancel_topic(topic), 1)
        for object_name, topic in release_topics.items()
    }


def create_missing_gripper_fault(object_name: str, release_topic: str) -> Fault:
    """Return the fault for a `release_topic` without a subscriber."""
    message = f"no node subscribes to {release_topic}, to release {object_name}"
    return Fault(FaultCode.PEER_MISSING, message)


class RosGripper:
    """Implements `hardware.releases.Gripper` for a gripper that is another node."""

    def __init__(self, node: Node, release_topics: Mapping[str, str]) -> None:
        self._cancel_publishers = create_cancel_publishers(node, release_topics)
        self._release_publishers = {
            object_name: node.create_publisher(Time, topic, 1)
            for object_name, topic in release_topics.items()
        }

    def release_object(self, name: str, time: float) -> None:
        self._release_publishers[name].publish(encode_time(time))

    def cancel_release(self, name: str) -> None:
        self._cancel_publishers[name].publish(Empty())

    def check_connection(self) -> Fault | None:
        for object_name, publisher in self._release_publishers.items():
            if publisher.get_subscription_count() == 0:
                return create_missing_gripper_fault(object_name, publisher.topic_name)
        return None
