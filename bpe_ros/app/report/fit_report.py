"""The report of a fit: measurements against predictions, and the identified parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bpe_ros.app import colors
from bpe_ros.app.report.effort_section import create_effort_section
from bpe_ros.app.report.page import Table, write_page
from bpe_ros.app.report.plotting import (
    FIGURE_WIDTH_IN,
    MAX_JOINT_COUNT,
    render_svg,
    use_report_style,
    wrap_joint_label,
)
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.pipeline import IdentificationResult
from bpe_ros.identification.shooting.segments import POSITION_INDEX
from bpe_ros.robot.dynamics import DynamicsParameters, get_inertia_tensor
from bpe_ros.robot.model import RobotModel

MAX_TRAJECTORY_COUNT = 3
MAX_SEGMENT_COUNT = 16  # per trajectory
MAX_TITLE_LENGTH = 30
JOINT_FIELD_LABELS = {"damping": "damping", "friction": "dry friction", "armature": "rotor inertia"}
DRIVE_FIELD_LABELS = {"gain": "motor gain", "lag": "lag"}
CURVE_COLORS = {"measured": colors.BLACK, "URDF": colors.ORANGE, "fitted": colors.BLUE}


@dataclass(frozen=True, eq=False)
class _NamedTrajectory:
    recording_name: str
    trajectory: Trajectory


def write_fit_report(path: Path, result: IdentificationResult, summary_lines: list[str]) -> None:
    """Write the page to `path`. Each of `summary_lines` is a paragraph of plain text."""
    effort_section = None
    if result.efforts is not None:
        effort_section = create_effort_section(result.efforts, result.model.robot_model)
    write_page(
        path,
        "fit.html",
        title=f"{result.model.robot_model.name}, fitted",
        summary_lines=summary_lines,
        effort_section=effort_section,
        prediction_plot=_plot_predictions(result) if result.shooting_fields else None,
        parameter_table=_create_parameter_table(result),
    )


def _create_parameter_table(result: IdentificationResult) -> Table:
    model = result.model.robot_model
    fields = result.shooting_fields
    urdf_values = _label_parameters(model, result.urdf_predictor.dynamics, fields)
    fitted_values = _label_parameters(model, result.model.posterior.mode, fields)
    samples = _label_parameters(model, result.model.posterior.samples, fields)
    rows = [
        [label, f"{value:.3g}", f"{fitted_values[label]:.3g} ± {np.std(samples[label]):.2g}"]
        for label, value in urdf_values.items()
    ]
    return Table(["", "URDF", "Fitted"], rows)


def _label_parameters(
    model: RobotModel, dynamics: DynamicsParameters, fields: Sequence[str]
) -> dict[str, Array]:
    """Return the parameters in `fields` by label, each with the batch shape of `dynamics`."""
    values_by_label: dict[str, Array] = {}
    if "inertial" in fields:
        values_by_label |= _label_inertials(model, dynamics)
    for index, name in enumerate(model.joint_names):
        field_labels = JOINT_FIELD_LABELS
        if index < model.driven_count:
            field_labels = JOINT_FIELD_LABELS | DRIVE_FIELD_LABELS
        for field_name, label in field_labels.items():
            if field_name in fields:
                values_by_label[f"{name}: {label}"] = getattr(dynamics, field_name)[..., index]
    values_by_label["delay"] = dynamics.delay
    return values_by_label


def _label_inertials(model: RobotModel, dynamics: DynamicsParameters) -> dict[str, Array]:
    values_by_label = {}
    for index, joint in enumerate(model.tree.joints):
        inertial = dynamics.inertial[..., index, :]  # in a frame whose z axis is the joint's axis
        values_by_label[f"{joint.child}: mass"] = inertial[..., 0]
        if not joint.is_prismatic:
            axis_distance = np.hypot(inertial[..., 1], inertial[..., 2])
            axial_inertia = get_inertia_tensor(inertial)[..., 2, 2]
            values_by_label[f"{joint.child}: center of mass, from the axis"] = axis_distance
            values_by_label[f"{joint.child}: inertia about the center of mass"] = axial_inertia
    return values_by_label


def _select_trajectories(result: IdentificationResult) -> list[_NamedTrajectory]:
    """Return the first trajectory of each recording, in descending order of position error.

    A single recording gives several trajectories. There are at most `MAX_TRAJECTORY_COUNT`.
    """
    recordings = []
    rms_errors = []
    for recording, errors in zip(result.simulated_recordings, result.recording_errors, strict=True):
        if errors.position is not None:
            recordings.append(recording)
            rms_errors.append(errors.position.rms.fitted)
    selected_trajectories = []
    for index in np.argsort(np.negative(rms_errors), kind="stable"):
        recording = recordings[index]
        trajectories = recording.trajectories[:1] if len(recordings) > 1 else recording.trajectories
        selected_trajectories += [
            _NamedTrajectory(recording.name, trajectory) for trajectory in trajectories
        ]
    if "inertial" not in result.shooting_fields:  # the plot only shows the drives' response
        return selected_trajectories[:1]
    return selected_trajectories[:MAX_TRAJECTORY_COUNT]


def _plot_predictions(result: IdentificationResult) -> Markup:
    """Return an SVG with a row for each joint, and a column for each selected trajectory."""
    joint_names = result.model.robot_model.joint_names[:MAX_JOINT_COUNT]
    selected_trajectories = _select_trajectories(result)
    with use_report_style():
        figure = Figure(figsize=(FIGURE_WIDTH_IN, 1 + 1.6 * len(joint_names)), layout="constrained")
        grid = figure.subplots(
            len(joint_names), len(selected_trajectories), squeeze=False, sharex="col"
        )
        for named_trajectory, column in zip(selected_trajectories, grid.T, strict=True):
            _plot_trajectory(column, result, named_trajectory.trajectory)
            column[0].set_title(named_trajectory.recording_name[-MAX_TITLE_LENGTH:])
            column[-1].set_xlabel("Seconds")
        for name, axes in zip(joint_names, grid[:, 0], strict=True):
            axes.set_ylabel(wrap_joint_label(name), fontsize=9)
        handles, labels = grid[0, 0].get_legend_handles_labels()
        figure.legend(handles, labels, frameon=False, ncols=3, loc="outside upper right")
        return render_svg(figure)


def _plot_trajectory(
    axes_by_joint: Sequence[Axes], result: IdentificationResult, trajectory: Trajectory
) -> None:
    """Plot the measured positions of the first segments, with the URDF and fitted predictions."""
    states_by_label = {}
    predictors_by_label = {"URDF": result.urdf_predictor, "fitted": result.fitted_predictor}
    for label, predictor in predictors_by_label.items():
        segments = predictor.create_segments([trajectory])
        indices = np.arange(min(len(segments), MAX_SEGMENT_COUNT))
        states_by_label[label] = segments.predict_states(predictor.dynamics, indices)
    states_by_label["measured"] = segments.measured_states[indices]

    def join_segments(values: Array) -> Array:
        """Return one curve for (segments, samples) `values`, with a gap after each segment."""
        return np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan).ravel()

    time = join_segments(segments.time[indices])
    for joint_index, axes in enumerate(axes_by_joint):
        for label, color in CURVE_COLORS.items():
            position = states_by_label[label][:, POSITION_INDEX, joint_index]
            axes.plot(time, join_segments(position), color=color, linewidth=1, label=label)
