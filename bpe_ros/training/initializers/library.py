"""Starts from a library's prediction for the task, and searches its principal components first."""

from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution, Subspace
from bpe_ros.optimizers.pca import Pca, complete_basis
from bpe_ros.optimizers.regression import fit_polynomial
from bpe_ros.policies.base import Policy
from bpe_ros.storage.library import Library, get_context, load_library_file, normalize_contexts
from bpe_ros.storage.traits import compute_traits, require_matching_traits
from bpe_ros.training.initializers.base import Initializer, InitializerContext, InitialSolution


@dataclass(frozen=True)
class LibraryInitializerConfig:
    """Hyperparameters of `LibraryInitializer`.

    Attributes:
        max_initial_rank: the maximum number of principal components that are searched at first,
            unless the context has more dimensions. Further components are added at stagnation.
        max_extrapolation: the maximum magnitude of the normalized context at which the regression
            is evaluated. The library's contexts are normalized to [-1, 1].
        fallback_rank_divisor: the basis size is divided by this value to get the initial rank, if
            all of the library's solutions are equal.
    """

    max_initial_rank: int = 6
    max_extrapolation: float = 2.0
    fallback_rank_divisor: int = 10


@dataclass(frozen=True)
class LibraryInitializer(Initializer):
    """After a warm start, the library supplies only the directions of the search."""

    config: LibraryInitializerConfig = LibraryInitializerConfig()

    def is_applicable(self, context: InitializerContext, current: InitialSolution) -> bool:
        has_library = context.library is not None or context.settings.library is not None
        return has_library and not context.settings.tune

    def find_initial_solution(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        if context.settings.space == "full":
            raise BpeError("space:=full searches every weight, so it cannot be used with a library")
        policy = current.solution.policy
        library = context.library
        if library is None:
            library, policy = _load_library(context, policy)
        subspace = self._compute_subspace(context, policy, library.without_failures())
        if current.is_warm_start:
            return replace(current, subspace=subspace)
        solution = Solution(policy, members=subspace.origin[None])
        return InitialSolution(solution=solution, subspace=subspace, is_warm_start=True)

    def create_placeholder(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        basis = np.ones((len(current.parameters), 1))
        subspace = Subspace(origin=current.parameters, basis=basis, rank=1)
        return replace(current, subspace=subspace, is_warm_start=True)

    def _compute_subspace(
        self, context: InitializerContext, policy: Policy, library: Library
    ) -> Subspace:
        """Return a subspace spanned by the whitened principal components and their complement."""
        config = self.config
        min_sigma = context.config.optimizer.warm_start_sigma_factor
        policy_basis = policy.compute_basis()
        direction_count = policy_basis.shape[1]
        coordinates = policy.project_onto_basis(library.solutions - library.solutions[0])
        task_context = get_context(context.settings, library.setting_names)
        normalized = normalize_contexts(library.contexts, task_context)
        query = np.clip(normalized.query, -config.max_extrapolation, config.max_extrapolation)
        regression = fit_polynomial(normalized.contexts, coordinates, query)
        origin = regression.weights @ library.solutions
        pca = Pca.from_rows(coordinates)
        rank = max(min(pca.rank, config.max_initial_rank), len(query))
        rank = min(rank, len(pca.components))
        if rank == 0:  # all solutions are equal
            rank = direction_count // config.fallback_rank_divisor + 1
            return Subspace(origin=origin, basis=policy_basis, rank=rank, sigma=min_sigma)
        scales = pca.standard_deviations[np.minimum(np.arange(direction_count), rank - 1)]
        components = complete_basis(pca.components, np.eye(direction_count))
        return Subspace(
            origin=origin,
            basis=policy_basis @ (components * scales),
            rank=rank,
            sigma=max(min_sigma, regression.unexplained_fraction),
        )


def validate_library_policy(policy: Policy) -> None:
    """Raise `BpeError` if a library of `policy` would need too much memory."""
    if policy.parameter_count > policy.max_library_parameter_count:
        raise BpeError(
            f"a library supports policies of up to {policy.max_library_parameter_count} "
            f"parameters, not {policy.parameter_count}"
        )


def _load_library(context: InitializerContext, local_policy: Policy) -> tuple[Library, Policy]:
    """Load the setting `library`, and return it converted to this task, with its policy."""
    path = context.settings.library
    assert path is not None
    library = load_library_file(path)
    source = f"the library {path}"
    task = context.problem.task
    required_keys = task.get_traits() | local_policy.get_traits()
    stored_traits = {key: value for key, value in library.traits.items() if key in required_keys}
    require_matching_traits(stored_traits, compute_traits(task, local_policy), source)
    validate_library_policy(local_policy)
    stored_policy = library.reconstruct_policy(local_policy)
    stored_count = library.solutions.shape[1]
    if stored_count != stored_policy.parameter_count:
        raise BpeError(
            f"{source} has {stored_count} parameters, not {stored_policy.parameter_count}"
        )
    adopted_solution = local_policy.adopt_solution(Solution(stored_policy, library.solutions))
    return replace(library, solutions=adopted_solution.members), adopted_solution.policy
