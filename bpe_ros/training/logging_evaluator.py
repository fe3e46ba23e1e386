"""Runs a robot's episodes one at a time, and logs each one as it ends."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization, Solution
from bpe_ros.simulation.evaluator import EvaluationResult, Evaluator
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.episode_log import EpisodeEntry, EpisodeLog, compute_episode_key
from bpe_ros.tasks.base import Task
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, TrainingConfig


@dataclass(frozen=True, eq=False)
class _EpisodeRequest:
    key: str
    controller: Controller
    conditions: EpisodeConditions


class LoggingEvaluator(Evaluator):
    """Repeats each episode until it can be scored. A resumed run reads the logged returns."""

    def __init__(
        self,
        create_robot_evaluator: Callable[[Callable[[], None]], Evaluator],
        task: Task,
        run_path: Path,
        config: TrainingConfig = DEFAULT_TRAINING_CONFIG,
    ) -> None:
        """Open the episode log in `run_path`.

        Args:
            create_robot_evaluator: creates the robot's evaluator from a callback, which must be
                called at the start of each episode. The caller closes the robot's evaluator.
        """
        self._task = task
        self._config = config
        self._log = EpisodeLog(run_path, task.signal_sources)
        self._current_request: _EpisodeRequest | None = None
        self._robot_evaluator = create_robot_evaluator(self._handle_episode_start)

    @property
    def repeated_episode_count(self) -> int:
        return self._log.repeated_count

    def evaluate_candidates(
        self, policy: Parameterization, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        returns = np.empty((len(candidates), len(conditions)))
        faults = {}
        for candidate_index, members in enumerate(candidates):
            controller = Controller.for_robot(Solution(policy, members), self._task.robot)
            for condition_index in range(len(conditions)):
                episode_conditions = conditions.select_episodes(
                    slice(condition_index, condition_index + 1)
                )
                key = compute_episode_key(members, episode_conditions, candidate_index)
                log_entry = self._log.find_resumed_entry(key)
                if log_entry is None:
                    log_entry = self._run_episode(
                        _EpisodeRequest(key, controller, episode_conditions)
                    )
                returns[candidate_index, condition_index] = log_entry.episode_return
                if log_entry.fault is not None:
                    faults[candidate_index, condition_index] = log_entry.fault
        return EvaluationResult(returns=returns, faults=faults)

    def close(self) -> None:
        self._log.close()

    def _handle_episode_start(self) -> None:
        request = self._current_request
        if request is not None:
            self._log.start_episode(request.key, request.controller)

    def _run_episode(self, request: _EpisodeRequest) -> EpisodeEntry:
        self._current_request = request
        controller = request.controller
        candidates = controller.members[None]  # a batch of one
        missed_deadline_count = 0
        while True:
            evaluation = self._robot_evaluator.evaluate_candidates(
                controller.policy, candidates, request.conditions
            )
            record = evaluation.get_episode()
            if not record.needs_repeat:
                return self._log_episode(request, evaluation, evaluation.returns.item())
            if record.recording is not None:  # otherwise the policy never moved the robot
                self._log_episode(request, evaluation, episode_return=None)
            missed_deadline_count = missed_deadline_count + 1 if record.is_deadline_missed else 0
            if missed_deadline_count >= self._config.max_missed_deadline_count:
                raise BpeError(f"{evaluation.first_fault}: free a core, or lower rate or sim_pace")

    def _log_episode(
        self, request: _EpisodeRequest, evaluation: EvaluationResult, episode_return: float | None
    ) -> EpisodeEntry:
        record = evaluation.get_episode()
        return self._log.finish_episode(
            request.key,
            request.controller,
            episode_return,
            fault=evaluation.first_fault,
            trajectory=record.recording,
            terms=record.reward_terms,
        )
