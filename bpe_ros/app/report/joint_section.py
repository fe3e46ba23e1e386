"""The report's section on each joint's motion, commands and limits, and on the reward's terms."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bpe_ros.app import colors
from bpe_ros.app.report.page import Table
from bpe_ros.app.report.plotting import (
    FIGURE_WIDTH_IN,
    MAX_JOINT_COUNT,
    MAX_POINT_COUNT,
    render_svg,
    use_report_style,
    wrap_joint_label,
)
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import JOINT_EFFORT, JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.robot.limits import JointLimits
from bpe_ros.storage.preview import EpisodePreview
from bpe_ros.storage.returns import format_return

SIGNAL_TITLES = {JOINT_POSITION: "Position", JOINT_VELOCITY: "Velocity", JOINT_EFFORT: "Effort"}
COLORS_BY_EPISODE_COUNT = {
    1: (colors.GRAY,),
    2: (colors.GRAY, colors.BLUE),
    3: (colors.GRAY, colors.ORANGE, colors.BLUE),
}
MAX_LIMIT_DISTANCE = 2  # in heights of a plot; a more distant limit would flatten the curves


@dataclass(frozen=True)
class JointSection:
    """The joint plots and tables. `reward_table` has no rows unless the reward names its terms."""

    plot: Markup
    margin_table: Table
    reward_table: Table


@dataclass(frozen=True, eq=False)
class _LimitMargins:
    """The (joints,) minimum margins over all episodes. They are infinite where there is no limit.

    Attributes:
        position: the distance to the nearest position limit, in rad or m.
        speed, effort: the unused fraction of the limit.
    """

    position: Array
    speed: Array
    effort: Array


def create_joint_section(preview: EpisodePreview) -> JointSection:
    """Return the plots and tables about the episodes of `preview`."""
    margins = _compute_margins(preview)
    return JointSection(
        plot=_plot_joints(preview, margins),
        margin_table=_create_margin_table(preview.model.joint_names, margins),
        reward_table=_create_reward_table(preview),
    )


def _compute_margins(preview: EpisodePreview) -> _LimitMargins:
    limits = preview.model.limits
    position_margin = np.full(preview.model.joint_count, np.inf)
    speed_margin = position_margin.copy()
    effort_margin = position_margin.copy()
    for episode in preview.episodes:
        position = episode.trajectory.position
        distance = np.minimum(position - limits.lower, limits.upper - position)
        position_margin = np.fmin(position_margin, distance.min(axis=0))
        peak_speed = abs(episode.trajectory.velocity).max(axis=0)
        speed_margin = np.fmin(speed_margin, 1 - peak_speed / limits.speed)
        peak_effort = abs(episode.trajectory.effort).max(axis=0, initial=0)
        driven = slice(len(peak_effort))  # driven joints precede passive joints
        unused_effort = 1 - peak_effort / limits.effort[driven]
        effort_margin[driven] = np.fmin(effort_margin[driven], unused_effort)
    speed_margin[np.isinf(limits.speed)] = np.inf
    return _LimitMargins(position=position_margin, speed=speed_margin, effort=effort_margin)


def _create_margin_table(joint_names: tuple[str, ...], margins: _LimitMargins) -> Table:
    rows = [
        [
            name,
            _format_margin(margins.position[index], ".3g"),
            _format_margin(margins.speed[index], ".0%"),
            _format_margin(margins.effort[index], ".0%"),
        ]
        for index, name in enumerate(joint_names)
    ]
    return Table(["Joint", "Position margin", "Speed margin", "Effort margin"], rows)


def _format_margin(margin: float, format_spec: str) -> str:
    return format(margin, format_spec) if math.isfinite(margin) else ""


def _create_reward_table(preview: EpisodePreview) -> Table:
    term_names = dict.fromkeys(name for episode in preview.episodes for name in episode.terms)
    rows = []
    for name in term_names:
        term_values = [episode.terms.get(name, math.nan) for episode in preview.episodes]
        rows.append([name, *map(format_return, term_values)])
    return Table(["Term", *(episode.label for episode in preview.episodes)], rows)


def _plot_joints(preview: EpisodePreview, margins: _LimitMargins) -> Markup:
    """Return an SVG with a row for each of the `MAX_JOINT_COUNT` joints nearest to a limit."""
    min_margins = np.min([margins.position, margins.speed, margins.effort], axis=0)
    joint_indices = np.sort(np.argsort(min_margins, kind="stable")[:MAX_JOINT_COUNT])
    signals = preview.episodes[0].trajectory.signals
    signal_names = [name for name in SIGNAL_TITLES if signals[name].size]
    with use_report_style():
        figure = Figure(
            figsize=(FIGURE_WIDTH_IN, 0.95 + 1.45 * len(joint_indices)), layout="constrained"
        )
        grid = figure.subplots(len(joint_indices), len(signal_names), squeeze=False)
        for joint_index, row in zip(joint_indices, grid, strict=True):
            for signal_name, axes in zip(signal_names, row, strict=True):
                _plot_signal(axes, preview, signal_name, joint_index)
                _plot_limits(axes, _get_bounds(preview.model.limits, signal_name)[:, joint_index])
            row[0].set_ylabel(wrap_joint_label(preview.model.joint_names[joint_index]), fontsize=9)
        for signal_name, column in zip(signal_names, grid.T, strict=True):
            column[0].set_title(SIGNAL_TITLES[signal_name])
            column[-1].set_xlabel("Seconds")
        figure.align_ylabels()
        handles, labels = grid[0, 0].get_legend_handles_labels()
        figure.legend(handles, labels, frameon=False, ncols=3, loc="outside upper right")
        return render_svg(figure)


def _plot_signal(axes: Axes, preview: EpisodePreview, signal_name: str, joint_index: int) -> None:
    """Plot each episode, with its commands if they are set points of this signal."""
    interface = preview.command_interface
    episode_colors = COLORS_BY_EPISODE_COUNT[len(preview.episodes)]
    for episode, color in zip(preview.episodes, episode_colors, strict=True):
        trajectory = episode.trajectory
        samples = trajectory.signals[signal_name]
        _plot_column(axes, trajectory.time, samples, joint_index, color=color, label=episode.label)
        if interface is not None and interface.commanded_signal == signal_name:
            time = interface.get_command_times(trajectory.time)
            _plot_column(axes, time, trajectory.command, joint_index, color=color, linestyle=":")


def _plot_column(axes: Axes, time: Array, samples: Array, joint_index: int, **style: Any) -> None:
    """Plot one joint's column of `samples`. A passive joint has no command or effort column."""
    if joint_index < samples.shape[1]:
        stride = 1 + len(samples) // MAX_POINT_COUNT
        column = samples[::stride, joint_index]
        axes.plot(time[: len(samples) : stride], column, linewidth=1.2, **style)


def _get_bounds(limits: JointLimits, signal_name: str) -> Array:
    """Return the (2, joints) lower and upper bounds of a signal."""
    if signal_name == JOINT_POSITION:
        return np.array([limits.lower, limits.upper])
    magnitude = limits.speed if signal_name == JOINT_VELOCITY else limits.effort
    return np.array([-magnitude, magnitude])


def _plot_limits(axes: Axes, bounds: Array) -> None:
    if not axes.lines:
        axes.set_axis_off()
        return
    bottom, top = axes.get_ylim()
    max_distance = MAX_LIMIT_DISTANCE * (top - bottom)
    for bound in bounds:
        if bottom - max_distance < bound < top + max_distance:
            axes.axhline(bound, color=colors.RED, linewidth=1, linestyle="--")
    axes.locator_params(nbins=3)
    axes.tick_params(labelsize=8)
