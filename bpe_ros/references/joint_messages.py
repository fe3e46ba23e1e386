"""Reads `trajectory_msgs/JointTrajectory` and `sensor_msgs/JointState` messages."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.repair import repair_rows
from bpe_ros.recordings.series import JointSeries, JointStateMessage, tabulate_messages
from bpe_ros.references.fields import (
    Message,
    find_distinct_points,
    parse_list,
    parse_mapping,
    parse_number,
    parse_seconds,
    parse_stamp,
)
from bpe_ros.references.points import JointPoints, ReadRequest

POINT_KEYS = ("positions", "velocities", "accelerations", "effort", "time_from_start")
# The fields under which MoveIt's messages and action goals nest a trajectory.
WRAPPER_KEYS = ("goal", "result", "motion_plan_response", "planned_trajectory", "trajectory")
TOLERANCE_KEYS = ("path_tolerance", "goal_tolerance")
MAX_NESTING_DEPTH = 5
MAX_UNREPORTED_START_S = 0.05
MAX_SEGMENT_GAP_RAD = 1e-3  # between the end of one trajectory in a list and the start of the next


def has_joint_trajectory(message: Message) -> bool:
    """Return whether `message` is a `JointTrajectory` with points, or contains one."""
    return any(part.get("points") for part in _iterate_parts(message))


def parse_joint_trajectory(message: Message) -> JointPoints:
    """Return the points of a `JointTrajectory`, which may be nested in `message`.

    A `DisplayTrajectory` may list several consecutive trajectories, which are joined.
    """
    parts = list(_iterate_parts(message))
    segments = [_parse_segment(part) for part in parts if part.get("points")]
    points = _join_segments(segments)
    if points.time is not None and points.time[0] > MAX_UNREPORTED_START_S:
        note = f"Homing replaces the first {points.time[0]:g} s, which precede the first point."
        points = points.add_notes(note)
    if any(part.get(key) for part in parts for key in TOLERANCE_KEYS):
        return points.add_notes("The goal's tolerances are not used.")
    return points


def select_trajectory(trajectories: Sequence[JointPoints]) -> JointPoints:
    """Return the first of several messages, or raise `BpeError` unless they are all the same."""
    distinct_contents = {
        (points.joint_names, points.position.tobytes(), np.array(points.time, float).tobytes())
        for points in trajectories
    }
    if len(distinct_contents) > 1:
        raise BpeError(f"it has {len(distinct_contents)} different trajectories; keep only one")
    return trajectories[0]


def parse_joint_states(messages: Sequence[Message], request: ReadRequest) -> JointPoints:
    """Return the positions of those of `request.driven_names` that `JointState` messages have."""
    states = []
    for index, message in enumerate(messages):
        label = f"message {index + 1}"
        position = parse_list(message.get("position"), f"position of {label}")
        state = JointStateMessage(
            stamp=parse_stamp(message, label),
            names=[str(name) for name in parse_list(message.get("name"), f"name of {label}")],
            position=[parse_number(value, f"position of {label}") for value in position],
            velocity=(),
            effort=(),
        )
        states.append(state)
    joint_names = select_recorded_names([name for state in states for name in state.names], request)
    series = repair_rows(tabulate_messages(states, joint_names), joint_names)
    return convert_joint_states(series, joint_names)


def select_recorded_names(recorded_names: Sequence[str], request: ReadRequest) -> tuple[str, ...]:
    """Return the driven joints among the `recorded_names` of joint states, or raise `BpeError`."""
    unique_names = dict.fromkeys(recorded_names)
    joint_names = tuple(name for name in request.driven_names if name in unique_names)
    if not joint_names:
        raise BpeError(
            f"its joint states have {', '.join(unique_names)}, "
            f"and none of {', '.join(request.driven_names)}"
        )
    return joint_names


def convert_joint_states(series: JointSeries, joint_names: tuple[str, ...]) -> JointPoints:
    """Return the positions of a repaired `series`, with its time starting at 0."""
    return JointPoints(
        joint_names=joint_names,
        time=series.time - series.time[0],
        position=series.position,
        is_recording=True,
        may_wrap=True,
        notes=series.repairs,
    )


def _iterate_parts(field: Any, depth: int = 0) -> Iterator[Message]:
    """Yield a message, and the nested messages that may be or contain a `JointTrajectory`."""
    if depth > MAX_NESTING_DEPTH:
        return
    if isinstance(field, list):
        for element in parse_list(field, "trajectory"):
            yield from _iterate_parts(element, depth + 1)
    elif isinstance(field, Mapping):
        for key in ("multi_dof_joint_trajectory", "multi_dof_trajectory"):
            if isinstance(field.get(key), Mapping) and field[key].get("points"):
                raise BpeError(f"its {key} has points, but only joints with one axis can be driven")
        yield field
        for key in (*WRAPPER_KEYS, "joint_trajectory"):
            yield from _iterate_parts(field.get(key), depth + 1)


def _parse_segment(message: Message) -> JointPoints:
    joint_names = tuple(map(str, parse_list(message.get("joint_names"), "joint_names")))
    if not joint_names or len(set(joint_names)) < len(joint_names):
        raise BpeError(f"joint_names must name each joint once, not {list(joint_names)}")
    points = [
        parse_mapping(point, f"point {index + 1}", POINT_KEYS)
        for index, point in enumerate(parse_list(message["points"], "points"))
    ]
    position = _parse_point_arrays(points, "positions", len(joint_names))
    if position is None:
        raise BpeError("its points have no positions")
    time = [
        parse_seconds(point.get("time_from_start"), f"time_from_start of point {index + 1}")
        for index, point in enumerate(points)
    ]
    notes = []
    effort = _parse_point_arrays(points, "effort", len(joint_names))
    if effort is not None and effort.any():
        notes.append("The points' efforts are not used.")
    return JointPoints(
        joint_names=joint_names,
        time=np.array(time),
        position=position,
        velocity=_parse_point_arrays(points, "velocities", len(joint_names)),
        acceleration=_parse_point_arrays(points, "accelerations", len(joint_names)),
        notes=tuple(notes),
    )


def _parse_point_arrays(points: Sequence[Message], key: str, joint_count: int) -> Array | None:
    """Return the (points, joints) values of the field `key`, or None if no point has any."""
    labels = [f"{key} of point {index + 1}" for index in range(len(points))]
    rows = [parse_list(point.get(key), label) for point, label in zip(points, labels, strict=True)]
    if not any(rows):
        return None
    numbers = []
    for row, label in zip(rows, labels, strict=True):
        if len(row) != joint_count:
            raise BpeError(
                f"{label} has {len(row)} values, for {joint_count} joints; "
                f"give every point {key} for every joint"
            )
        numbers.append([parse_number(value, label) for value in row])
    return np.array(numbers)


def _join_segments(segments: Sequence[JointPoints]) -> JointPoints:
    """Concatenate segments, each of which has a time and starts where the previous one ends."""
    first = segments[0]
    times = [np.asarray(first.time)]
    for index, segment in enumerate(segments[1:]):
        is_continuous = segment.joint_names == first.joint_names and np.allclose(
            segment.position[0], segments[index].position[-1], rtol=0, atol=MAX_SEGMENT_GAP_RAD
        )
        if not is_continuous:
            raise BpeError(
                f"trajectory {index + 2} of its list does not continue trajectory {index + 1} "
                "with the same joints; keep only one"
            )
        segment_time = np.asarray(segment.time)
        times.append(np.concatenate(times)[-1] + segment_time[1:] - segment_time[0])
    time = np.concatenate(times)

    def concatenate_field(name: str) -> Array | None:
        arrays = [getattr(segment, name) for segment in segments]
        if any(array is None for array in arrays):
            return None
        return np.vstack([arrays[0], *(array[1:] for array in arrays[1:])])

    position = np.asarray(concatenate_field("position"))
    notes = tuple(dict.fromkeys(note for segment in segments for note in segment.notes))
    if len(position) < 2:
        raise BpeError("it has only one point; add the start as the first point")
    if not time.any():
        return JointPoints(joint_names=first.joint_names, time=None, position=position, notes=notes)
    indices = find_distinct_points(time, position)
    velocity = concatenate_field("velocity")
    acceleration = concatenate_field("acceleration")
    return JointPoints(
        joint_names=first.joint_names,
        time=time[indices],
        position=position[indices],
        velocity=None if velocity is None else velocity[indices],
        acceleration=None if acceleration is None else acceleration[indices],
        notes=notes,
    )
