"""`bpe_ros.learn`: trains a controller from Python, in one process and without ROS."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from bpe_ros.app.report.session_report import write_session_report
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.run_settings import load_command_settings
from bpe_ros.training.session import open_local_session


class Result(NamedTuple):
    """The result of `learn`.

    Attributes:
        controller_return: the controller's mean return in its last evaluation.
        episodes: the number of episodes that the run has used, including evaluation episodes.
    """

    run_dir: Path
    controller: Controller
    controller_return: float
    episodes: int


def learn(config: str | os.PathLike[str] | None = None, **settings: Any) -> Result:
    """Learn in this process, as `bpe learn --no-ros` does, and write a run directory.

    Args:
        config: the path of a YAML settings file.
        settings: values by setting name, which override the values in `config`.

    Raises:
        BpeError: if a setting is invalid, or the final controller fails.
    """
    run_settings = load_command_settings("learn", config, settings)
    # As in `run_main`: more BLAS threads only compete for cores, and may round differently.
    with threadpool_limits(1), open_local_session(run_settings) as (session, evaluator):
        session.learn(evaluator)
        write_session_report(session)
    session.require_valid_controller()
    return Result(
        run_dir=session.run.path,
        controller=session.controller,
        controller_return=session.outcome.final_return.mean,
        episodes=session.trainer.total_episode_count,
    )
