"""Finds the files of the setting `trajectory`, and selects their reader."""

from pathlib import Path

from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.reader import BAG_METADATA_FILE_NAME, BAG_STORAGE_SUFFIXES, find_bag_paths
from bpe_ros.references.points import JointPoints, ReadRequest, ToolPoints

YAML_SUFFIXES = (".yaml", ".yml", ".json")
MAX_BAG_BYTES = 256 * 2**20  # a run stores a copy
MAX_TEXT_BYTES = 32 * 2**20


def list_trajectory_files(path: Path) -> list[Path]:
    """Return the file at `path`, or the files of the bag at `path`.

    Raises:
        BpeError: if there is no such file, or the files exceed the size limit.
    """
    if not path.exists():
        raise BpeError(f"the trajectory {path} does not exist")
    bag_paths = find_bag_paths(path)
    if path.is_dir() and not bag_paths:
        raise BpeError(f"the trajectory {path} is a directory, but not a bag")
    file_paths = bag_paths or [path]
    if file_paths[0].is_dir():
        file_paths = sorted(filter(_is_bag_file, file_paths[0].iterdir()))
    max_bytes = MAX_BAG_BYTES if bag_paths else MAX_TEXT_BYTES
    if sum(file_path.stat().st_size for file_path in file_paths) > max_bytes:
        raise BpeError(f"the trajectory {path} exceeds the limit of {max_bytes // 2**20} MiB")
    return file_paths


def read_trajectory_file(path: Path, request: ReadRequest) -> JointPoints | ToolPoints:
    """Return the points of a bag, a YAML file or a table. An error's message includes `path`."""
    list_trajectory_files(path)
    bag_paths = find_bag_paths(path)
    try:
        if bag_paths:
            from bpe_ros.references.bag import read_bag_points

            return read_bag_points(bag_paths, request)
        if path.suffix.lower() in YAML_SUFFIXES:
            from bpe_ros.references.yaml_file import read_yaml_points

            return read_yaml_points(path, request)
        from bpe_ros.references.table import read_table_points

        return read_table_points(path, request)
    except BpeError as error:
        raise BpeError(f"the trajectory {path}: {error}") from None


def _is_bag_file(path: Path) -> bool:
    """A compressed storage file has a second suffix."""
    is_storage_file = not set(path.suffixes).isdisjoint(BAG_STORAGE_SUFFIXES)
    return is_storage_file or path.name == BAG_METADATA_FILE_NAME
