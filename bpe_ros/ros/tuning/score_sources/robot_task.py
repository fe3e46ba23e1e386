"""Scores from episodes of a robot's task."""

from collections.abc import Sequence

import numpy as np

from bpe_ros.core.faults import FaultError
from bpe_ros.hardware.deployment import create_trial_solution
from bpe_ros.hardware.preflight import require_robot_task
from bpe_ros.ros.robot.clients import create_ros_evaluator
from bpe_ros.ros.tuning.score_sources.base import (
    ScoreSource,
    ScoreSourceContext,
    TrialScore,
    TrialStoppedError,
)
from bpe_ros.simulation.evaluator import EvaluatorCallbacks
from bpe_ros.training.problem import create_problem


class RobotTaskScoreSource(ScoreSource):
    """The score is the return of one episode. Every trial uses the same controller."""

    def __init__(self, context: ScoreSourceContext) -> None:
        super().__init__(context)
        settings = context.main_node.settings
        problem = create_problem(settings.without_tuning())
        task = require_robot_task(problem.task, settings)
        callbacks = EvaluatorCallbacks(on_status=context.report_status)
        self._evaluator = create_ros_evaluator(context.main_node, task, callbacks)
        self._solution = create_trial_solution(problem, settings)
        self._conditions = task.sample_conditions(np.random.default_rng(0), 1)

    def prepare_trial(self) -> None:
        self._evaluator.wait_until_ready()

    def measure_score(self, parameter_lines: Sequence[str]) -> TrialScore:
        candidates = self._solution.members[np.newaxis]  # a batch of one candidate
        evaluation = self._evaluator.evaluate_candidates(
            self._solution.policy, candidates, self._conditions
        )
        episode = evaluation.get_episode()
        fault = evaluation.first_fault
        if fault is not None and episode.is_deadline_missed:
            raise FaultError(fault)
        if fault is not None and episode.needs_repeat:
            raise TrialStoppedError(fault)
        return TrialScore(value=evaluation.returns.item(), fault=fault)

    def close(self) -> None:
        self._evaluator.close()
