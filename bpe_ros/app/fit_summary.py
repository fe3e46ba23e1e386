"""The text that `bpe fit` and `bpe identify` print, and with which their report begins."""

import math

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.identification.effort_identification import EffortIdentification
from bpe_ros.identification.pipeline import IdentificationResult
from bpe_ros.identification.prediction_errors import ErrorComparison, RecordingErrors
from bpe_ros.identification.regression.estimates import JOINT_FIELDS, PayloadEstimate, Support
from bpe_ros.recordings.recording import Recording
from bpe_ros.storage.file_names import DYNAMICS_FILE, FITTED_URDF_FILE


def format_fit_summary(
    robot: CommandedRobot, recordings: list[Recording], identification: IdentificationResult
) -> list[str]:
    """Return paragraphs of plain text. `robot` has the command interface that the user set."""
    lines = []
    for recording in recordings:
        lines += [f"{recording.name}: {repair}" for repair in recording.repairs]
    if identification.model.command_interface != robot.command_interface:
        lines.append("The recordings have no commands, so the model is of the efforts alone.")
    lines += [_format_recording_errors(errors) for errors in identification.recording_errors]
    if identification.held_out_error is not None:
        lines.append(_format_held_out_positions(identification.held_out_error))
    if identification.efforts is not None:
        lines += _format_effort_fit(identification.efforts)
    if not identification.has_torques:
        lines.append(
            "No efforts were measured, so only the servos' response was fitted, and "
            f"{FITTED_URDF_FILE} keeps the masses and the friction of the links that servos drive."
        )
    return lines


def _format_recording_errors(errors: RecordingErrors) -> str:
    error_texts = []
    if errors.position is not None:
        error_texts.append(_format_comparison(errors.position.rms, "rad"))
    if errors.effort is not None:
        error_texts.append(_format_comparison(errors.effort, "N m of effort"))
    return f"{errors.name}: RMS error {' and '.join(error_texts) or 'unknown'}."


def _format_comparison(error: ErrorComparison, unit: str) -> str:
    return f"{error.fitted:.3g} {unit} (URDF: {error.urdf:.3g})"


def _format_held_out_positions(error: ErrorComparison) -> str:
    if math.isnan(error.fitted):
        return "The recordings are too short to hold any of them out, so the fit is untested."
    return (
        "Half-second predictions of held-out data have an RMS error of "
        f"{_format_comparison(error, 'rad')}."
    )


def _format_effort_fit(efforts: EffortIdentification) -> list[str]:
    estimates = efforts.estimates
    held_out_error = efforts.compute_held_out_errors()
    if held_out_error is None:
        lines = ["There are too few efforts to hold any of them out, so their fit is untested."]
    else:
        error_text = _format_comparison(held_out_error, "N m")
        lines = [f"Predictions of held-out efforts have an RMS error of {error_text}."]
    reference = "the earlier model" if estimates.is_relative_to_model else "the URDF"
    for link_name, payload in estimates.payloads.items():
        lines.append(
            f"Payload on {link_name}, in addition to {reference}: {_format_payload(payload)}"
        )
    lines.append(f"{DYNAMICS_FILE} has each joint's friction, damping and armature.")
    for field_name in JOINT_FIELDS:
        joint_names = [
            name
            for name, joint_estimates in estimates.joints.items()
            if joint_estimates[field_name].support is Support.PRIOR
        ]
        if joint_names:
            lines.append(
                f"The recordings do not show the {field_name} of {', '.join(joint_names)}."
            )
    return lines


def _format_payload(payload: PayloadEstimate) -> str:
    mass = payload.mass
    if mass.support is Support.PRIOR:
        return "the recordings do not show it."
    if not payload.is_detected:
        return f"none detected (under {mass.upper:.3g} kg)."
    coordinates = [
        "unknown" if coordinate.support is Support.PRIOR else f"{coordinate.value:z.3f}"
        for coordinate in payload.center
    ]
    text = (
        f"{mass.value:.3g} kg (95% interval {mass.lower:.3g} to {mass.upper:.3g}), "
        f"centered at [{', '.join(coordinates)}] m."
    )
    if mass.support is Support.DATA_AND_URDF:
        text += " Its mass is only as accurate as the URDF's links."
    return text
