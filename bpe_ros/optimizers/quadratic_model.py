"""A Bayesian quadratic model of a cost near the origin, fitted to points at any distance.

The cost is a trend (constant, linear and isotropic quadratic terms with flat priors), plus a
Gaussian process of quadratic, cubic and quartic terms, plus noise. The cubic and quartic terms
reduce the influence of distant points. Marginal likelihood selects their scale and the noise.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bpe_ros.core.arrays import Array

RELATIVE_JITTER = 1e-13  # on the diagonal of the normal equations
MIN_SQUARED_RESIDUAL = 1e-24


@dataclass(frozen=True)
class Hyperparameters:
    """A point on the grid of hyperparameters.

    Attributes:
        length_exponent: log10 of the squared length scale.
        noise_exponent: log10 of the noise variance over the variance of the quadratic terms.
    """

    length_exponent: int = 2
    noise_exponent: int = -3


@dataclass(frozen=True)
class QuadraticModelConfig:
    """The prior and the hyperparameter grid of the quadratic model.

    Attributes:
        initial_hyperparameters: the grid point at which the first search starts.
        length_exponents, noise_exponents: the grid of `Hyperparameters`.
        min_log_evidence_gain: the minimum increase of the log evidence for moving to an adjacent
            grid point.
        outlier_cost: the cost above which the noise is proportional to the cost, which limits the
            influence of outliers.
        nugget_fraction: the fraction of a point's prior variance that no polynomial explains.
    """

    initial_hyperparameters: Hyperparameters = Hyperparameters()
    length_exponents: range = range(9)
    noise_exponents: range = range(-8, 4)
    min_log_evidence_gain: float = 0.5
    outlier_cost: float = 3.0
    nugget_fraction: float = 1e-8


@dataclass(frozen=True, eq=False)
class QuadraticModel:
    """The posterior mean, expanded at the origin.

    Attributes:
        value, gradient, hessian: the cost, its (k,) gradient and its (k, k) Hessian at the origin.
        denoised_costs: (N,) the posterior mean at the data points.
        noise_sigma: the standard deviation of the noise.
        log_evidence: the log marginal likelihood of `hyperparameters`, up to a constant.
    """

    value: float
    gradient: Array
    hessian: Array
    denoised_costs: Array
    noise_sigma: float
    hyperparameters: Hyperparameters
    log_evidence: float


def fit_quadratic_model(
    points: Array,
    costs: Array,
    hyperparameters: Hyperparameters,
    config: QuadraticModelConfig = QuadraticModelConfig(),
) -> QuadraticModel:
    """Return the model of (N,) `costs`, whose typical value is 1, at (N, k) `points`."""
    point_count, dimension = points.shape
    inner_products = points @ points.T
    covariance = _compute_polynomial_kernel(inner_products, hyperparameters.length_exponent)
    noise_variance = 10.0**hyperparameters.noise_exponent
    noise_variances = noise_variance * (1 + (costs / config.outlier_cost) ** 2)
    noise_variances += config.nugget_fraction * covariance.diagonal()
    covariance.flat[:: point_count + 1] += noise_variances
    cholesky, _ = cho_factor(covariance.T, lower=True, overwrite_a=True, check_finite=False)

    # Generalized least squares for the coefficients of the trend.
    columns = np.column_stack([np.ones(point_count), points, inner_products.diagonal(), costs])
    whitened_columns = solve_triangular(cholesky, columns, lower=True, check_finite=False)
    design = whitened_columns[:, :-1]
    targets = whitened_columns[:, -1]
    gram = design.T @ design
    gram.flat[:: len(gram) + 1] *= 1 + RELATIVE_JITTER
    gram_cholesky, is_lower = cho_factor(gram, check_finite=False)
    trend = cho_solve((gram_cholesky, is_lower), design.T @ targets, check_finite=False)

    residuals = targets - design @ trend
    dual_weights = solve_triangular(cholesky, residuals, lower=True, trans="T", check_finite=False)
    degrees_of_freedom = max(point_count - len(trend), 1)
    signal_variance = (residuals @ residuals + MIN_SQUARED_RESIDUAL) / degrees_of_freedom
    log_determinant = np.log(cholesky.diagonal()).sum() + np.log(gram_cholesky.diagonal()).sum()
    return QuadraticModel(
        value=float(trend[0]),
        gradient=trend[1:-1],
        hessian=2 * (trend[-1] * np.eye(dimension) + (points.T * dual_weights) @ points),
        denoised_costs=costs - noise_variances * dual_weights,
        noise_sigma=math.sqrt(signal_variance * noise_variance),
        hyperparameters=hyperparameters,
        log_evidence=float(-degrees_of_freedom / 2 * math.log(signal_variance) - log_determinant),
    )


def select_quadratic_model(
    points: Array,
    costs: Array,
    initial_hyperparameters: Hyperparameters,
    max_noise_sigma: float,
    config: QuadraticModelConfig = QuadraticModelConfig(),
) -> QuadraticModel:
    """Return the result of `fit_quadratic_model` at a local maximum of the evidence.

    Without the limit `max_noise_sigma`, curvature that is not identified yet would be attributed
    to noise.
    """
    min_noise_exponent = min(config.noise_exponents)
    hyperparameters = initial_hyperparameters
    best_model = fit_quadratic_model(points, costs, hyperparameters, config)
    while (
        best_model.noise_sigma > max_noise_sigma
        and hyperparameters.noise_exponent > min_noise_exponent
    ):
        noise_exponent = hyperparameters.noise_exponent - 1
        hyperparameters = replace(hyperparameters, noise_exponent=noise_exponent)
        best_model = fit_quadratic_model(points, costs, hyperparameters, config)

    visited = {initial_hyperparameters, hyperparameters}
    neighbors = _list_neighbors(hyperparameters, config)
    while neighbors:
        neighbor = neighbors.pop(0)
        if neighbor in visited:
            continue
        visited.add(neighbor)
        model = fit_quadratic_model(points, costs, neighbor, config)
        is_allowed = (
            model.noise_sigma <= max_noise_sigma or neighbor.noise_exponent == min_noise_exponent
        )
        is_better = model.log_evidence > best_model.log_evidence + config.min_log_evidence_gain
        if is_allowed and is_better:
            best_model = model
            neighbors = _list_neighbors(neighbor, config)
    return best_model


def _compute_polynomial_kernel(inner_products: Array, length_exponent: int) -> Array:
    """Return x^2 + r x^3 + r^2 x^4 for `inner_products` x, by Horner's method in one array."""
    r = 10.0**-length_exponent
    kernel = r**2 * inner_products
    for coefficient in (r, 1):
        kernel += coefficient
        kernel *= inner_products
    kernel *= inner_products
    return kernel


def _list_neighbors(center: Hyperparameters, config: QuadraticModelConfig) -> list[Hyperparameters]:
    neighbors = []
    for exponent in (center.length_exponent + 1, center.length_exponent - 1):
        if exponent in config.length_exponents:
            neighbors.append(replace(center, length_exponent=exponent))
    for exponent in (center.noise_exponent + 1, center.noise_exponent - 1):
        if exponent in config.noise_exponents:
            neighbors.append(replace(center, noise_exponent=exponent))
    return neighbors
