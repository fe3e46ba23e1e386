"""The v2 scores of the RealAIGym leaderboard, for a controller learned with default settings.

python -m benchmarks.realaigym [--seed N] [pendubot] [acrobot]

Both scores of a robot are of one controller, which is not refitted for any robustness test. The
leaderboard is that of https://github.com/dfki-ric-underactuated-lab/double_pendulum.
"""

import argparse
import copy
import tempfile
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import realaigym_performance
from benchmarks.adaptation import learn_in_simulation
from benchmarks.paths import BENCHMARK_ROBOT_DIRECTORY
from benchmarks.realaigym_performance import JOINT_NAMES, Performance, compute_performance
from benchmarks.realaigym_plant import PERIOD_S, STEP_COUNT, RunConditions, simulate_runs
from benchmarks.realaigym_robustness import Robustness, measure_robustness
from benchmarks.swing_up_system import FeedbackController
from benchmarks.tables import print_header, print_row
from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import Signals
from bpe_ros.policies.base import BoundFeedback
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings

DRIVEN_INDICES = {"pendubot": 0, "acrobot": 1}  # in `JOINT_NAMES`
PERFORMANCE_RECORDS = {"pendubot": 0.682, "acrobot": 0.655}
ROBUSTNESS_RECORDS = {"pendubot": 0.913, "acrobot": 0.751}


class ControllerCopies(BoundFeedback):
    """Runs a copy of a single controller for each row. This is far slower than a bound policy."""

    def __init__(self, controller: FeedbackController) -> None:
        self._prototype = controller
        self._copies: list[FeedbackController] = []

    def reset(self) -> None:
        self._copies = []

    def compute_commands(self, time: float, signals: Signals) -> Array:
        rows = [dict(zip(signals, row, strict=True)) for row in zip(*signals.values(), strict=True)]
        while len(self._copies) < len(rows):
            self._copies.append(copy.deepcopy(self._prototype))
            self._copies[-1].reset()
        pairs = zip(self._copies, rows, strict=True)
        return np.array([controller.compute_command(row) for controller, row in pairs])


def load_realaigym_settings(name: str, **overrides: Any) -> Settings:
    """Return the task of the pendubot or the acrobot, whose return is the performance score."""
    values = {
        "task": f"{realaigym_performance.__file__}:compute_performance_reward",
        "urdf": BENCHMARK_ROBOT_DIRECTORY / "realaigym.urdf",
        "passive": [JOINT_NAMES[1 - DRIVEN_INDICES[name]]],
        "goal": {"shoulder": np.pi, "elbow": 0},
        "duration": STEP_COUNT * PERIOD_S,
        "rate": 1 / PERIOD_S,
        "backend": "fast",
    }
    return load_settings(None, values | overrides)


def score_performance(name: str, controller: Solution | FeedbackController) -> Performance:
    """Run the nominal pendubot or acrobot once. The controller's signals are driven joint first."""
    driven_index = DRIVEN_INDICES[name]
    rng = np.random.default_rng(0)  # the nominal run has no noise
    steps = simulate_runs(_bind_controller(controller), driven_index, [RunConditions()], rng)
    torques, next_states = zip(*steps, strict=True)
    states = np.hstack([np.zeros((4, 1)), *next_states[:-1]]).T
    torque = np.concatenate(torques)
    return compute_performance(states[:, :2], states[:, 2:], torque, driven_index, PERIOD_S)


def score_robustness(
    name: str, controller: Solution | FeedbackController, seed: int = 0
) -> Robustness:
    """Run the 722 robustness runs of the pendubot or the acrobot, with the noise of `seed`."""
    return measure_robustness(_bind_controller(controller), DRIVEN_INDICES[name], seed)


def _bind_controller(controller: Solution | FeedbackController) -> BoundFeedback:
    if isinstance(controller, Solution):
        return controller.policy.bind_parameters(controller.members[None])
    return ControllerCopies(controller)


def print_scores(solutions: dict[str, Solution], seed: int) -> None:
    """Print the performance and the robustness of each robot's solution."""
    cost_headings = ("time, s", "energy, J", "torque cost", "smoothness", "velocity cost")
    print_header("robot", *cost_headings, "performance", "record")
    for name, solution in solutions.items():
        performance = score_performance(name, solution)
        costs = [f"{cost:.3g}" for cost in astuple(performance)]
        print_row(name, *costs, f"{performance.score:.3f}", PERFORMANCE_RECORDS[name])
    print()
    results = {name: score_robustness(name, solutions[name], seed) for name in solutions}
    test_names = next(iter(results.values())).pass_rates
    print_header("robot", *test_names, "robustness", "record")
    for name, robustness in results.items():
        pass_rates = [f"{rate:.1%}" for rate in robustness.pass_rates.values()]
        print_row(name, *pass_rates, f"{robustness.score:.3f}", ROBUSTNESS_RECORDS[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(DRIVEN_INDICES))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    solutions = {}
    for name in arguments.names or DRIVEN_INDICES:
        settings = load_realaigym_settings(name, seed=arguments.seed)
        with tempfile.TemporaryDirectory() as directory:
            solutions[name] = learn_in_simulation(settings, Path(directory)).controller.solution
    print_scores(solutions, arguments.seed)


if __name__ == "__main__":
    main()
