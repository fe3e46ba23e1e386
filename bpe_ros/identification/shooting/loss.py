"""The robust loss of the multiple shooting fit."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array, Indices, Mask
from bpe_ros.identification.shooting.config import ShootingConfig

SIGMA_PER_MEAN_ABSOLUTE_ERROR = 1.25  # sqrt(pi / 2), for a normal distribution
SEGMENT_AND_TIME_AXES = (0, 3)
TRANSITION_SIGMA_COUNT = 2  # the error, in standard deviations, at which the loss becomes linear


@dataclass(frozen=True, eq=False)
class ShootingLoss:
    """A soft L1 loss on (segments, 2, joints, steps + 1) errors, plus a standard normal prior.

    The loss is quadratic within `TRANSITION_SIGMA_COUNT` standard deviations, and linear beyond.

    Attributes:
        sigma: (segments, 2, joints, 1) the scale of each signal's errors.
        weight: (segments, 2, joints, 1) the fraction of each signal's samples that are independent.
    """

    sigma: Array
    weight: Array

    def compute_value(self, parameters: Array, errors: Array) -> float:
        """Return the negative log posterior of (n,) `parameters` with prediction `errors`."""
        sample_losses = TRANSITION_SIGMA_COUNT**2 * (self._compute_soft_norm(errors) - 1)
        return float((self.weight * sample_losses).sum() + parameters @ parameters / 2)

    def compute_residual_factors(self, errors: Array) -> Array:
        """Return the factors on `errors` that give a least-squares loss with the same gradient."""
        return np.sqrt(self.weight / self._compute_soft_norm(errors)) / self.sigma

    def _compute_soft_norm(self, errors: Array) -> Array:
        return np.sqrt(1 + (errors / self.sigma) ** 2 / TRANSITION_SIGMA_COUNT**2)


def estimate_loss(
    errors: Array,
    is_measured: Mask,
    trajectory_indices: Indices,
    unit_scale: Array,
    config: ShootingConfig,
) -> ShootingLoss:
    """Return the loss in which each signal of each trajectory is scaled by its current `errors`.

    A signal whose errors are autocorrelated has the weight of its effective sample size.

    Args:
        errors: (segments, 2, joints, steps + 1) the prediction errors, which are 0 where
            `is_measured` is false.
        trajectory_indices: (segments,) the index of each segment's trajectory.
        unit_scale: (joints,) the displacement that counts as one radian.
    """
    min_sigma = np.outer(
        [config.min_position_sigma_rad, config.min_velocity_sigma_rad_s], unit_scale
    )
    min_weight = config.min_effective_sample_count / errors.shape[-1]
    sigma = np.ones((*errors.shape[:-1], 1))
    weight = np.ones_like(sigma)
    for trajectory_index in np.unique(trajectory_indices):
        is_selected = trajectory_indices == trajectory_index
        trajectory_errors = errors[is_selected]
        sample_count = is_measured[is_selected].sum(axis=SEGMENT_AND_TIME_AXES).clip(1)
        absolute_sum = abs(trajectory_errors).sum(axis=SEGMENT_AND_TIME_AXES)
        signal_sigma = SIGMA_PER_MEAN_ABSOLUTE_ERROR * absolute_sum / sample_count
        sigma[is_selected] = np.maximum(signal_sigma, min_sigma)[..., None]

        autocorrelation = _compute_lag_one_autocorrelation(trajectory_errors)
        independent_fraction = (1 - autocorrelation) / (1 + autocorrelation + 1e-9)
        weight[is_selected] = np.clip(independent_fraction, min_weight, 1)[..., None]
    return ShootingLoss(sigma=sigma, weight=weight)


def _compute_lag_one_autocorrelation(errors: Array) -> Array:
    product_sum = (errors[..., 1:] * errors[..., :-1]).sum(axis=SEGMENT_AND_TIME_AXES)
    square_sum = (errors**2).sum(axis=SEGMENT_AND_TIME_AXES)
    return product_sum / (square_sum + 1e-300)
