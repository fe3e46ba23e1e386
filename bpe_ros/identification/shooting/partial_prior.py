"""A prior of which only some parameters are fitted."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.robot.prior import DynamicsPrior


@dataclass(frozen=True, eq=False)
class PartialPrior:
    """The interface of `prior` for its free parameters. The others keep their prior distribution.

    Attributes:
        is_free: (n,) whether a parameter of `prior` is fitted. The delay must be free.
    """

    prior: DynamicsPrior
    is_free: Mask

    @property
    def parameter_count(self) -> int:
        return int(self.is_free.sum())

    @property
    def lower_bounds(self) -> Array:
        return self.prior.lower_bounds[self.is_free]

    @property
    def upper_bounds(self) -> Array:
        return self.prior.upper_bounds[self.is_free]

    def compute_dynamics(self, parameters: Array) -> DynamicsParameters:
        """Return the dynamics of (..., free) `parameters`."""
        return self.prior.compute_dynamics(self._expand_parameters(parameters))

    def create_posterior(self, mean: Array, covariance_root: Array) -> DynamicsPosterior:
        """Return the posterior of a Gaussian over the free parameters."""
        full_root = np.eye(len(self.is_free))
        full_root[np.ix_(self.is_free, self.is_free)] = covariance_root
        return self.prior.create_posterior(self._expand_parameters(mean), full_root)

    def _expand_parameters(self, parameters: Array) -> Array:
        all_parameters = np.zeros((*parameters.shape[:-1], len(self.is_free)))
        all_parameters[..., self.is_free] = parameters
        return all_parameters
