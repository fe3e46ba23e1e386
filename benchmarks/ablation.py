"""The contribution of each component of the default optimizer, measured by disabling it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.experiments import create_parser, format_median_with_failures
from benchmarks.pendulum import measure_final_return
from benchmarks.suite import (
    ROSENBROCK,
    ROTATED_ELLIPSOID,
    count_function_evaluations,
    create_bpe,
    run_task,
)
from benchmarks.tables import print_header, print_row
from bpe_ros.optimizers.adaptive_update import AdaptiveUpdateConfig
from bpe_ros.optimizers.bayes_weighting import BayesWeightingConfig
from bpe_ros.optimizers.covariance import CovarianceConfig
from bpe_ros.optimizers.restart_rules import RestartConfig
from bpe_ros.policies.conditioning import ConditioningConfig
from bpe_ros.policies.network import NetworkConfig
from bpe_ros.settings import Settings
from bpe_ros.simulation.pool import WorkerPool, create_pool
from bpe_ros.training.config import (
    DEFAULT_TRAINING_CONFIG,
    OptimizerFactoryConfig,
    TrainerConfig,
    TrainingConfig,
)

FUNCTION_DIMENSION = 10
PENDULUM_RETURN_BUDGET = 100_000


@dataclass(frozen=True)
class Metric:
    """A quantity that `measure_run` returns for a `TrainingConfig` and a seed."""

    name: str
    measure_run: Callable[[TrainingConfig, int], float]
    seed_count: int
    decimal_count: int = 0


@dataclass(frozen=True)
class Ablation:
    """The `config` that disables a component, and the `metrics` that should show the effect."""

    component_name: str
    config: TrainingConfig
    metrics: tuple[Metric, ...]


def count_task_episodes(task_name: str, config: TrainingConfig, seed: int) -> float:
    return run_task(task_name, None, seed, config).episodes_to_threshold


def count_evaluations(function_name: str, config: TrainingConfig, seed: int) -> float:
    create_optimizer = partial(create_bpe, config=config)
    return count_function_evaluations(function_name, FUNCTION_DIMENSION, create_optimizer, seed)


def measure_pendulum_return(config: TrainingConfig, seed: int) -> float:
    return measure_final_return(seed, PENDULUM_RETURN_BUDGET, config=config)


def configure_optimizer(**field_overrides: Any) -> TrainingConfig:
    """Return the default configuration, with `field_overrides` for `OptimizerFactoryConfig`."""
    return TrainingConfig(optimizer=OptimizerFactoryConfig(**field_overrides))


PENDULUM_EPISODES = Metric("pendulum", partial(count_task_episodes, "pendulum"), seed_count=60)
PENDULUM_RETURN = Metric(
    f"pendulum's return at {PENDULUM_RETURN_BUDGET:,}",
    measure_pendulum_return,
    seed_count=10,
    decimal_count=1,
)
CART_POLE_EPISODES = Metric("cart-pole", partial(count_task_episodes, "cart-pole"), seed_count=20)
DOUBLE_PENDULUM_EPISODES = Metric(
    "double pendulum", partial(count_task_episodes, "InvertedDoublePendulum-v5"), seed_count=5
)
REACHER_EPISODES = Metric("Reacher", partial(count_task_episodes, "Reacher-v5"), seed_count=9)
ROSENBROCK_EVALUATIONS = Metric(
    f"Rosenbrock, {FUNCTION_DIMENSION}-D", partial(count_evaluations, ROSENBROCK), seed_count=9
)
ELLIPSOID_EVALUATIONS = Metric(
    f"ellipsoid, {FUNCTION_DIMENSION}-D",
    partial(count_evaluations, ROTATED_ELLIPSOID),
    seed_count=9,
)

ABLATIONS = (
    Ablation(
        "whitening",
        TrainingConfig(
            network=NetworkConfig(conditioning=ConditioningConfig(damping_fraction=1e9))
        ),
        metrics=(PENDULUM_EPISODES, CART_POLE_EPISODES),
    ),
    Ablation(
        "stratified initial states",
        TrainingConfig(trainer=TrainerConfig(has_stratified_conditions=False)),
        metrics=(PENDULUM_EPISODES,),
    ),
    Ablation(
        "the warm-up",
        configure_optimizer(warmup_iteration_count=0),
        metrics=(PENDULUM_EPISODES,),
    ),
    Ablation(
        "the smoothing of beta",
        configure_optimizer(bayes_weighting=BayesWeightingConfig(smoothing_factor=1)),
        metrics=(PENDULUM_EPISODES, PENDULUM_RETURN),
    ),
    Ablation(
        "rank-based weights",
        configure_optimizer(bayes_weighting=BayesWeightingConfig(rank_weight_fraction=0)),
        metrics=(CART_POLE_EPISODES, ELLIPSOID_EVALUATIONS),
    ),
    Ablation(
        "annealing",
        configure_optimizer(adaptive_update=AdaptiveUpdateConfig(annealing_rate=0)),
        metrics=(PENDULUM_EPISODES, PENDULUM_RETURN),
    ),
    Ablation(
        "the running average",
        configure_optimizer(adaptive_update=AdaptiveUpdateConfig(averaging_window=0)),
        metrics=(PENDULUM_EPISODES, PENDULUM_RETURN),
    ),
    Ablation(
        "correlations",
        configure_optimizer(
            adaptive_update=AdaptiveUpdateConfig(covariance=CovarianceConfig(max_dimension=0))
        ),
        metrics=(ROSENBROCK_EVALUATIONS,),
    ),
    Ablation(
        "the direct path",
        configure_optimizer(optimizes_direct_path=False),
        metrics=(DOUBLE_PENDULUM_EPISODES,),
    ),
    Ablation(
        "the restart with a small sigma",
        configure_optimizer(restart=RestartConfig(small_sigma_rules=())),
        metrics=(REACHER_EPISODES,),
    ),
)


def summarize_metric(pool: WorkerPool, metric: Metric, config: TrainingConfig, seeds: range) -> str:
    measurements = list(pool.map(partial(metric.measure_run, config), seeds))
    return format_median_with_failures(np.array(measurements, float), metric.decimal_count)


def main() -> None:
    # With no seed count, each metric uses its default.
    arguments = create_parser(__doc__, default_seed_count=0).parse_args()
    print_header("component", "metric", "with", "without")
    default_summaries: dict[str, str] = {}
    with create_pool(Settings(workers=arguments.workers)) as pool:
        for ablation in ABLATIONS:
            for metric in ablation.metrics:
                seed_count = arguments.seeds or metric.seed_count
                seeds = range(arguments.first_seed, arguments.first_seed + seed_count)
                if metric.name not in default_summaries:
                    default_summaries[metric.name] = summarize_metric(
                        pool, metric, DEFAULT_TRAINING_CONFIG, seeds
                    )
                print_row(
                    ablation.component_name,
                    metric.name,
                    default_summaries[metric.name],
                    summarize_metric(pool, metric, ablation.config, seeds),
                )


if __name__ == "__main__":
    main()
