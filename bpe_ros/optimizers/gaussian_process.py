"""Gaussian process regression for a few dozen noisy points, with per-parameter length scales."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.matern import compute_matern_kernel

MIN_PREDICTIVE_VARIANCE = 1e-12


@dataclass(frozen=True)
class GaussianProcessConfig:
    """The log-normal priors of the hyperparameters, and the limits of their optimization.

    Attributes:
        length_scale: the prior median of a length scale, divided by the square root of the
            dimension.
        amplitude, noise_sigma: the prior medians of the signal's and the noise's standard
            deviations, in standard deviations of the targets.
        length_scale_log_sigma, amplitude_log_sigma, noise_log_sigma: the prior standard deviations
            of the logarithms of a length scale, the amplitude and the noise sigma.
        max_log_deviation: the maximum difference between the logarithms of a hyperparameter and of
            its prior median.
        max_iterations: the maximum number of L-BFGS-B iterations.
        max_permutation_count: the maximum number of permutations of each parameter in
            `compute_permutation_importance`.
    """

    length_scale: float = 1.5
    length_scale_log_sigma: float = 0.7
    amplitude: float = 2.0
    amplitude_log_sigma: float = 0.7
    noise_sigma: float = 0.1
    noise_log_sigma: float = 1.0
    max_log_deviation: float = 4.0
    max_iterations: int = 25
    max_permutation_count: int = 30


@dataclass(frozen=True, eq=False)
class Prediction:
    """The (M,) posterior means and standard deviations of the noise-free targets at M points."""

    mean: Array
    sigma: Array


class GaussianProcess:
    """A Gaussian process with a Matérn 5/2 kernel and maximum a posteriori hyperparameters.

    Attributes:
        target_mean, target_sigma: the offset and the scale that standardize the targets.
        length_scales: (n,) the kernel's length scale for each parameter.
        amplitude, noise_sigma: the standard deviations of the signal and the noise, in units of
            `target_sigma`.
        log_posterior: the log posterior density of the hyperparameters, up to a constant.
    """

    def __init__(
        self, points: Array, targets: Array, config: GaussianProcessConfig = GaussianProcessConfig()
    ) -> None:
        """Fit (N,) `targets` at (N, n) `points`, which are in units of the initial step size."""
        self.config = config
        self.points = points
        self.target_mean = targets.mean()
        self.target_sigma = float(targets.std())
        if self.target_sigma == 0:
            self.target_sigma = 1.0
        self._standardized_targets = (targets - self.target_mean) / self.target_sigma
        self._squared_differences = (points[:, None] - points) ** 2
        dimension = points.shape[1]
        length_scales = np.full(dimension, config.length_scale * dimension**0.5)
        self._prior_mean = np.log([*length_scales, config.amplitude, config.noise_sigma])
        self._prior_sigma = np.append(
            np.full(dimension, config.length_scale_log_sigma),
            [config.amplitude_log_sigma, config.noise_log_sigma],
        )
        self._fit_hyperparameters()
        covariance = self._compute_kernel(points) + self.noise_sigma**2 * np.eye(len(points))
        self._cholesky = np.linalg.cholesky(covariance)
        self._dual_weights = cho_solve((self._cholesky, True), self._standardized_targets)

    def predict_mean(self, points: Array) -> Array:
        """Return the (M,) posterior mean at (M, n) `points`."""
        return self._compute_mean(self._compute_kernel(points))

    def predict_distribution(self, points: Array) -> Prediction:
        """Return the posterior at (M, n) `points`."""
        kernel = self._compute_kernel(points)
        whitened = solve_triangular(self._cholesky, kernel.T, lower=True, check_finite=False)
        variance = self.amplitude**2 - (whitened**2).sum(axis=0)
        sigma = self.target_sigma * np.sqrt(np.maximum(variance, MIN_PREDICTIVE_VARIANCE))
        return Prediction(mean=self._compute_mean(kernel), sigma=sigma)

    def compute_cross_validation_errors(self) -> Array:
        """Return the (N,) leave-one-out prediction errors, in the unit of the targets."""
        precision = cho_solve((self._cholesky, True), np.eye(len(self.points)))
        return self.target_sigma * self._dual_weights / precision.diagonal()

    def compute_permutation_importance(self) -> Array:
        """Return each parameter's fraction, (n,), of the variation of the mean over the points."""
        point_count, dimension = self.points.shape
        max_permutation_count = self.config.max_permutation_count
        shift_stride = max(1, point_count // max_permutation_count)
        original_means = self.predict_mean(self.points)
        importance = np.zeros(dimension)
        for parameter_index, shift in np.ndindex(
            dimension, min(point_count, max_permutation_count)
        ):
            permuted_points = self.points.copy()
            permuted_points[:, parameter_index] = np.roll(
                self.points[:, parameter_index], shift * shift_stride
            )
            importance[parameter_index] += (
                (self.predict_mean(permuted_points) - original_means) ** 2
            ).sum()
        if not importance.any():
            return importance
        return importance / importance.sum()

    def compute_negative_log_posterior(self, log_hyperparameters: Array) -> tuple[float, Array]:
        """Return the objective of the fit, up to a constant, and its gradient.

        Args:
            log_hyperparameters: (n + 2,) the logarithms of the length scales, the amplitude and the
                noise sigma.
        """
        squared_differences = self._squared_differences * np.exp(-2 * log_hyperparameters[:-2])
        signal_variance, noise_variance = np.exp(2 * log_hyperparameters[-2:])
        r = np.sqrt(5 * squared_differences.sum(axis=2))
        identity = np.eye(len(r))
        decay = signal_variance * np.exp(-r)
        kernel = decay * (1 + r + r**2 / 3)
        cholesky, is_lower = cho_factor(kernel + noise_variance * identity, check_finite=False)
        precision = cho_solve((cholesky, is_lower), identity, check_finite=False)
        dual_weights = precision @ self._standardized_targets
        z_scores = (log_hyperparameters - self._prior_mean) / self._prior_sigma
        squared_error = dual_weights @ self._standardized_targets + z_scores @ z_scores
        value = squared_error / 2 + np.log(cholesky.diagonal()).sum()

        # Rasmussen and Williams, "Gaussian Processes for Machine Learning", eq. 5.9.
        kernel_gradient = (precision - np.outer(dual_weights, dual_weights)) / 2
        length_gradient = np.einsum(
            "ij,ijk->k", kernel_gradient * decay * (1 + r) * 5 / 3, squared_differences
        )
        amplitude_gradient = 2 * (kernel_gradient * kernel).sum()
        noise_gradient = 2 * noise_variance * kernel_gradient.trace()
        gradient = np.append(length_gradient, [amplitude_gradient, noise_gradient])
        return value, gradient + z_scores / self._prior_sigma

    def _fit_hyperparameters(self) -> None:
        from scipy.optimize import minimize

        max_deviation = self.config.max_log_deviation
        bounds = np.transpose([self._prior_mean - max_deviation, self._prior_mean + max_deviation])
        optimum = minimize(
            self.compute_negative_log_posterior,
            self._prior_mean,
            jac=True,
            bounds=bounds,
            options={"maxiter": self.config.max_iterations},
        )
        self.log_posterior = -float(optimum.fun)
        self.length_scales = np.exp(optimum.x[:-2])
        self.amplitude, self.noise_sigma = np.exp(optimum.x[-2:])

    def _compute_kernel(self, points: Array) -> Array:
        """Return the (M, N) prior covariance between `points` and the data points."""
        correlations = compute_matern_kernel(
            points / self.length_scales, self.points / self.length_scales
        )
        return self.amplitude**2 * correlations

    def _compute_mean(self, kernel: Array) -> Array:
        return self.target_mean + (self.target_sigma * kernel) @ self._dual_weights
