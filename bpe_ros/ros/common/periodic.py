"""Periodic calls from a thread, which continue while a node's executor is blocked."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def run_in_background(callback: Callable[[], float]) -> Iterator[None]:
    """Call `callback` repeatedly in a new thread, for the duration of the block.

    Args:
        callback: a function that returns the delay in seconds until its next call.
    """
    stop_requested = threading.Event()

    def run_loop() -> None:
        while not stop_requested.wait(callback()):
            pass

    thread = threading.Thread(target=run_loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_requested.set()
        thread.join()
