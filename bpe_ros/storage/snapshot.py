"""A run's copies of the user's files, and `sources.yaml`, which stores their origins and hashes."""

import hashlib
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import FORMAT_VERSION, write_atomically
from bpe_ros.settings import CODE_SETTING_NAMES, Settings
from bpe_ros.storage import file_names
from bpe_ros.storage.migrations.snapshot import migrate_snapshot_record
from bpe_ros.storage.snapshot_files import (
    SnapshotFile,
    find_code_files,
    format_object_path,
    format_trajectory_path,
    get_code_references,
    read_snapshot_files,
)

FILE_SETTING_NAMES = (
    *CODE_SETTING_NAMES,
    "urdf",
    "xacro_args",
    "max_acceleration",
    "model",
    "objects",
    "trajectory",
)
MAX_COPIED_DATA_BYTES = 64 * 2**20


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The record that `create_snapshot` wrote.

    Attributes:
        stored_settings: the run's settings, which name the copies.
        original_values: the values of `FILE_SETTING_NAMES` that name the originals.
        is_moved: whether the run's directory differs from the directory in which it was created.
        has_meshes: whether meshes were copied, and the URDFs refer to those copies.
        file_hashes: the SHA-256 hash of each copy, by relative path.
        data_hashes: the SHA-256 hash of each data file that the user's code read, by path; None if
            the data files are unknown.
    """

    run_path: Path
    stored_settings: Settings
    original_values: Mapping[str, Any]
    is_moved: bool
    has_meshes: bool
    file_hashes: Mapping[str, str]
    data_hashes: Mapping[str, str] | None

    def select_code_settings(self) -> Settings:
        """Return settings that name the original code if it is unchanged, and else the copy."""
        code_values = {
            name: value
            for name, value in self.original_values.items()
            if name in CODE_SETTING_NAMES
        }
        original_settings = self.stored_settings.replace(**code_values)
        if _hash_code_files(original_settings) == _hash_code_files(self.stored_settings):
            return original_settings
        return self.stored_settings

    def select_resume_settings(self, is_original_named: bool) -> Settings:
        """Return the settings to resume with, or raise `BpeError` if a file was edited.

        The original files are checked too if `is_original_named`, or if the run has not moved.
        """
        self._require_unchanged_files(read_snapshot_files(self.stored_settings, self.has_meshes))
        if self.is_moved and not is_original_named:
            return self.select_code_settings()
        original_settings = self.stored_settings.replace(**self.original_values)
        try:
            original_files = read_snapshot_files(original_settings, self.has_meshes)
        except (BpeError, FileNotFoundError):  # an original is missing, so the copies are used
            return self.select_code_settings()
        self._require_unchanged_files(original_files)
        if original_files.keys() == self.file_hashes.keys():
            return original_settings
        return self.stored_settings

    def require_unchanged_data(self, data_paths: Iterable[Path]) -> None:
        """Raise `BpeError` if a file in `data_paths` matches no hash from the start of the run."""
        if self.data_hashes is None:
            return
        known_hashes = {*self.data_hashes.values(), *self.file_hashes.values()}
        for path in sorted(data_paths):
            if _hash_file(path) not in known_hashes:
                raise self._create_edit_error(path)

    def _require_unchanged_files(self, files: Mapping[str, SnapshotFile]) -> None:
        for relative_path, file in files.items():
            if self.file_hashes.get(relative_path) != file.sha256:
                raise self._create_edit_error(file.origin)

    def _create_edit_error(self, path: str | Path) -> BpeError:
        return BpeError(
            f"{path} has been edited since the run began, so its returns would not be comparable; "
            f"start a new run with init_from:={self.run_path}"
        )


def create_snapshot(settings: Settings, run_path: Path, data_paths: Collection[Path] = ()) -> None:
    """Copy the files that `settings` name into `run_path`, and record their origins and hashes.

    `data_paths` are the data files that the user's code reads. Every data file is hashed, and the
    data files in the directory of the code are copied too.
    """
    files = read_snapshot_files(settings)
    copies = {relative_path: file.contents for relative_path, file in files.items()}
    for relative_path, path in _select_data_to_copy(settings, data_paths).items():
        copies[relative_path] = path.read_bytes()
    for relative_path, contents in copies.items():
        copy_path = run_path / relative_path
        copy_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(copy_path, contents)
    record = {
        "format": FORMAT_VERSION,
        "made_in": str(run_path.resolve()),
        "given": settings.model_dump(mode="json", include=set(FILE_SETTING_NAMES)),
        "sha256": {relative_path: file.sha256 for relative_path, file in files.items()},
        "data_sha256": {str(path): _hash_file(path) for path in sorted(data_paths)},
    }
    text = yaml.safe_dump(record, allow_unicode=True)
    write_atomically(run_path / file_names.SNAPSHOT_FILE, text.encode())


def load_snapshot(run_path: Path, stored_settings: Settings) -> Snapshot:
    """Read the record in `run_path`, whose `config.yaml` has `stored_settings`."""
    path = run_path / file_names.SNAPSHOT_FILE
    try:
        record = migrate_snapshot_record(yaml.safe_load(path.read_bytes()))
        data_hashes = record["data_sha256"]
        return Snapshot(
            run_path=run_path,
            stored_settings=stored_settings,
            original_values=dict(record["given"]),
            is_moved=record["made_in"] != str(run_path.resolve()),
            has_meshes=bool(record["has_meshes"]),
            file_hashes=dict(record["sha256"]),
            data_hashes=None if data_hashes is None else dict(data_hashes),
        )
    except (KeyError, TypeError, ValueError, yaml.YAMLError) as error:
        raise BpeError(f"{path} is corrupt: a value is missing or invalid ({error})") from None


def get_snapshot_setting_values(settings: Settings) -> dict[str, Any]:
    """Return the overrides that make `settings` name a run's copies, by relative paths."""
    setting_overrides: dict[str, Any] = {}
    for name, reference in get_code_references(settings).items():
        if reference.is_local:
            file_name = Path(reference.source).name
            copy_path = f"{file_names.CODE_DIRECTORY}/{file_name}"
            setting_overrides[name] = f"{copy_path}:{reference.attribute}"
    if settings.urdf:
        setting_overrides |= {"urdf": file_names.URDF_FILE, "xacro_args": {}}
    if settings.model:
        setting_overrides["model"] = file_names.INPUT_MODEL_FILE
    if isinstance(settings.max_acceleration, Path):
        setting_overrides["max_acceleration"] = file_names.JOINT_LIMITS_FILE
    if settings.trajectory:
        setting_overrides["trajectory"] = format_trajectory_path(settings.trajectory)
    setting_overrides["objects"] = {}
    for name, object_settings in settings.objects.items():
        setting_overrides["objects"][name] = object_settings.model_dump(mode="json")
        if object_settings.urdf:
            setting_overrides["objects"][name]["urdf"] = format_object_path(name)
    return setting_overrides


def _select_data_to_copy(settings: Settings, data_paths: Iterable[Path]) -> dict[str, Path]:
    """Return the data files in or below the directory of the user's code, by path in a run."""
    references = get_code_references(settings).values()
    directories = {Path(os.path.normpath(reference.source)).parent for reference in references}
    return {
        f"{file_names.CODE_DIRECTORY}/{path.relative_to(directory)}": path
        for path in data_paths
        for directory in directories
        if path.is_relative_to(directory) and path.stat().st_size <= MAX_COPIED_DATA_BYTES
    }


def _hash_code_files(settings: Settings) -> dict[str, str]:
    return {name: _hash_file(path) for name, path in find_code_files(settings).items()}


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
