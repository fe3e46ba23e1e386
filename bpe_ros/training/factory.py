"""Creates a run's optimizer: selects the initial solution, the subspace and the algorithm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import SearchSpace, Solution, Subspace
from bpe_ros.optimizers import EVOLUTION_STRATEGIES
from bpe_ros.optimizers.base import MarginFunction, Optimizer
from bpe_ros.optimizers.presampled_subspace import CandidateSampler, PresampledSubspaceOptimizer
from bpe_ros.optimizers.restart import RestartOptimizer
from bpe_ros.optimizers.restart_rules import RestartRule
from bpe_ros.optimizers.subspace import SubspaceOptimizer
from bpe_ros.policies.base import TrajectoryPolicy
from bpe_ros.policies.network import NetworkPolicy
from bpe_ros.settings import Settings
from bpe_ros.settings.optimizer import OptimizerSettings
from bpe_ros.storage.library import Library, get_context, load_library_file, normalize_contexts
from bpe_ros.tasks.margins import compute_limit_margins
from bpe_ros.training.algorithms import (
    BAYESIAN_ALGORITHM,
    BPE_ALGORITHM,
    SURROGATE_ALGORITHM,
    AlgorithmFactory,
    create_preconditioned_optimizer,
)
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, TrainingConfig
from bpe_ros.training.initializers import create_placeholder_solution, find_initial_solution
from bpe_ros.training.initializers.base import InitializerContext, InitialSolution
from bpe_ros.training.problem import Problem, has_smooth_subspace
from bpe_ros.training.random_streams import offset_seed

EVOLUTION_STRATEGY_SETTING_NAMES = (
    "weighting",
    "update",
    "population",
    "kl",
    "ess",
    "noise_scaling",
)
RESTART_SEED_STRIDE = 2**40  # the difference between the seeds of consecutive restarts
LAST_BLOCK_INDEX = -1


@dataclass(frozen=True, eq=False)
class TrainingSetup:
    """An optimizer, and the problem whose policy parameters it optimizes."""

    problem: Problem
    optimizer: Optimizer


@dataclass(frozen=True, eq=False)
class OptimizerFactory:
    """Creates the optimizers that `settings` select.

    Attributes:
        is_for_model: whether the optimizers run on a simulated model, instead of on the robot.
    """

    settings: Settings
    config: TrainingConfig = DEFAULT_TRAINING_CONFIG
    is_for_model: bool = False

    @property
    def seed(self) -> int:
        return self.settings.seed

    def with_seed(self, seed: int) -> Self:
        return replace(self, settings=self.settings.replace(seed=seed))

    def select_algorithm(self, problem: Problem) -> str:
        """Return the setting `algorithm`, or else the algorithm that suits `problem`."""
        settings = self.settings
        used_names = [name for name in EVOLUTION_STRATEGY_SETTING_NAMES if getattr(settings, name)]
        if settings.algorithm:
            if used_names and settings.algorithm not in EVOLUTION_STRATEGIES:
                raise BpeError(
                    f"{used_names[0]} is for bpe, ephe and gmds, "
                    f"not for algorithm:={settings.algorithm}"
                )
            return settings.algorithm
        if used_names:
            return BPE_ALGORITHM
        if settings.tune:
            return BAYESIAN_ALGORITHM
        if problem.has_initial_controller and settings.is_on_robot and not self.is_for_model:
            # In 30 episodes, Bayesian optimization improves more than BPE and fails less often.
            return BAYESIAN_ALGORITHM
        if settings.space == "smooth" and has_smooth_subspace(problem.policy):
            return SURROGATE_ALGORITHM
        return BPE_ALGORITHM

    def uses_surrogate(self, problem: Problem) -> bool:
        return self.select_algorithm(problem) == SURROGATE_ALGORITHM

    def compute_default_budget(self, problem: Problem) -> int:
        """Return the default of the setting `episodes` for a simulated run."""
        if self.settings.library and self.uses_surrogate(problem):
            library = load_library_file(self.settings.library)
            context = get_context(self.settings, library.setting_names)
            normalized_context = normalize_contexts(library.contexts, context).query
            if (
                np.abs(normalized_context).max(initial=0)
                <= self.config.budget.max_adaptation_context
            ):
                return self.config.budget.adaptation_budget
        return problem.task.default_budget

    def create_setup(
        self,
        problem: Problem,
        budget: int,
        *,
        warm_start: Solution[Any] | None = None,
        library: Library | None = None,
        is_model_based: bool = False,
    ) -> TrainingSetup:
        """Run the initializers, and return an optimizer for `budget` episodes from their result.

        Args:
            warm_start: the initial solution, which overrides the setting `init_from`.
            library: the motion library, which overrides the setting `library`.
            is_model_based: whether the result will be improved by `ModelBasedTrainer`.
        """
        self.select_algorithm(problem)  # reports conflicting settings before a slow initializer
        context = self.create_initializer_context(problem, library, is_model_based)
        initial_solution = find_initial_solution(context, warm_start)
        problem = problem.with_policy(initial_solution.solution.policy)
        return TrainingSetup(
            problem, self._create_initial_optimizer(problem, budget, initial_solution)
        )

    def create_placeholder_optimizer(self, problem: Problem, budget: int) -> Optimizer:
        """Return an optimizer of the type that `create_setup` creates, to restore a checkpoint.

        No episode is run, and the files of the settings `init_from` and `library` are not loaded.
        """
        initial_solution = create_placeholder_solution(self.create_initializer_context(problem))
        algorithm_factory = self._create_algorithm_factory(problem, budget)
        zeros = np.zeros(problem.policy.parameter_count)
        if self._select_subspace(initial_solution, algorithm_factory.search_space) is None:
            return self.create_full_optimizer(problem, budget, zeros, np.ones_like(zeros))
        subspace = Subspace(origin=zeros, basis=np.ones((len(zeros), 1)), rank=1)
        return self._create_subspace_optimizer(
            problem, algorithm_factory, subspace, initial_solution.sampler
        )

    def create_initializer_context(
        self, problem: Problem, library: Library | None = None, is_model_based: bool = False
    ) -> InitializerContext:
        """Return the initializers' input. See `create_setup` for the arguments."""
        return InitializerContext(
            problem=problem,
            settings=self.settings,
            config=self.config,
            library=library,
            is_model_based=is_model_based,
        )

    def create_full_optimizer(
        self, problem: Problem, budget: int, mean: Array, sigma: Array
    ) -> Optimizer:
        """Return an optimizer of all n parameters, from (n,) `mean` and `sigma`.

        BPE is wrapped in a `RestartOptimizer` if the policy's inputs are scaled by observation
        statistics, or if the policy has several blocks of parameters.
        """
        algorithm_factory = self._create_algorithm_factory(problem, budget)
        create_restart = partial(self._create_block_optimizer, problem, algorithm_factory)
        rules = self._list_restart_rules(problem, algorithm_factory, mean)
        if not rules:
            return create_restart(mean, sigma, restart_index=0, block_index=LAST_BLOCK_INDEX)
        return RestartOptimizer(
            mean,
            sigma,
            create_restart,
            rules,
            is_stochastic=problem.is_stochastic,
            config=self.config.optimizer.restart,
        )

    def _create_algorithm_factory(self, problem: Problem, budget: int) -> AlgorithmFactory:
        settings = self.settings
        config = self.config.optimizer
        if problem.is_planned and (self.is_for_model or not settings.is_on_robot):
            # With few repeats, a search would trade rare failures for a higher typical return.
            affordable_repeats = max(1, budget // config.planned_budget_per_repeat)
            repeats = settings.repeats or min(config.planned_repeats, affordable_repeats)
            settings = settings.replace(repeats=repeats)
            update_config = replace(config.adaptive_update, has_initial_expansion=False)
            config = replace(config, adaptive_update=update_config)
        return AlgorithmFactory(
            name=self.select_algorithm(problem),
            settings=settings.get_group(OptimizerSettings),
            search_space=problem.policy.get_search_space(np.random.default_rng(self.seed)),
            budget=budget,
            seed=self.seed,
            is_stochastic=problem.is_stochastic,
            is_on_robot=settings.is_on_robot,
            config=config,
        )

    def _create_initial_optimizer(
        self, problem: Problem, budget: int, initial_solution: InitialSolution
    ) -> Optimizer:
        settings = self.settings
        algorithm_factory = self._create_algorithm_factory(problem, budget)
        subspace = self._select_subspace(initial_solution, algorithm_factory.search_space)
        if subspace is None:
            if settings.rank:
                raise BpeError(
                    f"rank is {settings.rank}, but this run has neither a library nor a smooth "
                    "basis whose directions it could limit"
                )
            sigma = initial_solution.sigma_factor * algorithm_factory.search_space.sigma
            if settings.sigma:
                sigma = np.full_like(sigma, settings.sigma)
            return self.create_full_optimizer(problem, budget, initial_solution.parameters, sigma)
        basis = subspace.basis[:, : settings.rank]
        subspace = Subspace(
            origin=initial_solution.parameters,
            basis=basis,
            rank=basis.shape[1] if settings.rank else subspace.rank,
            sigma=settings.sigma or subspace.sigma,
        )
        return self._create_subspace_optimizer(
            problem, algorithm_factory, subspace, initial_solution.sampler
        )

    def _select_subspace(
        self, initial_solution: InitialSolution, space: SearchSpace
    ) -> Subspace | None:
        if initial_solution.subspace is not None:
            return initial_solution.subspace
        if self.settings.space == "smooth" and space.smooth_subspace is not None:
            return replace(space.smooth_subspace, sigma=initial_solution.sigma_factor)
        return None

    def _create_subspace_optimizer(
        self,
        problem: Problem,
        algorithm_factory: AlgorithmFactory,
        subspace: Subspace,
        sampler: CandidateSampler | None,
    ) -> Optimizer:
        # Bounds do not apply to the subspace's coordinates. A bounded policy clips its values.
        unbounded_space = replace(algorithm_factory.search_space, bounds=None, quantize=None)
        algorithm_factory = replace(algorithm_factory, search_space=unbounded_space)
        create_optimizer: Callable[..., Optimizer] = SubspaceOptimizer
        if sampler is not None:
            create_optimizer = partial(PresampledSubspaceOptimizer, sample_candidates=sampler)
        return create_optimizer(
            subspace.origin,
            subspace.basis,
            algorithm_factory.create_optimizer,
            subspace.rank,
            subspace.sigma,
            margins=_create_margin_function(problem),
            config=self.config.optimizer.subspace,
        )

    def _create_block_optimizer(
        self,
        problem: Problem,
        algorithm_factory: AlgorithmFactory,
        mean: Array,
        sigma: Array,
        restart_index: int,
        block_index: int,
    ) -> Optimizer:
        seed = offset_seed(algorithm_factory.seed, restart_index * RESTART_SEED_STRIDE)
        create_inner = replace(algorithm_factory, seed=seed).create_optimizer
        space = algorithm_factory.search_space
        if space.create_preconditioner is None:  # margins are a function of the raw parameters
            create_inner = partial(create_inner, margins=_create_margin_function(problem))
        blocks = self._find_blocks(problem, space, mean)
        block = blocks[block_index % len(blocks)]
        optimizer = create_preconditioned_optimizer(space, create_inner, mean, sigma, block)
        if problem.task.initial_observations.size:
            optimizer.record_observations(problem.task.initial_observations)
        return optimizer

    def _find_blocks(self, problem: Problem, space: SearchSpace, mean: Array) -> list[slice]:
        if space.find_blocks is None:
            return [slice(None)]
        policy = problem.policy
        if isinstance(policy, NetworkPolicy) and not self.config.optimizer.optimizes_direct_path:
            return [slice(policy.weight_count - policy.get_direct_matrix(mean).size)]
        return space.find_blocks(mean)

    def _list_restart_rules(
        self, problem: Problem, algorithm_factory: AlgorithmFactory, mean: Array
    ) -> list[RestartRule]:
        if algorithm_factory.name != BPE_ALGORITHM or self.settings.update not in (
            None,
            "adaptive",
        ):
            return []
        restart_config = self.config.optimizer.restart
        rules: list[RestartRule] = []
        if problem.task.initial_observations.size:
            rules += restart_config.small_sigma_rules
        if len(self._find_blocks(problem, algorithm_factory.search_space, mean)) > 1:
            rules += restart_config.block_switch_rules
        return rules


def _create_margin_function(problem: Problem) -> MarginFunction | None:
    """Return the limit margins of a planned trajectory, which need no episode, or else None."""
    if isinstance(problem.policy, TrajectoryPolicy):
        return partial(compute_limit_margins, problem.robot_task.robot, problem.policy)
    return None
