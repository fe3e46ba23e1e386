"""The interface of a score source, which scores a trial of tuned parameters."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.polling_node import PollingNode

MATCHING_DELAY_S = 0.5  # the maximum delay until a discovered endpoint has discovered this node
MAX_QUOTED_LENGTH = 80  # characters of an invalid score in an error message


class TrialStoppedError(FaultError):
    """The user or the guard stopped a trial, possibly because of its values."""


@dataclass(frozen=True)
class TrialScore:
    """The result of a trial. After a failure, `value` is -inf and `fault` has the cause."""

    value: float
    fault: Fault | None = None

    @classmethod
    def from_failure(cls, message: str) -> Self:
        return cls(value=-math.inf, fault=Fault(FaultCode.TRIAL_FAILED, message))

    @classmethod
    def from_number(cls, value: float, origin: str) -> Self:
        """Return `value` as a score, or a failure that names `origin` if it is not finite."""
        if math.isfinite(value):
            return cls(value=value)
        fault = Fault(FaultCode.RETURN_NOT_FINITE, f"{origin} was {value}")
        return cls(value=-math.inf, fault=fault)

    @classmethod
    def from_text(cls, text: str, origin: str) -> Self:
        """Parse `text` and call `from_number`. Raises `BpeError` unless `text` is a number."""
        try:
            value = float(text)
        except ValueError:
            raise BpeError(f"{origin} must be a number, not {text[:MAX_QUOTED_LENGTH]!r}") from None
        return cls.from_number(value, origin)


@dataclass(frozen=True)
class ScoreSourceContext:
    """The nodes and callbacks that the trial evaluator provides to a score source.

    Attributes:
        main_node: the node with the settings, which the learner's request blocks during a trial.
        node: the node that owns the source's subscriptions and clients.
        wait_until: a function that spins `node` until a condition holds, and raises `FaultError`
            if the keeper stops the trial. Only `measure_score` may call it.
        report_status: a function that displays a status message.
    """

    main_node: SettingsNode
    node: PollingNode
    wait_until: Callable[[Callable[[], bool]], None]
    report_status: Callable[[str], None]


class ScoreSource(ABC):
    """Scores the parameter values that are in effect."""

    def __init__(self, context: ScoreSourceContext) -> None:
        self._context = context

    @abstractmethod
    def measure_score(self, parameter_lines: Sequence[str]) -> TrialScore:
        """Run a trial, and return its score. `parameter_lines` describe the trial's values."""

    def check_readiness(self) -> Fault | None:
        """Return a fault if a trial could not be scored now. A fault delays the trial."""
        return None

    def prepare_trial(self) -> None:  # noqa: B027 - optional
        """Wait for any preconditions, before a trial's values are set."""

    def discard_pending_scores(self) -> None:  # noqa: B027 - optional
        """Drop the scores that were sent before this call, since they belong to other values."""

    def close(self) -> None:  # noqa: B027 - optional
        """Release the source's resources."""


class MatchingTimer:
    """Measures for how long a remote endpoint has been discovered without interruption."""

    def __init__(self) -> None:
        self._discovery_time = math.inf

    def is_matched(self, is_discovered: bool) -> bool:
        """Record `is_discovered`, and return whether it has been true for `MATCHING_DELAY_S`."""
        now = time.monotonic()
        if is_discovered:
            self._discovery_time = min(self._discovery_time, now)
        else:
            self._discovery_time = math.inf
        return now > self._discovery_time + MATCHING_DELAY_S
