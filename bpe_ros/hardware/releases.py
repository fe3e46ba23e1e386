"""Schedules the release of each held object, and cancels a release that must not happen."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from bpe_ros.core.faults import Fault
from bpe_ros.core.safety import Clock


class Gripper(Protocol):
    """Holds the objects that have a `release` time."""

    def release_object(self, name: str, time: float) -> None:
        """Release an object at the robot's time `time`, in seconds."""

    def cancel_release(self, name: str) -> None:
        """Keep holding an object whose release is still pending."""

    def check_connection(self) -> Fault | None:
        """Return a fault if the release of any object would not be received."""


class ReleaseSchedule:
    """Announces each release only shortly before it is due.

    A gripper that cannot cancel therefore keeps its object if the robot stops before then.

    Args:
        offsets: the seconds from an episode's start to each object's release.
        lead_time: the minimum seconds between an announcement and its release.
        robot_clock: returns the robot's time.
    """

    def __init__(
        self, gripper: Gripper, offsets: Mapping[str, float], lead_time: float, robot_clock: Clock
    ) -> None:
        self._gripper = gripper
        self._offsets = offsets
        self._lead_time = lead_time
        self._robot_clock = robot_clock
        self._unannounced_times: dict[str, float] = {}
        self._announced_times: dict[str, float] = {}

    def start_episode(self, start_time: float) -> None:
        """Schedule the releases of an episode that starts at the robot's time `start_time`."""
        self._unannounced_times = {
            name: start_time + offset for name, offset in self._offsets.items()
        }

    def announce_due_releases(self, poll_period: float) -> None:
        """Announce each release that cannot wait for the next call, in `poll_period` seconds."""
        horizon = self._robot_clock() + self._lead_time + poll_period
        for name, time in list(self._unannounced_times.items()):
            if time <= horizon:
                self._announced_times[name] = self._unannounced_times.pop(name)
                self._gripper.release_object(name, time)

    @contextmanager
    def cancel_on_exit(self) -> Iterator[None]:
        """Cancel all pending releases when the block exits."""
        try:
            yield
        finally:
            for name, time in self._announced_times.items():
                if time > self._robot_clock():
                    self._gripper.cancel_release(name)
            self._unannounced_times.clear()
            self._announced_times.clear()
