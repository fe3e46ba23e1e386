"""The result of a failed check: a code for programs, and a message for people."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Self


class FaultCode(StrEnum):
    """Why an episode failed, a motion was refused or the robot was stopped."""

    # Limits
    POSITION_LIMIT = auto()
    POSITION_LIMIT_IMMINENT = auto()
    SPEED_LIMIT = auto()
    ACCELERATION_LIMIT = auto()
    JERK_LIMIT = auto()
    EFFORT_LIMIT = auto()
    COLLISION = auto()
    CLEARANCE_LIMIT = auto()
    CORRIDOR_VIOLATION = auto()
    OUT_OF_REACH = auto()
    TRACKING_ERROR = auto()

    # Policies and episodes
    INVALID_TRAJECTORY = auto()
    INVALID_COMMAND = auto()
    POLICY_ERROR = auto()
    POLICY_TIMEOUT = auto()
    SIMULATION_DIVERGED = auto()
    RETURN_NOT_FINITE = auto()
    REWARD_MISSING = auto()
    SUCCESS_RATE_TOO_LOW = auto()
    SUCCESS_RATE_UNKNOWN = auto()

    # Sensors
    STATE_MISSING = auto()
    STATE_STALE = auto()
    STATE_FROZEN = auto()
    STATE_NOT_FINITE = auto()
    STATE_DISCONTINUOUS = auto()
    STATE_INCONSISTENT = auto()
    STATE_PUBLISHER_CONFLICT = auto()
    CLOCK_ERROR = auto()
    SIGNAL_MISSING = auto()
    SIGNAL_STALE = auto()
    SIGNAL_INVALID = auto()

    # The robot and its controller
    CONTROLLER_MISSING = auto()
    CONTROLLER_PENDING = auto()
    CONTROLLER_INACTIVE = auto()
    CONTROLLER_MISMATCH = auto()
    CONTROLLER_AMBIGUOUS = auto()
    FOREIGN_COMMAND = auto()
    GUARD_CONFLICT = auto()
    JOINT_STALLED = auto()
    ROBOT_MOVING = auto()
    TRAJECTORY_STALLED = auto()
    SPEED_SCALED = auto()
    RESET_FAILED = auto()
    PEER_MISSING = auto()

    # Processes
    STOP_REQUESTED = auto()
    INTERRUPTED = auto()
    HEARTBEAT_TIMEOUT = auto()
    CLIENT_REPLACED = auto()
    CLIENT_DELAYED = auto()
    MONITOR_DELAYED = auto()
    MONITOR_UNRESPONSIVE = auto()
    INVALID_REQUEST = auto()
    DEADLINE_MISSED = auto()

    # Parameter tuning
    PARAMETER_REFUSED = auto()
    PARAMETER_CHANGED = auto()
    PARAMETER_UNAVAILABLE = auto()
    TRIAL_FAILED = auto()

    UNSPECIFIED = auto()  # a run of format 1 or 2 stores only the message


@dataclass(frozen=True)
class Fault:
    """A failed check. Programs compare `code`, and `message` is only ever displayed."""

    code: FaultCode
    message: str

    def __str__(self) -> str:
        return self.message

    def with_context(self, context: str) -> Self:
        """Return the same fault, with `context` before its message."""
        return type(self)(self.code, f"{context}: {self.message}")

    def to_json(self) -> dict[str, str]:
        return {"code": self.code.value, "message": self.message}

    @classmethod
    def from_json(cls, json_fields: dict[str, str]) -> Self:
        return cls(FaultCode(json_fields["code"]), str(json_fields["message"]))


class FaultError(Exception):
    """The exception that aborts a motion or an episode because of `fault`."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault
