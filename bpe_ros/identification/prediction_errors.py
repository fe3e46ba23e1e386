"""Measures how well the URDF and a fitted model predict a recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.shooting.config import DEFAULT_SHOOTING_CONFIG, ShootingConfig
from bpe_ros.identification.shooting.fit import Predictor
from bpe_ros.identification.shooting.segments import POSITION_INDEX, Segments
from bpe_ros.robot.dynamics import DynamicsParameters


@dataclass(frozen=True)
class ErrorComparison:
    """An error with the URDF's dynamics, and the same error with the fitted dynamics."""

    urdf: float
    fitted: float


@dataclass(frozen=True, eq=False)
class PositionErrors:
    """The errors of open-loop predictions over the longest horizon, in rad.

    Attributes:
        rms: the RMS position error over the whole recording.
        median: the median of the segments' RMS errors, which is robust to a few chaotic segments.
        segment_errors: (segments,) the RMS errors of the fitted dynamics.
        segment_displacements: (segments,) the measured RMS displacement from the start of each
            segment.
    """

    rms: ErrorComparison
    median: ErrorComparison
    segment_errors: Array
    segment_displacements: Array


@dataclass(frozen=True, eq=False)
class RecordingErrors:
    """The prediction errors of one recording.

    Attributes:
        name: the name of the recording.
        position: the open-loop position errors, or None if the motion was not fitted.
        effort: the RMS error of inverse dynamics in N m or N, or None if no effort was measured.
    """

    name: str
    position: PositionErrors | None
    effort: ErrorComparison | None


def compute_position_errors(
    urdf_predictor: Predictor,
    fitted_predictor: Predictor,
    trajectories: Sequence[Trajectory],
    config: ShootingConfig = DEFAULT_SHOOTING_CONFIG,
) -> PositionErrors | None:
    """Return the errors of both predictors, or None if `trajectories` is empty."""
    if not trajectories:
        return None
    urdf_segments = urdf_predictor.create_segments(trajectories, config)
    urdf_errors = _compute_all_errors(urdf_segments, urdf_predictor.dynamics)
    fitted_segments = fitted_predictor.create_segments(trajectories, config)
    fitted_errors = _compute_all_errors(fitted_segments, fitted_predictor.dynamics)
    segment_errors = _compute_segment_rms(fitted_errors)
    position = (
        fitted_segments.measured_states[:, POSITION_INDEX] / fitted_segments.unit_scale[:, None]
    )
    return PositionErrors(
        rms=ErrorComparison(
            urdf=float(np.sqrt(np.nanmean(urdf_errors**2))),
            fitted=float(np.sqrt(np.nanmean(fitted_errors**2))),
        ),
        median=ErrorComparison(
            urdf=float(np.median(_compute_segment_rms(urdf_errors))),
            fitted=float(np.median(segment_errors)),
        ),
        segment_errors=segment_errors,
        segment_displacements=_compute_segment_rms(position[..., 1:] - position[..., :1]),
    )


def _compute_all_errors(segments: Segments, dynamics: DynamicsParameters) -> Array:
    return segments.compute_position_errors(dynamics, np.arange(len(segments)))


def _compute_segment_rms(deviations: Array) -> Array:
    """Return the (segments,) RMS of (segments, joints, steps) `deviations`, ignoring NaN."""
    return np.sqrt(np.nanmean(deviations**2, axis=(1, 2)))
