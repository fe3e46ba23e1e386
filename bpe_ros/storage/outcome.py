"""The result of a run, as `result.yaml` stores it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Self

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.storage.returns import ReturnEstimate

if TYPE_CHECKING:
    from bpe_ros.settings import Settings

MIN_SUCCESS_RATE = 0.8


class Phase(StrEnum):
    """How a run searches. The values are stored in checkpoints and in `result.yaml`."""

    MODEL_FREE = "model_free"
    MODEL_UNAVAILABLE = "model_unavailable"  # model-free, as the reward cannot be simulated
    MODEL_BASED = "model_based"
    MODEL_CONFIRMED = "model_confirmed"  # the model is validated and predicts no improvement
    MODEL_DROPPED = "model_dropped"  # model-free, after repeated prediction errors
    TRACKING = "tracking"  # iterative learning control
    TRACKING_CONVERGED = "tracking_converged"  # the tracking error has stopped decreasing
    TRACKING_LIMITED = "tracking_limited"  # every correction would violate a limit


class Platform(StrEnum):
    """The system that executes a run's episodes. The values are stored in `result.yaml`."""

    SIMULATION = "simulation"
    TUNING_TRIALS = "tuning_trials"
    SIMULATED_ROBOT = "simulated_robot"
    ROBOT = "robot"

    @classmethod
    def from_settings(cls, settings: "Settings") -> "Platform":
        if not settings.is_on_robot:
            return cls.SIMULATION
        if settings.tune:
            return cls.TUNING_TRIALS
        return cls.SIMULATED_ROBOT if settings.sim_robot else cls.ROBOT


@dataclass(frozen=True)
class SuccessRate:
    """The number of successful episodes, out of `episode_count`.

    Attributes:
        criterion: a verb phrase that describes a success, for messages.
    """

    success_count: int
    episode_count: int
    criterion: str

    @classmethod
    def from_stored_values(cls, stored_values: Mapping[str, Any]) -> Self:
        return cls(
            success_count=int(stored_values["success_count"]),
            episode_count=int(stored_values["episode_count"]),
            criterion=str(stored_values["criterion"]),
        )

    def to_stored_values(self) -> dict[str, Any]:
        return {
            "success_count": self.success_count,
            "episode_count": self.episode_count,
            "criterion": self.criterion,
        }

    @property
    def fraction(self) -> float:
        return self.success_count / self.episode_count

    @property
    def is_sufficient(self) -> bool:
        return self.fraction >= MIN_SUCCESS_RATE

    def __str__(self) -> str:
        noun = "episode" if self.episode_count == 1 else "episodes"
        return (
            f"the controller {self.criterion} in {self.success_count:,} of "
            f"{self.episode_count:,} {noun} ({self.fraction:.0%})"
        )


@dataclass(frozen=True)
class Outcome:
    """The measured performance of a run's initial controller and final controller.

    Attributes:
        is_replaced: whether the final controller differs from the initial controller.
        last_fault: the cause of the most recent failed episode of any candidate.
        backtrack_fraction: the fraction by which the final controller was moved back towards the
            initial controller, because the search ended on a limit; 0 without backtracking.
        success_rate: the success rate of the final controller, if the task has a success criterion.
        requires_success: whether a low success rate makes the run a failure.
        is_success_rate_pending: whether the task has a success criterion, but the run was stopped
            before the final controller's success rate was measured.
    """

    initial_return: ReturnEstimate
    final_return: ReturnEstimate
    platform: Platform
    is_replaced: bool = True
    last_fault: Fault | None = None
    phase: Phase = Phase.MODEL_FREE
    backtrack_fraction: float = 0.0
    success_rate: SuccessRate | None = None
    requires_success: bool = True
    is_success_rate_pending: bool = False

    @classmethod
    def from_stored_values(cls, stored_values: Mapping[str, Any]) -> Self:
        """Invert `to_stored_values`. Raises `KeyError`, `TypeError` or `ValueError`."""
        last_fault = None
        if stored_values["fault_code"]:
            last_fault = Fault(
                FaultCode(stored_values["fault_code"]), str(stored_values["failure"])
            )
        success_rate = None
        if stored_values["success"]:
            success_rate = SuccessRate.from_stored_values(stored_values["success"])
        return cls(
            initial_return=ReturnEstimate.from_stored_values(stored_values["first"]),
            final_return=ReturnEstimate.from_stored_values(stored_values["last"]),
            platform=Platform(stored_values["where"]),
            is_replaced=bool(stored_values["replaced"]),
            last_fault=last_fault,
            phase=Phase(stored_values["phase"]),
            backtrack_fraction=float(stored_values["backtrack_fraction"]),
            success_rate=success_rate,
            requires_success=bool(stored_values["requires_success"]),
            is_success_rate_pending=bool(stored_values.get("success_pending", False)),
        )

    def to_stored_values(self) -> dict[str, Any]:
        """Return the contents of `result.yaml`."""
        return {
            "first": self.initial_return.to_stored_values(),
            "last": self.final_return.to_stored_values(),
            "where": self.platform.value,
            "replaced": bool(self.is_replaced),
            "failure": self.last_fault.message if self.last_fault else "",
            "fault_code": self.last_fault.code.value if self.last_fault else None,
            "phase": self.phase.value,
            "backtrack_fraction": float(self.backtrack_fraction),
            "success": self.success_rate.to_stored_values() if self.success_rate else None,
            "requires_success": bool(self.requires_success),
            "success_pending": bool(self.is_success_rate_pending),
        }

    @property
    def has_low_success_rate(self) -> bool:
        return self.success_rate is not None and not self.success_rate.is_sufficient

    def check_controller(self) -> Fault | None:
        """Return a fault if the final controller must not be deployed or exported."""
        fault = self.check_measurements()
        if fault is None and self.is_success_rate_pending and self.requires_success:
            message = "its success rate has not been measured, so resume the run"
            return Fault(FaultCode.SUCCESS_RATE_UNKNOWN, message)
        return fault

    def check_measurements(self) -> Fault | None:
        """Return a fault if the final controller has failed an episode or the success criterion."""
        if self.final_return.mean == -math.inf:
            default_fault = Fault(FaultCode.UNSPECIFIED, "an episode of the controller failed")
            return self.last_fault or default_fault
        if self.has_low_success_rate and self.requires_success:
            message = f"{self.success_rate}, and {MIN_SUCCESS_RATE:.0%} are required"
            return Fault(FaultCode.SUCCESS_RATE_TOO_LOW, message)
        return None
