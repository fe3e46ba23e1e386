"""The Gaussian process, Bayesian optimization, and the importance of parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime

from bpe_ros.optimizers.gaussian_process import GaussianProcess
from bpe_ros.optimizers.importance import estimate_importance
from bpe_ros.optimizers.trust_region_bayesian import TrustRegionBayesianOptimizer
from test.optimizers.helpers import compute_ellipsoid_returns, run_iterations


@pytest.fixture(scope="module")
def fitted_process():
    points = np.random.default_rng(0).normal(size=(30, 3))
    return GaussianProcess(points, np.sin(points[:, 1]))


def test_log_posterior_gradient_matches_finite_differences(fitted_process):
    log_hyperparameters = np.array([0.1, 0.5, 1, 0.2, -1])

    def compute_objective(point):
        objective, _ = fitted_process.compute_negative_log_posterior(point)
        return objective

    expected_gradient = approx_fprime(log_hyperparameters, compute_objective, epsilon=1e-7)
    _, gradient = fitted_process.compute_negative_log_posterior(log_hyperparameters)
    assert_allclose(gradient, expected_gradient, rtol=1e-4, atol=1e-4)


def test_permutation_importance_identifies_active_parameter(fitted_process):
    assert fitted_process.compute_permutation_importance()[1] > 0.95


@pytest.mark.slow
def test_optimizer_avoids_failure_region_and_restores_exactly():
    optimizer = TrustRegionBayesianOptimizer([0.0, 0.0], 0.5)
    assert_array_equal(optimizer.ask(), [[0, 0]])
    failure_count = 0
    for _ in range(40):
        restored = TrustRegionBayesianOptimizer([0.0, 0.0], 0.5)
        restored.restore(optimizer.state())
        assert_array_equal(restored.ask(), optimizer.ask())
        x, y = optimizer.ask()[0]
        if x > 1:
            failure_count += 1
            optimizer.tell([-np.inf])
        else:
            optimizer.tell([-1 - (x - 2) ** 2 - y**2])
    assert 0.7 < optimizer.mean[0] <= 1
    assert failure_count < 12


def test_trials_are_quantized():
    optimizer = TrustRegionBayesianOptimizer([0, 0], 1, repeats=3, quantize=np.round)
    run_iterations(optimizer, compute_ellipsoid_returns, 8)
    assert_array_equal(optimizer.points, np.round(optimizer.points))
    assert_array_equal(optimizer.mean, [1, 1])
    assert optimizer.repeats == 3


def run_tuning_trials(parameter_count, active_count):
    """Return the points and scores of 24 optimizer trials and a final comparison of 6 trials.

    The cost is quadratic in the first `active_count` parameters, and has 3% multiplicative noise.
    """
    rng = np.random.default_rng([0, 1])
    optimum = rng.choice([-1, 1], active_count) * rng.uniform(1.5, 3, active_count)
    initial_point = np.zeros(parameter_count)
    optimizer = TrustRegionBayesianOptimizer(initial_point, 1.0, bounds=(-5, 5))
    points = []
    scores = []

    def run_trial(point):
        cost = 1 + 0.5 * ((point[:active_count] - optimum) ** 2).sum()
        points.append(point)
        scores.append(-cost * rng.normal(1, 0.03))
        return scores[-1]

    for _ in range(24):
        optimizer.tell([run_trial(optimizer.ask()[0])])
    for point in np.repeat([initial_point, optimizer.mean], 3, axis=0):
        run_trial(point)
    return np.array(points), np.array(scores)


@pytest.mark.slow
@pytest.mark.parametrize(("parameter_count", "active_count"), [(3, 1), (5, 0)])
def test_importance_reports_only_active_parameters(parameter_count, active_count):
    points, scores = run_tuning_trials(parameter_count, active_count)
    assert set(estimate_importance(points, scores)) == set(range(active_count))


def test_importance_ignores_collinear_parameters():
    rng = np.random.default_rng(0)
    parameter_values = rng.normal(size=30)
    scores = parameter_values + rng.normal(0, 0.05, 30)
    assert estimate_importance(parameter_values[:, None], scores) == {0: 1}
    assert estimate_importance(np.column_stack([parameter_values, parameter_values]), scores) == {}
