"""The contents of a trajectory file, before any interpolation."""

from dataclasses import dataclass, replace
from typing import Self

from bpe_ros.core.arrays import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Points:
    """Two or more points, in SI units.

    Attributes:
        time: (points,) the strictly increasing times in s, or None if the file has no times.
        position: (points, coordinates) the finite positions.
        velocity, acceleration: (points, coordinates) the derivatives, if the file has them.
        is_recording: whether the points are logged states, with idle time around them.
        notes: a sentence for the user about each kind of input that was skipped or repaired.
    """

    time: Array | None
    position: Array
    velocity: Array | None = None
    acceleration: Array | None = None
    is_recording: bool = False
    notes: tuple[str, ...] = ()

    def add_notes(self, *notes: str) -> Self:
        """Return a copy that also reports `notes`."""
        return replace(self, notes=(*self.notes, *notes))


@dataclass(frozen=True, eq=False, kw_only=True)
class JointPoints(Points):
    """Points whose coordinates are the joints `joint_names`.

    Attributes:
        may_wrap: whether the source is a log, which may wrap angles to one turn.
    """

    joint_names: tuple[str, ...]
    may_wrap: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class ToolPoints(Points):
    """Points whose coordinates are the tool's x, y and z.

    Attributes:
        quaternion: (points, 4) the orientations as x, y, z, w, if the file has them.
        frame_id: the name of the frame of the poses, or "" for the root link's frame.
    """

    quaternion: Array | None = None
    frame_id: str = ""


@dataclass(frozen=True)
class ReadRequest:
    """What a reader must know about the robot.

    Attributes:
        movable_names: every movable joint of the URDF.
        driven_names: the joints of a table without headings, and those to read from joint states.
        has_tool: whether the setting `tool` is set, so that a Cartesian path can be followed.
    """

    movable_names: tuple[str, ...]
    driven_names: tuple[str, ...]
    has_tool: bool
