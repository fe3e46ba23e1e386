"""The reach, the throw and the walk of `examples/`, compared with pycma and Optuna.

python -m benchmarks.motions [--seeds N] [--first-seed N] [--tune] [PART ...]

The parts are reach, throw, walk and library. `--tune` searches the baselines' options instead.
"""

import argparse
import contextlib
import io
import itertools
import math
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import bpe_ros
from benchmarks.adaptation import ROBOT_BUDGET, adapt_controller
from benchmarks.motion_baselines import SAMPLERS, Proposal, SubspaceSampler
from benchmarks.paths import EXAMPLES_DIRECTORY
from benchmarks.tables import format_episode_count, print_header, print_row
from benchmarks.throwing_system import ThrowingSystem
from bpe_ros.app.library import build_library
from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.optimizers.presampled_subspace import PresampledSubspaceOptimizer
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.library import load_library_file
from bpe_ros.tasks.custom import CustomTask
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import create_problem
from bpe_ros.training.trainer import Trainer

REACH_TOLERANCE_M = 0.002
BIN_TOLERANCE_M = 0.1
MIN_WALKING_SPEED_M_S = 0.5
WALK_STARTUP_TIME_S = 1

# bpe_ros checks a trajectory's limits without an episode, so a baseline resamples at no cost too.
MAX_SAMPLE_ATTEMPT_COUNT = 30
FAILURE_RETURN = -1e9  # replaces -inf for a baseline
TUNING_SIGMAS = (0.5, 1.5, 4.0)
MAX_TUNING_BUDGET = 600
LIBRARY_TARGET_COUNT = 50


def compute_reach_error(task: CustomTask, episode: Trajectory, target: Array) -> float:
    """Return the final distance in m from the gripper to (3,) `target`."""
    transform = task.robot.model.compute_link_transform("panda_grasptarget", episode.position[-1])
    return float(np.linalg.norm(transform[:3, 3] - target))


def is_target_reached(task: CustomTask, episode: Trajectory) -> bool:
    return compute_reach_error(task, episode, task.settings.params["target"]) < REACH_TOLERANCE_M


def is_ball_in_bin(task: CustomTask, episode: Trajectory) -> bool:
    ball_position = episode.signals["ball/pose"][-1, :3]
    bin_position = task.robot.scene.objects["bin"].mount_transform[:3, 3]
    return bool(abs(ball_position - bin_position).max() < BIN_TOLERANCE_M)


def is_walking_forward(task: CustomTask, episode: Trajectory) -> bool:
    """Return whether the base advances along x at the minimum speed after the start-up time."""
    base_x = task.robot.scene.stack_poses(episode.signals)[:, 0, 0]
    initial_x = base_x[episode.time >= WALK_STARTUP_TIME_S][0]
    final_x = base_x[-1]
    min_distance = MIN_WALKING_SPEED_M_S * (episode.time[-1] - WALK_STARTUP_TIME_S)
    return bool(abs(final_x - initial_x) >= min_distance and final_x > min_distance)


@dataclass(frozen=True)
class BaselineOptions:
    """One of `SAMPLERS`, the number of smooth basis directions that it searches, and its sigma."""

    sampler_name: str
    rank: int
    sigma: float


@dataclass(frozen=True, kw_only=True)
class MotionExample:
    """An example, and how it is benchmarked.

    Attributes:
        budget: the number of episodes that a method may use.
        baselines: the best options that `--tune` found for each sampler.
        tuning_ranks: the ranks that `--tune` tries.
    """

    budget: int
    is_successful: Callable[[CustomTask, Trajectory], bool]
    baselines: tuple[BaselineOptions, ...]
    tuning_ranks: tuple[int, ...]


EXAMPLES = {
    "reach": MotionExample(
        budget=1000,
        is_successful=is_target_reached,
        baselines=(
            BaselineOptions("pycma", rank=7, sigma=0.5),
            BaselineOptions("Optuna", rank=7, sigma=0.5),
        ),
        tuning_ranks=(7, 14),
    ),
    "throw": MotionExample(
        budget=2000,
        is_successful=is_ball_in_bin,
        baselines=(
            BaselineOptions("pycma", rank=16, sigma=4.0),
            BaselineOptions("Optuna", rank=8, sigma=4.0),
        ),
        tuning_ranks=(8, 16),
    ),
    "walk": MotionExample(
        budget=1000,
        is_successful=is_walking_forward,
        baselines=(
            BaselineOptions("pycma", rank=10, sigma=1.5),
            BaselineOptions("Optuna", rank=10, sigma=1.5),
        ),
        tuning_ranks=(10, 16),
    ),
}


@dataclass(frozen=True)
class TrainingResult:
    """The default run of bpe_ros.

    Attributes:
        episodes_to_success: the number of episodes until the optimizer's mean was first
            successful, or infinity.
        is_successful: whether the final `controller` is successful.
    """

    episodes_to_success: float
    controller: Controller
    is_successful: bool


class MotionTrial:
    """One of `EXAMPLES` with one seed. It runs one method once."""

    def __init__(self, name: str, seed: int) -> None:
        self.settings = load_settings(EXAMPLES_DIRECTORY / name / f"{name}.yaml", {"seed": seed})
        problem = create_problem(self.settings)
        setup = OptimizerFactory(self.settings).create_setup(problem, problem.task.default_budget)
        self.problem = setup.problem
        self.task = setup.problem.task
        self.simulator = create_simulator(setup.problem)
        self._example = EXAMPLES[name]
        self._optimizer = setup.optimizer

    def has_fault(self, episode: Trajectory) -> bool:
        """Return whether `episode` violates a limit or collides."""
        batch = episode.select_episodes((None, None))  # adds the candidate and condition axes
        return bool(self.task.robot.check_episodes(batch))

    def is_successful(self, parameters: Array) -> bool:
        """Return whether (n,) `parameters` solve the example. This episode is not counted."""
        solution = Solution(self.problem.policy, parameters[None])
        episode = self.simulator.run_nominal_episode(solution)
        return not self.has_fault(episode) and self._example.is_successful(self.task, episode)

    def run_bpe_ros(self) -> TrainingResult:
        optimizer = self._optimizer
        trainer = Trainer(self.problem, optimizer, self.task.default_budget, self.settings.seed)
        episodes_to_success = math.inf
        for _ in trainer.run_iterations(self.simulator):
            if math.isinf(episodes_to_success) and self.is_successful(optimizer.mean):
                episodes_to_success = trainer.episode_count
        return TrainingResult(
            episodes_to_success=episodes_to_success,
            controller=Controller.for_robot(trainer.solution, self.task.robot),
            is_successful=self.is_successful(trainer.solution.mean_parameters),
        )

    def run_baseline(self, options: BaselineOptions, budget: int) -> float:
        """Return the number of episodes until the best candidate is successful, or infinity.

        The baseline starts from the goal sampling of bpe_ros, whose episodes are counted.
        """
        episode_count = self._run_presampling()
        sampler = SAMPLERS[options.sampler_name](options.rank, options.sigma, self.settings.seed)
        best_return = -math.inf
        while episode_count + sampler.batch_size <= budget:
            proposals = [self._propose_feasible(sampler) for _ in range(sampler.batch_size)]
            candidates = np.array([self._convert_to_parameters(proposal) for proposal in proposals])
            returns = self._evaluate_candidates(candidates)
            episode_count += len(candidates)
            sampler.report_returns(proposals, np.maximum(returns, FAILURE_RETURN))
            if returns.max() > best_return:
                best_return = returns.max()
                if self.is_successful(candidates[returns.argmax()]):
                    return episode_count
        return math.inf

    def _run_presampling(self) -> int:
        """Run the optimizer's goal sampling, if it has any, and return the number of episodes."""
        optimizer = self._optimizer
        episode_count = 0
        while isinstance(optimizer, PresampledSubspaceOptimizer) and optimizer.is_presampling:
            returns = self._evaluate_candidates(optimizer.ask())
            optimizer.tell(returns)
            episode_count += len(returns)
        return episode_count

    def _propose_feasible(self, sampler: SubspaceSampler) -> Proposal:
        """Return the first proposal within the limits, or else the last proposal."""
        compute_margins = self._optimizer.margins
        if compute_margins is None:
            return sampler.propose_candidate()
        for _ in range(MAX_SAMPLE_ATTEMPT_COUNT):
            proposal = sampler.propose_candidate()
            if compute_margins(self._convert_to_parameters(proposal)[None])[0] >= 0:
                break
            sampler.reject_proposal(proposal)
        return proposal

    def _convert_to_parameters(self, proposal: Proposal) -> Array:
        basis = self._optimizer.basis[:, : len(proposal.coordinates)]
        return self._optimizer.origin + basis @ proposal.coordinates

    def _evaluate_candidates(self, candidates: Array) -> Array:
        policy = self.problem.policy
        conditions = self.task.create_home_conditions()
        result = self.simulator.evaluate_candidates(policy, candidates[:, None], conditions)
        return result.returns[:, 0]


def print_episode_counts(
    name: str, method_name: str, episode_counts: list[float], budget: int, suffix: str = ""
) -> None:
    solved_count = sum(episode_count <= budget for episode_count in episode_counts)
    print_row(
        name,
        method_name,
        format_episode_count(np.median(episode_counts), budget),
        format_episode_count(max(episode_counts), budget),
        f"{solved_count} of {len(episode_counts)}{suffix}",
    )


def compare_with_baselines(name: str, seeds: range) -> None:
    example = EXAMPLES[name]
    trials = [MotionTrial(name, seed) for seed in seeds]
    results = [trial.run_bpe_ros() for trial in trials]
    episode_counts = [result.episodes_to_success for result in results]
    success_count = sum(result.is_successful for result in results)
    suffix = f"; {success_count} at the end of the default run"
    print_episode_counts(name, "bpe_ros", episode_counts, example.budget, suffix)
    for options in example.baselines:
        episode_counts = [
            MotionTrial(name, seed).run_baseline(options, example.budget) for seed in seeds
        ]
        print_episode_counts(name, options.sampler_name, episode_counts, example.budget)
    if name == "throw":
        episode_counts = [
            count_throw_adaptation_episodes(trial, result.controller)
            for trial, result in zip(trials, results, strict=True)
        ]
        label = "throw, on the simulated robot"
        print_episode_counts(
            label, "bpe_ros", episode_counts, ROBOT_BUDGET, f"; {episode_counts.count(0)} at once"
        )


def count_throw_adaptation_episodes(trial: MotionTrial, initial_controller: Controller) -> float:
    system = ThrowingSystem(trial.problem, trial.settings)

    def is_successful(controller: Controller) -> bool:
        return is_ball_in_bin(trial.task, system.follow_path(controller.trajectory()))

    run = adapt_controller(trial.settings, initial_controller, system)
    required_count = run.count_required_episodes(is_successful)
    message = f"throw, seed {trial.settings.seed}: {required_count} required of {run}"
    print(message, file=sys.stderr, flush=True)
    return required_count


def tune_baselines(name: str, seeds: range) -> None:
    example = EXAMPLES[name]
    budget = min(example.budget, MAX_TUNING_BUDGET)
    grid = itertools.product(SAMPLERS, example.tuning_ranks, TUNING_SIGMAS)
    for sampler_name, rank, sigma in grid:
        options = BaselineOptions(sampler_name, rank=rank, sigma=sigma)
        episode_counts = [MotionTrial(name, seed).run_baseline(options, budget) for seed in seeds]
        label = f"{sampler_name}, {rank} directions, sigma {sigma}"
        print_episode_counts(name, label, episode_counts, budget)


def measure_reach_libraries(seeds: range) -> None:
    """Print the errors of each seed's library, at random targets in its range."""
    episode_counts = []
    errors_by_seed = []
    fault_count = 0
    for seed in seeds:
        trial = MotionTrial("reach", seed)
        with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
            library = bpe_ros.load_library(build_library(trial.settings.replace(run_dir=directory)))
            episode_counts.append(load_library_file(Path(directory)).episode_counts.sum())
        lower, upper = library.ranges["target"]
        errors_mm = []
        for target in np.random.default_rng(seed).uniform(lower, upper, (LIBRARY_TARGET_COUNT, 3)):
            solution = Solution(trial.problem.policy, library(target=target).members)
            episode = trial.simulator.run_nominal_episode(solution)
            if trial.has_fault(episode):
                fault_count += 1
            errors_mm.append(1000 * compute_reach_error(trial.task, episode, target))
        errors_by_seed.append(errors_mm)
    medians = np.median(errors_by_seed, axis=1)
    max_error = np.max(errors_by_seed)
    print(
        f"Libraries of {np.median(episode_counts):,.0f} episodes: median errors of "
        f"{medians.min():.1f} to {medians.max():.1f} mm, the worst {max_error:.0f} mm. "
        f"{fault_count} of {np.size(errors_by_seed)} motions violate a limit or collide."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*EXAMPLES, "library"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print_header("task", "method", "median episodes", "worst", "solved")
    for name in arguments.parts:
        if name == "library":
            measure_reach_libraries(seeds)
        elif arguments.tune:
            tune_baselines(name, seeds)
        else:
            compare_with_baselines(name, seeds)


if __name__ == "__main__":
    main()
