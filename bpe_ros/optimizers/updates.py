"""Update rules: an evolution strategy's search distribution, and how weights change it.

Equation numbers refer to Hoshino, "Bayesian Parameter-Based Exploration", unless noted.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.checkpointable import Checkpointable
from bpe_ros.optimizers.base import STANDARD_NORMAL_ENTROPY
from bpe_ros.optimizers.normal_gamma import NormalGamma
from bpe_ros.optimizers.normalized_returns import NormalizedReturns

GAUSSIAN_DEGREES_OF_FREEDOM = 1e6  # makes a Student-t distribution practically Gaussian


@dataclass(frozen=True, eq=False)
class DistributionUpdate:
    """The output of an update rule.

    Attributes:
        step: (n,) the displacement of the center, in units of the current sigma.
        relative_sigma: (n,) the next sigma over the initial sigma.
    """

    step: Array
    relative_sigma: Array


class UpdateRule(Checkpointable, ABC):
    """A search distribution, whose candidates are `center + sigma * perturbations`.

    Attributes:
        has_ensemble: whether the controller is a sample of the distribution, and not its mean.
        needs_backtracking: whether the center moves toward the initial one if all episodes fail.
        averaging_window: the number of iterations over which the center is averaged.
    """

    has_ensemble: ClassVar[bool] = True
    needs_backtracking: ClassVar[bool] = False
    averaging_window = 0.0

    def initialize_state(self, population: int, dimension: int) -> None:
        """Prepare for iterations of `population` candidates with `dimension` parameters."""

    def sample_perturbations(
        self, rng: np.random.Generator, population: int, dimension: int
    ) -> Array:
        """Return the (population, dimension) perturbations of the next candidates."""
        return rng.standard_normal((population, dimension))

    def get_repeats(self, base_repeats: int) -> int:
        """Return the number of episodes for each of the next candidates."""
        return base_repeats

    def compute_surprisal(self, perturbations: Array) -> Array:
        """Return the (J,) values of -log p(perturbation) / n, up to a constant."""
        return np.einsum("jn,jn->j", perturbations, perturbations) / (2 * perturbations.shape[1])

    def compute_entropy(self) -> float:
        """Return the entropy of one coordinate of a perturbation."""
        return STANDARD_NORMAL_ENTROPY

    @abstractmethod
    def update_distribution(
        self,
        perturbations: Array,
        weights: Array,
        relative_sigma: Array,
        returns: NormalizedReturns,
    ) -> DistributionUpdate:
        """Return the next center and sigma, and update any other state of the distribution.

        Args:
            perturbations: (J, n) the last result of `sample_perturbations`.
            weights: (J,) the recombination weights, with a sum of 1.
            relative_sigma: (n,) the current sigma over the initial sigma.
            returns: the normalized returns of the candidates.
        """


class FixedSigmaUpdate(UpdateRule):
    """The step of G-MDS (eq. 11 of Murata et al.): to the weighted mean, with a constant sigma."""

    has_ensemble = False

    def update_distribution(
        self,
        perturbations: Array,
        weights: Array,
        relative_sigma: Array,
        returns: NormalizedReturns,
    ) -> DistributionUpdate:
        return DistributionUpdate(step=weights @ perturbations, relative_sigma=relative_sigma)


@dataclass(frozen=True)
class LikelihoodUpdateConfig:
    """Hyperparameters of `LikelihoodUpdate`.

    Attributes:
        min_relative_variance: the variance that is added in each update, as a fraction of the
            initial variance.
    """

    min_relative_variance: float = 1e-6


class LikelihoodUpdate(UpdateRule):
    """The step of EPHE: to the Gaussian of maximum weighted likelihood (eq. 4)."""

    def __init__(self, config: LikelihoodUpdateConfig = LikelihoodUpdateConfig()) -> None:
        self.config = config

    def update_distribution(
        self,
        perturbations: Array,
        weights: Array,
        relative_sigma: Array,
        returns: NormalizedReturns,
    ) -> DistributionUpdate:
        step = weights @ perturbations
        variance = relative_sigma**2 * (weights @ (perturbations - step) ** 2)
        return DistributionUpdate(
            step=step, relative_sigma=np.sqrt(variance + self.config.min_relative_variance)
        )


class StudentUpdate(UpdateRule):
    """The paper's step: to the Student-t predictive of the weighted candidates (eq. 9)."""

    state_keys = {"freedom": "degrees_of_freedom"}

    def __init__(self) -> None:
        self.degrees_of_freedom = GAUSSIAN_DEGREES_OF_FREEDOM

    def sample_perturbations(
        self, rng: np.random.Generator, population: int, dimension: int
    ) -> Array:
        return rng.standard_t(self.degrees_of_freedom, (population, dimension))

    def compute_surprisal(self, perturbations: Array) -> Array:
        nu = self.degrees_of_freedom
        return (nu + 1) / 2 * np.log1p(perturbations**2 / nu).mean(axis=1)

    def compute_entropy(self) -> float:
        from scipy.special import betaln, digamma

        half_nu = self.degrees_of_freedom / 2
        tail_term = (half_nu + 0.5) * (digamma(half_nu + 0.5) - digamma(half_nu))
        return float(tail_term + np.log(self.degrees_of_freedom) / 2 + betaln(half_nu, 0.5))

    def update_distribution(
        self,
        perturbations: Array,
        weights: Array,
        relative_sigma: Array,
        returns: NormalizedReturns,
    ) -> DistributionUpdate:
        population = len(perturbations)
        step = weights @ perturbations
        scatter = population * relative_sigma**2 * (weights @ (perturbations - step) ** 2)
        posterior = NormalGamma().compute_posterior(population, relative_sigma * step, scatter)
        self.degrees_of_freedom = 2 * posterior.a
        return DistributionUpdate(
            step=posterior.mu / relative_sigma, relative_sigma=posterior.predictive_scale
        )
