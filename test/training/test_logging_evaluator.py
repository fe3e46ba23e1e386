"""A robot's episodes are logged, repeated if they cannot be scored, and never run twice."""

from pathlib import Path

import numpy as np
import pytest

from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.simulation.evaluator import EpisodeRecord, EvaluationResult, Evaluator
from bpe_ros.storage.episode_log import read_episode_entries
from bpe_ros.storage.metrics import format_metrics_row
from bpe_ros.training.logging_evaluator import LoggingEvaluator
from bpe_ros.training.trainer import Trainer
from test.support.training import CrashError, QuadraticEvaluator, ToyTask, create_toy_problem

RECORDING = Trajectory(joint_names=(), time=np.arange(3.0), signals={})
SCORED_RESULT = EvaluationResult.from_episode(-1.0)


class ScriptedRobot(Evaluator):
    """Starts an episode and returns the next of `evaluations`, or crashes if none is left."""

    def __init__(self, evaluations, on_episode_start):
        self._results = list(evaluations)
        self._on_episode_start = on_episode_start

    def evaluate_candidates(self, policy, candidates, conditions):
        self._on_episode_start()
        if not self._results:
            raise CrashError
        return self._results.pop(0)


def create_repeat_result(code):
    is_deadline_missed = code is FaultCode.DEADLINE_MISSED
    record = EpisodeRecord(RECORDING, needs_repeat=True, is_deadline_missed=is_deadline_missed)
    return EvaluationResult.from_episode(-np.inf, Fault(code, "a cause"), record)


def evaluate_one_episode(evaluations):
    """Return the result and the repeated episode count, for a robot that returns `evaluations`."""
    task = ToyTask()
    conditions = EpisodeConditions.from_seeds(np.array([1]))
    with LoggingEvaluator(
        lambda on_episode_start: ScriptedRobot(evaluations, on_episode_start), task, Path()
    ) as evaluator:
        evaluation = evaluator.evaluate_candidates(
            task.create_policy(), np.zeros((1, 1, 4)), conditions
        )
    return evaluation, evaluator.repeated_episode_count


def list_logged_fault_codes():
    return [entry.fault.code if entry.fault else None for entry in read_episode_entries(Path())]


def train_with_log(robot, run_path):
    """Train through a `LoggingEvaluator`, and return the metrics as CSV text."""
    run_path.mkdir(exist_ok=True)
    problem = create_toy_problem()
    trainer = Trainer(problem, BPE(np.ones(4), 1.0, population=4), budget=30, seed=0)
    with LoggingEvaluator(lambda _: robot, problem.task, run_path) as evaluator:
        return "".join(map(format_metrics_row, trainer.run_iterations(evaluator)))


@pytest.mark.slow
def test_resumed_run_repeats_no_finished_episode():
    reference_robot = QuadraticEvaluator()
    expected = train_with_log(reference_robot, Path("reference"))
    crashed_robot = QuadraticEvaluator(crash_call_number=11)
    with pytest.raises(CrashError):
        train_with_log(crashed_robot, Path("run"))
    log_path = Path("run/episodes.csv")
    log_path.write_text(log_path.read_text() + "11,0123,-1")  # truncated by the crash
    resumed_robot = QuadraticEvaluator()
    assert train_with_log(resumed_robot, Path("run")) == expected
    episode_count = crashed_robot.episode_count + resumed_robot.episode_count
    assert episode_count == reference_robot.episode_count
    assert log_path.read_text() == Path("reference/episodes.csv").read_text()


def test_episode_is_repeated_until_it_is_scored():
    codes = [FaultCode.DEADLINE_MISSED] * 2 + [FaultCode.STOP_REQUESTED, FaultCode.DEADLINE_MISSED]
    evaluation, repeated_count = evaluate_one_episode(
        [*map(create_repeat_result, codes), SCORED_RESULT]
    )
    assert evaluation.returns.tolist() == [[-1.0]]
    assert evaluation.first_fault is None
    assert repeated_count == 4
    assert list_logged_fault_codes() == [*codes, None]


def test_consecutive_missed_deadlines_end_the_run():
    evaluations = [create_repeat_result(FaultCode.DEADLINE_MISSED)] * 3
    with pytest.raises(BpeError, match="sim_pace"):
        evaluate_one_episode([*evaluations, SCORED_RESULT])
    assert list_logged_fault_codes() == [FaultCode.DEADLINE_MISSED] * 3


def test_interrupted_episode_is_counted():
    with pytest.raises(CrashError):
        evaluate_one_episode([])
    assert list_logged_fault_codes() == [FaultCode.INTERRUPTED]
    _, repeated_count = evaluate_one_episode([SCORED_RESULT])
    assert repeated_count == 1


def test_fault_of_failed_episode_is_returned_again_from_the_log():
    fault = Fault(FaultCode.SPEED_LIMIT, "elbow: too fast")
    for evaluations in ([EvaluationResult.from_episode(-np.inf, fault)], []):
        evaluation, _ = evaluate_one_episode(evaluations)
        assert evaluation.returns.item() == -np.inf
        assert evaluation.first_fault == fault
