"""Reads a text table of joint positions or of tool poses, with or without times."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.cells import TextRow
from bpe_ros.recordings.columns import Headings
from bpe_ros.recordings.headings import ALL_UNITS, Heading, match_joint
from bpe_ros.recordings.repair import DEFAULT_REPAIR_CONFIG, FULL_TURN_RAD, repair_rows
from bpe_ros.recordings.table import (
    ECHO_DETECTION_ROW_COUNT,
    find_data_columns,
    is_topic_echo,
    parse_headings,
    parse_table,
    read_table_text,
    split_table,
)
from bpe_ros.references.fields import find_distinct_points, remove_epoch
from bpe_ros.references.joint_messages import convert_joint_states, select_recorded_names
from bpe_ros.references.points import JointPoints, ReadRequest, ToolPoints

POSITION_NAMES = ("x", "y", "z")
QUATERNION_NAMES = ("qx", "qy", "qz", "qw")
EULER_NAMES = ("roll", "pitch", "yaw")
POSE_ALIASES = {"px": "x", "py": "y", "pz": "z", "w": "qw"}
QUATERNION_TOKENS = {"orientation", "quaternion", "quat", "q"}
POSE_TOKENS = {"field", "pose", "position", "pos", "tool", "tcp", "ee"}
GENERIC_JOINT_TOKENS = {"q", "j", "a", "joint", "axis", "theta", "angle", "position", "pos"}
MAX_EULER_ANGLE_RAD = 2 * FULL_TURN_RAD  # a larger angle is probably in degrees


@dataclass(frozen=True, eq=False)
class _Table:
    """The rows of a table, its parsed headings, and the indices of its non-empty columns."""

    header_rows: list[TextRow]
    data_rows: list[TextRow]
    headings: Headings
    columns: list[int]

    @property
    def has_time_heading(self) -> bool:
        return any(heading.is_time for heading in self.headings.values())

    def list_unknown_columns(self, known_columns: Collection[int] = ()) -> list[int]:
        """Return the other columns, except for times, row indices and sequence numbers."""
        unknown_columns = []
        for column in self.columns:
            heading = self.headings.get(column)
            is_metadata = heading is not None and (
                heading.is_time or heading.is_row_index or "seq" in heading.tokens
            )
            if column not in known_columns and not is_metadata:
                unknown_columns.append(column)
        return unknown_columns

    def format_columns(self, columns: Sequence[int]) -> str:
        return ", ".join(
            f"{column + 1} ({' '.join(self.headings.get(column, Heading()).tokens)})"
            for column in columns
        )

    def rename_columns(self, names_by_column: dict[int, str]) -> Self:
        """Return the table with one row of headings, which keep their units."""
        cells = []
        for column, heading in self.headings.items():
            name = names_by_column.get(column, " ".join(heading.tokens))
            cells.append(f"{name} ({heading.unit})" if heading.unit else name)
        return replace(self, header_rows=[TextRow(line_number=0, cells=cells)])

    def parse_points(self, names: tuple[str, ...], has_time: bool) -> JointPoints:
        """Return the columns that are named `names`. Without times, rows are only counted."""
        header_rows = self.header_rows
        data_rows = self.data_rows
        if not has_time:
            # `s` is a valid cell in a row of headings and in a row of units.
            header_rows = [replace(row, cells=["s", *row.cells]) for row in header_rows]
            data_rows = [
                replace(row, cells=[str(index), *row.cells]) for index, row in enumerate(data_rows)
            ]
        series = parse_table(header_rows, data_rows, names, DEFAULT_REPAIR_CONFIG)
        if len(data_rows) < DEFAULT_REPAIR_CONFIG.min_row_count:  # every waypoint matters
            find_distinct_points(series.time, series.position)
        series = repair_rows(series, names)
        has_velocity = has_time and np.isfinite(series.velocity).all()
        return JointPoints(
            joint_names=names,
            time=remove_epoch(series.time) if has_time else None,
            position=series.position,
            velocity=series.velocity if has_velocity else None,
            may_wrap=True,
            notes=series.repairs,
        )


def read_table_points(path: Path, request: ReadRequest) -> JointPoints | ToolPoints:
    """Return the joints that the headings name, or a tool's poses, or else joints by order."""
    header_rows, data_rows = split_table(read_table_text(path))
    if is_topic_echo(data_rows, request.movable_names):
        cells = [cell for row in data_rows[:ECHO_DETECTION_ROW_COUNT] for cell in row.cells]
        joint_names = select_recorded_names(cells, request)
        series = parse_table(header_rows, data_rows, joint_names, DEFAULT_REPAIR_CONFIG)
        return convert_joint_states(repair_rows(series, joint_names), joint_names)

    columns = find_data_columns(data_rows)
    headings = parse_headings(header_rows, len(columns), request.movable_names)
    table = _Table(header_rows, data_rows, headings, columns)
    if any(match_joint(heading.tokens, request.movable_names) for heading in headings.values()):
        return _read_named_joints(table, request.movable_names)
    if not any(map(_match_pose_component, headings.values())):
        return _read_ordered_joints(table, request.driven_names)
    if not request.has_tool:
        raise BpeError("it has the columns of a Cartesian path; set tool to the link to move")
    return _read_poses(table)


def _detect_time(table: _Table, known_columns: Collection[int], expected_names: str) -> bool:
    """Return whether there are times. Only the first column may be the time under any heading."""
    unknown_columns = table.list_unknown_columns(known_columns)
    if not table.has_time_heading and unknown_columns == table.columns[:1]:
        return True
    if unknown_columns:
        raise BpeError(
            f"column {table.format_columns(unknown_columns)} is none of time, {expected_names}; "
            "rename or delete it"
        )
    return table.has_time_heading


def _read_named_joints(table: _Table, movable_names: Sequence[str]) -> JointPoints:
    matches = {}
    for column, heading in table.headings.items():
        match = match_joint(heading.tokens, movable_names)
        if match is not None:
            matches[column] = match
    has_time = _detect_time(table, matches, ", ".join(movable_names))
    joint_names = tuple(dict.fromkeys(match.joint_name for match in matches.values()))
    points = table.parse_points(joint_names, has_time)
    used_column_count = len(joint_names)
    used_quantities = "positions"
    if points.velocity is not None:
        used_column_count *= 2
        used_quantities = "positions and velocities"
    if len(matches) > used_column_count:
        return points.add_notes(f"Only the table's {used_quantities} are used.")
    return points


def _read_ordered_joints(table: _Table, joint_names: tuple[str, ...]) -> JointPoints:
    """Read a table without headings, or with headings such as `q1`."""
    columns = table.list_unknown_columns()
    has_time = table.has_time_heading or len(columns) != len(joint_names)
    if has_time and not table.has_time_heading:
        columns = columns[1:]
    foreign_columns = [
        column for column in columns if not _is_generic_joint(table.headings.get(column, Heading()))
    ]
    if foreign_columns:
        raise BpeError(
            f"column {table.format_columns(foreign_columns)} is none of the joints "
            f"{', '.join(joint_names)}"
        )
    points = table.parse_points(joint_names, has_time)
    if not has_time and not table.headings and (np.diff(points.position[:, 0]) > 0).all():
        raise BpeError(
            f"its first column may be the time or {joint_names[0]}; add a row of headings"
        )
    return points


def _is_generic_joint(heading: Heading) -> bool:
    known_tokens = GENERIC_JOINT_TOKENS | ALL_UNITS.keys()
    return all(token in known_tokens or token.isdigit() for token in heading.tokens)


def _match_pose_component(heading: Heading) -> str | None:
    """Return the name of the coordinate that a heading such as `pose.orientation.x` denotes."""
    tokens = set(heading.tokens) - POSE_TOKENS - QUATERNION_TOKENS - ALL_UNITS.keys()
    if len(tokens) != 1:
        return None
    name = tokens.pop()
    name = POSE_ALIASES.get(name, name)
    if name in POSITION_NAMES and not QUATERNION_TOKENS.isdisjoint(heading.tokens):
        return f"q{name}"
    return name if name in (*POSITION_NAMES, *QUATERNION_NAMES, *EULER_NAMES) else None


def _read_poses(table: _Table) -> ToolPoints:
    names_by_column = {}
    for column, heading in table.headings.items():
        name = _match_pose_component(heading)
        if name is not None:
            names_by_column[column] = name
    expected_names = "x, y, z, and optionally qx, qy, qz, qw or roll, pitch, yaw"
    has_time = _detect_time(table, names_by_column, expected_names)
    for orientation_names in ((), QUATERNION_NAMES, EULER_NAMES):
        names = (*POSITION_NAMES, *orientation_names)
        if sorted(names) == sorted(names_by_column.values()):
            break
    else:
        raise BpeError(f"it has {', '.join(names_by_column.values())}, but needs {expected_names}")
    points = table.rename_columns(names_by_column).parse_points(names, has_time)
    orientation = points.position[:, len(POSITION_NAMES) :]
    if orientation_names == EULER_NAMES:
        orientation = _convert_euler_angles(orientation)
    return ToolPoints(
        time=points.time,
        position=points.position[:, : len(POSITION_NAMES)],
        quaternion=orientation if orientation_names else None,
        notes=points.notes,
    )


def _convert_euler_angles(angles: Array) -> Array:
    """Return the quaternions of (points, 3) rotations about the fixed x, y and z axes."""
    if abs(angles).max() > MAX_EULER_ANGLE_RAD:
        raise BpeError(
            f"it has an angle of {abs(angles).max():g} rad; "
            "if that is in degrees, end the headings roll, pitch and yaw with (deg)"
        )
    return Rotation.from_euler("xyz", angles).as_quat()
