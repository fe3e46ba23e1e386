"""Episodes until the pendulum first swings up, compared with pycma and evosax, and a long run."""

import math
from dataclasses import dataclass, replace
from functools import cache, partial

import gymnasium
import numpy as np
from matplotlib.figure import Figure

from benchmarks.baselines import EvosaxOptimizer, PycmaOptimizer
from benchmarks.experiments import BaselineFactory, create_parser, format_median, train_controllers
from benchmarks.paths import IMAGE_DIRECTORY
from benchmarks.tables import print_header, print_row
from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.settings import Settings
from bpe_ros.simulation.pool import WorkerPool, create_pool
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, TrainingConfig
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.problem import create_problem

TARGET_RETURN = -160
OPTIMAL_RETURN = -137.8
BUDGET = 15_000
LONG_RUN_BUDGET = 676_000
LONG_RUN_SEED_COUNT = 10
EVALUATION_INTERVAL = 100  # episodes between evaluations, until the target is reached
CURVE_INTERVAL = 1000  # episodes between the points of a learning curve
EVALUATION_SEEDS = range(10_000, 11_000)
# A controller is fully evaluated only if it exceeds this return on every 20th initial state.
SCREENING_RETURN = -200
SCREENING_STRIDE = 20

BPE_NAME = "BPE"
BASELINES: dict[str, BaselineFactory] = {
    "CMA-ES, full": partial(PycmaOptimizer, is_diagonal=False, population=32, sigma_factor=0.6),
    "CMA-ES, diagonal": partial(PycmaOptimizer, is_diagonal=True, population=64, sigma_factor=0.6),
    "ARS": partial(
        EvosaxOptimizer, algorithm="ars", population=16, sigma_factor=0.6, learning_rate=0.1
    ),
    "PGPE": partial(
        EvosaxOptimizer, algorithm="pgpe", population=16, sigma_factor=1.0, learning_rate=0.08
    ),
}


@dataclass(frozen=True)
class LearningCurve:
    """One run of `BUDGET` episodes.

    Attributes:
        episodes_to_target: the number of episodes until the controller first reached
            `TARGET_RETURN`, or infinity.
        returns: the controller's mean return after every `CURVE_INTERVAL` episodes.
    """

    episodes_to_target: float
    returns: list[float]


@cache
def create_evaluation_conditions() -> EpisodeConditions:
    """Return the initial states of Pendulum-v1 for `EVALUATION_SEEDS`, sorted by angle."""
    environment = gymnasium.make("Pendulum-v1")
    angles = []
    velocities = []
    for seed in EVALUATION_SEEDS:
        environment.reset(seed=seed)
        angle, velocity = environment.unwrapped.state
        angles.append([angle])
        velocities.append([velocity])
    conditions = replace(
        EpisodeConditions.from_seeds(np.array(EVALUATION_SEEDS)),
        position=np.array(angles),
        velocity=np.array(velocities),
    )
    return conditions.select_episodes(conditions.position[:, 0].argsort())


def evaluate_controller(members: Array, backend_name: str = "fast", stride: int = 1) -> float:
    """Return the mean return of (M, n) `members` on every `stride`-th evaluation condition."""
    settings = Settings(backend=backend_name)
    problem = create_problem(settings)
    conditions = create_evaluation_conditions().select_episodes(slice(stride // 2, None, stride))
    with create_evaluator(problem, settings) as evaluator:
        candidates = members[None]  # a batch of one candidate
        evaluation = evaluator.evaluate_candidates(problem.policy, candidates, conditions)
    return float(evaluation.returns.mean())


def is_at_target(members: Array) -> bool:
    if evaluate_controller(members, stride=SCREENING_STRIDE) <= SCREENING_RETURN:
        return False
    return evaluate_controller(members) >= TARGET_RETURN


def measure_learning_curve(baseline: BaselineFactory | None, seed: int) -> LearningCurve:
    episode_counts = range(EVALUATION_INTERVAL, BUDGET + 1, EVALUATION_INTERVAL)
    controllers = train_controllers(Settings(backend="fast", seed=seed), baseline, episode_counts)
    episodes_to_target = math.inf
    returns = []
    for episode_count, members in zip(episode_counts, controllers, strict=True):
        if math.isinf(episodes_to_target) and is_at_target(members):
            episodes_to_target = episode_count
        if episode_count % CURVE_INTERVAL == 0:
            returns.append(evaluate_controller(members))
    return LearningCurve(episodes_to_target=episodes_to_target, returns=returns)


def measure_final_return(
    seed: int,
    budget: int,
    backend_name: str = "fast",
    config: TrainingConfig = DEFAULT_TRAINING_CONFIG,
) -> float:
    """Train on the compiled backend, and evaluate the final controller on `backend_name`."""
    (members,) = train_controllers(Settings(backend="fast", seed=seed), None, [budget], config)
    return evaluate_controller(members, backend_name)


def compare_with_baselines(pool: WorkerPool, seeds: range) -> None:
    print_header(
        "method", f"episodes to {TARGET_RETURN}", f"reached by {BUDGET:,}", f"return at {BUDGET:,}"
    )
    episode_counts = {}
    returns = {}
    for name, baseline in ({BPE_NAME: None} | BASELINES).items():
        curves = list(pool.map(partial(measure_learning_curve, baseline), seeds))
        episode_counts[name] = np.array([curve.episodes_to_target for curve in curves])
        returns[name] = np.array([curve.returns for curve in curves])
        print_row(
            name,
            format_median(episode_counts[name]),
            f"{np.isfinite(episode_counts[name]).sum()} of {len(seeds)}",
            format_median(returns[name][:, -1], decimal_count=1),
        )
    print()
    print_targets(episode_counts)
    save_learning_curves(returns, len(seeds))


def print_targets(episode_counts: dict[str, Array]) -> None:
    """Print the targets table, from each method's (seeds,) episodes to `TARGET_RETURN`."""
    bpe_counts = episode_counts[BPE_NAME]
    bpe_median = np.median(bpe_counts)
    baseline_median = min(np.median(episode_counts[name]) for name in BASELINES)
    print_header("", "target", "measured")
    print_row(f"median episodes to {TARGET_RETURN}", "at most 1,900", f"{bpe_median:,.0f}")
    print_row(
        "the same, over the best baseline's", "at most 0.5", f"{bpe_median / baseline_median:.2f}"
    )
    print_row(
        f"seeds that reach it by {BUDGET:,}",
        "19 of 20",
        f"{np.isfinite(bpe_counts).sum()} of {len(bpe_counts)}",
    )


def save_learning_curves(returns: dict[str, Array], seed_count: int) -> None:
    """Plot the quartiles of each method's (seeds, points) `returns`."""
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    episode_counts = np.arange(CURVE_INTERVAL, BUDGET + 1, CURVE_INTERVAL)
    for name, method_returns in returns.items():
        lower, median, upper = np.quantile(method_returns, [0.25, 0.5, 0.75], axis=0)
        line_width = 2.2 if name == BPE_NAME else 1.2
        (line,) = axes.plot(episode_counts, median, label=name, lw=line_width)
        axes.fill_between(episode_counts, lower, upper, color=line.get_color(), alpha=0.13, lw=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.axhline(OPTIMAL_RETURN, color="0.3", ls=":", lw=1, label="optimal control")
    axes.set(ylim=(-330, -130), xlim=(0, BUDGET), xlabel="Episodes", ylabel="Controller's return")
    axes.set_title(f"Pendulum-v1: median and quartiles of {seed_count} seeds", loc="left")
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(IMAGE_DIRECTORY / "pendulum-curves.png", dpi=100)


def measure_long_runs(pool: WorkerPool, seeds: range) -> None:
    measure_run = partial(measure_final_return, budget=LONG_RUN_BUDGET, backend_name="gymnasium")
    returns = list(pool.map(measure_run, seeds[:LONG_RUN_SEED_COUNT]))
    print_row(
        f"return after {LONG_RUN_BUDGET:,} episodes",
        f"-145 or better on each of {LONG_RUN_SEED_COUNT} seeds",
        f"worst {min(returns):.1f}, median {np.median(returns):.1f}, best {max(returns):.1f}",
    )


def main() -> None:
    parts = {"race": compare_with_baselines, "long": measure_long_runs}
    parser = create_parser(__doc__, default_seed_count=20)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with create_pool(Settings(workers=arguments.workers)) as pool:
        for name in arguments.parts:
            parts[name](pool, seeds)


if __name__ == "__main__":
    main()
