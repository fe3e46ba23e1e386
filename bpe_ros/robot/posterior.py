"""A distribution over the dynamics parameters of a robot."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.robot.dynamics import DynamicsParameters

# The prefixes of the keys in `model.npz`. They are part of the run format.
STORED_MODE_PREFIX = "best"
STORED_SAMPLES_PREFIX = "draws"


@dataclass(frozen=True, eq=False)
class DynamicsPosterior:
    """The mode of a posterior over dynamics parameters, and samples from that posterior.

    Attributes:
        mode: the most likely parameters.
        samples: a batch of parameters, with a leading axis on `inertial` and on every field that
            varies.
    """

    mode: DynamicsParameters
    samples: DynamicsParameters

    @property
    def sample_count(self) -> int:
        return len(self.samples.inertial)

    def select_samples(self, indices: Indices) -> DynamicsParameters:
        """Return the batch of samples at (K,) `indices`, modulo the sample count."""
        return self.samples.select_batch(indices % self.sample_count)

    def map_dynamics(self, function: Callable[[DynamicsParameters], DynamicsParameters]) -> Self:
        """Return the posterior with `function` applied to the mode and to the samples."""
        return type(self)(mode=function(self.mode), samples=function(self.samples))

    def to_stored_arrays(self) -> dict[str, Array]:
        """Return the arrays under their keys in `model.npz`."""
        mode_arrays = self.mode.to_stored_arrays(STORED_MODE_PREFIX)
        return mode_arrays | self.samples.to_stored_arrays(STORED_SAMPLES_PREFIX)

    @classmethod
    def from_stored_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """The inverse of `to_stored_arrays`. Raises `KeyError` if an array is missing."""
        return cls(
            mode=DynamicsParameters.from_stored_arrays(arrays, STORED_MODE_PREFIX),
            samples=DynamicsParameters.from_stored_arrays(arrays, STORED_SAMPLES_PREFIX),
        )
