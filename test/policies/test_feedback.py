"""Networks and PD control, against their equations."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.kernels.network import JointFeature
from bpe_ros.policies.network import NetworkPolicy
from bpe_ros.policies.pd import PdPolicy
from bpe_ros.settings import Settings
from bpe_ros.signals.observation import CustomObservation, ObservationLayout, ObservationTerm
from bpe_ros.tasks import create_task
from test.support.robots import TWO_LINK_URDF, create_task_settings

PD_POLICY = PdPolicy(goal=(0.5, 0.8), kp=(4.0, 2.0), kd=(1.0, 0.5), effort_limit=(10.0, 5.0))
VERTICAL_URDF = TWO_LINK_URDF.replace('xyz="0 0 1"', 'xyz="0 1 0"')


def test_network_action_is_mean_of_members():
    network = NetworkPolicy(1, center=(10.0,), scale=(2.0,), lower=(1.0,), upper=(5.0,))
    members = np.array([[0.5, -0.2, 2.0, 0.1], [-1.0, 0.3, 0.7, -0.4]])
    x = (13.0 - 10.0) / 2.0  # the normalized observation
    # The action range [1, 5] has the center 3 and the amplitude 2.
    expected = [3 + 2 * np.tanh(c * np.tanh(a * x + b) + d) for a, b, c, d in members]
    single_candidate = members[np.newaxis]
    action = network.compute_weights(single_candidate).compute_actions(np.array([[[13.0]]]))
    assert action == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("hidden_count", [0, 17])
def test_actions_are_bounded_and_independent_of_batch(hidden_count):
    network = NetworkPolicy(hidden_count, (0.0,) * 5, (1.0,) * 5, (-0.1, 0.3), (0.2, 0.7))
    rng = np.random.default_rng(0)
    candidate_count = 7
    parameters = rng.normal(0, 9, (candidate_count, 3, network.parameter_count))
    observations = rng.normal(size=(candidate_count, 11, network.input_count))
    actions = network.compute_weights(parameters).compute_actions(observations)
    assert ((actions >= network.lower) & (actions <= network.upper)).all()
    for index in range(candidate_count):
        weights = network.compute_weights(parameters[[index]])
        assert_array_equal(weights.compute_actions(observations[[index]])[0], actions[index])


def test_only_joint_layout_is_compiled():
    policy = create_task(Settings()).create_policy()
    parameters = np.zeros((1, 1, policy.parameter_count))
    table = policy.bind_parameters(parameters).compiled_policy.observation_table
    assert table.features == (JointFeature.COSINE, JointFeature.SINE, JointFeature.VELOCITY)
    pose_layout = ObservationLayout((ObservationTerm("ball/pose", 0),) * 3)
    for observation in (None, pose_layout, CustomObservation(np.add)):
        controllers = replace(policy, observation=observation).bind_parameters(parameters)
        assert controllers.compiled_policy is None


def test_direct_path_is_searched_first_while_output_layer_is_zero():
    network = NetworkPolicy(2, (0.0,), (1.0,), (-1.0,), (1.0,), has_direct_path=True)
    space = network.get_search_space(np.random.default_rng(0))
    layer_parameter_count = 7  # 2 hidden units with 2 each, and an output unit with 3
    layers = slice(layer_parameter_count)
    direct_path = slice(layer_parameter_count, None)
    assert space.find_blocks(space.mean) == [direct_path, layers]
    assert space.find_blocks(space.mean + 1) == [layers, direct_path]


def test_pd_command_matches_control_law():
    log_gain_factors = np.log([[2, 1, 1, 3]])
    controller = PD_POLICY.bind_parameters(np.array([log_gain_factors]))
    position = np.array([[0.1, 0.2]])
    velocity = np.array([[0.3, 0.4]])
    signals = {JOINT_POSITION: position, JOINT_VELOCITY: velocity}
    kp, kd = PD_POLICY.gains(log_gain_factors)
    assert_allclose([kp, kd], [[8, 2], [1, 1.5]])
    expected_command = kp * (PD_POLICY.goal - position) - kd * velocity
    assert_allclose(controller.compute_commands(0.0, signals), expected_command)


def test_adopted_pd_solution_keeps_gains_and_lack_of_bias():
    local_policy = replace(PD_POLICY, kp=(9.0, 9.0), bias=(1.0, 0.0))
    members = np.array([[0.1, 0.2, 0.3, 0.4]])
    adopted = local_policy.adopt_solution(Solution(PD_POLICY, members))
    assert_allclose(adopted.policy.gains(adopted.members), PD_POLICY.gains(members))
    assert adopted.policy.bias == ()


@pytest.mark.parametrize("kind", ["pd", "mlp"])
def test_initial_policy_holds_robot_against_gravity(kind):
    task = create_task(create_task_settings(urdf=VERTICAL_URDF, policy=kind, goal=[0, 0]))
    policy = task.create_policy()
    mean = policy.get_search_space(np.random.default_rng(0)).mean
    signals = {JOINT_POSITION: np.zeros((1, 2)), JOINT_VELOCITY: np.zeros((1, 2))}
    command = policy.bind_parameters(mean.reshape(1, 1, -1)).compute_commands(0.0, signals)
    mass_moments_kg_m = np.array([[0.8, 0.2]])  # about the shoulder and the elbow
    assert_allclose(command, -9.81 * mass_moments_kg_m, rtol=1e-8)
