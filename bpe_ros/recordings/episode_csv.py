"""The CSV file of one episode, whose columns come from the task's signal sources."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    Trajectory,
)
from bpe_ros.recordings.reader import read_series
from bpe_ros.robot.model import RobotModel
from bpe_ros.signals.base import SignalSource

FORMULA_PREFIXES = ("=", "+", "-", "@")  # a spreadsheet evaluates such a cell as a formula


def format_csv(
    headings: Sequence[str], rows: Iterable[Sequence[float]], digit_count: int = 10
) -> str:
    """Return CSV text with `digit_count` significant digits, and an empty cell for each NaN."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow([_escape_formula(heading) for heading in headings])
    for row in rows:
        writer.writerow(["" if np.isnan(value) else f"{value:.{digit_count}g}" for value in row])
    return buffer.getvalue()


def format_episode_csv(trajectory: Trajectory, sources: Iterable[SignalSource]) -> str:
    """Return one row for each time of one episode, with the columns of each of `sources`.

    A row has the state at its time, and the command and the effort from then until the next row.
    """
    columns = {"time": trajectory.time}
    for source in sources:
        columns |= source.format_columns(trajectory)
    return format_csv(list(columns), np.column_stack(list(columns.values())).tolist())


def read_episode_csv(path: Path, model: RobotModel, sources: Iterable[SignalSource]) -> Trajectory:
    """Read a file that `format_episode_csv` wrote. A signal without columns is omitted.

    Raises:
        BpeError: if the joint series cannot be read, as when the file has only one row.
    """
    series = read_series(path, model.joint_names)
    signals = {
        JOINT_POSITION: series.position,
        JOINT_VELOCITY: series.velocity,
        COMMAND: series.command[:-1, : model.driven_count],
        JOINT_EFFORT: series.effort[:-1, : model.driven_count],
    }
    for source in sources:
        if JOINT_POSITION not in source.signal_names:
            signals.update(source.parse_columns(_read_source_columns(path, source)))
    return Trajectory(joint_names=model.joint_names, time=series.time, signals=signals)


def _read_source_columns(path: Path, source: SignalSource) -> dict[str, Array]:
    """Return each (rows,) column of `source` that the file contains, by name."""
    headings, *rows = csv.reader(path.read_text("utf-8").splitlines())
    column_indices = {heading: index for index, heading in enumerate(headings)}
    columns = {}
    for column_names in source.column_names.values():
        for name in column_names:
            index = column_indices.get(_escape_formula(name))
            if index is not None:
                columns[name] = np.array([_parse_cell(row, index) for row in rows])
    return columns


def _parse_cell(row: Sequence[str], index: int) -> float:
    if index < len(row) and row[index]:
        return float(row[index])
    return np.nan


def _escape_formula(heading: str) -> str:
    if heading.startswith(FORMULA_PREFIXES):
        return f"'{heading}"
    return heading
