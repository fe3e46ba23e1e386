"""Principal component analysis of a family of solutions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array

MIN_RELATIVE_SINGULAR_VALUE = 1e-9  # a smaller component is rounding error


@dataclass(frozen=True)
class PcaConfig:
    """Hyperparameters of `Pca`.

    Attributes:
        min_explained_fraction: the minimum fraction of the variance that the first `rank`
            components explain.
    """

    min_explained_fraction: float = 0.95


@dataclass(frozen=True, eq=False)
class Pca:
    """The principal components of a set of rows.

    Attributes:
        mean: (n,) the mean of the rows.
        components: (r, n) orthonormal rows, in order of decreasing variance.
        standard_deviations: (r,) the standard deviation of the rows along each component.
    """

    mean: Array
    components: Array
    standard_deviations: Array
    config: PcaConfig

    @classmethod
    def from_rows(cls, rows: Array, config: PcaConfig = PcaConfig()) -> Self:
        """Return the PCA of (N, n) `rows`."""
        mean = rows.mean(axis=0)
        _, singular_values, components = np.linalg.svd(rows - mean, full_matrices=False)
        data_scale = max(singular_values[0], np.abs(rows).max())
        is_significant = singular_values > MIN_RELATIVE_SINGULAR_VALUE * data_scale
        return cls(
            mean=mean,
            components=_normalize_signs(components[is_significant]),
            standard_deviations=singular_values[is_significant] / np.sqrt(max(len(rows) - 1, 1)),
            config=config,
        )

    @property
    def cumulative_explained_fractions(self) -> Array:
        """(r,) the fraction of the variance in the first 1, 2, ... components."""
        variances = self.standard_deviations**2
        return np.cumsum(variances) / np.sum(variances)

    @property
    def rank(self) -> int:
        """The minimum number of components that explain `min_explained_fraction`."""
        fractions = self.cumulative_explained_fractions
        index = int(np.searchsorted(fractions, self.config.min_explained_fraction))
        return min(index + 1, len(self.components))


def complete_basis(components: Array, extra_columns: Array) -> Array:
    """Return (n, n) orthonormal columns: the (r, n) `components`, extended by `extra_columns`."""
    basis, _ = np.linalg.qr(np.hstack([components.T, extra_columns]))
    basis[:, : len(components)] = components.T
    return basis


def _normalize_signs(components: Array) -> Array:
    """Make each row's entry of maximum magnitude positive, since an SVD's signs are arbitrary."""
    column_indices = np.abs(components).argmax(axis=1)
    signs = np.sign(components[np.arange(len(components)), column_indices])
    return components * signs[:, None]
