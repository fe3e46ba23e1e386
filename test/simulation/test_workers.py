"""Worker pools, and evaluation on them."""

import importlib
import multiprocessing
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.settings import Settings
from bpe_ros.simulation.dynamics_model import create_default_dynamics_model
from bpe_ros.simulation.evaluator import EpisodeRecord, EvaluationResult, Evaluator
from bpe_ros.simulation.factory import create_local_evaluator, select_backend
from bpe_ros.simulation.pool import PoolConfig, ProcessPool, create_pool
from bpe_ros.simulation.workers import ParallelEvaluator, WorkerContext
from bpe_ros.tasks import create_task
from test.support.robots import REPOSITORY_ROOT, create_task_settings

CUSTOM_OBSERVATION_CODE = """
from bpe_ros.tasks.user_task import Task

class ElbowTask(Task):
    def observe(self, position, velocity):
        return position[..., 1:]

    def reward(self, episode):
        return -abs(episode.position[:, 1] - 0.3)
"""
BUFFERED_LOG_CODE = """
import pathlib

log = pathlib.Path(__file__).with_name("log").open("a")

def reward(episode):
    log.write(".")
    return 0
"""
SLEEP_CODE = """
import contextlib, pathlib, time

log = open("log", "a")

def sleep(seconds):
    log.write(".")
    pathlib.Path(str(seconds)).touch()
    time.sleep(seconds)

def sleep_ignoring_interrupt(seconds):
    with contextlib.suppress(BaseException):
        sleep(seconds)
    time.sleep(seconds)
"""


class CrashingEvaluator(Evaluator):
    """Returns the sum of the parameters. The process that deletes `trigger_path` kills itself."""

    def __init__(self, trigger_path):
        self._trigger_path = trigger_path

    def evaluate_candidates(self, policy, candidates, conditions):
        with suppress(FileNotFoundError):
            self._trigger_path.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return EvaluationResult(candidates.sum(axis=2))


def create_crashing_context(trigger_path):
    return WorkerContext(CrashingEvaluator(trigger_path), local_policy=None)


def create_task_context(settings):
    task = create_task(settings)
    dynamics_model = create_default_dynamics_model(task)
    evaluator = create_local_evaluator(task, dynamics_model, select_backend(task, settings))
    return WorkerContext(evaluator, task.create_policy())


def find_free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def assert_killed_worker_does_not_change_returns(settings):
    trigger_path = Path("trigger").absolute()
    trigger_path.touch()
    policy = create_task(Settings()).create_policy()
    candidates = np.random.default_rng(0).normal(size=(9, 1, 4))
    conditions = EpisodeConditions.from_seeds(np.zeros(1, int))
    factory = partial(create_crashing_context, trigger_path)
    with ParallelEvaluator(create_pool(settings), factory) as evaluator:
        result = evaluator.evaluate_candidates(policy, candidates, conditions)
    assert not trigger_path.exists()
    assert_array_equal(result.returns, candidates.sum(axis=2))


def test_concatenated_results_have_offset_indices():
    fault = Fault(FaultCode.COLLISION, "a collides with b")
    record = EpisodeRecord(needs_repeat=True)
    result = EvaluationResult.concatenate_candidates(
        [EvaluationResult(np.ones((2, 1))), EvaluationResult.from_episode(-np.inf, fault, record)]
    )
    assert result.returns.tolist() == [[1], [1], [-np.inf]]
    assert result.faults == {(2, 0): fault}
    assert result.first_fault is fault
    assert result.get_episode((2, 0)) is record
    assert not result.get_episode((0, 0)).needs_repeat


def test_default_pool_runs_in_this_process():
    with create_pool(Settings()) as pool:
        assert list(pool.map(lambda _: os.getpid(), range(2))) == [os.getpid()] * 2


@pytest.mark.slow
def test_process_pool_recovers_from_killed_worker():
    assert_killed_worker_does_not_change_returns(Settings(workers=2))
    assert not multiprocessing.active_children()


@pytest.mark.slow
def test_cluster_recovers_from_killed_worker(start_process, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY_ROOT), prepend=os.pathsep)
    address = find_free_address()
    dask = [sys.executable, "-m", "dask"]
    dashboard_options = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler = start_process(*dask, "scheduler", "--host", address, *dashboard_options)
    scheduler.wait_for_output("Scheduler at")
    options = ["--host", "127.0.0.1", "--no-nanny", "--nthreads", "2", *dashboard_options]
    workers = [start_process(*dask, "worker", address, *options) for _ in range(2)]
    for worker in workers:
        worker.wait_for_output("Registered to")
    assert_killed_worker_does_not_change_returns(Settings(cluster=address))
    assert [worker.poll() for worker in workers].count(-signal.SIGKILL) == 1


@pytest.mark.slow
def test_workers_give_results_of_one_process():
    all_settings = [
        Settings(task="arm", joints=3, cost_noise=0.01, randomise=0.1),
        Settings(backend="fast"),
        Settings(task="MountainCarContinuous-v0"),
        create_task_settings(
            code=CUSTOM_OBSERVATION_CODE, task="rewards:ElbowTask", policy="linear", backend="fast"
        ),
    ]
    with create_pool(Settings(workers=2)) as pool:
        for settings in all_settings:
            context = create_task_context(settings)
            policy = context.local_policy
            rng = np.random.default_rng(0)
            candidates = rng.normal(size=(5, 1, policy.parameter_count))
            conditions = create_task(settings).sample_conditions(rng, 2)
            expected = context.evaluator.evaluate_candidates(policy, candidates, conditions)
            evaluator = ParallelEvaluator(pool, partial(create_task_context, settings))
            actual = evaluator.evaluate_candidates(policy, candidates, conditions)
            assert_array_equal(actual.returns, expected.returns)
            assert actual.faults == expected.faults


@pytest.mark.slow
def test_worker_flushes_files_of_reward_function():
    settings = create_task_settings(code=BUFFERED_LOG_CODE, backend="fast", workers=2)
    task = create_task(settings, load_user_code=False)
    policy = task.create_policy()
    conditions = task.sample_conditions(np.random.default_rng(0), 2)
    factory = partial(create_task_context, settings)
    with ParallelEvaluator(create_pool(settings), factory) as evaluator:
        evaluator.evaluate_candidates(policy, np.zeros((5, 1, policy.parameter_count)), conditions)
    assert Path("log").read_text() == "." * 10  # 5 candidates in 2 episodes


@pytest.mark.slow
@pytest.mark.parametrize("function_name", ["sleep", "sleep_ignoring_interrupt"])
def test_close_interrupts_work_and_flushes_files(function_name, monkeypatch):
    Path("sleep_functions.py").write_text(SLEEP_CODE)
    monkeypatch.syspath_prepend(Path.cwd())
    function = getattr(importlib.import_module("sleep_functions"), function_name)
    with create_pool(Settings(workers=2)) as pool:
        next(pool.map(function, range(0, 5000, 1000)))
        while not (Path("1000").exists() and Path("2000").exists()):
            time.sleep(0.01)
    assert not multiprocessing.active_children()
    assert not Path("3000").exists()
    if function_name == "sleep":
        assert Path("log").read_text() == "..."


@pytest.mark.slow
def test_repeated_worker_crashes_raise_error():
    config = PoolConfig(max_consecutive_crashes=2)
    with ProcessPool(2, config) as pool, pytest.raises(BpeError, match="2 times"):
        list(pool.map(os._exit, [1]))


@pytest.mark.slow
def test_missing_scheduler_raises_error():
    pytest.importorskip("distributed")
    with socket.socket() as reserved:  # bound but not listening, so it refuses connections
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(BpeError, match=address):
            create_pool(Settings(cluster=address, patience=1))
