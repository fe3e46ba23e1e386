"""The entry point of system identification: checks recordings, fits a model, and validates it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.commands.effort import EffortInterface
from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import COMMAND, Trajectory
from bpe_ros.identification.checks.faults import raise_faults
from bpe_ros.identification.checks.plausibility import PlausibilityConfig, check_recording
from bpe_ros.identification.checks.torque import TorqueChecker
from bpe_ros.identification.checks.validation import (
    ValidationConfig,
    check_effort_consistency,
    check_inertia,
    check_prediction_errors,
)
from bpe_ros.identification.effort_identification import EffortIdentification, identify_from_efforts
from bpe_ros.identification.fitted_model import FittedModel, create_fitted_model
from bpe_ros.identification.model_adaptation import FittedRobot
from bpe_ros.identification.prediction_errors import (
    ErrorComparison,
    RecordingErrors,
    compute_position_errors,
)
from bpe_ros.identification.regression.effort_fit import EffortFitConfig
from bpe_ros.identification.regression.informed_prior import (
    TIMING_FIELDS,
    InformedPrior,
    InformedPriorConfig,
    ShootingInput,
    create_measured_prior,
    create_unmeasured_prior,
)
from bpe_ros.identification.regression.torques import (
    get_applied_commands,
    has_commands,
    has_measured_efforts,
    sample_commanded_torques,
)
from bpe_ros.identification.regression.urdf_projection import (
    ProjectionConfig,
    project_to_urdf,
    restore_servoed_links,
)
from bpe_ros.identification.shooting.config import ShootingConfig
from bpe_ros.identification.shooting.fit import Predictor, ShootingFit, fit_dynamics
from bpe_ros.recordings.recording import Recording, fill_missing_commands
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.robot.prior import create_dynamics_prior

DRIVE_SHOOTING_CONFIG = ShootingConfig(
    horizons_s=(0.5,), max_fitted_duration_s=6.0, max_reweighting_count=2
)


@dataclass(frozen=True)
class IdentificationConfig:
    """The hyperparameters of each stage of `identify_dynamics`.

    Attributes:
        drive_shooting: replaces `shooting` if measured efforts leave only the drives to be fitted.
        max_servo_duration_s: the duration that is fitted if servos drive every joint, and so hide
            all dynamics but their own.
    """

    plausibility: PlausibilityConfig = field(default_factory=PlausibilityConfig)
    effort_fit: EffortFitConfig = field(default_factory=EffortFitConfig)
    informed_prior: InformedPriorConfig = field(default_factory=InformedPriorConfig)
    shooting: ShootingConfig = field(default_factory=ShootingConfig)
    drive_shooting: ShootingConfig = DRIVE_SHOOTING_CONFIG
    max_servo_duration_s: float = 12.0
    validation: ValidationConfig = field(default_factory=ValidationConfig)
    projection: ProjectionConfig = field(default_factory=ProjectionConfig)


DEFAULT_IDENTIFICATION_CONFIG = IdentificationConfig()


@dataclass(frozen=True, eq=False)
class IdentificationResult:
    """A model that passed its checks.

    Attributes:
        model: the fitted model, which has the effort interface if the recordings have no commands.
        urdf_dynamics: the dynamics closest to the fitted dynamics that a URDF can represent.
        efforts: the regression on the measured efforts, or None if there are none.
        shooting_fields: the fields of `DynamicsParameters` that were fitted to the motion.
        held_out_error: the RMS position error of half-second predictions on held-out segments, in
            rad. It is NaN if no segment was held out, and None without `shooting_fields`.
        recording_errors: the prediction errors of each recording, in the order of the recordings.
        urdf_predictor, fitted_predictor: the predictors with the dynamics before and after the fit.
        simulated_recordings: the recordings, with the input commands of the predictors. A recording
            that lacks such commands has no trajectories.
        has_torques: whether efforts were commanded or measured, so that masses are identifiable.
    """

    model: FittedModel
    urdf_dynamics: DynamicsParameters
    efforts: EffortIdentification | None
    shooting_fields: tuple[str, ...]
    held_out_error: ErrorComparison | None
    recording_errors: list[RecordingErrors]
    urdf_predictor: Predictor
    fitted_predictor: Predictor
    simulated_recordings: list[Recording]
    has_torques: bool


def identify_dynamics(
    robot: CommandedRobot,
    recordings: Sequence[Recording],
    earlier_model: FittedRobot | None = None,
    config: IdentificationConfig = DEFAULT_IDENTIFICATION_CONFIG,
) -> IdentificationResult:
    """Fit the dynamics of `robot`, which must have a fixed base, to `recordings`.

    Measured efforts are fitted by regression on torque. What they leave undetermined, such as the
    drives' lag, is fitted to the motion by multiple shooting.

    Args:
        earlier_model: the prior's center. By default, the robot's nominal dynamics.

    Raises:
        ImplausibleFitError: if a recording has a likely logging error, or is predicted poorly.
    """
    prior_center = None if earlier_model is None else earlier_model.posterior.mode
    _validate_recordings(robot, recordings, prior_center, config.plausibility)
    trajectories = _collect_trajectories(recordings)
    shooting_input = _select_shooting_input(robot, recordings)
    if shooting_input is ShootingInput.MEASURED_EFFORTS:
        robot = replace(
            robot,
            command_interface=EffortInterface(),
            default_dynamics_override=robot.model.tree.urdf_dynamics,
        )
    interface = robot.command_interface
    has_measurements = has_measured_efforts(trajectories)
    has_torques = has_measurements or not interface.has_servo
    urdf_predictor = Predictor(
        robot=_drive_forced_joints(robot, trajectories), dynamics=robot.default_dynamics
    )

    prior = create_dynamics_prior(robot, prior_center)
    torque_checker = TorqueChecker(robot, prior, config.plausibility.torque)
    sensor_gravity = torque_checker.select_sensor_gravity(trajectories)
    efforts = identify_from_efforts(
        robot, trajectories, sensor_gravity, earlier_model, config.effort_fit
    )
    if efforts is None:
        informed_prior = create_unmeasured_prior(
            robot, prior, trajectories, shooting_input, config.informed_prior
        )
    else:
        raise_faults(recordings, check_effort_consistency(efforts, recordings, config.validation))
        informed_prior = create_measured_prior(
            robot, prior, efforts.fit, shooting_input, config.informed_prior
        )
        if interface.uses_computed_torque:
            # Computed torque from the URDF would have a steady-state error under the measured
            # load, unlike a real servo.
            robot = replace(robot, default_dynamics_override=informed_prior.prior.center)

    simulated_robot = _drive_forced_joints(robot, trajectories)
    simulated_recordings = [
        _convert_commands(simulated_robot, recording, robot.driven_count)
        for recording in recordings
    ]
    simulated_trajectories = _collect_trajectories(simulated_recordings)
    held_out_error = None
    shooting_fields: tuple[str, ...] = ()
    if informed_prior.free_fields and simulated_trajectories:
        fit = _fit_motion(
            simulated_robot,
            informed_prior,
            simulated_trajectories,
            urdf_predictor,
            has_torques,
            config,
        )
        posterior = fit.posterior
        held_out_error = ErrorComparison(urdf=fit.baseline_error, fitted=fit.fitted_error)
        shooting_fields = informed_prior.free_fields
    elif efforts is not None:
        posterior = informed_prior.prior.create_scaled_posterior(sigma_scale=1)
    else:
        raise BpeError("no joint with a measured effort moves, and the others have no commands")
    if shooting_input is ShootingInput.EFFORT_COMMANDS and not has_measurements:
        posterior = _normalize_gains(robot, posterior, trajectories)
    fitted_predictor = Predictor(robot=simulated_robot, dynamics=posterior.mode)

    recording_errors = []
    effort_errors = _compute_effort_errors(efforts, posterior.mode, recordings)
    for recording, effort_error in zip(simulated_recordings, effort_errors, strict=True):
        position_errors = None
        if shooting_fields:  # otherwise a joint that was held still has an unknown friction
            position_errors = compute_position_errors(
                urdf_predictor, fitted_predictor, recording.trajectories, config.shooting
            )
        recording_errors.append(
            RecordingErrors(name=recording.name, position=position_errors, effort=effort_error)
        )
    raise_faults(recordings, check_prediction_errors(recording_errors, config.validation))
    if has_torques:
        inertia_fault = check_inertia(robot, posterior.mode, config.validation)
        raise_faults(recordings, [inertia_fault for _ in recordings])

    urdf_dynamics = _compute_urdf_dynamics(
        robot, posterior.mode, trajectories, has_torques, config.projection
    )
    model = create_fitted_model(robot, posterior, urdf_dynamics)
    if efforts is not None:
        model = replace(model, effort_information=efforts.compute_lasting_information())
    return IdentificationResult(
        model=model,
        urdf_dynamics=urdf_dynamics,
        efforts=efforts,
        shooting_fields=shooting_fields,
        held_out_error=held_out_error,
        recording_errors=recording_errors,
        urdf_predictor=urdf_predictor,
        fitted_predictor=fitted_predictor,
        simulated_recordings=simulated_recordings,
        has_torques=has_torques,
    )


def _compute_effort_errors(
    efforts: EffortIdentification | None,
    dynamics: DynamicsParameters,
    recordings: Sequence[Recording],
) -> list[ErrorComparison | None]:
    """Return the RMS effort errors of each recording, or None for one without measured efforts."""
    if efforts is None:
        return [None] * len(recordings)
    comparison = efforts.compare_efforts(dynamics, efforts.fit.delay)
    return [
        comparison.select_windows(is_selected).compute_rms_errors()
        for is_selected in efforts.select_recordings(recordings)
    ]


def _validate_recordings(
    robot: CommandedRobot,
    recordings: Sequence[Recording],
    prior_center: DynamicsParameters | None,
    config: PlausibilityConfig,
) -> None:
    prior = create_dynamics_prior(robot, prior_center)
    faults = [
        check_recording(
            robot, prior, recording.trajectories, config, recording.has_verified_commands
        )
        for recording in recordings
    ]
    raise_faults(recordings, faults)


def _collect_trajectories(recordings: Sequence[Recording]) -> list[Trajectory]:
    return [trajectory for recording in recordings for trajectory in recording.trajectories]


def _select_shooting_input(robot: CommandedRobot, recordings: Sequence[Recording]) -> ShootingInput:
    has_complete_recording = any(
        has_commands(robot, recording.trajectories) for recording in recordings
    )
    if not robot.command_interface.has_servo:
        if has_complete_recording:
            return ShootingInput.EFFORT_COMMANDS
        return ShootingInput.MEASURED_EFFORTS

    commands = np.vstack([trajectory.command for trajectory in _collect_trajectories(recordings)])
    if np.isnan(commands).all():
        return ShootingInput.MEASURED_EFFORTS
    for joint_index in range(robot.driven_count, robot.joint_count):
        if np.nan_to_num(commands[:, joint_index]).any():
            name = robot.joint_names[joint_index]
            raise BpeError(f"{name} is passive, but has commands; fit it as a driven joint")
    if not has_complete_recording:
        name = robot.joint_names[np.isnan(commands).any(axis=0).argmax()]
        raise BpeError(f"no recording has the commands of every joint: {name}/command is missing")
    return ShootingInput.SERVO_COMMANDS


def _drive_forced_joints(
    robot: CommandedRobot, trajectories: Sequence[Trajectory]
) -> CommandedRobot:
    """Return `robot`, with all joints driven if an effort on a passive joint was recorded."""
    if robot.command_interface.has_servo:
        return robot
    for trajectory in trajectories:
        if get_applied_commands(trajectory)[:, robot.driven_count :].any():
            return replace(robot, model=robot.model.with_all_joints_driven())
    return robot


def _convert_commands(robot: CommandedRobot, recording: Recording, driven_count: int) -> Recording:
    """Return `recording` with (steps, driven) commands, or empty if a joint has no input.

    Only the first `driven_count` joints need an input. The others are passive joints with efforts.
    """
    if robot.command_interface.has_servo and not has_commands(robot, recording.trajectories):
        return replace(recording, trajectories=[])
    for trajectory in recording.trajectories:
        if np.isnan(fill_missing_commands(trajectory)[:, :driven_count]).any():
            return replace(recording, trajectories=[])
    trajectories = []
    for trajectory in recording.trajectories:
        command = get_applied_commands(trajectory)[:, : robot.driven_count]
        trajectories.append(trajectory.with_signals({COMMAND: command}))
    return replace(recording, trajectories=trajectories)


def _fit_motion(
    robot: CommandedRobot,
    informed_prior: InformedPrior,
    trajectories: Sequence[Trajectory],
    baseline_predictor: Predictor,
    has_torques: bool,
    identification_config: IdentificationConfig,
) -> ShootingFit:
    config = identification_config.shooting
    if "inertial" not in informed_prior.free_fields:
        config = identification_config.drive_shooting
    elif robot.command_interface.has_servo and robot.driven_count == robot.joint_count:
        config = replace(config, max_fitted_duration_s=identification_config.max_servo_duration_s)
    prior = informed_prior.prior
    is_free = prior.select_parameters(*informed_prior.free_fields)
    full_fit = fit_dynamics(robot, prior, trajectories, baseline_predictor, config, is_free)
    if has_torques or not robot.command_interface.uses_computed_torque:
        return full_fit

    # Without efforts, compliant servos can be explained by masses that destabilize the simulation.
    # So a fit of only the delay and the lags is used instead, if it predicts better.
    fixed_fields = ("inertial", "damping", "friction", "armature", "gain")
    timing_prior = prior.scale_sigmas(**dict.fromkeys(fixed_fields, prior.config.fixed_sigma_scale))
    is_timing = prior.select_parameters(*TIMING_FIELDS)
    timing_fit = fit_dynamics(
        robot, timing_prior, trajectories, baseline_predictor, config, is_timing
    )
    segments = baseline_predictor.create_segments(trajectories, config)

    def compute_error(fit: ShootingFit) -> float:
        return segments.compute_rms_error(fit.posterior.mode, np.arange(len(segments)))

    return min(full_fit, timing_fit, key=compute_error)


def _normalize_gains(
    robot: CommandedRobot, posterior: DynamicsPosterior, trajectories: Sequence[Trajectory]
) -> DynamicsPosterior:
    """Remove the common scale of gains and masses, which effort commands do not determine."""
    is_forced = robot.model.is_driven
    for trajectory in trajectories:
        is_forced = is_forced | get_applied_commands(trajectory).any(axis=0)
    return posterior.map_dynamics(lambda dynamics: dynamics.normalize_gains(is_forced))


def _compute_urdf_dynamics(
    robot: CommandedRobot,
    dynamics: DynamicsParameters,
    trajectories: Sequence[Trajectory],
    has_torques: bool,
    config: ProjectionConfig,
) -> DynamicsParameters:
    if not has_torques:
        dynamics = restore_servoed_links(robot.model, dynamics)
        if not dynamics.armature.any():
            return dynamics
    if has_measured_efforts(trajectories):
        # Measured efforts determine the true masses, so the gains must not rescale them.
        dynamics = replace(dynamics, gain=np.ones_like(dynamics.gain))
    return project_to_urdf(robot, dynamics, sample_commanded_torques(robot, trajectories), config)
