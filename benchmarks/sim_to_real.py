"""Robot episodes until a controller from simulation works on a system that differs from its URDF.

python -m benchmarks.sim_to_real [--rigs N] [--first-seed N] [--recordings DIRECTORY] [PART ...]

`--rigs` is the number of test systems. The parts are panda and recordings. The latter needs the
directory of the DFKI RIC double pendulum: sketch.urdf, fit-*.csv and check-*.csv. The swing-ups
are in `benchmarks.swing_ups`.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bpe_ros
from benchmarks.adaptation import (
    FIRST_SYSTEM_SEED,
    AdaptationResult,
    adapt_controller,
    learn_in_simulation,
    print_required_episodes,
)
from benchmarks.panda_system import PandaSystem
from benchmarks.paths import PANDA_DIRECTORY
from benchmarks.tables import print_header
from bpe_ros.app.fit import fit_model
from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import Solution
from bpe_ros.identification.predictive_model import PredictiveModel
from bpe_ros.recordings.reader import read_series
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.controller import Controller
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.session import Session
from bpe_ros.training.trainer import Trainer

PARTS = ("panda", "recordings")
REFERENCE_SEARCH_BUDGET = 1000
TARGET_GAIN_FRACTION = 0.95
PREDICTION_PERIOD_S = 0.002
PREDICTION_STEP_COUNT = 250


def measure_panda(seeds: range) -> None:
    settings = load_settings(PANDA_DIRECTORY / "motion.yaml", {"backend": "fast"})
    required_counts = []
    iteration_times = []
    with tempfile.TemporaryDirectory() as directory:
        session = learn_in_simulation(settings, Path(directory))
        for seed in seeds:
            system = PandaSystem(session.problem.robot_task, seed)
            run = adapt_controller(settings, session.controller, system)
            required_count = count_panda_episodes(settings, session, run, seed)
            required_counts.append(required_count)
            iteration_times.append(run.max_iteration_time_s)
            message = f"Panda, seed {seed}: {required_count} required of {run}"
            print(message, file=sys.stderr, flush=True)
    print_required_episodes("Panda", "bpe_ros", required_counts)
    print(f"Panda: {max(iteration_times):.1f} s between two at most.")


def count_panda_episodes(
    settings: Settings, session: Session, run: AdaptationResult, seed: int
) -> float:
    """Return the episodes until `run` has 95% of the possible gain over the result of `session`.

    The possible gain is measured by a long search from the final controller, without noise.
    """
    problem = session.problem
    system = PandaSystem(problem.robot_task, seed, has_noise=False)
    conditions = problem.robot_task.create_home_conditions()

    def compute_return(controller: Controller) -> float:
        candidates = controller.members[None]
        return system.evaluate_candidates(controller.policy, candidates, conditions).returns.item()

    warm_start = Solution(problem.policy, run.final_controller.members[:1])
    setup = OptimizerFactory(settings).create_setup(
        problem, REFERENCE_SEARCH_BUDGET, warm_start=warm_start
    )
    trainer = Trainer(setup.problem, setup.optimizer, REFERENCE_SEARCH_BUDGET, seed=0)
    final_metrics = list(trainer.run_iterations(system))[-1]
    best_return = max(final_metrics["controller_return"], compute_return(run.final_controller))
    initial_return = compute_return(session.controller)
    threshold = initial_return + TARGET_GAIN_FRACTION * (best_return - initial_return)
    return run.count_required_episodes(lambda controller: compute_return(controller) >= threshold)


def measure_identification(recordings_directory: Path) -> None:
    """Fit a model to some recordings of a real robot, and predict the others."""
    with tempfile.TemporaryDirectory() as model_directory:
        setting_values = {
            "urdf": recordings_directory / "sketch.urdf",
            "recordings": sorted(recordings_directory.glob("fit-*.csv")),
            "run_dir": model_directory,
        }
        start_time = time.process_time()
        fit_model(load_settings(None, setting_values))
        fit_time = time.process_time() - start_time
        model = bpe_ros.load_model(model_directory)
    validation_paths = sorted(recordings_directory.glob("check-*.csv"))
    errors = [f"{compute_prediction_error(model, path):.3f}" for path in validation_paths]
    print(
        f"Real double pendulum: errors of {', '.join(errors)} rad, after a fit of {fit_time:.1f} s."
    )


def compute_prediction_error(model: PredictiveModel, path: Path) -> float:
    """Return the RMS error in rad of consecutive 0.5 s predictions from the measured state."""
    series = read_series(path, model.joints)
    times = np.arange(series.time[0], series.time[-1], PREDICTION_PERIOD_S)

    def resample_signal(samples: Array) -> Array:
        return np.column_stack([np.interp(times, series.time, column) for column in samples.T])

    position = resample_signal(series.position)
    velocity = resample_signal(series.velocity)
    command = resample_signal(series.command)
    errors = []
    for start in range(0, len(times) - PREDICTION_STEP_COUNT - 1, PREDICTION_STEP_COUNT):
        end = start + PREDICTION_STEP_COUNT
        predicted_position = model.predict(
            position[start], velocity[start], command[start:end], PREDICTION_PERIOD_S
        )
        errors.append(predicted_position - position[start + 1 : end + 1])
    return float(np.sqrt(np.mean(np.square(errors))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--rigs", dest="system_count", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=FIRST_SYSTEM_SEED)
    parser.add_argument("--recordings", type=Path)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.system_count)
    parts = arguments.parts or PARTS
    print_header("system", "method", "median", "worst", "worked at once", "worked in the end")
    if "panda" in parts:
        measure_panda(seeds)
    if "recordings" in parts and arguments.recordings:
        measure_identification(arguments.recordings)


if __name__ == "__main__":
    main()
