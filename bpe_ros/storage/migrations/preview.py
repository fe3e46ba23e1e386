"""Migrates older formats of `rehearsal.npz`."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

FORMAT_1_LIMIT_COUNT = 5  # lower, upper, speed, acceleration and effort


def migrate_preview_arrays(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Return `arrays` in the current format.

    Format 1 has positions only, with no limits, scene or command interface.
    """
    if arrays["format"] != 1:
        return dict(arrays)
    position = np.array([arrays["before"], arrays["after"]])
    episode_count, sample_count, joint_count = position.shape
    period = float(arrays["period"])
    no_commands = np.empty((episode_count, sample_count - 1, 0))
    metadata = {"scene": {}, "interface": "", "driven": joint_count, "terms": [{}, {}]}
    return {
        **arrays,
        "time": period * np.arange(sample_count),
        "position": position,
        "velocity": np.gradient(position, period, axis=1),
        "command": no_commands,
        "effort": no_commands,
        "limits": np.full((FORMAT_1_LIMIT_COUNT, joint_count), np.nan),
        "about": json.dumps(metadata),
    }
