"""The keeper's decisions: when tuned parameters may be set, and when they must be restored."""

import time
from collections.abc import Callable, Iterable, Mapping

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.safety import Clock, SafetyLatch, Watchdog
from bpe_ros.tuning.lease import ParameterLease, ValueRefusedError
from bpe_ros.tuning.messages import KeeperStatus, TrialRequest

LEASE_TIMEOUT_S = 1.5  # the time after the last request at which the original values are restored


class LeaseSupervisor:
    """Executes trial requests. Every stop restores the original values, and latches until `arm`."""

    def __init__(
        self,
        parameter_names: Mapping[str, Iterable[str]],
        lease: ParameterLease,
        *,
        is_armed: bool,
        log_error: Callable[[str], object],
        clock: Clock = time.monotonic,
    ) -> None:
        """`parameter_names` lists by node, in order, the parameters that a request must set."""
        self._parameter_names = _list_names(parameter_names)
        self._lease = lease
        self._log_error = log_error
        self._latch = SafetyLatch(is_armed)
        self._watchdog = Watchdog(LEASE_TIMEOUT_S, clock)
        self._is_trial_running = False
        self._request_id: str | None = None
        self._request_fault: Fault | None = None

    def get_status(self) -> KeeperStatus:
        return KeeperStatus(
            is_armed=self._latch.is_armed,
            stop_count=self._latch.stop_count,
            stop_fault=self._latch.active_fault,
            request_id=self._request_id,
            request_fault=self._request_fault,
            original_values=self._lease.original_values,
        )

    def arm(self) -> None:
        self._latch.arm()

    def stop(self, fault: Fault) -> Fault | None:
        """Disarm because of `fault`, and return the result of `restore_values`."""
        self._latch.trip(fault)
        return self.restore_values()

    def handle_request(self, request: TrialRequest) -> None:
        """Execute `request` unless it predates a stop. A repetition only renews the lease."""
        if not self._latch.accepts_request(request.stop_count):
            return
        if request.request_id != self._request_id:
            self._request_id = request.request_id
            self._request_fault = self._execute_request(request)
        self._watchdog.feed()

    def update_lease(self) -> None:
        """Acquire the lease once armed, and release it `LEASE_TIMEOUT_S` after the last request.

        Between trials that timeout is normal, as in a pause. During a trial it is a fault.

        Raises:
            BpeError: if the lease cannot be acquired.
        """
        if self._latch.is_armed:
            self._lease.acquire()
        if not self._lease.original_values:
            return
        timeout_fault = self._watchdog.check_heartbeat("runner")
        if timeout_fault is None:
            return
        if self._is_trial_running:
            self._latch.trip(timeout_fault)
        self.restore_values()

    def restore_values(self) -> Fault | None:
        """Restore the original values. If that fails, log the fault and return it."""
        self._is_trial_running = False
        try:
            self._lease.release()
        except BpeError as error:
            self._log_error(str(error))
            return Fault(FaultCode.PARAMETER_UNAVAILABLE, str(error))
        return None

    def _execute_request(self, request: TrialRequest) -> Fault | None:
        if _list_names(request.values) != self._parameter_names:
            self.restore_values()
            message = "the keeper and the runner have different parameters in the setting tune"
            return Fault(FaultCode.INVALID_REQUEST, message)
        self._is_trial_running = False
        try:
            if request.is_trial_end:
                self._end_trial(request)
            else:
                self._lease.apply_values(request.values)
                self._is_trial_running = True
        except ValueRefusedError as error:
            return Fault(FaultCode.PARAMETER_REFUSED, str(error))
        except BpeError as error:
            self.restore_values()
            return Fault(FaultCode.PARAMETER_UNAVAILABLE, str(error))
        return None

    def _end_trial(self, request: TrialRequest) -> None:
        fault = self._lease.check_current_values(request.values)
        if fault is not None:
            self.stop(fault.with_context("another process changed a parameter during the trial"))


def format_stop_response(restore_fault: Fault | None) -> str:
    """Return the response of the `stop` service, from the result of `LeaseSupervisor.stop`."""
    return f"disarmed; {restore_fault or 'the parameters have their original values'}"


def _list_names(names: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    return {node: list(parameter_names) for node, parameter_names in names.items()}
