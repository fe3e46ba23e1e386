"""The interface of initializers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import Solution, Subspace
from bpe_ros.optimizers.presampled_subspace import CandidateSampler
from bpe_ros.settings import Settings
from bpe_ros.storage.library import Library
from bpe_ros.training.config import TrainingConfig
from bpe_ros.training.problem import Problem


@dataclass(frozen=True, eq=False, kw_only=True)
class InitializerContext:
    """The run that is being initialized.

    Attributes:
        library: the motion library, which overrides the setting `library`.
        is_model_based: whether the run learns on a robot by system identification.
    """

    problem: Problem
    settings: Settings
    config: TrainingConfig
    library: Library | None = None
    is_model_based: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class InitialSolution:
    """The initial parameters and search distribution of an optimizer.

    Attributes:
        solution: an ensemble of one member, whose policy replaces `Problem.policy`.
        sigma_factor: a factor on the policy's default standard deviations.
        subspace: the directions and sigma that override the policy's search space. Its origin is
            ignored in favor of `solution`.
        sampler: proposes distant candidates in the first iterations of a search in a subspace.
        is_warm_start: whether `solution` comes from earlier training or from a demonstration.
    """

    solution: Solution[Any]
    sigma_factor: float = 1.0
    subspace: Subspace | None = None
    sampler: CandidateSampler | None = None
    is_warm_start: bool = False

    @classmethod
    def from_warm_start(cls, solution: Solution[Any], config: TrainingConfig) -> Self:
        """Start at the mean of a known good `solution`, with a reduced sigma."""
        members = solution.mean_parameters[None]  # an ensemble of one
        return cls(
            solution=Solution(solution.policy, members),
            sigma_factor=config.optimizer.warm_start_sigma_factor,
            is_warm_start=True,
        )

    @property
    def parameters(self) -> Array:
        """(n,) the parameters of the only member of `solution`."""
        return self.solution.members[0]

    def with_parameters(self, parameters: Array, sigma_factor: float) -> Self:
        """Return a copy that starts at other (n,) `parameters` of the same policy."""
        solution = Solution(self.solution.policy, members=parameters[None])
        return replace(self, solution=solution, sigma_factor=sigma_factor)


class Initializer(ABC):
    """A strategy for selecting the initial solution. Its constructor must need no arguments.

    In each method, `current` is the result of the preceding initializers.
    """

    @abstractmethod
    def is_applicable(self, context: InitializerContext, current: InitialSolution) -> bool: ...

    @abstractmethod
    def find_initial_solution(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        """Return a refinement of `current`, or raise `BpeError`."""

    def create_placeholder(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        """Replace `find_initial_solution` when a run is resumed, without loading or simulating.

        The checkpoint restores all numeric state. An override is needed only to set `subspace`,
        `sampler` or `is_warm_start`, which determine the type of the optimizer.
        """
        return current
