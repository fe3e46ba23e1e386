"""A run's directory, checkpoint, metrics and outcome."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bpe_ros.core.checkpointable import Checkpointable
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.storage.checkpoint import CheckpointStore
from bpe_ros.storage.metrics import METRIC_NAMES, get_latest_return
from bpe_ros.storage.outcome import Outcome, Phase, Platform, SuccessRate
from bpe_ros.storage.returns import ReturnEstimate, compute_mean_and_error
from bpe_ros.storage.run_directory import create_run_directory
from test.storage.helpers import (
    create_linear_controller,
    read_directory_contents,
    update_array_file,
    update_yaml_file,
)

FULL_PRECISION_RETURN = 0.1 + 0.2  # needs all 17 significant digits for a round trip
OUTCOME = Outcome(
    initial_return=ReturnEstimate(mean=-3.0, standard_error=0.5, episode_count=4),
    final_return=ReturnEstimate(mean=-1.0, standard_error=0.1, episode_count=4),
    platform=Platform.SIMULATED_ROBOT,
    last_fault=Fault(FaultCode.SPEED_LIMIT, "elbow: too fast"),
    phase=Phase.MODEL_DROPPED,
    backtrack_fraction=0.2,
    success_rate=SuccessRate(success_count=4, episode_count=5, criterion="balances"),
)


class CountingTrainer(Checkpointable):
    state_keys = {"episodes": "episode_count"}

    def __init__(self, episode_count=0):
        self.episode_count = episode_count


def create_metrics_row(**metric_values):
    return dict.fromkeys(METRIC_NAMES, math.nan) | metric_values


def truncate_file(path, size):
    path.write_bytes(path.read_bytes()[:size])


@pytest.fixture
def run():
    run = create_run_directory(Path("a run é").absolute(), "pendulum")
    store = CheckpointStore(run)
    assert not store.restore_trainer(CountingTrainer())
    store.add_metrics_row(create_metrics_row(iteration=1, controller_return=FULL_PRECISION_RETURN))
    store.add_metrics_row(create_metrics_row(iteration=2))
    store.save_checkpoint(CountingTrainer(episode_count=7), create_linear_controller(), OUTCOME)
    return run


def test_restore_drops_metrics_after_the_checkpoint(run):
    with run.metrics_path.open("a") as file:
        file.write("3,1,2\n4,")  # a complete line and a truncated line
    trainer = CountingTrainer()
    store = CheckpointStore(run)
    assert store.restore_trainer(trainer)
    assert trainer.episode_count == 7
    store.add_metrics_row(create_metrics_row(iteration=3))
    store.save_checkpoint(trainer, create_linear_controller(), OUTCOME)
    assert CheckpointStore(run).restore_trainer(trainer)
    assert run.load_metrics()["iteration"].tolist() == [1, 2, 3]
    assert get_latest_return(run.load_metrics()).mean == FULL_PRECISION_RETURN


@pytest.mark.parametrize(
    ("corrupt_run", "expected_text"),
    [
        (lambda run: truncate_file(run.checkpoint_path, size=300), "checkpoint.npz is corrupt"),
        (lambda run: truncate_file(run.metrics_path, size=130), "metrics.csv is truncated"),
        (lambda run: update_array_file(run.checkpoint_path, format=99), "upgrade bpe_ros"),
        (lambda run: update_array_file(run.checkpoint_path, note="Other."), "Other."),
        (lambda run: np.savez(run.checkpoint_path, format=3, rows=1), "no 'episodes'"),
        (lambda run: run.checkpoint_path.unlink(), "no checkpoint.npz"),
    ],
)
def test_failed_restore_leaves_the_run_unchanged(run, corrupt_run, expected_text):
    corrupt_run(run)
    expected_contents = read_directory_contents(run.path)
    with pytest.raises(BpeError, match=expected_text):
        CheckpointStore(run).restore_trainer(CountingTrainer())
    assert read_directory_contents(run.path) == expected_contents


def test_outcome_round_trips(run):
    assert run.load_outcome() == OUTCOME
    update_yaml_file(run.outcome_path, phase="unknown")
    with pytest.raises(BpeError, match=r"result\.yaml"):
        run.load_outcome()


def test_check_controller_reports_failed_episode_and_low_success_rate():
    assert OUTCOME.check_controller() is None
    failed_outcome = replace(OUTCOME, final_return=ReturnEstimate(-math.inf))
    assert failed_outcome.check_controller().code is FaultCode.SPEED_LIMIT
    assert replace(failed_outcome, last_fault=None).check_controller().code is FaultCode.UNSPECIFIED
    unsuccessful_outcome = replace(OUTCOME, success_rate=SuccessRate(3, 5, "balances"))
    assert unsuccessful_outcome.check_controller().code is FaultCode.SUCCESS_RATE_TOO_LOW
    assert replace(unsuccessful_outcome, requires_success=False).check_controller() is None


def test_mean_and_error_of_huge_and_failed_returns():
    assert compute_mean_and_error(np.array([1e300, 3e300])) == pytest.approx((2e300, 1e300))
    mean, standard_error = compute_mean_and_error(np.array([1, np.nan]))
    assert mean == -math.inf
    assert math.isnan(standard_error)


@pytest.mark.parametrize(
    ("returns", "is_stochastic", "expected_text"),
    [
        ([], True, "unknown"),
        ([2.0, 2.0], False, "2"),
        ([2.0], True, "2 in one episode"),
        ([1000.0, 3000.0], True, "2,000 ± 1,000 over 2 episodes"),
        ([1.0, -np.inf], True, "-inf (an episode failed)"),
    ],
)
def test_return_estimate_text(returns, is_stochastic, expected_text):
    assert str(ReturnEstimate.from_returns(np.array(returns), is_stochastic)) == expected_text


def test_unnamed_runs_get_distinct_directories():
    paths = {create_run_directory(None, "/code/rewards:reach").path for _ in range(3)}
    assert paths == set(Path("runs").absolute().glob("reach-*"))
    assert len(paths) == 3


def test_run_protects_its_files(run):
    with pytest.raises(BpeError, match="not empty"):
        run.require_empty()
    assert run.is_protected_path(run.metrics_path)
    assert run.is_protected_path(run.path / "episodes/0001.csv")
    assert not run.is_protected_path(run.path / "motion.csv")
    assert not run.is_protected_path(run.path)
    assert not run.is_protected_path(Path("metrics.csv"))
