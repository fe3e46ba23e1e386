"""The results of `bpe check`."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Self

from bpe_ros.core.faults import Fault, FaultCode


class Severity(StrEnum):
    """The severity of a finding. Each value is the label that is printed."""

    OK = "ok"
    NOTE = "note"
    ERROR = "wrong"


class Subject(Enum):
    """The category of a finding."""

    SETTINGS = auto()
    TUNED_PARAMETER = auto()

    # The task
    POLICY = auto()
    DRIVEN_JOINTS = auto()
    LIMITS_FILE = auto()
    FAILED_CANDIDATES = auto()
    CANDIDATE_RETURNS = auto()

    # The collision check
    MISSING_MESHES = auto()
    COLLISION_PAIRS = auto()
    VISUAL_SHAPES = auto()
    SHAPELESS_LINKS = auto()
    INITIAL_CONTACT = auto()
    EXEMPT_CONTACT = auto()
    ALLOWED_CONTACT = auto()

    # The robot
    ROBOT_SKIPPED = auto()
    JOINT_STATES = auto()
    STATE_RATE = auto()
    ESTIMATED_VELOCITY = auto()
    HOMING_DISTANCE = auto()
    CONNECTION = auto()
    CONTROLLER = auto()
    FOREIGN_PUBLISHERS = auto()


@dataclass(frozen=True)
class Finding:
    """One line of the output. `message` is for display, and the other fields are for programs."""

    severity: Severity
    subject: Subject
    message: str
    fault_code: FaultCode | None = None

    @classmethod
    def from_fault(cls, subject: Subject, fault: Fault) -> Self:
        """Return a finding of severity `ERROR`, with the message and the code of `fault`."""
        return cls(Severity.ERROR, subject, fault.message, fault_code=fault.code)

    def __str__(self) -> str:
        return f"{self.severity:<6}{self.message}"
