"""Measures how often a controller meets its task's success criterion."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import MOTION_DURATION, Trajectory
from bpe_ros.policies.base import TrajectoryPolicy
from bpe_ros.recordings.episode_csv import read_episode_csv
from bpe_ros.storage.outcome import SuccessRate
from bpe_ros.storage.recorded_episodes import list_solution_entries
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, TrainingConfig
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import Problem
from bpe_ros.training.random_streams import RandomStream, create_rng

SuccessRateFunction = Callable[[Solution[Any]], SuccessRate | None]
"""Returns the success rate of a solution, or None if there is no episode to classify."""


def create_simulated_success_function(
    problem: Problem, backend_name: str, seed: int, config: TrainingConfig = DEFAULT_TRAINING_CONFIG
) -> SuccessRateFunction | None:
    """Return a function that simulates success rates, or None if the task has no criterion.

    The episode conditions depend only on `seed`.
    """
    if problem.task.success_criterion is None:
        return None

    def measure_success_rate(solution: Solution[Any]) -> SuccessRate:
        episode_count = config.success_episode_count if problem.is_stochastic else 1
        rng = create_rng(seed, RandomStream.SUCCESS_RATE)
        conditions = problem.task.sample_conditions(rng, episode_count)
        return simulate_success_rate(problem, solution, backend_name, conditions)

    return measure_success_rate


def create_recorded_success_function(
    problem: Problem, run_path: Path
) -> SuccessRateFunction | None:
    """Return a function that classifies the recordings in `run_path`.

    Return None if the task has no success criterion.
    """
    if problem.task.success_criterion is None:
        return None
    return partial(_read_success_rate, problem.robot_task, run_path)


def is_successful(success_function: SuccessRateFunction | None, solution: Solution[Any]) -> bool:
    """Return False only if the success rate of `solution` is known to be too low."""
    if success_function is None:
        return True
    success_rate = success_function(solution)
    return success_rate is None or success_rate.is_sufficient


def simulate_success_rate(
    problem: Problem, solution: Solution[Any], backend_name: str, conditions: EpisodeConditions
) -> SuccessRate:
    """Return the success rate under `conditions`. An episode that violates a limit is a failure."""
    task = problem.robot_task
    criterion = task.success_criterion
    assert criterion is not None
    candidates = solution.members[None]  # a batch of one
    success_count = 0
    with create_simulator(problem, backend_name) as simulator:
        batch_size = simulator.get_max_batch_size()
        for start_index in range(0, len(conditions), batch_size):
            batch_conditions = conditions.select_episodes(
                slice(start_index, start_index + batch_size)
            )
            episodes = simulator.run_episodes(solution.policy, candidates, batch_conditions)
            is_valid = np.ones(episodes.batch_shape, bool)
            for fault_index in task.robot.check_episodes(episodes):
                is_valid[fault_index] = False
            if is_valid.any():
                is_success = criterion.classify_episodes(episodes.select_episodes(is_valid))
                success_count += int(is_success.sum())
    return SuccessRate(
        success_count=success_count, episode_count=len(conditions), criterion=criterion.description
    )


def _read_success_rate(
    task: RobotTask, run_path: Path, solution: Solution[Any]
) -> SuccessRate | None:
    criterion = task.success_criterion
    assert criterion is not None
    log_entries = list_solution_entries(run_path, solution)
    if not log_entries:
        return None
    success_count = 0
    for log_entry in log_entries:
        if log_entry.episode_return is None or not np.isfinite(log_entry.episode_return):
            continue
        episode = _read_episode(task, solution, log_entry.get_recording_path(run_path))
        if criterion.classify_episodes(episode):
            success_count += 1
    return SuccessRate(
        success_count=success_count, episode_count=len(log_entries), criterion=criterion.description
    )


def _read_episode(task: RobotTask, solution: Solution[Any], path: Path) -> Trajectory:
    """Return a recording as it was passed to the reward: with nominal times and the duration."""
    episode = read_episode_csv(path, task.robot.model, task.signal_sources)
    episode = replace(episode, time=task.time[: len(episode.time)])
    if isinstance(solution.policy, TrajectoryPolicy):
        candidates = solution.members[None]  # a batch of one
        durations = solution.policy.bind_parameters(candidates).duration
        if durations is not None:
            return episode.with_signals({MOTION_DURATION: durations[0]})
    return episode
