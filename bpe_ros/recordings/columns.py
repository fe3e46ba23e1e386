"""Assigns the columns of a table to the time and to the quantities of each joint."""

import reprlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.headings import (
    NANOSECOND_UNITS,
    TIME_UNITS,
    Heading,
    JointMatch,
    match_joint,
)

Headings = Mapping[int, Heading]
"""Headings by column index. A column may have no heading."""

JointColumns = dict[tuple[str, str], int]
"""Column indices by joint name and quantity."""


@dataclass(frozen=True)
class ColumnLayout:
    """The indices of the columns that are read.

    Attributes:
        time_columns: the columns whose sum is the time, such as seconds and nanoseconds.
        stamp_columns: the columns whose sum is the `header.stamp` of the first joint's topic, if
            any.
        joint_columns: the column of each joint and quantity, including the position of every joint.
    """

    time_columns: list[int]
    stamp_columns: list[int]
    joint_columns: JointColumns


def assign_columns(
    headings: Headings, data_columns: Sequence[int], joint_names: Sequence[str]
) -> ColumnLayout:
    """Assign columns by the joint names in `headings`, or by order if no heading names a joint.

    Args:
        data_columns: the indices of the columns that are not empty.

    Raises:
        BpeError: if the time or the position of a joint is missing or ambiguous.
    """
    matches = {}
    for column, heading in headings.items():
        match = match_joint(heading.tokens, joint_names)
        if match is not None:
            matches[column] = match
    unmatched_columns = [column for column in data_columns if column not in matches]
    clock_columns = [
        column for column in unmatched_columns if column in headings and headings[column].is_time
    ]

    # An empty heading marks a row index only if the table has enough other columns.
    required_column_count = 1 if matches else 1 + len(joint_names)
    if clock_columns or len(unmatched_columns) > required_column_count:
        unmatched_columns = [
            column
            for column in unmatched_columns
            if column not in headings or not headings[column].is_row_index
        ]

    if clock_columns:
        time_columns = _select_time_columns(headings, clock_columns)
    elif not unmatched_columns or (matches and len(unmatched_columns) > 1):
        raise BpeError("the table has no time column; give one the heading `time`")
    else:
        time_columns = unmatched_columns[:1]

    if matches:
        joint_columns = _assign_by_name(matches, joint_names)
    else:
        excluded_columns = time_columns + clock_columns
        position_columns = [
            column for column in unmatched_columns if column not in excluded_columns
        ]
        joint_columns = _assign_by_order(headings, position_columns, joint_names)
    return ColumnLayout(
        time_columns=time_columns,
        stamp_columns=_find_stamp_columns(headings, joint_columns[joint_names[0], "position"]),
        joint_columns=joint_columns,
    )


def _select_time_columns(headings: Headings, clock_columns: Sequence[int]) -> list[int]:
    """Return the first clock column, and also the next column if that column holds nanoseconds."""
    column = clock_columns[0]
    unit = headings[column].unit
    has_coarser_unit = unit in TIME_UNITS and unit not in NANOSECOND_UNITS
    next_column = column + 1
    has_nanoseconds = (
        next_column in clock_columns and headings[next_column].unit in NANOSECOND_UNITS
    )
    if has_coarser_unit and has_nanoseconds:
        return [column, next_column]
    return [column]


def _assign_by_name(matches: Mapping[int, JointMatch], joint_names: Sequence[str]) -> JointColumns:
    """Assign each joint and quantity to the column whose heading names them.

    An ambiguous heading is used only if its joint and quantity have no other column.
    """
    candidates: dict[tuple[str, str], list[int]] = defaultdict(list)
    for column, match in matches.items():
        candidates[match.joint_name, match.quantity].append(column)
    for key, columns in candidates.items():
        unambiguous_columns = [column for column in columns if not matches[column].is_ambiguous]
        if unambiguous_columns:
            candidates[key] = unambiguous_columns
    for joint_name in joint_names:
        column_count = len(candidates.get((joint_name, "position"), []))
        if column_count != 1:
            raise BpeError(f"the table has {column_count} position columns for {joint_name}")
    return {key: min(columns) for key, columns in candidates.items()}


def _assign_by_order(
    headings: Headings, columns: Sequence[int], joint_names: Sequence[str]
) -> JointColumns:
    """Assign `columns` to the positions of `joint_names`, in order.

    Numbered headings, such as `q2, q1`, override the order of the columns.
    """
    if len(columns) != len(joint_names):
        raise BpeError(
            f"the table has {len(columns)} columns besides time, for {len(joint_names)} joints; "
            f"use the joint names as headings: {reprlib.repr(list(joint_names))}"
        )
    column_tokens = [headings.get(column, Heading()).tokens for column in columns]
    has_numbers = all(len(tokens) > 1 and tokens[1].isdigit() for tokens in column_tokens)
    if has_numbers and len({tokens[0] for tokens in column_tokens}) == 1:
        columns = sorted(columns, key=lambda column: int(headings[column].tokens[1]))
    return {(name, "position"): column for name, column in zip(joint_names, columns, strict=True)}


def _find_stamp_columns(headings: Headings, position_column: int) -> list[int]:
    position_tokens = headings.get(position_column, Heading()).tokens
    stamp_columns = []
    for column, heading in headings.items():
        if "header" in heading.tokens and "stamp" in heading.tokens:
            topic_tokens = heading.tokens[: heading.tokens.index("header")]
            if position_tokens[: len(topic_tokens)] == topic_tokens:
                stamp_columns.append(column)
    return stamp_columns
