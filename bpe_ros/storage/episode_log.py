"""The log of a robot's episodes, which writes each episode to disk when the episode ends."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bpe_ros.core.arrays import Array, hash_arrays
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.files import append_text, write_atomically
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.recordings.episode_csv import format_episode_csv
from bpe_ros.signals.base import SignalSource
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.controller_file import save_controller
from bpe_ros.storage.file_names import EPISODE_DIRECTORY, EPISODE_LOG_FILE
from bpe_ros.storage.migrations.episode_log import migrate_episode_row
from bpe_ros.tasks.conditions import SEED_COLUMN, encode_conditions

COLUMN_NAMES = ("episode", "key", "return", "cause", "terms", "fault_code")
RUNNING_MARKER_FILE = ".playing"  # the number and key of an episode that has not ended
INTERRUPTION_FAULT = Fault(FaultCode.INTERRUPTED, "the run or its runner was interrupted")


@dataclass(frozen=True)
class EpisodeEntry:
    """One row of `episodes.csv`.

    Attributes:
        number: the episode's position in the log, starting at 1.
        key: the episode's hash, from `compute_episode_key`.
        episode_return: the return; -inf if the episode failed, or None if the episode could not be
            scored and was repeated.
        fault: the cause of the failure or of the repetition.
        terms: the reward's named terms.
    """

    number: int
    key: str
    episode_return: float | None
    fault: Fault | None = None
    terms: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_scored(self) -> bool:
        return self.episode_return is not None

    def get_recording_path(self, run_path: Path) -> Path:
        """Return the path of the episode's recorded signals, which need not exist."""
        return _get_episode_path(run_path, self.number, ".csv")

    def get_candidate_path(self, run_path: Path) -> Path:
        """Return the path of the episode's controller file, which need not exist."""
        return _get_episode_path(run_path, self.number, ".npz")


class EpisodeLog:
    """Appends to the log in `run_path`, whose lock the caller holds.

    Attributes:
        entries: all rows of the log, in order.
        repeated_count: the number of episodes that moved the robot, but gave no new return.
    """

    def __init__(self, run_path: Path, signal_sources: Sequence[SignalSource] = ()) -> None:
        """Open the log, and rewrite its file in the current format.

        `signal_sources` define the columns of each episode's recording.
        """
        self.entries = read_episode_entries(run_path)
        self._run_path = run_path
        self._signal_sources = signal_sources
        self._marker_path = run_path / EPISODE_DIRECTORY / RUNNING_MARKER_FILE
        self._resumed_entries = {entry.key: entry for entry in self.entries if entry.is_scored}
        self.repeated_count = len(self.entries) - len(self._resumed_entries)
        self._marker_path.parent.mkdir(exist_ok=True)
        lines = [",".join(COLUMN_NAMES) + "\n", *map(_format_entry, self.entries)]
        write_atomically(run_path / EPISODE_LOG_FILE, "".join(lines).encode())
        self._log_interrupted_episode()

    def find_resumed_entry(self, key: str) -> EpisodeEntry | None:
        """Return the scored episode with `key` from before the log was opened, or None."""
        return self._resumed_entries.get(key)

    def start_episode(self, key: str, controller: Controller) -> None:
        """Record that the robot starts to move, so that the episode counts even after a crash."""
        self._log_interrupted_episode()
        self._save_candidate(controller)
        write_atomically(self._marker_path, f"{self._next_number} {key}".encode())

    def finish_episode(
        self,
        key: str,
        controller: Controller,
        episode_return: float | None,
        *,
        fault: Fault | None = None,
        trajectory: Trajectory | None = None,
        terms: Mapping[str, float] | None = None,
    ) -> EpisodeEntry:
        """Append an episode, with or without a preceding `start_episode`.

        `trajectory` is the episode's recording, which may be incomplete. `EpisodeEntry` describes
        `key`, `episode_return`, `fault` and `terms`.
        """
        entry = EpisodeEntry(
            number=self._next_number,
            key=key,
            episode_return=None if episode_return is None else float(episode_return),
            fault=fault,
            terms=dict(terms or {}),
        )
        self._save_candidate(controller)
        if trajectory is not None:
            text = format_episode_csv(trajectory, self._signal_sources)
            write_atomically(entry.get_recording_path(self._run_path), text.encode())
        self._append_entry(entry)
        return entry

    def close(self) -> None:
        """Log an episode that was started but not finished."""
        self._log_interrupted_episode()

    @property
    def _next_number(self) -> int:
        return len(self.entries) + 1

    def _save_candidate(self, controller: Controller) -> None:
        save_controller(controller, _get_episode_path(self._run_path, self._next_number, ".npz"))

    def _log_interrupted_episode(self) -> None:
        if not self._marker_path.exists():
            return
        number, key = self._marker_path.read_text().split()
        if int(number) >= self._next_number:
            self._append_entry(
                EpisodeEntry(
                    number=self._next_number, key=key, episode_return=None, fault=INTERRUPTION_FAULT
                )
            )
        self._marker_path.unlink(missing_ok=True)

    def _append_entry(self, entry: EpisodeEntry) -> None:
        append_text(self._run_path / EPISODE_LOG_FILE, _format_entry(entry))
        self.entries.append(entry)
        if not entry.is_scored:
            self.repeated_count += 1
        self._marker_path.unlink(missing_ok=True)


def compute_episode_key(members: Array, conditions: EpisodeConditions, candidate_index: int) -> str:
    """Return the hash by which a resumed run finds an episode in the log.

    Args:
        members: (M, n) the candidate's parameters.
        conditions: the conditions of the single episode.
        candidate_index: the candidate's index in the batch, so that equal candidates get different
            keys.
    """
    encoded_conditions = encode_conditions(conditions)
    encoded_conditions[:, SEED_COLUMN] += candidate_index
    return hash_arrays(members, encoded_conditions)


def read_episode_entries(run_path: Path) -> list[EpisodeEntry]:
    """Return the rows of a run's log, or none without a log. A truncated last line is ignored."""
    path = run_path / EPISODE_LOG_FILE
    if not path.exists():
        return []
    complete_lines, _, _ = path.read_bytes().rpartition(b"\n")
    try:
        rows = csv.DictReader(complete_lines.decode().splitlines())
        return [
            _parse_entry(number, migrate_episode_row(row))
            for number, row in enumerate(rows, start=1)
        ]
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise BpeError(
            f"{path} is corrupt: a row has a missing or invalid value ({error})"
        ) from None


def _get_episode_path(run_path: Path, number: int, suffix: str) -> Path:
    return run_path / EPISODE_DIRECTORY / f"{number:04d}{suffix}"


def _parse_entry(number: int, row: Mapping[str, str]) -> EpisodeEntry:
    fault = None
    if row["fault_code"]:
        fault = Fault(FaultCode(row["fault_code"]), row["cause"])
    return EpisodeEntry(
        number=number,
        key=row["key"],
        episode_return=float(row["return"]) if row["return"] else None,
        fault=fault,
        terms=json.loads(row["terms"] or "{}"),
    )


def _format_entry(entry: EpisodeEntry) -> str:
    row = {"episode": str(entry.number), "key": entry.key}
    if entry.is_scored:
        row["return"] = repr(entry.episode_return)
    if entry.fault is not None:
        row["cause"] = " ".join(entry.fault.message.split())  # each row is one line
        row["fault_code"] = entry.fault.code.value
    if entry.terms:
        row["terms"] = json.dumps(entry.terms)
    buffer = io.StringIO()
    csv.DictWriter(buffer, COLUMN_NAMES, lineterminator="\n").writerow(row)
    return buffer.getvalue()
