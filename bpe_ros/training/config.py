"""Hyperparameters of training, which `TrainingConfig` collects."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bpe_ros.optimizers.adaptive_update import AdaptiveUpdateConfig
from bpe_ros.optimizers.bayes_weighting import BayesWeightingConfig
from bpe_ros.optimizers.restart_rules import RestartConfig
from bpe_ros.optimizers.subspace import SubspaceConfig
from bpe_ros.policies.network import NetworkConfig
from bpe_ros.training.tracking.config import IterativeLearningConfig

if TYPE_CHECKING:
    from bpe_ros.training.initializers.base import Initializer


@dataclass(frozen=True)
class BudgetConfig:
    """The default episode budgets, and their division between search and evaluation.

    Attributes:
        evaluation_fraction: the maximum fraction of the episodes so far that evaluate the
            controller.
        evaluation_episode_count: the number of episodes in one evaluation, if returns are
            stochastic.
        final_budget_divisor: the budget is divided by this value to get each controller's episode
            count in the final comparison.
        max_final_episode_count, min_final_episode_count: the bounds on each controller's episode
            count in the final comparison.
        min_final_budget_divisor: `min_final_episode_count` is limited to the budget divided by this
            value.
        observed_candidate_count: the number of candidates that are run again to collect
            observations.
        observation_period: the number of iterations between two collections of observations.
        robot_budget: the default number of episodes on a robot.
        adaptation_budget: the default number of episodes of the surrogate optimizer, for a task
            within a library's range.
        max_adaptation_context: the maximum magnitude of a normalized context for which
            `adaptation_budget` applies. The library's contexts are normalized to [-1, 1].
    """

    evaluation_fraction: float = 0.03
    evaluation_episode_count: int = 16
    final_budget_divisor: int = 30
    max_final_episode_count: int = 200
    min_final_episode_count: int = 3
    min_final_budget_divisor: int = 5
    observed_candidate_count: int = 2
    observation_period: int = 4
    robot_budget: int = 30
    adaptation_budget: int = 60
    max_adaptation_context: float = 1.2


@dataclass(frozen=True)
class ComparisonConfig:
    """Statistical thresholds for comparing a candidate with the incumbent controller.

    Attributes:
        confidence: the confidence level of the one-sided t-test on paired returns.
        outlier_sigmas: the gain must remain significant after one more episode that is worse by
            this many standard deviations.
        predicted_gain_z_score: the number of standard errors that are subtracted from a predicted
            gain.
        min_gain_fraction: the minimum relevant predicted gain, as a fraction of the return scale.
        noise_sigmas: the number of predicted standard deviations within which a measured loss is
            attributed to noise.
        tolerance_sigmas, tolerance_fraction: a measured return contradicts a prediction if it is
            lower by `tolerance_sigmas` standard deviations plus `tolerance_fraction` of the return
            scale.
    """

    confidence: float = 0.975
    outlier_sigmas: float = 2.0
    predicted_gain_z_score: float = 2.0
    min_gain_fraction: float = 0.02
    noise_sigmas: float = 2.0
    tolerance_sigmas: float = 3.0
    tolerance_fraction: float = 0.1


@dataclass(frozen=True)
class TrainerConfig:
    """Hyperparameters of `Trainer` and `ModelBasedTrainer`.

    Attributes:
        has_stratified_conditions: whether a task may use stratified sampling for its initial
            states.
        max_failed_iteration_count: the number of consecutive iterations without a finite return
            that end the run.
        backtracking_fractions: the fractions of the distance from the incumbent to the optimizer's
            result that are tried in order, if the result violates a limit.
        max_rejection_count: the number of consecutive robot episodes without a new incumbent, after
            which training continues model-free.
    """

    has_stratified_conditions: bool = True
    max_failed_iteration_count: int = 10
    backtracking_fractions: tuple[float, ...] = (0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
    max_rejection_count: int = 4


@dataclass(frozen=True)
class OptimizerFactoryConfig:
    """Hyperparameters for sizing and combining optimizers.

    Attributes:
        warm_start_sigma_factor: the factor on sigma when starting from a known good solution.
        min_iteration_count: the minimum number of iterations, to reach which a small budget gets a
            smaller population.
        stochastic_repeats: the default number of episodes for each candidate, if returns are
            stochastic.
        warmup_iteration_count: the number of initial iterations with one episode for each
            candidate, if returns are stochastic.
        planned_repeats: the default number of episodes for each candidate of a planned policy, if
            the budget has `planned_budget_per_repeat` episodes for each of them.
        max_population_value_count: the maximum of the population times the number of parameters.
        optimizes_direct_path: whether a network's direct path is searched, or only its layers.
    """

    warm_start_sigma_factor: float = 0.3
    min_iteration_count: int = 6
    stochastic_repeats: int = 2
    warmup_iteration_count: int = 80
    planned_repeats: int = 12
    planned_budget_per_repeat: int = 100
    max_population_value_count: int = 50_000_000
    optimizes_direct_path: bool = True
    bayes_weighting: BayesWeightingConfig = field(default_factory=BayesWeightingConfig)
    adaptive_update: AdaptiveUpdateConfig = field(default_factory=AdaptiveUpdateConfig)
    restart: RestartConfig = field(default_factory=RestartConfig)
    subspace: SubspaceConfig = field(default_factory=SubspaceConfig)


@dataclass(frozen=True)
class ModelSearchConfig:
    """Hyperparameters of system identification, and of policy search in the fitted model.

    Attributes:
        initial_sigma_scale: the factor on the prior's standard deviations that gives the
            distribution of the dynamics before the first episode.
        max_recording_count: the maximum number of latest recordings that are fitted.
        max_joint_step_count: the maximum number of physics steps times joints in one search.
        min_budget: the lower bound on the episode limit that `max_joint_step_count` implies.
        max_budget: the upper bound on the episodes of one search.
        contact_cost_factor: the cost of a physics step with contact, relative to a step without.
        contact_sample_count: the number of posterior samples, if the scene needs contact physics.
        conditions_per_sample: the number of episodes on each posterior sample that score a
            solution.
        snapshot_count: the number of intermediate results of a search that are scored.
        interpolation_fractions: the fractions of the distance from a search's initial to its final
            parameters at which solutions are also scored.
        failure_penalty_factor: the penalty of a swing-up that fails only under the training
            conditions, as a multiple of the maximum balance penalty.
        max_swing_up_search_count: the maximum number of searches for a reliable swing-up.
        max_reliable_shortfall: the maximum mean `compute_shortfall` of a reliable swing-up.
    """

    initial_sigma_scale: float = 0.4
    max_recording_count: int = 8
    max_joint_step_count: int = 400_000_000
    min_budget: int = 200
    max_budget: int = 10**9
    contact_cost_factor: int = 300
    contact_sample_count: int = 6
    conditions_per_sample: int = 2
    snapshot_count: int = 12
    interpolation_fractions: tuple[float, ...] = (1.0, 0.95, 0.9, 0.8, 0.65, 0.5, 0.25, 0.1, 0.0)
    failure_penalty_factor: float = 2.0
    max_swing_up_search_count: int = 3
    max_reliable_shortfall: float = 0.1


@dataclass(frozen=True)
class TrainingConfig:
    """All hyperparameters of a run. They are not stored in the run directory.

    Attributes:
        planned_model_search: replaces `model_search` for a policy that `is_planned`.
        network: the configuration of a network policy, or None for the default.
        initializers: the instances that override the registered initializers, by name.
        success_episode_count: the number of simulated episodes that measure a success rate, if
            episodes are stochastic.
        max_missed_deadline_count: the number of consecutive robot episodes with a missed control
            deadline that end the run.
        checkpoint_period_s: the minimum time between checkpoints of a simulated run. A resumed run
            recomputes the later iterations exactly.
    """

    budget: BudgetConfig = field(default_factory=BudgetConfig)
    comparison: ComparisonConfig = field(default_factory=ComparisonConfig)
    trainer: TrainerConfig = field(default_factory=TrainerConfig)
    optimizer: OptimizerFactoryConfig = field(default_factory=OptimizerFactoryConfig)
    model_search: ModelSearchConfig = field(default_factory=ModelSearchConfig)
    planned_model_search: ModelSearchConfig = ModelSearchConfig(
        max_joint_step_count=2_000_000,
        max_budget=800,
        conditions_per_sample=1,
        snapshot_count=0,
        interpolation_fractions=(1.0,),
        max_swing_up_search_count=1,
    )
    tracking: IterativeLearningConfig = field(default_factory=IterativeLearningConfig)
    network: NetworkConfig | None = None
    initializers: Mapping[str, "Initializer"] = field(default_factory=dict)
    success_episode_count: int = 40
    max_missed_deadline_count: int = 3
    checkpoint_period_s: float = 1.0


DEFAULT_TRAINING_CONFIG = TrainingConfig()
