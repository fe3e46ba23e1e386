"""Simulation of a stored controller, for `bpe evaluate` and for episode previews."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault
from bpe_ros.identification.fitted_model import load_fitted_model
from bpe_ros.settings import TASK_SETTING_NAMES, Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.settings.usage import reject_settings
from bpe_ros.simulation.backends import PYBULLET_BACKEND
from bpe_ros.simulation.factory import select_backend
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.outcome import SuccessRate
from bpe_ros.storage.preview import SIMULATED_LABELS, EpisodePreview, LabeledTrajectory
from bpe_ros.storage.returns import compute_mean_and_error, format_return
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_scoring_settings
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.evaluator_factory import create_evaluator, create_simulator
from bpe_ros.training.problem import Problem, create_problem
from bpe_ros.training.random_streams import RandomStream, create_rng
from bpe_ros.training.success import simulate_success_rate
from bpe_ros.training.validation import validate_controller

ACCEPTED_SETTING_NAMES = frozenset(
    {*TASK_SETTING_NAMES, "backend", "seed", "episodes", "config", "trust_code"} - {"reward_topic"}
)


@dataclass(frozen=True)
class EvaluationConfig:
    """The default and maximum episode counts of `evaluate_run`.

    Attributes:
        default_episode_count: the default number of episodes, if returns are stochastic.
        default_joint_step_count: for a `RobotTask`, the default number of episodes is increased
            until episodes times steps times joints reaches this value. The pendulum gets 1,000
            episodes.
    """

    default_episode_count: int = 100
    default_joint_step_count: int = 200_000
    max_episode_count: int = 10**6


@dataclass(frozen=True, kw_only=True)
class EvaluationSummary:
    """Statistics of a controller's simulated returns.

    Attributes:
        fault: the cause of a failed episode.
        success_rate: the simulated success rate, or None if the task has no success criterion.
    """

    mean_return: float
    standard_error: float
    min_return: float
    episode_count: int
    backend_name: str
    fault: Fault | None = None
    success_rate: SuccessRate | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the output of `bpe evaluate --json`. A number that is not finite is None."""
        return {
            "return_mean": _convert_to_json_number(self.mean_return),
            "return_error": _convert_to_json_number(self.standard_error),
            "return_worst": _convert_to_json_number(self.min_return),
            "episodes": self.episode_count,
            "backend": self.backend_name,
            "failure": self.fault.message if self.fault else "",
            "success_rate": self.success_rate.fraction if self.success_rate else None,
        }

    def __str__(self) -> str:
        if self.success_rate is None:
            return self._format_returns()
        return f"{self._format_returns()} Success rate: {self.success_rate}."

    def _format_returns(self) -> str:
        platform = f"in simulation ({self.backend_name})"
        if self.fault is not None:
            return f"An episode failed {platform}: {self.fault}."
        mean = format_return(self.mean_return, self.standard_error)
        if self.episode_count == 1:
            return f"Return {mean} in one episode {platform}."
        minimum = format_return(self.min_return)
        return f"Return {mean} over {self.episode_count:,} episodes {platform}; worst {minimum}."


def evaluate_run(
    run_path: Path,
    settings_file: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    config: EvaluationConfig = EvaluationConfig(),
) -> EvaluationSummary:
    """Simulate a run's controller under conditions that training has not used.

    `settings_file` and `overrides` change the run's task settings. No robot is moved.
    """
    overrides = overrides or {}
    command_settings = load_settings(settings_file, overrides)
    if command_settings.is_on_robot:
        raise BpeError("evaluate runs in simulation only; `bpe deploy` moves a robot")
    rejected_names = [
        name for name in overrides if name.partition(".")[0] not in ACCEPTED_SETTING_NAMES
    ]
    reject_settings(rejected_names, "evaluate")
    settings = _load_simulation_settings(RunDirectory(run_path), command_settings)
    problem = create_problem(settings)
    controller = load_controller(run_path)
    validate_controller(controller, problem, run_path)
    solution = problem.attach_inputs(controller.solution)
    episode_count = command_settings.episodes or _get_default_episode_count(problem, config)
    if episode_count > config.max_episode_count:
        raise BpeError(
            f"episodes is {episode_count:,}, but evaluate runs at most "
            f"{config.max_episode_count:,} episodes"
        )
    rng = create_rng(settings.seed, RandomStream.EVALUATION)
    conditions = problem.task.sample_conditions(rng, episode_count)
    candidates = solution.members[None]  # a batch of one
    with create_evaluator(problem, settings) as evaluator:
        evaluation = evaluator.evaluate_candidates(solution.policy, candidates, conditions)
    backend_name = select_backend(problem.task, settings)
    success_rate = None
    if problem.task.success_criterion is not None:
        success_rate = simulate_success_rate(problem, solution, backend_name, conditions)
    mean_return, standard_error = compute_mean_and_error(evaluation.returns[0])
    return EvaluationSummary(
        mean_return=mean_return,
        standard_error=standard_error,
        min_return=float(evaluation.returns.min()),
        episode_count=episode_count,
        backend_name=backend_name,
        fault=evaluation.first_fault,
        success_rate=success_rate,
    )


def simulate_preview(
    problem: Problem, run: RunDirectory, include_reward_terms: bool = True
) -> EpisodePreview:
    """Simulate one episode each of the initial and the final controller of `run`.

    The run's fitted model is used if there is one. The reward function is called only if
    `include_reward_terms` is true.
    """
    task = problem.robot_task
    if run.model_path.exists():
        posterior = load_fitted_model(run.model_path).posterior
        problem = problem.with_posterior(posterior, samples_posterior=False)
    controller_paths = (run.initial_controller_path, run.controller_path)
    episodes = []
    with create_simulator(problem) as simulator:
        for label, path in zip(SIMULATED_LABELS, controller_paths, strict=True):
            solution = problem.attach_inputs(load_controller(path).solution)
            episode = simulator.run_nominal_episode(solution)
            terms = {}
            if include_reward_terms:
                batch = episode.select_episodes((np.newaxis, np.newaxis))  # of batch shape (1, 1)
                faults = task.robot.check_episodes(batch)
                if not faults:
                    terms = task.itemize_return(episode).terms
            episodes.append(LabeledTrajectory(label=label, trajectory=episode, terms=terms))
    return EpisodePreview(
        scene=task.robot.scene,
        command_interface=task.robot.command_interface,
        markers=np.reshape(task.markers, (-1, 3)),
        episodes=tuple(episodes),
        tool=task.robot.tool,
        reference_path=task.reference_path,
        scored_samples=task.scored_samples,
    )


def _load_simulation_settings(run: RunDirectory, command_settings: Settings) -> Settings:
    """Return the settings with which `run` is evaluated.

    A hardware run is simulated in PyBullet, by default with its fitted model.
    """
    if run.load_settings().tune:
        raise BpeError(f"the run {run.path} tuned parameters, so it has nothing to simulate")
    if run.model_path.exists() and "model" not in command_settings.get_explicit_values():
        command_settings = command_settings.replace(model=run.model_path)
    settings = load_scoring_settings(run, command_settings)
    backend_name = PYBULLET_BACKEND if settings.is_on_robot else settings.backend
    return settings.replace(backend=backend_name, workers=1, cluster=None)


def _get_default_episode_count(problem: Problem, config: EvaluationConfig) -> int:
    task = problem.task
    if not problem.is_stochastic:
        return 1
    if not isinstance(task, RobotTask):
        return config.default_episode_count
    joint_step_count = task.step_count * task.robot.joint_count
    return max(config.default_episode_count, config.default_joint_step_count // joint_step_count)


def _convert_to_json_number(value: float) -> float | None:
    return value if math.isfinite(value) else None
