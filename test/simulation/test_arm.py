"""The simulated via-point arm, against its equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from test.simulation.helpers import (
    evaluate_candidates,
    for_each_backend,
    get_search_space,
    run_nominal_episode,
)


def create_arm_task(**setting_overrides):
    return create_task(Settings(task="arm", **setting_overrides))


def sample_smooth_motions(task, candidate_count=3):
    """Return (candidate_count, 1, n) motions near the start of a search."""
    basis = task.create_policy().compute_basis()
    coordinates = np.random.default_rng(0).normal(0, 0.3, (candidate_count, basis.shape[1]))
    return (get_search_space(task).mean + coordinates @ basis.T)[:, None]


def compute_returns(task, candidates, backend_name="fast", episode_count=1):
    conditions = task.sample_conditions(np.random.default_rng(0), episode_count)
    return evaluate_candidates(task, candidates, conditions, backend_name).returns


def test_cost_matches_integrated_equations():
    """Integrate the DMP with phase x and basis functions psi, and sum `ArmTask`'s cost terms."""
    goal = np.pi / 4
    basis_weights = np.random.default_rng(1).normal(0, 1, (3, 100))
    centers = np.exp(-25 / 3 * np.linspace(0, 0.5, 100))
    sigmas = 0.55 * np.abs(np.diff(centers))[[*range(99), 98]]
    joint_weights = np.array([3, 2, 1]) / 6
    q = np.zeros(3)
    v = np.zeros(3)
    cost = 0
    for step in range(250):
        x = np.exp(-25 / 3 * step * 0.002)
        psi = np.exp(-((x - centers) ** 2) / (2 * sigmas**2))
        a = 25 * (6.25 * (goal - q) - v) + 30 * x * basis_weights @ psi / psi.sum()
        v = v + 0.002 * a
        q = q + 0.002 * v
        cost += joint_weights @ a**2
        if step + 1 == 150:  # the via point, with the tip's position as a complex number
            cost += 1e8 * abs(np.exp(1j * np.cumsum(q)).mean() - (0.54 + 0.44j)) ** 2
    cost += joint_weights @ (1e8 * (q - goal) ** 2 + 1e6 * v**2)
    returns = compute_returns(create_arm_task(joints=3), basis_weights.reshape(1, 1, -1))
    assert_allclose(returns, -cost, rtol=1e-10)


@for_each_backend
def test_zero_weights_have_known_cost(backend_name):
    returns = compute_returns(create_arm_task(end_cost=False), np.zeros((1, 1, 1000)), backend_name)
    assert_allclose(returns, -25_875_072, atol=1, rtol=0)


@for_each_backend
@pytest.mark.parametrize("joint_count", [2, 10, pytest.param(50, marks=pytest.mark.slow)])
def test_simulation_matches_kinematic_model(joint_count, backend_name):
    task = create_arm_task(joints=joint_count, link_error=0.05, joint_offset=0.03)
    candidates = sample_smooth_motions(task)
    returns = compute_returns(task, candidates, backend_name)
    assert_allclose(returns[:, 0], task.compute_ideal_returns(candidates), rtol=1e-8)


@for_each_backend
def test_motion_deviates_under_payload_and_effort_limits(backend_name):
    task = create_arm_task(payload=1)
    smooth = run_nominal_episode(task, sample_smooth_motions(task)[0, 0], backend_name)
    assert 1e-4 < np.abs(smooth.position[1:] - smooth.command).max() < 0.02
    infeasible_parameters = np.full(1000, 300.0)
    saturated = run_nominal_episode(task, infeasible_parameters, backend_name)
    assert np.abs(saturated.position[1:] - saturated.command).max() > 0.5
    assert compute_returns(task, infeasible_parameters[None, None], backend_name) == -np.inf


@for_each_backend
def test_noisy_returns_are_independent_of_batch(backend_name):
    task = create_arm_task(joints=3, cost_noise=0.01, randomise=0.2, payload=0.2)
    candidates = sample_smooth_motions(task, 6)
    returns = compute_returns(task, candidates, backend_name, episode_count=2)
    for candidate, expected in zip(candidates, returns, strict=True):
        actual = compute_returns(task, candidate[None], backend_name, episode_count=2)
        assert_array_equal(actual[0], expected)


def test_cost_noise_is_independent_and_has_requested_sigma():
    exact_task = create_arm_task(joints=2)
    candidates = sample_smooth_motions(exact_task, 40)
    noisy = compute_returns(
        create_arm_task(joints=2, cost_noise=0.01), candidates, episode_count=40
    )
    noise = noisy / compute_returns(exact_task, candidates) - 1
    assert noise.std() == pytest.approx(0.01, rel=0.06)
    standard_error = 0.01 / 40**0.5
    for axis in (0, 1):
        assert noise.mean(axis=axis).std() < 1.5 * standard_error
