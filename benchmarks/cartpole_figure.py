"""Plots the first episodes of a cart-pole on a test system, as stroboscopic images.

python -m benchmarks.cartpole_figure
"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.adaptation import learn_in_simulation
from benchmarks.paths import IMAGE_DIRECTORY
from benchmarks.swing_up_system import SwingUpSystem, load_swing_up_settings
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.storage.recorded_episodes import read_recorded_episodes
from bpe_ros.training.session import open_session

SEED = 1
POLE_LENGTH_M = 0.5
TRACK_RANGE_M = (-1.2, 1.2)
TITLES = ("Learned in simulation", "Episode 1 on the test system", "Episode 2, after a fit")


def record_episodes(directory: Path) -> list[Trajectory]:
    """Return an episode with the URDF's dynamics, and the first two episodes on a test system."""
    settings = load_swing_up_settings("cart-pole", seed=SEED)
    simulated_session = learn_in_simulation(settings, directory / "simulation")
    task = simulated_session.problem.robot_task
    robot_settings = settings.replace(
        backend="robot",
        init_from=simulated_session.run.path,
        episodes=2,
        run_dir=directory / "robot",
    )
    with open_session(robot_settings) as session:
        session.learn(SwingUpSystem(task, SEED))
    nominal_episode = SwingUpSystem(task, seed=None).run_episode(simulated_session.controller)
    robot_episodes = read_recorded_episodes(session.run.path, task.robot)
    return [episode.trajectory for episode in (nominal_episode, *robot_episodes)]


def plot_poles(axes: Axes, episode: Trajectory, duration: float) -> None:
    """Plot the pole at every sample, darker with time, and the cart at the last sample."""
    for time, (cart_position, angle) in zip(episode.time, episode.position, strict=True):
        color = colormaps["Blues"](0.15 + 0.8 * time / duration)
        tip_x = cart_position + POLE_LENGTH_M * np.sin(angle)
        tip_y = -POLE_LENGTH_M * np.cos(angle)
        axes.plot([cart_position, tip_x], [0, tip_y], c=color, lw=1.5)
    axes.plot(TRACK_RANGE_M, [0, 0], c="#9aa3b0", zorder=0)
    axes.plot(episode.position[-1, 0], 0, "s", c="#d9730d", ms=11)
    axes.set(aspect="equal", xlim=TRACK_RANGE_M, ylim=(-0.55, 0.55))
    axes.axis("off")


def plot_tip_height(axes: Axes, episode: Trajectory, duration: float) -> None:
    axes.plot(episode.time, -np.cos(episode.position[:, 1]), c="#2563c9")
    axes.set(xlabel="Seconds", xlim=(0, duration), ylim=(-1.1, 1.1))
    axes.set_yticks([-1, 1], ["down", "up"])
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        episodes = record_episodes(Path(directory))
    duration = max(episode.time[-1] for episode in episodes)
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    grid = figure.subplots(2, len(TITLES), height_ratios=(3, 2))
    for title, episode, (upper_axes, lower_axes) in zip(TITLES, episodes, grid.T, strict=True):
        upper_axes.set_title(title)
        plot_poles(upper_axes, episode, duration)
        plot_tip_height(lower_axes, episode, duration)
    figure.savefig(IMAGE_DIRECTORY / "sim-to-robot.png", dpi=90)


if __name__ == "__main__":
    main()
