"""Reads `nav_msgs/Path`, `geometry_msgs/PoseArray` and `geometry_msgs/PoseStamped` messages."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bpe_ros.core.errors import BpeError
from bpe_ros.references.fields import (
    Message,
    find_distinct_points,
    get_header,
    parse_list,
    parse_mapping,
    parse_number,
    parse_stamp,
    remove_epoch,
)
from bpe_ros.references.points import ToolPoints


def parse_paths(messages: Sequence[Message]) -> ToolPoints:
    """Return the poses of the last `Path` or `PoseArray`, of which each other one is a prefix."""
    *earlier_messages, message = messages
    poses = parse_list(message["poses"], "poses")
    points = parse_poses(poses, _get_frame_id(message, "the path"))
    geometry = [_get_pose(pose, "a pose") for pose in poses]
    for earlier_message in earlier_messages:
        earlier_poses = parse_list(earlier_message["poses"], "poses")
        if [_get_pose(pose, "a pose") for pose in earlier_poses] != geometry[: len(earlier_poses)]:
            raise BpeError("it has several different paths; keep only one")
    return points


def parse_poses(messages: Sequence[Any], default_frame_id: str = "") -> ToolPoints:
    """Return the path of `PoseStamped` or `Pose` messages. Equal stamps mean that it has no times.

    Args:
        default_frame_id: the frame of a pose whose header names none.
    """
    if len(messages) < 2:
        raise BpeError("a path needs two or more poses")
    stamps = []
    rows = []
    frame_ids = set()
    for index, message in enumerate(messages):
        label = f"pose {index + 1}"
        pose = _get_pose(message, label)
        position = _parse_components(pose.get("position"), f"the position of {label}", "xyz")
        orientation = pose.get("orientation") or {}
        rows.append(
            position + _parse_components(orientation, f"the orientation of {label}", "xyzw")
        )
        stamps.append(parse_stamp(message, label))
        frame_ids.add(_get_frame_id(message, label) or default_frame_id)
    if len(frame_ids) > 1:
        raise BpeError(f"its poses are in several frames: {', '.join(sorted(frame_ids))}")

    poses = np.array(rows)
    time = None
    if np.ptp(stamps) > 0:
        time = remove_epoch(np.array(stamps))
        indices = find_distinct_points(time, poses)
        time = time[indices]
        poses = poses[indices]
    return ToolPoints(
        time=time,
        position=poses[:, :3],
        quaternion=poses[:, 3:] if poses[:, 3:].any() else None,
        frame_id=frame_ids.pop(),
    )


def _get_pose(message: Any, label: str) -> Message:
    """Return the `Pose` that `message` is or contains."""
    fields = parse_mapping(message, label, ("header", "pose", "position", "orientation"))
    return parse_mapping(fields.get("pose", fields), label, ("position", "orientation"))


def _get_frame_id(message: Message, label: str) -> str:
    return str(get_header(message, label).get("frame_id") or "").removeprefix("/")


def _parse_components(field: Any, label: str, names: str) -> list[float]:
    """An absent component is 0, as in ROS."""
    components = parse_mapping(field, label, list(names))
    return [parse_number(components.get(name, 0), label) for name in names]
