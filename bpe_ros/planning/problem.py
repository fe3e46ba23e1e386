"""The end points of a swing-up, and the scales that make its numbers dimensionless."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands import require_streamed
from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.policies.stabilizer import find_unstable_joints
from bpe_ros.robot.configurations import JointGoal
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.rigid_body import RigidBodyDynamics

SETTLING_STEP_COUNT = 400
SETTLING_OFFSET_RAD = 1e-3  # displaces a joint from an unstable equilibrium
MIN_STIFFNESS_FRACTION = 1e-3  # of the largest eigenvalue; a lower one is not an oscillation


@dataclass(frozen=True, eq=False, kw_only=True)
class SwingUpProblem:
    """A motion from a stable equilibrium to an unstable one.

    Attributes:
        dynamics: the parameters for which the motion is planned.
        rest_position, goal_position: (joints,) the two equilibria.
        is_free: (joints,) whether a joint may end at any position.
        is_unstable: (joints,) whether gravity pulls a joint away from its goal.
        time_constant: the seconds in which an error at the goal grows by a factor of e.
        swing_period: the period of the slowest oscillation at rest, in s.
        state_scale: (2 joints,) typical positions, followed by typical velocities.
    """

    robot: CommandedRobot
    dynamics: DynamicsParameters
    rigid_body: RigidBodyDynamics
    rest_position: Array
    goal_position: Array
    is_free: Mask
    is_unstable: Mask
    time_constant: float
    swing_period: float
    state_scale: Array

    def compute_equilibrium_command(self, position: Array) -> Array:
        """Return the (driven,) command that holds the robot at the (joints,) `position`."""
        driven = slice(self.robot.driven_count)
        return require_streamed(self.robot.command_interface).compute_equilibrium_command(
            position[driven],
            self.rigid_body.compute_gravity_torque(position)[driven],
            self.dynamics.gain[driven],
        )


def create_swing_up_problem(
    robot: CommandedRobot, goal: JointGoal, dynamics: DynamicsParameters
) -> SwingUpProblem:
    """Return the swing-up from the stable equilibrium below the robot's home to `goal`."""
    rigid_body = RigidBodyDynamics(robot.model.tree, dynamics, robot.gravity)
    is_unstable = find_unstable_joints(robot, goal)
    is_swinging = ~robot.model.is_driven | is_unstable
    rest_position = _find_stable_position(robot, rigid_body, is_swinging)
    goal_position = _find_equilibrium(rigid_body, goal.position, ~robot.model.is_driven)
    growth_rate = np.sqrt(-_compute_eigenvalues(rigid_body, goal_position).min())
    eigenvalues = _compute_eigenvalues(rigid_body, rest_position)
    min_eigenvalue = eigenvalues[eigenvalues > MIN_STIFFNESS_FRACTION * eigenvalues.max()].min()
    return SwingUpProblem(
        robot=robot,
        dynamics=dynamics,
        rigid_body=rigid_body,
        rest_position=rest_position,
        goal_position=goal_position,
        is_free=goal.is_free,
        is_unstable=is_unstable,
        time_constant=1 / growth_rate,
        swing_period=2 * np.pi / np.sqrt(min_eigenvalue),
        state_scale=_compute_state_scale(robot, rigid_body, is_swinging, 1 / growth_rate),
    )


def _compute_eigenvalues(rigid_body: RigidBodyDynamics, position: Array) -> Array:
    """Return the squared natural frequencies without any effort, which are negative if unstable."""
    stiffness = rigid_body.compute_gravity_stiffness(position)
    mass_matrix = rigid_body.compute_mass_matrix(position)
    return np.linalg.eigvals(np.linalg.solve(mass_matrix, stiffness)).real


def _find_stable_position(
    robot: CommandedRobot, rigid_body: RigidBodyDynamics, is_swinging: Mask
) -> Array:
    """Let the swinging joints sink from home, by gradient descent on the potential energy."""
    limits = robot.limits
    position = robot.home + SETTLING_OFFSET_RAD * is_swinging * limits.unit_scale
    stiffness = abs(rigid_body.compute_gravity_stiffness(position)).sum(axis=1)
    peak_stiffness = np.hypot(stiffness, rigid_body.compute_gravity_torque(position))
    step_sizes = np.divide(
        is_swinging, 2 * peak_stiffness, out=np.zeros_like(position), where=peak_stiffness > 0
    )
    for _ in range(SETTLING_STEP_COUNT):
        position = position - step_sizes * rigid_body.compute_gravity_torque(position)
    return np.clip(position, limits.lower, limits.upper)


def _find_equilibrium(rigid_body: RigidBodyDynamics, position: Array, is_passive: Mask) -> Array:
    """Return the position near `position` at which gravity exerts no torque on a passive joint."""
    position = position.copy()
    for _ in range(3):
        stiffness = rigid_body.compute_gravity_stiffness(position)[np.ix_(is_passive, is_passive)]
        torque = rigid_body.compute_gravity_torque(position)[is_passive]
        position[is_passive] -= np.linalg.pinv(stiffness, MIN_STIFFNESS_FRACTION) @ torque
    return position


def _compute_state_scale(
    robot: CommandedRobot, rigid_body: RigidBodyDynamics, is_swinging: Mask, time_constant: float
) -> Array:
    """A joint that does not swing gets the motion that its drive causes in `time_constant`."""
    limits = robot.limits
    max_acceleration = limits.effort / rigid_body.compute_effective_inertia(robot.home)
    reachable_speed = np.minimum(max_acceleration * time_constant, limits.speed)
    speed = np.where(is_swinging, limits.unit_scale / time_constant, reachable_speed)
    distance = np.minimum(speed * time_constant, (limits.upper - limits.lower) / 2)
    return np.append(distance, speed)
