"""One iteration's returns, made independent of their scale and offset, and finite."""

from functools import cached_property

import numpy as np

from bpe_ros.core.arrays import Array

MIN_NORMALIZED_RETURN = -1e6  # lower normalized returns are clipped to this value
VARIANCE_EPSILON = 1e-200


class NormalizedReturns:
    """The statistics of (J, K) returns that weightings and update rules use.

    All J candidates are evaluated under the same K episode conditions.

    Attributes:
        values: (J, K) the returns, with the maximum at 0 and the median at -1. A failed episode
            ranks its candidate below every candidate without one.
        means: (J,) the mean of each candidate's `values`.
        half_scale: half of the raw return difference that corresponds to a difference of 1 in
            `values`. The whole difference could overflow.
        repeats: K, the number of episodes for each candidate.
        has_only_failures: whether every episode failed.
    """

    def __init__(self, returns: Array) -> None:
        is_finite = np.isfinite(returns)
        self.repeats = returns.shape[1]
        self.has_only_failures = not is_finite.any()
        self.values = np.zeros(returns.shape)
        self.half_scale = 0.5
        if not self.has_only_failures:
            half_returns = returns[is_finite] / 2
            half_regrets = half_returns.max() - half_returns
            self.half_scale = _compute_scale(half_regrets, default=self.half_scale)
            with np.errstate(over="ignore"):
                normalized = -half_regrets / self.half_scale
            self.values[is_finite] = np.maximum(normalized, MIN_NORMALIZED_RETURN)
            self.values[~is_finite] = self.repeats * (self.values.min() - 1)
        self.means = self.values.sum(axis=1) / self.repeats

    @property
    def best_advantage(self) -> float:
        """The maximum minus the median over the candidates, averaged over the conditions."""
        sorted_values = np.sort(self.values, axis=0)
        population = len(sorted_values)
        medians = (sorted_values[(population - 1) // 2] + sorted_values[population // 2]) / 2
        return float((sorted_values[-1] - medians).mean())

    @cached_property
    def rank_weights(self) -> Array:
        """(J,) the weights of active CMA-ES (Hansen, eq. 49). Ties share their mean weight.

        The weights of the better half sum to 1, and the weights of the worse half to -1.
        """
        population = len(self.means)
        _, tie_indices, tie_sizes = np.unique(-self.means, return_inverse=True, return_counts=True)
        weights = np.log((population + 1) / 2 / np.arange(1, population + 1))
        weights /= np.where(weights > 0, weights.clip(0).sum(), -weights.clip(max=0).sum())
        tie_sums = np.add.reduceat(weights, tie_sizes.cumsum() - tie_sizes)
        return (tie_sums / tie_sizes)[tie_indices]

    @cached_property
    def noise_fraction(self) -> float:
        """The fraction of the variance of `means` that is due to noise. It is 0 if K is 1."""
        residuals = self.values - self.means[:, None]
        noise_variance = residuals.var(axis=0).mean() / max(self.repeats - 1, 1)
        total_variance = self.means.var()
        if total_variance == 0:
            total_variance = 1
        return float(min(noise_variance / total_variance, 1))

    @cached_property
    def curvature(self) -> float:
        """The variance of the even part of `means` divided by the variance of the odd part.

        The ratio is 0 for linear returns. The second half of the candidates must mirror the first.
        """
        mirror_offset = (len(self.means) + 1) // 2
        original_means = self.means[: len(self.means) - mirror_offset]
        mirrored_means = self.means[mirror_offset:]
        even_variance = (original_means + mirrored_means).var()
        odd_variance = ((original_means - mirrored_means) ** 2).mean()
        return float(even_variance + VARIANCE_EPSILON) / float(odd_variance + VARIANCE_EPSILON)


def _compute_scale(regrets: Array, default: float) -> float:
    """Return the first nonzero value among the median of `regrets`, their maximum and `default`."""
    median_index = regrets.size // 2
    median = float(np.partition(regrets, median_index)[median_index])
    if median > 0:
        return median
    if regrets.any():
        return float(regrets.max())
    return default
