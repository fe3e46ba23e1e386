"""The Normal-Gamma distribution of a Gaussian's unknown mean and precision.

Equation numbers refer to Hoshino, "Bayesian Parameter-Based Exploration".
"""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array


@dataclass(frozen=True, eq=False)
class NormalGamma:
    """The distribution of eq. 5, elementwise. The defaults are the paper's uninformative prior.

    Attributes:
        mu: the location of the mean.
        kappa: the number of pseudo-observations of the mean.
        a, b: the shape and the rate of the precision's Gamma distribution.
    """

    mu: Array | float = 0.0
    kappa: float = 1e-6
    a: float = -0.5
    b: Array | float = 0.5e-7

    def compute_posterior(
        self, sample_count: float, sample_mean: Array | float, scatter: Array
    ) -> "NormalGamma":
        """Return the posterior after samples whose squared deviations sum to `scatter`."""
        kappa = self.kappa + sample_count
        prior_scatter = self.kappa * sample_count / kappa * (sample_mean - self.mu) ** 2
        return NormalGamma(
            mu=(self.kappa * self.mu + sample_count * sample_mean) / kappa,  # eq. 7
            kappa=kappa,
            a=self.a + sample_count / 2,
            b=self.b + (scatter + prior_scatter) / 2,
        )

    @property
    def variance_of_mean(self) -> Array:
        """The variance of the unknown mean (eq. 8), which is finite for a > 1."""
        return np.asarray(self.b / ((self.a - 1) * self.kappa))

    @property
    def predictive_scale(self) -> Array:
        """The scale of the Student-t predictive, which has 2a degrees of freedom (eq. 9)."""
        return np.sqrt(self.b * (self.kappa + 1) / (self.a * self.kappa))
