"""Scores from the setting `trial_command`."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from typing import IO

from bpe_ros.core.errors import BpeError
from bpe_ros.ros.environment import set_parent_death_signal
from bpe_ros.ros.tuning.score_sources.base import ScoreSource, TrialScore

MAX_LAST_LINE_BYTES = 4096


class CommandScoreSource(ScoreSource):
    """Runs a command that performs the trial, and prints the score as its last line."""

    def measure_score(self, parameter_lines: Sequence[str]) -> TrialScore:
        with tempfile.TemporaryFile() as output_file:
            exit_code = self._run_command(output_file)
            last_line = _read_last_line(output_file)
        if exit_code != 0:
            return TrialScore.from_failure(f"trial_command exited with code {exit_code}")
        return TrialScore.from_text(last_line, "the last line of trial_command")

    def _run_command(self, output_file: IO[bytes]) -> int:
        """Return the exit code. If the trial is stopped, the process group is terminated."""
        arguments = self._context.main_node.settings.trial_command
        try:
            process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=output_file,
                start_new_session=True,
                preexec_fn=set_parent_death_signal,
            )
        except OSError as error:
            raise BpeError(f"cannot run {arguments[0]}: {error.strerror}") from None
        try:
            self._context.wait_until(lambda: process.poll() is not None)
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
        return process.returncode


def _read_last_line(file: IO[bytes]) -> str:
    file_size = file.seek(0, os.SEEK_END)
    file.seek(max(0, file_size - MAX_LAST_LINE_BYTES))
    lines = file.read().decode(errors="replace").strip().split("\n")
    return lines[-1]
