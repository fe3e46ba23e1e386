"""The success rate: its measurement, its effect on the outcome, and its priority over return."""

from pathlib import Path

import pytest

import bpe_ros
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.settings import Settings
from bpe_ros.storage.episode_log import read_episode_entries
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.training.evaluation import evaluate_run
from bpe_ros.training.session import open_local_session, open_session
from test.support.robots import REWARD_CODE, create_task_settings
from test.support.training import CrashError, ScaledMassRobot, run_local_session

pytestmark = pytest.mark.slow

AT_GOAL_EXPRESSION = "abs(episode.position[-1] - episode.goal).max() < 0.2"
UNREACHABLE_EXPRESSION = "episode.position[-1, 1] > 1.9"
RANDOM_START_CODE = """
import bpe_ros
import numpy as np

class RandomStartTask(bpe_ros.Task):
    def start_states(self, rng, count):
        return rng.uniform(-1, 1, (count, 2)), np.zeros((count, 2))

    def reward(self, episode):
        return -abs(episode.position - self.goal).sum(axis=1)
"""


def create_criterion_settings(expression, reward_code=REWARD_CODE, **setting_overrides):
    code = f"{reward_code}\ndef is_success(episode):\n    return {expression}\n"
    default_settings = {
        "success": "rewards:is_success",
        "backend": "fast",
        "duration": 1,
        "episodes": 60,
    }
    return create_task_settings(code=code, **default_settings | setting_overrides).replace(
        run_dir="run"
    )


def stop_run(settings, exception_type):
    """Raise `exception_type` after the first iteration, and return the stored outcome."""

    def raise_exception(row):
        raise exception_type

    with open_local_session(settings) as (session, evaluator), pytest.raises(exception_type):
        session.learn(evaluator, raise_exception)
    return session.run.load_outcome()


def test_successful_run_stores_its_rate():
    session = run_local_session(create_criterion_settings(AT_GOAL_EXPRESSION))
    outcome = session.run.load_outcome()
    assert (outcome.success_rate.success_count, outcome.success_rate.episode_count) == (1, 1)
    assert outcome.check_controller() is None
    assert evaluate_run(session.run.path).to_json()["success_rate"] == 1


def test_run_without_success_fails():
    session = run_local_session(create_criterion_settings(UNREACHABLE_EXPRESSION))
    assert session.run.load_outcome().check_controller().code is FaultCode.SUCCESS_RATE_TOO_LOW
    with pytest.raises(BpeError, match="is_success in 0 of 1"):
        session.require_valid_controller()


def test_higher_return_does_not_replace_successful_controller():
    reward_code = "def reward(episode):\n    return episode.position[:, 1]"
    near_home_expression = "abs(episode.position).max() < 0.01"
    settings = create_criterion_settings(
        near_home_expression, reward_code, policy="dmp", goal=[0, 0]
    )
    unconstrained_session = run_local_session(settings.replace(success=None, run_dir="reference"))
    assert unconstrained_session.outcome.final_return.mean > 1
    assert abs(run_local_session(settings).controller.trajectory()).max() < 0.01


def test_success_rate_matches_closed_form():
    high_start_expression = "episode.position[0, 1] > 0.5"
    settings = create_criterion_settings(
        high_start_expression, RANDOM_START_CODE, task="rewards:RandomStartTask"
    )
    fault = run_local_session(settings).outcome.check_controller()
    assert fault.code is FaultCode.SUCCESS_RATE_TOO_LOW
    summary = evaluate_run(Path("run"), overrides={"episodes": 1000})
    expected_fraction = 0.25  # the probability that a uniform sample of [-1, 1] exceeds 0.5
    assert summary.success_rate.fraction == pytest.approx(expected_fraction, abs=0.04)


def test_non_boolean_result_is_rejected_before_run_is_created():
    with pytest.raises(BpeError, match=r"rewards.py, line \d+: is_success returned 0.5"):
        run_local_session(create_criterion_settings("0.5"))
    assert not Path("run").exists()


def test_pendulum_fails_only_on_its_full_budget():
    infeasible_settings = {"backend": "fast", "mass": 100, "policy": "linear"}
    outcome = run_local_session(Settings(episodes=100, **infeasible_settings)).outcome
    assert outcome.has_low_success_rate
    assert outcome.check_controller() is None
    with pytest.raises(BpeError, match="0 of 40"):
        bpe_ros.learn(population=2000, **infeasible_settings)  # a large population is faster


def test_robot_success_rate_counts_recorded_episodes_of_the_controller():
    settings = create_criterion_settings(UNREACHABLE_EXPRESSION, backend="robot", model_based=False)
    with open_session(settings.replace(episodes=12)) as session:
        session.learn(ScaledMassRobot(session.problem))
    outcome = session.run.load_outcome()
    assert outcome.check_controller().code is FaultCode.SUCCESS_RATE_TOO_LOW
    assert 0 < outcome.success_rate.episode_count < len(read_episode_entries(Path("run")))


def test_interrupt_measures_the_stored_controller():
    outcome = stop_run(create_criterion_settings(UNREACHABLE_EXPRESSION), KeyboardInterrupt)
    assert outcome.check_controller().code is FaultCode.SUCCESS_RATE_TOO_LOW


def test_crashed_run_is_unusable_until_it_is_resumed():
    outcome = stop_run(create_criterion_settings(AT_GOAL_EXPRESSION), CrashError)
    assert outcome.check_controller().code is FaultCode.SUCCESS_RATE_UNKNOWN
    assert outcome.check_measurements() is None
    run_local_session(Settings(run_dir="run", resume=True))
    assert RunDirectory("run").load_outcome().check_controller() is None


def test_resumed_run_keeps_success_rate_only_for_its_incumbent():
    resumed_settings = Settings(run_dir="run", resume=True)
    assert stop_run(create_criterion_settings(AT_GOAL_EXPRESSION), KeyboardInterrupt).success_rate
    assert stop_run(resumed_settings, CrashError).success_rate is None
    expected_rate = run_local_session(resumed_settings).outcome.success_rate
    with open_session(resumed_settings.replace(episodes=100)) as session:
        assert session.outcome.success_rate == expected_rate
