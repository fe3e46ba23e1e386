"""Signal handling and exit codes of a command or a node."""

import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bpe_ros.core.errors import BpeError
from bpe_ros.core.status import enable_status_output

EXIT_INTERRUPTED = 130
PROGRAM_NAME = os.environ.get("BPE_COMMAND", "bpe")  # as the user types it
INTERRUPT_RETRY_DELAY_S = 0.01

shutdown_requested = threading.Event()
"""Set once the process has received a signal to stop."""


def run_main(main: Callable[[], int | None]) -> int:
    """Call `main` and return the exit code. A `BpeError` is printed without a traceback.

    The first SIGINT, SIGTERM or SIGHUP raises `KeyboardInterrupt` in `main`. Later signals are
    ignored, so that a second Ctrl-C cannot interrupt a robot's stop or a checkpoint.
    """
    # The matrices are small, so more threads only compete for cores, and may round differently.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    enable_status_output()
    sys.unraisablehook = _handle_unraisable_exception
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
        signal_numbers.append(signal.SIGHUP)
    for signal_number in signal_numbers:
        signal.signal(signal_number, _handle_signal)
    try:
        return main() or 0
    except BaseException as error:
        if shutdown_requested.is_set():  # an extension module may convert the interrupt
            return EXIT_INTERRUPTED
        if not isinstance(error, BpeError | OSError):
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    finally:
        for signal_number in signal_numbers:
            signal.signal(signal_number, signal.SIG_IGN)


def format_shell_path(path: Path) -> str:
    """Return `path` quoted for a shell, and relative if it is in the working directory."""
    working_directory = Path.cwd()
    if path.is_relative_to(working_directory):
        path = path.relative_to(working_directory)
    return shlex.quote(str(path))


def _handle_signal(*_: object) -> None:
    if not shutdown_requested.is_set():
        shutdown_requested.set()
        raise KeyboardInterrupt


def _handle_unraisable_exception(event: Any) -> None:
    """Send SIGINT again if Python discarded a `KeyboardInterrupt` in a finalizer."""
    if event.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(event)
        return
    shutdown_requested.clear()
    threading.Timer(INTERRUPT_RETRY_DELAY_S, signal.raise_signal, [signal.SIGINT]).start()
