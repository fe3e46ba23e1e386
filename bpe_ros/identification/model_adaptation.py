"""Applies a fitted model to a robot, whose joints may be in another order, or passive."""

from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.identification.fitted_model import FittedModel
from bpe_ros.identification.regression.regressor import compute_parameter_order
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.posterior import DynamicsPosterior

REFIT_ADVICE = 'fit again, or set model:="" to simulate the URDF'
KINEMATICS_TOLERANCE = 1e-6  # absolute, for the elements of mount transforms and couplings


@dataclass(frozen=True, eq=False)
class FittedRobot:
    """The result of `apply_fitted_model`.

    Attributes:
        robot: the robot, whose trajectory controller and effort checks use the same dynamics as in
            the fit.
        posterior: the fitted posterior, in the order of the bodies and joints of `robot`.
        effort_information: as in `FittedModel`, and in the same order as `posterior`.
    """

    robot: CommandedRobot
    posterior: DynamicsPosterior
    effort_information: Array | None = None


@dataclass(frozen=True)
class _BodyKey:
    """Identifies a body in any order of the joints. A name is None if there is no such joint."""

    joint_name: str
    parent_joint_name: str | None
    leader_joint_name: str | None
    is_prismatic: bool


def apply_fitted_model(robot: CommandedRobot, fitted_model: FittedModel) -> FittedRobot:
    """Return the posterior of `fitted_model` for `robot`.

    If the command interface differs from the fitted interface, the gains are 1, and the lag and
    delay come from `robot.default_dynamics`.

    Raises:
        BpeError: if the joints, the gravity or the URDF of `robot` differ from the fitted model's.
    """
    source_model = fitted_model.robot_model
    source_body_indices = _match_bodies(source_model, robot.model)
    source_joint_indices = [source_model.joint_names.index(name) for name in robot.joint_names]

    def reorder_dynamics(dynamics: DynamicsParameters) -> DynamicsParameters:
        return dynamics.reorder_indices(source_body_indices, source_joint_indices)

    if not np.isclose(robot.gravity, fitted_model.gravity):
        raise BpeError(
            f"the model was fitted with gravity {fitted_model.gravity:g}, and this task has "
            f"{robot.gravity:g}; {REFIT_ADVICE}"
        )
    exported_dynamics = fitted_model.urdf_dynamics
    if exported_dynamics is None:
        exported_dynamics = fitted_model.posterior.mode
    _validate_urdf_dynamics(
        robot.model,
        original_dynamics=reorder_dynamics(source_model.tree.urdf_dynamics),
        exported_dynamics=reorder_dynamics(exported_dynamics),
    )

    posterior = fitted_model.posterior.map_dynamics(reorder_dynamics)
    if robot.command_interface != fitted_model.command_interface:
        posterior = _replace_drives(
            posterior, fitted_model, source_joint_indices, robot.default_dynamics
        )
    elif fitted_model.controller_dynamics is not None:
        controller_dynamics = reorder_dynamics(fitted_model.controller_dynamics)
        robot = replace(robot, default_dynamics_override=controller_dynamics)
    information = fitted_model.effort_information
    if information is not None:
        order = compute_parameter_order(source_body_indices, source_joint_indices)
        information = information[np.ix_(order, order)]
    return FittedRobot(robot=robot, posterior=posterior, effort_information=information)


def _replace_drives(
    posterior: DynamicsPosterior,
    fitted_model: FittedModel,
    source_joint_indices: list[int],
    default_dynamics: DynamicsParameters,
) -> DynamicsPosterior:
    """Return the reordered `posterior` with unit gains, and the default lag and delay."""
    # Only `bpe fit` stores `urdf_dynamics`, and its fit already separates gains from masses.
    if not fitted_model.command_interface.has_servo and fitted_model.urdf_dynamics is None:
        was_driven = fitted_model.robot_model.is_driven[source_joint_indices]
        posterior = posterior.map_dynamics(lambda dynamics: dynamics.normalize_gains(was_driven))

    def reset_drives(dynamics: DynamicsParameters) -> DynamicsParameters:
        return replace(
            dynamics,
            gain=np.ones_like(dynamics.gain),
            lag=default_dynamics.lag,
            delay=default_dynamics.delay,
        )

    return posterior.map_dynamics(reset_drives)


def _match_bodies(source_model: RobotModel, target_model: RobotModel) -> list[int]:
    """Return the index in `source_model` of each body of `target_model`.

    Raises:
        BpeError: if the joints or the kinematics of the two models differ.
    """
    if set(target_model.joint_names) != set(source_model.joint_names):
        raise BpeError(
            f"the model is for {', '.join(source_model.joint_names)}, "
            f"not {', '.join(target_model.joint_names)}"
        )
    source_kinematics = _describe_kinematics(source_model)
    target_kinematics = _describe_kinematics(target_model)
    is_same_tree = target_kinematics.keys() == source_kinematics.keys() and all(
        np.allclose(target_kinematics[key], source_kinematics[key], atol=KINEMATICS_TOLERANCE)
        for key in target_kinematics
    )
    if not is_same_tree:
        raise BpeError("the model was fitted to a URDF with different kinematics")
    source_keys = list(source_kinematics)
    return [source_keys.index(key) for key in target_kinematics]


def _describe_kinematics(model: RobotModel) -> dict[_BodyKey, Array]:
    """Return each body's mount transform, and the ratio and offset of its coupling."""
    tree = model.tree
    joint_names_by_body = [None, *(joint.name for joint in tree.joints)]
    kinematics = {}
    for body_index, joint in enumerate(tree.joints):
        coupling = tree.couplings[body_index]
        key = _BodyKey(
            joint_name=joint.name,
            parent_joint_name=joint_names_by_body[tree.parent_indices[body_index]],
            leader_joint_name=model.joint_names[coupling.index] if coupling.ratio != 0 else None,
            is_prismatic=joint.is_prismatic,
        )
        kinematics[key] = np.append(
            tree.mount_transforms[body_index], [coupling.ratio, coupling.offset]
        )
    return kinematics


def _validate_urdf_dynamics(
    model: RobotModel, original_dynamics: DynamicsParameters, exported_dynamics: DynamicsParameters
) -> None:
    """Raise `BpeError` unless the URDF has the dynamics of the fit's input, or of `fitted.urdf`."""
    difference = _describe_difference(model, original_dynamics)
    if difference is not None and _describe_difference(model, exported_dynamics) is not None:
        raise BpeError(f"{difference} has changed since the model was fitted; {REFIT_ADVICE}")


def _describe_difference(model: RobotModel, expected_dynamics: DynamicsParameters) -> str | None:
    """Return the first URDF property that differs from `expected_dynamics`, or None."""

    def find_mismatch_index(actual_values: Array, expected_values: Array) -> int | None:
        is_close = np.isclose(actual_values, expected_values, rtol=1e-5, atol=1e-8)
        return None if is_close.all() else int(np.argwhere(~is_close)[0, 0])

    actual_dynamics = model.tree.urdf_dynamics
    body_index = find_mismatch_index(actual_dynamics.inertial, expected_dynamics.inertial)
    if body_index is not None:
        link_name = model.tree.joints[body_index].child
        return f"the URDF's mass or inertia of link {link_name}, or of a link fixed to it,"
    for field_name in ("damping", "friction"):
        joint_index = find_mismatch_index(
            getattr(actual_dynamics, field_name), getattr(expected_dynamics, field_name)
        )
        if joint_index is not None:
            return f"the URDF's {field_name} of {model.joint_names[joint_index]}"
    return None
