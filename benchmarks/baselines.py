"""Other libraries' optimizers behind the `Optimizer` interface, so that one trainer runs them all.

Each baseline optimizes x in `mean + sigma * x`, so it starts from the same distribution as BPE.
"""

import math
from functools import cache
from typing import Any

import cma
import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.base import Optimizer


class PycmaOptimizer(Optimizer):
    """pycma's CMA-ES, with a full or a diagonal covariance. It starts at `sigma_factor * sigma`."""

    def __init__(
        self,
        mean: Array,
        sigma: Array,
        seed: int,
        *,
        is_diagonal: bool,
        population: int,
        repeats: int = 1,
        sigma_factor: float = 1.0,
    ) -> None:
        super().__init__(mean, sigma, seed, repeats=repeats)
        self._origin = self.mean
        options = {
            "popsize": population,
            "CMA_diagonal": is_diagonal,
            "seed": seed + 1,  # pycma treats 0 as a request for a random seed
            "verbose": -9,
        }
        self._strategy = cma.CMAEvolutionStrategy(np.zeros(len(mean)), sigma_factor, options)

    def _propose_candidates(self, rng: np.random.Generator) -> Array:
        self._points = self._strategy.ask()
        return self._origin + self.sigma * np.array(self._points)

    def _update_state(self, candidates: Array, returns: Array) -> None:
        self._strategy.tell(self._points, _compute_finite_costs(returns).tolist())
        self.mean = self._origin + self.sigma * self._strategy.mean


class EvosaxOptimizer(Optimizer):
    """evosax's PGPE with ClipUp, or its ARS with plain gradient steps.

    Args:
        algorithm: "pgpe" or "ars".
        learning_rate: the step size, in initial standard deviations (`sigma_factor * sigma`).
    """

    def __init__(
        self,
        mean: Array,
        sigma: Array,
        seed: int,
        *,
        algorithm: str,
        population: int,
        learning_rate: float,
        repeats: int = 1,
        sigma_factor: float = 1.0,
    ) -> None:
        import jax

        super().__init__(mean, sigma * sigma_factor, seed, repeats=repeats)
        self._origin = self.mean
        self._key = jax.random.key(seed)
        self._strategy = _create_evosax_strategy(algorithm, len(mean), population, learning_rate)
        self._hyperparameters = self._strategy.default_params
        initial_point = np.zeros(len(mean), np.float32)
        self._strategy_state = self._strategy.init(self._key, initial_point, self._hyperparameters)

    def _propose_candidates(self, rng: np.random.Generator) -> Array:
        import jax

        key = jax.random.fold_in(self._key, self.iteration)
        self._points, self._strategy_state = self._strategy.ask(
            key, self._strategy_state, self._hyperparameters
        )
        return self._origin + self.sigma * np.asarray(self._points)

    def _update_state(self, candidates: Array, returns: Array) -> None:
        costs = _compute_finite_costs(returns).astype(np.float32)
        self._strategy_state, _ = self._strategy.tell(
            self._key, self._points, costs, self._strategy_state, self._hyperparameters
        )
        self.mean = self._origin + self.sigma * np.asarray(self._strategy_state.mean)


def compute_default_cma_population(dimension: int) -> int:
    """Return pycma's default population size."""
    return 4 + int(3 * math.log(dimension))


@cache
def _create_evosax_strategy(
    algorithm: str, dimension: int, population: int, learning_rate: float
) -> Any:
    """Return a strategy that all seeds share, because JAX recompiles for each new instance."""
    import optax
    from evosax.algorithms import ARS, PGPE
    from evosax.core.optimizer import clipup

    solution = np.zeros(dimension, np.float32)
    if algorithm == "ars":
        return ARS(population, solution, optax.sgd(learning_rate))
    max_step_length = learning_rate * dimension**0.5  # ClipUp's rate is the length of a step
    optimizer = clipup(learning_rate=max_step_length / 2, max_velocity=max_step_length)
    return PGPE(population, solution, optimizer)


def _compute_finite_costs(returns: Array) -> Array:
    """Return (J,) costs. A failed candidate gets the maximum plus the range of finite costs."""
    costs = -returns.mean(axis=1)
    is_finite = np.isfinite(costs)
    if not is_finite.any():
        return np.zeros(len(costs))
    penalty = np.ptp(costs[is_finite])
    if penalty == 0:
        penalty = 1
    return np.where(is_finite, costs, costs[is_finite].max() + penalty)
