"""Creates one optimization algorithm from the optimizer settings."""

from dataclasses import dataclass, replace

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import SearchSpace
from bpe_ros.optimizers import EVOLUTION_STRATEGIES, UPDATE_RULES, WEIGHTINGS
from bpe_ros.optimizers.adaptive_update import AdaptiveUpdate
from bpe_ros.optimizers.base import MarginFunction, Optimizer
from bpe_ros.optimizers.bayes_weighting import BayesWeighting
from bpe_ros.optimizers.evolution_strategy import EvolutionStrategy
from bpe_ros.optimizers.preconditioned import PreconditionedOptimizer
from bpe_ros.optimizers.subspace import InnerFactory
from bpe_ros.optimizers.updates import UpdateRule
from bpe_ros.optimizers.weightings import Weighting
from bpe_ros.settings.optimizer import OptimizerSettings
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, OptimizerFactoryConfig

# Values of the setting `algorithm`.
BPE_ALGORITHM = "bpe"
SURROGATE_ALGORITHM = "surrogate"
BAYESIAN_ALGORITHM = "cautious"


@dataclass(frozen=True, eq=False, kw_only=True)
class AlgorithmFactory:
    """Creates optimizers of one algorithm, sized for a budget.

    Attributes:
        name: a value of the setting `algorithm`.
        search_space: the source of the parameters' bounds and quantization.
        is_stochastic: whether one candidate's return varies between episodes.
        is_on_robot: whether episodes run on hardware, which disables the initial expansion of
            sigma.
    """

    name: str
    settings: OptimizerSettings
    search_space: SearchSpace
    budget: int
    seed: int
    is_stochastic: bool
    is_on_robot: bool = False
    config: OptimizerFactoryConfig = DEFAULT_TRAINING_CONFIG.optimizer

    def create_optimizer(
        self, mean: Array, sigma: Array, margins: MarginFunction | None = None
    ) -> Optimizer:
        """Return an optimizer that starts at (n,) `mean` and `sigma`.

        Only the surrogate optimizer uses the known constraint `margins`.
        """
        bounds = self.search_space.bounds
        repeats = self.settings.repeats or 1
        if self.name == SURROGATE_ALGORITHM:
            from bpe_ros.optimizers.surrogate import Surrogate

            return Surrogate(
                mean, sigma, self.seed, bounds=bounds, repeats=repeats, margins=margins
            )
        if self.name == BAYESIAN_ALGORITHM:
            from bpe_ros.optimizers.trust_region_bayesian import TrustRegionBayesianOptimizer

            quantize = self.search_space.quantize
            return TrustRegionBayesianOptimizer(
                mean, sigma, self.seed, bounds=bounds, repeats=repeats, quantize=quantize
            )
        return self._create_evolution_strategy(EVOLUTION_STRATEGIES[self.name], mean, sigma)

    def _create_evolution_strategy(
        self, strategy_class: type[EvolutionStrategy], mean: Array, sigma: Array
    ) -> EvolutionStrategy:
        settings = self.settings
        config = self.config
        weighting = self._create_weighting(strategy_class)
        update = self._create_update_rule(strategy_class, weighting)
        default_repeats = config.stochastic_repeats if self.is_stochastic else 1
        repeats = settings.repeats or max(default_repeats, weighting.min_repeats)
        # Samples are mirrored, so the population is a number of pairs.
        episodes_per_pair = 2 * config.min_iteration_count * update.get_repeats(repeats)
        pair_count = max(1, self.budget // episodes_per_pair)
        population = settings.population or min(strategy_class.default_population, 2 * pair_count)
        if population * len(mean) > config.max_population_value_count:
            raise BpeError(
                f"population x parameters ({population} x {len(mean)}) must be at most "
                f"{config.max_population_value_count:,}"
            )
        return strategy_class(
            mean,
            sigma,
            self.seed,
            bounds=self.search_space.bounds,
            population=population,
            repeats=repeats,
            weighting=weighting,
            update=update,
            noise_scaling=settings.noise_scaling,
        )

    def _create_weighting(self, strategy_class: type[EvolutionStrategy]) -> Weighting:
        weighting_class = strategy_class.default_weighting
        if self.settings.weighting:
            weighting_class = WEIGHTINGS[self.settings.weighting]
        if weighting_class is BayesWeighting:
            weighting: Weighting = BayesWeighting(self.config.bayes_weighting)
        else:
            weighting = weighting_class()
        return weighting.with_limits(kl=self.settings.kl, ess=self.settings.ess)

    def _create_update_rule(
        self, strategy_class: type[EvolutionStrategy], weighting: Weighting
    ) -> UpdateRule:
        update_class = strategy_class.default_update
        if self.settings.update:
            update_class = UPDATE_RULES[self.settings.update]
        if update_class is not AdaptiveUpdate:
            return update_class()
        update_config = self.config.adaptive_update
        if self.is_on_robot:
            update_config = replace(update_config, has_initial_expansion=False)
        if not self.is_stochastic or self.settings.repeats:
            update_config = replace(update_config, has_adaptive_repeats=False)
        elif weighting.min_repeats == 1:
            warmup_count = self.config.warmup_iteration_count
            update_config = replace(update_config, warmup_iteration_count=warmup_count)
        return AdaptiveUpdate(update_config)


def create_preconditioned_optimizer(
    search_space: SearchSpace,
    create_inner: InnerFactory,
    mean: Array,
    sigma: Array,
    block: slice = slice(None),
) -> Optimizer:
    """Return an optimizer of `block` in preconditioned coordinates, if `search_space` has any.

    Without a preconditioner, return `create_inner(mean, sigma)`, which optimizes all n parameters.
    """
    if search_space.create_preconditioner is None:
        return create_inner(mean, sigma)
    zero_step = 0 * mean[block]
    inner = create_inner(zero_step, sigma[block])
    return PreconditionedOptimizer(mean, search_space.create_preconditioner, inner, block)
