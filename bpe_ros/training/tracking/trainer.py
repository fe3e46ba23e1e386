"""The trainer of `task: track`."""

import logging
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.status import PROGRESS
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.settings import Settings
from bpe_ros.settings.usage import SEARCH_NAMES, reject_settings
from bpe_ros.simulation.evaluator import Evaluator
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.metrics import MetricsRow
from bpe_ros.storage.outcome import Phase
from bpe_ros.tasks.track import TrackTask
from bpe_ros.training.problem import Problem
from bpe_ros.training.sequential_trainer import MeasuredEpisode, SequentialTrainer, TrainerContext
from bpe_ros.training.tracking.config import IterativeLearningConfig
from bpe_ros.training.tracking.correction import estimate_command
from bpe_ros.training.tracking.first_command import create_first_command
from bpe_ros.training.tracking.projection import find_feasible_command
from bpe_ros.training.validation import check_motion, validate_controller

logger = logging.getLogger(__name__)


class TrackingTrainer(SequentialTrainer):
    """Corrects the command after each episode. The result is the command that tracked best.

    Attributes:
        commands: (episodes, samples, driven) the commands of the episodes that are fitted.
        positions: (episodes, samples, joints) their measured positions.
        best_positions: (samples, joints) the measured positions of the incumbent's episode.
        rejection_count: the number of episodes since the incumbent's.
        stalled_count: the number of consecutive latest episodes without progress.
    """

    state_keys = {
        **SequentialTrainer.state_keys,
        "commands": "commands",
        "positions": "positions",
        "best_positions": "best_positions",
        "rejection_count": "rejection_count",
        "stalled_count": "stalled_count",
    }

    def __init__(self, context: TrainerContext) -> None:
        super().__init__(context, Phase.TRACKING)
        task = context.problem.task
        assert isinstance(task, TrackTask)
        self._task = task
        self._tracking_config = context.config.tracking
        sample_count = task.step_count + 1
        self.commands = np.empty((0, sample_count, task.robot.driven_count))
        self.positions = np.empty((0, sample_count, task.robot.joint_count))
        self.best_positions = np.empty((0, task.robot.joint_count))
        self.rejection_count = 0
        self.stalled_count = 0

    @classmethod
    def create(cls, context: TrainerContext) -> Self:
        return cls(context)

    @classmethod
    def create_initial_solution(cls, problem: Problem, settings: Settings) -> Solution[Any]:
        """Return the uncorrected reference, or the result of the run `init_from`."""
        task = problem.task
        assert isinstance(task, TrackTask)
        search_names = set(SEARCH_NAMES).intersection(settings.get_nondefault_names())
        reject_settings(sorted(search_names - {"init_from"}), "task track")
        if settings.init_from is None or settings.resume:  # a checkpoint has the incumbent
            command = create_first_command(task, IterativeLearningConfig())
            return problem.policy.create_solution(command)
        controller = load_controller(settings.init_from)
        validate_controller(controller, problem, settings.init_from)
        if controller.policy != problem.policy:
            raise BpeError(f"init_from {settings.init_from} tracked another trajectory")
        fault = check_motion(task.robot, controller.solution)
        if fault is not None:
            raise BpeError(f"the motion of init_from {settings.init_from} cannot be run: {fault}")
        return controller.solution

    def run_iterations(self, evaluator: Evaluator) -> Iterator[MetricsRow]:
        self.repeated_episode_count = evaluator.repeated_episode_count
        while self.phase is Phase.TRACKING and self.total_episode_count < self.budget:
            command = self._compute_next_command()
            if command is None:
                self.phase = Phase.TRACKING_LIMITED
                return
            solution = self.problem.policy.create_solution(command)
            episode = self._measure_episode(evaluator, solution)
            self._update_incumbent(solution, episode)
            if episode.recording is not None:
                self._add_episode(command, episode.recording)
            elif not len(self.commands):
                yield self._create_metrics_row(episode)
                raise BpeError(f"the first episode failed: {self.last_fault}")
            if self.stalled_count >= self._tracking_config.max_stalled_count:
                self.phase = Phase.TRACKING_CONVERGED
            yield self._create_metrics_row(episode)

    def format_summary(self) -> list[str]:
        if not len(self.positions):
            return []
        first_errors = self._task.format_errors(self.positions[0])
        best_errors = self._task.format_errors(self.best_positions)
        if not np.array_equal(self.commands[0], self._task.reference_path):
            return [f"The RMS error is now {best_errors}."]
        return [f"The RMS error was {first_errors} at first, and is now {best_errors}."]

    def _compute_next_command(self) -> Array | None:
        """Return a (samples, driven) command, or None if the limits allow no correction."""
        best_command = self.problem.policy.compute_path(self.incumbent.members)
        if not len(self.commands):
            return best_command
        config = self._tracking_config
        logger.log(PROGRESS, "Computing the correction")
        estimate = estimate_command(self._task, self.commands, self.positions, config)
        step_fraction = config.step_decay**self.rejection_count
        desired_command = best_command + step_fraction * (estimate - best_command)
        return find_feasible_command(
            self._task.robot, best_command, desired_command, config.projection
        )

    def _update_incumbent(self, solution: Solution[Any], episode: MeasuredEpisode) -> None:
        returns = np.array([episode.episode_return])
        best_return = self.incumbent.returns.max(initial=-math.inf)
        required_return = (1 - self._tracking_config.min_gain_fraction) * best_return
        has_progress = episode.episode_return > required_return
        is_best = episode.episode_return > best_return
        if not len(self.commands):
            self.incumbent.record_returns(returns)
        elif is_best:
            self.incumbent.replace_controller(solution.members, returns)
        if is_best and episode.recording is not None:
            self.best_positions = episode.recording.position
        self.rejection_count = 0 if is_best else self.rejection_count + 1
        self.stalled_count = 0 if has_progress else self.stalled_count + 1

    def _add_episode(self, command: Array, recording: Trajectory) -> None:
        self.commands = np.concatenate([self.commands, [command]])
        self.positions = np.concatenate([self.positions, [recording.position]])
        if len(self.commands) > self._tracking_config.max_fitted_episode_count:
            # The first episode differs most from the others, so it shows the servos best.
            self.commands = np.delete(self.commands, 1, axis=0)
            self.positions = np.delete(self.positions, 1, axis=0)
        errors = self._task.format_errors(recording.position)
        self._context.on_status(f"episode {self.total_episode_count}: RMS error {errors}")
