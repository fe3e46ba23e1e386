"""The interface that defines a parameter vector, for a policy or for tuned node parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError

StepTransform = Callable[[Array], Array]
"""A linear map from (J, n) optimizer steps to (J, n) parameter changes."""


@dataclass(frozen=True, eq=False)
class Subspace:
    """The affine subspace `origin + basis @ coordinates` of the parameter space.

    Attributes:
        origin: (n,) the parameters at zero coordinates.
        basis: (n, k) the basis vectors, in the order in which the search adds them.
        rank: the number of basis vectors that are searched initially.
        sigma: the initial standard deviation of each coordinate.
    """

    origin: Array
    basis: Array
    rank: int
    sigma: float = 1.0


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """An optimizer's initial distribution, and the problem structure that it may exploit.

    Attributes:
        mean, sigma: (n,) the initial parameters and their standard deviations.
        bounds: (2, n) the lower and upper parameter bounds, or None if there are none.
        smooth_subspace: a subspace in which returns are smooth enough for a surrogate model.
        quantize: a function that rounds the discrete entries of (N, n) parameters.
        create_preconditioner: a function of (n,) parameters and the observation moments. It returns
            a transform after which all steps change the behavior about equally. The moments are the
            (3, inputs) count, sum and sum of squares of the observations, or are empty.
        find_blocks: a function of (n,) parameters. It returns the slices of the parameter vector
            that are searched separately, in order of priority.
    """

    mean: Array
    sigma: Array
    bounds: Array | None = None
    smooth_subspace: Subspace | None = None
    quantize: Callable[[Array], Array] | None = None
    create_preconditioner: Callable[[Array, Array], StepTransform] | None = None
    find_blocks: Callable[[Array], list[slice]] | None = None


class Parameterization(ABC):
    """An immutable description of n parameters. Subclasses are frozen dataclasses.

    Attributes:
        stored_kind: the name of the class in files and messages.
        stored_keys: the field name for each JSON key. The kind and the keys are part of the run
            format, so they do not change when a class or field is renamed.
    """

    stored_kind: ClassVar[str]
    stored_keys: ClassVar[Mapping[str, str]]

    @property
    @abstractmethod
    def parameter_count(self) -> int: ...

    @abstractmethod
    def get_search_space(self, rng: np.random.Generator) -> SearchSpace:
        """Return the search space. `rng` samples the initial parameters, if they are random."""

    def format_parameters(self, members: Array) -> list[str]:
        """Return lines of text that describe the (M, n) ensemble `members` to the user."""
        return []

    def format_result_files(self, members: Array) -> dict[str, str]:
        """Return the text of files that a run writes beside its controller, by file name."""
        return {}


@dataclass(frozen=True, eq=False)
class Solution[Kind: Parameterization]:
    """An ensemble of parameter vectors, together with their parameterization.

    Attributes:
        policy: the parameterization of `members`.
        members: (M, n) the ensemble. The controller's action is the mean of the members' actions.
    """

    policy: Kind
    members: Array

    def __post_init__(self) -> None:
        parameter_count = self.policy.parameter_count
        if self.members.shape[1:] != (parameter_count,) or not len(self.members):
            raise BpeError(
                f"the policy has {parameter_count} parameters, so members must have the shape "
                f"(M, {parameter_count}) with M >= 1, not {self.members.shape}"
            )
        if not np.isfinite(self.members).all():
            raise BpeError(
                "the controller's parameters are not finite: members has NaN or infinity"
            )

    @property
    def mean_parameters(self) -> Array:
        """(n,) the mean of `members`."""
        return self.members.mean(axis=0)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Solution):
            return NotImplemented
        return self.policy == other.policy and np.array_equal(self.members, other.members)
