"""A dynamics prior with the terms that a URDF typically omits: a payload, and geared drives."""

from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.identification.regression.regressor import add_inertials
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.prior import DynamicsPrior
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.robot.tree import KinematicTree

# A mass, an offset in x, y and z, and a second moment of mass along each of those axes.
PAYLOAD_LOWER_BOUNDS = (0, -np.inf, -np.inf, -np.inf, 0, 0, 0)


@dataclass(frozen=True)
class PayloadPriorConfig:
    """The standard deviations of a `PayloadPrior`.

    Attributes:
        mass_sigma: the standard deviation of a payload's mass, as a fraction of the robot's moving
            mass.
        offset_sigma: the standard deviation of a payload's position, as a fraction of the robot's
            reach.
        gyration_radius: the root of the standard deviation of a payload's second moment of mass
            for each kg, as a fraction of the robot's reach.
        armature_sigma_s: the standard deviation of a drive's armature, as the time in which the
            effort limit accelerates that armature to the speed limit.
        damping_sigma: the standard deviation of the viscous torque at the speed limit, as a
            fraction of the effort limit.
    """

    mass_sigma: float = 0.5
    offset_sigma: float = 0.2
    gyration_radius: float = 0.06
    armature_sigma_s: float = 0.03
    damping_sigma: float = 0.1


DEFAULT_PAYLOAD_PRIOR_CONFIG = PayloadPriorConfig()


class PayloadPrior:
    """Extends `base_prior` by a payload on each of `find_payload_links`, and by geared drives.

    Attributes:
        link_names: the links that carry the payloads.
        lower_bounds, upper_bounds: (n,) the bounds of the parameters, in this order: the base
            prior's parameters, each joint's armature, each joint's damping, and each payload's
            `PAYLOAD_LOWER_BOUNDS`.
        is_payload_mass: (n,) whether a parameter is the mass of a payload.
    """

    def __init__(
        self,
        base_prior: DynamicsPrior,
        robot: RobotSpec,
        config: PayloadPriorConfig = DEFAULT_PAYLOAD_PRIOR_CONFIG,
    ) -> None:
        model = robot.model
        self.base_prior = base_prior
        self.link_names = find_payload_links(robot)
        self._joint_count = model.joint_count
        attachments = [model.tree.link_attachments[name] for name in self.link_names]
        self._inertial_indices = [attachment.body_index - 1 for attachment in attachments]
        inertial = base_prior.center.inertial
        reach = estimate_reach(model.tree, inertial)
        self._mass_sigma = config.mass_sigma * inertial[:, 0].sum()
        self._offset_sigma = config.offset_sigma * reach
        self._gyration_radius = config.gyration_radius * reach

        driven_limits = robot.driven_limits
        effort_per_speed = np.zeros(model.joint_count)
        effort_per_speed[: model.driven_count] = driven_limits.effort / driven_limits.speed
        self._armature_sigma = config.armature_sigma_s * effort_per_speed
        self._damping_sigma = config.damping_sigma * effort_per_speed

        drive_bounds = np.zeros(2 * model.joint_count)
        payload_bounds = np.tile(PAYLOAD_LOWER_BOUNDS, len(self.link_names))
        self.lower_bounds = np.concatenate([base_prior.lower_bounds, drive_bounds, payload_bounds])
        added_count = len(drive_bounds) + len(payload_bounds)
        self.upper_bounds = np.append(base_prior.upper_bounds, np.full(added_count, np.inf))
        self.is_payload_mass = np.zeros(len(self.lower_bounds), dtype=bool)
        self.is_payload_mass[-len(payload_bounds) :: len(PAYLOAD_LOWER_BOUNDS)] = True

    def compute_dynamics(self, parameters: Array) -> DynamicsParameters:
        """Return the dynamics of (..., n) `parameters`."""
        return self._add_loads(self.compute_unloaded_dynamics(parameters), parameters)

    def compute_unloaded_dynamics(self, parameters: Array) -> DynamicsParameters:
        """Return the base prior's dynamics of (..., n) `parameters`."""
        return self.base_prior.compute_dynamics(parameters[..., : self.base_prior.parameter_count])

    def compute_loaded_center(self, parameters: Array) -> DynamicsParameters:
        """Return the base prior's center, with the payloads and drives of (n,) `parameters`."""
        return self._add_loads(self.base_prior.center, parameters)

    def compute_payloads(self, parameters: Array) -> Array:
        """Return the (..., payloads, 10) inertials of (..., n) `parameters`, in body frames."""
        payloads = parameters[..., self.base_prior.parameter_count + 2 * self._joint_count :]
        payloads = payloads.reshape(*payloads.shape[:-1], -1, len(PAYLOAD_LOWER_BOUNDS))
        mass = self._mass_sigma * payloads[..., :1]
        body_centers = self.base_prior.center.inertial[self._inertial_indices, 1:4]
        center = body_centers + self._offset_sigma * payloads[..., 1:4]
        second_moments = mass * self._gyration_radius**2 * payloads[..., 4:]
        moments = second_moments.sum(axis=-1, keepdims=True) - second_moments
        return np.concatenate([mass, center, moments, np.zeros_like(moments)], axis=-1)

    def _add_loads(self, dynamics: DynamicsParameters, parameters: Array) -> DynamicsParameters:
        added_parameters = parameters[..., self.base_prior.parameter_count :]
        armature = added_parameters[..., : self._joint_count]
        damping = added_parameters[..., self._joint_count : 2 * self._joint_count]
        inertial = dynamics.inertial.copy()
        inertial[..., self._inertial_indices, :] = add_inertials(
            inertial[..., self._inertial_indices, :], self.compute_payloads(parameters)
        )
        return replace(
            dynamics,
            inertial=inertial,
            armature=dynamics.armature + self._armature_sigma * armature,
            damping=dynamics.damping + self._damping_sigma * damping,
        )


def find_payload_links(robot: RobotSpec) -> list[str]:
    """Return the tool link, and the last link of each chain that does not pass through its body."""
    tree = robot.model.tree
    tool_body_index = tree.link_attachments[robot.tool_link].body_index
    link_names = []
    tool_subtree = set()
    if tool_body_index > 0:  # body 0 is the base, which no effort can weigh
        link_names.append(robot.tool_link)
        tool_subtree.add(tool_body_index)
    for body_index, joint in enumerate(tree.joints, start=1):
        if tree.parent_indices[body_index - 1] in tool_subtree:
            tool_subtree.add(body_index)
        if body_index not in tool_subtree and body_index not in tree.parent_indices:
            link_names.append(joint.child)
    return link_names


def estimate_reach(tree: KinematicTree, inertial: Array) -> float:
    """Return the length of the longest kinematic chain, in m.

    A body is assumed to extend to twice the distance of its center of mass.
    """
    chain_lengths = [0.0]
    for parent_index, transform in zip(tree.parent_indices, tree.mount_transforms, strict=True):
        link_length = 0.0
        if parent_index > 0:
            link_length = float(np.linalg.norm(transform[:3, 3]))
        chain_lengths.append(chain_lengths[parent_index] + link_length)
    return (chain_lengths[1:] + 2 * np.linalg.norm(inertial[:, 1:4], axis=1)).max()
