"""The accuracy and speed of identification from measured efforts.

    python -m benchmarks.identification [arms] [tiago] [speed] [--figaroh DIR] [--baseline DIR]

`tiago` needs a checkout of github.com/thanhndv212/figaroh-examples, whose logs of a TIAGo are by
Thanh Nguyen, CNRS and Toward. `speed` compares with a checkout of an older bpe_ros, if given.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import yaml

import bpe_ros
from benchmarks.arm_catalog import ARMS, Arm
from benchmarks.arm_system import ArmSystem, ArmTruth
from benchmarks.identification_trials import (
    IdentificationTrial,
    TrueLinkBaseline,
    create_identification_task,
    design_paths,
    filter_motion,
    record_trial,
)
from benchmarks.paths import REPOSITORY_DIRECTORY
from benchmarks.tables import print_header, print_row
from bpe_ros.app.fit import fit_model
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.model_adaptation import FittedRobot, apply_fitted_model
from bpe_ros.identification.pipeline import IdentificationResult, identify_dynamics
from bpe_ros.identification.predictive_model import PredictiveModel
from bpe_ros.identification.regression.estimates import JOINT_FIELDS, DynamicsEstimates, Estimate
from bpe_ros.recordings.episode_csv import format_csv
from bpe_ros.recordings.recording import Recording
from bpe_ros.robot.rigid_body import RigidBodyDynamics
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.run_recording import load_fit_robot

PARTS = ("arms", "tiago", "speed")
MAX_MASS_ERROR = 0.02

TIAGO_DIRECTORY = "examples/tiago"
TIAGO_JOINTS = ("torso_lift_joint", *(f"arm_{number}_joint" for number in range(1, 8)))
# FIGAROH's gear ratios times its motor constants. It ignores the torso's and the wrist's efforts.
TIAGO_EFFORT_SCALE = (0, 13.6, 13.6, -8.7, -8.7, 0, 0, 0)
TIAGO_CUTOFF_HZ = 2.0  # FIGAROH's filter on the positions
FIGAROH_ERROR_NM = 1.713

SPEED_ARM = "Panda"
SPEED_EPISODE_COUNTS = (1, 3, 9, 18)  # of 30 s each
MAX_BASELINE_EPISODE_COUNT = 3


@dataclass(frozen=True)
class TrialScore:
    """The scores of one seed. A mass error is relative to the true mass.

    Attributes:
        error_ratio, urdf_error_ratio: the torque error on the test motion, over the baseline's.
        mass_error: of a fit that starts from the URDF.
        differential_mass_error: of a fit with `model:=`, after one without the payload.
        is_covered: for each estimate of the first fit, whether its interval has the true value.
        is_differential_covered: the same for the payload of the second fit.
    """

    error_ratio: float
    urdf_error_ratio: float
    mass_error: float
    differential_mass_error: float
    baseline_mass_error: float
    is_covered: dict[str, list[bool]]
    is_differential_covered: list[bool]


def score_trial(trial: IdentificationTrial, arm: Arm) -> TrialScore:
    robot = trial.system.task.robot
    truth = trial.system.truth

    def fit_episodes(
        episodes: list[Trajectory], earlier_model: FittedRobot | None = None
    ) -> tuple[IdentificationResult, DynamicsEstimates]:
        identification = identify_dynamics(robot, [Recording("run", episodes)], earlier_model)
        assert identification.efforts is not None
        return identification, identification.efforts.estimates

    def compute_mass_error(mass: float) -> float:
        return abs(mass / truth.payload_mass_kg - 1)

    identification, estimates = fit_episodes(trial.episodes)
    unloaded_model = apply_fitted_model(robot, fit_episodes(trial.unloaded_episodes)[0].model)
    _, differential_estimates = fit_episodes(trial.episodes, unloaded_model)
    baseline = TrueLinkBaseline(trial)
    compute_error = trial.test_motion.compute_rms_error
    baseline_error = compute_error(baseline.compute_efforts)
    fitted_error = compute_error(PredictiveModel(identification.model).compute_efforts)
    urdf_error = compute_error(robot.rigid_body_dynamics.compute_inverse_dynamics)
    differential_mass = differential_estimates.payloads[arm.flange_link].mass.value
    return TrialScore(
        error_ratio=fitted_error / baseline_error,
        urdf_error_ratio=urdf_error / baseline_error,
        mass_error=compute_mass_error(estimates.payloads[arm.flange_link].mass.value),
        differential_mass_error=compute_mass_error(differential_mass),
        baseline_mass_error=compute_mass_error(baseline.payload_mass_kg),
        is_covered=check_coverage(estimates, truth, arm),
        is_differential_covered=check_coverage(differential_estimates, truth, arm)["payload"],
    )


def check_coverage(
    estimates: DynamicsEstimates, truth: ArmTruth, arm: Arm
) -> dict[str, list[bool]]:
    """Return whether each interval contains its true value, by the kind of value."""

    def check_intervals(values: Iterable[Estimate], true_values: Iterable[float]) -> list[bool]:
        pairs = zip(values, true_values, strict=True)
        return [estimate.lower <= true_value <= estimate.upper for estimate, true_value in pairs]

    payload = estimates.payloads[arm.flange_link]
    true_payload = [truth.payload_mass_kg, *truth.payload_center_m]
    is_covered = {"payload": check_intervals([payload.mass, *payload.center], true_payload)}
    for name in JOINT_FIELDS:
        joint_estimates = [fields[name] for fields in estimates.joints.values()]
        is_covered[name] = check_intervals(joint_estimates, getattr(truth, name))
    return is_covered


def score_arm(name: str, seeds: range, center_sigma_m: float) -> list[TrialScore]:
    arm = ARMS[name]
    task = create_identification_task(arm)
    paths = design_paths(task)
    scores = []
    for seed in seeds:
        scores.append(score_trial(record_trial(task, arm, paths, seed, center_sigma_m), arm))
        print(f"{name}: seed {seed} is done", file=sys.stderr, flush=True)
    return scores


def measure_arms(arm_names: Sequence[str], seeds: range, center_sigma_m: float) -> None:
    labels = [f"{name} (held out)" if ARMS[name].is_held_out else name for name in arm_names]
    with ProcessPoolExecutor() as pool:
        arm_scores = pool.map(
            partial(score_arm, seeds=seeds, center_sigma_m=center_sigma_m), arm_names
        )
        scores_by_label = dict(zip(labels, arm_scores, strict=True))
    scores_by_label["all"] = [score for scores in scores_by_label.values() for score in scores]

    print_header("arm", "torque error over the baseline's: median, worst", "the URDF's: median")
    for label, scores in scores_by_label.items():
        ratios = [score.error_ratio for score in scores]
        urdf_ratio = np.median([score.urdf_error_ratio for score in scores])
        print_row(label, f"{np.median(ratios):.2f}, {max(ratios):.2f}", f"{urdf_ratio:.0f}")
    print()
    print_header("arm", "payload mass from the URDF", "after a run without it", "baseline")
    for label, scores in scores_by_label.items():
        print_row(
            label,
            format_mass_errors([score.mass_error for score in scores]),
            format_mass_errors([score.differential_mass_error for score in scores]),
            format_mass_errors([score.baseline_mass_error for score in scores]),
        )
    print()
    kinds = ("payload", *JOINT_FIELDS)
    print_header("arm", *kinds, "payload after a run without it")
    for label, scores in scores_by_label.items():
        fractions = [
            np.concatenate([score.is_covered[kind] for score in scores]).mean() for kind in kinds
        ]
        fractions.append(np.mean([score.is_differential_covered for score in scores]))
        print_row(label, *(f"{fraction:.0%}" for fraction in fractions))


def format_mass_errors(errors: Sequence[float]) -> str:
    count = sum(error <= MAX_MASS_ERROR for error in errors)
    return f"{np.median(errors):.1%}; {count} of {len(errors)} within {MAX_MASS_ERROR:.0%}"


def write_effort_log(
    path: Path, joint_names: Sequence[str], time: Array, position: Array, effort: Array
) -> None:
    headings = [f"{name}/{signal}" for signal in ("position", "effort") for name in joint_names]
    rows = np.column_stack([time, position, effort]).tolist()
    path.write_text(format_csv(["time", *headings], rows))


def measure_tiago(figaroh_directory: Path, work_directory: Path) -> None:
    """Fit the log `dynamic`, and predict every unfiltered effort of `calibration_slow`."""
    tiago_directory = figaroh_directory.absolute() / TIAGO_DIRECTORY

    def read_log(name: str) -> tuple[Array, Array, Array]:
        directory = tiago_directory / "data/identification" / name
        position = np.loadtxt(directory / "tiago_position.csv", delimiter=",", skiprows=1)
        effort = np.loadtxt(directory / "tiago_effort.csv", delimiter=",", skiprows=1)
        return position[:, 0], position[:, 1:], effort[:, 1:]

    log_path = work_directory / "dynamic.csv"
    write_effort_log(log_path, TIAGO_JOINTS, *read_log("dynamic"))
    setting_values = {
        "urdf": tiago_directory / "urdf/tiago_48_hey5.urdf",
        "joints": list(TIAGO_JOINTS),
        "effort_scale": list(TIAGO_EFFORT_SCALE),
        "recordings": [log_path],
        "run_dir": work_directory / "tiago",
    }
    settings = load_settings(None, setting_values)
    fit_model(settings)

    time, position, raw_effort = read_log("calibration_slow")
    effort = raw_effort * TIAGO_EFFORT_SCALE
    motion = filter_motion(position, effort, np.median(np.diff(time)), TIAGO_CUTOFF_HZ)
    robot = load_fit_robot(settings)
    zeros = np.zeros(robot.joint_count)
    links = replace(robot.nominal_dynamics, damping=zeros, friction=zeros)
    urdf_model = RigidBodyDynamics(robot.model.tree, links, robot.gravity)
    models = {
        "the URDF's links": urdf_model.compute_inverse_dynamics,
        "`bpe fit`": bpe_ros.load_model(work_directory / "tiago").compute_efforts,
    }
    print_header("model", "RMS error, N m", "arm_1", "arm_2", "arm_3", "arm_4")
    for label, compute_efforts in models.items():
        error = compute_efforts(motion.position, motion.velocity, motion.acceleration) - effort
        mean_squares = np.mean(error[:, np.nonzero(TIAGO_EFFORT_SCALE)[0]] ** 2, axis=0)
        rms_errors = np.sqrt([mean_squares.mean(), *mean_squares])
        print_row(label, *(f"{rms_error:.3f}" for rms_error in rms_errors))
    print_row("FIGAROH, as published", FIGAROH_ERROR_NM, *[""] * 4)


def time_python(checkout: Path, *arguments: str) -> float:
    """Return the CPU seconds of a Python process that imports bpe_ros from `checkout`."""

    def get_child_time() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start_time = get_child_time()
    subprocess.run(
        [sys.executable, *arguments],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout.absolute())},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return get_child_time() - start_time


def time_fit_command(checkout: Path, settings_path: Path, log_path: Path) -> Array:
    """Return the CPU seconds of `bpe fit`: in all, and without its imports."""
    with tempfile.TemporaryDirectory() as run_directory:
        arguments = [str(settings_path), f"recordings:=[{log_path}]", f"run_dir:={run_directory}"]
        total_time = time_python(checkout, "-m", "bpe_ros", "fit", *arguments)
    return total_time - np.array([0, time_python(checkout, "-c", "import bpe_ros.app.fit")])


def measure_speed(baseline_checkout: Path | None, work_directory: Path) -> None:
    """Fit one log of positions and efforts, in which the motions of `bpe identify` repeat."""
    arm = ARMS[SPEED_ARM]
    task = create_identification_task(arm)
    system = ArmSystem(task, arm, seed=0)
    fast_paths = design_paths(task)[1:]
    settings_path = work_directory / "arm.yaml"
    settings_path.write_text(yaml.safe_dump(arm.get_setting_values()))
    log_path = work_directory / "log.csv"
    print_header("recording", "CPU s (without imports)", "the baseline checkout", "ratio")
    for episode_count in SPEED_EPISODE_COUNTS:
        parts = [fast_paths[index % len(fast_paths)][1:] for index in range(episode_count)]
        episode = system.follow_path(np.vstack([task.robot.home, *parts]))
        write_effort_log(
            log_path, arm.joint_names, episode.time[1:], episode.position[1:], episode.effort
        )
        checkouts = [REPOSITORY_DIRECTORY]
        if baseline_checkout is not None and episode_count <= MAX_BASELINE_EPISODE_COUNT:
            checkouts.append(baseline_checkout)
        if episode_count == SPEED_EPISODE_COUNTS[0]:
            for checkout in checkouts:  # numba compiles on the first call
                time_fit_command(checkout, settings_path, log_path)
        times = [time_fit_command(checkout, settings_path, log_path) for checkout in checkouts]
        cells = ["{:.1f} ({:.1f})".format(*checkout_times) for checkout_times in times]
        if len(times) > 1:
            cells.append("{:.3f} ({:.3f})".format(*times[0] / times[1]))
        print_row(f"{episode.time[-1]:.0f} s", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--center-error", type=float, default=0.0, help="of the links' centers of mass, in m"
    )
    parser.add_argument("--figaroh", type=Path, help="a checkout of figaroh-examples")
    parser.add_argument("--baseline", type=Path, help="a checkout of an older bpe_ros")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    if not set(parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if "tiago" in parts and arguments.figaroh is None:
        parser.error("tiago needs --figaroh")
    with tempfile.TemporaryDirectory() as work_directory:
        if "arms" in parts:
            seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
            measure_arms(arguments.arms, seeds, arguments.center_error)
        if "tiago" in parts:
            print()
            measure_tiago(arguments.figaroh, Path(work_directory))
        if "speed" in parts:
            print()
            measure_speed(arguments.baseline, Path(work_directory))


if __name__ == "__main__":
    main()
