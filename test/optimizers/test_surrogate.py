"""The surrogate optimizer, its model and its trust-region solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, rosen

from bpe_ros.core.errors import BpeError
from bpe_ros.optimizers.quadratic_model import Hyperparameters, select_quadratic_model
from bpe_ros.optimizers.surrogate import Surrogate
from bpe_ros.optimizers.trust_region import Quadratic, minimize_within_margins
from test.optimizers.helpers import compute_ellipsoid_returns, run_episodes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_model_recovers_quadratic_and_noise():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(100, 3))
    gradient = rng.normal(size=3) / 10
    factor = rng.normal(size=(3, 3))
    hessian = factor @ factor.T / 10
    costs = 0.5 + points @ gradient + ((points @ hessian) * points).sum(axis=1) / 2
    costs += rng.normal(0, 0.01, 100)
    model = select_quadratic_model(points, costs, Hyperparameters(), max_noise_sigma=np.inf)
    assert model.value == pytest.approx(0.5, abs=0.01)
    assert_allclose(model.gradient, gradient, atol=0.01)
    assert_allclose(model.hessian, hessian, atol=0.01)
    assert model.noise_sigma == pytest.approx(0.01, rel=0.3)


@pytest.mark.parametrize("dimension", [1, 2, 20])
def test_ellipsoid_needs_25_episodes_per_parameter(dimension):
    optimizer = run_episodes(
        Surrogate(np.zeros(dimension), 1.0), compute_ellipsoid_returns, 25 * dimension
    )
    assert_allclose(optimizer.mean, 1, atol=1e-3)


def test_return_improves_within_two_episodes_per_parameter():
    optimizer = run_episodes(Surrogate(np.zeros(14), 0.3), compute_ellipsoid_returns, 28)
    assert compute_ellipsoid_returns(optimizer.mean) > 0.3 * compute_ellipsoid_returns(np.zeros(14))


@pytest.mark.slow
def test_surrogate_solves_rosenbrock_function():
    optimizer = run_episodes(Surrogate([-1.2, 1, -1, 1], 0.3), lambda points: -rosen(points.T), 700)
    assert rosen(optimizer.mean) < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_final_regret_is_below_noise(seed):
    rng = np.random.default_rng(seed)
    optimizer = Surrogate(np.zeros(4), 1.0, seed)
    run_episodes(optimizer, lambda points: rng.normal(compute_ellipsoid_returns(points), 0.3), 300)
    assert compute_ellipsoid_returns(optimizer.mean) > -0.03


@pytest.mark.slow
def test_mean_stays_outside_failure_region():
    def compute_returns(points):
        return np.where(points[:, 0] > 0.5, np.nan, compute_ellipsoid_returns(points))

    mean = run_episodes(Surrogate(np.zeros(3), 0.3), compute_returns, 300).mean
    assert mean[0] <= 0.5
    assert compute_ellipsoid_returns(mean) > -1.5  # initially -14, and -0.25 at the optimum


@pytest.mark.slow
def test_probes_lengthen_on_plateau():
    def compute_returns(points):
        return np.maximum(compute_ellipsoid_returns(points - [1, -2]), -2)

    optimizer = run_episodes(Surrogate([-1.0, -1.0], 1.0), compute_returns, 150)
    assert_allclose(optimizer.mean, [2, -1], atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("noise_sigma", [0, 0.1])
def test_long_run_stays_at_optimum_with_bounded_history(noise_sigma):
    rng = np.random.default_rng(0)
    optimizer = Surrogate(np.zeros(2), 1.0)
    for _ in range(3):
        run_episodes(
            optimizer,
            lambda points: rng.normal(compute_ellipsoid_returns(points), noise_sigma),
            500,
        )
        assert len(optimizer.state()["points"]) == optimizer.config.min_history_size
        assert compute_ellipsoid_returns(optimizer.mean) > -noise_sigma / 10 - 1e-12


def test_constructor_rejects_too_many_parameters():
    with pytest.raises(BpeError, match=r"1000.*1001"):
        Surrogate(np.zeros(1001), 1.0)


@pytest.mark.parametrize("seed", range(5))
def test_constrained_step_approximates_scipy_optimum(seed):
    rng = np.random.default_rng(seed)
    gradient = 3 * rng.normal(size=6)
    normals = rng.normal(size=(2, 6))
    hessian = np.diag(rng.uniform(1, 3, 6))
    normals *= -np.sign(normals @ gradient)[:, None]

    def compute_margins(steps):
        return (0.5 - steps @ normals.T).min(axis=1)

    def compute_cost(step):
        return step @ (gradient + hessian @ step / 2)

    constraint = {"type": "ineq", "fun": lambda step: 0.5 - normals @ step}
    scipy_optimum = minimize(compute_cost, np.zeros(6), constraints=constraint)
    quadratic = Quadratic(gradient=gradient, hessian=hessian)
    step = minimize_within_margins(quadratic, 10.0, compute_margins)
    assert compute_margins(steps=step[None]) >= 0
    assert compute_cost(step) < 0.85 * scipy_optimum.fun  # both costs are negative
