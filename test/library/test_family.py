"""Learning the tasks of a library."""

import itertools

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.library.family import TaskFamily
from bpe_ros.settings.loading import load_settings
from bpe_ros.simulation.pool import WorkerPool, create_pool
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import create_problem
from test.library.helpers import ARM_SETTINGS, learn_library
from test.support.robots import REWARD_CODE, write_task_files


def create_family(**setting_overrides):
    return TaskFamily(load_settings(None, ARM_SETTINGS | setting_overrides))


def simulate_return(settings, parameters):
    problem = create_problem(settings)
    conditions = problem.task.create_home_conditions()
    candidates = parameters[None, None]  # one candidate with one member
    with create_simulator(problem) as simulator:
        evaluation = simulator.evaluate_candidates(problem.policy, candidates, conditions)
    return evaluation.returns.item()


def test_tasks_start_at_center_and_share_the_budget():
    task_settings = create_family(joints=2, tasks=10, episodes=1000, seed=5).task_settings
    budgets = [settings.episodes for settings in task_settings]
    assert tuple(task_settings[0].via_point) == (0.5, 0.5)
    assert len({tuple(settings.via_point) for settings in task_settings}) == 10
    assert [settings.seed for settings in task_settings] == list(range(5, 15))
    assert 990 <= sum(budgets) <= 1000
    assert budgets == sorted(budgets, reverse=True)


@pytest.mark.parametrize(
    ("setting_overrides", "message"),
    [
        ({"vary": "{payloda: [0, 1]}"}, "did you mean payload"),
        ({"vary": "{payload: [1, 0]}"}, "payload as .lowest, highest"),
        ({"vary": "{payload: [0, 100]}"}, "payload"),
        ({"vary": "{via_point: [0.4, 0.6]}"}, "via_point"),
        ({"vary": "{joints: [2, 5]}"}, "real numbers, not joints"),
        ({"vary": "{sigma: [1, 2]}"}, "real numbers, not sigma"),
        ({"episodes": 100}, "4,000 episodes"),
        ({"backend": "robot"}, "runs:="),
        ({"library": "."}, "run_dir:="),
        ({"task": "Pendulum-v1"}, "vary:="),
    ],
)
def test_invalid_family_is_rejected(setting_overrides, message):
    with pytest.raises(BpeError, match=message):
        create_family(**setting_overrides)


@pytest.mark.slow
def test_stored_return_is_reproduced_only_with_matching_task_settings():
    vary = "{payload: [0, 1], via_point: [[0.5, 0.4], [0.5, 0.6]]}"
    family = create_family(joints=3, vary=vary, tasks=4, episodes=200)
    *_, library = family.learn_tasks(WorkerPool())
    assert library.episode_counts.sum() <= 200
    np.testing.assert_array_equal(library.contexts[:2], [[0.5, 0.5, 0.5], [0, 0.5, 0.4]])
    for index, settings in enumerate(family.task_settings):
        parameters = library.solutions[index]
        heavier_settings = settings.replace(payload=settings.payload + 1)
        expected = library.returns[index]
        assert simulate_return(settings, parameters) == pytest.approx(expected)
        assert simulate_return(heavier_settings, parameters) != pytest.approx(expected, rel=0.01)


@pytest.mark.slow
def test_library_resumed_on_workers_equals_uninterrupted_library():
    settings = load_settings(None, ARM_SETTINGS | {"joints": 2, "tasks": 6, "episodes": 400})
    family = TaskFamily(settings)
    *_, expected = family.learn_tasks(WorkerPool())
    *_, partial_library = itertools.islice(family.learn_tasks(WorkerPool()), 2)
    with create_pool(settings.replace(workers=2)) as pool:
        *_, library = family.learn_tasks(pool, partial_library)
    np.testing.assert_array_equal(library.solutions, expected.solutions)


@pytest.mark.slow
def test_tasks_without_success_are_marked_as_failed():
    code = f"{REWARD_CODE}\ndef is_success(episode):\n    return episode.params['k'] < 0.6\n"
    settings_file = write_task_files(
        code=code, success="rewards:is_success", params={"k": 0}, backend="fast", duration=1
    )
    library = learn_library(settings_file, vary={"params.k": [0, 1]}, tasks=4, episodes=240)
    is_solved = np.isfinite(library.returns)
    np.testing.assert_array_equal(is_solved, library.contexts[:, 0] < 0.6)
    assert not is_solved.all()
