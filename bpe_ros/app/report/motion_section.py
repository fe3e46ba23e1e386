"""The report's section on a planned motion: its duration, its clearance and the tool's error."""

import math
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from bpe_ros.app.report.joint_section import COLORS_BY_EPISODE_COUNT
from bpe_ros.app.report.page import Table
from bpe_ros.app.report.plotting import (
    FIGURE_WIDTH_IN,
    MAX_POINT_COUNT,
    render_svg,
    use_report_style,
)
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.robot.rest import find_end_index, find_start_index
from bpe_ros.robot.tool import find_tool_link
from bpe_ros.storage.preview import EpisodePreview

MILLIMETERS_PER_METER = 1000


@dataclass(frozen=True)
class MotionSection:
    """The table, and the plot of the error of `tool_link` from its reference or its command."""

    table: Table
    plot: Markup
    tool_link: str
    has_reference: bool


def create_motion_section(preview: EpisodePreview) -> MotionSection | None:
    """Return the section, or None if the episodes of `preview` do not follow a planned motion."""
    if not preview.is_planned_motion:
        return None
    tool_link = find_tool_link(preview.model, preview.tool)
    errors_mm = []
    columns = []
    for episode in preview.episodes:
        desired_path = _get_desired_path(preview, episode.trajectory)
        error_mm = _compute_tool_error(preview, tool_link, episode.trajectory, desired_path)
        errors_mm.append(error_mm)
        end_index = find_end_index(desired_path)
        scored_samples = preview.scored_samples
        if preview.reference_path is None:  # the rest after the motion would dilute the RMS
            scored_samples = slice(end_index + 1)
        scored_error_mm = error_mm[scored_samples]
        rms_error_mm = math.nan
        max_error_mm = math.nan
        if scored_error_mm.size:  # an episode may have been stopped earlier
            rms_error_mm = np.sqrt(np.mean(scored_error_mm**2))
            max_error_mm = scored_error_mm.max()
        step_count = max(end_index - find_start_index(desired_path), 0)
        clearance = preview.clearances.get(episode.label, math.nan)
        columns.append(
            {
                "Duration (s)": f"{step_count * episode.trajectory.time[1]:.5g}",
                "Minimum clearance (mm)": _format_distance(MILLIMETERS_PER_METER * clearance),
                "RMS tool error (mm)": _format_distance(rms_error_mm),
                "Maximum tool error (mm)": _format_distance(max_error_mm),
            }
        )
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return MotionSection(
        table=Table(["", *(episode.label for episode in preview.episodes)], rows),
        plot=_plot_errors(preview, errors_mm),
        tool_link=tool_link,
        has_reference=preview.reference_path is not None,
    )


def _get_desired_path(preview: EpisodePreview, trajectory: Trajectory) -> Array:
    """Return the (samples, driven) reference, or else the commanded positions."""
    if preview.reference_path is not None:
        return preview.reference_path
    return np.vstack([preview.scene.home[: preview.model.driven_count], trajectory.command])


def _compute_tool_error(
    preview: EpisodePreview, tool_link: str, trajectory: Trajectory, desired_path: Array
) -> Array:
    """Return the (samples,) distances in mm. The passive joints are where they were measured."""
    model = preview.model
    sample_count = min(len(trajectory.time), len(desired_path))
    position = trajectory.position[:sample_count]
    desired_position = position.copy()
    desired_position[:, : model.driven_count] = desired_path[:sample_count]
    measured_point, desired_point = model.compute_link_transform(
        tool_link, np.stack([position, desired_position])
    )[..., :3, 3]
    return MILLIMETERS_PER_METER * np.linalg.norm(measured_point - desired_point, axis=1)


def _format_distance(distance_mm: float) -> str:
    if math.isnan(distance_mm):
        return "unknown"
    if math.isinf(distance_mm):
        return "no obstacle"
    return np.format_float_positional(distance_mm, precision=3, fractional=False, trim="-")


def _plot_errors(preview: EpisodePreview, errors_mm: list[Array]) -> Markup:
    """Return an SVG of the errors. A long curve is reduced to the peak of each interval."""
    colors = COLORS_BY_EPISODE_COUNT[len(preview.episodes)]
    with use_report_style():
        figure = Figure(figsize=(FIGURE_WIDTH_IN, 2.8), layout="constrained")
        axes = figure.add_subplot(xlabel="Seconds")
        axes.set_title("Tool error (mm)")
        for episode, error_mm, color in zip(preview.episodes, errors_mm, colors, strict=True):
            indices = np.arange(0, len(error_mm), 1 + len(error_mm) // MAX_POINT_COUNT)
            peak_error_mm = np.maximum.reduceat(error_mm, indices)
            time = episode.trajectory.time[indices]
            axes.plot(time, peak_error_mm, color=color, linewidth=1.2, label=episode.label)
        axes.set_ylim(bottom=0)
        figure.legend(frameon=False, ncols=3, loc="outside upper right")
        return render_svg(figure)
