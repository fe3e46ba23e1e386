"""Reads a serialized `trajectory_msgs/JointTrajectory` directly into arrays.

rclpy creates six objects for each point. For a long trajectory that would stall the simulated robot
for longer than the timeout on its joint states.
"""

import struct
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.joint_trajectory import JointTrajectory
from bpe_ros.ros.serialization.commands import TrajectoryCommand

LITTLE_ENDIAN_CDR = b"\x00\x01"
ENCAPSULATION_SIZE = 4  # the bytes that precede the data, from whose end alignment is counted
SEQUENCE_NAMES = ("positions", "velocities", "accelerations", "effort")


@dataclass(frozen=True)
class _Sequence:
    """The byte offsets of a sequence's length and of its first double, and that length."""

    length_offset: int
    data_offset: int
    length: int


class _CdrReader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.offset = 0

    def read_integer(self) -> int:
        self.offset += -self.offset % 4
        (value,) = struct.unpack_from("<i", self.data, self.offset)
        self.offset += 4
        return int(value)

    def read_seconds(self) -> float:
        seconds = self.read_integer()
        return seconds + 1e-9 * self.read_integer()

    def read_string(self) -> str:
        size = self.read_integer()
        self.offset += size
        return self.data[self.offset - size : self.offset - 1].decode()  # without the final NUL

    def skip_sequence(self) -> _Sequence:
        length = self.read_integer()
        length_offset = self.offset - 4
        if length:
            self.offset += -self.offset % 8
        sequence = _Sequence(length_offset, self.offset, length)
        self.offset += 8 * length
        return sequence


def decode_trajectory_bytes(serialized_message: bytes) -> TrajectoryCommand:
    """Return the command of a message with two or more points, which all have the same fields.

    Missing velocities are decoded as zeros.

    Raises:
        BpeError: for any other message.
    """
    if not serialized_message.startswith(LITTLE_ENDIAN_CDR):
        raise BpeError("the trajectory is not serialized as little-endian CDR")
    reader = _CdrReader(serialized_message[ENCAPSULATION_SIZE:])
    start_time = reader.read_seconds()
    reader.read_string()  # the frame
    joint_names = [reader.read_string() for _ in range(reader.read_integer())]
    point_count = reader.read_integer()
    # The first point's padding depends on the header. All other points have the same padding.
    first_row = _read_points(reader, 1, len(joint_names))
    rows = np.vstack([first_row, _read_points(reader, point_count - 1, len(joint_names))])
    position, velocity = np.split(rows[:, 1:], 2, axis=1)
    return TrajectoryCommand(
        joint_names, JointTrajectory(rows[:, 0], position, velocity), start_time
    )


def _read_points(reader: _CdrReader, point_count: int, joint_count: int) -> Array:
    """Return rows of the time, positions and velocities. `reader` advances by one point."""
    start_offset = reader.offset
    sequences = [reader.skip_sequence() for _ in SEQUENCE_NAMES]
    reader.read_seconds()
    point_size = reader.offset - start_offset

    def view_columns(offset: int, dtype: str, column_count: int) -> Array:
        strides = (point_size, np.dtype(dtype).itemsize)
        return np.ndarray((point_count, column_count), dtype, reader.data, offset, strides)

    is_uniform = start_offset + point_count * point_size <= len(reader.data) and all(
        (view_columns(sequence.length_offset, "<i4", 1) == sequence.length).all()
        for sequence in sequences
    )
    positions, velocities, *_ = sequences
    has_valid_lengths = positions.length == joint_count and velocities.length in (0, joint_count)
    if not is_uniform or not has_valid_lengths:
        raise BpeError(
            f"every point of a long trajectory must have {joint_count} positions, and the same "
            "other fields"
        )
    velocity = np.zeros((point_count, joint_count))
    if velocities.length:
        velocity = view_columns(velocities.data_offset, "<f8", joint_count)
    seconds, nanoseconds = view_columns(reader.offset - 8, "<i4", 2).T
    position = view_columns(positions.data_offset, "<f8", joint_count)
    return np.column_stack([seconds + 1e-9 * nanoseconds, position, velocity])
