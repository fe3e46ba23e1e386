"""Reads the trajectory in a rosbag2: a planned one if there is any, or else a recorded one."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.bag import (
    STATE_MESSAGE_TYPE,
    iterate_messages,
    list_topics,
    load_standard_types,
    open_bag,
    read_bag,
)
from bpe_ros.recordings.reader import DEFAULT_STATE_TOPIC
from bpe_ros.recordings.repair import DEFAULT_REPAIR_CONFIG
from bpe_ros.references.fields import Message
from bpe_ros.references.joint_messages import (
    convert_joint_states,
    has_joint_trajectory,
    parse_joint_trajectory,
    select_recorded_names,
    select_trajectory,
)
from bpe_ros.references.points import JointPoints, ReadRequest, ToolPoints
from bpe_ros.references.pose_messages import parse_paths, parse_poses

TRAJECTORY_MESSAGE_TYPE = "trajectory_msgs/msg/JointTrajectory"
DISPLAY_MESSAGE_TYPE = "moveit_msgs/msg/DisplayTrajectory"
POSE_PARSERS = {"nav_msgs/msg/Path": parse_paths, "geometry_msgs/msg/PoseStamped": parse_poses}


def read_bag_points(paths: Sequence[Path], request: ReadRequest) -> JointPoints | ToolPoints:
    """Return the first that a bag has of: a joint trajectory, a tool's path, and joint states.

    Args:
        paths: the bag's directory, or the bag's storage files.
    """
    with open_bag(paths) as readers:
        points = _read_joint_trajectory(readers) or _read_tool_path(readers, request)
        if points is not None:
            return points
        topic = _select_state_topic(readers, request)
        recorded_names = [
            name for _, message in iterate_messages(readers, topic) for name in message.name
        ]
    joint_names = select_recorded_names(recorded_names, request)
    series = read_bag(paths, joint_names, topic, None, len(joint_names), DEFAULT_REPAIR_CONFIG)
    return convert_joint_states(series, joint_names).add_notes(f"Read the states on {topic}.")


def _read_joint_trajectory(readers: Sequence[Reader]) -> JointPoints | None:
    """Messages of one point are set points, as for a gripper or from a servo node, not plans."""
    for message_type in (TRAJECTORY_MESSAGE_TYPE, DISPLAY_MESSAGE_TYPE):
        trajectories = [
            parse_joint_trajectory(message).add_notes(f"Read the trajectory on {topic}.")
            for topic in list_topics(readers, message_type)
            for message in _read_messages(readers, topic, message_type)
            if has_joint_trajectory(message) and len(message.get("points", ())) != 1
        ]
        if trajectories:
            return select_trajectory(trajectories)
    return None


def _read_tool_path(readers: Sequence[Reader], request: ReadRequest) -> ToolPoints | None:
    if not request.has_tool:
        return None
    for message_type, parse_messages in POSE_PARSERS.items():
        topics = list_topics(readers, message_type)
        if topics:
            topic = _require_one_topic(topics)
            points = parse_messages(_read_messages(readers, topic, message_type))
            return points.add_notes(f"Read the tool's path on {topic}.")
    return None


def _select_state_topic(readers: Sequence[Reader], request: ReadRequest) -> str:
    topics = list_topics(readers, STATE_MESSAGE_TYPE)
    if DEFAULT_STATE_TOPIC in topics:
        return DEFAULT_STATE_TOPIC
    if topics:
        return _require_one_topic(topics)
    if request.has_tool:
        raise BpeError("the bag has no joint trajectory, Path, PoseStamped or joint states")
    raise BpeError("the bag has no joint trajectory or joint states; for a path of poses, set tool")


def _require_one_topic(topics: Sequence[str]) -> str:
    if len(topics) > 1:
        raise BpeError(f"the bag has {', '.join(topics)}; keep only one, with ros2 bag convert")
    return topics[0]


def _read_messages(readers: Sequence[Reader], topic: str, message_type: str) -> list[Message]:
    typestore = _load_typestore(readers, topic, message_type)
    return [_convert_field(message) for _, message in iterate_messages(readers, topic, typestore)]


def _load_typestore(readers: Sequence[Reader], topic: str, message_type: str) -> Typestore:
    """Return the standard types, or else the types that the bag defines for `topic`."""
    typestore = load_standard_types()
    if message_type in typestore.types:
        return typestore
    definition = next(
        connection.msgdef.data
        for reader in readers
        for connection in reader.connections
        if connection.topic == topic
    )
    if not definition:
        raise BpeError(
            f"the bag does not define {message_type}; play it, and save {topic} as YAML with "
            "ros2 topic echo --full-length"
        )
    typestore = get_typestore(Stores.EMPTY)
    typestore.register(get_types_from_msg(definition, message_type))
    return typestore


def _convert_field(field: Any) -> Any:
    """Return a deserialized message as nested dictionaries and lists."""
    if isinstance(field, list):
        return [_convert_field(element) for element in field]
    if not dataclasses.is_dataclass(field):
        return field
    names = [member.name for member in dataclasses.fields(field) if member.name != "__msgtype__"]
    return {name: _convert_field(getattr(field, name)) for name in names}
