"""The equations of the papers, against SciPy and closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from bpe_ros.core.errors import BpeError
from bpe_ros.optimizers import WEIGHTINGS
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.optimizers.ephe import EPHE
from bpe_ros.optimizers.gmds import GMDS
from bpe_ros.optimizers.normal_gamma import NormalGamma
from bpe_ros.optimizers.normalized_returns import NormalizedReturns
from bpe_ros.optimizers.updates import StudentUpdate
from bpe_ros.optimizers.weightings import (
    PaperWeighting,
    RepsConfig,
    RepsWeighting,
    SoftmaxConfig,
    SoftmaxWeighting,
)
from test.optimizers.helpers import compute_sphere_returns

POPULATION = 26  # J, the number of candidates
REPEATS = 26  # K, the number of episodes for each candidate


def test_normal_gamma_posterior_matches_bayes_rule_on_grid():
    samples = np.array([0.3, 1.9, 1.1, -0.4, 2.2])
    mu, precision = np.meshgrid(np.linspace(-6, 7, 500), np.linspace(1e-3, 6, 500))
    sigma = precision**-0.5
    density = stats.gamma.pdf(precision, 3, scale=1 / 1.5) * stats.norm.pdf(mu, -1, sigma / 2**0.5)
    density *= np.prod([stats.norm.pdf(sample, mu, sigma) for sample in samples], axis=0)
    density /= density.sum()

    prior = NormalGamma(mu=-1.0, kappa=2.0, a=3.0, b=1.5)
    posterior = prior.compute_posterior(5, samples.mean(), 5 * samples.var())
    assert posterior.mu == pytest.approx((density * mu).sum(), rel=1e-3)
    expected_variance = (density * (mu - posterior.mu) ** 2).sum()
    assert posterior.variance_of_mean == pytest.approx(expected_variance, rel=1e-3)
    predictive = stats.t.pdf(2.0, 2 * posterior.a, posterior.mu, posterior.predictive_scale)
    expected_predictive = (density * stats.norm.pdf(2.0, mu, sigma)).sum()
    assert predictive == pytest.approx(expected_predictive, rel=1e-3)


def test_paper_beta_minimizes_its_objective():
    rng = np.random.default_rng(0)
    returns = NormalizedReturns(rng.normal(size=(POPULATION, REPEATS)))
    surprisal = rng.normal(0, 0.05, POPULATION)
    variance = returns.values.var(axis=1) / (REPEATS - 3)  # eq. 8 with an uninformative prior
    max_kl = 0.2

    def compute_logits(beta):  # eq. 14
        return beta * returns.means + beta**2 * variance / 2 + surprisal

    def compute_objective(beta):  # eq. 13 and 16
        log_mean_weight = special.logsumexp(compute_logits(beta), b=1 / POPULATION)
        return (log_mean_weight + max_kl - surprisal.mean()) / beta

    expected_beta = optimize.minimize_scalar(compute_objective, bounds=(1e-3, 1e3)).x
    weighting_result = (
        PaperWeighting().with_limits(kl=max_kl, ess=0).compute_weights(returns, surprisal)
    )
    assert weighting_result.beta == pytest.approx(expected_beta, rel=2e-3)
    assert_allclose(
        weighting_result.weights, special.softmax(compute_logits(expected_beta)), rtol=5e-3
    )


def test_reps_beta_minimizes_dual_function():
    returns = NormalizedReturns(np.random.default_rng(1).normal(size=(POPULATION, 1)))
    max_kl = RepsConfig().max_kl

    def compute_dual(eta):
        return eta * (max_kl + special.logsumexp(returns.means / eta, b=1 / POPULATION))

    eta = optimize.minimize_scalar(compute_dual, bounds=(1e-3, 1e3)).x
    weighting_result = RepsWeighting().compute_weights(returns, np.zeros(POPULATION))
    assert weighting_result.beta == pytest.approx(1 / eta, rel=2e-3)


@pytest.mark.parametrize("weighting_name", ["reps", "pooled", "bayes"])
@given(returns=arrays(float, (10, 4), elements=st.floats(-1e6, 1e6)), ess=st.floats(0, 0.9))
def test_weights_satisfy_both_limits(weighting_name, returns, ess):
    weighting = WEIGHTINGS[weighting_name]().with_limits(kl=0.4, ess=ess)
    weights = weighting.compute_weights(NormalizedReturns(returns), np.zeros(10)).weights
    assert weights.sum() == pytest.approx(1)
    assert stats.entropy(weights, np.ones(10)) <= 0.4 + 1e-9
    assert 1 / (weights @ weights) >= 10 * ess - 1e-9


@pytest.mark.parametrize("name", ["kl", "ess"])
def test_softmax_weighting_rejects_limits(name):
    with pytest.raises(BpeError, match=name):
        SoftmaxWeighting().with_limits(**{name: 0.5})


def test_variance_and_surprisal_increase_paper_weights():
    returns = np.array([[0, 0, 0, 0], [1, -1, 1, -1], [-1, 1, -1, 1], [0, 0, 0, 0], [-1.0] * 4])
    surprisal = np.array([0, 0, 0, 0.01, 0])
    weights = PaperWeighting().compute_weights(NormalizedReturns(returns), surprisal).weights
    assert weights[1] > weights[0] > weights[4]
    assert weights[3] > weights[0]


def test_failed_episode_ranks_its_candidate_last():
    means = NormalizedReturns(np.array([[100, 100, np.nan], [-5, -5, -5], [0, 1, 2]])).means
    assert means[0] < means[1] < means[2]


def run_iteration_and_compute_moments(optimizer):
    """Return the mean and variance of one iteration's candidates, under its softmax weights."""
    candidates = optimizer.ask()
    optimizer.tell(candidates[:, 0])
    weights = special.softmax(optimizer.metrics["beta"] * candidates[:, 0])
    mean = weights @ candidates
    return mean, weights @ (candidates - mean) ** 2


def test_ephe_maximizes_weighted_likelihood():
    optimizer = EPHE([1.0, -2.0], [1.0, 3.0])
    mean, variance = run_iteration_and_compute_moments(optimizer)
    assert_allclose([optimizer.mean, optimizer.sigma**2], [mean, variance], rtol=1e-5)


def test_student_update_matches_student_t_predictive():
    weighting = SoftmaxWeighting(SoftmaxConfig(log_weight_ratio=2))
    update = StudentUpdate()
    optimizer = BPE(
        [1.0, -2.0], [1.0, 3.0], population=POPULATION, weighting=weighting, update=update
    )
    mean, variance = run_iteration_and_compute_moments(optimizer)
    nu = POPULATION - 1  # the degrees of freedom
    squared_scale = variance * (POPULATION + 1) / nu  # eq. 9
    assert_allclose([optimizer.mean, optimizer.sigma**2], [mean, squared_scale], rtol=1e-5)
    predictive = stats.t(nu, scale=optimizer.sigma)
    assert optimizer.metrics["entropy"] == pytest.approx(predictive.entropy().mean())
    perturbations = update.sample_perturbations(np.random.default_rng(0), 3, 50_000)
    assert perturbations.var() == pytest.approx(nu / (nu - 2), rel=0.015)
    expected_surprisal = -stats.t.logpdf(perturbations, nu).mean(axis=1)
    assert_allclose(np.diff(update.compute_surprisal(perturbations)), np.diff(expected_surprisal))


def test_gmds_step_matches_paper():
    optimizer = GMDS(np.ones(16), 2.0, noise_scaling=True)
    candidates = optimizer.ask()
    costs = -compute_sphere_returns(candidates)
    optimizer.tell(-costs)
    weights = np.exp(-SoftmaxConfig().log_weight_ratio * costs / np.ptp(costs))
    assert_allclose(optimizer.mean, np.average(candidates, axis=0, weights=weights))
    assert (optimizer.sigma == 0.5).all()  # 2.0 over the square root of 16 parameters
