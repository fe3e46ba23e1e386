"""`duration: fastest` on vendors' arms in MuJoCo, against TOPP-RA under the same limits.

Usage: python -m benchmarks.retiming [--seeds 10] [--first-seed 0] [--arms UR5 Panda]
"""

import argparse
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.arm_catalog import ARMS, Arm
from benchmarks.arm_system import ArmSystem, TrueMotion
from benchmarks.retiming_trials import compute_toppra_duration, fit_dynamics, sample_path
from benchmarks.tables import print_header, print_row
from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.episode_csv import format_csv
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.tasks import create_task, load_task_robot
from bpe_ros.tasks.track import TrackTask
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG
from bpe_ros.training.logging_evaluator import LoggingEvaluator
from bpe_ros.training.problem import Problem
from bpe_ros.training.sequential_trainer import TrainerContext
from bpe_ros.training.tracking.trainer import TrackingTrainer

FILE_TIME_S = np.linspace(0, 10, 201)
EPISODE_COUNT = 3
SATURATION_FRACTION = 0.999


# The settings of each case, besides the arm's.
CASES = {"defaults": {}, "torque-limited": {"max_acceleration": 1000}}


@dataclass(frozen=True)
class RetimingResult:
    """One path's results.

    Attributes:
        duration_ratio: the reference's duration over TOPP-RA's.
        is_within_limits: whether the safety monitor accepts every true state of the episodes.
        speed_ratio: the true arm's largest fraction of a speed limit.
        saturated_fraction: the fraction of the motion in which some servo is at its effort limit.
    """

    duration_s: float
    duration_ratio: float
    compute_time_s: float
    is_within_limits: bool
    speed_ratio: float
    saturated_fraction: float


def run_seed(
    arm: Arm, seed: int, case_names: list[str], directory: Path
) -> dict[str, RetimingResult]:
    """Return the result of each case, for the path and the true dynamics of `seed`."""
    rng = np.random.default_rng([seed, 3])
    path = sample_path(load_task_robot(load_settings(None, arm.get_setting_values())), rng)
    file_path = directory / "path.csv"
    rows = np.column_stack([FILE_TIME_S, path(FILE_TIME_S / FILE_TIME_S[-1])])
    file_path.write_text(format_csv(["time", *arm.joint_names], rows.tolist()))
    values = {"task": "track", "trajectory": file_path, "duration": "fastest"}
    results = {}
    fitted_dynamics = None
    for name in case_names:
        settings = load_settings(None, arm.get_setting_values() | values | CASES[name])
        task = create_task(settings, reject_unused=False)
        robot = task.robot
        system = ArmSystem(task, arm, seed)
        fitted_dynamics = fitted_dynamics or fit_dynamics(system, rng)
        start_time = time.process_time()
        task = task.with_fitted_robot(robot, fitted_dynamics)
        compute_time = time.process_time() - start_time

        reference = task.reference
        duration = reference.step_count * robot.control_period
        all_dynamics = [robot.model.tree.urdf_dynamics, fitted_dynamics]
        motion = run_tracking(task, settings, system)
        fault = robot.check_state(motion.position, motion.velocity)
        fault = fault or robot.scene.check_collision(motion.position)
        is_saturated = abs(motion.effort) > SATURATION_FRACTION * robot.limits.effort
        results[name] = RetimingResult(
            duration_s=duration,
            duration_ratio=duration / compute_toppra_duration(path, robot, all_dynamics),
            compute_time_s=compute_time,
            is_within_limits=fault is None,
            speed_ratio=float((abs(motion.velocity) / robot.limits.speed).max()),
            saturated_fraction=is_saturated.any(axis=1).mean(),
        )
    return results


def run_tracking(task: TrackTask, settings: Settings, system: ArmSystem) -> TrueMotion:
    """Return the true motions of the first episodes of `task: track`, one after the other."""
    problem = Problem(task=task, policy=task.create_policy(), is_stochastic=False)
    first_index = len(system.motions)
    system.task = task
    with tempfile.TemporaryDirectory() as directory, suppress(BpeError):
        context = TrainerContext(
            problem=problem,
            initial_solution=TrackingTrainer.create_initial_solution(problem, settings),
            budget=EPISODE_COUNT,
            settings=settings.replace(backend="robot"),
            config=DEFAULT_TRAINING_CONFIG,
            run_path=Path(directory),
            on_status=lambda message: None,
        )
        with LoggingEvaluator(lambda _: system, task, context.run_path) as evaluator:
            list(TrackingTrainer(context).run_iterations(evaluator))
    motions = system.motions[first_index:]
    return TrueMotion(
        position=np.vstack([motion.position for motion in motions]),
        velocity=np.vstack([motion.velocity for motion in motions]),
        effort=np.vstack([motion.effort for motion in motions]),
    )


def print_results(case_name: str, arm_name: str, results: list[RetimingResult]) -> None:
    excess = np.array([result.duration_ratio - 1 for result in results])
    print_row(
        case_name,
        arm_name,
        f"{np.median([result.duration_s for result in results]):.2f}",
        f"{np.median(excess):+.1%}",
        f"{excess.max():+.1%}",
        f"{sum(result.is_within_limits for result in results)} of {len(results)}",
        f"{max(result.speed_ratio for result in results):.2f}",
        f"{max(result.saturated_fraction for result in results):.0%}",
        f"{np.median([result.compute_time_s for result in results]):.2f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    results = {case_name: defaultdict(list) for case_name in arguments.cases}
    with tempfile.TemporaryDirectory() as directory:
        for arm_name in arguments.arms:
            for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
                for case_name, result in run_seed(
                    ARMS[arm_name], seed, arguments.cases, Path(directory)
                ).items():
                    results[case_name][arm_name].append(result)
    print_header(
        "limits",
        "arm",
        "duration, s",
        "over TOPP-RA, median",
        "worst",
        "within limits",
        "peak speed over its limit",
        "saturated, worst",
        "CPU, s",
    )
    for case_name, results_by_arm in results.items():
        for arm_name, arm_results in results_by_arm.items():
            print_results(case_name, arm_name, arm_results)


if __name__ == "__main__":
    main()
