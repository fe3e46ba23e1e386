"""The optimizer that combines any weighting with any update rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bpe_ros.core.arrays import Array, require_integer
from bpe_ros.core.errors import BpeError
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.optimizers.box_transform import BoxTransform
from bpe_ros.optimizers.normalized_returns import NormalizedReturns
from bpe_ros.optimizers.updates import UpdateRule
from bpe_ros.optimizers.weightings import (
    Weighting,
    compute_effective_sample_size,
    compute_kl_divergence,
)

ENSEMBLE_SEED_SUFFIX = (0, 2)  # gives a random stream that no iteration uses


@dataclass(frozen=True)
class EvolutionStrategyConfig:
    """Hyperparameters of `EvolutionStrategy`.

    Attributes:
        min_relative_sigma, max_relative_sigma: the bounds on sigma divided by the initial sigma.
        backtracking_fraction: the fraction of the distance to the initial center by which the
            center moves if all episodes fail.
        ensemble_size: the number of members, in mirrored pairs, if the update rule has an ensemble.
    """

    min_relative_sigma: float = 1e-30
    max_relative_sigma: float = 1e12
    backtracking_fraction: float = 0.2
    ensemble_size: int = 8


class EvolutionStrategy(Optimizer):
    """Samples candidates, weights them by their returns, and updates the search distribution.

    A subclass defines the default population, weighting and update rule.

    Attributes:
        center: (n,) the mean of the search distribution, before the box transform.
        average_center: (n,) the moving average of `center`. Its box transform is `mean`.
        initial_center, initial_sigma: (n,) the mean and standard deviations of the initial search
            distribution.
    """

    state_keys = {
        **Optimizer.state_keys,
        "origin": "initial_center",
        "unit": "initial_sigma",
        "centre": "center",
        "average": "average_center",
        "weighting": "weighting",
        "update": "update",
    }
    default_population: ClassVar[int]
    default_weighting: ClassVar[type[Weighting]]
    default_update: ClassVar[type[UpdateRule]]

    def __init__(
        self,
        mean: ArrayLike,
        sigma: ArrayLike,
        seed: int = 0,
        *,
        bounds: ArrayLike | None = None,
        population: int | None = None,
        repeats: int = 1,
        weighting: Weighting | None = None,
        update: UpdateRule | None = None,
        noise_scaling: bool = False,
        config: EvolutionStrategyConfig = EvolutionStrategyConfig(),
    ) -> None:
        """Create the initial search distribution.

        Args:
            mean: (n,) the initial parameters.
            sigma: the initial standard deviation, a scalar or (n,).
            seed: the seed of all random samples.
            bounds: (lower, upper), each a scalar or (n,). Samples are mapped into them.
            population: J, the number of candidates in an iteration.
            repeats: K, the number of episodes for each candidate. `update` may change it.
            weighting, update: the objects that override the defaults. They have state, so they
                cannot be shared between optimizers.
            noise_scaling: whether `sigma` is divided by the square root of n (eq. 16 of Murata et
                al.).
        """
        super().__init__(mean, sigma, seed, bounds=bounds, repeats=repeats)
        if population is None:
            population = self.default_population
        if weighting is None:
            weighting = self.default_weighting()
        if update is None:
            update = self.default_update()
        self.population = require_integer(population, "population", 2)
        if not isinstance(weighting, Weighting) or not isinstance(update, UpdateRule):
            raise BpeError("weighting and update must be objects of bpe_ros.optimizers, not names")
        self.config = config
        self.weighting = weighting
        self.update = update
        update.initialize_state(self.population, self.mean.size)
        self._base_repeats = self.repeats
        self.repeats = update.get_repeats(self._base_repeats)
        self._require_min_repeats(self.repeats)
        if noise_scaling:
            self.sigma = self.sigma / np.sqrt(self.mean.size)
        self.initial_sigma = self.sigma.copy()
        self._box_transform = BoxTransform(self.bounds, self.initial_sigma)
        self.initial_center = self._box_transform.map_from_box(self.mean)
        self.center = self.initial_center
        self.average_center = self.initial_center

    def restore(self, state: Mapping[str, Any], prefix: str = "") -> None:
        super().restore(state, prefix)
        self._box_transform = BoxTransform(self.bounds, self.initial_sigma)

    def get_ensemble(self) -> Array:
        """Return a fixed sample around `mean`. Before the first `tell` it is `mean` alone."""
        if not self.update.has_ensemble or self.iteration == 0:
            return super().get_ensemble()
        rng = np.random.default_rng([self.seed, *ENSEMBLE_SEED_SUFFIX])
        z = rng.standard_normal((self.config.ensemble_size // 2, self.mean.size))
        members = self.mean + self.sigma * np.concatenate([z, -z])
        return members.clip(*self.bounds)

    def _require_min_repeats(self, repeats: int) -> None:
        min_repeats = self.weighting.min_repeats
        if repeats < min_repeats:
            raise BpeError(
                f"{type(self.weighting).__name__} needs repeats of {min_repeats} or more, "
                f"not {repeats}"
            )

    def _propose_candidates(self, rng: np.random.Generator) -> Array:
        self._perturbations = self.update.sample_perturbations(rng, self.population, self.mean.size)
        return self._box_transform.map_to_box(self.center + self.sigma * self._perturbations)

    def _update_state(self, candidates: Array, returns: Array) -> None:
        self._require_min_repeats(returns.shape[1])
        normalized_returns = NormalizedReturns(returns)
        surprisal = self.update.compute_surprisal(self._perturbations)
        weighting_result = self.weighting.compute_weights(normalized_returns, surprisal)
        weights = weighting_result.weights
        distribution_update = self.update.update_distribution(
            self._perturbations, weights, self.sigma / self.initial_sigma, normalized_returns
        )
        self._move_center(distribution_update.step, normalized_returns)
        self.sigma = self.initial_sigma * distribution_update.relative_sigma.clip(
            self.config.min_relative_sigma, self.config.max_relative_sigma
        )
        self.repeats = self.update.get_repeats(self._base_repeats)
        self.metrics = {
            "entropy": float(np.log(self.sigma).mean()) + self.update.compute_entropy(),
            "ess": float(compute_effective_sample_size(weights)),
            "kl": float(compute_kl_divergence(weights)),
            # The inverse temperature is converted from normalized returns to raw returns.
            "beta": weighting_result.beta / 2 / normalized_returns.half_scale,
        }

    def _move_center(self, step: Array, returns: NormalizedReturns) -> None:
        """Move the center by `step`, in units of sigma, and update its average and `mean`."""
        center = self.center + self.sigma * step
        if returns.has_only_failures and self.update.needs_backtracking:
            center = center + self.config.backtracking_fraction * (self.initial_center - center)
        window = self.update.averaging_window
        decay = window / (1 + window)
        self.center = center
        self.average_center = center + decay * (self.average_center - center)
        self.mean = self._box_transform.map_to_box(self.average_center).copy()
