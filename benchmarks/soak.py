"""Whether a run's memory stays constant, and whether killing its processes changes its result."""

import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.processes import find_descendants, measure_bpe, start_bpe
from benchmarks.tables import print_header, print_row

KILL_COUNT = 50
MAX_KILL_DELAY_S = 4
RECOVERY_BUDGET = 100_000
COMPARED_FILES = ("metrics.csv", "controller.npz", "checkpoint.npz")
MEMORY_ITERATION_COUNT = 10_000
MEMORY_EPISODES_PER_ITERATION = 40  # an upper bound
NODE_ROLES = ("learner", "runner")


def count_iterations(run_path: Path) -> int:
    metrics_path = run_path / "metrics.csv"
    if not metrics_path.exists():
        return 0
    return metrics_path.read_bytes().count(b"\n") - 1


def measure_crash_recovery(directory: Path) -> None:
    """Kill random processes of one run, and compare its files with an uninterrupted run."""
    learn_command = f"learn episodes:={RECOVERY_BUDGET}"
    resume_command = "learn workers:=2 run_dir:=interrupted resume:=true"
    run_path = directory / "interrupted"
    measure_bpe(f"{learn_command} --no-ros run_dir:=reference", directory)
    rng = random.Random(0)
    kill_counts: Counter[str] = Counter()
    interrupted_iterations = set()
    process = start_bpe(f"{learn_command} workers:=2 run_dir:=interrupted", directory)
    while kill_counts.total() < KILL_COUNT:
        role = rng.choice([*NODE_ROLES, "worker"])
        while not find_descendants(process, role):
            exit_code = process.poll()
            if exit_code == 0:
                raise RuntimeError(f"the run ended after only {kill_counts.total()} kills")
            if exit_code is not None:
                process = start_bpe(resume_command, directory)
            time.sleep(0.05)
        time.sleep(rng.uniform(0, MAX_KILL_DELAY_S))
        role_processes = find_descendants(process, role)
        if role_processes:
            with suppress(psutil.NoSuchProcess):
                rng.choice(role_processes).kill()
                kill_counts[role] += 1
                interrupted_iterations.add(count_iterations(run_path))
    if process.wait() != 0:
        measure_bpe(resume_command, directory)

    is_identical = all(
        (run_path / name).read_bytes() == (directory / "reference" / name).read_bytes()
        for name in COMPARED_FILES
    )
    breakdown = ", ".join(
        f"{kill_count} of the {role}" for role, kill_count in sorted(kill_counts.items())
    )
    print_row(
        f"{KILL_COUNT} kills ({breakdown}), at {len(interrupted_iterations)} different checkpoints",
        "bit for bit equal",
        "equal" if is_identical else "DIFFERENT",
    )


def measure_memory_growth(directory: Path) -> None:
    budget = MEMORY_EPISODES_PER_ITERATION * MEMORY_ITERATION_COUNT
    arguments = f"learn backend:=fast population:=16 repeats:=2 episodes:={budget} run_dir:=long"
    early_iteration = MEMORY_ITERATION_COUNT // 10
    process = start_bpe(arguments, directory)
    early_memory = measure_node_memory(process, directory / "long", early_iteration)
    late_memory = measure_node_memory(process, directory / "long", MEMORY_ITERATION_COUNT)
    process.wait()
    for role in NODE_ROLES:
        print_row(
            f"The {role}'s memory at iterations {early_iteration:,} and {MEMORY_ITERATION_COUNT:,}",
            "constant",
            f"{early_memory[role]:.1f} and {late_memory[role]:.1f} MB",
        )


def measure_node_memory(process: psutil.Popen, run_path: Path, iteration: int) -> dict[str, float]:
    """Wait until the run reaches `iteration`, and return each node's resident memory in MB."""
    while count_iterations(run_path) < iteration:
        if process.poll() is not None:
            raise RuntimeError(f"the run ended before iteration {iteration}")
        time.sleep(0.2)
    memory_by_role = {}
    for role in NODE_ROLES:
        (node_process,) = find_descendants(process, role)
        memory_by_role[role] = node_process.memory_info().rss / 2**20
    return memory_by_role


def main() -> None:
    print_header("", "Target", "Measured")
    with tempfile.TemporaryDirectory() as directory:
        measure_memory_growth(Path(directory))
        measure_crash_recovery(Path(directory))


if __name__ == "__main__":
    main()
