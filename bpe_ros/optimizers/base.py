"""The interface of every optimizer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bpe_ros.core.arrays import Array, require_integer, to_float_array
from bpe_ros.core.checkpointable import Checkpointable
from bpe_ros.core.errors import BpeError

STANDARD_NORMAL_ENTROPY = float(np.log(2 * np.pi * np.e) / 2)

MarginFunction = Callable[[Array], Array]
"""Maps (N, n) points to (N,) constraint margins, which are smooth, and negative if infeasible."""


class Optimizer(Checkpointable, ABC):
    """Maximizes a noisy return over n parameters, from the returns alone.

    Attributes:
        mean: (n,) the best estimate of the optimum.
        sigma: (n,) the current standard deviation of the candidates.
        bounds: (2, n) the lower and upper bounds, which every candidate satisfies.
        is_bounded: whether any bound is finite.
        iteration: the number of calls of `tell` so far.
        repeats: K, the number of episodes requested for each candidate of the next `ask`.
        metrics: the diagnostics of the last `tell`: `entropy` and, for an evolution strategy, the
            weights' effective sample size `ess`, Kullback-Leibler divergence `kl` and inverse
            temperature `beta`.
        is_second_order: whether the optimizer uses a quadratic model, and so converges in few
            iterations.
    """

    state_keys: ClassVar[Mapping[str, str]] = {
        "iteration": "iteration",
        "mean": "mean",
        "sigma": "sigma",
        "repeats": "repeats",
    }
    is_second_order: ClassVar[bool] = False

    def __init__(
        self,
        mean: ArrayLike,
        sigma: ArrayLike,
        seed: int = 0,
        *,
        bounds: ArrayLike | None = None,
        repeats: int = 1,
    ) -> None:
        """Validate the arguments common to all optimizers.

        Args:
            mean: (n,) the initial parameters.
            sigma: the initial standard deviation, a scalar or (n,).
            seed: the seed of all random samples.
            bounds: (lower, upper), each a scalar or (n,).
            repeats: the number of episodes to request for each candidate.
        """
        self.mean = _validate_mean(mean)
        self.sigma = _validate_sigma(sigma, self.mean)
        self.bounds = _validate_bounds(bounds, self.mean)
        self.is_bounded = bool(np.isfinite(self.bounds).any())
        self.seed = require_integer(seed, "seed", 0)
        self.repeats = require_integer(repeats, "repeats", 1)
        self.iteration = 0
        self.metrics: dict[str, float] = {}
        self._pending_candidates: Array | None = None

    def ask(self) -> Array:
        """Return the (J, n) candidates to evaluate. They stay the same until `tell`."""
        if self._pending_candidates is None:
            rng = np.random.default_rng([self.seed, self.iteration])
            candidates = self._propose_candidates(rng)
            if self.is_bounded:
                candidates = candidates.clip(*self.bounds)
            self._pending_candidates = candidates
        return self._pending_candidates.copy()

    def tell(self, returns: ArrayLike) -> None:
        """Update from the (J, K) or (J,) `returns` of the candidates. Higher is better.

        A return that is not finite marks a failed episode, and counts against its candidate.
        """
        candidates = self._pending_candidates
        if candidates is None:
            raise BpeError("call ask() before tell()")
        return_array = to_float_array(returns, "returns")
        if (
            return_array.ndim not in (1, 2)
            or len(return_array) != len(candidates)
            or not return_array.size
        ):
            raise BpeError(
                f"expected returns for {len(candidates)} candidates, got shape {return_array.shape}"
            )
        self._update_state(candidates, return_array.reshape(len(return_array), -1))
        self._pending_candidates = None
        self.iteration += 1

    def restore(self, state: Mapping[str, Any], prefix: str = "") -> None:
        try:
            super().restore(state, prefix)
        except (KeyError, TypeError) as error:
            raise BpeError(
                f"cannot restore a {type(self).__name__}: state has a missing or invalid key: "
                f"{error}"
            ) from None
        self._pending_candidates = None

    def get_ensemble(self) -> Array:
        """Return the (M, n) ensemble members. The controller's action is their mean action."""
        return self.mean[None].copy()  # an ensemble of one

    def record_observations(self, observations: Array) -> None:
        """Record (N, inputs) policy inputs. Only a preconditioner depends on them."""

    def warm_start(self, previous: "Optimizer") -> None:
        """Reuse the data of `previous`, if possible. It optimized a prefix of the parameters."""

    @abstractmethod
    def _propose_candidates(self, rng: np.random.Generator) -> Array:
        """Return (J, n) candidates. `state()` must not change, so that a resumed run is exact."""

    @abstractmethod
    def _update_state(self, candidates: Array, returns: Array) -> None:
        """Update the state and `metrics` from (J, n) `candidates` and their (J, K) `returns`."""


def convert_returns_to_costs(returns: Array) -> Array:
    """Return (J,) costs for (J, K) `returns`. A cost is infinite if one of its episodes failed.

    A cost is a quarter of the negated mean return, so that differences of costs cannot overflow.
    """
    episode_costs = returns / (-4 * returns.shape[1])
    return np.where(np.isfinite(returns), episode_costs, np.inf).sum(axis=1)


def _validate_mean(mean: ArrayLike) -> Array:
    mean_array = to_float_array(mean, "mean")
    if mean_array.ndim != 1 or not mean_array.size or not np.isfinite(mean_array).all():
        raise BpeError(f"mean must be a nonempty vector of finite numbers, not {mean_array}")
    return mean_array


def _validate_sigma(sigma: ArrayLike, mean: Array) -> Array:
    sigma_array = to_float_array(sigma, "sigma")
    if sigma_array.shape not in ((), mean.shape):
        raise BpeError(
            f"sigma must be a scalar, or a vector of length {mean.size} like mean, "
            f"not of shape {sigma_array.shape}"
        )
    if not (np.isfinite(sigma_array) & (sigma_array > 0)).all():
        raise BpeError(f"sigma must be positive and finite, not {sigma_array}")
    return sigma_array + np.zeros_like(mean)  # broadcasts a scalar to (n,)


def _validate_bounds(bounds: Any, mean: Array) -> Array:
    if bounds is None:
        bounds = (-np.inf, np.inf)
    try:
        lower, upper = bounds
        lower = np.broadcast_to(to_float_array(lower, "bounds"), mean.shape)
        upper = np.broadcast_to(to_float_array(upper, "bounds"), mean.shape)
    except (TypeError, ValueError):
        raise BpeError(
            f"bounds must be (lower, upper), each a scalar or a vector of length {mean.size}"
        ) from None
    if not ((lower <= mean) & (mean <= upper) & (lower < upper)).all():
        raise BpeError("bounds must satisfy lower <= mean <= upper and lower < upper")
    return np.array([lower, upper])
