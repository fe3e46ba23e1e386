"""The runs and libraries that released versions wrote."""

import json
import shutil
from pathlib import Path

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
FORMAT_DIRECTORIES = sorted(SAVED_DIRECTORY.glob("format-*"))


def list_saved_directories(file_name):
    """Return the relative path of each saved directory that has `file_name`."""
    paths = SAVED_DIRECTORY.rglob(file_name)
    return sorted(str(path.parent.relative_to(SAVED_DIRECTORY)) for path in paths)


def copy_saved_directory(relative_path):
    """Copy a saved directory into the working directory, and return the copy's absolute path."""
    source = SAVED_DIRECTORY / relative_path
    return shutil.copytree(source, Path(source.name).absolute())


def load_expected_values(relative_path):
    """Return the results that the released version computed for the runs in `relative_path`."""
    return json.loads((SAVED_DIRECTORY / relative_path / "expected.json").read_text())
