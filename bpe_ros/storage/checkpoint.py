"""Saves a run's progress so that the run can be resumed after a crash at any point."""

from typing import Any

from bpe_ros.core.checkpointable import Checkpointable
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import append_text, load_arrays, save_arrays, write_atomically
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.controller_file import save_controller
from bpe_ros.storage.metrics import METRICS_HEADER, MetricsRow, format_metrics_row
from bpe_ros.storage.migrations.checkpoint import migrate_checkpoint
from bpe_ros.storage.outcome import Outcome
from bpe_ros.storage.run_directory import RunDirectory

ROW_COUNT_KEY = "rows"  # the number of rows of metrics.csv that belong to the checkpoint


class CheckpointStore:
    """Writes the metrics, controller, outcome and checkpoint of `run`, whose lock the caller holds.

    Call `restore_trainer` first, also for a new run.
    """

    def __init__(self, run: RunDirectory) -> None:
        self._run = run
        self._saved_row_count = 0
        self._pending_lines: list[str] = []

    def restore_trainer(self, trainer: Checkpointable) -> bool:
        """Load the checkpoint into `trainer`, and discard the metrics rows after the checkpoint.

        Returns:
            False if the run is new, in which case `metrics.csv` is created with only its header.
        """
        run = self._run
        has_rows = False
        if run.metrics_path.exists():
            has_rows = run.metrics_path.stat().st_size > len(METRICS_HEADER)
        if not run.checkpoint_path.exists() and not has_rows:
            write_atomically(run.metrics_path, METRICS_HEADER.encode())
            return False
        state = load_arrays(run.checkpoint_path)
        try:
            row_count = int(state.pop(ROW_COUNT_KEY))
            trainer.restore(self._migrate_state(state, trainer))
        except KeyError as error:
            raise BpeError(
                f"{run.checkpoint_path} does not match these settings: it has no {error}"
            ) from None
        self._truncate_metrics(row_count)
        return True

    def add_metrics_row(self, row: MetricsRow) -> None:
        """Buffer `row` until the next `save_checkpoint`."""
        self._pending_lines.append(format_metrics_row(row))

    def save_checkpoint(
        self, trainer: Checkpointable, controller: Controller, outcome: Outcome
    ) -> None:
        """Write all files. The checkpoint is written last, so that the data it refers to exists."""
        run = self._run
        append_text(run.metrics_path, "".join(self._pending_lines))
        self._saved_row_count += len(self._pending_lines)
        self._pending_lines.clear()
        save_controller(controller, run.controller_path)
        for file_name, text in controller.policy.format_result_files(controller.members).items():
            write_atomically(run.path / file_name, text.encode())
        run.save_outcome(outcome)
        save_arrays(run.checkpoint_path, trainer.state() | {ROW_COUNT_KEY: self._saved_row_count})

    def _migrate_state(self, state: dict[str, Any], trainer: Checkpointable) -> dict[str, Any]:
        try:
            return migrate_checkpoint(state, trainer, self._run.controller_path)
        except ValueError as error:
            raise BpeError(f"{self._run.checkpoint_path} cannot be restored: {error}") from None

    def _truncate_metrics(self, row_count: int) -> None:
        path = self._run.metrics_path
        line_count = 1 + row_count  # with the header
        lines = path.read_bytes().splitlines(keepends=True)
        if len(lines) < line_count:
            raise BpeError(f"{path} is truncated: the checkpoint has {row_count} rows")
        write_atomically(path, b"".join(lines[:line_count]))
        self._saved_row_count = row_count
