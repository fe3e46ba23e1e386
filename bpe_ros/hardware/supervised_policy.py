"""Calls a feedback policy for a real robot, and turns its failures into faults."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.safety import Clock
from bpe_ros.core.trajectory import Signals
from bpe_ros.hardware.errors import PolicyFaultError
from bpe_ros.policies.base import FeedbackPolicy


@dataclass(frozen=True)
class PolicyDeadline:
    """The time limits on a call of the user's code.

    One call that exceeds the period may only have been preempted, so it is tolerated.

    Attributes:
        period_s: the control period.
        max_call_time_s: the maximum duration of any one call.
        max_overrun_count: the number of consecutive calls over `period_s` that causes a fault.
    """

    period_s: float
    max_call_time_s: float
    max_overrun_count: int = 3


class SupervisedPolicy:
    """The controller of one episode or deployment, which is bound and reset on construction.

    Construction and `compute_command` raise `PolicyFaultError` with POLICY_ERROR or POLICY_TIMEOUT.
    Only the user's code is timed: if a built-in policy is late, the computer is too slow.
    """

    def __init__(
        self, solution: Solution[FeedbackPolicy], deadline: PolicyDeadline, clock: Clock
    ) -> None:
        self.solution = solution
        self._deadline = deadline
        self._clock = clock
        self._overrun_count = 0
        candidates = solution.members[None]  # a batch of one candidate
        with _convert_policy_errors():
            self._controller = solution.policy.bind_parameters(candidates)
            self._controller.warm_up()
            self._controller.reset()
        self._code_location = self._controller.user_code_location

    def compute_command(self, time: float, signals: Signals) -> Array:
        """Return the finite (driven,) command for (size,) `signals`, `time` s after the start."""
        # These are copies, so that the policy cannot change what is recorded or limited.
        batch_signals = {name: np.array([signal]) for name, signal in signals.items()}
        start_time = self._clock()
        with _convert_policy_errors():
            commands = self._controller.compute_commands(time, batch_signals)
        call_time = self._clock() - start_time
        command = np.array(commands[0], dtype=float)
        fault = self._check_call_time(call_time) or self._check_command(command)
        if fault is not None:
            raise PolicyFaultError(fault)
        return command

    def _check_call_time(self, call_time: float) -> Fault | None:
        deadline = self._deadline
        if self._code_location is None or call_time <= deadline.period_s:
            self._overrun_count = 0
            return None
        self._overrun_count += 1
        is_persistent = self._overrun_count >= deadline.max_overrun_count
        if not is_persistent and call_time <= deadline.max_call_time_s:
            return None
        return Fault(
            FaultCode.POLICY_TIMEOUT,
            f"the policy at {self._code_location} took {1000 * call_time:.1f} ms, "
            f"and the control period is {1000 * deadline.period_s:g} ms",
        )

    def _check_command(self, command: Array) -> Fault | None:
        if np.isfinite(command).all():
            return None
        subject = "the policy"
        if self._code_location is not None:
            subject = f"the policy at {self._code_location}"
        return Fault(FaultCode.POLICY_ERROR, f"the command of {subject} is not finite")


@contextmanager
def _convert_policy_errors() -> Iterator[None]:
    try:
        yield
    except BpeError as error:
        raise PolicyFaultError(Fault(FaultCode.POLICY_ERROR, str(error))) from error
