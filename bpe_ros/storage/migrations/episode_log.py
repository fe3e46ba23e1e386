"""Migrates older formats of `episodes.csv`."""

import re
from collections.abc import Mapping

from bpe_ros.core.faults import FaultCode

STATUS_PREFIX = re.compile(r"^(failed|repeated): ")


def migrate_episode_row(row: Mapping[str, str]) -> dict[str, str]:
    """Return `row`, a mapping from column names to cells, in the current format.

    Format 1 has only `key` and `return`. Format 2 has no `fault_code`, and its `cause` starts with
    a status that `return` also determines.
    """
    if "fault_code" in row:
        return dict(row)
    cause = row.get("cause") or ""
    return {
        "terms": "",
        **row,
        "cause": STATUS_PREFIX.sub("", cause),
        "fault_code": FaultCode.UNSPECIFIED.value if cause else "",
    }
