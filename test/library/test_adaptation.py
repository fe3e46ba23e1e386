"""Runs that start from a library, against the arm's optimum in closed form."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bpe_ros
from benchmarks.arm_optimum import compute_optimal_cost
from benchmarks.arm_trials import optimize_with_bpe_ros, run_arm_trial
from bpe_ros.core.errors import BpeError
from bpe_ros.library.collection import collect_runs
from bpe_ros.library.family import TaskFamily
from bpe_ros.settings import Settings
from bpe_ros.storage.library import load_library_file, save_library_file
from bpe_ros.tasks import create_task
from bpe_ros.training.evaluation import evaluate_run
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import create_problem
from test.library.helpers import ARM_SETTINGS, learn_library
from test.support.saved_runs import SAVED_DIRECTORY
from test.support.training import create_setup, run_local_session

SMALL_ARM_SETTINGS = ARM_SETTINGS | {"joints": 3}
MODEL_MISMATCH_SETTINGS = {"link_error": 0.05, "joint_offset": 0.03}
TASK_COUNT = 24
TWO_JOINT_LIBRARY_PATH = SAVED_DIRECTORY / "format-2/library"


@pytest.fixture(scope="module")
def library_path(tmp_path_factory):
    """A library of the small arm, with the default range and the default budget for each task."""
    directory = tmp_path_factory.mktemp("library")
    learn_library(directory=directory, tasks=TASK_COUNT, **SMALL_ARM_SETTINGS)
    return directory


def run_trial(**setting_overrides):
    return run_arm_trial(optimize_with_bpe_ros, Settings(**ARM_SETTINGS | setting_overrides))


def create_trained_run(**setting_overrides):
    return run_local_session(Settings(**setting_overrides)).run.path


def test_default_library_has_100_tasks_and_at_most_30000_episodes():
    task_settings = TaskFamily(Settings(**ARM_SETTINGS)).task_settings
    assert len(task_settings) == 100
    assert sum(settings.episodes for settings in task_settings) <= 30_000


@pytest.mark.slow
def test_library_is_near_optimal_within_budget(library_path):
    library = load_library_file(library_path)
    task_settings = TaskFamily(Settings(**SMALL_ARM_SETTINGS, tasks=TASK_COUNT)).task_settings
    assert len(library) == TASK_COUNT
    assert (library.episode_counts <= [settings.episodes for settings in task_settings]).all()
    assert library.contexts.min() == 0.4  # the default range of `via_point` is [0.4, 0.6] m
    assert 0.59 < library.contexts.max() <= 0.6
    for via_point, task_return in zip(library.contexts[::3], library.returns[::3], strict=True):
        optimal_cost = compute_optimal_cost(
            create_task(Settings(**SMALL_ARM_SETTINGS, via_point=via_point))
        )
        assert 1 <= -task_return / optimal_cost < 1.01
    assert create_setup(**SMALL_ARM_SETTINGS, library=library_path).optimizer.rank == 2


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "max_median_episode_count"), [(0, 10), (0.01, 20)])
def test_mismatched_arm_adapts_in_few_episodes(library_path, noise, max_median_episode_count):
    setting_overrides = MODEL_MISMATCH_SETTINGS | {
        "joints": 3,
        "library": library_path,
        "episodes": 60,
        "cost_noise": noise,
    }
    episode_counts = [
        run_trial(seed=seed, error_seed=seed, **setting_overrides).episode_count
        for seed in range(7)
    ]
    assert np.median(episode_counts) <= max_median_episode_count
    assert max(episode_counts) <= 30


@pytest.mark.slow
def test_adaptation_in_pybullet_stays_within_limits(library_path):
    setting_overrides = {
        "task": "arm",
        "joints": 3,
        "library": library_path,
        "via_point": [0.45, 0.57],
    } | MODEL_MISMATCH_SETTINGS
    session = run_local_session(Settings(**setting_overrides))
    task = session.problem.task
    assert session.trainer.total_episode_count <= 60
    assert -session.outcome.final_return.mean < 1.01 * compute_optimal_cost(task)
    path = session.controller.trajectory()
    speed = abs(np.diff(path, axis=0)) / task.robot.control_period
    assert path.shape == (251, 3)  # (steps + 1, joints)
    assert (abs(path) < task.robot.limits.upper).all()
    assert (speed < task.robot.limits.speed).all()


@pytest.mark.slow
def test_task_outside_library_gets_budget_to_reach_optimum(library_path):
    setting_overrides = {"joints": 3, "library": library_path, "via_point": (0.2, 0.75)}
    settings = Settings(**ARM_SETTINGS | setting_overrides)
    budget = OptimizerFactory(settings).compute_default_budget(create_problem(settings))
    assert run_trial(episodes=budget, **setting_overrides).episode_count < budget
    assert run_trial(episodes=200, rank=2, **setting_overrides).cost_ratio > 1.01


@pytest.mark.slow
def test_inaccurate_library_does_not_prevent_convergence():
    learn_library(directory=Path(), **SMALL_ARM_SETTINGS, tasks=4, episodes=160)
    assert run_trial(joints=3, library=".", episodes=200, rank=2).cost_ratio > 1.05
    assert run_trial(joints=3, library=".", episodes=2000).episode_count < 2000


@pytest.mark.slow
@pytest.mark.parametrize(("joint_count", "noise"), [(10, 0), (5, 0.001)])
def test_arm_learns_without_library(joint_count, noise):
    budget = 600 * joint_count
    assert run_trial(joints=joint_count, episodes=budget, cost_noise=noise).episode_count < budget


@pytest.mark.slow
def test_resumed_run_does_not_read_library_again(tmp_path):
    library = learn_library(directory=tmp_path, **SMALL_ARM_SETTINGS, tasks=3, episodes=600)
    setting_overrides = SMALL_ARM_SETTINGS | {"library": tmp_path}
    reference_path = create_trained_run(**setting_overrides, episodes=33)
    create_trained_run(**setting_overrides, episodes=15, run_dir="run")
    save_library_file(replace(library, solutions=2 * library.solutions), tmp_path)
    # The budget has one more episode, which the first run spent on its final comparison.
    create_trained_run(resume=True, run_dir="run", episodes=34)
    expected = bpe_ros.load_controller(reference_path).members
    np.testing.assert_array_equal(bpe_ros.load_controller("run").members, expected)


@pytest.mark.slow
def test_pendulum_library_gives_good_initial_controller(tmp_path):
    library = learn_library(directory=tmp_path, backend="fast", tasks=5, episodes=30_000)
    assert library.setting_names == ("mass", "length")
    run_path = create_trained_run(
        backend="fast", mass=1.1, length=0.9, episodes=100, library=tmp_path
    )
    assert evaluate_run(run_path).mean_return > -200  # without torque it is about -1,200


@pytest.mark.slow
def test_collected_runs_form_library(tmp_path):
    via_points = [(0.45, 0.45), (0.55, 0.45), (0.45, 0.55), (0.55, 0.55), (0.5, 0.52)]
    run_paths = [
        create_trained_run(**ARM_SETTINGS, joints=2, via_point=point, episodes=500)
        for point in via_points
    ]
    library = collect_runs(run_paths).library
    assert library.setting_names == ("via_point",)
    np.testing.assert_array_equal(library.contexts, via_points)
    save_library_file(library, tmp_path)
    assert run_trial(joints=2, library=tmp_path, episodes=30).episode_count < 30
    with pytest.raises(BpeError, match="number of joints 3"):
        collect_runs([*run_paths, create_trained_run(**SMALL_ARM_SETTINGS, episodes=20)])


@pytest.mark.slow
def test_networks_with_different_seeds_are_not_collected():
    run_paths = [create_trained_run(backend="fast", seed=seed, episodes=50) for seed in (0, 1)]
    with pytest.raises(BpeError, match="different seeds"):
        collect_runs(run_paths)


@pytest.mark.parametrize(
    ("setting_overrides", "message"),
    [
        ({"joints": 4}, "number of joints 2, and this task has 4"),
        ({"task": "pendulum"}, "'arm'"),
        ({"joints": 2, "space": "full"}, "space:=full"),
    ],
)
def test_incompatible_library_is_rejected(setting_overrides, message):
    with pytest.raises(BpeError, match=message):
        create_setup(**ARM_SETTINGS | setting_overrides, library=TWO_JOINT_LIBRARY_PATH)


def test_library_with_wrong_parameter_count_is_rejected(tmp_path):
    library = load_library_file(TWO_JOINT_LIBRARY_PATH)
    save_library_file(replace(library, solutions=library.solutions[:, :7]), tmp_path)
    with pytest.raises(BpeError, match="7 parameters, not 200"):
        create_setup(**ARM_SETTINGS, joints=2, library=tmp_path)
