"""Optimization in coordinates in which all directions change a policy's actions about equally."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import StepTransform
from bpe_ros.optimizers.base import Optimizer


class PreconditionedOptimizer(Optimizer):
    """Runs any optimizer on a block of the steps in `parameters = offset + precondition(steps)`.

    Attributes:
        initial_mean: (n,) the parameters at which the preconditioner is computed.
        offset: (n,) the parameters at a step of 0.
        observation_moments: (3, inputs) the sums of the observations' powers 0, 1 and 2. It is
            empty until `record_observations`.
    """

    state_keys = {
        **Optimizer.state_keys,
        "origin": "initial_mean",
        "offset": "offset",
        "moments": "observation_moments",
        "inner": "inner",
    }

    def __init__(
        self,
        mean: Array,
        create_preconditioner: Callable[[Array, Array], StepTransform],
        inner: Optimizer,
        block: slice = slice(None),
    ) -> None:
        """Wrap `inner`.

        Args:
            mean: (n,) the initial parameters.
            create_preconditioner: returns the step transform for (n,) parameters and
                `observation_moments`.
            inner: an optimizer of the steps in `block`, whose initial mean is 0.
            block: the slice of the steps that is optimized. The other steps are 0.
        """
        super().__init__(mean, 1.0, inner.seed)  # `_copy_inner_state` overwrites sigma
        self.initial_mean = self.mean
        self.offset = self.mean
        self.observation_moments = np.empty(0)
        self.inner = inner
        self._block = block
        self._create_preconditioner = create_preconditioner
        self._update_preconditioner()
        self._copy_inner_state()

    def restore(self, state: Mapping[str, Any], prefix: str = "") -> None:
        super().restore(state, prefix)
        self._update_preconditioner()

    def get_ensemble(self) -> Array:
        return self._convert_to_parameters(self.inner.get_ensemble())

    def record_observations(self, observations: Array) -> None:
        """Adapt the preconditioner to (N, inputs) `observations`, without changing `mean`."""
        moments = np.array([observations**power for power in range(3)]).sum(axis=1)
        if self.observation_moments.size:
            moments = moments + self.observation_moments
        self.observation_moments = moments
        self._update_preconditioner()
        self._pending_candidates = None
        self.offset = self.offset + self.mean - self._compute_mean()

    def _propose_candidates(self, rng: np.random.Generator) -> Array:
        return self._convert_to_parameters(self.inner.ask())

    def _update_state(self, candidates: Array, returns: Array) -> None:
        self.inner.tell(returns)
        self._copy_inner_state()

    def _update_preconditioner(self) -> None:
        self._precondition_steps = self._create_preconditioner(
            self.initial_mean, self.observation_moments
        )

    def _copy_inner_state(self) -> None:
        self.mean = self._compute_mean()
        self.sigma = np.zeros_like(self.mean)
        self.sigma[self._block] = self.inner.sigma
        self.repeats = self.inner.repeats
        self.metrics = self.inner.metrics

    def _compute_mean(self) -> Array:
        return self._convert_to_parameters(self.inner.mean[None])[0]  # a batch of one

    def _convert_to_parameters(self, block_steps: Array) -> Array:
        steps = np.zeros((len(block_steps), self.mean.size))
        steps[:, self._block] = block_steps
        return self.offset + self._precondition_steps(steps)
