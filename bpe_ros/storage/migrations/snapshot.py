"""Migrates older formats of `sources.yaml`."""

from collections.abc import Mapping
from typing import Any


def migrate_snapshot_record(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return `record` in the current format.

    Format 2 has no `format` key, copies no meshes and hashes no data files.
    """
    if "format" in record:
        return {"has_meshes": True, **record}
    return {**record, "has_meshes": False, "data_sha256": None}
