"""Polynomial regression, with a degree that is selected by cross-validation."""

import itertools
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array

PSEUDOINVERSE_TOLERANCE = 1e-9
MIN_RESIDUAL_VARIANCE_FRACTION = 1e-9


@dataclass(frozen=True, eq=False)
class RegressionResult:
    """A prediction, as a linear combination of N examples.

    Attributes:
        weights: (N,) or (M, N) the coefficients of the examples in the prediction `weights @
            outputs`.
        unexplained_fraction: the leave-one-out error divided by the error of a constant prediction.
    """

    weights: Array
    unexplained_fraction: float


def fit_polynomial(
    inputs: Array, outputs: Array, queries: Array, max_degree: int = 3
) -> RegressionResult:
    """Predict the outputs at `queries` by the polynomial of minimum leave-one-out error.

    Args:
        inputs: (N, m) the inputs of the examples, in [-1, 1].
        outputs: (N, k) the outputs of the examples.
        queries: (m,) or (M, m) the inputs at which the outputs are predicted.
        max_degree: the maximum degree of the polynomial, which must also have fewer terms than
            there are examples.
    """
    example_count, input_count = inputs.shape
    points = np.vstack([inputs, queries])
    monomials = [np.ones(len(points))]
    errors = []
    weights = []
    for degree in range(max_degree + 1):
        if degree > 0:
            terms = itertools.combinations_with_replacement(range(input_count), degree)
            for term in itertools.islice(terms, example_count):
                monomials.append(points[:, term].prod(axis=1))
            if len(monomials) >= example_count:
                break
        design = np.column_stack(monomials)
        hat_matrix = design @ np.linalg.pinv(design[:example_count], PSEUDOINVERSE_TOLERANCE)
        residuals = outputs - hat_matrix[:example_count] @ outputs
        variance_fractions = np.maximum(1 - hat_matrix.diagonal(), MIN_RESIDUAL_VARIANCE_FRACTION)
        errors.append(np.linalg.norm(residuals / variance_fractions[:, None]))
        weights.append(hat_matrix[example_count:].reshape(*queries.shape[:-1], example_count))
    best_degree = int(np.argmin(errors))
    unexplained_fraction = float(errors[best_degree] / errors[0]) if best_degree > 0 else 1.0
    return RegressionResult(weights=weights[best_degree], unexplained_fraction=unexplained_fraction)
