"""Learning in simulation, and then adaptation on a test system that replaces the robot."""

import math
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.tables import format_episode_count, print_row
from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings
from bpe_ros.simulation.evaluator import Evaluator
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.controller_file import save_controller
from bpe_ros.storage.metrics import MetricsRow
from bpe_ros.training.session import Session, open_local_session, open_session

FIRST_SYSTEM_SEED = 200  # lower seeds were used during development
ROBOT_BUDGET = 15


@dataclass(frozen=True)
class AdaptationResult:
    """The history of one run on a test system.

    Attributes:
        controllers: each incumbent controller, by the episode count at which it was accepted.
        episode_count: the number of episodes after which the run stopped.
        max_iteration_time_s: the longest processor time between two iterations.
    """

    controllers: dict[int, Controller]
    episode_count: int
    max_iteration_time_s: float

    @property
    def final_controller(self) -> Controller:
        return self.controllers[max(self.controllers)]

    def count_required_episodes(self, is_successful: Callable[[Controller], bool]) -> float:
        """Return the episode count from which every controller is successful, or infinity."""
        required_count = math.inf
        for episode_count, controller in reversed(self.controllers.items()):
            if not is_successful(controller):
                break
            required_count = episode_count
        return required_count

    def __str__(self) -> str:
        return f"{self.episode_count} episodes, at most {self.max_iteration_time_s:.1f} s apart"


def learn_in_simulation(settings: Settings, run_path: Path) -> Session:
    """Return the session of a finished run in `run_path`."""
    with open_local_session(settings.replace(run_dir=run_path)) as (session, evaluator):
        session.learn(evaluator)
    return session


def adapt_controller(
    settings: Settings, initial_controller: Controller, system: Evaluator
) -> AdaptationResult:
    """Learn on `system` as on a robot, for at most `ROBOT_BUDGET` episodes."""
    controllers = {0: initial_controller}
    timestamps = [time.process_time()]

    def record_iteration(row: MetricsRow) -> None:
        timestamps.append(time.process_time())
        controller = session.controller
        if controller.solution != controllers[max(controllers)].solution:
            controllers[int(row["episodes"])] = controller

    with tempfile.TemporaryDirectory() as directory:
        controller_path = Path(directory, "initial.npz")
        save_controller(initial_controller, controller_path)
        robot_settings = settings.replace(
            backend="robot",
            init_from=controller_path,
            episodes=ROBOT_BUDGET,
            run_dir=Path(directory, "run"),
        )
        # `learn` raises BpeError if every episode fails.
        with open_session(robot_settings) as session, suppress(BpeError):
            session.learn(system, record_iteration)
    timestamps.append(time.process_time())
    return AdaptationResult(
        controllers=controllers,
        episode_count=session.trainer.total_episode_count,
        max_iteration_time_s=float(np.diff(timestamps).max()),
    )


def print_required_episodes(
    system_name: str, method_name: str, episode_counts: list[float]
) -> None:
    """Print the median and maximum of `episode_counts`, how many are 0, and how many are finite."""
    print_row(
        system_name,
        method_name,
        format_episode_count(np.median(episode_counts), ROBOT_BUDGET),
        format_episode_count(max(episode_counts), ROBOT_BUDGET),
        episode_counts.count(0),
        f"{np.isfinite(episode_counts).sum()} of {len(episode_counts)}",
    )
