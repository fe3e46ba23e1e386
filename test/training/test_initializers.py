"""The initializers. test_demonstration.py and test/library cover demonstrations and libraries."""

from pathlib import Path

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.registry import Registry
from bpe_ros.optimizers.presampled_subspace import PresampledSubspaceOptimizer
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.controller_file import save_controller
from bpe_ros.training import initializers
from bpe_ros.training.config import OptimizerFactoryConfig
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.initializers.base import Initializer
from bpe_ros.training.initializers.goal_sampling import GoalSamplingConfig
from bpe_ros.training.problem import create_problem
from bpe_ros.training.validation import check_motion
from test.support.robots import COLLISION_URDF, write_task_files
from test.support.saved_runs import SAVED_DIRECTORY
from test.support.scenes import WIRE
from test.support.training import create_setup
from test.support.urdf_builder import create_joint, create_link, create_urdf

ARM_SETTINGS = {"task": "arm", "joints": 2, "backend": "fast"}
TURRET_URDF = create_urdf(
    create_link("a", inertia=[0.002] * 3),
    create_joint("a", axis=(0, 0, 1)),
    create_link("b", 3, (0.06, 0.06, 0.002), (0, 0, 0.5)),
    create_joint("b", "a"),
).replace("30", "3")  # reduces each joint's position limits from 30 rad to 3 rad


class ConstantInitializer(Initializer):
    def is_applicable(self, context, current):
        return not current.is_warm_start

    def find_initial_solution(self, context, current):
        return current.with_parameters(np.full_like(current.parameters, 0.25), sigma_factor=1e-3)


def save_arm_controller():
    """Write start.npz with an ensemble of two members, and return their mean."""
    problem = create_problem(Settings(**ARM_SETTINGS))
    members = np.random.default_rng(0).normal(size=(2, problem.policy.parameter_count))
    controller = Controller.for_robot(Solution(problem.policy, members), problem.task.robot)
    save_controller(controller, Path("start.npz"))
    return members.mean(axis=0)


def test_registered_initializer_sets_mean_and_sigma(monkeypatch):
    registry = Registry({})
    registry.register("constant", ConstantInitializer)
    monkeypatch.setattr(initializers, "INITIALIZERS", registry)
    optimizer = create_setup().optimizer
    assert (optimizer.mean == 0.25).all()
    assert abs(optimizer.ask() - 0.25).max() < 0.1


def test_run_starts_at_mean_of_previous_run():
    expected = save_arm_controller()
    optimizer = create_setup(**ARM_SETTINGS, init_from="start.npz").optimizer
    np.testing.assert_array_equal(optimizer.mean, expected)
    sigma_factor = OptimizerFactoryConfig().warm_start_sigma_factor
    default_sigma = create_setup(**ARM_SETTINGS).optimizer.sigma
    np.testing.assert_allclose(optimizer.sigma, sigma_factor * default_sigma)


def test_previous_run_of_another_policy_is_rejected():
    save_arm_controller()
    with pytest.raises(BpeError, match="policy 'DMP', and this task has 'Network'"):
        create_setup(init_from="start.npz")


def test_previous_run_that_tuned_parameters_is_rejected():
    parameter_path = next(SAVED_DIRECTORY.glob("**/parameters.yaml"))
    with pytest.raises(BpeError, match="init_from"):
        create_setup(init_from=parameter_path.parent)


def test_previous_run_and_library_give_mean_and_directions():
    expected_mean = save_arm_controller()
    setting_overrides = ARM_SETTINGS | {"library": SAVED_DIRECTORY / "format-2/library"}
    optimizer = create_setup(**setting_overrides, init_from="start.npz").optimizer
    np.testing.assert_array_equal(optimizer.mean, expected_mean)
    np.testing.assert_array_equal(
        optimizer.basis, create_setup(**setting_overrides).optimizer.basis
    )


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["pd", "mlp"])
@pytest.mark.parametrize(("gravity", "home"), [(0, [0, 0]), (9.81, [0, 0]), (9.81, [0, 1])])
def test_initial_candidates_stay_below_speed_limit(policy, gravity, home):
    setting_overrides = {"policy": policy, "home": home, "goal": [0.3, 0.8], "gravity": gravity}
    setup = create_setup(write_task_files(urdf=TURRET_URDF, **setting_overrides), budget=1000)
    problem = setup.problem
    candidates = setup.optimizer.ask()[:, None]  # each has one member
    with create_simulator(problem) as simulator:
        conditions = problem.task.create_home_conditions()
        episodes = simulator.run_episodes(problem.policy, candidates, conditions)
    assert abs(episodes.velocity).max() < 3  # the speed limit of `TURRET_URDF`


@pytest.mark.slow
def test_sampled_goals_are_distinct_and_feasible():
    settings_file = write_task_files(urdf=COLLISION_URDF, goal="free", objects={"wire": WIRE})
    setup = create_setup(settings_file)
    policy = setup.problem.policy
    candidates = setup.optimizer.ask()
    ensembles = candidates[:, None]  # each has one member
    goals = policy.bind_parameters(ensembles).position[:, -1]
    assert len(candidates) == GoalSamplingConfig().candidate_count
    assert np.ptp(goals, axis=0).min() > 1
    for members in ensembles:
        assert check_motion(setup.problem.task.robot, Solution(policy, members)) is None


@pytest.mark.parametrize(
    ("setting_overrides", "samples_goals"),
    [({}, True), ({"backend": "robot"}, False), ({"init_from": "deleted_run"}, False)],
)
def test_resumed_run_samples_goals_only_from_scratch_in_simulation(
    setting_overrides, samples_goals
):
    settings = load_settings(write_task_files(goal="free"), setting_overrides)
    factory = OptimizerFactory(settings)
    optimizer = factory.create_placeholder_optimizer(create_problem(settings), budget=100)
    assert isinstance(optimizer, PresampledSubspaceOptimizer) is samples_goals
