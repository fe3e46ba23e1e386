"""Helpers that simulate a task with its default policy and dynamics."""

import numpy as np
import pytest

from bpe_ros.core.parameterization import Solution
from bpe_ros.settings.loading import load_settings
from bpe_ros.simulation.dynamics_model import create_default_dynamics_model
from bpe_ros.simulation.factory import create_local_evaluator
from bpe_ros.tasks import create_task
from bpe_ros.tasks.episode import EpisodeFactory
from test.support.robots import COLLISION_URDF, EXAMPLES_DIRECTORY, create_task_settings

for_each_backend = pytest.mark.parametrize("backend_name", ["fast", "pybullet"])


def create_custom_task(**setting_overrides):
    return create_task(create_task_settings(**setting_overrides))


def create_scene_task(objects, **setting_overrides):
    """Return a task of the two-link robot with collision shapes, among `objects`."""
    return create_custom_task(
        **{"urdf": COLLISION_URDF, "policy": "dmp"} | setting_overrides, objects=objects
    )


def create_example_task(name, **overrides):
    return create_task(load_settings(EXAMPLES_DIRECTORY / name / f"{name}.yaml", overrides))


def create_evaluator(task, backend_name="fast"):
    return create_local_evaluator(task, create_default_dynamics_model(task), backend_name)


def evaluate_candidates(task, candidates, conditions, backend_name="fast"):
    with create_evaluator(task, backend_name) as evaluator:
        return evaluator.evaluate_candidates(task.create_policy(), candidates, conditions)


def get_search_space(task):
    return task.create_policy().get_search_space(np.random.default_rng(0))


def sample_candidates(task, candidate_count):
    """Return (candidate_count, 1, n) samples of the initial search distribution."""
    space = get_search_space(task)
    noise = np.random.default_rng(1).standard_normal((candidate_count, 1, len(space.mean)))
    return space.mean + space.sigma * noise


def run_nominal_episode(task, parameters, backend_name="fast"):
    """Return the trajectory of (n,) `parameters` from home."""
    with create_evaluator(task, backend_name) as simulator:
        return simulator.run_nominal_episode(
            Solution(task.create_policy(), members=parameters[None])
        )


def run_initial_episode(task):
    """Return the episode of the initial parameters, as a reward function would get it."""
    trajectory = run_nominal_episode(task, get_search_space(task).mean)
    factory = EpisodeFactory(task.robot.scene, task.goal.position, params={})
    return next(factory.iterate_episodes(trajectory))


def check_initial_episode(task, backend_name="fast"):
    """Return the fault of the initial parameters' episode, or None."""
    candidates = get_search_space(task).mean[None, None]  # (1 candidate, 1 member, n)
    conditions = task.create_home_conditions()
    return evaluate_candidates(task, candidates, conditions, backend_name).first_fault
