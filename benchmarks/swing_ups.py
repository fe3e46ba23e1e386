"""Swing-ups on test systems that differ from their URDFs, against the baselines.

python -m benchmarks.swing_ups [--rigs N] [--first-seed N] [--rigs-per-run N] [--workers N]
    [--randomization] [--reference-checkout DIRECTORY] [NAME ...]

`--rigs` is the number of test systems of each kind, and `--rigs-per-run` of them start from the
same simulated run. `--randomization` adds domain randomization, which is slow.
`--reference-checkout` names a checkout of commit 259842d, whose computing time is then measured on
the same systems. `benchmarks.sac` is another baseline.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.adaptation import ROBOT_BUDGET, adapt_controller, learn_in_simulation
from benchmarks.ilqr_baseline import design_baseline, supports_task
from benchmarks.randomization_baseline import RandomizationBaseline, RandomizationResult
from benchmarks.swing_up_pushes import PushTrial
from benchmarks.swing_up_reference import (
    REFERENCE_COMMIT,
    REFERENCE_NAMES,
    ComputingTime,
    measure_reference,
)
from benchmarks.swing_up_system import SWING_UP_NAMES, SwingUpSystem, load_swing_up_settings
from benchmarks.tables import print_header, print_row
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from bpe_ros.training.session import Session

FIRST_SEED = 300  # lower seeds were used during development
TARGET_EPISODE_COUNT = 3
NOT_MEASURED = "-"
HEADINGS = (
    "rig",
    "own model",
    "at once",
    f"within {TARGET_EPISODE_COUNT}",
    f"within {ROBOT_BUDGET}",
    "pushed over",
    "pushed in the swing",
    "computing: median, worst",
    f"{REFERENCE_COMMIT}: median, worst",
    "iLQR and TVLQR",
    "domain randomization",
    "that, and then model-free",
)


@dataclass(frozen=True)
class SystemResult:
    """The result of learning on one test system. The push trials are of the final controller.

    Attributes:
        required_count: the episode count from which the controller is reliable, or infinity.
        episode_count: the number of episodes after which the run stopped.
        max_iteration_time_s: the longest processor time between two episodes.
    """

    required_count: float
    episode_count: int
    max_iteration_time_s: float
    recovers_from_fall: bool
    recovers_during_swing: bool


@dataclass(frozen=True)
class GroupResult:
    """Whether a simulated run is reliable with the URDF's dynamics, and its systems' results."""

    is_nominally_reliable: bool
    systems: list[SystemResult]


def measure_group(name: str, seeds: tuple[int, ...]) -> GroupResult:
    """Learn in simulation with the first of `seeds`, and then on the test system of each."""
    settings = load_swing_up_settings(name, seed=seeds[0])
    results = []
    with tempfile.TemporaryDirectory() as directory:
        session = learn_in_simulation(settings, Path(directory))
        nominal_system = SwingUpSystem(session.problem.robot_task, seed=None)
        for seed in seeds:
            results.append(measure_system(settings.replace(seed=seed), session))
            print(f"{name}, seed {seed}: {results[-1]}", file=sys.stderr, flush=True)
        return GroupResult(nominal_system.is_controller_reliable(session.controller), results)


def measure_system(settings: Settings, simulated_session: Session) -> SystemResult:
    """Learn on the test system of `settings.seed`, from the result of `simulated_session`."""
    system = SwingUpSystem(simulated_session.problem.robot_task, settings.seed)
    run = adapt_controller(settings, simulated_session.controller, system)
    push_trial = PushTrial(system, run.final_controller, settings.seed)
    return SystemResult(
        required_count=run.count_required_episodes(system.is_controller_reliable),
        episode_count=run.episode_count,
        max_iteration_time_s=run.max_iteration_time_s,
        recovers_from_fall=push_trial.push_in_balance().is_successful,
        recovers_during_swing=push_trial.push_during_swing().is_successful,
    )


def measure_ilqr(name: str, seeds: range) -> list[bool]:
    """Return whether the baseline is reliable on each system, or nothing if it does not apply."""
    task = create_task(load_swing_up_settings(name))
    if not supports_task(task):
        return []
    controller = design_baseline(task)
    is_reliable = SwingUpSystem(task, seed=None).is_controller_reliable(controller)
    print(f"{name}: iLQR is reliable on the URDF: {is_reliable}", file=sys.stderr, flush=True)
    return [SwingUpSystem(task, seed).is_controller_reliable(controller) for seed in seeds]


def measure_randomization(name: str, seeds: tuple[int, ...]) -> list[RandomizationResult]:
    settings = load_swing_up_settings(name, seed=seeds[0])
    with tempfile.TemporaryDirectory() as directory:
        baseline = RandomizationBaseline(settings, Path(directory))
        return [baseline.measure_system(seed) for seed in seeds]


class SwingUpMeasurement:
    """The jobs that measure one kind of swing-up."""

    def __init__(self, executor: Executor, name: str, arguments: argparse.Namespace) -> None:
        """Submit the jobs that the command line `arguments` select."""
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.system_count)
        seed_groups = list(batched(seeds, arguments.group_size))
        self._name = name
        self._reference_job: Future[ComputingTime] | None = None
        if arguments.reference_checkout and name in REFERENCE_NAMES:
            self._reference_job = executor.submit(
                measure_reference, arguments.reference_checkout, name, seeds
            )
        self._group_jobs = [executor.submit(measure_group, name, group) for group in seed_groups]
        self._ilqr_job = executor.submit(measure_ilqr, name, seeds)
        self._randomization_jobs = []
        if arguments.randomization:
            self._randomization_jobs = [
                executor.submit(measure_randomization, name, group) for group in seed_groups
            ]

    def print_results(self) -> None:
        """Wait for the jobs, and print one row with the columns `HEADINGS`."""
        groups = [job.result() for job in self._group_jobs]
        systems = [system for group in groups for system in group.systems]
        required_counts = np.array([system.required_count for system in systems])
        times = [system.max_iteration_time_s for system in systems]
        baselines = [result for job in self._randomization_jobs for result in job.result()]
        print_row(
            self._name,
            format_success_count(group.is_nominally_reliable for group in groups),
            format_success_count(required_counts == 0),
            format_success_count(required_counts <= TARGET_EPISODE_COUNT),
            format_success_count(np.isfinite(required_counts)),
            format_success_count(system.recovers_from_fall for system in systems),
            format_success_count(system.recovers_during_swing for system in systems),
            ComputingTime(median_s=float(np.median(times)), worst_s=max(times)),
            self._reference_job.result() if self._reference_job else NOT_MEASURED,
            format_success_count(self._ilqr_job.result()),
            format_success_count(result.randomization_count == 0 for result in baselines),
            format_success_count(np.isfinite(result.model_free_count) for result in baselines),
        )


def format_success_count(outcomes: Iterable[bool]) -> str:
    outcome_list = list(outcomes)
    if not outcome_list:
        return NOT_MEASURED
    return f"{sum(outcome_list)} of {len(outcome_list)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=SWING_UP_NAMES)
    parser.add_argument("--rigs", dest="system_count", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--rigs-per-run", dest="group_size", type=int, default=1)
    parser.add_argument("--workers", dest="worker_count", type=int, choices=(1, 2), default=2)
    parser.add_argument("--randomization", action="store_true")
    parser.add_argument("--reference-checkout", type=Path)
    arguments = parser.parse_args()
    print(
        f"{arguments.system_count} rigs of each kind, from seed {arguments.first_seed}. "
        f"Rigs that start from the same simulated run: {arguments.group_size}.\n"
    )
    print_header(*HEADINGS)
    executor = ProcessPoolExecutor(
        arguments.worker_count, initializer=threadpool_limits, initargs=(1,)
    )
    try:
        names = arguments.names or SWING_UP_NAMES
        measurements = [SwingUpMeasurement(executor, name, arguments) for name in names]
        for measurement in measurements:
            measurement.print_results()
    finally:
        executor.shutdown(cancel_futures=True)


if __name__ == "__main__":
    main()
