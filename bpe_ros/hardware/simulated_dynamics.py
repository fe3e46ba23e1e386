"""The true dynamics of the simulated robot: its URDF, changed by the `sim_*` settings."""

from dataclasses import replace

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.dynamics import DynamicsParameters, combine_inertials, pack_inertial
from bpe_ros.settings.hardware import PayloadSettings, SimulatedRobotSettings


def create_simulated_dynamics(
    robot: CommandedRobot, dynamics: DynamicsParameters, settings: SimulatedRobotSettings
) -> DynamicsParameters:
    """Return the dynamics that `settings` describe.

    Args:
        dynamics: the task's most likely dynamics, which may be a fitted model's. They are ignored
            if `settings` change a mass or the friction, since a fit to that robot already includes
            the change.

    Raises:
        BpeError: if `sim_payload` is not on a link that a joint moves.
    """
    if settings.sim_mass != 1 or settings.sim_friction or settings.sim_payload:
        dynamics = robot.default_dynamics
    extra_friction = np.zeros(robot.joint_count)
    extra_friction[: robot.driven_count] = settings.sim_friction * robot.driven_limits.effort
    dynamics = replace(
        dynamics.scale_masses(settings.sim_mass),
        friction=dynamics.friction + extra_friction,
        delay=np.array(settings.sim_delay),
    )
    payload = settings.sim_payload
    if not payload:
        return dynamics
    if not isinstance(payload, PayloadSettings):
        payload = PayloadSettings(mass=payload)
    return _add_payload(robot, dynamics, payload)


def _add_payload(
    robot: CommandedRobot, dynamics: DynamicsParameters, payload: PayloadSettings
) -> DynamicsParameters:
    link_name = payload.link or robot.tool_link
    try:
        robot.model.validate_link_name(link_name)
    except BpeError as error:
        raise BpeError(f"sim_payload: {error}") from None
    attachment = robot.model.tree.link_attachments[link_name]
    if attachment.body_index == 0:
        raise BpeError(f"sim_payload is on the link {link_name}, which no joint of the task moves")
    center = attachment.transform[:3] @ np.append(payload.position, 1)
    point_inertial = pack_inertial(payload.mass, center, np.zeros((3, 3)))
    row_index = attachment.body_index - 1  # the base has no row
    inertial = dynamics.inertial.copy()
    inertial[row_index] = combine_inertials([inertial[row_index], point_inertial])
    return replace(dynamics, inertial=inertial)
