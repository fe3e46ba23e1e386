"""Computes the command that would have made the robot follow its reference."""

import math

import numpy as np
from scipy import fft

from bpe_ros.core.arrays import Array
from bpe_ros.policies.dmp import compute_smoothstep
from bpe_ros.tasks.track import TrackTask
from bpe_ros.training.tracking.config import CorrectionConfig, IterativeLearningConfig
from bpe_ros.training.tracking.disturbances import DisturbanceModel
from bpe_ros.training.tracking.servo_model import FrequencyGrid, ServoModel, fit_servo_model

MIN_MEAN_SQUARED_ERROR = 1e-24  # keeps the weight of an episode without any error finite


def estimate_command(
    task: TrackTask, commands: Array, positions: Array, config: IterativeLearningConfig
) -> Array:
    """Return the (samples, driven) command that is expected to track best. It may violate a limit.

    Each episode gives one estimate: its command, plus its error through the inverse of the fitted
    servo. The estimates are weighted by their inverse squared error, which averages out noise once
    the error no longer decreases.

    Args:
        commands: (episodes, samples, driven) the commands of the completed episodes.
        positions: (episodes, samples, joints) their measured positions.
    """
    robot = task.robot
    reference = task.reference_path
    grid = FrequencyGrid(len(reference), robot.control_period, config.servo_fit)
    disturbances, reference_disturbances = _compute_disturbances(task, positions, config)
    unit_scale = robot.driven_limits.unit_scale
    errors = reference - positions[..., : robot.driven_count]
    command = np.empty_like(reference)
    for joint_index, scale in enumerate(unit_scale):
        joint_commands = commands[..., joint_index]
        joint_errors = errors[..., joint_index]
        joint_disturbances = disturbances[:, :, joint_index].swapaxes(1, 2)
        servo = fit_servo_model(
            grid,
            joint_commands / scale,
            positions[..., joint_index] / scale,
            joint_disturbances,
            config.servo_fit,
        )
        # The disturbances of the reference motion will replace those of the measured motion.
        disturbance_change = reference_disturbances[:, :, joint_index].swapaxes(1, 2)
        disturbance_change = disturbance_change - joint_disturbances
        expected_errors = joint_errors - scale * servo.predict_deflection(disturbance_change)
        steps = _invert_servo(servo, expected_errors, config.correction)
        steps = _limit_steps(steps, joint_errors, config.correction)
        mean_squared_errors = np.mean(joint_errors[:, task.scored_samples] ** 2, axis=1)
        weights = 1 / (mean_squared_errors + MIN_MEAN_SQUARED_ERROR)
        command[:, joint_index] = np.average(joint_commands + steps, axis=0, weights=weights)
    first_errors = (commands[0] - positions[0, :, : robot.driven_count])[task.scored_samples]
    first_error = math.sqrt(np.mean((first_errors / unit_scale) ** 2))
    tolerance = config.correction.negligible_fraction * first_error * unit_scale
    return _hold_ends(task, command, tolerance, config.correction)


def _compute_disturbances(
    task: TrackTask, positions: Array, config: IterativeLearningConfig
) -> tuple[Array, Array]:
    """Return the (episodes, samples, driven, 5) disturbances as measured, and without any error."""
    model = DisturbanceModel(task.robot, task.robot.tool_link, config.disturbance)
    tracked_positions = positions.copy()
    tracked_positions[..., : task.robot.driven_count] = task.reference_path
    return (
        np.array([model.compute_disturbances(position) for position in positions]),
        np.array([model.compute_disturbances(position) for position in tracked_positions]),
    )


def _invert_servo(servo: ServoModel, errors: Array, config: CorrectionConfig) -> Array:
    """Return the command changes that cancel (episodes, samples) `errors`.

    They minimize the remaining error plus a penalty on their acceleration.
    """
    grid = servo.grid
    # The padding blends the last error into the first, since the FFT treats them as adjacent.
    blend = compute_smoothstep(np.linspace(0, 1, grid.padded_count - grid.sample_count))
    padding = errors[:, -1:] + blend * (errors[:, :1] - errors[:, -1:])
    penalty = abs(grid.s / (2 * np.pi * config.cutoff_hz)) ** 4
    response = servo.command_response
    inverse_response = response.conj() / (abs(response) ** 2 + penalty)
    spectra = inverse_response * fft.rfft(np.hstack([errors, padding]))
    return fft.irfft(spectra, grid.padded_count)[:, : grid.sample_count]


def _limit_steps(steps: Array, errors: Array, config: CorrectionConfig) -> Array:
    """Scale down each episode's step if it is out of proportion to that episode's error."""
    max_steps = config.max_step_factor * abs(errors).max(axis=1, keepdims=True)
    peak_steps = abs(steps).max(axis=1, keepdims=True)
    is_too_large = peak_steps > max_steps
    return steps * np.divide(max_steps, peak_steps, out=np.ones_like(max_steps), where=is_too_large)


def _hold_ends(
    task: TrackTask, command: Array, tolerance: Array, config: CorrectionConfig
) -> Array:
    """Return `command` at rest at both ends, for as long as that changes it by under `tolerance`.

    The command starts at home. It may end beside the reference, to cancel a static error.
    """
    sample_count = len(command)
    ramp_count = max(2, round(config.ramp_duration_s / task.robot.control_period))
    start = task.reference_path[0]
    end = command[-ramp_count:].mean(axis=0)
    moved_indices = np.flatnonzero((abs(command - start) > tolerance).any(axis=1))
    unsettled_indices = np.flatnonzero((abs(command - end) > tolerance).any(axis=1))
    first_index = max(ramp_count, int(moved_indices.min(initial=task.scored_samples.start)))
    last_index = int(unsettled_indices.max(initial=task.scored_samples.stop))
    last_index = min(last_index, sample_count - 2 - ramp_count)
    indices = np.arange(sample_count)[:, None]
    start_weight = compute_smoothstep(np.clip((first_index - indices) / ramp_count, 0, 1))
    end_weight = compute_smoothstep(np.clip((indices - last_index) / ramp_count, 0, 1))
    moving_weight = 1 - start_weight - end_weight
    return start_weight * start + moving_weight * command + end_weight * end
