"""`bpe fit`: system identification from recordings."""

from dataclasses import dataclass, replace

import yaml

from bpe_ros.app.fit_summary import format_fit_summary
from bpe_ros.app.report.fit_report import write_fit_report
from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import write_atomically
from bpe_ros.core.process import format_shell_path
from bpe_ros.identification.fitted_model import load_fitted_model
from bpe_ros.identification.fitted_urdf import format_fitted_urdf
from bpe_ros.identification.model_adaptation import apply_fitted_model
from bpe_ros.identification.pipeline import IdentificationResult, identify_dynamics
from bpe_ros.recordings.recording import Recording
from bpe_ros.robot.urdf.reader import relocate_urdf
from bpe_ros.settings import Settings
from bpe_ros.storage.file_names import DYNAMICS_FILE, FITTED_URDF_FILE
from bpe_ros.storage.run_directory import RunDirectory, create_run_directory
from bpe_ros.storage.run_recording import inherit_run_settings, load_fit_robot, read_fit_recording

MAX_POSITION_COUNT = 500_000  # rows times joints, in all recordings


@dataclass(frozen=True, eq=False)
class Fit:
    """A plausible fit that has yet to be written, and the paragraphs that describe it."""

    settings: Settings
    robot: CommandedRobot
    identification: IdentificationResult
    summary_lines: list[str]


def fit_model(settings: Settings) -> str:
    """Fit the recordings, write the model into `run_dir`, and return a summary for the user.

    Raises:
        BpeError: for unreadable or implausible recordings. No file is written in that case.
    """
    if not settings.recordings:
        raise BpeError("fitting needs recordings:=[..]: CSV files, bags, or runs on a robot")
    if settings.run_dir and settings.run_dir.exists():
        RunDirectory(settings.run_dir).require_empty()
    inherited = inherit_run_settings(settings)
    fit = fit_recordings(inherited.settings)
    fit = replace(fit, summary_lines=[*inherited.notices, *fit.summary_lines])
    return write_fit(fit, create_run_directory(settings.run_dir, f"{fit.robot.model.name}-model"))


def fit_recordings(settings: Settings) -> Fit:
    """Fit the robot of `settings` to `settings.recordings`, or raise `BpeError`."""
    robot = load_fit_robot(settings)
    earlier_model = None
    if settings.model:
        earlier_model = apply_fitted_model(robot, load_fitted_model(settings.model))
        robot = earlier_model.robot
    recordings = _read_recordings(robot, settings)
    identification = identify_dynamics(robot, recordings, earlier_model)
    return Fit(
        settings=settings,
        robot=robot,
        identification=identification,
        summary_lines=format_fit_summary(robot, recordings, identification),
    )


def write_fit(fit: Fit, directory: RunDirectory) -> str:
    """Write the model, its URDF and its report into `directory`, and return the summary."""
    settings = fit.settings
    identification = fit.identification
    urdf = format_fitted_urdf(fit.robot.model, identification.urdf_dynamics)
    if settings.urdf:  # other simulators cannot load absolute `file://` mesh URLs
        urdf = relocate_urdf(urdf, directory.path, settings.urdf, settings.xacro_args)
    write_atomically(directory.path / FITTED_URDF_FILE, urdf.encode())
    identification.model.save(directory.path)
    if identification.efforts is not None:
        stored_values = identification.efforts.estimates.to_stored_values()
        text = yaml.safe_dump(
            stored_values, sort_keys=False, allow_unicode=True, default_flow_style=None
        )
        write_atomically(directory.path / DYNAMICS_FILE, text.encode())
    write_fit_report(directory.report_path, identification, fit.summary_lines)
    shell_path = format_shell_path(directory.path)
    location_line = (
        f"{FITTED_URDF_FILE} and {directory.report_path.name} are in {shell_path}. "
        f"Learn in the fitted model with model:={shell_path}"
    )
    return "\n".join([*fit.summary_lines, location_line])


def _read_recordings(robot: CommandedRobot, settings: Settings) -> list[Recording]:
    paths = settings.recordings
    has_unique_names = len({path.name for path in paths}) == len(paths)
    recordings = []
    position_count = 0
    for path in paths:
        recording = read_fit_recording(path, robot, settings)
        if not has_unique_names:
            recording = replace(recording, name=format_shell_path(path))
        position_count += sum(trajectory.position.size for trajectory in recording.trajectories)
        if position_count > MAX_POSITION_COUNT:
            raise BpeError(
                f"the recordings up to {path} have {position_count:,} positions (rows times "
                f"joints), but the maximum is {MAX_POSITION_COUNT:,}; use fewer or shorter ones"
            )
        recordings.append(recording)
    return recordings
