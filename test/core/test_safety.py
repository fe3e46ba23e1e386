"""The safety latch and the heartbeat watchdog."""

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.safety import STOP_SERVICE_FAULT, SafetyLatch, Watchdog

COLLISION_FAULT = Fault(FaultCode.COLLISION, "a collides with b")


def test_latch_keeps_first_fault_until_armed():
    latch = SafetyLatch(is_armed=True)
    assert latch.trip(COLLISION_FAULT)
    assert not latch.trip(STOP_SERVICE_FAULT)
    assert (latch.is_armed, latch.stop_count, latch.active_fault) == (False, 1, COLLISION_FAULT)
    latch.arm()
    assert (latch.is_armed, latch.active_fault, latch.last_fault) == (True, None, COLLISION_FAULT)


def test_latch_that_was_never_armed_counts_no_stop():
    latch = SafetyLatch(is_armed=False)
    assert not latch.trip(STOP_SERVICE_FAULT)
    assert (latch.stop_count, latch.active_fault) == (0, None)
    assert not latch.accepts_request(0)


def test_latch_rejects_request_from_before_stop():
    latch = SafetyLatch(is_armed=True)
    assert latch.accepts_request(0)
    latch.trip(STOP_SERVICE_FAULT)
    assert not latch.accepts_request(1)
    latch.arm()
    assert not latch.accepts_request(0)
    assert latch.accepts_request(1)


def test_watchdog_expires_only_after_timeout():
    watchdog = Watchdog(0.5, clock=lambda: 10.0)
    assert watchdog.has_expired()
    watchdog.feed()
    assert watchdog.check_heartbeat("runner") is None
    assert not watchdog.has_expired(now=10.5)
    assert watchdog.check_heartbeat("runner", now=10.51).code is FaultCode.HEARTBEAT_TIMEOUT
    watchdog.expire()
    assert watchdog.has_expired()
