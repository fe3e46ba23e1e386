"""BPE's default update rule, which adapts sigma, the covariance and the episode count.

Symbols and equation numbers follow Hansen, "The CMA Evolution Strategy: A Tutorial".
"""

import math
from dataclasses import dataclass, field

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.covariance import CovarianceAdaptation, CovarianceConfig
from bpe_ros.optimizers.normalized_returns import NormalizedReturns
from bpe_ros.optimizers.updates import DistributionUpdate, UpdateRule

SQUARED_NORM_EPSILON = 1e-12


@dataclass(frozen=True)
class AdaptiveUpdateConfig:
    """Hyperparameters of `AdaptiveUpdate`.

    Attributes:
        warmup_iteration_count: the number of initial iterations with one episode for each
            candidate.
        warmup_noise_fraction: the assumed noise fraction during warm-up, where one episode cannot
            estimate it.
        has_initial_expansion: whether sigma is multiplied by `expansion_factor` in each initial
            iteration whose returns are linear.
        min_expansion_population: the minimum population for the initial expansion, which needs an
            estimate of the curvature.
        max_linear_curvature: the `NormalizedReturns.curvature` below which returns are linear.
        failure_sigma_factor: the factor on sigma if all episodes fail.
        mu_eff: the typical effective sample size, which determines `c_sigma`.
        max_log_sigma_increase: the maximum increase of log(sigma) by step-size adaptation in one
            iteration.
        annealing_rate: the increase of `noise_level` in an iteration of pure noise. 0 disables
            annealing, and keeps the episode count constant.
        max_noise_level: the maximum of `noise_level`.
        has_adaptive_repeats: whether the episode count is proportional to `noise_level`.
        temperature_exponent: the exponent in `temperature = noise_level**exponent`. By default, the
            temperature is near 0 before `noise_level` reaches 2.
        annealed_sigma_factor: the factor on sigma at temperature 0.
        annealed_step_factor: the factor on the center's step at temperature 0.
        min_rank_one_temperature: the minimum temperature for the rank-one update, which noise would
            bias.
        averaging_window: the number of iterations over which the center is averaged, at a
            `noise_level` of 1. 0 disables averaging.
        averaging_window_increment: the maximum increase of the window in one iteration.
    """

    warmup_iteration_count: int = 0
    warmup_noise_fraction: float = 0.3
    has_initial_expansion: bool = True
    expansion_factor: float = 3.0
    min_expansion_population: int = 8
    max_linear_curvature: float = 0.03
    failure_sigma_factor: float = 0.5
    mu_eff: float = 3.0
    max_log_sigma_increase: float = 1.0
    annealing_rate: float = 0.005
    max_noise_level: float = 32.0
    has_adaptive_repeats: bool = True
    temperature_exponent: float = -5.0
    annealed_sigma_factor: float = 0.38
    annealed_step_factor: float = 0.7
    min_rank_one_temperature: float = 0.999
    averaging_window: float = 5.0
    averaging_window_increment: float = 1 / 3
    covariance: CovarianceConfig = field(default_factory=CovarianceConfig)


class AdaptiveUpdate(UpdateRule):
    """Steps to the weighted mean of mirrored Gaussian samples, and anneals if returns are noisy.

    Attributes:
        update_count: the number of updates so far.
        noise_level: 1 plus the accumulated noise fractions, times `annealing_rate`.
        p_sigma: the evolution path of step-size adaptation.
        expected_path_variance: the mean square that `p_sigma` would have under random selection.
        is_expanding: whether the initial expansion of sigma is in progress.
        max_relative_sigma: the maximum ratio of sigma to the initial sigma, unless the returns are
            linear.
    """

    state_keys = {
        "age": "update_count",
        "effort": "noise_level",
        "window": "averaging_window",
        "path": "p_sigma",
        "settled": "expected_path_variance",
        "widening": "is_expanding",
        "ceiling": "max_relative_sigma",
        "covariance": "covariance",
    }
    has_ensemble = False
    needs_backtracking = True

    def __init__(self, config: AdaptiveUpdateConfig = AdaptiveUpdateConfig()) -> None:
        self.config = config
        self.update_count = 0
        self.noise_level = 1.0
        self.p_sigma = np.zeros(1)  # the first update broadcasts it to (n,)
        self.expected_path_variance = 0.0
        self.is_expanding = config.has_initial_expansion
        self.max_relative_sigma = 1.0

    @property
    def temperature(self) -> float:
        """The annealing temperature, which decreases from 1 toward 0 as noise accumulates."""
        return self.noise_level**self.config.temperature_exponent

    def initialize_state(self, population: int, dimension: int) -> None:
        if population < self.config.min_expansion_population:
            self.is_expanding = False
        self.covariance = CovarianceAdaptation(dimension, self.config.covariance)

    def get_repeats(self, base_repeats: int) -> int:
        if self.update_count < self.config.warmup_iteration_count:
            return 1
        if self.config.has_adaptive_repeats:
            return int(base_repeats * self.noise_level)
        return base_repeats

    def sample_perturbations(
        self, rng: np.random.Generator, population: int, dimension: int
    ) -> Array:
        z = rng.standard_normal(((population + 1) // 2, dimension))
        if len(z) <= len(self.covariance.factor):  # in high dimensions they are nearly orthogonal
            z = _orthogonalize_rows(z)
        self._z = np.concatenate([z, -z])[:population]
        return self.covariance.correlate_samples(self._z)

    def update_distribution(
        self,
        perturbations: Array,
        weights: Array,
        relative_sigma: Array,
        returns: NormalizedReturns,
    ) -> DistributionUpdate:
        config = self.config
        self.update_count += 1
        if np.ptp(returns.means) == 0:
            return self._handle_equal_returns(relative_sigma, returns)
        centered_weights = weights - 1 / len(weights)
        step = centered_weights @ perturbations
        self.is_expanding = self.is_expanding and returns.curvature < config.max_linear_curvature
        if self.is_expanding:
            self.max_relative_sigma *= config.expansion_factor
            return DistributionUpdate(
                step=step, relative_sigma=config.expansion_factor * relative_sigma
            )
        step_factor = config.annealed_step_factor ** (1 - self.temperature)
        sigma_factors = self._adapt_distribution(centered_weights, returns)
        if returns.curvature > config.max_linear_curvature:
            sigma_factors = self._limit_sigma_factors(sigma_factors, relative_sigma)
        return DistributionUpdate(
            step=step_factor * step, relative_sigma=relative_sigma * sigma_factors
        )

    def _handle_equal_returns(
        self, relative_sigma: Array, returns: NormalizedReturns
    ) -> DistributionUpdate:
        """Equal returns carry no information, except that sigma is too large if all failed."""
        if returns.has_only_failures:
            self.is_expanding = False
            relative_sigma = self.config.failure_sigma_factor * relative_sigma
        return DistributionUpdate(step=np.zeros_like(relative_sigma), relative_sigma=relative_sigma)

    def _adapt_distribution(self, centered_weights: Array, returns: NormalizedReturns) -> Array:
        """Update the evolution paths, temperature and covariance. Return (n,) factors on sigma."""
        config = self.config
        weight_norm = math.sqrt(centered_weights @ centered_weights + SQUARED_NORM_EPSILON)
        z_step = centered_weights @ self._z / weight_norm
        previous_temperature = self.temperature
        sigma_factors = self.covariance.compute_sigma_factors(self._z, centered_weights)
        sigma_factors *= self._adapt_step_size(z_step) ** previous_temperature
        self._accumulate_noise(returns)
        sigma_factors *= config.annealed_sigma_factor ** (previous_temperature - self.temperature)
        rank_one_step = z_step if self.temperature > config.min_rank_one_temperature else None
        self.covariance.update_factor(self._z, returns.rank_weights, rank_one_step)
        return sigma_factors

    def _adapt_step_size(self, z_step: Array) -> float:
        """Return a factor on all of sigma, above 1 if successive steps are positively correlated.

        This is cumulative step-size adaptation (eq. 44), by the squared norm of `p_sigma`.
        """
        n = z_step.size
        mu_eff = self.config.mu_eff
        c_sigma = (mu_eff + 2) / (n + mu_eff + 5)  # eq. 55
        step_variance = c_sigma * (2 - c_sigma)
        self.p_sigma = (1 - c_sigma) * self.p_sigma + math.sqrt(step_variance) * z_step  # eq. 43
        self.expected_path_variance += step_variance * (1 - self.expected_path_variance)
        excess_variance = float(self.p_sigma @ self.p_sigma) / n - self.expected_path_variance
        return math.exp(min(c_sigma / 2 * excess_variance, self.config.max_log_sigma_increase))

    def _accumulate_noise(self, returns: NormalizedReturns) -> None:
        config = self.config
        if self.update_count <= config.warmup_iteration_count:
            noise_fraction = config.warmup_noise_fraction
        else:
            noise_fraction = returns.noise_fraction
        self.noise_level = min(
            self.noise_level + config.annealing_rate * noise_fraction, config.max_noise_level
        )
        self.averaging_window = min(
            self.averaging_window + config.averaging_window_increment,
            config.averaging_window * self.noise_level,
        )

    def _limit_sigma_factors(self, sigma_factors: Array, relative_sigma: Array) -> Array:
        """Limit the geometric mean of sigma, which would diverge for a policy that saturates."""
        current_mean = _compute_geometric_mean(relative_sigma)
        next_mean = _compute_geometric_mean(relative_sigma * sigma_factors)
        annealing_factor = self.config.annealed_sigma_factor ** (1 - self.temperature)
        max_mean = max(self.max_relative_sigma * annealing_factor, current_mean)
        return sigma_factors * min(1, max_mean / next_mean)


def _orthogonalize_rows(rows: Array) -> Array:
    """Return the Gram-Schmidt orthogonalization of `rows`, with their original norms."""
    q, r = np.linalg.qr(rows.T)
    return (q * np.sign(r.diagonal()) * np.linalg.norm(rows, axis=1)).T


def _compute_geometric_mean(positive_values: Array) -> float:
    return math.exp(np.log(positive_values).mean())
