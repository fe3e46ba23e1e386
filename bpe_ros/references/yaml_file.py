"""Reads the messages in a YAML file, as written by hand, by a program or by `ros2 topic echo`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from bpe_ros.core.errors import BpeError
from bpe_ros.references.fields import Message, parse_list
from bpe_ros.references.joint_messages import (
    has_joint_trajectory,
    parse_joint_states,
    parse_joint_trajectory,
    select_trajectory,
)
from bpe_ros.references.points import JointPoints, ReadRequest, ToolPoints
from bpe_ros.references.pose_messages import parse_paths, parse_poses


class _MessageLoader(yaml.CBaseLoader):
    """Keeps scalars as text, since YAML 1.1 misreads `1e-3`, and rejects a repeated key."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise BpeError(
                f"the mapping on line {node.start_mark.line + 1} repeats a field; "
                "separate messages with ---"
            )
        return mapping


def read_yaml_points(path: Path, request: ReadRequest) -> JointPoints | ToolPoints:
    """Return the points of a joint trajectory, a path, or a series of poses or joint states."""
    messages = _load_messages(path)
    if messages:
        if all(map(has_joint_trajectory, messages)):
            return select_trajectory([parse_joint_trajectory(message) for message in messages])
        if all("poses" in message for message in messages):
            return parse_paths(messages)
        if all("name" in message for message in messages):
            return parse_joint_states(messages, request)
        if all("pose" in message or "position" in message for message in messages):
            return parse_poses(messages)
    raise BpeError(
        "it must contain a JointTrajectory with joint_names and points, a Path with poses, or "
        "only PoseStamped or JointState messages"
    )


def _load_messages(path: Path) -> list[Message]:
    """Return each document of the file, or each element of a document that is a list."""
    try:
        documents = list(yaml.load_all(path.read_bytes(), _MessageLoader))
    except yaml.YAMLError as error:
        raise BpeError(f"it is not valid YAML: {' '.join(str(error).split())}") from None
    messages = []
    for document in filter(None, documents):
        messages += parse_list(document, "the file") if isinstance(document, list) else [document]
    if not all(isinstance(message, Mapping) for message in messages):
        raise BpeError("it has text that is not a message of the form `field: value`")
    return messages
