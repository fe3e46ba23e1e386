"""A run's directory: the paths of its files, and its settings, metrics and outcome."""

import itertools
import os
import re
import time
from pathlib import Path

import yaml

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import write_atomically
from bpe_ros.policies.function import LEARNED_CONSTANTS_FILE
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage import file_names
from bpe_ros.storage.metrics import read_metrics
from bpe_ros.storage.migrations.outcome import migrate_outcome_values, reconstruct_outcome
from bpe_ros.storage.outcome import Outcome, Platform
from bpe_ros.storage.snapshot import Snapshot, get_snapshot_setting_values, load_snapshot

DEFAULT_PARENT_DIRECTORY = "runs"
PROTECTED_NAMES = (  # the files and directories that an export could overwrite
    file_names.SETTINGS_FILE,
    file_names.METRICS_FILE,
    file_names.OUTCOME_FILE,
    file_names.PARAMETERS_FILE,
    file_names.DYNAMICS_FILE,
    LEARNED_CONSTANTS_FILE,
    file_names.EPISODE_LOG_FILE,
    file_names.EPISODE_DIRECTORY,
    file_names.SNAPSHOT_FILE,
    file_names.JOINT_LIMITS_FILE,
    file_names.CODE_DIRECTORY,
    file_names.TRAJECTORY_DIRECTORY,
)


class RunDirectory:
    """The directory of one run or library. A writer holds `core.files.lock_directory(path)`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.settings_path = self.path / file_names.SETTINGS_FILE
        self.checkpoint_path = self.path / file_names.CHECKPOINT_FILE
        self.controller_path = self.path / file_names.CONTROLLER_FILE
        self.initial_controller_path = self.path / file_names.INITIAL_CONTROLLER_FILE
        self.model_path = self.path / file_names.MODEL_FILE
        self.metrics_path = self.path / file_names.METRICS_FILE
        self.outcome_path = self.path / file_names.OUTCOME_FILE
        self.library_path = self.path / file_names.LIBRARY_FILE
        self.report_path = self.path / file_names.REPORT_FILE

    @property
    def has_snapshot(self) -> bool:
        return (self.path / file_names.SNAPSHOT_FILE).exists()

    def is_protected_path(self, path: Path) -> bool:
        """Return whether `path` is a table, a YAML file or a copy of code that the run stores."""
        real_path = path.resolve()
        real_directory = self.path.resolve()
        return any(real_path.is_relative_to(real_directory / name) for name in PROTECTED_NAMES)

    def load_settings(self) -> Settings:
        """Return the stored settings unchanged. To create a task, use the module `run_settings`."""
        if not self.settings_path.is_file():
            raise BpeError(f"{self.path} is not a run: it has no {self.settings_path.name}")
        return load_settings(self.settings_path)

    def save_settings(self, settings: Settings) -> None:
        """Write `settings`. If the run has a snapshot, its copies replace the user's file paths."""
        stored_values = settings.get_stored_values()
        if self.has_snapshot:
            stored_values |= get_snapshot_setting_values(settings)
        text = yaml.safe_dump(
            stored_values, sort_keys=False, allow_unicode=True, default_flow_style=None
        )
        write_atomically(self.settings_path, text.encode())

    def load_snapshot(self) -> Snapshot | None:
        """Return the record of the copies of the user's files, if the run has any."""
        if not self.has_snapshot:
            return None
        return load_snapshot(self.path, self.load_settings())

    def load_metrics(self) -> dict[str, Array]:
        """Return each (iterations,) column of `metrics.csv`. Raises `BpeError` without any rows."""
        if self.metrics_path.is_file():
            metrics = read_metrics(self.metrics_path)
            if metrics["iteration"].size:
                return metrics
        raise BpeError(f"{self.path} has no finished iteration yet")

    def load_outcome(self) -> Outcome:
        if not self.outcome_path.exists():
            metrics = self.load_metrics()
            return reconstruct_outcome(metrics, Platform.from_settings(self.load_settings()))
        try:
            stored_values = yaml.safe_load(self.outcome_path.read_bytes())
            stored_values = migrate_outcome_values(
                stored_values, has_fitted_model=self.model_path.exists()
            )
            return Outcome.from_stored_values(stored_values)
        except (KeyError, TypeError, ValueError, yaml.YAMLError) as error:
            raise BpeError(
                f"{self.outcome_path} is corrupt: a value is missing or invalid ({error})"
            ) from None

    def save_outcome(self, outcome: Outcome) -> None:
        text = yaml.safe_dump(outcome.to_stored_values(), sort_keys=False, allow_unicode=True)
        write_atomically(self.outcome_path, text.encode())

    def require_empty(self, advice: str = "") -> None:
        """Raise `BpeError` if the directory contains anything. `advice` ends the message."""
        if any(self.path.iterdir()):
            raise BpeError(f"{self.path} is not empty: choose another run_dir{advice}")


def create_run_directory(path: Path | None, task_name: str) -> RunDirectory:
    """Create the directory `path` if missing. If `path` is None, create a directory in `runs/`."""
    if path is not None:
        path.mkdir(parents=True, exist_ok=True)
        return RunDirectory(path)
    _, _, short_name = task_name.rpartition(":")
    portable_name = re.sub(r"[^\w-]+", "-", short_name)
    stem = f"{portable_name}-{time.strftime('%Y%m%d-%H%M%S')}"
    numbered_names = (f"{stem}-{number}" for number in itertools.count(2))
    new_path = Path(DEFAULT_PARENT_DIRECTORY, stem).absolute()
    while True:
        try:
            new_path.mkdir(parents=True)
        except FileExistsError:
            new_path = new_path.with_name(next(numbered_names))
        else:
            return RunDirectory(new_path)


def find_run_directory(path: Path) -> RunDirectory | None:
    """Return the run whose directory or episode file is `path`, or None."""
    if (path / file_names.SETTINGS_FILE).is_file():
        return RunDirectory(path)
    run = RunDirectory(path.parent.parent)
    if path.parent.name == file_names.EPISODE_DIRECTORY and run.settings_path.is_file():
        return run
    return None
