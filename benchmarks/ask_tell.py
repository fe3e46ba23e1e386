"""The processor time of one optimizer iteration, compared with pycma, and of a controller call."""

import cma
import numpy as np

from benchmarks.tables import print_header, print_row
from benchmarks.timing import measure_processor_time
from bpe_ros.core.parameterization import Solution
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.settings import Settings
from bpe_ros.storage.controller import Controller
from bpe_ros.training.problem import create_problem


def compare_iteration_time(dimension: int, is_diagonal: bool, call_count: int) -> None:
    """Print the time of `ask` and `tell`, with pycma's default population and random returns."""
    options = {"CMA_diagonal": is_diagonal, "verbose": -9, "seed": 1}
    baseline = cma.CMAEvolutionStrategy(np.zeros(dimension), 1.0, options)
    optimizer = BPE(np.zeros(dimension), 1.0, population=baseline.popsize)
    rng = np.random.default_rng(0)

    def run_bpe_iteration() -> None:
        candidates = optimizer.ask()
        optimizer.tell(rng.random(len(candidates)))

    def run_baseline_iteration() -> None:
        candidates = baseline.ask()
        baseline.tell(candidates, rng.random(len(candidates)).tolist())

    bpe_time_ms = 1e3 * measure_processor_time(run_bpe_iteration, call_count)
    baseline_time_ms = 1e3 * measure_processor_time(run_baseline_iteration, call_count)
    covariance_kind = "diagonal" if is_diagonal else "full"
    print_row(
        f"ask and tell, {dimension:,} parameters, {covariance_kind} pycma",
        "at least 2x",
        f"{baseline_time_ms / bpe_time_ms:.1f}x: "
        f"{bpe_time_ms:.2f} ms against {baseline_time_ms:.2f} ms",
    )


def measure_controller_time() -> None:
    """Print the time of one call of the pendulum's ensemble controller, after one iteration."""
    policy = create_problem(Settings()).policy
    space = policy.get_search_space(np.random.default_rng(0))
    optimizer = BPE(space.mean, space.sigma)
    arbitrary_returns = optimizer.ask()[:, 0]
    optimizer.tell(arbitrary_returns)
    controller = Controller(Solution(policy, optimizer.get_ensemble()))
    observation = np.array([1, 0, 0.5], np.float32)
    call_time_us = 1e6 * measure_processor_time(lambda: controller(observation), call_count=5000)
    print_row("a controller's step", "under 100 µs", f"{call_time_us:.0f} µs")


def main() -> None:
    print_header("", "target", "measured")
    compare_iteration_time(dimension=201, is_diagonal=False, call_count=200)
    compare_iteration_time(dimension=10_000, is_diagonal=True, call_count=40)
    measure_controller_time()


if __name__ == "__main__":
    main()
