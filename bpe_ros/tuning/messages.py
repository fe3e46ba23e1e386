"""The messages between a runner and the keeper, which are JSON objects."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault
from bpe_ros.tuning.values import ParameterValues


@dataclass(frozen=True)
class TrialRequest:
    """Asks the keeper to set `values`. The runner repeats the request as its heartbeat.

    Attributes:
        request_id: a unique identifier, so that a repeated request is not executed again.
        stop_count: the keeper's stop count when the trial began. A later stop invalidates the
            request.
        values: the trial's parameter values.
        is_trial_end: whether to verify `values` instead of setting them. The keeper stops if they
            are no longer in effect.
    """

    request_id: str
    stop_count: int
    values: ParameterValues
    is_trial_end: bool = False

    def to_json(self) -> str:
        return json.dumps(
            {
                "request_id": self.request_id,
                "stop_count": self.stop_count,
                "values": self.values,
                "is_trial_end": self.is_trial_end,
            }
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Invert `to_json`, or raise `BpeError`."""
        try:
            fields = json.loads(text)
            return cls(
                request_id=str(fields["request_id"]),
                stop_count=int(fields["stop_count"]),
                values=_parse_values(fields["values"]),
                is_trial_end=bool(fields["is_trial_end"]),
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BpeError(f"the trial request is invalid ({error!r})") from None


@dataclass(frozen=True)
class KeeperStatus:
    """The keeper's state, which it publishes periodically and after each request.

    Attributes:
        stop_count: the number of stops so far.
        stop_fault: the cause of the last stop, or None while armed and before the first stop.
        request_id: the identifier of the last request that was executed.
        request_fault: the fault of the last request, or None if the request succeeded. The code
            is `PARAMETER_REFUSED` if a node rejected a value.
        original_values: the parameter values to restore; empty unless a trial's values are set.
    """

    is_armed: bool
    stop_count: int
    stop_fault: Fault | None = None
    request_id: str | None = None
    request_fault: Fault | None = None
    original_values: ParameterValues = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps(
            {
                "is_armed": self.is_armed,
                "stop_count": self.stop_count,
                "stop_fault": self.stop_fault.to_json() if self.stop_fault else None,
                "request_id": self.request_id,
                "request_fault": self.request_fault.to_json() if self.request_fault else None,
                "original_values": self.original_values,
            }
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Invert `to_json`, or raise `BpeError`."""
        try:
            fields = json.loads(text)
            return cls(
                is_armed=bool(fields["is_armed"]),
                stop_count=int(fields["stop_count"]),
                stop_fault=_parse_fault(fields["stop_fault"]),
                request_id=fields["request_id"],
                request_fault=_parse_fault(fields["request_fault"]),
                original_values=_parse_values(fields["original_values"]),
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise BpeError(f"the keeper's status is invalid ({error!r})") from None


def _parse_fault(fields: dict[str, str] | None) -> Fault | None:
    return None if fields is None else Fault.from_json(fields)


def _parse_values(fields: dict[str, Any]) -> ParameterValues:
    return {node: dict(node_values) for node, node_values in fields.items()}
