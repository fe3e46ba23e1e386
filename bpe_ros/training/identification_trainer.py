"""Runs the three episodes of `bpe identify`. The recordings are fitted after the last one."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.ndimage import uniform_filter1d

from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import load_arrays, save_arrays
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.excitation.design import (
    MOTION_NAMES,
    SLOW_INDEX,
    Excitation,
    compute_path_efforts,
    design_excitation,
)
from bpe_ros.robot.configurations import to_joint_array
from bpe_ros.settings import Settings
from bpe_ros.simulation.evaluator import Evaluator
from bpe_ros.storage.file_names import EXCITATION_FILE
from bpe_ros.storage.metrics import MetricsRow
from bpe_ros.storage.outcome import Phase
from bpe_ros.tasks.identification import IdentificationTask
from bpe_ros.training.problem import Problem
from bpe_ros.training.sequential_trainer import SequentialTrainer, TrainerContext

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EffortHeadroomConfig:
    """The check between the slow episode and the fast episodes.

    Attributes:
        smoothing_time_s: the width of the moving average that removes the efforts' noise.
        max_effort_fraction: the fraction of an effort limit that a fast motion may be predicted
            to need.
    """

    smoothing_time_s: float = 0.3
    max_effort_fraction: float = 0.95


DEFAULT_HEADROOM_CONFIG = EffortHeadroomConfig()


class IdentificationTrainer(SequentialTrainer):
    """A failed episode ends the run, and a resumed run repeats that motion.

    Attributes:
        completed_count: the number of motions in `excitation` that have run without a fault.
        effort_excess: (joints,) the peak by which the efforts of the slow episode differed from
            the nominal dynamics, in the unit of the robot's efforts.
    """

    state_keys = {
        **SequentialTrainer.state_keys,
        "completed": "completed_count",
        "effort_excess": "effort_excess",
    }

    def __init__(self, context: TrainerContext, excitation: Excitation) -> None:
        super().__init__(context, Phase.MODEL_FREE)
        self.excitation = excitation
        self.completed_count = 0
        self._robot = context.problem.robot_task.robot
        self.effort_excess = np.zeros(self._robot.joint_count)
        self.budget = len(excitation.paths)

    @classmethod
    def create_initial_solution(cls, problem: Problem, settings: Settings) -> Solution[Any]:
        if not settings.is_on_robot:
            raise BpeError("task identify runs on a robot; use bpe identify")
        if isinstance(settings.effort_scale, list):
            to_joint_array("effort_scale", settings.effort_scale, problem.task.joint_names)
        run_path = settings.run_dir if settings.resume else None
        excitation = _get_excitation(problem, settings.seed, run_path)
        solution: Solution[Any] = problem.policy.create_solution(excitation.paths[SLOW_INDEX])
        return solution

    @classmethod
    def create(cls, context: TrainerContext) -> Self:
        excitation = _get_excitation(context.problem, context.settings.seed, context.run_path)
        save_arrays(context.run_path / EXCITATION_FILE, excitation.to_stored_arrays())
        return cls(context, excitation)

    @property
    def remaining_count(self) -> int:
        """The number of motions that have yet to run."""
        return len(self.excitation.paths) - self.completed_count

    def restore(self, state: Mapping[str, Any], prefix: str = "") -> None:
        super().restore(state, prefix)
        self.budget = self.episode_count + self.remaining_count

    def run_iterations(self, evaluator: Evaluator) -> Iterator[MetricsRow]:
        while self.remaining_count:
            self._require_effort_headroom(DEFAULT_HEADROOM_CONFIG)
            motion_index = self.completed_count
            solution = self.problem.policy.create_solution(self.excitation.paths[motion_index])
            episode = self._measure_episode(evaluator, solution)
            self.incumbent.record_returns(np.array([episode.episode_return]))
            if episode.recording is not None:
                self.completed_count += 1
                if motion_index == SLOW_INDEX:
                    self._measure_effort_excess(episode.recording, DEFAULT_HEADROOM_CONFIG)
            yield self._create_metrics_row(episode)
            if episode.recording is None:
                raise BpeError(f"the {MOTION_NAMES[motion_index]} motion failed: {self.last_fault}")

    def _measure_effort_excess(self, recording: Trajectory, config: EffortHeadroomConfig) -> None:
        effort_scale = np.asarray(self._context.settings.effort_scale)
        nominal_effort = compute_path_efforts(self._robot, self.excitation.paths[SLOW_INDEX])[1:]
        difference = np.where(effort_scale, effort_scale * recording.effort - nominal_effort, 0)
        width = round(config.smoothing_time_s / self._robot.control_period)
        self.effort_excess = abs(uniform_filter1d(difference, width, axis=0)).max(axis=0)

    def _require_effort_headroom(self, config: EffortHeadroomConfig) -> None:
        if self.completed_count == SLOW_INDEX:
            return
        robot = self._robot
        nominal_effort = compute_path_efforts(robot, self.excitation.paths[self.completed_count])
        peak_effort = abs(nominal_effort).max(axis=0) + self.effort_excess
        index = (peak_effort / robot.limits.effort).argmax()
        if peak_effort[index] > config.max_effort_fraction * robot.limits.effort[index]:
            raise BpeError(
                f"the slow episode shows that a fast one would need an effort of "
                f"{peak_effort[index]:.3g} in {robot.joint_names[index]}, whose limit is "
                f"{robot.limits.effort[index]:.3g}. Start again with a lower max_speed or reach, "
                "or with effort_scale if the robot's efforts are not in N m"
            )


@lru_cache(maxsize=1)
def _design_task_excitation(task: IdentificationTask, seed: int) -> Excitation:
    """A new run needs its design twice: before its directory exists, and to create the trainer."""
    logger.info("Designing the motions")
    return design_excitation(task.robot, task.step_count, task.reach, seed)


def _get_excitation(problem: Problem, seed: int, run_path: Path | None) -> Excitation:
    """Return the motions that are stored in `run_path`, or else design them."""
    if run_path is not None and (run_path / EXCITATION_FILE).exists():
        return Excitation.from_stored_arrays(load_arrays(run_path / EXCITATION_FILE))
    task = problem.task
    assert isinstance(task, IdentificationTask)
    return _design_task_excitation(task, seed)
