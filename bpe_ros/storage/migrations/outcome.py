"""Migrates older formats of `result.yaml`."""

from collections.abc import Mapping
from typing import Any

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import FaultCode
from bpe_ros.storage.metrics import get_latest_return
from bpe_ros.storage.migrations.notes import parse_note
from bpe_ros.storage.outcome import Outcome, Platform
from bpe_ros.storage.returns import ReturnEstimate

PLATFORMS_BY_PHRASE = {
    "in simulation": Platform.SIMULATION,
    "in trials": Platform.TUNING_TRIALS,
    "on the stand-in": Platform.SIMULATED_ROBOT,
    "on the robot": Platform.ROBOT,
}


def migrate_outcome_values(
    stored_values: Mapping[str, Any], has_fitted_model: bool
) -> dict[str, Any]:
    """Return the contents of `result.yaml` in the current format.

    Raises:
        KeyError, TypeError, ValueError: if a value is missing or invalid.
    """
    if "note" not in stored_values:
        return dict(stored_values)
    migrated_values = {"success": None, "requires_success": True, **stored_values}
    migrated_values |= parse_note(migrated_values.pop("note"), is_model_based=has_fitted_model)
    migrated_values["where"] = PLATFORMS_BY_PHRASE[stored_values["where"]].value
    migrated_values["fault_code"] = (
        FaultCode.UNSPECIFIED.value if stored_values["failure"] else None
    )
    return migrated_values


def reconstruct_outcome(metrics: Mapping[str, Array], platform: Platform) -> Outcome:
    """Return the outcome of a run of format 1, which has only its `metrics`."""
    return Outcome(
        initial_return=ReturnEstimate(), final_return=get_latest_return(metrics), platform=platform
    )
