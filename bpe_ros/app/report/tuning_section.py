"""The report's section on a tuning run: each parameter's trial values, and its importance."""

import math
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from bpe_ros.app import colors
from bpe_ros.app.report.page import Table
from bpe_ros.app.report.plotting import FIGURE_WIDTH_IN, render_svg, use_report_style
from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.importance import estimate_importance
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.episode_log import read_episode_entries
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.tuning.parameter_range import ParameterRange
from bpe_ros.tuning.parameterization import TunableParameters

PLOT_COLUMN_COUNT = 3
MAX_TITLE_LENGTH = 36
MIN_REPORTED_IMPORTANCE = 0.1


@dataclass(frozen=True)
class TuningSection:
    parameter_table: Table
    plot: Markup


def create_tuning_section(run: RunDirectory) -> TuningSection | None:
    """Return the section of a run that tuned parameters, or None if it has no scored trial."""
    controller = load_controller(run.path)
    parameters = controller.policy
    trials = [trial for trial in read_episode_entries(run.path) if trial.is_scored]
    if not isinstance(parameters, TunableParameters) or not trials:
        return None
    candidates = [load_controller(trial.get_candidate_path(run.path)).solution for trial in trials]
    coordinates = np.array([candidate.mean_parameters for candidate in candidates])
    returns = np.array([trial.episode_return for trial in trials], float)
    sigma = np.array(
        [parameter_range.compute_initial_sigma() for parameter_range in parameters.ranges]
    )
    importance = estimate_importance(coordinates / sigma, returns)
    final_values = parameters.decode_elements(controller.members)
    rows = [
        [
            parameter_range.label,
            str(parameter_range.original),
            str(final_values[index]),
            f"{parameter_range.lower:g} to {parameter_range.upper:g}",
            _format_importance(importance.get(index)),
        ]
        for index, parameter_range in enumerate(parameters.ranges)
    ]
    trial_values = [parameters.decode_elements(candidate.members) for candidate in candidates]
    return TuningSection(
        parameter_table=Table(["Parameter", "Original", "Result", "Range", "Importance"], rows),
        plot=_plot_trials(parameters.ranges, np.array(trial_values, float), returns, final_values),
    )


def _format_importance(fraction: float | None) -> str:
    if fraction is None:
        return "no evidence"
    if fraction < MIN_REPORTED_IMPORTANCE:
        return f"under {MIN_REPORTED_IMPORTANCE:.0%}"
    return f"about {round(fraction, 1):.0%}"


def _plot_trials(
    ranges: tuple[ParameterRange, ...],
    trial_values: Array,
    returns: Array,
    final_values: list[float],
) -> Markup:
    """Return an SVG with a plot for each column of the (trials, parameters) `trial_values`."""
    row_count = math.ceil(len(ranges) / PLOT_COLUMN_COUNT)
    with use_report_style():
        figure = Figure(figsize=(FIGURE_WIDTH_IN, 2.1 * row_count), layout="constrained")
        for index, parameter_range in enumerate(ranges):
            axes = figure.add_subplot(row_count, PLOT_COLUMN_COUNT, index + 1, xlabel="Trial")
            axes.set_title(parameter_range.element_name[-MAX_TITLE_LENGTH:], fontsize=9)
            is_log_scale = parameter_range.log_offset == 0
            if is_log_scale:
                axes.set_yscale("log")
                axes.yaxis.set(major_formatter="{x:g}", minor_formatter=LogFormatter())
            _plot_parameter(axes, trial_values[:, index], returns)
            axes.axhline(final_values[index], color=colors.GREEN, linewidth=1, linestyle="--")
        return render_svg(figure)


def _plot_parameter(axes: Axes, parameter_values: Array, returns: Array) -> None:
    trial_numbers = 1 + np.arange(len(parameter_values))
    ranks = returns.argsort().argsort()
    is_finite = np.isfinite(returns)
    axes.plot(trial_numbers, parameter_values, color=colors.LIGHT_GRAY, linewidth=1, zorder=0)
    axes.scatter(
        trial_numbers[is_finite],
        parameter_values[is_finite],
        s=16,
        c=ranks[is_finite],
        cmap="Blues",
        vmin=-len(parameter_values) / 3,  # so that the worst trial is not white
    )
    axes.scatter(
        trial_numbers[~is_finite], parameter_values[~is_finite], s=24, c=colors.RED, marker="x"
    )
