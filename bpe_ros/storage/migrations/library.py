"""Migrates older formats of `library.npz`."""

from collections.abc import Mapping
from typing import Any


def migrate_library_metadata(metadata: Mapping[str, Any], format_version: int) -> dict[str, Any]:
    """Return `metadata`, the JSON object that is stored under `about`, in the current format."""
    migrated_metadata = {"policy": "", "ranges": {}, **metadata}
    if format_version == 1:  # format 1 policies have no holding gains, bias or direct path
        migrated_metadata["traits"] = {
            **metadata["traits"],
            "hold": [],
            "bias": [],
            "direct": False,
        }
    return migrated_metadata
