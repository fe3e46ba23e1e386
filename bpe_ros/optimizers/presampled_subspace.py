"""Subspace optimization whose origin is selected by a global random search."""

from collections.abc import Callable

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.base import MarginFunction, convert_returns_to_costs
from bpe_ros.optimizers.subspace import (
    DEFAULT_SUBSPACE_CONFIG,
    InnerFactory,
    SubspaceConfig,
    SubspaceOptimizer,
)

CandidateSampler = Callable[[Array, float, np.random.Generator], Array]
"""Samples (J, n) candidates around (n,) parameters, with a relative standard deviation."""


class PresampledSubspaceOptimizer(SubspaceOptimizer):
    """A subspace optimizer whose first iterations move `origin` to the best sampled candidate."""

    def __init__(
        self,
        origin: Array,
        basis: Array,
        create_inner: InnerFactory,
        rank: int | None = None,
        sigma: float = 1.0,
        *,
        sample_candidates: CandidateSampler,
        margins: MarginFunction | None = None,
        config: SubspaceConfig = DEFAULT_SUBSPACE_CONFIG,
    ) -> None:
        """`sample_candidates` is called once for each of `config.presampling_scales`."""
        super().__init__(origin, basis, create_inner, rank, sigma, margins=margins, config=config)
        self._sample_candidates = sample_candidates

    @property
    def is_presampling(self) -> bool:
        """Whether the next candidates come from `sample_candidates`."""
        return self.iteration < len(self.config.presampling_scales)

    def _propose_candidates(self, rng: np.random.Generator) -> Array:
        if not self.is_presampling:
            return super()._propose_candidates(rng)
        scale = self.config.presampling_scales[self.iteration]
        return self._sample_candidates(self.origin, scale, rng)

    def _update_state(self, candidates: Array, returns: Array) -> None:
        if self.is_presampling:
            self.origin = candidates[convert_returns_to_costs(returns).argmin()]
            self._copy_inner_state()
        else:
            super()._update_state(candidates, returns)
