"""Measures processor time."""

import os
import time
from collections.abc import Callable


def measure_processor_time(
    function: Callable[[], object], call_count: int, round_count: int = 3
) -> float:
    """Return the seconds per call in the fastest round of `call_count` calls, after a warm-up."""
    function()
    durations = []
    for _ in range(round_count):
        start_time = time.process_time()
        for _ in range(call_count):
            function()
        durations.append((time.process_time() - start_time) / call_count)
    return min(durations)


def pin_to_one_core() -> None:
    """Run this process and its children on one core, so that no library benefits from threads."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
