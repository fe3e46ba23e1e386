"""The torques that disturb each joint's servo. The servo model fits a compliance to each."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.robot.rigid_body import RigidBodyDynamics
from bpe_ros.training.tracking.config import DisturbanceConfig


class DisturbanceModel:
    """Computes friction, and the gravity and coupling torques of the robot and of a payload."""

    def __init__(self, robot: CommandedRobot, tool_link: str, config: DisturbanceConfig) -> None:
        self._robot = robot
        self._config = config
        self._rigid_bodies = (robot.rigid_body_dynamics, _create_payload_dynamics(robot, tool_link))

    def compute_disturbances(self, position: Array) -> Array:
        """Return the (samples, driven, 5) torques of a motion, as fractions of the effort limits.

        Args:
            position: (samples, joints) one row for each control period.
        """
        robot = self._robot
        config = self._config
        period = robot.control_period
        position = gaussian_filter1d(
            position, config.smoothing_sigma_s / period, axis=0, mode="nearest"
        )
        velocity = np.gradient(position, period, axis=0)
        acceleration = np.gradient(velocity, period, axis=0)
        saturation_speed = config.friction_saturation_rad_s * robot.limits.unit_scale
        friction = config.friction_fraction * np.tanh(velocity / saturation_speed)
        disturbances = [friction]
        for dynamics in self._rigid_bodies:
            gravity = dynamics.compute_gravity_torque(position)
            # A joint's own inertia at home is part of its servo's response to the command.
            diagonal_inertia = dynamics.compute_mass_matrix(robot.home).diagonal()
            coupling = dynamics.compute_inverse_dynamics(position, velocity, acceleration)
            coupling -= gravity + dynamics.compute_friction_torque(velocity)
            coupling -= diagonal_inertia * acceleration
            disturbances += [gravity / robot.limits.effort, coupling / robot.limits.effort]
        return np.stack(disturbances, axis=-1)[:, : robot.driven_count]


def _create_payload_dynamics(robot: CommandedRobot, tool_link: str) -> RigidBodyDynamics:
    """Return the dynamics of a massless robot that carries 1 kg at the origin of `tool_link`."""
    tree = robot.model.tree
    nominal_dynamics = robot.nominal_dynamics
    attachment = tree.link_attachments[tool_link]
    inertial = np.zeros_like(nominal_dynamics.inertial)
    inertial[attachment.body_index - 1, :4] = [1, *attachment.transform[:3, 3]]
    return RigidBodyDynamics(tree, replace(nominal_dynamics, inertial=inertial), robot.gravity)
