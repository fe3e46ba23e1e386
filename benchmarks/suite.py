"""The default settings on ten tasks and four functions, compared with tuned baselines."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import rosen

from benchmarks.baselines import EvosaxOptimizer, PycmaOptimizer, compute_default_cma_population
from benchmarks.experiments import (
    BaselineFactory,
    create_parser,
    format_median,
    format_median_with_failures,
    train_controllers,
)
from benchmarks.paths import EXAMPLES_DIRECTORY
from benchmarks.pendulum import create_evaluation_conditions
from benchmarks.tables import print_header, print_row
from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.optimizers.adaptive_update import AdaptiveUpdate
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.optimizers.bayes_weighting import BayesWeighting
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.simulation.pool import WorkerPool, create_pool
from bpe_ros.tasks.base import Task
from bpe_ros.tasks.pendulum import PendulumTask
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, TrainingConfig
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.problem import create_problem

# A return must stay above the threshold until the episode count has grown by this factor.
CONFIRMATION_EPISODE_RATIO = 1.5
# The episode counts at which the controller is evaluated, 12% apart.
EVALUATION_SCHEDULE = np.unique(np.geomspace(16, 1e5, 80).astype(int)).tolist()
FIRST_EVALUATION_SEED = 10_000

ROSENBROCK = "Rosenbrock"
ROTATED_ELLIPSOID = "rotated ellipsoid"
FUNCTION_DIMENSIONS = (10, 30)
FUNCTION_TARGET_COST = 1e-6
FUNCTION_BUDGET_PER_SQUARED_DIMENSION = 200


@dataclass(frozen=True, kw_only=True)
class SuiteTask:
    """A task, and the return that solves it.

    Attributes:
        threshold: the mean return at which the task is solved.
        evaluation_episode_count: the number of episodes in an evaluation on a Gymnasium task.
        report_episode_count: the episode count at which the return of bpe_ros is reported too.
    """

    settings: dict[str, Any]
    threshold: float
    budget: int
    seed_count: int
    baseline: BaselineFactory
    evaluation_episode_count: int = 10
    report_episode_count: int | None = None


@dataclass(frozen=True)
class TaskResult:
    """The result of one run.

    Attributes:
        episodes_to_threshold: the number of episodes until the return reached the threshold and
            stayed above it, or infinity.
        reported_return: the mean return at the task's `report_episode_count`, or NaN.
    """

    episodes_to_threshold: float
    reported_return: float


def configure_ars(**options: float) -> BaselineFactory:
    return partial(EvosaxOptimizer, algorithm="ars", **options)


def load_example_values(relative_path: str) -> dict[str, Any]:
    settings = load_settings(EXAMPLES_DIRECTORY / relative_path, {"backend": "fast"})
    return settings.get_explicit_values()


# The optimizer's constants were selected on these tasks.
DEVELOPMENT_TASKS = {
    "pendulum": SuiteTask(
        settings={"backend": "fast"},
        threshold=-160,
        budget=20_000,
        seed_count=20,
        baseline=configure_ars(population=8, sigma_factor=0.3, learning_rate=0.1, repeats=4),
    ),
    "Reacher-v5": SuiteTask(
        settings={"task": "Reacher-v5"},
        threshold=-7.5,
        budget=8000,
        seed_count=9,
        baseline=configure_ars(population=8, sigma_factor=0.1, learning_rate=0.1, repeats=2),
        evaluation_episode_count=100,
    ),
    "Swimmer-v5": SuiteTask(
        settings={"task": "Swimmer-v5"},
        threshold=330,
        budget=800,
        seed_count=9,
        baseline=configure_ars(population=8, sigma_factor=0.3, learning_rate=0.45),
        evaluation_episode_count=3,
    ),
    "InvertedDoublePendulum-v5": SuiteTask(
        settings={"task": "InvertedDoublePendulum-v5"},
        threshold=9000,
        budget=4000,
        seed_count=7,
        baseline=configure_ars(population=8, sigma_factor=0.3, learning_rate=0.2),
    ),
    "Hopper-v5": SuiteTask(
        settings={"task": "Hopper-v5"},
        threshold=2000,
        budget=3000,
        seed_count=5,
        baseline=configure_ars(population=32, sigma_factor=1.0, learning_rate=0.9),
        report_episode_count=3000,
    ),
}
HELD_OUT_TASKS = {
    "cart-pole": SuiteTask(
        settings=load_example_values("cartpole/cartpole.yaml"),
        threshold=-10,
        budget=8000,
        seed_count=20,
        baseline=configure_ars(population=8, sigma_factor=0.3, learning_rate=0.2),
    ),
    "Panda gains": SuiteTask(
        settings=load_example_values("panda/gains.yaml"),
        threshold=-62,
        budget=2500,
        seed_count=10,
        baseline=partial(PycmaOptimizer, is_diagonal=True, population=8, sigma_factor=1.6),
    ),
    "InvertedPendulum-v5": SuiteTask(
        settings={"task": "InvertedPendulum-v5"},
        threshold=950,
        budget=600,
        seed_count=9,
        baseline=configure_ars(population=8, sigma_factor=0.3, learning_rate=0.45),
        evaluation_episode_count=5,
    ),
    "MountainCarContinuous-v0": SuiteTask(
        settings={"task": "MountainCarContinuous-v0"},
        threshold=95,
        budget=1000,
        seed_count=9,
        baseline=configure_ars(population=16, sigma_factor=0.3, learning_rate=0.45),
        evaluation_episode_count=5,
    ),
    "HalfCheetah-v5": SuiteTask(
        settings={"task": "HalfCheetah-v5"},
        threshold=2000,
        budget=1200,
        seed_count=7,
        baseline=configure_ars(population=16, sigma_factor=0.3, learning_rate=0.45),
        evaluation_episode_count=3,
    ),
}
TASKS = DEVELOPMENT_TASKS | HELD_OUT_TASKS
TASK_GROUPS = {"all": TASKS, "tuned on": DEVELOPMENT_TASKS, "held out": HELD_OUT_TASKS}


def run_task(
    name: str,
    baseline: BaselineFactory | None,
    seed: int,
    config: TrainingConfig = DEFAULT_TRAINING_CONFIG,
) -> TaskResult:
    """Train on one of `TASKS` until the result is known. Without a `baseline`, bpe_ros trains."""
    suite_task = TASKS[name]
    settings = Settings(**suite_task.settings | {"seed": seed})
    max_episode_count = CONFIRMATION_EPISODE_RATIO * suite_task.budget
    episode_counts = {
        episode_count for episode_count in EVALUATION_SCHEDULE if episode_count <= max_episode_count
    }
    report_episode_count = 0
    if baseline is None and suite_task.report_episode_count is not None:
        report_episode_count = suite_task.report_episode_count
        episode_counts.add(report_episode_count)
    sorted_counts = sorted(episode_counts)
    controllers = train_controllers(settings, baseline, sorted_counts, config)

    problem = create_problem(settings, config=config)
    conditions = _create_conditions(problem.task, suite_task.evaluation_episode_count)
    episodes_to_threshold = math.inf
    reported_return = math.nan
    with create_evaluator(problem, settings) as evaluator:
        for episode_count, members in zip(sorted_counts, controllers, strict=True):
            candidates = members[None]  # a batch of one candidate
            evaluation = evaluator.evaluate_candidates(problem.policy, candidates, conditions)
            mean_return = float(evaluation.returns.mean())
            if episode_count == report_episode_count:
                reported_return = mean_return
            if mean_return >= suite_task.threshold:
                episodes_to_threshold = min(episodes_to_threshold, episode_count)
            elif episode_count <= CONFIRMATION_EPISODE_RATIO * episodes_to_threshold:
                episodes_to_threshold = math.inf
            final_episode_count = suite_task.budget
            if episodes_to_threshold <= suite_task.budget:
                final_episode_count = CONFIRMATION_EPISODE_RATIO * episodes_to_threshold
            if episode_count >= max(final_episode_count, report_episode_count):
                break
    if episodes_to_threshold > suite_task.budget:
        episodes_to_threshold = math.inf
    return TaskResult(episodes_to_threshold=episodes_to_threshold, reported_return=reported_return)


def _create_conditions(task: Task, episode_count: int) -> EpisodeConditions:
    if isinstance(task, PendulumTask):
        return create_evaluation_conditions()
    if isinstance(task, RobotTask):
        return task.create_home_conditions()
    return EpisodeConditions.from_seeds(FIRST_EVALUATION_SEED + np.arange(episode_count))


def compare_on_tasks(pool: WorkerPool, names: list[str], first_seed: int) -> None:
    """Print a row for each task. In a ratio, an infinite median counts as the budget."""
    print_header("task", "threshold", "seeds", "BPE", "best baseline", "ratio")
    ratios = {}
    notes = []
    for name in names:
        suite_task = TASKS[name]
        seeds = range(first_seed, first_seed + suite_task.seed_count)
        bpe_results = list(pool.map(partial(run_task, name, None), seeds))
        baseline_results = list(pool.map(partial(run_task, name, suite_task.baseline), seeds))
        bpe_counts = np.array([result.episodes_to_threshold for result in bpe_results])
        baseline_counts = np.array([result.episodes_to_threshold for result in baseline_results])
        bpe_median = min(np.median(bpe_counts), suite_task.budget)
        baseline_median = min(np.median(baseline_counts), suite_task.budget)
        ratios[name] = bpe_median / baseline_median
        print_row(
            name,
            f"{suite_task.threshold:,}",
            suite_task.seed_count,
            format_median_with_failures(bpe_counts),
            format_median_with_failures(baseline_counts),
            f"{ratios[name]:.2f}",
        )
        if suite_task.report_episode_count is not None:
            median = format_median(np.array([result.reported_return for result in bpe_results]))
            notes.append(f"{name} after {suite_task.report_episode_count:,} episodes: {median}")
    for label, group in TASK_GROUPS.items():
        log_ratios = [math.log(ratio) for name, ratio in ratios.items() if name in group]
        if log_ratios:
            notes.append(f"Geometric mean, {label}: {math.exp(np.mean(log_ratios)):.2f}")
    print("", *notes, sep="\n")


def create_bpe(
    mean: Array, sigma: Array, seed: int, config: TrainingConfig = DEFAULT_TRAINING_CONFIG
) -> Optimizer:
    """Return a BPE optimizer. With the default `config`, it is `bpe_ros.BPE(mean, sigma, seed)`."""
    weighting = BayesWeighting(config.optimizer.bayes_weighting)
    update = AdaptiveUpdate(config.optimizer.adaptive_update)
    return BPE(mean, sigma, seed, weighting=weighting, update=update)


def create_default_pycma(mean: Array, sigma: Array, seed: int) -> Optimizer:
    population = compute_default_cma_population(len(mean))
    return PycmaOptimizer(mean, sigma, seed, is_diagonal=False, population=population)


def count_function_evaluations(
    function_name: str, dimension: int, create_optimizer: BaselineFactory, seed: int
) -> float:
    """Return the evaluations until a candidate's cost is below the target, or infinity."""
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((dimension, dimension))).Q
    axis_weights = np.logspace(0, 6, dimension)

    def compute_costs(points: Array) -> Array:
        if function_name == ROSENBROCK:
            return rosen(points.T)
        return (points @ rotation) ** 2 @ axis_weights

    mean = np.zeros(dimension) if function_name == ROSENBROCK else np.ones(dimension)
    optimizer = create_optimizer(mean, np.full(dimension, 0.5), seed=seed)
    evaluation_count = 0
    while evaluation_count < FUNCTION_BUDGET_PER_SQUARED_DIMENSION * dimension**2:
        costs = compute_costs(optimizer.ask())
        optimizer.tell(-costs)
        evaluation_count += len(costs)
        if costs.min() < FUNCTION_TARGET_COST:
            return evaluation_count
    return math.inf


def compare_on_functions(pool: WorkerPool, seeds: range) -> None:
    print()
    print_header("function", "BPE", "pycma", "ratio")
    for function_name in (ROSENBROCK, ROTATED_ELLIPSOID):
        for dimension in FUNCTION_DIMENSIONS:
            count_evaluations = partial(count_function_evaluations, function_name, dimension)
            bpe_counts = list(pool.map(partial(count_evaluations, create_bpe), seeds))
            pycma_counts = list(pool.map(partial(count_evaluations, create_default_pycma), seeds))
            print_row(
                f"{function_name}, {dimension}-D",
                format_median(np.array(bpe_counts, float)),
                format_median(np.array(pycma_counts, float)),
                f"{np.median(bpe_counts) / np.median(pycma_counts):.2f}",
            )


def main() -> None:
    parser = create_parser(__doc__, default_seed_count=9)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS))
    arguments = parser.parse_args()
    function_seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with create_pool(Settings(workers=arguments.workers)) as pool:
        compare_on_tasks(pool, arguments.tasks, arguments.first_seed)
        compare_on_functions(pool, function_seeds)


if __name__ == "__main__":
    main()
