"""Sessions and their run directories: resuming, rejected settings, and evaluation."""

import multiprocessing
import shutil
from pathlib import Path

import numpy as np
import pytest

import bpe_ros
from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings
from bpe_ros.storage.outcome import Phase
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.training.evaluation import evaluate_run
from bpe_ros.training.session import open_local_session, open_session
from test.support.robots import REWARD_CODE, create_task_settings
from test.support.training import CrashError, read_run_files, run_local_session

pytestmark = pytest.mark.slow

SHORT_RUN_SETTINGS = {"backend": "fast", "episodes": 600}
CRASHING_REWARD_CODE = f"""{REWARD_CODE}
import contextlib, os, pathlib, signal

def crashing_reward(episode):
    with contextlib.suppress(FileNotFoundError):
        pathlib.Path(__file__).with_name("trigger").unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return reward(episode)
"""


@pytest.fixture(scope="module")
def finished_run_path(tmp_path_factory):
    settings = Settings(run_dir=tmp_path_factory.mktemp("run"), **SHORT_RUN_SETTINGS)
    return run_local_session(settings).run.path


@pytest.fixture
def run_path(finished_run_path):
    return shutil.copytree(finished_run_path, Path("a run é").absolute())


def resume_run(run_path, **setting_overrides):
    return run_local_session(Settings(run_dir=run_path, **{"resume": True} | setting_overrides))


def truncate_file(path):
    path.write_bytes(path.read_bytes()[:500])


def write_unsupported_format_version(run_path):
    path = run_path / "checkpoint.npz"
    np.savez(path, **dict(np.load(path)) | {"format": 99})


@pytest.mark.parametrize(
    "setting_overrides",
    [
        {"algorithm": "bpe", "episodes": 1000},
        {"algorithm": "ephe"},
        {"algorithm": "gmds"},
        {"algorithm": "surrogate", "policy": "linear", "episodes": 150},
        {"task": "arm", "joints": 3, "episodes": 200},
    ],
    ids=str,
)
def test_resumed_run_equals_uninterrupted_run(setting_overrides):
    def crash_after_checkpoint(row):
        if row["iteration"] == 2:
            session.save_checkpoint()
        if row["iteration"] == 3:
            raise CrashError

    settings = Settings(**SHORT_RUN_SETTINGS | setting_overrides)
    run_local_session(settings.replace(run_dir="reference"))
    with (
        open_local_session(settings.replace(run_dir="run")) as (session, evaluator),
        pytest.raises(CrashError),
    ):
        session.learn(evaluator, crash_after_checkpoint)
    with session.run.metrics_path.open("a") as metrics_file:
        metrics_file.write("3,1,2\n4,")  # written after the checkpoint, and truncated
    resume_run("run")
    for file_name in ("metrics.csv", "controller.npz", "checkpoint.npz"):
        assert read_run_files("run")[file_name] == read_run_files("reference")[file_name]


def test_stored_settings_reproduce_the_run(run_path):
    repeated_path = bpe_ros.learn(run_path / "config.yaml").run_dir
    assert read_run_files(repeated_path)["metrics.csv"] == read_run_files(run_path)["metrics.csv"]


def test_larger_budget_continues_finished_run(run_path):
    initial_metrics = read_run_files(run_path)["metrics.csv"]
    assert 600 < resume_run(run_path, episodes=1200).trainer.total_episode_count <= 1200
    assert read_run_files(run_path)["metrics.csv"].startswith(initial_metrics)
    assert RunDirectory(run_path).load_settings().episodes == 1200


@pytest.mark.parametrize(
    ("corrupt_run", "setting_overrides", "message"),
    [
        (None, {"resume": False}, "not empty"),
        (None, {"mass": 2, "seed": 1}, r"seed \(0 to 1\), mass \(1.0 to 2.0\)"),
        (None, {"episodes": 300}, "episodes is 300"),
        (lambda path: truncate_file(path / "checkpoint.npz"), {}, "checkpoint.npz"),
        (lambda path: truncate_file(path / "metrics.csv"), {}, "metrics.csv"),
        (write_unsupported_format_version, {}, "upgrade bpe_ros"),
        (lambda path: (path / "checkpoint.npz").unlink(), {}, "checkpoint.npz"),
    ],
)
def test_rejected_resume_leaves_run_unchanged(run_path, corrupt_run, setting_overrides, message):
    if corrupt_run:
        corrupt_run(run_path)
    expected_files = read_run_files(run_path)
    with pytest.raises(BpeError, match=message):
        resume_run(run_path, **setting_overrides)
    assert read_run_files(run_path) == expected_files


def test_open_session_locks_its_directory(run_path):
    with (
        open_session(Settings(run_dir=run_path, resume=True)),
        pytest.raises(BpeError, match="in use"),
    ):
        resume_run(run_path)


@pytest.mark.parametrize(
    "setting_overrides",
    [
        {"task": "arm", "backend": "gymnasium"},
        {"backend": "bullet"},
        {"backend": "robot"},
        {"episodes": 2},
        {"max_effort": 1},
        {"via_point": [0.5, 0.5]},
    ],
)
def test_invalid_settings_create_no_directory(setting_overrides):
    invalid_setting_name = list(setting_overrides)[-1]
    with pytest.raises(BpeError, match=invalid_setting_name):
        bpe_ros.learn(**setting_overrides)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("setting_overrides", [{"reward_topic": "/reward"}, {"link_error": 0.05}])
def test_reward_that_cannot_be_simulated_is_learned_model_free(setting_overrides):
    with open_session(
        Settings(task="arm", joints=2, backend="robot", **setting_overrides)
    ) as session:
        assert session.outcome.phase is Phase.MODEL_UNAVAILABLE


def test_evaluation_accepts_other_dynamics_but_no_other_policy_or_robot(run_path):
    overrides = {"episodes": 20}
    heavier_summary = evaluate_run(run_path, overrides=overrides | {"mass": "2"})
    assert heavier_summary.mean_return != evaluate_run(run_path, overrides=overrides).mean_return
    for invalid_overrides, message in [
        ({"hidden": "5"}, "another policy"),
        ({"backend": "robot"}, "simulation only"),
        ({"algorithm": "gmds"}, "algorithm"),
    ]:
        with pytest.raises(BpeError, match=message):
            evaluate_run(run_path, overrides=invalid_overrides)


def test_killed_worker_does_not_change_the_run():
    def create_crash_trigger_file(row):
        if row["iteration"] == 2:
            Path("trigger").touch()

    settings = create_task_settings(
        code=CRASHING_REWARD_CODE,
        task="rewards:crashing_reward",
        policy="linear",
        backend="fast",
        duration=1,
        episodes=120,
    )
    run_local_session(settings.replace(run_dir="reference"))
    with open_local_session(settings.replace(run_dir="run", workers=2)) as (session, evaluator):
        session.learn(evaluator, create_crash_trigger_file)
    assert not Path("trigger").exists()
    assert not multiprocessing.active_children()
    for file_name in ("metrics.csv", "controller.npz"):
        assert read_run_files("run")[file_name] == read_run_files("reference")[file_name]
