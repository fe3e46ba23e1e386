"""Statistics of the evaluations to which `Surrogate` fits its model."""

import math

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.surrogate_config import SurrogateConfig

EXTRA_CANDIDATES_PER_CYCLE = 3  # a cycle has about this many more candidates than parameters
MIN_FAILURE_REFERENCE_COST = 0.5  # keeps a failure's cost positive if all finite costs are equal


def get_history_size(dimension: int, config: SurrogateConfig) -> int:
    """Return the number of candidates that are retained."""
    size = config.history_cycle_count * (dimension + EXTRA_CANDIDATES_PER_CYCLE)
    return min(max(size, config.min_history_size), config.max_history_size)


def normalize_costs(costs: Array, config: SurrogateConfig) -> tuple[Array, float]:
    """Return finite (N,) costs with a minimum of 0 and a median of 1, and the scale divisor."""
    is_finite = np.isfinite(costs)
    regrets = costs[is_finite] - costs[is_finite].min(initial=np.inf)
    scale = float(np.median(regrets[regrets > 0])) if regrets.any() else 1.0
    normalized_costs = np.empty(len(costs))
    normalized_costs[is_finite] = np.minimum(regrets, config.max_normalized_cost * scale) / scale
    max_finite_cost = normalized_costs[is_finite].max(initial=MIN_FAILURE_REFERENCE_COST)
    normalized_costs[~is_finite] = config.failure_cost_factor * max_finite_cost
    return normalized_costs, scale


def compute_noise_bound(cost_differences: Array, config: SurrogateConfig) -> float:
    """Return an upper bound on the noise's standard deviation.

    Args:
        cost_differences: the absolute differences between repeated evaluations of a point.
    """
    if not len(cost_differences):
        return math.inf
    typical_difference = float(np.median(cost_differences))
    if typical_difference == 0:  # noise may affect only a few evaluations
        typical_difference = float((cost_differences / config.noise_sample_count).sum())
    if len(cost_differences) == 1:
        return typical_difference * config.single_sample_noise_bound_factor
    return typical_difference * config.noise_bound_factor
