"""Plots the metrics of one or more runs against the episode count."""

from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from bpe_ros.app.colors import get_run_color
from bpe_ros.app.report.plotting import (
    FIGURE_WIDTH_IN,
    MAX_POINT_COUNT,
    render_svg,
    use_report_style,
)
from bpe_ros.core.arrays import Array

Metrics = Mapping[str, Array]
"""The columns of `metrics.csv`, by name."""

OPTIMIZER_METRIC_TITLES = {
    "entropy": "Entropy per parameter",
    "ess": "Effective sample size",
    "beta": "Inverse temperature",
}
RETURN_TITLE = "Return: candidates (line), their standard deviation (band), the controller (dots)"
# Negative returns get a logarithmic axis if the minimum is below this multiple of the return at
# `LATE_RETURN_QUANTILE`, which is typical of the end of a run.
MIN_LOG_SCALE_COST_RATIO = 30
LATE_RETURN_QUANTILE = 0.8


def plot_learning_curves(run_names: Sequence[str], run_metrics: Sequence[Metrics]) -> Markup:
    """Return an SVG of the returns, with the optimizer's metrics below them if there are any."""
    metric_names = [name for name in OPTIMIZER_METRIC_TITLES if _has_curve(run_metrics, name)]
    with use_report_style():
        if metric_names:
            figure = Figure(figsize=(FIGURE_WIDTH_IN, 6.2), layout="constrained")
            grid = figure.add_gridspec(2, 3, height_ratios=(2, 1))
        else:
            figure = Figure(figsize=(FIGURE_WIDTH_IN, 3.8), layout="constrained")
            grid = figure.add_gridspec(1, 3)

        return_axes = figure.add_subplot(grid[0, :], xlabel="Episodes")
        return_axes.set_title(RETURN_TITLE)
        for run_index, metrics in enumerate(run_metrics):
            _plot_returns(return_axes, metrics, get_run_color(run_index))
        all_returns = np.concatenate([metrics["return_mean"] for metrics in run_metrics])
        _select_return_scale(return_axes, all_returns)
        if len(run_metrics) > 1:
            return_axes.legend(return_axes.lines, run_names, frameon=False, loc="lower right")

        for column_index, name in enumerate(metric_names):
            title = OPTIMIZER_METRIC_TITLES[name]
            axes = figure.add_subplot(grid[1, column_index], title=title, xlabel="Episodes")
            _plot_optimizer_metric(axes, name, run_metrics)
        for axes in figure.axes:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        return render_svg(figure)


def _has_curve(run_metrics: Sequence[Metrics], name: str) -> bool:
    return any(np.isfinite(metrics[name]).sum() > 1 for metrics in run_metrics)


def _plot_returns(axes: Axes, metrics: Metrics, color: str) -> None:
    metrics = {**metrics, "return_std": np.nan_to_num(metrics["return_std"])}
    curve = _downsample_metrics(metrics, "return_mean", "return_std", "return_best")
    mean = curve["return_mean"]
    lower = mean - curve["return_std"]
    upper = np.fmin(mean + curve["return_std"], curve["return_best"])
    axes.fill_between(curve["episodes"], lower, upper, color=color, alpha=0.16, linewidth=0)
    axes.plot(curve["episodes"], mean, color=color, linewidth=1.3)
    points = _downsample_metrics(metrics, "controller_return")
    axes.scatter(
        points["episodes"], points["controller_return"], s=16, c=color, edgecolors="w", zorder=3
    )


def _select_return_scale(axes: Axes, returns: Array) -> None:
    """Use a logarithmic axis for negative returns that span orders of magnitude."""
    returns = returns[np.isfinite(returns)]
    if not returns.size or returns.max() >= 0:
        return
    if returns.min() >= MIN_LOG_SCALE_COST_RATIO * np.quantile(returns, LATE_RETURN_QUANTILE):
        return
    axes.set_yscale("symlog", linthresh=-returns.max() / 10)
    axes.set_ylim(2 * returns.min(), returns.max() / 2)
    axes.yaxis.set_major_formatter(EngFormatter(sep="") if returns.max() < -1 else "{x:g}")


def _plot_optimizer_metric(axes: Axes, name: str, run_metrics: Sequence[Metrics]) -> None:
    curves = [_downsample_metrics(metrics, name) for metrics in run_metrics]
    for run_index, curve in enumerate(curves):
        axes.plot(curve["episodes"], curve[name], color=get_run_color(run_index), linewidth=1)
    if name == "beta" and any((curve[name] > 0).any() for curve in curves):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()


def _downsample_metrics(metrics: Metrics, name: str, *other_names: str) -> dict[str, Array]:
    """Return `episodes` and the named columns, for the rows in which `name` is finite.

    More than `MAX_POINT_COUNT` rows are averaged in that many bins.
    """
    column_names = ("episodes", name, *other_names)
    table = np.array([metrics[column_name] for column_name in column_names])
    table = table[:, np.isfinite(metrics[name])]
    if table.shape[1] > MAX_POINT_COUNT:
        bins = np.array_split(table, MAX_POINT_COUNT, axis=1)
        table = np.array([bin_table.mean(axis=1) for bin_table in bins]).T
    return dict(zip(column_names, table, strict=True))
