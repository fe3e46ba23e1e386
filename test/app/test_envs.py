"""The Gymnasium environments of `bpe_ros.envs`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from bpe_ros import BpeError
from bpe_ros.envs import MAX_ACCELERATION_RAD_S2
from bpe_ros.settings import Settings
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.problem import create_problem


def test_randomization_is_rejected():
    with pytest.raises(BpeError, match="randomise"):
        gymnasium.make("bpe_ros/Pendulum-v0", randomise=0.1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # the range of Pendulum-v1
@pytest.mark.parametrize("name", ["bpe_ros/Pendulum-v0", "bpe_ros/Arm-v0"])
def test_environment_passes_the_gymnasium_checker(name):
    with gymnasium.make(name) as environment:
        check_env(environment.unwrapped)


@pytest.mark.slow
def test_pendulum_environment_matches_pendulum_v1():
    reference = gymnasium.make("Pendulum-v1")
    with gymnasium.make("bpe_ros/Pendulum-v0") as environment:
        environment.reset(seed=0)
        reference.reset(seed=0)
        state = [environment.unwrapped.position, environment.unwrapped.velocity]
        reference.unwrapped.state = np.concatenate(state)
        for torque in 3 * np.sin(np.arange(200, dtype=np.float32))[:, None]:
            *actual, _ = environment.step(torque)
            *expected, _ = reference.step(torque)
            np.testing.assert_allclose(np.hstack(actual), np.hstack(expected), atol=1e-3)


@pytest.mark.slow
def test_arm_environment_gives_the_return_of_the_task():
    problem = create_problem(Settings(task="arm", joints=3))
    candidates = np.zeros((1, 1, problem.policy.parameter_count))
    conditions = problem.task.create_home_conditions()
    with create_simulator(problem, "pybullet") as simulator:
        expected = simulator.evaluate_candidates(problem.policy, candidates, conditions).returns
    velocity = problem.policy.bind_parameters(candidates).velocity[0]
    accelerations = np.diff(velocity, axis=0) / problem.task.robot.control_period
    episode_return = 0.0
    termination_flags = []
    with gymnasium.make("bpe_ros/Arm-v0", joints=3) as environment:
        environment.reset(seed=0)
        for action in accelerations / MAX_ACCELERATION_RAD_S2:
            _, reward, is_terminated, _, _ = environment.step(action)
            episode_return += reward
            termination_flags.append(is_terminated)
    assert termination_flags == [False] * 249 + [True]  # an episode has 250 steps
    assert episode_return == pytest.approx(expected.item(), rel=1e-3)
