"""Migrates older formats of `controller.npz`.

Files of formats 1 and 2 also lack the control period and the observation layout. Both stay optional
in the current format, and `RunInputLoader` derives them from the run's settings.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bpe_ros.core.files import load_arrays
from bpe_ros.storage.file_names import PREVIEW_FILE


def migrate_controller_arrays(arrays: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """Return the `arrays` of the file at `path` in the current format.

    Format 1 stores the joint names only in the run's preview.
    """
    migrated_arrays = dict(arrays)
    if "joints" not in migrated_arrays:
        preview_path = path.with_name(PREVIEW_FILE)
        if preview_path.exists():
            migrated_arrays["joints"] = load_arrays(preview_path)["joints"]
        else:
            migrated_arrays["joints"] = np.array([], dtype=str)
    return migrated_arrays
