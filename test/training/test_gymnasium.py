"""Learning in Gymnasium environments, with observation statistics and restarts."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import bpe_ros
from bpe_ros.settings import Settings
from bpe_ros.training.session import open_local_session
from test.support.training import CrashError, read_run_files, run_local_session

pytestmark = pytest.mark.slow

OFFSET_WALK_ID = "TrainingOffsetWalk-v0"
ABSOLUTE_VALUE_ID = "TrainingAbsoluteValue-v0"


class OffsetWalkEnv(gymnasium.Env):
    """Move from 1000 to 1003, by a tenth of each action. Below 1000, the episode terminates."""

    observation_space = Box(-np.inf, np.inf, (2, 1), np.float64)
    action_space = Box(-1, 3, (1, 1))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 1000 + self.np_random.random()
        return np.array([[self.position], [7.0]]), {}

    def step(self, action):
        assert self.position >= 1000 and action in self.action_space
        self.position += action.item() / 10
        reward = 3 - abs(self.position - 1003)
        return np.array([[self.position], [7.0]]), reward, self.position < 1000, False, {}


class AbsoluteValueEnv(gymnasium.Env):
    """The optimal action is `2 * abs(observation) - 1`."""

    observation_space = Box(-1, 1, (1,), np.float64)
    action_space = Box(-1, 1, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation = self.np_random.uniform(-1, 1, 1)
        return self.observation, {}

    def step(self, action):
        error = action - 2 * abs(self.observation) + 1
        self.observation = self.np_random.uniform(-1, 1, 1)
        return self.observation, -(error.item() ** 2) / 10, False, False, {}


gymnasium.register(OFFSET_WALK_ID, OffsetWalkEnv, max_episode_steps=30)
gymnasium.register(ABSOLUTE_VALUE_ID, AbsoluteValueEnv, max_episode_steps=10)


def compute_walk_return(controller):
    """Return the total reward of one episode of `OffsetWalkEnv`. The optimum is about 80."""
    environment = gymnasium.make(OFFSET_WALK_ID)
    observation, _ = environment.reset(seed=0)
    total_reward = 0.0
    while True:
        action = controller(observation.ravel()).reshape(1, 1).astype(np.float32)
        observation, reward, is_terminated, is_truncated, _ = environment.step(action)
        total_reward += reward
        if is_terminated or is_truncated:
            return total_reward


def test_stored_controller_accepts_raw_observations():
    run_result = bpe_ros.learn(task=OFFSET_WALK_ID, episodes=600, policy="linear")
    controller = bpe_ros.load_controller(run_result.run_dir)
    assert 1000 < controller.policy.center[0] < 1003
    assert run_result.episodes <= 600
    assert compute_walk_return(controller) > 70


def test_default_network_learns_through_direct_path_and_resumes_during_restart():
    def crash_during_restart(row):
        if row["iteration"] == 27:  # the restart with a smaller sigma runs in iterations 25 to 30
            assert session.trainer.optimizer.remaining_iteration_count > 0
            session.save_checkpoint()
            raise CrashError

    settings = Settings(task=OFFSET_WALK_ID, episodes=1200)
    controller = run_local_session(settings.replace(run_dir="reference")).controller
    assert compute_walk_return(controller) > 70
    assert controller.policy.has_direct_path
    assert not controller.policy.get_output_matrix(controller.members).any()
    with (
        open_local_session(settings.replace(run_dir="run")) as (session, evaluator),
        pytest.raises(CrashError),
    ):
        session.learn(evaluator, crash_during_restart)
    run_local_session(Settings(run_dir="run", resume=True))
    assert read_run_files("run")["metrics.csv"] == read_run_files("reference")["metrics.csv"]


def test_hidden_layer_is_used_if_linear_policy_is_insufficient():
    session = run_local_session(Settings(task=ABSOLUTE_VALUE_ID, episodes=4000))
    controller = session.controller
    assert controller.policy.get_output_matrix(controller.members).any()
    assert session.outcome.final_return.mean > -0.05  # the best linear policy gets -1/3
