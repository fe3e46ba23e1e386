"""End-to-end simulated runs of each kind of task and policy."""

import shutil

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bpe_ros
from bpe_ros.core.parameterization import Solution
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.training.evaluation import evaluate_run
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import create_problem
from test.support.robots import (
    EXAMPLES_DIRECTORY,
    REPOSITORY_ROOT,
    create_task_settings,
    write_task_files,
)
from test.support.targets import REACH_CODE, REACH_SETTINGS, compute_hand_position
from test.support.training import create_setup, run_local_session

pytestmark = pytest.mark.slow

CONTROL_RATE_HZ = 50
PENDULUM_STEP_COUNT = 200  # in an episode of Pendulum-v1
SUBCLASS_CODE = """import numpy as np
import bpe_ros

class ElbowTask(bpe_ros.Task):
    def start_states(self, rng, count):
        return rng.uniform(-0.3, 0.3, (count, 2)), np.zeros((count, 2))

    def observe(self, position, velocity):
        return np.concatenate([position[..., 1:], velocity[..., 1:]], axis=-1)

    def reward(self, episode):
        return -abs(episode.position[:, 1] - self.params["target"])
"""


def learn_example(name, **setting_overrides):
    return run_local_session(
        load_settings(EXAMPLES_DIRECTORY / name / f"{name}.yaml", setting_overrides)
    )


def simulate_nominal_episode(problem, solution):
    with create_simulator(problem) as simulator:
        return simulator.run_nominal_episode(solution)


def simulate_returns(problem, solution, conditions):
    with create_simulator(problem) as simulator:
        candidates = solution.members[None]  # a batch of one
        return simulator.evaluate_candidates(solution.policy, candidates, conditions).returns


def test_default_run_swings_up_in_gymnasium_and_evaluation_agrees():
    run_result = bpe_ros.learn(backend="fast")
    controller = bpe_ros.load_controller(run_result.run_dir)
    environments = gymnasium.make_vec("Pendulum-v1", num_envs=200)
    observations, _ = environments.reset(seed=10_000)
    mean_return = 0.0
    for _ in range(PENDULUM_STEP_COUNT):
        observations, rewards, *_ = environments.step(controller(observations))
        mean_return += rewards.mean()
    assert mean_return > -160  # without torque it is about -1,200
    summary = evaluate_run(run_result.run_dir)
    assert summary.mean_return == pytest.approx(mean_return, abs=25)
    assert summary.episode_count == 1000


def test_paper_settings_learn_the_published_network():
    run_result = bpe_ros.learn(REPOSITORY_ROOT / "config/paper.yaml", episodes=1500)
    assert run_result.controller.members.shape[1] == 201  # the paper's parameter count


@pytest.mark.parametrize("name", ["gains", "motion"])
def test_panda_example_improves(name, tmp_path):
    example_directory = shutil.copytree(EXAMPLES_DIRECTORY / "panda", tmp_path / "my panda é")
    settings_path = example_directory / f"{name}.yaml"
    run_result = bpe_ros.learn(settings_path, episodes=30)
    problem = create_problem(load_settings(settings_path))
    untrained_parameters = problem.policy.get_search_space(np.random.default_rng(0)).mean
    untrained_solution = Solution(problem.policy, members=untrained_parameters[None])
    untrained_return = simulate_returns(
        problem, untrained_solution, problem.task.create_home_conditions()
    )
    # Returns are negative, so this requires a cost reduction of 40%.
    assert run_result.controller_return > 0.6 * untrained_return.item()
    assert bpe_ros.load_controller(run_result.run_dir).policy == problem.policy


@pytest.mark.parametrize("interface", ["effort", "velocity", "position"])
def test_network_is_learned_and_stored(interface):
    setting_overrides = {"policy": "mlp", "interface": interface, "duration": 1, "backend": "fast"}
    session = run_local_session(create_task_settings(episodes=20, **setting_overrides))
    assert session.outcome.check_controller() is None
    assert bpe_ros.load_controller(session.run.path).solution == session.controller.solution


def test_motion_stays_within_limits_although_reward_favors_speed():
    code = "def reward(episode):\n    return abs(episode.command[1:] - episode.command[:-1]).max()"
    setting_overrides = {"policy": "dmp", "max_speed": 1, "max_acceleration": 4, "backend": "fast"}
    session = run_local_session(create_task_settings(code=code, episodes=300, **setting_overrides))
    path = session.controller.trajectory()
    assert 0.95 < abs(np.diff(path, axis=0)).max() * CONTROL_RATE_HZ <= 1 + 1e-6
    assert abs(np.diff(path, 2, axis=0)).max() * CONTROL_RATE_HZ**2 <= 4 + 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_subclass_is_learned_and_its_controller_stays_within_limits(seed):
    setting_overrides = {
        "params": {"target": 0.6},
        "duration": 1,
        "policy": "linear",
        "backend": "fast",
    }
    settings_file = write_task_files(
        code=SUBCLASS_CODE, task="rewards:ElbowTask", **setting_overrides
    )
    session = run_local_session(load_settings(settings_file, {"episodes": 3000, "seed": seed}))
    assert session.controller([0.0, 0.0]).shape == (2,)
    problem = session.problem
    conditions = problem.task.sample_conditions(np.random.default_rng(99), 200)
    returns = simulate_returns(problem, session.controller.solution, conditions)
    assert returns.mean() > -10  # a stationary robot gets -30, and one violation gives -inf


def test_duration_is_learned_to_its_closed_form():
    code = "def reward(episode):\n    return -episode.duration - 0.2 * episode.duration**-3"
    settings = create_task_settings(code=code, duration=[0.6, 2], backend="fast", episodes=200)
    controller = run_local_session(settings).controller
    motion = controller.policy.bind_parameters(controller.members[None])
    optimal_duration = 0.6**0.25  # where the reward's derivative, 0.6 / duration**4 - 1, is 0
    assert motion.duration == pytest.approx(optimal_duration, abs=0.005)
    assert_allclose(controller.trajectory()[-1], [0.5, 0.8], atol=1e-3)  # the task's goal


def test_run_that_is_resumed_during_goal_sampling_reaches_target():
    settings = create_task_settings(code=REACH_CODE, **REACH_SETTINGS)
    uninterrupted_session = run_local_session(settings.replace(episodes=150))
    short_session = run_local_session(settings.replace(episodes=30, run_dir="run"))
    assert short_session.trainer.optimizer.is_presampling
    resumed_session = run_local_session(Settings(run_dir="run", resume=True, episodes=150))
    for session in (uninterrupted_session, resumed_session):
        hand_position = compute_hand_position(session.controller.trajectory()[-1])
        assert_allclose(hand_position, settings.params["target"], atol=1e-3)


def test_reach_example_ends_within_2_mm_without_failed_episode():
    session = learn_example("reach", episodes=500)
    robot = session.problem.task.robot
    path = session.controller.trajectory()
    tip_position = robot.model.compute_link_transform("panda_grasptarget", path[-1])[:3, 3]
    assert np.linalg.norm(tip_position - session.settings.params["target"]) < 0.002
    assert robot.scene.check_collision(path[[0, -1]])  # the post blocks the direct path
    assert robot.scene.check_collision(path) is None
    assert not session.run.load_metrics()["failed"].any()


def test_throw_example_lands_in_bin():
    session = learn_example("throw", episodes=150, seed=101)
    episode = simulate_nominal_episode(session.problem, session.controller.solution)
    bin_position_m = [1.6, 0.4, 0]
    assert abs(episode.signals["ball/pose"][-1, :3] - bin_position_m).max() < 0.1


def test_fixed_arm_learns_periodic_motion():
    code = "import numpy as np\ndef reward(e):\n    return -(np.ptp(e.position[50:, 1]) - 0.5) ** 2"
    setting_overrides = {"policy": "rhythm", "goal": None, "duration": 4, "backend": "fast"}
    session = run_local_session(create_task_settings(code=code, episodes=150, **setting_overrides))
    assert session.outcome.final_return.mean > -1e-4


def test_model_of_another_robot_is_rejected():
    model_path = next((REPOSITORY_ROOT / "test/saved").glob("**/model.npz"))
    with pytest.raises(bpe_ros.BpeError, match="model"):
        create_setup(task="arm", joints=3, model=model_path)
