"""Plots the arm before learning, with a library's prediction, and after 10 episodes."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.settings import Settings
from bpe_ros.tasks.arm import VIA_POINT_STEP, ArmTask
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import create_problem
from bpe_ros.training.trainer import Trainer

BUDGET = 11  # the last episode only evaluates the result
FRAME_STRIDE = 25


def save_arm_figure(library_path: Path, kinematic_errors: dict[str, Any], path: Path) -> None:
    """Write the figure to `path`, for an arm that differs from nominal by `kinematic_errors`."""
    settings = Settings(task="arm", library=library_path, error_seed=4, **kinematic_errors)
    setup = OptimizerFactory(settings).create_setup(create_problem(settings), BUDGET)
    problem = setup.problem
    parameters_by_title = {
        "Before learning": problem.policy.get_search_space(np.random.default_rng(0)).mean,
        "The library's prediction": setup.optimizer.mean,
    }
    figure = Figure(figsize=(9, 3), layout="constrained")
    with create_simulator(problem) as simulator:
        list(Trainer(problem, setup.optimizer, BUDGET, seed=0).run_iterations(simulator))
        parameters_by_title[f"After {BUDGET - 1} episodes"] = setup.optimizer.mean
        all_axes = figure.subplots(1, len(parameters_by_title))
        for axes, (title, parameters) in zip(all_axes, parameters_by_title.items(), strict=True):
            episode = simulator.run_nominal_episode(Solution(problem.policy, parameters[None]))
            _plot_motion(axes, problem.task, episode, title)
    figure.savefig(path, dpi=90)


def _plot_motion(axes: Axes, task: ArmTask, episode: Trajectory, title: str) -> None:
    endpoints = task.compute_link_endpoints(episode.position)
    polylines = np.pad(endpoints, ((0, 0), (1, 0), (0, 0)))  # prepends the base, at the origin
    via_point = task.settings.via_point
    for polyline in polylines[::FRAME_STRIDE]:
        axes.plot(*polyline.T, color="#c7cdd6", lw=1.5)
    axes.plot(*polylines[:, -1].T, color="#6b7280", lw=1, ls=":")
    axes.plot(*polylines[VIA_POINT_STEP].T, "o-", color="#2563c9", lw=2.5, ms=4)
    axes.plot(*via_point, "o", color="#c2334d", ms=11, mfc="none", mew=2)
    cost = -task.compute_returns(episode)
    error_mm = 1000 * np.linalg.norm(polylines[VIA_POINT_STEP, -1] - via_point)
    axes.set_title(f"{title}\ncost {cost:,.0f}, error {error_mm:.0f} mm", fontsize=11)
    axes.set(aspect="equal", xlim=(-0.15, 1.05), ylim=(-0.08, 0.8))
    axes.axis("off")
