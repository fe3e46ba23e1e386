"""Optimization in a linear subspace, whose dimension doubles whenever progress stagnates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.base import MarginFunction, Optimizer, convert_returns_to_costs

InnerFactory = Callable[..., Optimizer]
"""Creates an optimizer from its mean and sigma, and the keyword `margins` if there are any."""


@dataclass(frozen=True)
class SubspaceConfig:
    """Hyperparameters of `SubspaceOptimizer` and `PresampledSubspaceOptimizer`.

    Attributes:
        stagnation_window: the number of iterations over which progress is measured.
        second_order_stagnation_window: the value of `stagnation_window` if the inner optimizer
            `is_second_order`.
        stagnation_fraction: the maximum improvement within the window that counts as stagnation, as
            a fraction of the total improvement at the current rank.
        rank_growth_factor: the factor on the rank at a stagnation.
        restart_sigma: the inner optimizer's initial sigma after the rank has increased.
        presampling_scales: the relative standard deviation in each presampling iteration.
    """

    stagnation_window: int = 40
    second_order_stagnation_window: int = 8
    stagnation_fraction: float = 0.03
    rank_growth_factor: int = 2
    restart_sigma: float = 0.1
    presampling_scales: tuple[float, ...] = (1.0, 0.6, 0.3)


DEFAULT_SUBSPACE_CONFIG = SubspaceConfig()


class SubspaceOptimizer(Optimizer):
    """Runs any optimizer on omega, in `theta = origin + basis @ omega` (eq. 18 of Murata et al.).

    Attributes:
        rank: the number of leading columns of `basis` that are optimized.
        inner_initial_mean, inner_initial_sigma: the arguments with which `inner` was created.
        initial_cost: the minimum cost in the first iteration at this rank.
        min_costs: the running minimum of the cost after each of the latest iterations.
    """

    state_keys = {
        **Optimizer.state_keys,
        "origin": "origin",
        "basis": "basis",
        "rank": "rank",
        "start": "inner_initial_mean",
        "width": "inner_initial_sigma",
        "first": "initial_cost",
        "records": "min_costs",
        "inner": "inner",
    }

    def __init__(
        self,
        origin: Array,
        basis: Array,
        create_inner: InnerFactory,
        rank: int | None = None,
        sigma: float = 1.0,
        *,
        margins: MarginFunction | None = None,
        config: SubspaceConfig = DEFAULT_SUBSPACE_CONFIG,
    ) -> None:
        """Create the inner optimizer, at omega = 0.

        Args:
            origin: (n,) the initial parameters.
            basis: (n, k) the search directions as columns, with the most useful first.
            create_inner: creates the optimizer of omega, again whenever the rank increases.
            rank: the initial rank. The default is k.
            sigma: the initial standard deviation of omega.
            margins: known constraints on theta. `create_inner` gets them as a function of omega.
        """
        self.config = config
        self.margins = margins
        self.basis = basis
        self.rank = rank if rank else basis.shape[1]
        self._create_inner = create_inner
        self._reset_inner(np.zeros(self.rank), sigma)
        super().__init__(origin, 1.0, self.inner.seed)  # `_copy_inner_state` overwrites sigma
        self.origin = self.mean
        self.initial_cost = 0.0
        self.min_costs = np.empty(0)
        self._select_directions()
        self._copy_inner_state()

    def restore(self, state: Mapping[str, Any], prefix: str = "") -> None:
        self._reset_inner(state[prefix + "start"], state[prefix + "width"])
        super().restore(state, prefix)
        self._select_directions()

    def get_ensemble(self) -> Array:
        return self._convert_to_parameters(self.inner.get_ensemble())

    def _propose_candidates(self, rng: np.random.Generator) -> Array:
        return self._convert_to_parameters(self.inner.ask())

    def _update_state(self, candidates: Array, returns: Array) -> None:
        self.inner.tell(returns)
        self.metrics = self.inner.metrics
        if self.rank < self.basis.shape[1]:
            self._record_costs(convert_returns_to_costs(returns))
            if self._is_stagnant():
                self._increase_rank()
        self._copy_inner_state()

    @property
    def _stagnation_window(self) -> int:
        if self.inner.is_second_order:
            return self.config.second_order_stagnation_window
        return self.config.stagnation_window

    def _record_costs(self, costs: Array) -> None:
        min_cost = float(np.append(self.min_costs, costs).min())
        if min_cost == np.inf:  # every candidate at this rank has failed
            return
        if not self.min_costs.size:
            self.initial_cost = min_cost
        self.min_costs = np.append(self.min_costs[-self._stagnation_window :], min_cost)

    def _is_stagnant(self) -> bool:
        if len(self.min_costs) <= self._stagnation_window:
            return False
        recent_improvement = self.min_costs[0] - self.min_costs[-1]
        total_improvement = self.initial_cost - self.min_costs[-1]
        return recent_improvement <= self.config.stagnation_fraction * total_improvement

    def _increase_rank(self) -> None:
        previous_inner = self.inner
        self.rank = min(self.config.rank_growth_factor * self.rank, self.basis.shape[1])
        padded_mean = np.pad(previous_inner.mean, (0, self.rank - previous_inner.mean.size))
        self._reset_inner(padded_mean, self.config.restart_sigma)
        self.inner.warm_start(previous_inner)
        self.min_costs = np.empty(0)
        self._select_directions()

    def _reset_inner(self, mean: Array, sigma: float) -> None:
        self.inner_initial_mean = mean
        self.inner_initial_sigma = sigma
        sigmas = np.full(len(mean), sigma)
        if self.margins is None:
            self.inner = self._create_inner(mean, sigmas)
        else:
            self.inner = self._create_inner(mean, sigmas, margins=self._compute_inner_margins)

    def _compute_inner_margins(self, omega: Array) -> Array:
        assert self.margins is not None
        return self.margins(self._convert_to_parameters(omega))

    def _select_directions(self) -> None:
        self._directions = self.basis[:, : self.rank].T.copy()
        self._squared_directions = self._directions**2

    def _copy_inner_state(self) -> None:
        self.mean = self._convert_to_parameters(self.inner.mean)
        self.sigma = np.sqrt(self.inner.sigma**2 @ self._squared_directions)
        self.repeats = self.inner.repeats

    def _convert_to_parameters(self, omega: Array) -> Array:
        return self.origin + omega @ self._directions
