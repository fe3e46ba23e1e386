"""Joint time series, as read from a table or a bag."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError

MAX_LISTED_NAME_COUNT = 20  # in an error message


@dataclass(frozen=True, eq=False)
class JointStateMessage:
    """The fields of a `sensor_msgs/JointState`, with the stamp in seconds."""

    stamp: float
    names: Sequence[str]
    position: Sequence[float]
    velocity: Sequence[float]
    effort: Sequence[float]


@dataclass(frozen=True, eq=False)
class JointSeries:
    """The joint signals in one file.

    Attributes:
        time: (rows,) the time of each row, in s.
        position, velocity, command, effort: (rows, joints) the signals in SI units, with NaN where
            a value is missing.
        line_numbers: the line number of each row in a table, or empty for a series of messages.
        repairs: a message for the user about each kind of input that was skipped or repaired.
    """

    time: Array
    position: Array
    velocity: Array
    command: Array
    effort: Array
    line_numbers: Sequence[int] = ()
    repairs: tuple[str, ...] = ()

    def add_repairs(self, *repairs: str) -> Self:
        """Return a copy that also reports `repairs`."""
        return replace(self, repairs=(*self.repairs, *repairs))

    def format_location(self, row_index: int | np.intp) -> str:
        """Return the location of a row in the file, such as `on line 7`."""
        if self.line_numbers:
            return f"on line {self.line_numbers[int(row_index)]}"
        return f"after {self.time[row_index] - self.time[0]:.3f} s"


def tabulate_messages(
    messages: Iterable[JointStateMessage], joint_names: Sequence[str]
) -> JointSeries:
    """Return one row for each message that has any of `joint_names`, with NaN for absent joints.

    Raises:
        BpeError: if a joint is in no message.
    """
    joint_indices = {name: index for index, name in enumerate(joint_names)}
    recorded_names: dict[str, None] = {}
    stamps = []
    rows = []
    for message in messages:
        recorded_names.update(dict.fromkeys(message.names))
        if not joint_indices.keys().isdisjoint(message.names):
            stamps.append(message.stamp)
            rows.append(_select_joint_values(message, joint_indices))

    missing_names = [name for name in joint_names if name not in recorded_names]
    if missing_names:
        listed_names = list(recorded_names)[:MAX_LISTED_NAME_COUNT]
        raise BpeError(
            f"the joint states lack {', '.join(missing_names)}; they have {', '.join(listed_names)}"
        )
    position, velocity, effort = np.stack(rows, axis=1)
    return JointSeries(
        time=np.array(stamps),
        position=position,
        velocity=velocity,
        command=np.full_like(position, np.nan),
        effort=effort,
    )


def _select_joint_values(message: JointStateMessage, joint_indices: dict[str, int]) -> Array:
    """Return the (3, joints) positions, velocities and efforts in `message`."""
    fields = (message.position, message.velocity, message.effort)
    selected_values = np.full((len(fields), len(joint_indices)), np.nan)
    for field_index, field_values in enumerate(fields):
        if len(field_values) != len(message.names):
            continue  # each field is optional, and `repair_rows` reports missing positions
        for name, value in zip(message.names, field_values, strict=True):
            if name in joint_indices:
                selected_values[field_index, joint_indices[name]] = value
    return selected_values
