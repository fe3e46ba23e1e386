"""Reads a text table of time and joints, as written by hand, by a spreadsheet or by a ROS tool."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.cells import (
    MISSING_VALUES,
    NUMBER_PATTERN,
    TextRow,
    split_rows,
)
from bpe_ros.recordings.clocks import convert_receive_times
from bpe_ros.recordings.columns import ColumnLayout, Headings, assign_columns
from bpe_ros.recordings.headings import (
    ALL_UNITS,
    POSITION_UNITS,
    QUANTITY_KEYWORDS,
    TIME_UNITS,
    Heading,
    has_joint_name,
    is_unit_row,
    parse_heading,
)
from bpe_ros.recordings.repair import RepairConfig, repair_rows
from bpe_ros.recordings.series import (
    JointSeries,
    JointStateMessage,
    tabulate_messages,
)

MAX_TABLE_BYTES = 64 * 2**20
MAX_TIME_S = 1e17  # a larger time is in nanoseconds since 1970
ECHO_DETECTION_ROW_COUNT = 20  # the leading rows that are searched for joint names
ROS1_ECHO_HEADING = "%time"
ROS1_ECHO_RECEIVE_TIME_COLUMN = 0
ROS1_ECHO_STAMP_COLUMN = 2
ROS1_ECHO_NAME_COLUMN = 4  # after the receive time, seq, stamp and frame_id
ROS2_ECHO_NAME_COLUMN = 3  # after sec, nanosec and frame_id


def read_table(path: Path, joint_names: Sequence[str], config: RepairConfig) -> JointSeries:
    """Return the repaired series of `joint_names` in the text table at `path`."""
    text = read_table_text(path)
    header_rows, data_rows = split_table(text)
    repairs = []
    if not text.endswith("\n") and _is_last_row_truncated(data_rows, config):
        line_number = data_rows.pop().line_number
        repairs.append(f"Skipped the last row, on line {line_number}, which is truncated.")
    series = parse_table(header_rows, data_rows, joint_names, config)
    return repair_rows(series.add_repairs(*repairs), joint_names, config)


def read_table_text(path: Path) -> str:
    """Return the text of a table, or raise `BpeError` if it exceeds `MAX_TABLE_BYTES`."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise BpeError(f"the file exceeds the limit of {MAX_TABLE_BYTES // 2**20} MiB")
    return path.read_text("utf-8-sig", errors="replace")


def split_table(text: str) -> tuple[list[TextRow], list[TextRow]]:
    """Return the rows that precede the data, and the two or more rows of data."""
    rows = split_rows(text)
    header_rows = list(itertools.takewhile(lambda row: not row.is_data, rows))
    data_rows = [row for row in rows[len(header_rows) :] if not row.is_comment]
    if len(data_rows) < 2:
        raise BpeError("the file needs two or more rows of time and joint positions, as UTF-8 text")
    return header_rows, data_rows


def parse_table(
    header_rows: list[TextRow],
    data_rows: list[TextRow],
    joint_names: Sequence[str],
    config: RepairConfig,
) -> JointSeries:
    """Return the series of `joint_names` in the result of `split_table`, before any repair."""
    if is_topic_echo(data_rows, joint_names):
        is_ros1 = bool(header_rows) and header_rows[0].cells[0] == ROS1_ECHO_HEADING
        messages = (_parse_echoed_message(row, is_ros1) for row in data_rows)
        return tabulate_messages(messages, joint_names)
    return _parse_columns(header_rows, data_rows, joint_names, config)


def _is_last_row_truncated(rows: list[TextRow], config: RepairConfig) -> bool:
    """Return whether the last row has fewer cells, or a shorter last cell, than the rows above."""
    if len(rows) < config.min_row_count:
        return False
    if rows[-1].cells[-1].endswith(("-", "e")):  # an incomplete number
        return True
    sizes = [(len(row.cells), len(row.cells[-1])) for row in rows[-config.min_row_count :]]
    return sizes[-1] < min(sizes[:-1])


def is_topic_echo(rows: list[TextRow], joint_names: Sequence[str]) -> bool:
    """Return whether the data `rows` are `JointState` messages, which contain joint names."""
    leading_rows = rows[:ECHO_DETECTION_ROW_COUNT]
    return any(not set(joint_names).isdisjoint(row.cells) for row in leading_rows)


def _parse_echoed_message(row: TextRow, is_ros1: bool) -> JointStateMessage:
    """Parse a `JointState` in the output of `ros2 topic echo --csv` or of `rostopic echo -p`."""
    if is_ros1:
        name_column = ROS1_ECHO_NAME_COLUMN
        nanoseconds = row.parse_number(ROS1_ECHO_STAMP_COLUMN)
        if nanoseconds == 0:  # the message has no stamp, so use the receive time
            nanoseconds = row.parse_number(ROS1_ECHO_RECEIVE_TIME_COLUMN)
        stamp = nanoseconds / 1e9
    else:
        name_column = ROS2_ECHO_NAME_COLUMN
        stamp = row.parse_number(0) + row.parse_number(1) / 1e9  # sec and nanosec
    names = list(itertools.takewhile(_is_name, row.cells[name_column:]))
    joint_count = len(names)
    value_columns = range(name_column + joint_count, len(row.cells))
    numbers = [row.parse_number(column, is_optional=True) for column in value_columns]
    return JointStateMessage(
        stamp=stamp,
        names=names,
        position=numbers[:joint_count],
        velocity=numbers[joint_count : 2 * joint_count],
        effort=numbers[2 * joint_count : 3 * joint_count],
    )


def _is_name(cell: str) -> bool:
    return not NUMBER_PATTERN.fullmatch(cell) and cell.lower() not in MISSING_VALUES


class _ColumnParser:
    """Converts columns to (rows,) arrays in SI units."""

    def __init__(self, rows: list[TextRow], headings: Headings, layout: ColumnLayout) -> None:
        self._rows = rows
        self._headings = headings
        columns = [*layout.time_columns, *layout.joint_columns.values()]
        cells = (row.cells[index] for row in rows for index in columns if index < len(row.cells))
        self._has_decimal_comma = not any("." in cell for cell in cells)

    def parse_column(self, column: int, units: Mapping[str, float], is_optional: bool) -> Array:
        unit = self._headings.get(column, Heading()).unit
        if unit and unit not in units:
            raise BpeError(
                f"the unit {unit} of column {column + 1} is not one of {', '.join(units)}"
            )
        has_decimal_comma = self._has_decimal_comma
        numbers = [row.parse_number(column, has_decimal_comma, is_optional) for row in self._rows]
        return units.get(unit, 1.0) * np.array(numbers)

    def parse_time(self, columns: Sequence[int], is_optional: bool) -> Array:
        terms = [self.parse_column(column, TIME_UNITS, is_optional) for column in columns]
        time = np.sum(terms, axis=0)
        return np.where(time > MAX_TIME_S, time / 1e9, time)


def _parse_columns(
    header_rows: list[TextRow],
    data_rows: list[TextRow],
    joint_names: Sequence[str],
    config: RepairConfig,
) -> JointSeries:
    """Return one row for each of `data_rows`, with NaN for missing values."""
    data_columns = find_data_columns(data_rows)
    headings = parse_headings(header_rows, len(data_columns), joint_names)
    layout = assign_columns(headings, data_columns, joint_names)
    column_count = max(len(data_rows[0].cells), len(headings))
    for row in data_rows:
        if any(row.cells[column_count:]):
            raise BpeError(f"line {row.line_number} has more cells than the lines above it")

    parser = _ColumnParser(data_rows, headings, layout)
    is_repairable = len(data_rows) >= config.min_row_count
    shape = (len(data_rows), len(joint_names))
    signals_by_quantity = {quantity: np.full(shape, np.nan) for quantity in QUANTITY_KEYWORDS}
    for (joint_name, quantity), column in layout.joint_columns.items():
        if quantity == "position":
            column_values = parser.parse_column(column, POSITION_UNITS, is_optional=is_repairable)
        else:
            column_values = parser.parse_column(column, ALL_UNITS, is_optional=True)
        signals_by_quantity[quantity][:, joint_names.index(joint_name)] = column_values

    time = parser.parse_time(layout.time_columns, is_optional=is_repairable)
    for signal in signals_by_quantity.values():
        signal[np.isnan(time)] = np.nan
    if layout.stamp_columns and layout.time_columns[0] not in layout.stamp_columns:
        stamp = parser.parse_time(layout.stamp_columns, is_optional=True)
        time = _convert_to_stamp_clock(time, stamp)
    return JointSeries(
        time=time,
        position=signals_by_quantity["position"],
        velocity=signals_by_quantity["velocity"],
        command=signals_by_quantity["command"],
        effort=signals_by_quantity["effort"],
        line_numbers=[row.line_number for row in data_rows],
    )


def find_data_columns(rows: list[TextRow]) -> list[int]:
    """Return the columns that have a cell in the first row, or a number in the second."""
    numeric_columns = {
        column for column, cell in enumerate(rows[1].cells) if NUMBER_PATTERN.fullmatch(cell)
    }
    return [
        column for column, cell in enumerate(rows[0].cells) if cell or column in numeric_columns
    ]


def parse_headings(
    header_rows: list[TextRow], data_column_count: int, joint_names: Sequence[str]
) -> Headings:
    """Parse the last row that names a joint, or else the last row that is not a title or units."""
    min_cell_count = min(data_column_count, 2)  # a title has only one cell
    candidates = [row.cells for row in header_rows if sum(map(bool, row.cells)) >= min_cell_count]
    if not candidates:
        return {}
    unit_cells = {}
    if len(candidates) > 1 and is_unit_row(candidates[-1]):
        unit_cells = dict(enumerate(candidates.pop()))
    named_candidates = [cells for cells in candidates if has_joint_name(cells, joint_names)]
    heading_cells = named_candidates[-1] if named_candidates else candidates[-1]
    return {
        column: parse_heading(cell, unit_cells.get(column, ""))
        for column, cell in enumerate(heading_cells)
    }


def _convert_to_stamp_clock(receive_time: Array, stamp: Array) -> Array:
    """Return each row's stamp. A row of another topic gets its receive time on the stamp clock."""
    is_stamped = np.isfinite(stamp + receive_time)
    if len(np.unique(stamp[is_stamped])) < 2:
        return receive_time  # the driver does not stamp its messages
    time = stamp.copy()
    is_other_topic = np.isnan(stamp) & np.isfinite(receive_time)
    if is_other_topic.any():
        time[is_other_topic] = convert_receive_times(
            receive_time[is_other_topic], receive_time[is_stamped], stamp[is_stamped]
        )
    return time
