"""Learning on a robot by system identification.

Tests of learning performance use MuJoCo as the robot. Tests of the control flow use a two-link
robot in the package's simulator, and very short searches.
"""

from pathlib import Path

import numpy as np
import pytest

import bpe_ros
from benchmarks.panda_system import PandaSystem
from benchmarks.swing_up_system import SwingUpSystem, load_swing_up_settings
from benchmarks.throwing_system import ThrowingSystem
from bpe_ros.core.parameterization import Solution
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.simulation.evaluator import EvaluationResult
from bpe_ros.storage.episode_log import read_episode_entries
from bpe_ros.storage.outcome import Phase
from bpe_ros.storage.recorded_episodes import find_best_complete_episode, read_recorded_episodes
from bpe_ros.training.config import ModelSearchConfig, TrainingConfig
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.logging_evaluator import LoggingEvaluator
from bpe_ros.training.model_search import create_prior
from bpe_ros.training.problem import create_problem
from bpe_ros.training.residual_correction import (
    ResidualCorrectedSimulator,
    create_sample_conditions,
)
from bpe_ros.training.session import open_session
from test.support.robots import COLLISION_URDF, EXAMPLES_DIRECTORY, create_task_settings
from test.support.scenes import BALL
from test.support.training import CrashError, ScaledMassRobot, run_local_session

pytestmark = pytest.mark.slow

PANDA_MOTION_PATH = EXAMPLES_DIRECTORY / "panda/motion.yaml"


class UnpredictableRobot(ScaledMassRobot):
    """A robot whose return is highest for the first controller, which no model can predict."""

    initial_parameters = None

    def evaluate_candidates(self, policy, candidates, conditions):
        parameters = candidates.mean(axis=1)
        if self.initial_parameters is None:
            self.initial_parameters = parameters
        record = super().evaluate_candidates(policy, candidates, conditions).get_episode()
        episode_return = -200 - abs(parameters - self.initial_parameters).sum()
        return EvaluationResult.from_episode(episode_return, record=record)


def create_config(search_budget, **config_overrides):
    """Return a `TrainingConfig` in which each search in the model has `search_budget` episodes."""
    return TrainingConfig(
        model_search=ModelSearchConfig(
            max_joint_step_count=0, min_budget=search_budget, **config_overrides
        )
    )


def learn_on_robot(settings, robot, config, on_iteration=lambda row: None, **setting_overrides):
    settings = settings.replace(**{"backend": "robot", "run_dir": "run"} | setting_overrides)
    with open_session(settings, config=config) as session:
        session.learn(robot, on_iteration)
    return session


@pytest.fixture(scope="module")
def panda_session(tmp_path_factory):
    setting_overrides = {"backend": "fast", "run_dir": tmp_path_factory.mktemp("panda")}
    return run_local_session(load_settings(PANDA_MOTION_PATH, setting_overrides))


def test_network_swing_up_balances_in_mujoco():
    settings = load_swing_up_settings("pendulum", policy="mlp", episodes=100, run_dir="run")
    session = run_local_session(settings)
    assert SwingUpSystem(session.problem.task, seed=None).is_controller_reliable(session.controller)


@pytest.mark.parametrize(
    ("robot_seed", "budget"), [(41, 3), (82, 4)], ids=["infeasible samples", "optimistic model"]
)
def test_panda_compensates_payload_and_lag_without_regression(panda_session, robot_seed, budget):
    robot = PandaSystem(panda_session.problem.task, robot_seed)
    settings = load_settings(PANDA_MOTION_PATH, {"init_from": panda_session.run.path})
    rows = []
    session = learn_on_robot(settings, robot, TrainingConfig(), rows.append, episodes=budget)
    simulated_return = panda_session.outcome.final_return.mean  # all returns are negative
    assert session.outcome.initial_return.mean < 1.6 * simulated_return
    assert session.outcome.final_return.mean > 1.15 * simulated_return
    returns = np.array([row["controller_return"] for row in rows])
    assert (returns[1:] > 1.01 * returns[:-1]).all()  # the tolerance is for noise


def test_corrected_simulator_reproduces_best_recorded_episode(panda_session):
    problem = panda_session.problem
    task = problem.task
    rng = np.random.default_rng(0)
    space = problem.policy.get_search_space(rng)
    candidates = space.mean + 0.01 * space.sigma * rng.standard_normal((4, 1, space.mean.size))
    conditions = task.create_home_conditions()
    with LoggingEvaluator(lambda _: PandaSystem(task, 41), task, Path()) as evaluator:
        returns = evaluator.evaluate_candidates(problem.policy, candidates, conditions).returns
    episodes = read_recorded_episodes(Path(), task.robot)
    reference = find_best_complete_episode(Path(), episodes, task.step_count)
    assert returns.argmax() < 3  # the best episode is not the latest
    np.testing.assert_array_equal(reference.parameters, candidates[returns.argmax(), 0])
    assert task.compute_returns(reference.trajectory) == pytest.approx(returns.max(), rel=1e-4)
    with ResidualCorrectedSimulator(task, problem.dynamics_model, reference) as simulator:
        episode = simulator.run_nominal_episode(
            Solution(problem.policy, members=reference.parameters[None])
        )
    np.testing.assert_allclose(episode.position, reference.trajectory.position, atol=1e-12)


def test_samples_of_exact_model_add_no_effort_to_motion(panda_session):
    problem = panda_session.problem
    exact_problem = problem.with_posterior(create_prior(problem).create_scaled_posterior(0))
    solution = panda_session.controller.solution
    conditions = create_sample_conditions(problem.task, sample_count=8)
    candidates = solution.members[None]  # a batch of one
    with create_simulator(exact_problem) as simulator:
        efforts = simulator.run_episodes(solution.policy, candidates, conditions).effort
    with create_simulator(problem) as simulator:
        expected = simulator.run_nominal_episode(solution).effort
    np.testing.assert_allclose(efforts, np.broadcast_to(expected, efforts.shape), atol=1e-6)


def test_throw_compensates_delay():
    code = "def reward(episode):\n    return -abs(episode.point('ball')[-1, 1] - 0.7)"
    ball = BALL | {"link": "hand", "at": [0.1, 0, 0], "release": 0.3}
    setting_overrides = {
        "objects": {"ball": ball},
        "policy": "dmp",
        "goal": [0.6, 0],
        "duration": 0.6,
    }
    settings = create_task_settings(
        urdf=COLLISION_URDF, code=code, episodes=60, **setting_overrides
    )
    simulated_session = run_local_session(settings.replace(run_dir="simulated"))
    robot = ThrowingSystem(simulated_session.problem, settings)
    session = learn_on_robot(settings, robot, create_config(60), init_from="simulated", episodes=2)
    assert session.outcome.initial_return.mean < -0.005
    assert session.outcome.final_return.mean > session.outcome.initial_return.mean / 3


def test_repeatedly_failing_model_is_dropped_and_initial_controller_is_kept():
    settings = create_task_settings(duration=0.5, episodes=20)
    robot = UnpredictableRobot(create_problem(settings))
    session = learn_on_robot(settings, robot, create_config(search_budget=30))
    assert session.outcome.phase is Phase.MODEL_DROPPED
    assert not session.outcome.is_replaced
    assert session.trainer.round_count < 14 <= len(read_episode_entries(Path("run"))) <= 20
    assert (np.diff(session.run.load_metrics()["iteration"]) == 1).all()
    initial_controller = bpe_ros.load_controller(session.run.initial_controller_path)
    assert session.controller.solution == initial_controller.solution


def test_run_that_crashes_after_each_episode_equals_uninterrupted_run():
    def raise_crash_error(row):
        raise CrashError

    config = create_config(search_budget=30)
    settings = create_task_settings(duration=0.5, episodes=3)
    robot = ScaledMassRobot(create_problem(settings))
    reference_session = learn_on_robot(settings, robot, config, run_dir="reference")
    assert reference_session.trainer.total_episode_count > 1
    for _ in range(reference_session.trainer.total_episode_count):
        with pytest.raises(CrashError):
            learn_on_robot(settings, robot, config, raise_crash_error)
        settings = Settings(resume=True)
    assert Path("run/episodes.csv").read_text() == Path("reference/episodes.csv").read_text()
    assert bpe_ros.load_controller("run").solution == reference_session.controller.solution


def test_network_is_pretrained_before_first_episode_and_status_is_reported():
    settings = create_task_settings(policy="linear", duration=1, backend="robot", episodes=2)
    problem = create_problem(settings)
    search_space = problem.policy.get_search_space(np.random.default_rng(0))
    untrained_candidates = search_space.mean[None, None]  # one candidate with one member
    robot = ScaledMassRobot(problem)
    untrained_return = robot.evaluate_candidates(
        problem.policy, untrained_candidates, None
    ).returns.item()
    messages = []
    with open_session(settings, on_status=messages.append, config=create_config(200)) as session:
        session.learn(lambda callbacks: robot)
    assert session.outcome.initial_return.mean > 0.95 * untrained_return  # both are negative
    assert any(message.startswith("episode 1:") for message in messages)
    assert session.run.model_path.exists()
