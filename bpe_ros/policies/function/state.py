"""The first argument of a user's policy function."""

from typing import Any

from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY, Signals
from bpe_ros.signals.observation import get_signal


class State:
    """The time, the signals and the memory of one episode in one control period.

    Every access to a signal returns a new array, so the function may change that array.
    """

    __slots__ = ("_memory", "_signals", "_time")

    def __init__(self, time: float, signals: Signals, memory: dict[Any, Any]) -> None:
        self._time = time
        self._signals = signals
        self._memory = memory

    @property
    def time(self) -> float:
        """Seconds since the start of the episode."""
        return self._time

    @property
    def position(self) -> Array:
        """(joints,) the positions in rad or m of the driven joints, and then the passive joints."""
        return self[JOINT_POSITION]

    @property
    def velocity(self) -> Array:
        """(joints,) the joint velocities, in rad/s or m/s."""
        return self[JOINT_VELOCITY]

    @property
    def memory(self) -> dict[Any, Any]:
        """A dict that persists between calls, and is empty at the start of each episode."""
        return self._memory

    def __getitem__(self, name: str) -> Array:
        """Return the (size,) signal `name`, or raise a `BpeError` that lists the signals."""
        return get_signal(self._signals, name).copy()
