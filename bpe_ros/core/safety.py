"""The latch and the heartbeat watchdog that the guard and the keeper share."""

import math
import time
from collections.abc import Callable

from bpe_ros.core.faults import Fault, FaultCode

Clock = Callable[[], float]
"""Returns the time in seconds."""

STOP_SERVICE_FAULT = Fault(FaultCode.STOP_REQUESTED, "the stop service was called")


class SafetyLatch:
    """Enables commands while it is armed. A fault disarms it until `arm` is called."""

    def __init__(self, is_armed: bool) -> None:
        self._is_armed = is_armed
        self._stop_count = 0
        self._last_fault: Fault | None = None

    @property
    def is_armed(self) -> bool:
        return self._is_armed

    @property
    def stop_count(self) -> int:
        """The number of stops. Requests include it, so that a stop invalidates earlier requests."""
        return self._stop_count

    @property
    def last_fault(self) -> Fault | None:
        """The cause of the last stop, even if the latch has been armed again."""
        return self._last_fault

    @property
    def active_fault(self) -> Fault | None:
        """The cause of the last stop, or None if the latch is armed or has never tripped."""
        return None if self._is_armed else self._last_fault

    def arm(self) -> None:
        self._is_armed = True

    def trip(self, fault: Fault) -> bool:
        """Disarm because of `fault`, and return whether that is a new stop.

        A latch that is already disarmed keeps its first fault and its stop count.
        """
        if not self._is_armed:
            return False
        self._is_armed = False
        self._stop_count += 1
        self._last_fault = fault
        return True

    def accepts_request(self, stop_count: int) -> bool:
        """Return whether a request that was made after `stop_count` stops may be executed."""
        return self._is_armed and stop_count == self._stop_count


class Watchdog:
    """A timer that expires `timeout_s` seconds after the last heartbeat. It starts expired.

    The optional argument `now` lets a caller base several decisions on one reading of `clock`.

    Attributes:
        last_feed_time: the `clock` time of the last heartbeat, in s.
    """

    def __init__(self, timeout_s: float, clock: Clock = time.monotonic) -> None:
        self.timeout_s = timeout_s
        self.last_feed_time = -math.inf
        self._clock = clock

    def feed(self, now: float | None = None) -> None:
        """Record a heartbeat."""
        self.last_feed_time = self._clock() if now is None else now

    def expire(self) -> None:
        """Discard the last heartbeat, so that the watchdog is expired until the next one."""
        self.last_feed_time = -math.inf

    def has_expired(self, now: float | None = None) -> bool:
        if now is None:
            now = self._clock()
        return now - self.last_feed_time > self.timeout_s

    def check_heartbeat(self, sender: str, now: float | None = None) -> Fault | None:
        """Return a fault that names the process `sender` if the watchdog has expired."""
        if not self.has_expired(now):
            return None
        message = f"the {sender} died or is unresponsive: no heartbeat for {self.timeout_s:g} s"
        return Fault(FaultCode.HEARTBEAT_TIMEOUT, message)
