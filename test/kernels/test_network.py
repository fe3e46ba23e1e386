"""The NumPy and compiled evaluations of `NetworkWeights`."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.kernels.network import CompiledNetwork, JointFeature, NetworkWeights, ObservationTable
from bpe_ros.kernels.policy_runner import PolicyRunner
from test.kernels.helpers import create_random_weights


def test_action_is_mean_of_members():
    members = np.array([[0.5, -0.2, 2.0, 0.1], [-1.0, 0.3, 0.7, -0.4]])
    weights = NetworkWeights(
        linear=np.array([[[0.0], [3.0]]]),
        hidden=members[None, :, :2, None],
        output=members[None, :, 2:, None],
        center=np.array([10.0]),
        scale=np.array([2.0]),
        amplitude=np.array([2.0]),
        lower=np.array([1.0]),
        upper=np.array([5.0]),
    )
    x = (13.0 - 10.0) / 2.0  # the normalized observation
    member_actions = [3 + 2 * np.tanh(c * np.tanh(a * x + b) + d) for a, b, c, d in members]
    assert weights.compute_actions(np.array([[[13.0]]])) == pytest.approx(np.mean(member_actions))


@pytest.mark.parametrize("hidden_count", [0, 17])
def test_actions_are_bounded_and_independent_of_batch(hidden_count):
    rng = np.random.default_rng(0)
    candidate_count = 7
    weights = create_random_weights(rng, candidate_count, input_count=5, hidden_count=hidden_count)
    observations = rng.normal(0, 9, (candidate_count, 11, 5))
    actions = weights.compute_actions(observations)
    assert ((actions >= weights.lower) & (actions <= weights.upper)).all()
    for index in range(candidate_count):
        rows = [index]
        candidate = replace(
            weights,
            linear=weights.linear[rows],
            hidden=weights.hidden[rows],
            output=weights.output[rows],
        )
        assert_array_equal(candidate.compute_actions(observations[rows])[0], actions[index])


@pytest.mark.parametrize(("hidden_count", "gate_count"), [(0, 0), (5, 0), (4, 2)])
def test_compiled_network_matches_numpy(hidden_count, gate_count):
    rng = np.random.default_rng(1)
    candidate_count = 3
    episode_count = 7 * candidate_count
    input_count = 5
    joint_count = 3
    weights = create_random_weights(rng, candidate_count, input_count, hidden_count, gate_count)
    table = ObservationTable(
        joint_indices=(2, 0, 1, 1, 0), features=(*JointFeature, JointFeature.COSINE)
    )
    position, velocity = rng.normal(0, 2, (2, episode_count, joint_count))
    runner = PolicyRunner(
        CompiledNetwork(weights, table), episode_count, joint_count, driven_count=2
    )
    columns = [
        position[:, 2],
        velocity[:, 0],
        np.cos(position[:, 1]),
        np.sin(position[:, 1]),
        np.cos(position[:, 0]),
    ]
    observations = np.column_stack(columns).reshape(candidate_count, -1, input_count)
    expected = weights.compute_actions(observations).reshape(episode_count, -1)
    assert_allclose(runner.compute_commands(0.0, position, velocity), expected, atol=1e-9)
