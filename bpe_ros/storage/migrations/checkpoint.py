"""Migrates older formats of `checkpoint.npz`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bpe_ros.core.checkpointable import Checkpointable
from bpe_ros.core.files import load_arrays
from bpe_ros.storage.migrations.notes import parse_note

OPTIMIZER_PREFIX = "search."
INNER_OPTIMIZER_PREFIX = "search.inner."
ABSOLUTE_PARAMETER_KEYS = ("mean", "origin", "centre", "average", "points")
RESTART_PREFIX = re.compile(r"(champion|challenger)\.")


def migrate_checkpoint(
    state: Mapping[str, Any], trainer: Checkpointable, controller_path: Path
) -> dict[str, Any]:
    """Return the checkpoint `state` in the current format.

    Args:
        state: the stored arrays.
        trainer: a new trainer for the run's settings, which supplies the values that format 1
            lacks.
        controller_path: the path of the run's controller, which is the incumbent of format 1.

    Raises:
        KeyError, ValueError: if `state` does not match `trainer`, or is corrupt.
    """
    if state["format"] == 1:
        members = load_arrays(controller_path)["members"]
        return _migrate_format_1(state, trainer.state(), members)
    migrated_state = dict(state)
    if "note" in migrated_state:
        migrated_state |= parse_note(
            str(migrated_state.pop("note")), is_model_based="rounds" in state
        )
    return migrated_state


def _migrate_format_1(
    state: Mapping[str, Any], initial_state: Mapping[str, Any], members: np.ndarray
) -> dict[str, Any]:
    """Add the incumbent, and the preconditioner and restart state, which format 1 lacks."""
    if any(key.endswith(".offset") for key in initial_state):
        state = _wrap_in_preconditioner(state)
    migrated_state = {}
    for key, initial_value in initial_state.items():
        migrated_state[key] = state.get(RESTART_PREFIX.sub("", key), initial_value)
    return migrated_state | {
        "incumbent.members": members,
        "incumbent.returns": np.empty(0),
        "incumbent.first": np.empty(0),
        "incumbent.replaced": False,
        "wary": True,
    }


def _wrap_in_preconditioner(state: Mapping[str, Any]) -> dict[str, Any]:
    """Add the state of a preconditioner's inner optimizer, in coordinates relative to the mean."""
    mean = state["search.mean"]
    outer_state = {"search.origin": mean, "search.offset": mean, **state}
    inner_state = {}
    for key, value in outer_state.items():
        if key.startswith(OPTIMIZER_PREFIX):
            inner_key = key.removeprefix(OPTIMIZER_PREFIX)
            is_absolute = inner_key in ABSOLUTE_PARAMETER_KEYS
            inner_state[INNER_OPTIMIZER_PREFIX + inner_key] = value - mean if is_absolute else value
    return outer_state | inner_state
