"""Status output of the commands: notices, and progress of work that has no progress bar.

Library code logs to a `bpe_ros.*` logger, so a Python program gets no output unless it configures
logging. A notice has level INFO, and a progress message has level `PROGRESS`.
"""

import logging
import sys
import time

PROGRESS = logging.INFO - 1
PROGRESS_DELAY_S = 2.0  # work that ends sooner prints nothing
PROGRESS_PERIOD_S = 5.0


class _StatusHandler(logging.Handler):
    """Prints every notice, and throttles progress messages."""

    def __init__(self) -> None:
        super().__init__()
        self._next_progress_time = time.monotonic() + PROGRESS_DELAY_S

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == PROGRESS:
            if time.monotonic() < self._next_progress_time:
                return
            self._next_progress_time = time.monotonic() + PROGRESS_PERIOD_S
        print(record.getMessage(), file=sys.stderr, flush=True)


def enable_status_output() -> None:
    """Print the package's notices and progress messages on standard error."""
    logger = logging.getLogger("bpe_ros")
    logger.handlers = [_StatusHandler()]
    logger.setLevel(PROGRESS)
    logger.propagate = False
