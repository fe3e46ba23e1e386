"""`bpe watch`: shows a run's episodes in PyBullet's GUI, or writes them as a GIF."""

import os
import sys
from pathlib import Path

from bpe_ros.app.renderer import format_caption, show_in_gui, write_gif
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import require_replaceable
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_task_settings
from bpe_ros.training.evaluation import simulate_preview
from bpe_ros.training.problem import create_problem

DEFAULT_GIF_FILE = "watch.gif"


def watch_run(run_path: Path, gif_path: Path | None = None, trust_code: bool = False) -> None:
    """Show the run's recorded episodes, or else simulated ones. The reward is not executed.

    Args:
        gif_path: the GIF file to write. If None, the GUI opens; without a display, the GIF is
            written into the run's directory.
        trust_code: whether the run's `bpe_ros.Task` subclass may be executed.
    """
    run = RunDirectory(run_path)
    if gif_path is not None:
        require_replaceable(gif_path, (".gif",))
    problem = create_problem(load_task_settings(run, trust_code), load_user_code=False)
    if problem.task.robot is None:
        raise BpeError(
            f"the task of {run_path} has no URDF, so it cannot be shown; "
            "run its controller with bpe_ros.load_controller, and render that"
        )
    preview = simulate_preview(problem, run, include_reward_terms=False)
    preview = preview.with_recorded_episodes(run.path)
    if gif_path is None and _has_display():
        print(format_caption(preview, episode_index=-1), flush=True)
        show_in_gui(preview)
        return
    gif_path = gif_path or run.path / DEFAULT_GIF_FILE
    write_gif(preview, gif_path)
    print(gif_path)


def _has_display() -> bool:
    return bool(os.environ.get("DISPLAY")) or sys.platform != "linux"
