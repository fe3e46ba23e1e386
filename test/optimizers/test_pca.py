"""PCA and polynomial regression."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bpe_ros.optimizers.pca import Pca, complete_basis
from bpe_ros.optimizers.regression import fit_polynomial


@given(row_count=st.integers(2, 30), seed=st.integers(0, 99))
def test_pca_reconstructs_sample_covariance(row_count, seed):
    rows = np.random.default_rng(seed).normal(5, [3, 2, 1, 0.1, 0], (row_count, 5))
    pca = Pca.from_rows(rows)
    assert len(pca.components) == min(row_count - 1, 4)  # the fifth column is constant
    assert_allclose(pca.mean, rows.mean(axis=0))
    covariance = (pca.components.T * pca.standard_deviations**2) @ pca.components
    assert_allclose(covariance, np.cov(rows.T), atol=1e-9)
    basis = complete_basis(pca.components, np.eye(5))
    assert_allclose(basis.T @ basis, np.eye(5), atol=1e-9)


def test_rank_counts_dominant_components():
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))
    rows = np.random.default_rng(0).normal(size=(200, 6)) * [3, 2, 2, 0.1, 0.1, 0.1]
    assert Pca.from_rows(rows @ rotation).rank == 3


def test_regression_fits_polynomial_and_ignores_noise():
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (30, 2))
    query = np.array([0.5, -0.7])
    outputs = inputs[:, :1] * inputs[:, 1:] + inputs[:, :1]
    polynomial_fit = fit_polynomial(inputs, outputs, query)
    expected_output = query[0] * query[1] + query[0]
    assert_allclose(polynomial_fit.weights @ outputs, expected_output, atol=1e-9)
    assert polynomial_fit.unexplained_fraction == pytest.approx(0, abs=1e-9)
    noise_fit = fit_polynomial(inputs, rng.normal(size=(30, 20)), query)
    assert_allclose(noise_fit.weights, 1 / len(inputs))  # the mean of the outputs
    assert noise_fit.unexplained_fraction == 1
