"""On-disk records of the parameters that hold a trial's values, for recovery after a hard kill."""

import json
import os
import time
from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field

from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import lock_directory, write_atomically
from bpe_ros.storage.file_names import LEASE_DIRECTORY, SETTINGS_FILE

RECORD_FILE = "lease.json"


class NodeLockedError(BpeError):
    """Another process on this computer holds the lease of a node."""


class _StoredModel(BaseModel):
    """A base class for stored records. Each field's alias is its key in the file."""

    model_config = ConfigDict(frozen=True, populate_by_name=True)


class LeasedParameter(_StoredModel):
    """The value to restore, and the trial values that the parameter may hold instead."""

    original: Any = Field(alias="original")
    trial_values: list[Any] = Field(alias="trial_values")


class LeaseRecord(_StoredModel):
    """One node's leased parameters by name, at `timestamp` seconds since the epoch."""

    timestamp: float = Field(alias="timestamp")
    parameters: dict[str, LeasedParameter] = Field(alias="parameters")


class LeaseStore:
    """Keeps two copies of each node's record. The newer copy takes precedence.

    The copy under `ROS_HOME` serves a new run, even if the killed run's directory is deleted.
    The copy in `run_directory` serves a resume on another computer or in a new container.
    """

    def __init__(self, run_directory: Path | None = None) -> None:
        ros_home = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser()
        domain_id = os.environ.get("ROS_DOMAIN_ID") or "0"
        self._host_root = ros_home / "bpe_ros" / "leases" / domain_id
        self._run_directory = run_directory

    def load_parameters(self, node: str) -> dict[str, LeasedParameter]:
        """Return the leased parameters of `node`, which are empty after a release."""
        paths = [directory / RECORD_FILE for directory in self._list_directories(node)]
        records = [_read_record(path) for path in paths if path.exists()]
        if not records:
            return {}
        return max(records, key=lambda record: record.timestamp).parameters

    def save_parameters(self, node: str, parameters: Mapping[str, LeasedParameter]) -> None:
        """Replace the record of `node`, and flush it to disk."""
        record = LeaseRecord(timestamp=time.time(), parameters=dict(parameters))
        text = json.dumps(record.model_dump(by_alias=True))
        for directory in self._list_directories(node):
            _create_directory(directory)
            write_atomically(directory / RECORD_FILE, text.encode())
            _sync_directory(directory)

    def discard_parameters(self, names: Mapping[str, Container[str]]) -> None:
        """Remove the parameters that `names` lists by node from the records."""
        for node, discarded_names in names.items():
            parameters = self.load_parameters(node)
            remaining_names = [name for name in parameters if name not in discarded_names]
            if len(remaining_names) < len(parameters):
                self.save_parameters(node, {name: parameters[name] for name in remaining_names})

    @contextmanager
    def lock_node(self, node: str) -> Iterator[None]:
        """Hold the lease of `node` exclusively, or raise `NodeLockedError`."""
        directory = self._host_root / _encode_node_name(node)
        _create_directory(directory)
        with ExitStack() as stack:
            try:
                stack.enter_context(lock_directory(directory))
            except BpeError:
                raise NodeLockedError(f"another run is tuning {node}: stop it first") from None
            yield

    def _list_directories(self, node: str) -> list[Path]:
        roots = [self._host_root]
        # A node that is started manually may be on another computer than the run directory.
        if self._run_directory and (self._run_directory / SETTINGS_FILE).is_file():
            roots.append(self._run_directory / LEASE_DIRECTORY)
        return [root / _encode_node_name(node) for root in roots]


def _encode_node_name(node: str) -> str:
    return quote(node.lstrip("/"), safe="")


def _read_record(path: Path) -> LeaseRecord:
    try:
        return LeaseRecord.model_validate(json.loads(path.read_bytes()))
    except ValueError:
        raise BpeError(
            f"{path} is not a valid lease record: check the node's parameters, then delete the file"
        ) from None


def _create_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BpeError(
            f"cannot record the original parameter values in {directory}: {error.strerror}"
        ) from None


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
