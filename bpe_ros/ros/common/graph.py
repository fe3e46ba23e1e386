"""Queries of the ROS graph."""

import posixpath
from collections.abc import Iterable
from typing import Any

from rclpy.node import Node

AUXILIARY_NODE_SUFFIX = "_line"  # identifies the endpoints of bpe_ros, including other runs
UNKNOWN_NODE_NAME = "_NODE_NAME_UNKNOWN_"  # the placeholder for a node that is not yet discovered


def list_foreign_nodes(endpoints: Iterable[Any], include_unknown: bool = True) -> list[str]:
    """Return the sorted full names of the nodes of `endpoints`, except bpe_ros's auxiliary nodes.

    Args:
        endpoints: `TopicEndpointInfo` objects.
        include_unknown: whether to include the placeholder name of an undiscovered node.
    """
    names = {posixpath.join(endpoint.node_namespace, endpoint.node_name) for endpoint in endpoints}
    if not include_unknown:
        names = {name for name in names if UNKNOWN_NODE_NAME not in name}
    return sorted(name for name in names if not name.endswith(AUXILIARY_NODE_SUFFIX))


def list_topics(node: Node, message_type: str) -> list[str]:
    """Return the topics of `message_type`, which has the form `package/msg/Name`."""
    return [topic for topic, types in node.get_topic_names_and_types() if message_type in types]
