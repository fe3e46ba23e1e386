"""The part of a fit's report about measured efforts: their prediction, and the estimates."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from bpe_ros.app import colors
from bpe_ros.app.report.page import Table
from bpe_ros.app.report.plotting import (
    FIGURE_WIDTH_IN,
    MAX_JOINT_COUNT,
    MAX_POINT_COUNT,
    render_svg,
    use_report_style,
)
from bpe_ros.identification.effort_identification import EffortComparison, EffortIdentification
from bpe_ros.identification.regression.estimates import AXIS_NAMES, Estimate, Support
from bpe_ros.robot.model import RobotModel

ROW_HEIGHT_IN = 1.5
SUPPORT_LABELS = {
    Support.DATA: "the recordings",
    Support.DATA_AND_URDF: "the recordings and the URDF",
    Support.PRIOR: "not shown by the recordings",
}


@dataclass(frozen=True)
class EffortSection:
    """The variables of the template. `is_held_out` tells which efforts `plot` shows."""

    is_held_out: bool
    plot: Markup
    estimate_table: Table


def create_effort_section(efforts: EffortIdentification, model: RobotModel) -> EffortSection:
    """Show the held-out efforts, or the fitted efforts if none were held out."""
    is_held_out = efforts.compute_held_out_errors() is not None
    if is_held_out and efforts.validation is not None:
        comparison = efforts.validation.select_windows(efforts.is_held_out)
    else:
        comparison = efforts.compare_efforts(efforts.fit.dynamics, efforts.fit.delay)
    return EffortSection(
        is_held_out=is_held_out,
        plot=_plot_efforts(comparison, efforts.windows.hop_s, model),
        estimate_table=_create_estimate_table(efforts, model),
    )


def _plot_efforts(comparison: EffortComparison, period: float, model: RobotModel) -> Markup:
    """Return an SVG with a row for each joint that has efforts, from their first window."""
    is_valid = np.isfinite(comparison.measured)
    joint_indices = np.flatnonzero(is_valid.any(axis=0))[:MAX_JOINT_COUNT]
    window_indices = np.arange(is_valid.any(axis=1).argmax(), len(is_valid))[:MAX_POINT_COUNT]
    time = period * (window_indices - window_indices[0])
    with use_report_style():
        height = 0.8 + ROW_HEIGHT_IN * len(joint_indices)
        figure = Figure(figsize=(FIGURE_WIDTH_IN, height), layout="constrained")
        column = figure.subplots(len(joint_indices), squeeze=False, sharex=True)[:, 0]
        for index, axes in zip(joint_indices, column, strict=True):
            measured = comparison.measured[:, index]
            urdf = comparison.urdf[:, index]
            fitted = comparison.fitted[:, index]
            axes.plot(time, urdf[window_indices], color=colors.ORANGE, linewidth=1, label="URDF")
            axes.plot(
                time, measured[window_indices], color=colors.GRAY, linewidth=3, label="measured"
            )
            axes.plot(time, fitted[window_indices], color=colors.BLUE, linewidth=1, label="fitted")
            unit = "N" if model.limits.is_prismatic[index] else "N m"
            errors = EffortComparison(measured, urdf, fitted).compute_rms_errors()
            assert errors is not None
            axes.set_title(
                f"{model.joint_names[index]}: RMS error {errors.fitted:.3g} {unit} "
                f"(URDF: {errors.urdf:.3g})"
            )
            axes.set_ylabel(unit)
        column[-1].set_xlabel("Seconds")
        handles, labels = column[0].get_legend_handles_labels()
        figure.legend(handles, labels, frameon=False, ncols=3, loc="outside upper right")
        return render_svg(figure)


def _create_estimate_table(efforts: EffortIdentification, model: RobotModel) -> Table:
    estimates = efforts.estimates
    urdf_dynamics = model.tree.urdf_dynamics
    rows = []
    for link_name, payload in estimates.payloads.items():
        rows.append(_format_row(f"payload on {link_name}: mass", "", payload.mass))
        if payload.is_detected:
            for axis, coordinate in zip(AXIS_NAMES, payload.center, strict=True):
                rows.append(_format_row(f"payload on {link_name}: center {axis}", "", coordinate))
    for index, (joint_name, joint_estimates) in enumerate(estimates.joints.items()):
        for field_name, estimate in joint_estimates.items():
            urdf_value = getattr(urdf_dynamics, field_name)[index]
            rows.append(_format_row(f"{joint_name}: {field_name}", f"{urdf_value:.3g}", estimate))
    for inertial, (link_name, mass) in zip(
        urdf_dynamics.inertial, estimates.body_masses.items(), strict=True
    ):
        rows.append(_format_row(f"{link_name}: mass", f"{inertial[0]:.3g}", mass))
    return Table(["", "URDF", "Fitted", "95% interval", "Determined by"], rows)


def _format_row(label: str, urdf_text: str, estimate: Estimate) -> list[str]:
    interval = f"{estimate.lower:.3g} to {estimate.upper:.3g}"
    return [label, urdf_text, f"{estimate.value:.3g}", interval, SUPPORT_LABELS[estimate.support]]
