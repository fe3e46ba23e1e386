"""Finds the dynamics that a URDF can represent, and that are closest to fitted dynamics."""

from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.identification.regression.fit import TorqueFitConfig, TorqueProblem, fit_torques
from bpe_ros.identification.regression.regressor import compute_parameter_vector, compute_regressor
from bpe_ros.identification.regression.windows import TorqueWindows
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.prior import DEFAULT_PRIOR_CONFIG, create_dynamics_prior

DISK_MOMENT_RATIOS = np.array([0.505, 0.505, 1.0])  # principal moments of a thin disk, axis z
PROJECTION_FIT_CONFIG = TorqueFitConfig(min_residual=0.02)


@dataclass(frozen=True)
class ProjectionConfig:
    """The hyperparameters of `project_to_urdf`.

    Attributes:
        mass_sigma_scale, tensor_sigma_scale: factors on the prior's standard deviations, so that
            armature is absorbed by the inertia tensors rather than by the masses.
        static_weight: the weight of the gravity torque, relative to the torque in motion.
    """

    torque_fit: TorqueFitConfig = PROJECTION_FIT_CONFIG
    mass_sigma_scale: float = 0.1
    tensor_sigma_scale: float = 3.0
    static_weight: float = 5.0


DEFAULT_PROJECTION_CONFIG = ProjectionConfig()


def project_to_urdf(
    robot: CommandedRobot,
    dynamics: DynamicsParameters,
    windows: TorqueWindows,
    config: ProjectionConfig = DEFAULT_PROJECTION_CONFIG,
) -> DynamicsParameters:
    """Return dynamics with unit gains and no armature that need the same efforts as `dynamics`.

    Motion cannot always distinguish armature from a link's inertia, or a gain from a mass, so
    discarding the armature and the gains would leave wrong inertials. The efforts are matched at
    rest and in motion, at the recorded states of `windows`.
    """
    center = _convert_armature_to_disks(robot.model, dynamics)
    if windows.states.position.size == 0:
        return center
    prior = create_dynamics_prior(robot, center).scale_sigmas(
        gain=DEFAULT_PRIOR_CONFIG.fixed_sigma_scale,
        armature=DEFAULT_PRIOR_CONFIG.fixed_sigma_scale,
        mass=config.mass_sigma_scale,
        tensor=config.tensor_sigma_scale,
    )
    problem = _create_matching_problem(robot, dynamics, windows, config)
    projected_dynamics = fit_torques(problem, prior, config.torque_fit).dynamics
    return replace(projected_dynamics, armature=center.armature, gain=center.gain)


def restore_servoed_links(model: RobotModel, dynamics: DynamicsParameters) -> DynamicsParameters:
    """Return the URDF's dynamics, with `dynamics` for the passive joints and the links they move.

    A servo compensates its load, so servo-driven links are not identifiable without efforts.
    """
    tree = model.tree
    is_passive = ~model.is_driven
    is_passively_moved = [False]  # for the base, and then for each body
    for coupling, parent_index in zip(tree.couplings, tree.parent_indices, strict=True):
        is_passively_moved.append(is_passively_moved[parent_index] or is_passive[coupling.index])
    is_fitted_body = np.array(is_passively_moved[1:])
    urdf_dynamics = tree.urdf_dynamics
    return replace(
        urdf_dynamics,
        inertial=np.where(is_fitted_body[:, None], dynamics.inertial, urdf_dynamics.inertial),
        damping=np.where(is_passive, dynamics.damping, urdf_dynamics.damping),
        friction=np.where(is_passive, dynamics.friction, urdf_dynamics.friction),
        armature=np.where(is_passive, dynamics.armature, urdf_dynamics.armature),
    )


def _convert_armature_to_disks(
    model: RobotModel, dynamics: DynamicsParameters
) -> DynamicsParameters:
    """Return the initial estimate, with each revolute joint's armature in its link's inertia."""
    inertial = dynamics.inertial.copy()
    for body_index, joint in enumerate(model.tree.joints):
        if joint.name in model.joint_names and not joint.is_prismatic:
            armature = dynamics.armature[model.joint_names.index(joint.name)]
            inertial[body_index, 4:7] += DISK_MOMENT_RATIOS * armature  # xx, yy and zz
    return replace(
        dynamics,
        inertial=inertial,
        armature=np.zeros_like(dynamics.armature),
        gain=np.ones_like(dynamics.gain),
    )


def _create_matching_problem(
    robot: CommandedRobot,
    dynamics: DynamicsParameters,
    windows: TorqueWindows,
    config: ProjectionConfig,
) -> TorqueProblem:
    """Return the regression whose torques are the commands that `dynamics` needs."""
    tree = robot.model.tree
    moving_regressor = compute_regressor(
        tree, robot.gravity, windows.states, windows.sample_weights
    )
    static_regressor = compute_regressor(
        tree, robot.gravity, windows.states.to_static_states(), np.array([config.static_weight])
    )
    regressor = np.concatenate([moving_regressor, static_regressor])
    torque = regressor @ compute_parameter_vector(dynamics) / dynamics.gain
    is_loaded = abs(torque).max(axis=0) > 1e-9
    return TorqueProblem(
        regressor=regressor,
        delays=windows.delays,
        torque=np.broadcast_to(torque, (len(windows.delays), *torque.shape)),
        is_valid=np.broadcast_to(is_loaded, torque.shape),
        inertial_regressor=np.zeros_like(regressor[0]),
    )
