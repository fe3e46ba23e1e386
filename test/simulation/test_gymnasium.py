"""Gymnasium as an oracle for the pendulum, and as a backend."""

from dataclasses import replace
from functools import cache

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from test.simulation.helpers import evaluate_candidates


class CliffEnvironment(gymnasium.Env):
    """The reward peaks at position 1003, and a position below 1000 terminates the episode.

    Beyond 1005, the output named by `nan_output` is NaN.
    """

    observation_space = Box(-np.inf, np.inf, (2, 1), np.float64)
    action_space = Box(-1, 3, (1, 1))

    def __init__(self, nan_output=None):
        self.nan_output = nan_output

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 1000 + self.np_random.random()
        self.is_terminated = False
        return np.array([[self.position], [7.0]]), {}

    def step(self, action):
        assert not self.is_terminated and action in self.action_space
        self.position += action.item() / 10
        self.is_terminated = self.position < 1000
        outputs = {"observation": self.position, "reward": 3 - abs(self.position - 1003)}
        if self.position > 1005:
            outputs[self.nan_output] = np.nan
        observation = np.array([[outputs["observation"]], [7.0]])
        return observation, outputs["reward"], self.is_terminated, False, {}


PENDULUM_PARAMETER_COUNT = 201  # of the default network
CLIFF_IDS = {
    None: "SimulatedCliff-v0",
    "observation": "SimulatedCliffNanObservation-v0",
    "reward": "SimulatedCliffNanReward-v0",
}
for output_name, environment_id in CLIFF_IDS.items():
    gymnasium.register(
        environment_id, CliffEnvironment, max_episode_steps=30, kwargs={"nan_output": output_name}
    )


def compute_reference_return(environment, weights, seed, state_offset=0.0):
    observation, _ = environment.reset(seed=seed)
    if state_offset:
        environment.unwrapped.state += state_offset
    episode_return = 0.0
    is_done = False
    while not is_done:
        action = weights.compute_actions(observation.reshape(1, 1, -1))
        action = action.reshape(environment.action_space.shape).astype(np.float32)
        observation, reward, is_terminated, is_truncated, _ = environment.step(action)
        episode_return += reward
        is_done = is_terminated or is_truncated
    return episode_return


def sample_pendulum_candidates(policy_kind, member_count):
    parameter_count = create_task(Settings(policy=policy_kind)).create_policy().parameter_count
    return np.random.default_rng(0).normal(0, 0.3, (3, member_count, parameter_count))


@cache
def compute_pendulum_v1_returns(policy_kind, member_count, state_offset):
    """Return the (3, 4) returns of `sample_pendulum_candidates` for the seeds 0 to 3."""
    policy = create_task(Settings(policy=policy_kind)).create_policy()
    environment = gymnasium.make("Pendulum-v1", disable_env_checker=True)
    returns = np.empty((3, 4))
    for row, candidate in enumerate(sample_pendulum_candidates(policy_kind, member_count)):
        weights = policy.compute_weights(candidate[None])
        for seed in range(4):
            returns[row, seed] = compute_reference_return(environment, weights, seed, state_offset)
    return returns


@pytest.mark.slow
@pytest.mark.parametrize("backend_name", ["fast", "pybullet", "gymnasium"])
@pytest.mark.parametrize(("policy_kind", "member_count"), [("mlp", 1), ("mlp", 3), ("linear", 2)])
def test_backend_matches_pendulum_v1(backend_name, policy_kind, member_count):
    environment = gymnasium.make("Pendulum-v1").unwrapped
    states = np.empty((4, 2))
    for seed in range(4):
        environment.reset(seed=seed)
        states[seed] = environment.state
    conditions = replace(
        EpisodeConditions.from_seeds(np.arange(4)), position=states[:, :1], velocity=states[:, 1:]
    )
    expected = compute_pendulum_v1_returns(policy_kind, member_count, 0.0)
    perturbed = compute_pendulum_v1_returns(policy_kind, member_count, 1e-5)
    is_stable = np.abs(perturbed - expected) < 0.05  # a chaotic episode amplifies rounding errors
    assert is_stable.mean() >= 0.75
    task = create_task(Settings(policy=policy_kind))
    candidates = sample_pendulum_candidates(policy_kind, member_count)
    returns = evaluate_candidates(task, candidates, conditions, backend_name).returns
    assert_allclose(returns[is_stable], expected[is_stable], rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting_overrides", [{}, {"mass": 0.5, "length": 1.3}, {"policy": "linear"}], ids=str
)
def test_pybullet_matches_pendulum_v1_in_double_precision(setting_overrides):
    task = create_task(Settings(**setting_overrides))
    policy = task.create_policy()
    rng = np.random.default_rng(0)
    candidates = rng.normal(0, 0.5, (5, 2, policy.parameter_count))
    conditions = task.sample_conditions(rng, 3)
    environment = gymnasium.make("Pendulum-v1").unwrapped
    environment.reset(seed=0)
    environment.m = task.settings.mass
    environment.l = task.settings.length
    expected = np.zeros((5, 3))
    for row, column in np.ndindex(expected.shape):
        weights = policy.compute_weights(candidates[[row]])
        environment.state = np.r_[conditions.position[column], conditions.velocity[column]]
        for _ in range(200):
            angle, velocity = environment.state
            action = weights.compute_actions(np.array([[[np.cos(angle), np.sin(angle), velocity]]]))
            _, reward, *_ = environment.step(action.ravel())
            expected[row, column] += reward
    returns = evaluate_candidates(task, candidates, conditions, "pybullet").returns
    assert_allclose(returns, expected, rtol=1e-5)


@pytest.mark.parametrize("backend_name", ["fast", "gymnasium"])
def test_backends_agree_on_randomized_pendulum(backend_name):
    task = create_task(Settings(mass=1.3, length=0.8, randomise=0.3))
    rng = np.random.default_rng(1)
    candidates = rng.normal(0, 0.3, (3, 1, PENDULUM_PARAMETER_COUNT))
    conditions = task.sample_conditions(rng, 5)
    expected = evaluate_candidates(task, candidates, conditions, "pybullet").returns
    returns = evaluate_candidates(task, candidates, conditions, backend_name).returns
    assert_allclose(returns, expected, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend_name", "candidate_count"), [("fast", 93), ("pybullet", 13), ("gymnasium", 12)]
)
def test_pendulum_returns_are_independent_of_batch(backend_name, candidate_count):
    task = create_task(Settings(randomise=0.2))
    rng = np.random.default_rng(2)
    candidates = rng.normal(size=(candidate_count, 1, PENDULUM_PARAMETER_COUNT))
    conditions = task.sample_conditions(rng, 3)
    expected = evaluate_candidates(task, candidates, conditions, backend_name).returns
    for rows in (slice(0, 1), slice(3, 10), slice(-2, None)):
        returns = evaluate_candidates(task, candidates[rows], conditions, backend_name).returns
        assert_array_equal(returns, expected[rows])


def test_episodes_end_by_termination_or_truncation():
    task = create_task(Settings(task=CLIFF_IDS[None]))
    policy = task.create_policy()
    candidates = np.zeros((3, 1, policy.parameter_count))
    candidates[:, 0, -1] = -5, -0.6, 0.2  # terminates for all seeds, for some, and for none
    conditions = EpisodeConditions.from_seeds(np.arange(40))
    returns = evaluate_candidates(task, candidates, conditions, "gymnasium").returns
    environment = gymnasium.make(CLIFF_IDS[None])
    for candidate, row in zip(candidates, returns, strict=True):
        weights = policy.compute_weights(candidate[None])
        expected = [compute_reference_return(environment, weights, seed) for seed in range(40)]
        assert_allclose(row, expected)


@pytest.mark.parametrize("nan_output", ["observation", "reward"])
def test_nan_fails_only_its_episode(nan_output):
    task = create_task(Settings(task=CLIFF_IDS[nan_output]))
    candidates = np.zeros((2, 1, task.create_policy().parameter_count))
    candidates[:, 0, -1] = 5, -0.5  # output biases: only the first candidate passes 1005
    conditions = EpisodeConditions.from_seeds(np.zeros(1, int))
    returns = evaluate_candidates(task, candidates, conditions, "gymnasium").returns
    assert returns[0, 0] == -np.inf
    assert np.isfinite(returns[1, 0])
