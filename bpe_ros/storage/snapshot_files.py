"""Reads the user's files that a run copies: URDFs, meshes, code, limits, trajectory and model."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

from bpe_ros.core.errors import BpeError
from bpe_ros.core.source_files import find_source_files
from bpe_ros.core.user_code import CodeReference
from bpe_ros.robot.urdf.reader import read_urdf
from bpe_ros.settings import CODE_SETTING_NAMES, Settings
from bpe_ros.storage import file_names

MESH_HASH_LENGTH = 12  # hexadecimal digits in the name of a mesh's directory


@dataclass(frozen=True)
class SnapshotFile:
    """The contents of one file of a snapshot, and the file's original location."""

    origin: str | Path
    contents: bytes

    @classmethod
    def from_path(cls, path: Path) -> Self:
        return cls(origin=path, contents=path.read_bytes())

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.contents).hexdigest()


def get_code_references(settings: Settings) -> dict[str, CodeReference]:
    """Return each setting that may name the user's code, by name."""
    return {name: CodeReference.parse(getattr(settings, name)) for name in CODE_SETTING_NAMES}


def find_code_files(settings: Settings) -> dict[str, Path]:
    """Return the user's Python files, by their relative paths in a run."""
    paths: dict[str, Path] = {}
    for reference in get_code_references(settings).values():
        for name, path in find_source_files(reference).items():
            registered_path = paths.setdefault(f"{file_names.CODE_DIRECTORY}/{name}", path)
            if registered_path.read_bytes() != path.read_bytes():
                raise BpeError(f"{registered_path} and {path} have the same name; rename one")
    return paths


def format_object_path(object_name: str) -> str:
    """Return the relative path of an object's URDF in a run."""
    return f"{file_names.OBJECT_DIRECTORY}/{object_name}.urdf"


def format_trajectory_path(path: Path) -> str:
    """Return the relative path in a run of the setting `trajectory`, whose value is `path`."""
    return f"{file_names.TRAJECTORY_DIRECTORY}/{Path(os.path.normpath(path)).name}"


def read_snapshot_files(settings: Settings, include_meshes: bool = True) -> dict[str, SnapshotFile]:
    """Return each file that `settings` name, by its relative path in a run."""
    files = {name: SnapshotFile.from_path(path) for name, path in find_code_files(settings).items()}
    if settings.urdf:
        files |= _read_urdf_files(
            settings.urdf, settings.xacro_args, file_names.URDF_FILE, include_meshes
        )
    for name, object_settings in settings.objects.items():
        if object_settings.urdf:
            files |= _read_urdf_files(
                object_settings.urdf, {}, format_object_path(name), include_meshes
            )
    if isinstance(settings.max_acceleration, Path):
        files[file_names.JOINT_LIMITS_FILE] = SnapshotFile.from_path(settings.max_acceleration)
    if settings.model:
        from bpe_ros.identification.fitted_model import resolve_model_file

        files[file_names.INPUT_MODEL_FILE] = SnapshotFile.from_path(
            resolve_model_file(settings.model)
        )
    if settings.trajectory:
        files |= _read_trajectory_files(settings.trajectory)
    return files


def _read_trajectory_files(path: Path) -> dict[str, SnapshotFile]:
    """Return a trajectory's file, or the files of its bag."""
    from bpe_ros.references.files import list_trajectory_files

    copy_path = Path(format_trajectory_path(path))
    copy_directory = copy_path if path.is_dir() else copy_path.parent
    return {
        str(copy_directory / file_path.name): SnapshotFile.from_path(file_path)
        for file_path in list_trajectory_files(path)
    }


def _read_urdf_files(
    location: str | Path, xacro_args: dict[str, str], relative_path: str, include_meshes: bool
) -> dict[str, SnapshotFile]:
    """Return a URDF's meshes, followed by the expanded URDF with relative paths to the meshes."""
    text = read_urdf(location, xacro_args)
    if not include_meshes:
        return {relative_path: SnapshotFile(origin=location, contents=text.encode())}
    files = {}
    root = ElementTree.fromstring(text)
    for mesh in root.iterfind("link//mesh[@filename]"):
        path = Path(mesh.attrib["filename"].removeprefix("file://"))
        if not path.is_absolute() or not path.is_file():
            continue  # task creation reports a required mesh that is missing
        mesh_file = SnapshotFile.from_path(path)
        directory = f"{file_names.MESH_DIRECTORY}/{mesh_file.sha256[:MESH_HASH_LENGTH]}"
        mesh_path = f"{directory}/{path.name}"
        files[mesh_path] = mesh_file
        material_path = path.with_suffix(".mtl")  # the colors of an OBJ file
        if material_path.is_file():
            files[f"{directory}/{material_path.name}"] = SnapshotFile.from_path(material_path)
        mesh.set("filename", os.path.relpath(mesh_path, Path(relative_path).parent))
    contents = ElementTree.tostring(root, encoding="unicode").encode()
    return files | {relative_path: SnapshotFile(origin=location, contents=contents)}
