"""Checks that a fitted model predicts each recording, and that its inertia is plausible."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.identification.checks.faults import (
    EFFORT_UNIT_ADVICE,
    SETTINGS_ADVICE,
    FitFault,
    FitFaultCode,
)
from bpe_ros.identification.effort_identification import EffortIdentification
from bpe_ros.identification.prediction_errors import PositionErrors, RecordingErrors
from bpe_ros.recordings.recording import Recording
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.rigid_body import RigidBodyDynamics


@dataclass(frozen=True)
class ValidationConfig:
    """The thresholds of the validation.

    A relative error is a prediction error divided by the measured displacement.

    Attributes:
        min_error_rad: the median error below which no fault is reported.
        max_urdf_error_ratio: the maximum ratio of the fitted model's median error to the URDF's
            median error.
        max_outlier_ratio: the maximum ratio of one recording's relative error to the median
            relative error of the other recordings.
        min_outlier_error: the relative error below which a recording is not an outlier.
        max_unexplained_fraction: the maximum median relative error of the moving segments.
        min_displacement_rad: the minimum displacement of a segment that counts as moving.
        min_moving_segment_count: the minimum number of moving segments for
            `max_unexplained_fraction` to apply.
        min_inertia_ratio: the ratio of fitted inertia to URDF inertia that at least one joint must
            exceed.
        max_effort_error_ratio: the maximum ratio of an effort error to the error of a fit to only
            those efforts, or, for held-out efforts, to the error on the fitted efforts.
        min_effort_error_fraction: the effort error, over the RMS effort, below which no fault is
            reported.
        min_window_count: the minimum length of a recording that is fitted by itself.
    """

    min_error_rad: float = 0.03
    max_urdf_error_ratio: float = 1.25
    max_outlier_ratio: float = 4.0
    min_outlier_error: float = 0.25
    max_unexplained_fraction: float = 0.55
    min_displacement_rad: float = 0.15
    min_moving_segment_count: int = 3
    min_inertia_ratio: float = 0.3
    max_effort_error_ratio: float = 3.0
    min_effort_error_fraction: float = 0.05
    min_window_count: int = 25


DEFAULT_VALIDATION_CONFIG = ValidationConfig()


def check_prediction_errors(
    recording_errors: Sequence[RecordingErrors],
    config: ValidationConfig = DEFAULT_VALIDATION_CONFIG,
) -> list[FitFault | None]:
    """Return a fault for each recording that the model fails to predict, and None for the rest."""
    faults: list[FitFault | None] = []
    for errors in recording_errors:
        if errors.position is None:
            faults.append(None)
            continue
        other_errors = [
            other_recording.position
            for other_recording in recording_errors
            if other_recording is not errors and other_recording.position is not None
        ]
        faults.append(_check_position_errors(errors.position, other_errors, config))
    return faults


def check_inertia(
    robot: CommandedRobot,
    dynamics: DynamicsParameters,
    config: ValidationConfig = DEFAULT_VALIDATION_CONFIG,
) -> FitFault | None:
    """Return a fault if every joint's inertia in `dynamics` is far below its inertia in the URDF.

    Near a resonance, the efforts are too small for the torque regression to detect a wrong unit.
    """
    tree = robot.model.tree

    def compute_joint_inertias(parameters: DynamicsParameters) -> Array:
        rigid_body = RigidBodyDynamics(tree, parameters, robot.gravity)
        return rigid_body.compute_mass_matrix(robot.home).diagonal()

    max_ratio = (
        compute_joint_inertias(dynamics) / compute_joint_inertias(tree.urdf_dynamics)
    ).max()
    if max_ratio > config.min_inertia_ratio:
        return None
    return FitFault(
        FitFaultCode.EFFORT_UNIT,
        f"the fitted inertia is only {max_ratio:.2g} of the URDF's. {EFFORT_UNIT_ADVICE}",
    )


def check_effort_consistency(
    efforts: EffortIdentification,
    recordings: Sequence[Recording],
    config: ValidationConfig = DEFAULT_VALIDATION_CONFIG,
) -> list[FitFault | None]:
    """Return a fault for each recording whose efforts are fitted far better without the others."""
    comparison = efforts.compare_efforts(efforts.fit.dynamics, efforts.fit.delay)

    def check_recording(is_selected: Mask) -> FitFault | None:
        selection = comparison.select_windows(is_selected)
        error = selection.compute_rms_errors()
        if error is None or is_selected.all() or is_selected.sum() < config.min_window_count:
            return None
        if error.fitted <= config.min_effort_error_fraction * selection.rms_effort:
            return None
        separate_fit = efforts.refit_windows(is_selected)
        separate_error = (
            separate_fit and separate_fit.select_windows(is_selected).compute_rms_errors()
        )
        if (
            not separate_error
            or error.fitted <= config.max_effort_error_ratio * separate_error.fitted
        ):
            return None
        return FitFault(
            FitFaultCode.INCONSISTENT,
            f"its effort error is {error.fitted:.3g} N m with the other recordings, but "
            f"{separate_error.fitted:.3g} by itself; check for a different payload or unit",
        )

    return [check_recording(mask) for mask in efforts.select_recordings(recordings)]


def check_held_out_efforts(
    efforts: EffortIdentification | None, config: ValidationConfig = DEFAULT_VALIDATION_CONFIG
) -> FitFault | None:
    """Return a fault if held-out efforts are predicted far worse than the fitted efforts.

    The fitted motions must excite all that the held-out motion does, as in `bpe identify`.
    """
    if efforts is None or efforts.validation is None:
        return None
    held_out = efforts.validation.select_windows(efforts.is_held_out)
    held_out_error = held_out.compute_rms_errors()
    training_error = efforts.validation.select_windows(~efforts.is_held_out).compute_rms_errors()
    if held_out_error is None or training_error is None:
        return None
    max_error = max(
        config.max_effort_error_ratio * training_error.fitted,
        config.min_effort_error_fraction * held_out.rms_effort,
    )
    if held_out_error.fitted <= max_error:
        return None
    return FitFault(
        FitFaultCode.INCONSISTENT,
        f"the effort error is {held_out_error.fitted:.3g} N m on the validation motion, but "
        f"{training_error.fitted:.3g} on the others; check for a contact or a changed payload",
    )


def _check_position_errors(
    errors: PositionErrors, other_errors: Sequence[PositionErrors], config: ValidationConfig
) -> FitFault | None:
    if errors.median.fitted <= config.min_error_rad:
        return None
    symptom = f"the model's prediction error is {errors.rms.fitted:.3g} rad"
    if other_errors:
        typical_error = np.median(
            [_compute_relative_error(recording_errors, config) for recording_errors in other_errors]
        )
        max_error = max(config.min_outlier_error, config.max_outlier_ratio * typical_error)
        if _compute_relative_error(errors, config) > max_error:
            return FitFault(
                FitFaultCode.INCONSISTENT,
                f"{symptom}, far more than on the other recordings; "
                "check for a different payload, unit or controller, or for a collision",
            )
    is_worse_than_urdf = errors.median.fitted > config.max_urdf_error_ratio * errors.median.urdf
    unexplained_fraction = _compute_unexplained_fraction(errors, config)
    if is_worse_than_urdf or unexplained_fraction > config.max_unexplained_fraction:
        return FitFault(
            FitFaultCode.UNEXPLAINED,
            f"{symptom}, and the URDF's is {errors.rms.urdf:.3g}; {SETTINGS_ADVICE}",
        )
    return None


def _compute_relative_error(errors: PositionErrors, config: ValidationConfig) -> float:
    rms_displacement = float(np.sqrt(np.mean(errors.segment_displacements**2)))
    return errors.median.fitted / max(rms_displacement, config.min_error_rad)


def _compute_unexplained_fraction(errors: PositionErrors, config: ValidationConfig) -> float:
    """Return the median relative error of the faster half of the segments, or 0 if too few move.

    The selection excludes balancing, where open-loop predictions diverge.
    """
    displacements = errors.segment_displacements
    is_moving = displacements >= max(np.median(displacements), config.min_displacement_rad)
    if is_moving.sum() < config.min_moving_segment_count:
        return 0.0
    return float(np.median(errors.segment_errors[is_moving] / displacements[is_moving]))
