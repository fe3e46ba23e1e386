"""Writes the preview and the report of a run that is open for learning."""

from bpe_ros.storage.preview import save_preview
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.evaluation import simulate_preview
from bpe_ros.training.session import Session


def write_session_report(session: Session) -> None:
    """Write `rehearsal.npz` and `report.html` for the last checkpoint of `session`."""
    if isinstance(session.problem.task, RobotTask):
        # On a robot, the reward may depend on a signal that is not simulated.
        include_reward_terms = not session.settings.is_on_robot
        preview = simulate_preview(session.problem, session.run, include_reward_terms)
        save_preview(preview, session.run.path)

    from bpe_ros.app.report.run_report import write_report  # imports Matplotlib, which is slow

    write_report([session.run])
