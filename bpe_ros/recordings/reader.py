"""Detects the format of a recording, and reads its joint series."""

from collections.abc import Sequence
from pathlib import Path

from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.repair import DEFAULT_REPAIR_CONFIG, RepairConfig
from bpe_ros.recordings.series import JointSeries
from bpe_ros.recordings.table import read_table

DEFAULT_STATE_TOPIC = "/joint_states"
BAG_METADATA_FILE_NAME = "metadata.yaml"
BAG_STORAGE_SUFFIXES = (".db3", ".mcap")


def is_recording(path: Path) -> bool:
    """Return whether `path` is a table or a bag, as opposed to a run or a stored controller."""
    if find_bag_paths(path):
        return True
    return path.is_file() and path.suffix != ".npz"


def read_series(
    path: Path,
    joint_names: Sequence[str],
    state_topic: str = DEFAULT_STATE_TOPIC,
    command_topic: str | None = None,
    driven_count: int | None = None,
    config: RepairConfig = DEFAULT_REPAIR_CONFIG,
) -> JointSeries:
    """Read the joint series of a table or a bag, and apply `repair_rows`.

    Args:
        path: a table, or a bag's directory, metadata file or storage file.
        joint_names: the joints to read, in the order of the result's columns.
        state_topic: the topic of joint states, for a bag that has several such topics.
        command_topic: a bag's topic of commands, or "" to detect the topic, or None to read no
            commands.
        driven_count: the number of leading joints that a bag's commands are for. The default is all
            joints.

    Raises:
        BpeError: if the recording is missing or invalid. The message does not include `path`.
    """
    if not path.exists():
        raise BpeError("the path does not exist")
    bag_paths = find_bag_paths(path)
    if bag_paths:
        from bpe_ros.recordings.bag import read_bag

        if driven_count is None:
            driven_count = len(joint_names)
        return read_bag(bag_paths, joint_names, state_topic, command_topic, driven_count, config)
    if path.is_dir():
        raise BpeError(f"the directory has no {BAG_METADATA_FILE_NAME}, and no .db3 or .mcap file")
    return read_table(path, joint_names, config)


def find_bag_paths(path: Path) -> list[Path]:
    """Return a bag's directory, or its storage files without metadata, or else an empty list."""
    if path.name == BAG_METADATA_FILE_NAME:
        return [path.parent]
    if (path / BAG_METADATA_FILE_NAME).is_file():
        return [path]
    file_paths = path.iterdir() if path.is_dir() else [path]
    return [file_path for file_path in file_paths if file_path.suffix in BAG_STORAGE_SUFFIXES]
