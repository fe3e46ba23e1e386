"""Weightings: how an evolution strategy converts returns to recombination weights.

Equation numbers refer to Hoshino, "Bayesian Parameter-Based Exploration". Beta is the inverse
temperature of a softmax, ESS is the effective sample size, and KL is Kullback-Leibler.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.checkpointable import Checkpointable
from bpe_ros.core.errors import BpeError
from bpe_ros.optimizers.normal_gamma import NormalGamma
from bpe_ros.optimizers.normalized_returns import NormalizedReturns

MIN_RETURN_RANGE = 1e-9  # keeps beta finite if all normalized returns are equal
MIN_WEIGHT = 1e-300  # keeps logarithms and ratios of weights finite


def compute_effective_sample_size(weights: Array) -> Array:
    """Return the effective sample size of (..., J) `weights` that sum to 1."""
    return 1 / (weights**2).sum(axis=-1)


def compute_kl_divergence(weights: Array) -> Array:
    """Return the KL divergence of (..., J) `weights` from uniform weights."""
    ratios = np.maximum(weights * weights.shape[-1], MIN_WEIGHT)
    return (weights * np.log(ratios)).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class WeightingResult:
    """The output of a weighting.

    Attributes:
        weights: (J,) the nonnegative recombination weights, with a sum of 1.
        beta: the inverse temperature, for normalized returns.
    """

    weights: Array
    beta: float


@dataclass(frozen=True, eq=False)
class LogitTerms:
    """The terms of H in eq. 14, each (J,) or a scalar.

    Attributes:
        mean: each candidate's expected return.
        variance: the posterior variance of `mean`.
        surprisal: the entropy term, -(1 - alpha) log p(candidate).
    """

    mean: Array
    variance: Array | float = 0.0
    surprisal: Array | float = 0.0

    def compute_weights(self, betas: Array) -> Array:
        """Return the (B, J) weights at (B,) inverse temperatures."""
        from scipy.special import softmax

        beta = betas[:, None]
        logits = beta * self.mean + beta**2 * self.variance / 2 + self.surprisal
        return softmax(logits, axis=-1)  # eq. 15


class Weighting(Checkpointable, ABC):
    """Converts returns to weights.

    Attributes:
        min_repeats: the minimum number of episodes for each candidate.
    """

    min_repeats: ClassVar[int] = 1

    @abstractmethod
    def compute_weights(self, returns: NormalizedReturns, surprisal: Array) -> WeightingResult:
        """Return the weights of J candidates.

        Args:
            returns: the normalized returns of the candidates.
            surprisal: (J,) the entropy terms -(1 - alpha) log p(candidate) up to a constant, for
                alpha = 1 - 1/n.
        """

    @abstractmethod
    def with_limits(self, kl: float | None = None, ess: float | None = None) -> Self:
        """Return a copy with other limits on the weights. None keeps the current limit.

        Args:
            kl: the maximum KL divergence from uniform weights.
            ess: the minimum effective sample size, as a fraction of the population.
        """


@dataclass(frozen=True)
class SoftmaxConfig:
    """Hyperparameters of `SoftmaxWeighting`.

    Attributes:
        log_weight_ratio: the logarithm of the maximum weight over the minimum weight.
    """

    log_weight_ratio: float = 10.0


class SoftmaxWeighting(Weighting):
    """The weights of G-MDS, whose beta is inversely proportional to the range of the returns."""

    def __init__(self, config: SoftmaxConfig = SoftmaxConfig()) -> None:
        self.config = config

    def compute_weights(self, returns: NormalizedReturns, surprisal: Array) -> WeightingResult:
        from scipy.special import softmax

        return_range = max(float(np.ptp(returns.means)), MIN_RETURN_RANGE)
        beta = self.config.log_weight_ratio / return_range
        return WeightingResult(weights=softmax(beta * returns.means), beta=beta)

    def with_limits(self, kl: float | None = None, ess: float | None = None) -> Self:
        for name, limit in {"kl": kl, "ess": ess}.items():
            if limit is not None:
                raise BpeError(f"the softmax weighting has no limit {name}")
        return type(self)(self.config)


@dataclass(frozen=True)
class RepsConfig:
    """The limits on the weights (eq. 17), and the grid search for the beta that reaches them.

    Attributes:
        max_kl: the maximum KL divergence from uniform weights, the paper's delta_KL.
        min_ess_fraction: the minimum effective sample size over J, the paper's delta_ESS / J.
        min_log_beta, max_log_beta: the searched range of log(beta), for normalized returns.
        grid_size, refinement_count: the number of points in a grid, and the number of successively
            finer grids. By default, beta has a relative precision of 40 / 32**3, or 0.1%.
    """

    max_kl: float = 0.5
    min_ess_fraction: float = 0.0
    min_log_beta: float = -20.0
    max_log_beta: float = 20.0
    grid_size: int = 32
    refinement_count: int = 3


class RepsWeighting(Weighting):
    """Relative entropy policy search: the softmax with the largest beta within both limits."""

    def __init__(self, config: RepsConfig = RepsConfig()) -> None:
        self.config = config

    def compute_weights(self, returns: NormalizedReturns, surprisal: Array) -> WeightingResult:
        return self._maximize_beta(LogitTerms(mean=returns.means))

    def with_limits(self, kl: float | None = None, ess: float | None = None) -> Self:
        config = self.config
        if kl is not None:
            config = replace(config, max_kl=kl)
        if ess is not None:
            config = replace(config, min_ess_fraction=ess)
        return type(self)(config)

    def _maximize_beta(self, terms: LogitTerms) -> WeightingResult:
        """Increase beta until a limit would be exceeded, on successively finer grids."""
        config = self.config
        log_beta = config.min_log_beta
        spacing = config.max_log_beta - config.min_log_beta
        for _ in range(config.refinement_count):
            spacing /= config.grid_size
            betas = np.exp(log_beta + spacing * np.arange(config.grid_size))
            weights = terms.compute_weights(betas)
            is_feasible = self._is_within_limits(weights, self._compute_kl(terms, betas, weights))
            # The last point before the first infeasible one. The first point is always accepted.
            index = int(np.logical_and.accumulate(is_feasible[1:]).sum())
            log_beta += spacing * index
        return WeightingResult(weights=weights[index], beta=float(betas[index]))

    def _compute_kl(self, terms: LogitTerms, betas: Array, weights: Array) -> Array:
        """Return the (B,) values that `max_kl` limits, for (B, J) `weights` at `betas`."""
        return compute_kl_divergence(weights)

    def _is_within_limits(self, weights: Array, kl: Array) -> Mask:
        min_ess = self.config.min_ess_fraction * weights.shape[-1]
        return (compute_effective_sample_size(weights) >= min_ess) & (kl <= self.config.max_kl)


PAPER_CONFIG = RepsConfig(min_ess_fraction=0.5)


class PaperWeighting(RepsWeighting):
    """The weights of eq. 13 to 17 as published, with the cumulant bonus and the entropy term."""

    min_repeats = 4  # the variance of eq. 8 is not finite for fewer episodes

    def __init__(self, config: RepsConfig = PAPER_CONFIG) -> None:
        super().__init__(config)

    def compute_weights(self, returns: NormalizedReturns, surprisal: Array) -> WeightingResult:
        scatter = returns.repeats * returns.values.var(axis=1)
        prior = NormalGamma(mu=returns.means)
        posterior = prior.compute_posterior(returns.repeats, returns.means, scatter)
        return self._maximize_beta(
            LogitTerms(mean=returns.means, variance=posterior.variance_of_mean, surprisal=surprisal)
        )

    def _compute_kl(self, terms: LogitTerms, betas: Array, weights: Array) -> Array:
        """Return the KL limit at which each beta solves dF/dbeta = 0 (eq. 13, alpha near 1)."""
        cumulant_bonus = betas[:, None] ** 2 * terms.variance / 2
        correction = cumulant_bonus - terms.surprisal + np.mean(terms.surprisal)
        return compute_kl_divergence(weights) + (weights * correction).sum(axis=1)


class PooledWeighting(RepsWeighting):
    """The paper's weights with one variance for all candidates, so the cumulant bonus cancels."""

    def __init__(self, config: RepsConfig = PAPER_CONFIG) -> None:
        super().__init__(config)

    def compute_weights(self, returns: NormalizedReturns, surprisal: Array) -> WeightingResult:
        return self._maximize_beta(LogitTerms(mean=returns.means, surprisal=surprisal))
