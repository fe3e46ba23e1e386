"""The motion that a robot is to follow."""

from dataclasses import dataclass

from bpe_ros.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Reference:
    """A motion from rest at the robot's home to rest, which passes the safety monitor's check.

    Attributes:
        position: (steps + 1, driven) the joint positions at each control period, in rad or m.
        tool_link: the setting `tool`, if it is set.
        notes: a sentence for the user about each change to the file's contents or timing.
    """

    position: Array
    tool_link: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def step_count(self) -> int:
        return len(self.position) - 1
