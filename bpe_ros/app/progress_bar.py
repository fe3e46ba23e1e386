"""A progress bar for a terminal, which prints occasional lines if the output is a log."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

TERMINAL_UPDATE_PERIOD_S = 0.2
LOG_UPDATE_PERIOD_S = 5.0
REFRESH_RATE_HZ = 4
SPEED_ESTIMATE_WINDOW_S = 3600


class ProgressBar:
    """A context manager that shows progress and the remaining time on standard error."""

    def __init__(self, completed: float, total: float) -> None:
        self._is_terminal = sys.stderr.isatty()
        self._display = Progress(
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            disable=not self._is_terminal,
            transient=True,
            refresh_per_second=REFRESH_RATE_HZ,
            speed_estimate_period=SPEED_ESTIMATE_WINDOW_S,
        )
        self._task_id = self._display.add_task("starting", total=total, completed=int(completed))
        self._next_update_time = 0.0

    def __enter__(self) -> Self:
        self._display.__enter__()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._display.__exit__(None, None, None)

    def update_progress(self, completed: float, description: str) -> None:
        """Move the bar to `completed`. Changes of the `description` are throttled."""
        self._display.update(self._task_id, completed=completed)
        if time.monotonic() < self._next_update_time:
            return
        remaining_time = self._display.tasks[0].time_remaining
        if remaining_time:
            description += f", {timedelta(seconds=remaining_time)} left"
        self.show_message(description)
        period = TERMINAL_UPDATE_PERIOD_S if self._is_terminal else LOG_UPDATE_PERIOD_S
        self._next_update_time = time.monotonic() + period

    def show_message(self, message: str) -> None:
        """Show `message` at once, until the next call of `update_progress`."""
        self._display.update(self._task_id, description=message)
        self._next_update_time = 0.0
        if not self._is_terminal:
            print(message, file=sys.stderr, flush=True)
