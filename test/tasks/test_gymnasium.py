"""Gymnasium as a source of tasks, and as an oracle for the pendulum's reward."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from numpy.testing import assert_allclose

from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import COMMAND
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from test.support.episodes import create_trajectory

ENVIRONMENT_ID = "OffsetIntegrator-v0"


class OffsetIntegrator(gymnasium.Env):
    """Integrates its action from 1000, and observes a constant too. Beyond 1005 it observes NaN."""

    observation_space = Box(-np.inf, np.inf, (2, 1), np.float64)
    action_space = Box(-1, 3, (1, 1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 1000.0
        return np.array([[self.position], [7.0]]), {}

    def step(self, action):
        assert action in self.action_space
        self.position += action.item() / 10
        position = np.nan if self.position > 1005 else self.position
        return np.array([[position], [7.0]]), 0.0, False, False, {}


gymnasium.register(ENVIRONMENT_ID, OffsetIntegrator, max_episode_steps=30)


def test_policy_is_scaled_to_observations_and_actions():
    task = create_task(Settings(task=ENVIRONMENT_ID))
    policy = task.create_policy()
    assert task.robot is None
    assert task.initial_observations.shape == (4 * 31, 2)  # 4 episodes of a reset and 30 steps
    assert 1000 < policy.center[0] < 1003
    assert policy.scale == pytest.approx((2 * task.initial_observations[:, 0].std(), 1.0))
    assert (policy.lower, policy.upper) == ((-1.0,), (3.0,))
    assert create_task(Settings(task=ENVIRONMENT_ID)).create_policy() == policy
    assert task.is_policy_compatible(replace(policy, has_direct_path=False), policy)
    assert not task.is_policy_compatible(replace(policy, hidden_count=3), policy)


def test_collected_observations_are_finite():
    task = create_task(Settings(task=ENVIRONMENT_ID, policy="linear"))
    observations = task.collect_observations(task.create_policy(), np.array([[0, 0, 9.0]]), seed=0)
    # The saturated action adds 0.3 in each step, so 17 observations are below 1005.
    assert_allclose(observations[:, 0], 1000 + 0.3 * np.arange(17))


def test_pendulum_return_matches_pendulum_v1():
    task = create_task(Settings())
    torques = 2 * np.sin(np.arange(task.step_count) / 4)[:, None]
    with task.create_environment() as environment:
        observation = task.reset_environment(environment, EpisodeConditions.at_rest([2.0]), 0)
        assert_allclose(observation, [np.cos(2), np.sin(2), 0])
        states = [environment.unwrapped.state]
        expected = 0.0
        for torque in torques:
            _, reward, *_ = environment.step(torque)
            states.append(environment.unwrapped.state)
            expected += reward
    position, velocity = np.hsplit(np.array(states), 2)
    trajectory = create_trajectory(task, position, velocity).with_signals({COMMAND: torques})
    assert task.compute_returns(trajectory) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("setting_overrides", "message"),
    [
        ({"task": "pendulm"}, "did you mean pendulum"),
        ({"task": "MountainCarContinous-v0"}, "MountainCarContinuous-v0"),
        ({"task": "CartPole-v1"}, "Discrete actions"),
        ({"task": "no_such_module:Environment-v0"}, "no_such_module"),
        ({"task": ENVIRONMENT_ID, "policy": "dmp"}, "mlp or linear"),
        ({"task": ENVIRONMENT_ID, "randomise": 0.1}, "randomise"),
    ],
)
def test_unsupported_environment_is_rejected(setting_overrides, message):
    with pytest.raises(BpeError, match=message):
        create_task(Settings(**setting_overrides))
