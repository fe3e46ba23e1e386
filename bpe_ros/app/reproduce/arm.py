"""Figures 1 to 4 of Murata et al., on direct policy search in a space of principal components."""

from collections import deque
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from rich.progress import track

from bpe_ros.app.reproduce.experiment import FIGURE_DPI, apply_protocol, format_markdown_table
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import save_arrays, write_atomically
from bpe_ros.library.family import TaskFamily
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.optimizers.gmds import GMDS
from bpe_ros.optimizers.pca import Pca, complete_basis
from bpe_ros.optimizers.subspace import SubspaceOptimizer
from bpe_ros.settings import Settings
from bpe_ros.simulation.backends import COMPILED_BACKEND
from bpe_ros.simulation.pool import create_pool
from bpe_ros.tasks.arm import ArmTask
from bpe_ros.training.random_streams import RandomStream, create_rng

DEFAULT_UPDATE_COUNT = 100_000
ROLLOUT_COUNT = 15  # per update
FINAL_PHASE_START_FRACTION = 0.7  # the final cost is measured after this fraction of the updates
COST_THRESHOLDS = (1e6, 1e5)  # for the speed of convergence; the initial cost is 2.6e7
HISTOGRAM_COUNT = 3  # the paper has one for each of the first methods
CURVE_BIN_COUNT = 300
PROTOCOL = {"task": "arm", "backend": COMPILED_BACKEND, "end_cost": False}
ADJUSTABLE_SETTING_NAMES = ("tasks", "via_point")


@dataclass(frozen=True)
class Method:
    """Mirror descent search (G-MDS) in the first `dimension` principal components.

    Attributes:
        keeps_library_mean: whether the subspace contains the library's mean, which eq. 18 omits.
    """

    dimension: int
    has_noise_scaling: bool = True
    keeps_library_mean: bool = False


METHODS = {
    "100 dimensions": Method(dimension=100),
    "500 dimensions": Method(dimension=500),
    "1,000 dimensions": Method(dimension=1000),
    "1,000, no noise scaling": Method(dimension=1000, has_noise_scaling=False),
    "100, library mean kept": Method(dimension=100, keeps_library_mean=True),
}


def reproduce_experiment(settings: Settings, output_directory: Path) -> None:
    """Learn the library, run each method for `episodes`, and write the table and figures."""
    settings = apply_protocol(settings, PROTOCOL, ADJUSTABLE_SETTING_NAMES)
    if settings.episodes and settings.episodes < ROLLOUT_COUNT:
        raise BpeError(f"episodes is {settings.episodes}, but one update takes {ROLLOUT_COUNT}")
    family = TaskFamily(settings.replace(episodes=None))
    with create_pool(settings) as pool:
        task_count = len(family.task_settings)
        partial_libraries = track(family.learn_tasks(pool), "Library", task_count, transient=True)
        library = deque(partial_libraries, maxlen=1).pop()  # only the last one has every task
        run_job = partial(run_method, solutions=library.solutions, settings=settings)
        curves = pool.map(run_job, list(METHODS.values()))
        costs = list(track(curves, "Learning", len(METHODS), transient=True))
    _write_results(dict(zip(METHODS, costs, strict=True)), output_directory)


def run_method(method: Method, solutions: Array, settings: Settings) -> Array:
    """Return the (updates,) mean cost of the rollouts, given a library's (tasks, n) `solutions`."""
    task = ArmTask.from_settings(settings.get_group(ArmTask.settings_group))
    optimizer = _create_optimizer(method, solutions, settings.seed)
    update_count = settings.episodes // ROLLOUT_COUNT if settings.episodes else DEFAULT_UPDATE_COUNT
    costs = np.empty(update_count)
    for update_index in range(update_count):
        candidates = optimizer.ask()[:, None]  # each is an ensemble of one member
        returns = task.compute_ideal_returns(candidates)
        optimizer.tell(returns)
        costs[update_index] = -returns.mean()
    return costs


def _create_optimizer(method: Method, solutions: Array, seed: int) -> Optimizer:
    parameter_count = solutions.shape[1]
    create_gmds = partial(
        GMDS, seed=seed, population=ROLLOUT_COUNT, noise_scaling=method.has_noise_scaling
    )
    if method.dimension >= parameter_count:
        return create_gmds(np.zeros(parameter_count), np.ones(parameter_count))
    pca = Pca.from_rows(solutions)
    rng = create_rng(seed, RandomStream.TRAINING)
    basis = complete_basis(pca.components, rng.standard_normal((parameter_count, parameter_count)))
    origin = pca.mean if method.keeps_library_mean else np.zeros(parameter_count)
    return SubspaceOptimizer(origin, basis[:, : method.dimension], create_gmds)


def _write_results(costs_by_method: dict[str, Array], output_directory: Path) -> None:
    """Write table.md, and the figures with their data. The table is also printed."""
    table = _format_table(costs_by_method)
    write_atomically(output_directory / "table.md", table.encode())
    save_arrays(output_directory / "costs.npz", costs_by_method)
    figures = [_plot_curves(costs_by_method)]
    for index, name in enumerate(list(costs_by_method)[:HISTOGRAM_COUNT]):
        figures.append(_plot_histogram(name, costs_by_method[name], color=f"C{index}"))
    for number, figure in enumerate(figures, start=1):
        figure.savefig(output_directory / f"figure{number}.png", dpi=FIGURE_DPI)
    print(f"{table}\nThe table and figures are in {output_directory}.")


def _select_final_costs(costs: Array) -> Array:
    return costs[int(FINAL_PHASE_START_FRACTION * len(costs)) :]


def _format_table(costs_by_method: dict[str, Array]) -> str:
    rows = []
    for name, costs in costs_by_method.items():
        update_counts = [_format_update_count(costs, threshold) for threshold in COST_THRESHOLDS]
        final_costs = _select_final_costs(costs)
        rows.append([name, *update_counts, f"{final_costs.mean():,.0f} ± {final_costs.std():,.0f}"])
    threshold_headings = [f"updates to a cost of {cost:,.0f}" for cost in COST_THRESHOLDS]
    return format_markdown_table(["G-MDS in", *threshold_headings, "final cost"], rows)


def _format_update_count(costs: Array, threshold: float) -> str:
    """Return the number of updates until `costs` first reach `threshold`."""
    indices = np.flatnonzero(costs <= threshold)
    return f"{indices[0] + 1:,}" if indices.size else "never"


def _plot_curves(costs_by_method: dict[str, Array]) -> Figure:
    """Plot the costs on logarithmic axes, averaged in bins of geometrically increasing size."""
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Update", ylabel="Mean cost of the rollouts")
    for name, costs in costs_by_method.items():
        update_numbers = np.geomspace(1, len(costs) + 1, CURVE_BIN_COUNT).round().astype(int)
        bin_edges = np.unique(update_numbers) - 1
        bin_means = np.add.reduceat(costs, bin_edges[:-1]) / np.diff(bin_edges)
        axes.loglog(bin_edges[1:], bin_means, label=name)
    axes.legend(frameon=False)
    return figure


def _plot_histogram(title: str, costs: Array, color: str) -> Figure:
    figure = Figure(figsize=(3.4, 2.6), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="Final cost", ylabel="Updates")
    axes.hist(_select_final_costs(costs), bins=40, color=color)
    axes.locator_params(nbins=4)
    return figure
