"""The dynamics under which a reference must stay within the effort limits."""

from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.references.config import RetimingConfig
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.rigid_body import RigidBodyDynamics


@dataclass(frozen=True, eq=False)
class EffortModel:
    """The inverse dynamics of the driven joints, with the passive joints at rest at home.

    Attributes:
        usable_fraction: the fraction of the effort that remains after gravity, which a retimed
            motion may use.
    """

    robot: CommandedRobot
    dynamics: RigidBodyDynamics
    usable_fraction: float

    @property
    def friction(self) -> Array:
        """(driven,) the Coulomb friction, in N m or N."""
        return self.dynamics.parameters.friction[: self.robot.driven_count]

    @property
    def damping(self) -> Array:
        """(driven,) the viscous friction, in N m s/rad or N s/m."""
        return self.dynamics.parameters.damping[: self.robot.driven_count]

    def compute_margins(self, position: Array) -> Array:
        """Return the (2, samples, driven) effort left by gravity, upwards and downwards."""
        gravity = self.compute_efforts(position, 0 * position, 0 * position)
        return self.robot.driven_limits.effort + np.array([-gravity, gravity])

    def compute_efforts(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        """Return the efforts for (samples, driven) arrays, with friction and armature."""
        robot = self.robot
        padding = ((0, 0), (0, robot.joint_count - robot.driven_count))
        efforts = self.dynamics.compute_inverse_dynamics(
            robot.append_passive_positions(position),
            np.pad(velocity, padding),
            np.pad(acceleration, padding),
        )
        return efforts[:, : robot.driven_count]


def create_effort_models(
    robot: CommandedRobot, fitted_dynamics: DynamicsParameters | None, config: RetimingConfig
) -> list[EffortModel]:
    """Return the safety monitor's model, which is the URDF's, and any other that is known."""
    checked_dynamics = [robot.model.tree.urdf_dynamics]
    if robot.default_dynamics_override is not None:
        checked_dynamics.append(robot.default_dynamics_override)
    models = [
        _create_model(robot, dynamics, config.checked_effort_fraction)
        for dynamics in checked_dynamics
    ]
    if fitted_dynamics is not None:
        models.append(_create_model(robot, fitted_dynamics, config.fitted_effort_fraction))
    return models


def create_unfitted_model(robot: CommandedRobot, config: RetimingConfig) -> EffortModel:
    """Return the URDF's dynamics, with a typical armature and a margin for a payload."""
    limits = robot.limits
    effort_limit = np.where(robot.model.is_driven, limits.effort, 0)
    armature = config.unfitted_armature_s2 * effort_limit / limits.unit_scale
    dynamics = replace(robot.model.tree.urdf_dynamics, armature=armature)
    return _create_model(robot, dynamics, config.unfitted_effort_fraction)


def _create_model(
    robot: CommandedRobot, dynamics: DynamicsParameters, usable_fraction: float
) -> EffortModel:
    rigid_body_dynamics = RigidBodyDynamics(robot.model.tree, dynamics, robot.gravity)
    return EffortModel(robot, rigid_body_dynamics, usable_fraction)
