"""`Simulator` and the rollout, on the two-link robot."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.core.faults import FaultCode
from bpe_ros.core.trajectory import JOINT_POSITION
from bpe_ros.policies.base import BoundFeedback
from bpe_ros.signals.observation import CustomObservation
from bpe_ros.simulation.dynamics_model import DynamicsModel
from bpe_ros.simulation.simulator import Simulator, SimulatorConfig
from bpe_ros.tasks.conditions import enable_balance_penalty
from test.simulation.helpers import (
    check_initial_episode,
    create_custom_task,
    create_evaluator,
    create_example_task,
    create_scene_task,
    evaluate_candidates,
    for_each_backend,
    get_search_space,
    sample_candidates,
)
from test.support.robots import count_reward_calls
from test.support.scenes import WIRE


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting_overrides",
    [
        {},
        {"policy": "mlp"},
        {"interface": "velocity"},
        {"interface": "position", "max_acceleration": 5},
    ],
    ids=str,
)
def test_compiled_policy_and_limiter_match_numpy(setting_overrides):
    task = create_custom_task(duration=0.5, randomise=0.2, **setting_overrides)
    policy = task.create_policy()
    rng = np.random.default_rng(0)
    candidates = rng.normal(0, 0.3, (5, 2, policy.parameter_count))
    conditions = task.sample_conditions(rng, 3)
    numpy_policy = replace(policy, observation=CustomObservation(policy.observation.observe_joints))
    assert policy.bind_parameters(candidates).compiled_policy is not None
    assert numpy_policy.bind_parameters(candidates).compiled_policy is None
    expected = create_evaluator(task, "pybullet").run_episodes(numpy_policy, candidates, conditions)
    for backend_name in ("fast", "pybullet"):
        actual = create_evaluator(task, backend_name).run_episodes(policy, candidates, conditions)
        for name, signal in expected.signals.items():
            assert_allclose(actual.signals[name], signal, atol=2e-3)


@for_each_backend
@pytest.mark.parametrize(
    "setting_overrides",
    [
        {"policy": "pd"},
        {"policy": "dmp"},
        {"policy": "mlp", "interface": "effort"},
        {"policy": "mlp", "interface": "velocity"},
        {"policy": "linear", "interface": "position"},
    ],
    ids=str,
)
def test_returns_are_independent_of_batch(setting_overrides, backend_name):
    task = create_custom_task(duration=1, randomise=0.1, **setting_overrides)
    candidates = sample_candidates(task, 7)
    conditions = task.sample_conditions(np.random.default_rng(2), 1)
    expected = evaluate_candidates(task, candidates, conditions, backend_name).returns[1:6:2]
    assert np.isfinite(expected).any()
    actual = evaluate_candidates(task, candidates[1:6:2], conditions, backend_name).returns
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("interface", ["effort", "velocity", "position"])
def test_initial_network_samples_stay_within_limits(interface):
    task = create_custom_task(policy="mlp", interface=interface, duration=1)
    result = evaluate_candidates(task, sample_candidates(task, 12), task.create_home_conditions())
    assert np.isfinite(result.returns).all()


def test_reward_receives_link_positions():
    code = "def reward(episode):\n    return episode.point('hand')[-1, 1]"
    task = create_custom_task(code=code, policy="dmp")
    result = evaluate_candidates(task, sample_candidates(task, 1), task.create_home_conditions())
    link_length = 0.4
    shoulder_goal, elbow_goal = 0.5, 0.8
    hand_y = link_length * (np.sin(shoulder_goal) + np.sin(shoulder_goal + elbow_goal))
    assert result.returns.item() == pytest.approx(hand_y, abs=0.02)


@for_each_backend
def test_reward_receives_efforts_and_separate_params(backend_name):
    code = (
        "def reward(episode):\n"
        "    episode.params['weights'][0] += 1\n"
        "    return episode.params['weights'][0] * episode.effort[-1, 1]"
    )
    task = create_custom_task(code=code, interface="velocity", params={"weights": [1, 5]})
    candidates = np.zeros((2, 1, task.create_policy().parameter_count))
    candidates[..., -1] = np.arctanh(0.1)  # 0.3 rad/s against a damping of 0.5
    result = evaluate_candidates(task, candidates, task.create_home_conditions(), backend_name)
    assert result.returns == pytest.approx(2 * 0.15, rel=1e-3)  # the incremented weight times N m


def test_trajectory_over_speed_limit_fails():
    task = create_custom_task(policy="dmp", max_speed=0.3)
    result = evaluate_candidates(task, sample_candidates(task, 1), task.create_home_conditions())
    assert result.returns == -np.inf
    assert result.first_fault.code is FaultCode.SPEED_LIMIT


@pytest.mark.slow
@for_each_backend
@pytest.mark.parametrize("policy", ["dmp", "pd"])
def test_collision_with_obstacle_fails_episode(backend_name, policy):
    fault = check_initial_episode(create_scene_task({"wire": WIRE}, policy=policy), backend_name)
    assert fault.code is FaultCode.COLLISION
    assert "fore" in fault.message and "wire" in fault.message
    collision_free_task = create_scene_task({"wire": WIRE}, policy=policy, goal=[-0.5, -0.8])
    assert check_initial_episode(collision_free_task, backend_name) is None


@pytest.mark.parametrize("batch_size", [1, 2, 6, 100])
def test_faults_are_indexed_across_batches_and_skip_reward(batch_size):
    task = create_custom_task(task="rewards:compute_and_log_reward", policy="pd", duration=0.5)
    candidates = sample_candidates(task, 4)
    conditions = task.sample_conditions(np.random.default_rng(0), 3)
    conditions.velocity[2, 0] = 50  # exceeds the speed limit in the last episode
    config = SimulatorConfig(max_sample_count=batch_size * task.step_count * task.robot.joint_count)
    simulator = Simulator(task, DynamicsModel(), config=config)
    previous_call_count = count_reward_calls()
    result = simulator.evaluate_candidates(task.create_policy(), candidates, conditions)
    assert sorted(result.faults) == [(row, 2) for row in range(4)]
    assert (result.returns[:, 2] == -np.inf).all()
    assert np.isfinite(result.returns[:, :2]).all()
    assert count_reward_calls() - previous_call_count == 4 * 2


def test_balance_penalty_applies_only_when_requested():
    task = create_example_task("cartpole", policy="mlp")
    candidates = get_search_space(task).mean[None, None]  # the initial policy never swings up
    conditions = task.create_home_conditions()
    unpenalized_returns = evaluate_candidates(task, candidates, conditions).returns
    penalized_result = evaluate_candidates(
        task, candidates, enable_balance_penalty(task, conditions)
    )
    assert task.max_balance_penalty > 0
    assert unpenalized_returns - penalized_result.returns == pytest.approx(task.max_balance_penalty)


class RampFeedback(BoundFeedback):
    """Adds 0.01 to its command in every control period, and is both the policy and its binding."""

    def __init__(self):
        self.times = []

    def bind_parameters(self, parameters):
        return self

    def reset(self):
        self.times.clear()

    def compute_commands(self, time, signals):
        self.times.append(time)
        return np.full(signals[JOINT_POSITION].shape, 0.01 * len(self.times))


def test_stateful_policy_is_reset_before_each_rollout():
    task = create_custom_task(policy="pd", duration=0.2)
    policy = RampFeedback()
    simulator = create_evaluator(task)
    for _ in range(2):
        episode = simulator.run_episodes(policy, np.zeros((1, 1, 0)), task.create_home_conditions())
        assert_allclose(episode.command[0, 0, :, 0], 0.01 * np.arange(1, 11))
        assert_allclose(policy.times, task.time[:-1])
