"""The inputs of a network for a user's robot."""

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.policies.rounding import Vector
from bpe_ros.signals.observation import (
    ObservationBuilder,
    ObservationLayout,
    ObservationTerm,
    Transform,
)

FINITE_DIFFERENCE_STEP = 1e-6


def find_position_commanded_joints(robot: CommandedRobot) -> Mask:
    """Return the (joints,) mask of the joints whose command is a position."""
    return robot.model.is_driven & robot.command_interface.commands_position


def find_periodic_joints(robot: CommandedRobot) -> Mask:
    """Return the (joints,) mask of the joints whose angle is observed modulo a full turn."""
    is_continuous = np.array([joint.kind == "continuous" for joint in robot.model.joints])
    return is_continuous & ~find_position_commanded_joints(robot)


def create_network_layout(robot: CommandedRobot) -> ObservationLayout:
    """Return an observation layout of all joint positions, followed by all joint velocities.

    A periodic joint's position is replaced by its sine, and its cosine follows the velocities.
    """
    is_periodic = find_periodic_joints(robot)
    positions = []
    velocities = []
    cosines = []
    for index in range(robot.joint_count):
        velocities.append(ObservationTerm(JOINT_VELOCITY, index))
        if is_periodic[index]:
            positions.append(ObservationTerm(JOINT_POSITION, index, Transform.SINE))
            cosines.append(ObservationTerm(JOINT_POSITION, index, Transform.COSINE))
        else:
            positions.append(ObservationTerm(JOINT_POSITION, index))
    return ObservationLayout((*positions, *velocities, *cosines))


def arrange_input_values(
    robot: CommandedRobot, position_values: Array, velocity_values: Array
) -> Array:
    """Arrange two (joints,) arrays in the (inputs,) order of `create_network_layout`."""
    cosine_values = position_values[find_periodic_joints(robot)]
    return np.concatenate([position_values, velocity_values, cosine_values])


def compute_state_jacobian(
    observation: ObservationBuilder, input_scale: Vector, position: Array
) -> Array:
    """Return the (inputs, 2 * joints) Jacobian of the joint state with respect to scaled inputs.

    The Jacobian is evaluated at the (joints,) `position`, with zero velocity.
    """
    joint_count = len(position)
    state = np.concatenate([position, np.zeros(joint_count)])
    steps = FINITE_DIFFERENCE_STEP * np.eye(len(state))

    def observe_states(states: Array) -> Array:
        return observation.observe_joints(states[:, :joint_count], states[:, joint_count:])

    difference = observe_states(state + steps) - observe_states(state - steps)
    input_jacobian = difference / (2 * FINITE_DIFFERENCE_STEP) / input_scale
    return np.asarray(np.linalg.pinv(input_jacobian), float)
