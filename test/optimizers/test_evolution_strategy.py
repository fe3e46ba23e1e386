"""Evolution strategies: convergence, invariance to the returns' scale, and exact restoration."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen

from bpe_ros.optimizers import UPDATE_RULES, WEIGHTINGS
from bpe_ros.optimizers.adaptive_update import AdaptiveUpdate, AdaptiveUpdateConfig
from bpe_ros.optimizers.bayes_weighting import BayesWeighting, BayesWeightingConfig
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.optimizers.covariance import CovarianceConfig
from bpe_ros.optimizers.ephe import EPHE
from bpe_ros.optimizers.gmds import GMDS
from test.optimizers.helpers import compute_sphere_returns, run_iterations, save_and_load_state

pytestmark = pytest.mark.filterwarnings("error")

POPULATION = 6
REPEATS = 4
parametrize_components = pytest.mark.parametrize(
    ("weighting_name", "update_name"), list(itertools.product(WEIGHTINGS, UPDATE_RULES))
)


def create_optimizer(weighting_name, update_name, sigma=1, population=POPULATION):
    return BPE(
        np.ones(3),
        sigma,
        population=population,
        repeats=REPEATS,
        weighting=WEIGHTINGS[weighting_name](),
        update=UPDATE_RULES[update_name](),
    )


def create_adaptive_optimizer(mean, sigma, repeats=1, **config_overrides):
    update = AdaptiveUpdate(AdaptiveUpdateConfig(**config_overrides))
    return BPE(mean, sigma, repeats=repeats, update=update)


def sample_noisy_returns(optimizer, noise_sigma=0.1):
    """Return the sphere plus noise for each condition and each episode, seeded by the iteration."""
    rng = np.random.default_rng(optimizer.iteration)
    noiseless_returns = compute_sphere_returns(optimizer.ask())[:, None]
    condition_noise = rng.normal(size=optimizer.repeats)
    episode_noise = rng.normal(size=(len(noiseless_returns), optimizer.repeats))
    return noiseless_returns + noise_sigma * (condition_noise + episode_noise)


def run_noisy_iterations(optimizer, iteration_count, noise_sigma=0.1):
    for _ in range(iteration_count):
        optimizer.tell(sample_noisy_returns(optimizer, noise_sigma))
    return optimizer


@parametrize_components
def test_every_weighting_converges_with_every_update_rule(weighting_name, update_name):
    optimizer = create_optimizer(weighting_name, update_name, population=40)
    run_noisy_iterations(optimizer, 30)
    assert compute_sphere_returns(optimizer.mean) > -0.5  # initially -3
    assert optimizer.metrics.keys() == {"entropy", "ess", "kl", "beta"}


@pytest.mark.slow
@pytest.mark.parametrize("sigma", [1e-3, 1, 100])
@pytest.mark.parametrize("dimension", [1, 3, 30])
def test_bpe_converges_from_any_initial_sigma(dimension, sigma):
    scales = np.logspace(0, 1, dimension)
    optimizer = BPE(np.ones(dimension), sigma)
    run_iterations(
        optimizer, lambda points: compute_sphere_returns(points * scales), 150 + 30 * dimension
    )
    assert np.abs(optimizer.mean).max() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(("noise_sigma", "has_adaptive_repeats"), [(0, True), (5, False)])
def test_repeats_are_constant_without_noise_or_adaptation(noise_sigma, has_adaptive_repeats):
    optimizer = create_adaptive_optimizer(
        np.ones(5), 1, repeats=2, has_adaptive_repeats=has_adaptive_repeats
    )
    assert run_noisy_iterations(optimizer, 300, noise_sigma).repeats == 2


def test_repeats_increase_with_noise():
    optimizer = run_noisy_iterations(BPE(np.ones(5), 1, repeats=2), 300, noise_sigma=5)
    assert optimizer.repeats > 2
    assert compute_sphere_returns(optimizer.mean) > -0.5


def test_warmup_iterations_request_one_episode():
    optimizer = create_adaptive_optimizer(np.ones(5), 1, repeats=2, warmup_iteration_count=3)
    repeats = [run_noisy_iterations(optimizer, 1).repeats for _ in range(4)]
    assert repeats == [1, 1, 2, 2]


@pytest.mark.slow
@parametrize_components
@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e300, 0), (7, 1e4)])
def test_candidates_are_invariant_to_affine_returns(weighting_name, update_name, scale, offset):
    reference = run_noisy_iterations(create_optimizer(weighting_name, update_name), 12)
    optimizer = create_optimizer(weighting_name, update_name)
    for _ in range(12):
        optimizer.tell(scale * sample_noisy_returns(optimizer) + offset)
    assert_allclose(optimizer.ask(), reference.ask(), atol=1e-6)
    assert optimizer.metrics["beta"] * scale == pytest.approx(reference.metrics["beta"], rel=1e-4)


@pytest.mark.slow
@parametrize_components
@given(return_history=arrays(float, (3, POPULATION, REPEATS), elements=st.floats()))
def test_state_is_finite_after_any_returns(weighting_name, update_name, return_history):
    optimizer = create_optimizer(weighting_name, update_name)
    for returns in return_history:
        optimizer.ask()
        optimizer.tell(returns)
        assert np.isfinite(optimizer.ask()).all()
        assert np.isfinite(optimizer.get_ensemble()).all()
        assert (optimizer.sigma > 0).all()
        assert 1 - 1e-9 <= optimizer.metrics["ess"] <= POPULATION + 1e-9
        assert not np.isnan(list(optimizer.metrics.values())).any()


@pytest.mark.parametrize("optimizer_class", [BPE, EPHE, GMDS])
@pytest.mark.parametrize("failure_return", [np.nan, np.inf, -np.inf, -1e308])
def test_optimizer_converges_next_to_failure_region(optimizer_class, failure_return):
    def compute_returns(points):
        return np.where(points[:, 0] > 2.2, failure_return, compute_sphere_returns(points))

    optimizer = run_iterations(optimizer_class([2.0, 2.0], 0.5, population=30), compute_returns, 60)
    assert compute_sphere_returns(optimizer.mean) > -0.5  # initially -8


@pytest.mark.slow
def test_equal_returns_preserve_mean_and_sigma():
    optimizer = BPE(np.zeros(10), 1)
    run_iterations(optimizer, lambda points: np.full((len(points), 2), 3.0), 500)
    assert np.abs(optimizer.mean).max() < 1e-9
    assert 0.1 < optimizer.sigma.min() <= optimizer.sigma.max() < 10


def test_sigma_decreases_until_episodes_succeed():
    def compute_returns(points):
        return np.where(
            np.abs(points).max(axis=1) < 1, compute_sphere_returns(points - 0.5), np.nan
        )

    optimizer = run_iterations(BPE([0.0, 0.0], 1000), compute_returns, 80)
    assert_allclose(optimizer.mean, 0.5, atol=0.01)


@parametrize_components
def test_restored_optimizer_continues_exactly(weighting_name, update_name):
    reference = run_noisy_iterations(create_optimizer(weighting_name, update_name), 8)
    restored = create_optimizer(weighting_name, update_name)
    for _ in range(8):
        state = save_and_load_state(restored)
        restored = create_optimizer(weighting_name, update_name, sigma=7)
        restored.ask()
        restored.restore(state)
        run_noisy_iterations(restored, 1)
    assert_array_equal(restored.ask(), reference.ask())
    assert_array_equal(restored.get_ensemble(), reference.get_ensemble())


def test_covariance_converges_to_inverse_hessian():
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))
    axes = rotation * np.logspace(0, 3, 8)
    optimizer = BPE(np.ones(8), 0.5)
    run_iterations(optimizer, lambda points: compute_sphere_returns(points @ axes), 200)
    assert compute_sphere_returns(optimizer.mean @ axes) > -1e-8
    covariance_factor = optimizer.sigma[:, None] * optimizer.update.covariance.factor
    assert np.linalg.cond(axes.T @ covariance_factor) < 5  # initially 1,000


@pytest.mark.slow
def test_bpe_solves_rosenbrock_function():
    optimizer = run_iterations(BPE(np.zeros(10), 0.5), lambda points: -rosen(points.T), 400)
    assert_allclose(optimizer.mean, 1, atol=1e-3)


def test_initial_expansion_corrects_small_sigma():
    optimizer = run_iterations(BPE(np.ones(200), 1e-5), compute_sphere_returns, 10)
    assert 0.01 < np.median(optimizer.sigma) < 1


def test_sigma_changes_gradually_without_initial_expansion():
    optimizer = create_adaptive_optimizer(np.ones(9), 1e-3, has_initial_expansion=False)
    assert run_iterations(optimizer, compute_sphere_returns, 1).sigma.max() < 1.5e-3


@pytest.mark.slow
def test_bpe_converges_despite_flat_direction():
    optimizer = BPE(np.ones(2), 1.0)
    run_iterations(optimizer, lambda points: -abs(points @ [1.0, -1.0] - 0.3), 1500)
    assert optimizer.mean @ [1, -1] == pytest.approx(0.3, abs=1e-6)


def test_config_disables_annealing_averaging_and_correlations():
    optimizer = create_adaptive_optimizer(
        np.ones(3),
        1,
        repeats=2,
        annealing_rate=0,
        averaging_window=0,
        covariance=CovarianceConfig(max_dimension=0),
    )
    run_noisy_iterations(optimizer, 20, noise_sigma=5)
    assert optimizer.update.temperature == 1
    assert_array_equal(optimizer.mean, optimizer.center)
    assert optimizer.update.covariance.factor.size == 0


def test_config_disables_rank_weights_and_smoothing_of_beta():
    config = BayesWeightingConfig(smoothing_factor=1, rank_weight_fraction=0)
    optimizer = BPE(np.ones(3), 1, weighting=BayesWeighting(config))
    returns = compute_sphere_returns(run_iterations(optimizer, compute_sphere_returns, 5).ask())
    optimizer.tell(returns)
    expected_beta = config.selection_pressure / (returns.max() - np.median(returns))
    weights = np.exp(expected_beta * returns)
    assert optimizer.metrics["beta"] == pytest.approx(expected_beta)
    assert optimizer.metrics["ess"] == pytest.approx(weights.sum() ** 2 / (weights @ weights))


def test_bounded_search_resumes_exactly_after_rebuild_with_other_sigma():
    original = BPE(np.zeros(3), 0.1, bounds=(-1, 1))
    for _ in range(10):
        original.tell(original.ask().sum(axis=1))
    restored = BPE(np.zeros(3), 1.0, bounds=(-1, 1))
    restored.restore(original.state())
    np.testing.assert_array_equal(restored.ask(), original.ask())
