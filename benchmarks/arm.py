"""Episodes until the arm's controller is within 1% of the optimum, for bpe_ros and baselines."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.arm_figure import save_arm_figure
from benchmarks.arm_trials import (
    ArmMethod,
    ArmTrialResult,
    optimize_with_bpe_ros,
    optimize_with_pycma,
    optimize_with_scipy,
    run_arm_trial,
)
from benchmarks.experiments import create_parser
from benchmarks.paths import IMAGE_DIRECTORY
from benchmarks.tables import print_header, print_row
from bpe_ros.library.family import TaskFamily
from bpe_ros.settings import Settings
from bpe_ros.simulation.pool import WorkerPool, create_pool
from bpe_ros.storage.library import save_library_file

KINEMATIC_ERRORS = {"link_error": 0.05, "joint_offset": 0.03}
OUT_OF_RANGE_VIA_POINTS = ((0.75, 0.25), (0.2, 0.75), (0.3, 0.3), (0.8, 0.5), (0.1, 0.55))
VIA_POINT_RANGE_M = (0.4, 0.6)  # the range of x and y in the default library
VIA_POINT_STREAM = 3  # separates this random stream from others with the same seed
DEFAULT_JOINT_COUNT = 10
# The minimum number of polynomials with which every via point can be solved to within 1%.
BASELINE_RANK_PER_JOINT = 8
BASELINE_SIGMAS = (0.1, 0.3, 1.0)  # with a library; the best one is reported


@dataclass(frozen=True)
class StoredLibrary:
    """A library's directory, and the total number of episodes that it took."""

    directory: Path
    episode_count: float


@dataclass(frozen=True)
class ResultTable:
    """Prints a row for each method, over the same seeds, via points and arms.

    Attributes:
        via_points: the via points in m, which the seeds use in turn. If empty, each seed samples
            a via point in the library's range.
    """

    pool: WorkerPool
    seeds: range
    library_directory: Path
    via_points: Sequence[tuple[float, float]] = ()

    def print_title(self, title: str) -> None:
        print()
        print_header(title, "target", "median", "worst", "reached", "last cost / optimum")

    def measure_methods(
        self, label: str, target: str, *methods: ArmMethod, **setting_values: Any
    ) -> None:
        """Print the row of the best of `methods`, which are configurations of one algorithm."""
        all_settings = [self._create_settings(seed, setting_values) for seed in self.seeds]
        results_by_method = [
            list(self.pool.map(partial(run_arm_trial, method), all_settings)) for method in methods
        ]
        results = min(results_by_method, key=_compute_sort_key)
        episode_counts = np.array([result.episode_count for result in results])
        cost_ratios = np.array([result.cost_ratio for result in results])
        budget = setting_values["episodes"]
        print_row(
            label,
            target,
            _format_rounded_count(np.median(episode_counts), budget),
            _format_rounded_count(episode_counts.max(), budget),
            f"{np.isfinite(episode_counts).sum()} of {len(results)}",
            f"{np.median(cost_ratios):.4g} (worst {cost_ratios.max():.4g})",
        )

    def build_library(self, joint_count: int) -> StoredLibrary:
        """Learn and save the default library of an arm."""
        family = TaskFamily(Settings(task="arm", backend="fast", joints=joint_count))
        library = list(family.learn_tasks(self.pool))[-1]
        directory = self.library_directory / str(joint_count)
        directory.mkdir(exist_ok=True)
        save_library_file(library, directory)
        return StoredLibrary(directory=directory, episode_count=library.episode_counts.sum())

    def _create_settings(self, seed: int, setting_values: dict[str, Any]) -> Settings:
        if self.via_points:
            via_point = self.via_points[seed % len(self.via_points)]
        else:
            rng = np.random.default_rng([seed, VIA_POINT_STREAM])
            via_point = rng.uniform(*VIA_POINT_RANGE_M, 2).tolist()
        defaults = {"task": "arm", "backend": "fast", "via_point": via_point, "seed": seed}
        if "link_error" in setting_values:
            defaults["error_seed"] = seed
        return Settings(**defaults | setting_values)


def _compute_sort_key(results: list[ArmTrialResult]) -> tuple[float, float]:
    median_episode_count = np.median([result.episode_count for result in results])
    median_cost_ratio = np.median([result.cost_ratio for result in results])
    return median_episode_count, median_cost_ratio


def _format_rounded_count(episode_count: float, budget: int) -> str:
    if math.isinf(episode_count):
        return f"over {budget:,}"
    return f"{episode_count:,.0f}"


def measure_adaptation(table: ResultTable) -> None:
    library = table.build_library(joint_count=DEFAULT_JOINT_COUNT)
    table.print_title("With a library, on a mismatched arm")
    print_row("building the library", "at most 30,000", f"{library.episode_count:,.0f}", "", "", "")
    arm_settings = KINEMATIC_ERRORS | {"library": library.directory}
    _compare_adaptation(table, "", "median 10, worst 30", arm_settings | {"cost_noise": 0})
    _compare_adaptation(table, ", 1% noise", "median 20", arm_settings | {"cost_noise": 0.01})
    table.measure_methods(
        "Bayesian weights, G-MDS step",
        "",
        optimize_with_bpe_ros,
        episodes=300,
        algorithm="gmds",
        weighting="bayes",
        rank=2,
        sigma=0.1,
        population=15,
        noise_scaling=True,
        **arm_settings,
    )
    out_of_range_table = replace(table, via_points=OUT_OF_RANGE_VIA_POINTS)
    out_of_range_table.measure_methods(
        "surrogate, via-point outside",
        "reaches 1%",
        optimize_with_bpe_ros,
        episodes=4000,
        **arm_settings,
    )
    out_of_range_table.measure_methods(
        "the same, held at rank 2", "", optimize_with_bpe_ros, episodes=200, rank=2, **arm_settings
    )
    save_arm_figure(library.directory, KINEMATIC_ERRORS, IMAGE_DIRECTORY / "arm.png")


def _compare_adaptation(
    table: ResultTable, suffix: str, target: str, arm_settings: dict[str, Any]
) -> None:
    table.measure_methods(
        f"surrogate, in PyBullet{suffix}",
        target,
        partial(optimize_with_bpe_ros, stop_at_target=False),
        episodes=60,
        backend="pybullet",
        **arm_settings,
    )
    cobyqa_methods = [
        partial(optimize_with_scipy, method="COBYQA", initial_tr_radius=sigma)
        for sigma in BASELINE_SIGMAS
    ]
    table.measure_methods(f"COBYQA{suffix}", "", *cobyqa_methods, episodes=300, **arm_settings)
    pycma_methods = [partial(optimize_with_pycma, sigma=sigma) for sigma in BASELINE_SIGMAS]
    table.measure_methods(f"pycma{suffix}", "", *pycma_methods, episodes=300, **arm_settings)


def measure_from_scratch(table: ResultTable) -> None:
    """Compare the methods without a library. Baseline options are tuned for each noise level."""
    rank = DEFAULT_JOINT_COUNT * BASELINE_RANK_PER_JOINT
    pycma = partial(optimize_with_pycma, sigma=0.2, rank=rank)
    slsqp = partial(optimize_with_scipy, method="SLSQP", rank=rank, maxiter=10_000, ftol=1e-12)
    table.print_title("From scratch")
    _compare_from_scratch(
        table, suffix="", cost_noise=0, pycma=pycma, slsqp=partial(slsqp, cost_scale=1000)
    )
    _compare_from_scratch(
        table,
        suffix=", 0.1% noise",
        cost_noise=0.001,
        pycma=partial(pycma, population_factor=2),
        slsqp=partial(slsqp, cost_scale=300, difference_step=0.6),
    )


def _compare_from_scratch(
    table: ResultTable, suffix: str, cost_noise: float, pycma: ArmMethod, slsqp: ArmMethod
) -> None:
    measure_methods = partial(table.measure_methods, cost_noise=cost_noise)
    target = "half of pycma's, and 6,000"
    measure_methods(f"surrogate{suffix}", target, optimize_with_bpe_ros, episodes=8000)
    measure_methods(f"pycma{suffix}", "", pycma, episodes=40_000)
    measure_methods(f"SLSQP{suffix}", "", slsqp, episodes=12_000)
    measure_methods(
        f"plain G-MDS{suffix}",
        "",
        optimize_with_bpe_ros,
        episodes=12_000,
        algorithm="gmds",
        space="full",
        population=15,
    )


def measure_other_arms(table: ResultTable) -> None:
    table.print_title("Other arms")
    _measure_arm(table, joint_count=2, scratch_seeds=table.seeds, scratch_budget=4000)
    _measure_arm(table, joint_count=50, scratch_seeds=table.seeds[:3], scratch_budget=30_000)


def _measure_arm(
    table: ResultTable, joint_count: int, scratch_seeds: range, scratch_budget: int
) -> None:
    prefix = f"{joint_count} joints"
    library = table.build_library(joint_count)
    print_row(f"{prefix}, building the library", "", f"{library.episode_count:,.0f}", "", "", "")
    arm_settings = KINEMATIC_ERRORS | {
        "joints": joint_count,
        "library": library.directory,
        "episodes": 300,
    }
    table.measure_methods(
        f"{prefix}, with it, mismatched", "", optimize_with_bpe_ros, **arm_settings
    )
    table.measure_methods(
        f"{prefix}, the same with 1% noise",
        "",
        optimize_with_bpe_ros,
        cost_noise=0.01,
        **arm_settings,
    )
    scratch_table = replace(table, seeds=scratch_seeds)
    arm_settings = {"joints": joint_count, "episodes": scratch_budget}
    pycma = partial(optimize_with_pycma, sigma=0.2, rank=joint_count * BASELINE_RANK_PER_JOINT)
    scratch_table.measure_methods(
        f"{prefix}, from scratch", "", optimize_with_bpe_ros, **arm_settings
    )
    scratch_table.measure_methods(f"{prefix}, pycma from scratch", "", pycma, **arm_settings)


def main() -> None:
    parts = {
        "adapt": measure_adaptation,
        "scratch": measure_from_scratch,
        "joints": measure_other_arms,
    }
    parser = create_parser(__doc__, default_seed_count=20)
    parser.set_defaults(first_seed=1000)
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    part_names = [arguments.only] if arguments.only else list(parts)
    with (
        create_pool(Settings(workers=arguments.workers)) as pool,
        tempfile.TemporaryDirectory() as directory,
    ):
        for name in part_names:
            parts[name](ResultTable(pool, seeds, Path(directory)))


if __name__ == "__main__":
    main()
