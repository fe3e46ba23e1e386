"""The terminal output of `bpe identify`, and the fit that follows its episodes."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from bpe_ros.app.fit import fit_recordings, write_fit
from bpe_ros.app.progress import LearningProgress, print_resume_command
from bpe_ros.app.progress_bar import ProgressBar
from bpe_ros.core.errors import BpeError
from bpe_ros.core.process import format_shell_path
from bpe_ros.identification.checks.faults import ImplausibleFitError
from bpe_ros.identification.checks.validation import check_held_out_efforts
from bpe_ros.identification.excitation.design import MOTION_NAMES
from bpe_ros.simulation.evaluator import RUNNING_STATUS
from bpe_ros.storage.metrics import MetricsRow
from bpe_ros.training.identification_trainer import IdentificationTrainer
from bpe_ros.training.session import Session


class IdentificationProgress(LearningProgress):
    """Names each motion that has run, with its tracking error."""

    def show_iteration(self, row: MetricsRow) -> None:
        trainer = self._trainer
        assert isinstance(trainer, IdentificationTrainer)
        if not row["failed"]:
            self._progress_bar.update_progress(
                row["episodes"],
                f"ran the {MOTION_NAMES[trainer.completed_count - 1]} motion, with an RMS tracking "
                f"error of {-row['return_mean']:.2g} rad",
            )
        self.status = RUNNING_STATUS


@contextmanager
def show_identification(session: Session, notice: str = "") -> Iterator[LearningProgress]:
    """Show the plan and the progress of `session`. Then fit its recordings, and print the result.

    Args:
        notice: a message to print before the plan.

    Raises:
        BpeError: if an episode fails, or the fit is implausible. The recordings are kept.
    """
    trainer = session.trainer
    assert isinstance(trainer, IdentificationTrainer)
    shell_path = format_shell_path(session.run.path)
    print(f"Identifying {session.problem.robot_task.robot.model.name}, in {shell_path}", flush=True)
    if trainer.remaining_count:
        print(notice, *_format_plan(trainer), sep="\n", flush=True)
    try:
        with ProgressBar(completed=trainer.episode_count, total=trainer.budget) as progress_bar:
            yield IdentificationProgress(trainer, progress_bar)
            progress_bar.show_message("fitting; the robot has finished")
            summary = fit_session(session)
    except (KeyboardInterrupt, BpeError):
        print_resume_command("identify", shell_path)
        raise
    print(summary, flush=True)


def fit_session(session: Session) -> str:
    """Write the files of `bpe fit` into the directory of `session`, and return the summary."""
    run = session.run
    fit = fit_recordings(session.settings.replace(recordings=[run.path]))
    fault = check_held_out_efforts(fit.identification.efforts)
    if fault is not None:
        raise ImplausibleFitError({run.path.name: fault})
    return write_fit(fit, run)


def _format_plan(trainer: IdentificationTrainer) -> list[str]:
    robot = trainer.problem.robot_task.robot
    excitation = trainer.excitation
    paths = excitation.paths
    peak_speed = abs(np.diff(paths, axis=1)).max(axis=(0, 1)) / robot.control_period
    name_width = max(map(len, robot.joint_names))
    lines = ["The first is at a third of the speed. Each starts and ends at home:"]
    for index, name in enumerate(robot.joint_names):
        unit = "m" if robot.limits.is_prismatic[index] else "rad"
        lines.append(
            f"  {name:{name_width}}  home {robot.home[index]:z5.2f}, "
            f"from {paths[..., index].min():z5.2f} to {paths[..., index].max():z5.2f} {unit}, "
            f"at up to {peak_speed[index]:.2f} {unit}/s"
        )
    intervals = [
        f"{axis} {lower:z.2f} to {upper:z.2f}"
        for axis, lower, upper in zip("xyz", *excitation.extent, strict=True)
    ]
    lines.append(
        f"The links sweep {', '.join(intervals)} m in the frame of {robot.model.root_link}, and "
        f"avoid a table at z = {excitation.table_height:.2f} m. Walls and other obstacles are "
        "unknown unless they are in objects: keep that space clear, or lower reach."
    )
    return lines
