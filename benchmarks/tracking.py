"""Trajectory tracking on vendors' arms in MuJoCo, against PD-type iterative learning control.

Usage: python -m benchmarks.tracking [--seeds 10] [--first-seed 0] [--arms UR5 Panda]
"""

import argparse
import math
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.signal import butter, sosfiltfilt

from benchmarks.arm_catalog import ARMS, Arm
from benchmarks.arm_system import ArmSystem
from benchmarks.tables import format_episode_count, print_header, print_row
from benchmarks.tracking_references import write_reference
from bpe_ros.core.arrays import Array
from bpe_ros.policies.dmp import compute_smoothstep
from bpe_ros.settings.loading import load_settings
from bpe_ros.tasks.track import TrackTask
from bpe_ros.training.session import open_session

TARGET_REDUCTION = 20
TARGET_REPEATABILITY_FACTOR = 2
REPORTED_EPISODE = 3
BUDGET = 5  # the budget only ends a run, and does not change its episodes
BASELINE_BUDGET = 10
BASELINE_RAMP_DURATION_S = 0.15


@dataclass(frozen=True)
class PdGains:
    """The law `u += Q(proportional e(t + lead_s) + derivative_s e'(t + lead_s))`.

    Q is a zero-phase Butterworth filter, which is applied to the whole correction.
    """

    proportional: float
    derivative_s: float
    lead_s: float
    cutoff_hz: float


# Of eight sets of gains, those that were best for a system with a seed from 100. Each system gets
# the one that is best for it.
BASELINE_GAINS = (
    PdGains(1.0, 0.03, 0.05, 5),
    PdGains(1.0, 0.01, 0.03, 12),
    PdGains(0.7, 0.04, 0.03, 12),
)


@dataclass(frozen=True)
class TrackingResult:
    """One system's results.

    Attributes:
        errors_mm: the true RMS tool error of each episode.
        target_mm: the error that counts as success.
        update_time_s: the mean processor time between two episodes.
    """

    errors_mm: Array
    target_mm: float
    update_time_s: float
    baseline_episode_count: float

    @property
    def reported_error_mm(self) -> float:
        """The error of the best of the first `REPORTED_EPISODE` episodes."""
        return float(self.errors_mm[:REPORTED_EPISODE].min())

    @property
    def episode_count(self) -> float:
        """The number of the first episode that meets the target, or infinity."""
        indices = np.flatnonzero(self.errors_mm <= self.target_mm)
        return indices[0] + 1 if len(indices) else math.inf


def measure_tracking(arm: Arm, seed: int) -> TrackingResult:
    """Run `task: track` with default settings, and then the baseline, on the system of `seed`."""
    with tempfile.TemporaryDirectory() as directory:
        values = write_reference(arm, seed, Path(directory))
        values |= {"backend": "robot", "run_dir": Path(directory, "run"), "episodes": BUDGET}
        with open_session(load_settings(None, values)) as session:
            task = session.problem.task
            assert isinstance(task, TrackTask)
            system = ArmSystem(task, arm, seed)
            start_time = time.process_time()
            session.learn(system)
            learning_time = time.process_time() - start_time
            best_command = session.controller.trajectory()
    errors = [compute_tool_error(task, motion.position) for motion in system.motions]
    start_time = time.process_time()
    repetitions = []
    for _ in range(2):
        system.follow_path(best_command)
        repetitions.append(system.motions[-1].position)
    episode_time = (time.process_time() - start_time) / len(repetitions)
    # The difference of two episodes has twice the variance of one.
    repeatability = compute_tool_error(task, *repetitions) / math.sqrt(2)
    target = max(errors[0] / TARGET_REDUCTION, TARGET_REPEATABILITY_FACTOR * repeatability)
    baseline_count = math.inf
    for gains in BASELINE_GAINS:
        budget = int(min(BASELINE_BUDGET, baseline_count - 1))  # only fewer episodes would count
        baseline_errors = run_baseline(ArmSystem(task, arm, seed), task, gains, target, budget)
        if baseline_errors[-1] <= target:
            baseline_count = len(baseline_errors)
    return TrackingResult(
        errors_mm=np.array(errors),
        target_mm=target,
        update_time_s=(learning_time - len(errors) * episode_time) / (len(errors) - 1),
        baseline_episode_count=baseline_count,
    )


def compute_tool_error(task: TrackTask, position: Array, reference: Array | None = None) -> float:
    """Return the RMS distance in mm between the tool paths of `position` and of `reference`."""
    paths = np.array([position, task.reference_path if reference is None else reference])
    transforms = task.robot.model.compute_link_transform(task.robot.tool_link, paths)
    offsets = np.diff(transforms[:, task.scored_samples, :3, 3], axis=0)
    return 1000 * math.sqrt(np.mean(np.sum(offsets**2, axis=-1)))


def run_baseline(
    system: ArmSystem, task: TrackTask, gains: PdGains, target_mm: float, budget: int
) -> list[float]:
    """Return each episode's tool error, until one meets `target_mm` or exceeds the first."""
    period = task.robot.control_period
    reference = task.reference_path
    lead_count = round(gains.lead_s / period)
    low_pass = butter(2, gains.cutoff_hz, fs=1 / period, output="sos")
    ramp = compute_smoothstep(np.clip(task.time / BASELINE_RAMP_DURATION_S, 0, 1))[:, None]
    correction = np.zeros_like(reference)
    tool_errors = []
    for _ in range(budget):
        error = reference - system.follow_path(reference + ramp * correction).position
        tool_errors.append(compute_tool_error(task, system.motions[-1].position))
        if not target_mm < tool_errors[-1] <= tool_errors[0]:
            break
        error = np.pad(error, ((0, lead_count), (0, 0)), "edge")[lead_count:]
        error_rate = np.gradient(error, period, axis=0)
        correction += gains.proportional * error + gains.derivative_s * error_rate
        correction = sosfiltfilt(low_pass, correction, axis=0)
    return tool_errors


def print_results(name: str, results: list[TrackingResult]) -> None:
    reductions = [result.errors_mm[0] / result.reported_error_mm for result in results]
    success_count = sum(result.episode_count <= REPORTED_EPISODE for result in results)
    episode_counts = [result.episode_count for result in results]
    baseline_counts = [result.baseline_episode_count for result in results]
    print_row(
        name,
        f"{np.median([result.errors_mm[0] for result in results]):.1f}",
        f"{np.median([result.reported_error_mm for result in results]):.2f}",
        f"{np.median(reductions):.0f} ({min(reductions):.0f})",
        f"{success_count} of {len(results)}",
        format_episode_count(np.median(episode_counts), BUDGET),
        format_episode_count(np.median(baseline_counts), BASELINE_BUDGET),
        f"{np.median([result.update_time_s for result in results]):.1f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    arguments = parser.parse_args()
    print_header(
        "Arm",
        "Error in episode 1, mm",
        f"Error by episode {REPORTED_EPISODE}, mm",
        "Reduction (worst)",
        f"Target met by episode {REPORTED_EPISODE}",
        "Episodes to the target",
        "PD-type baseline",
        "Time for an update, s",
    )
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    all_results = []
    for name in arguments.arms:
        arm = ARMS[name]
        results = [measure_tracking(arm, seed) for seed in seeds]
        print(*results, sep="\n", file=sys.stderr, flush=True)
        print_results(f"{name} (held out)" if arm.is_held_out else name, results)
        all_results += results
    print_results("All", all_results)


if __name__ == "__main__":
    main()
