"""The terminal output of a run: its progress, and a summary at the end."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from bpe_ros.app.progress_bar import ProgressBar
from bpe_ros.app.report.session_report import write_session_report
from bpe_ros.app.verdict import classify_outcome, format_outcome
from bpe_ros.core.errors import BpeError
from bpe_ros.core.process import PROGRAM_NAME, format_shell_path
from bpe_ros.core.registry import Registry
from bpe_ros.core.user_code import CodeReference
from bpe_ros.simulation.evaluator import RUNNING_STATUS
from bpe_ros.storage.file_names import PARAMETERS_FILE, REPORT_FILE
from bpe_ros.storage.metrics import MetricsRow
from bpe_ros.storage.returns import format_return
from bpe_ros.tasks import format_task_name, needs_user_code
from bpe_ros.training.base_trainer import BaseTrainer
from bpe_ros.training.session import Session


class LearningProgress:
    """Shows a trainer's episode count and returns, or a status message while the trainer waits.

    Attributes:
        status: the latest argument of `show_status`, until an iteration ends.
    """

    def __init__(self, trainer: BaseTrainer, progress_bar: ProgressBar) -> None:
        self.status = RUNNING_STATUS
        self._trainer = trainer
        self._progress_bar = progress_bar
        self._controller_return = math.nan

    def show_iteration(self, row: MetricsRow) -> None:
        """Show the metrics of an iteration that has ended."""
        if not math.isnan(row["controller_return"]):
            self._controller_return = row["controller_return"]
        description = (
            f"{row['episodes']:,.0f} of {self._trainer.budget:,} episodes, "
            f"return {format_return(row['return_mean'])}"
        )
        if not math.isnan(self._controller_return):
            description += f", controller {format_return(self._controller_return)}"
        if row["failed"] > 0:
            description += f"; {row['failed']:.0f} failed"
            if self._trainer.last_fault is not None:
                description += f": {self._trainer.last_fault}"
        self._progress_bar.update_progress(row["episodes"], description)
        self.status = RUNNING_STATUS

    def show_status(self, status: str) -> None:
        self.status = status
        self._progress_bar.show_message(status)


PROGRESS_DISPLAYS: Registry[Callable[[Session, str], AbstractContextManager[LearningProgress]]] = (
    Registry({"identify": "bpe_ros.app.identify:show_identification"})
)
"""The replacement of `show_progress` for a value of `Task.trainer_name`."""


def open_progress(session: Session, notice: str = "") -> AbstractContextManager[LearningProgress]:
    """Return `show_progress`, or the display that replaces it for the task of `session`."""
    trainer_name = session.problem.task.trainer_name or ""
    return PROGRESS_DISPLAYS.get(trainer_name, show_progress)(session, notice)


@contextmanager
def show_progress(session: Session, notice: str = "") -> Iterator[LearningProgress]:
    """Show progress while `session` learns. Then write the report, and print the next commands.

    The report is also written after an interrupt or a `BpeError`.

    Args:
        notice: a message to print before the progress bar.

    Raises:
        BpeError: if the final controller fails.
    """
    trainer = session.trainer
    shell_path = format_shell_path(session.run.path)
    task_name = format_task_name(session.settings)
    print(f"Learning {task_name} for {trainer.budget:,} episodes, in {shell_path}", flush=True)
    for line in (*session.problem.task.notices, notice):
        if line:
            print(line, flush=True)
    try:
        with ProgressBar(completed=trainer.episode_count, total=trainer.budget) as progress_bar:
            yield LearningProgress(trainer, progress_bar)
    except (KeyboardInterrupt, BpeError):
        with suppress(BpeError):  # there may be no iteration yet, or the disk may be full
            write_session_report(session)
        print_resume_command("learn", shell_path)
        raise
    write_session_report(session)
    session.require_valid_controller()
    print(_format_summary(session, shell_path), flush=True)


def print_resume_command(subcommand: str, shell_path: str) -> None:
    """Print how to continue the interrupted `subcommand` in the directory `shell_path`."""
    command = f"{PROGRAM_NAME} {subcommand} resume:=true run_dir:={shell_path}"
    print(f"Stopped. Resume with: {command}", flush=True)


def _format_summary(session: Session, shell_path: str) -> str:
    outcome = session.outcome
    controller = session.controller
    result_name = PARAMETERS_FILE if session.settings.tune else "The controller"
    arguments = shell_path
    has_function_policy = bool(CodeReference.parse(session.settings.policy).source)
    if has_function_policy or needs_user_code(session.settings):
        arguments += " trust_code:=true"
    lines = [
        f"After {session.trainer.total_episode_count:,} episodes. {format_outcome(outcome)}",
        str(classify_outcome(outcome, session.run.load_metrics())),
        *session.trainer.format_summary(),
        *controller.policy.format_parameters(controller.members),
        f"{result_name} and {REPORT_FILE} are in {shell_path}. Next:",
    ]
    lines += [f"  {PROGRAM_NAME} {name} {arguments}" for name in _list_next_subcommands(session)]
    return "\n".join(lines)


def _list_next_subcommands(session: Session) -> list[str]:
    if session.settings.tune:
        return ["deploy"]
    if session.problem.task.robot is None:
        return ["evaluate"]
    if session.outcome.has_low_success_rate:
        return ["evaluate", "watch"]
    return ["evaluate", "watch", "deploy"]
