"""The base class of trainers that compute each episode's motion, and use no optimizer."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bpe_ros.core.parameterization import Solution
from bpe_ros.core.registry import Registry
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.recordings.episode_csv import read_episode_csv
from bpe_ros.settings import Settings
from bpe_ros.simulation.evaluator import Evaluator
from bpe_ros.storage.episode_log import read_episode_entries
from bpe_ros.storage.metrics import MetricsRow, create_episode_row
from bpe_ros.storage.outcome import Phase
from bpe_ros.training.base_trainer import BaseTrainer
from bpe_ros.training.config import TrainingConfig
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import Problem

SEQUENTIAL_TRAINERS: Registry[type["SequentialTrainer"]] = Registry(
    {
        "track": "bpe_ros.training.tracking.trainer:TrackingTrainer",
        "identify": "bpe_ros.training.identification_trainer:IdentificationTrainer",
    }
)
"""The trainer class for each value of `Task.trainer_name`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainerContext:
    """The inputs of a `SequentialTrainer`.

    Attributes:
        run_path: the directory in which a robot's episodes are logged.
        on_status: receives messages for the user about the current step.
    """

    problem: Problem
    initial_solution: Solution[Any]
    budget: int
    settings: Settings
    config: TrainingConfig
    run_path: Path
    on_status: Callable[[str], None]


@dataclass(frozen=True, eq=False)
class MeasuredEpisode:
    """One scored episode.

    Attributes:
        episode_return: the return, or -inf if the episode failed.
        recording: the signals of the episode, or None if it failed.
    """

    episode_return: float
    recording: Trajectory | None


class SequentialTrainer(BaseTrainer):
    """Runs one episode in each iteration, and reads its recording."""

    def __init__(self, context: TrainerContext, phase: Phase) -> None:
        super().__init__(
            context.problem,
            context.initial_solution.members,
            context.budget,
            is_on_robot=context.settings.is_on_robot,
            phase=phase,
            success_function=None,
            config=context.config,
        )
        self._context = context

    @classmethod
    @abstractmethod
    def create_initial_solution(cls, problem: Problem, settings: Settings) -> Solution[Any]:
        """Return the motion of the first episode, or raise `BpeError` before a file is written."""

    @classmethod
    @abstractmethod
    def create(cls, context: TrainerContext) -> "SequentialTrainer":
        """Return a trainer that has run no episode."""

    def _measure_episode(self, evaluator: Evaluator, solution: Solution[Any]) -> MeasuredEpisode:
        """Run one episode of `solution`, and count it."""
        # The seed distinguishes two episodes of the same solution in the log of a resumed run.
        conditions = replace(
            self.problem.robot_task.create_home_conditions(), seed=np.array([self.episode_count])
        )
        candidates = solution.members[None]  # a batch of one
        evaluation = evaluator.evaluate_candidates(solution.policy, candidates, conditions)
        episode_return = evaluation.returns.item()
        recording = None
        if math.isfinite(episode_return):
            recording = self._load_recording(solution)
        self.last_fault = evaluation.first_fault or self.last_fault
        self.episode_count += 1
        self.repeated_episode_count = evaluator.repeated_episode_count
        return MeasuredEpisode(episode_return, recording)

    def _create_metrics_row(self, episode: MeasuredEpisode) -> MetricsRow:
        return create_episode_row(
            iteration=self.episode_count,
            episode_count=self.total_episode_count,
            episode_return=episode.episode_return,
            controller_return=self.incumbent.returns.mean().item(),
        )

    def _load_recording(self, solution: Solution[Any]) -> Trajectory:
        """Return the episode that has just run. An evaluator returns no simulated recording."""
        if not self._is_on_robot:
            with create_simulator(self.problem, self._context.settings.backend) as simulator:
                return simulator.run_nominal_episode(solution)
        run_path = self._context.run_path
        scored_entries = [entry for entry in read_episode_entries(run_path) if entry.is_scored]
        recording_path = scored_entries[self.episode_count].get_recording_path(run_path)
        task = self.problem.robot_task
        return read_episode_csv(recording_path, task.robot.model, task.signal_sources)
