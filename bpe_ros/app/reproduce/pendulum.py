"""Tables 1 and 2 and Figures 1 and 2 of Hoshino, "Bayesian Parameter-Based Exploration"."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.progress import track

from bpe_ros.app.reproduce.experiment import FIGURE_DPI, apply_protocol, format_markdown_table
from bpe_ros.app.reproduce.pendulum_evaluator import PendulumLoopEvaluator
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import save_arrays, write_atomically
from bpe_ros.settings import Settings
from bpe_ros.simulation.backends import COMPILED_BACKEND
from bpe_ros.simulation.evaluator import Evaluator
from bpe_ros.simulation.pool import create_pool
from bpe_ros.tasks.pendulum import PendulumTask
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import Problem, create_problem
from bpe_ros.training.random_streams import RandomStream, create_rng

SEED_COUNT = 10
DEFAULT_BUDGET = 676_000
EVALUATION_EPISODE_COUNT = 500  # per final controller, in addition to the budget
AVERAGING_WINDOW_DIVISOR = 10  # the tables average over the last tenth of the iterations
PROTOCOL = {
    "backend": COMPILED_BACKEND,
    "plain_network": True,
    "population": 26,
    "repeats": 26,
    "kl": 0.5,
}
ADJUSTABLE_SETTING_NAMES = (*PROTOCOL, "hidden")


@dataclass(frozen=True)
class Method:
    """The settings of an algorithm, and its mean ± standard deviation in the paper's tables."""

    settings: Mapping[str, Any]
    paper_return: str
    paper_entropy: str


PAPER_BPE_RETURN = "-159.3 ± 14.3"
PAPER_BPE_ENTROPY = "-0.620 ± 0.333"
METHODS = {
    "BPE, as printed": Method(
        settings={"weighting": "paper", "update": "student"},
        paper_return=PAPER_BPE_RETURN,
        paper_entropy=PAPER_BPE_ENTROPY,
    ),
    "BPE, closest reading": Method(
        settings={"weighting": "pooled", "update": "student", "ess": 0.46},
        paper_return=PAPER_BPE_RETURN,
        paper_entropy=PAPER_BPE_ENTROPY,
    ),
    "EPHE-RW": Method(
        settings={"algorithm": "ephe"},
        paper_return="-306.6 ± 193.7",
        paper_entropy="-5.344 ± 0.006",
    ),
}


@dataclass(frozen=True, eq=False)
class SeedResult:
    """The result of one method with one seed.

    Attributes:
        mean_returns: (iterations,) the mean return of each iteration's candidates.
        entropies: (iterations,) the entropy per parameter of the search distribution.
        controller_return: the mean return of the final ensemble.
    """

    mean_returns: Array
    entropies: Array
    controller_return: float


def reproduce_experiment(settings: Settings, output_directory: Path) -> None:
    """Run every method with ten seeds from `seed` on, and write the tables and figures."""
    base_settings = apply_protocol(settings, PROTOCOL, ADJUSTABLE_SETTING_NAMES)
    base_settings = base_settings.replace(workers=1, cluster=None)  # the seeds run in parallel
    jobs = [
        base_settings.replace(**method.settings, seed=settings.seed + seed_offset)
        for method in METHODS.values()
        for seed_offset in range(SEED_COUNT)
    ]
    with create_pool(settings) as pool:
        results = list(track(pool.map(run_seed, jobs), "Learning", len(jobs), transient=True))
    results_by_method = {
        name: results[index * SEED_COUNT : (index + 1) * SEED_COUNT]
        for index, name in enumerate(METHODS)
    }
    _write_results(results_by_method, output_directory)


def run_seed(settings: Settings) -> SeedResult:
    """Run Algorithm 1. As in the paper, the whole budget is used for candidates."""
    budget = settings.episodes or DEFAULT_BUDGET
    setup = OptimizerFactory(settings).create_setup(create_problem(settings), budget)
    task = setup.problem.task
    policy = setup.problem.policy
    optimizer = setup.optimizer
    episodes_per_iteration = len(optimizer.ask()) * optimizer.repeats
    if budget < episodes_per_iteration:
        raise BpeError(f"episodes is {budget}, but one iteration takes {episodes_per_iteration}")
    rng = create_rng(settings.seed, RandomStream.TRAINING)
    mean_returns = []
    entropies = []
    with _create_evaluator(setup.problem, settings) as evaluator:
        for _ in range(budget // episodes_per_iteration):
            candidates = optimizer.ask()[:, None]  # each is an ensemble of one member
            conditions = task.sample_conditions(rng, optimizer.repeats)
            returns = evaluator.evaluate_candidates(policy, candidates, conditions).returns
            optimizer.tell(returns)
            mean_returns.append(returns.mean())
            entropies.append(optimizer.metrics["entropy"])
        conditions = task.sample_conditions(rng, EVALUATION_EPISODE_COUNT)
        final_candidates = optimizer.get_ensemble()[None]  # a batch of one candidate
        evaluation = evaluator.evaluate_candidates(policy, final_candidates, conditions)
    return SeedResult(
        mean_returns=np.array(mean_returns),
        entropies=np.array(entropies),
        controller_return=float(evaluation.returns.mean()),
    )


def _create_evaluator(problem: Problem, settings: Settings) -> Evaluator:
    assert isinstance(problem.task, PendulumTask)
    if settings.backend == COMPILED_BACKEND:
        return PendulumLoopEvaluator(problem.task)
    return create_evaluator(problem, settings)


def _write_results(results_by_method: dict[str, list[SeedResult]], output_directory: Path) -> None:
    """Write tables.md, and two figures with their data. The tables are also printed."""
    returns = {}
    entropies = {}
    controller_returns = {}
    for name, results in results_by_method.items():
        returns[name] = np.array([result.mean_returns for result in results])
        entropies[name] = np.array([result.entropies for result in results])
        controller_returns[name] = np.array([result.controller_return for result in results])
    tables = _format_tables(returns, entropies, controller_returns)
    write_atomically(output_directory / "tables.md", tables.encode())
    _write_figure(output_directory / "figure1.png", returns, "Return")
    _write_figure(output_directory / "figure2.png", entropies, "Entropy")
    print(f"{tables}\nThe tables and figures are in {output_directory}.")


def _format_tables(
    returns: dict[str, Array], entropies: dict[str, Array], controller_returns: dict[str, Array]
) -> str:
    """Return Tables 1 and 2 as Markdown.

    Args:
        returns, entropies: (seeds, iterations) arrays, by method name.
        controller_returns: (seeds,) arrays, by method name.
    """
    iteration_count = next(iter(returns.values())).shape[1]
    window = max(1, iteration_count // AVERAGING_WINDOW_DIVISOR)
    return_rows = []
    entropy_rows = []
    for name, method in METHODS.items():
        candidate_text = _format_statistics(returns[name][:, -window:].mean(axis=1), decimals=1)
        controller_text = _format_statistics(controller_returns[name], decimals=1)
        entropy_text = _format_statistics(entropies[name][:, -window:].mean(axis=1), decimals=3)
        return_rows.append([name, method.paper_return, candidate_text, controller_text])
        entropy_rows.append([name, method.paper_entropy, entropy_text])
    return_headings = ["Table 1: return", "paper", "candidates", "ensemble controller"]
    entropy_headings = ["Table 2: entropy per parameter", "paper", "measured"]
    blocks = [
        f"Over {SEED_COUNT} seeds and the last {window} of {iteration_count} iterations.\n",
        format_markdown_table(return_headings, return_rows),
        format_markdown_table(entropy_headings, entropy_rows),
    ]
    return "\n".join(blocks)


def _format_statistics(samples: Array, decimals: int) -> str:
    return f"{samples.mean():.{decimals}f} ± {samples.std(ddof=1):.{decimals}f}"


def _write_figure(path: Path, curves_by_method: dict[str, Array], label: str) -> None:
    """Plot each method's (seeds, iterations) curves to `path`, and save the data as .npz."""
    save_arrays(path.with_suffix(".npz"), curves_by_method)
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = figure.subplots(1, len(curves_by_method), sharey=True)
    for axes, (name, curves) in zip(panels, curves_by_method.items(), strict=True):
        axes.plot(curves.T, linewidth=0.6)
        axes.set(title=name, xlabel="Iteration")
    panels[0].set_ylabel(label)
    figure.savefig(path, dpi=FIGURE_DPI)
