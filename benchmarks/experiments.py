"""Shared code of the learning benchmarks: training with any optimizer, and seed statistics."""

import argparse
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.settings import Settings
from bpe_ros.training.algorithms import create_preconditioned_optimizer
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, TrainingConfig
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.initializers import create_untrained_solution
from bpe_ros.training.initializers.feasible import FeasibleInitializer
from bpe_ros.training.problem import Problem, create_problem
from bpe_ros.training.trainer import Trainer

UNLIMITED_BUDGET = 10**9
BOOTSTRAP_SAMPLE_COUNT = 10_000

BaselineFactory = Callable[..., Optimizer]
"""Creates an optimizer from (n,) `mean` and `sigma`, and the keyword argument `seed`."""


def train_controllers(
    settings: Settings,
    baseline: BaselineFactory | None,
    episode_counts: Iterable[int],
    config: TrainingConfig = DEFAULT_TRAINING_CONFIG,
) -> Iterator[Array]:
    """Yield the (M, n) ensemble that a run from scratch has after each of `episode_counts`.

    Args:
        baseline: the factory of a baseline optimizer, or None for the default of bpe_ros.
        episode_counts: the episode counts at which to yield, in ascending order.
    """
    problem = create_problem(settings, config=config)
    optimizer = _create_optimizer(problem, OptimizerFactory(settings, config), baseline)
    trainer = Trainer(problem, optimizer, UNLIMITED_BUDGET, settings.seed, config=config)
    with create_evaluator(problem, settings) as evaluator:
        metrics_rows = trainer.run_iterations(evaluator, tolerate_failures=True)
        used_episode_count = 0.0
        for episode_count in episode_counts:
            while used_episode_count <= episode_count:
                members = optimizer.get_ensemble()
                used_episode_count = next(metrics_rows)["episodes"]
            yield members


def _create_optimizer(
    problem: Problem, factory: OptimizerFactory, baseline: BaselineFactory | None
) -> Optimizer:
    """Return the default optimizer of bpe_ros, or else an instance of `baseline`.

    A baseline gets the same initial distribution, preconditioner and first parameter block. No
    method gets the swing-up initializer, whose episodes would not be counted.
    """
    context = factory.create_initializer_context(problem)
    initial_solution = create_untrained_solution(context)
    initializer = FeasibleInitializer()
    if initializer.is_applicable(context, initial_solution):
        initial_solution = initializer.find_initial_solution(context, initial_solution)
    space = problem.policy.get_search_space(np.random.default_rng(factory.seed))
    mean = initial_solution.parameters
    sigma = initial_solution.sigma_factor * space.sigma
    if baseline is None:
        return factory.create_full_optimizer(problem, UNLIMITED_BUDGET, mean, sigma)
    block = slice(None)
    if space.find_blocks is not None:
        block = space.find_blocks(mean)[0]
    create_inner_optimizer = partial(baseline, seed=factory.seed)
    optimizer = create_preconditioned_optimizer(space, create_inner_optimizer, mean, sigma, block)
    if problem.task.initial_observations.size:
        optimizer.record_observations(problem.task.initial_observations)
    return optimizer


def format_median(measurements: Array, decimal_count: int = 0) -> str:
    """Return the median and its 95% bootstrap interval. Infinity is shown as "never"."""

    def format_value(value: float) -> str:
        return f"{value:,.{decimal_count}f}" if math.isfinite(value) else "never"

    samples = np.random.default_rng(0).choice(
        measurements, (BOOTSTRAP_SAMPLE_COUNT, len(measurements))
    )
    lower, upper = np.quantile(np.median(samples, axis=1), [0.025, 0.975], method="nearest")
    return (
        f"{format_value(np.median(measurements))} ({format_value(lower)} to {format_value(upper)})"
    )


def format_median_with_failures(measurements: Array, decimal_count: int = 0) -> str:
    """Return `format_median`, and the number of runs that never reached their target."""
    text = format_median(measurements, decimal_count)
    failure_count = np.isposinf(measurements).sum()
    if failure_count:
        text += f", {failure_count} never"
    return text


def create_parser(description: str | None, default_seed_count: int) -> argparse.ArgumentParser:
    """Return a parser of the options `--seeds`, `--first-seed` and `--workers`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=default_seed_count, help="the number of seeds")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    return parser
