"""BPE's default weighting: a softmax with an adaptive inverse temperature, beta."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.normalized_returns import NormalizedReturns
from bpe_ros.optimizers.weightings import (
    MIN_RETURN_RANGE,
    MIN_WEIGHT,
    LogitTerms,
    RepsConfig,
    RepsWeighting,
    WeightingResult,
    compute_kl_divergence,
)

MAX_FINITE_ADVANTAGE = 1e308


@dataclass(frozen=True)
class BayesWeightingConfig(RepsConfig):
    """Hyperparameters of `BayesWeighting`. An advantage is `NormalizedReturns.best_advantage`.

    Attributes:
        selection_pressure: the inverse temperature times the average advantage, unless `max_kl` or
            `min_ess_fraction` limits the inverse temperature.
        smoothing_factor: the weight of the latest iteration in the average advantage. 1 disables
            averaging.
        max_advantage_ratio: the maximum ratio of the average advantage to the latest advantage, so
            that an outlier has no lasting effect.
        rank_weight_fraction: the fraction of the weight that is assigned by rank, if the returns
            have no noise. 0 disables rank weights.
    """

    max_kl: float = 2.5
    selection_pressure: float = 2.5
    smoothing_factor: float = 0.2
    max_advantage_ratio: float = 30.0
    rank_weight_fraction: float = 0.5


class BayesWeighting(RepsWeighting):
    """A softmax whose temperature follows the average advantage, blended with rank weights.

    A candidate whose advantage is far above the average gets nearly all of the softmax's weight.
    The rank weights maintain progress where a few outliers would dominate the gradient estimate.

    Attributes:
        average_advantage: the exponential moving average of the advantage in raw returns, halved to
            prevent an overflow.
    """

    state_keys = {"usual": "average_advantage"}
    config: BayesWeightingConfig

    def __init__(self, config: BayesWeightingConfig = BayesWeightingConfig()) -> None:
        super().__init__(config)
        self.average_advantage = 0.0

    def compute_weights(self, returns: NormalizedReturns, surprisal: Array) -> WeightingResult:
        advantage = self._update_average_advantage(returns)
        beta = self.config.selection_pressure / max(advantage, MIN_RETURN_RANGE)
        terms = LogitTerms(mean=returns.means)
        weights = terms.compute_weights(np.array([beta]))[0]
        if not self._is_feasible(weights):
            limited_result = self._maximize_beta(terms)
            weights = limited_result.weights
            beta = limited_result.beta
        blended_weights = self._blend_with_rank_weights(weights, returns)
        if self._is_feasible(blended_weights):
            weights = blended_weights
        return WeightingResult(weights=weights, beta=beta)

    def _update_average_advantage(self, returns: NormalizedReturns) -> float:
        """Update `average_advantage` from `returns`, and return the average in normalized units."""
        advantage = returns.best_advantage
        if advantage == 0:
            advantage = float(np.ptp(returns.means))
        if advantage == 0:
            advantage = 1.0
        previous_average = min(
            self.average_advantage / returns.half_scale,
            self.config.max_advantage_ratio * advantage,
        )
        if previous_average == 0:
            previous_average = advantage
        average = previous_average + self.config.smoothing_factor * (advantage - previous_average)
        self.average_advantage = min(average * returns.half_scale, MAX_FINITE_ADVANTAGE)
        return average

    def _blend_with_rank_weights(self, weights: Array, returns: NormalizedReturns) -> Array:
        rank_weights = returns.rank_weights.clip(0) + MIN_WEIGHT
        rank_fraction = self.config.rank_weight_fraction * (1 - returns.noise_fraction)
        return weights + rank_fraction * (rank_weights / rank_weights.sum() - weights)

    def _is_feasible(self, weights: Array) -> bool:
        return bool(self._is_within_limits(weights, compute_kl_divergence(weights)))
