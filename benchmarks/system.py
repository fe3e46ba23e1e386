"""The start-up time, the overhead of ROS, and the speedup from workers."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.processes import fill_compilation_cache, measure_bpe
from benchmarks.tables import print_header, print_row
from bpe_ros.settings import Settings
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.problem import create_problem

HELP_REPEAT_COUNT = 9
RUN_REPEAT_COUNT = 3
BATCH_SIZE = 32
WARMUP_BATCH_COUNT = 3
MEASURED_BATCH_COUNT = 9


def measure_help_time(directory: Path) -> None:
    durations = [measure_bpe("--help", directory).duration_s for _ in range(HELP_REPEAT_COUNT)]
    print_row("`bpe --help`", "under 0.3 s", f"{statistics.median(durations):.2f} s")


def measure_ros_overhead(directory: Path) -> None:
    """Compare runs with and without ROS, less the start-up time: a run of 200 episodes."""
    commands = {
        "ros": "learn",
        "ros start-up": "learn episodes:=200",
        "local": "learn --no-ros",
        "local start-up": "learn --no-ros episodes:=200",
    }
    durations: dict[str, list[float]] = {name: [] for name in commands}
    for _ in range(RUN_REPEAT_COUNT):
        for name, command in commands.items():
            durations[name].append(measure_bpe(command, directory).duration_s)
    medians = {name: statistics.median(samples) for name, samples in durations.items()}
    ros_time = medians["ros"] - medians["ros start-up"]
    local_time = medians["local"] - medians["local start-up"]
    print_row("The default run in all, through ROS", "about 30 s", f"{medians['ros']:.1f} s")
    print_row(
        "The default run through ROS against `--no-ros`, without start-up",
        "at most 1.3x",
        f"{ros_time / local_time:.2f}x ({ros_time:.1f} s, {local_time:.1f} s)",
    )


def measure_batch_time(worker_count: int) -> float:
    """Return the median wall time in seconds of one batch of the arm in PyBullet."""
    settings = Settings(task="arm", workers=worker_count)
    problem = create_problem(settings)
    rng = np.random.default_rng(0)
    candidates = rng.normal(size=(BATCH_SIZE, 1, problem.policy.parameter_count))
    conditions = problem.task.sample_conditions(rng, 1)
    durations = []
    with create_evaluator(problem, settings) as evaluator:
        for _ in range(WARMUP_BATCH_COUNT + MEASURED_BATCH_COUNT):
            start_time = time.perf_counter()
            evaluator.evaluate_candidates(problem.policy, candidates, conditions)
            durations.append(time.perf_counter() - start_time)
    return statistics.median(durations[WARMUP_BATCH_COUNT:])


def measure_worker_speedup() -> None:
    serial_time_ms = 1e3 * measure_batch_time(worker_count=1)
    parallel_time_ms = 1e3 * measure_batch_time(worker_count=2)
    print_row(
        f"Two workers on {BATCH_SIZE} PyBullet arm episodes",
        "1.7x faster",
        f"{serial_time_ms / parallel_time_ms:.2f}x "
        f"({serial_time_ms:.0f} ms, {parallel_time_ms:.0f} ms)",
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        fill_compilation_cache(Path(directory))
        print_header("", "Target", "Measured")
        measure_help_time(Path(directory))
        measure_ros_overhead(Path(directory))
    measure_worker_speedup()


if __name__ == "__main__":
    main()
