"""The gait that the walk example learns, in simulation and behind the safety monitor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bpe_ros.core.safety import STOP_SERVICE_FAULT
from bpe_ros.settings.loading import load_settings
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import create_problem
from test.hardware.helpers import WALK_TASK_PATH, create_quadruped, deploy_until_fault
from test.support.training import run_local_session

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    setting_overrides = {"episodes": 60, "run_dir": tmp_path_factory.mktemp("walk") / "run"}
    return run_local_session(load_settings(WALK_TASK_PATH, setting_overrides)).controller


def test_walk_example_continues_beyond_its_training_duration(controller):
    problem = create_problem(load_settings(WALK_TASK_PATH, {"duration": 8}))
    with create_simulator(problem) as simulator:
        episode = simulator.run_nominal_episode(controller.solution)
    base_poses = problem.task.robot.scene.stack_poses(episode.signals)[:, 0]
    walked_distance_m = np.linalg.norm(base_poses[-1, :2])
    assert walked_distance_m > 3.5
    episode_batch = episode.select_episodes((None, None))  # of batch shape (1, 1)
    assert not problem.task.robot.check_episodes(episode_batch)
    frequency_line = controller.policy.format_parameters(controller.members)[0]
    frequency = float(frequency_line.split()[1])
    assert_allclose(controller.at(5.0), controller.at(5 + 1 / frequency), atol=0.01)


def test_learned_gait_walks_until_stopped(controller):
    robot = create_quadruped()
    robot.schedule_event(5, lambda: robot.monitor.stop(STOP_SERVICE_FAULT))
    assert deploy_until_fault(robot, controller.solution) == STOP_SERVICE_FAULT
    x, _, z = robot.simulation.get_true_state().poses[0, :3]
    assert x > 1.5
    assert z > 0.2
