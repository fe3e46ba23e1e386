"""Builds the prior of the shooting fit from a regression on the recorded torques."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.regression.effort_fit import EffortFit
from bpe_ros.identification.regression.fit import (
    DEFAULT_TORQUE_FIT_CONFIG,
    TorqueFitConfig,
    create_torque_problem,
    fit_torques,
)
from bpe_ros.identification.regression.payload_prior import PayloadPrior
from bpe_ros.identification.regression.regressor import compute_parameter_jacobian
from bpe_ros.identification.regression.torques import sample_commanded_torques
from bpe_ros.robot.prior import DynamicsPrior, create_dynamics_prior

LOSS_FIELDS = ("damping", "friction", "armature")
TIMING_FIELDS = ("lag", "delay")
ALL_FIELDS = ("inertial", *LOSS_FIELDS, "gain", *TIMING_FIELDS)


@dataclass(frozen=True)
class InformedPriorConfig:
    """The hyperparameters of the priors in this module.

    Attributes:
        min_payload_advantage: the minimum cost decrease for a payload or geared drives to be added.
        servo_sigma_scale: the factor on the regression's standard deviations if servos are fitted.
            Otherwise the shooting fit would explain a servo's tracking errors by wrong masses.
        max_held_sigma: the upper bound on the standard deviation of a parameter that the shooting
            fit holds. The likely parameters lie on curved manifolds, which wider samples leave.
    """

    torque_fit: TorqueFitConfig = DEFAULT_TORQUE_FIT_CONFIG
    min_payload_advantage: float = 10.0
    servo_sigma_scale: float = 0.01
    max_held_sigma: float = 0.2


class ShootingInput(Enum):
    """The recorded signal that drives the simulation in the shooting fit."""

    EFFORT_COMMANDS = auto()
    SERVO_COMMANDS = auto()
    MEASURED_EFFORTS = auto()


@dataclass(frozen=True, eq=False)
class InformedPrior:
    """A prior, and the fields of `DynamicsParameters` that remain for the shooting fit."""

    prior: DynamicsPrior
    free_fields: tuple[str, ...] = ALL_FIELDS


def create_unmeasured_prior(
    robot: CommandedRobot,
    prior: DynamicsPrior,
    trajectories: Sequence[Trajectory],
    shooting_input: ShootingInput,
    config: InformedPriorConfig,
) -> InformedPrior:
    """Return the prior for recordings in which no moving joint has a measured effort.

    It is recentered on a payload and geared drives, if they explain effort commands much better.
    """
    if shooting_input is ShootingInput.SERVO_COMMANDS:
        return InformedPrior(prior)
    fixed_gain_prior = prior.scale_sigmas(gain=prior.config.fixed_sigma_scale)
    if shooting_input is ShootingInput.MEASURED_EFFORTS:
        return InformedPrior(fixed_gain_prior)
    windows = sample_commanded_torques(robot, trajectories)
    if not windows.is_valid.any():
        return InformedPrior(prior)
    problem = create_torque_problem(robot.model.tree, robot.gravity, windows)
    payload_prior = PayloadPrior(fixed_gain_prior, robot)
    loaded_fit = fit_torques(problem, payload_prior, config.torque_fit)
    unloaded_fit = fit_torques(problem, fixed_gain_prior, config.torque_fit)
    if loaded_fit.cost > unloaded_fit.cost - config.min_payload_advantage:
        return InformedPrior(prior)
    loaded_center = payload_prior.compute_loaded_center(loaded_fit.parameters)
    return InformedPrior(create_dynamics_prior(robot, loaded_center, prior.config))


def create_measured_prior(
    robot: CommandedRobot,
    prior: DynamicsPrior,
    effort_fit: EffortFit,
    shooting_input: ShootingInput,
    config: InformedPriorConfig,
) -> InformedPrior:
    """Return the posterior of `effort_fit`, with the gains, lags and delay of `prior`."""
    free_fields = _select_free_fields(robot, effort_fit, shooting_input)
    drives = prior.center
    center = replace(effort_fit.dynamics, gain=drives.gain, lag=drives.lag, delay=drives.delay)
    if shooting_input is ShootingInput.MEASURED_EFFORTS:
        center = replace(
            center,
            gain=np.ones_like(drives.gain),
            lag=np.zeros_like(drives.lag),
            delay=np.clip(effort_fit.delay, 0, prior.config.max_delay_s),
        )
    prior = create_dynamics_prior(robot, center, prior.config)
    is_inertial = prior.select_parameters("inertial")
    # Effort commands determine the drives' losses, which a sensor on the link does not measure.
    is_conditioned = is_inertial
    if shooting_input is not ShootingInput.EFFORT_COMMANDS:
        is_conditioned = prior.select_parameters("inertial", *LOSS_FIELDS)

    is_free = prior.select_parameters(*free_fields)
    origin = np.zeros(prior.parameter_count)
    jacobian = effort_fit.likelihood.matrix @ compute_parameter_jacobian(
        prior.compute_dynamics, origin
    )
    prior_sigmas = np.where(is_free, 1.0, config.max_held_sigma)
    covariance = np.linalg.inv(jacobian.T @ jacobian + np.diag(prior_sigmas**-2))
    sigmas = np.where(is_conditioned, np.sqrt(covariance.diagonal()), 1.0)
    sigmas[~is_conditioned & ~is_free] = prior.config.fixed_sigma_scale
    covariance_root = np.diag(sigmas)
    inertial_block = np.ix_(is_inertial, is_inertial)
    covariance_root[inertial_block] = np.linalg.cholesky(covariance[inertial_block])
    if shooting_input is ShootingInput.SERVO_COMMANDS:
        covariance_root[is_conditioned] *= config.servo_sigma_scale
    return InformedPrior(prior.with_affine_map(origin, covariance_root), free_fields)


def _select_free_fields(
    robot: CommandedRobot, effort_fit: EffortFit, shooting_input: ShootingInput
) -> tuple[str, ...]:
    """A passive joint has no effort to regress on, so its motion refines the rigid bodies."""
    has_passive_joints = robot.driven_count < robot.joint_count
    if shooting_input is ShootingInput.MEASURED_EFFORTS:
        if has_passive_joints:
            return ("inertial", *LOSS_FIELDS, *TIMING_FIELDS)
        return ()
    if has_passive_joints:
        return ALL_FIELDS
    if shooting_input is ShootingInput.EFFORT_COMMANDS:
        if not effort_fit.likelihood.is_joint_measured.all():
            return ALL_FIELDS
        return (*LOSS_FIELDS, "gain", *TIMING_FIELDS)
    if robot.command_interface.commands_position:
        return TIMING_FIELDS
    return ("gain", *TIMING_FIELDS)
