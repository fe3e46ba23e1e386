"""Covariance matrix adaptation at a constant determinant.

Symbols and equation numbers follow Hansen, "The CMA Evolution Strategy: A Tutorial".
"""

import math
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.checkpointable import Checkpointable

ALPHA_COV = 2  # Hansen's table 1
MIN_SQUARED_NORM = 1e-300


@dataclass(frozen=True)
class CovarianceConfig:
    """Hyperparameters of `CovarianceAdaptation`.

    Attributes:
        max_dimension: the maximum dimension with a full covariance. In higher dimensions only the
            diagonal is adapted, since a run would end before the correlations were estimated. 0
            disables correlations.
        c_mu_multiplier: the factor on Hansen's learning rate of the rank-mu update.
        max_c_mu: the maximum learning rate of the rank-mu update.
        max_log_scaling: the maximum logarithm of the scaling along a sample, in one iteration.
        max_condition_number: the maximum condition number of `factor`, above which rounding would
            make the covariance singular.
        diagonal_time_constant: the number of iterations over which each parameter's sigma adapts.
        diagonal_time_constant_per_dimension: the increase of `diagonal_time_constant` for each
            parameter.
    """

    max_dimension: int = 128
    c_mu_multiplier: float = 2.5
    max_c_mu: float = 0.3
    max_log_scaling: float = 0.5
    max_condition_number: float = 1e7
    diagonal_time_constant: float = 13.0
    diagonal_time_constant_per_dimension: float = 4 / 3


class CovarianceAdaptation(Checkpointable):
    """Correlates standard normal samples `z` by a matrix of determinant 1, which it adapts.

    Attributes:
        factor: (n, n) a square root of the covariance, or empty above `max_dimension`.
        p_c: the evolution path of the rank-one update, in the coordinates of `z`.
    """

    state_keys = {"root": "factor", "path": "p_c"}

    def __init__(self, dimension: int, config: CovarianceConfig = CovarianceConfig()) -> None:
        self.config = config
        correlated_dimension = dimension if dimension <= config.max_dimension else 0
        self.factor = np.eye(correlated_dimension)
        self.p_c = np.zeros(correlated_dimension)

    def correlate_samples(self, z: Array) -> Array:
        """Return (J, n) samples of the covariance, for (J, n) standard normal ones."""
        if not self.factor.size:
            return z
        return z @ self.factor.T

    def compute_sigma_factors(self, z: Array, centered_weights: Array) -> Array:
        """Return (n,) factors on sigma: a natural gradient step, for (J,) weights of sum 0."""
        config = self.config
        learning_rate = 1 / (
            config.diagonal_time_constant + config.diagonal_time_constant_per_dimension * z.shape[1]
        )
        scaled_weights = learning_rate * centered_weights
        if not self.factor.size:
            return np.exp(scaled_weights @ z**2)
        inverse = np.linalg.inv(self.factor)
        fisher_information = (1 + (self.factor**2).sum(axis=1) * (inverse**2).sum(axis=0)) / 2
        gradient = scaled_weights @ (self.correlate_samples(z) * (z @ inverse))
        return np.exp(gradient / fisher_information)

    def update_factor(self, z: Array, rank_weights: Array, z_step: Array | None) -> None:
        """Increase the variance along `p_c` and good samples, and decrease it along bad samples.

        Args:
            z: (J, n) the standard normal samples.
            rank_weights: (J,) the weights, positive for the better half of the samples and negative
                for the worse half.
            z_step: (n,) the normalized step of the mean. None skips the rank-one update.
        """
        config = self.config
        n = len(self.factor)
        positive_weights = rank_weights.clip(0)
        if n == 0 or not positive_weights.any():
            return
        mu_eff = positive_weights.sum() ** 2 / (positive_weights @ positive_weights)
        alpha_mu = config.c_mu_multiplier * ALPHA_COV
        c_mu = alpha_mu * (mu_eff - 1.75 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff)  # eq. 58
        c_mu = min(c_mu, config.max_c_mu)
        directions = z
        squared_norms = (z**2).sum(axis=1)
        # A negative weight applies to a sample of normalized length (eq. 46).
        log_scalings = c_mu / 2 * rank_weights * np.where(rank_weights < 0, n, squared_norms)
        if z_step is not None:
            c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)  # eq. 56
            self.p_c = (1 - c_c) * self.p_c + math.sqrt(c_c * (2 - c_c)) * z_step  # eq. 45
            squared_path_norm = self.p_c @ self.p_c + MIN_SQUARED_NORM
            # This is c_1 |p_c|^2, with c_1 of eq. 57.
            variance_increase = ALPHA_COV * squared_path_norm / ((n + 1.3) ** 2 + mu_eff)
            directions = np.vstack([z, self.p_c])
            squared_norms = np.append(squared_norms, squared_path_norm)
            log_scalings = np.append(log_scalings, math.log1p(variance_increase) / 2)
        log_scalings = log_scalings.clip(-config.max_log_scaling, config.max_log_scaling)
        scaling = np.eye(n) + (directions.T * (np.expm1(log_scalings) / squared_norms)) @ directions
        self.factor = self.factor @ scaling
        self._normalize_factor()

    def _normalize_factor(self) -> None:
        """Scale the determinant to 1, and limit the condition number."""
        n = len(self.factor)
        max_condition_number = self.config.max_condition_number
        self.factor *= math.exp(-np.linalg.slogdet(self.factor).logabsdet / n)
        if np.linalg.cond(self.factor, "fro") > max_condition_number:
            left_vectors, singular_values, right_vectors = np.linalg.svd(self.factor)
            min_singular_value = singular_values[0] * n / max_condition_number
            singular_values = np.maximum(singular_values, min_singular_value)
            self.factor = (left_vectors * singular_values) @ right_vectors
