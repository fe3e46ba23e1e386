"""A monotonic transform that makes returns suitable as the targets of a Gaussian process."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array


@dataclass(frozen=True)
class WarpingConfig:
    """Hyperparameters of `warp_returns`. A regret is the maximum return minus a return.

    Attributes:
        min_scale_ratio, max_scale_ratio: the bounds on the warping scale divided by the median
            regret.
        max_relative_regret: the maximum of a regret divided by the warping scale.
        failure_offset_fraction: the offset of a failure's target below the minimum target, as a
            fraction of the range of the targets.
    """

    min_scale_ratio: float = 0.1
    max_scale_ratio: float = 10.0
    max_relative_regret: float = 1e12
    failure_offset_fraction: float = 0.5


def warp_returns(returns: Array, config: WarpingConfig = WarpingConfig()) -> Array:
    """Return (N,) targets `-log(1 + regret / scale)`, since returns have a heavy lower tail.

    A return that is not finite gets a target below all others.
    """
    targets = np.zeros(len(returns))
    is_finite = np.isfinite(returns)
    if not is_finite.any():
        return targets
    max_return = returns[is_finite].max()
    half_regrets = max_return / 2 - returns[is_finite] / 2  # whole regrets could overflow
    half_scale = _compute_typical_regret(half_regrets)
    if max_return < 0:  # the returns are negated costs, so the target is their logarithm
        half_scale = np.clip(
            -max_return / 2,
            config.min_scale_ratio * half_scale,
            config.max_scale_ratio * half_scale,
        )
    relative_regrets = np.minimum(half_regrets / half_scale, config.max_relative_regret)
    targets[is_finite] = -np.log1p(relative_regrets)
    failure_offset = config.failure_offset_fraction * float(np.ptp(targets))
    if failure_offset == 0:
        failure_offset = 1.0
    targets[~is_finite] = targets.min() - failure_offset
    return targets


def _compute_typical_regret(regrets: Array) -> float:
    """Return the first nonzero value among the median of `regrets`, their maximum and 1."""
    median = float(np.median(regrets))
    if median > 0:
        return median
    if regrets.any():
        return regrets.max()
    return 1.0
