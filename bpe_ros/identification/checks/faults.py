"""The fault codes and the exception with which a recording or a fit is rejected."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.recording import Recording

EFFORT_UNIT_ADVICE = (
    "The efforts are probably in amps or before a gearbox: convert them to N m or N at the joint. "
    "The setting effort_scale does that for measured efforts, and 0 ignores them. "
    "If they are correct, correct the URDF's masses"
)
SETTINGS_ADVICE = "check interface, gravity, and each joint's sign, order and unit"


class FitFaultCode(Enum):
    """The most likely error in a recording, or in the settings that describe it."""

    SIGN = auto()
    SWAPPED_JOINTS = auto()
    EFFORT_UNIT = auto()
    ANGLE_UNIT = auto()
    TIME_UNIT = auto()
    ZERO_OFFSET = auto()
    FROZEN_STATE = auto()
    INTERFACE = auto()
    GRAVITY = auto()
    SYSTEMATIC_RESIDUAL = auto()
    INCONSISTENT = auto()
    UNEXPLAINED = auto()


@dataclass(frozen=True)
class FitFault:
    """The result of a failed check: its code, and a message for the user."""

    code: FitFaultCode
    message: str


class ImplausibleFitError(BpeError):
    """The recordings are inconsistent with the robot that the settings describe.

    Attributes:
        faults: the fault of each rejected recording, by the recording's name.
    """

    def __init__(self, faults: Mapping[str, FitFault], accepted_names: Sequence[str] = ()) -> None:
        lines = ["the fit is implausible, so no model was written."]
        lines += [f"{name}: {fault.message}." for name, fault in faults.items()]
        if accepted_names:
            lines.append(f"No fault was found in {', '.join(accepted_names)}.")
        super().__init__("\n".join(lines))
        self.faults = dict(faults)


def raise_faults(recordings: Sequence[Recording], faults: Sequence[FitFault | None]) -> None:
    """Raise `ImplausibleFitError` unless all `faults`, one for each recording, are None."""
    faults_by_name = {}
    accepted_names = []
    for recording, fault in zip(recordings, faults, strict=True):
        if fault is None:
            accepted_names.append(recording.name)
        else:
            faults_by_name[recording.name] = fault
    if faults_by_name:
        raise ImplausibleFitError(faults_by_name, accepted_names)
