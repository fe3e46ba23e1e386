"""A linear-quadratic regulator for a goal that needs active balance."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands import require_streamed
from bpe_ros.commands.base import CommandedRobot
from bpe_ros.commands.linearization import LinearizedDynamics
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.policies.context import PolicyContext
from bpe_ros.policies.network_inputs import find_position_commanded_joints
from bpe_ros.robot.configurations import JointGoal
from bpe_ros.robot.rigid_body import RigidBodyDynamics

ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True)
class StabilizerConfig:
    """Parameters of the regulator. A value in rad is multiplied by each joint's `unit_scale`.

    Attributes:
        max_equilibrium_error_rad: the largest distance of a passive joint's goal from equilibrium.
        path_sample_count: the number of configurations from home to the goal at which gravity
            torques are checked.
        passive_error_rad: the position error of a passive joint that has a cost of 1.
        max_driven_error_rad: the largest position error of a driven joint that has a cost of 1. It
            is multiplied by the square root of `unit_scale` instead.
        limit_distance_ratio: the smallest ratio of a driven joint's distance from a position limit
            to the error that has a cost of 1.
        velocity_time_constant_s: the ratio of a position error to a velocity of equal cost.
        command_cost: the cost of a command of full amplitude.
        prediction_step_count: the number of Euler steps that predict the state over the delay.
        region_command_ratio: the regulator's largest command in the initial region, as a multiple
            of the full amplitude.
        negligible_stiffness_fraction: the fraction of the largest gravity stiffness below which the
            position of a free joint is removed from the regulator's state.
    """

    max_equilibrium_error_rad: float = 0.05
    path_sample_count: int = 17
    passive_error_rad: float = 0.3
    max_driven_error_rad: float = 5
    limit_distance_ratio: float = 3
    velocity_time_constant_s: float = 0.1
    command_cost: float = 4
    prediction_step_count: int = 8
    region_command_ratio: float = 2.0
    negligible_stiffness_fraction: float = 0.05


DEFAULT_STABILIZER_CONFIG = StabilizerConfig()


@dataclass(frozen=True, eq=False)
class Stabilizer:
    """The command is `equilibrium_command` - e `gains`, wherever |e `region`| < 1.

    e is the position errors of all joints, followed by their velocity errors.

    Attributes:
        gains: (2 * joints, driven) the state feedback gains.
        region: (2 * joints, states) the map from e to coordinates in which the regulator's region
            is the unit ball.
        equilibrium_command: (driven,) the command that holds the robot at the goal.
        is_position_ignored: (joints,) whether a position's rows of `gains` and `region` are zero.
    """

    gains: Array
    region: Array
    equilibrium_command: Array
    is_position_ignored: Mask


def find_unstable_joints(robot: CommandedRobot, goal: JointGoal) -> Mask:
    """Return the (joints,) mask of the joints with a fixed goal that is unstable under gravity."""
    stiffness = robot.rigid_body_dynamics.compute_gravity_stiffness(goal.position)
    return (stiffness.diagonal() < -ROUNDING_TOLERANCE) & ~goal.is_free


def needs_balance(
    robot: CommandedRobot, goal: JointGoal, config: StabilizerConfig = DEFAULT_STABILIZER_CONFIG
) -> bool:
    """Return whether `goal` is unstable for a joint that is passive or has too little effort."""
    if not robot.gravity or robot.scene.is_floating or np.array_equal(goal.position, robot.home):
        return False
    dynamics = robot.rigid_body_dynamics
    driven_count = robot.driven_count
    effort_limit = robot.driven_limits.effort
    stiffness = abs(dynamics.compute_gravity_stiffness(goal.position).diagonal())
    max_load = np.append(effort_limit, config.max_equilibrium_error_rad * stiffness[driven_count:])
    goal_load = abs(dynamics.compute_gravity_torque(goal.position))
    if (goal_load > max_load + ROUNDING_TOLERANCE).any():  # the goal is not an equilibrium
        return False
    path = np.linspace(robot.home, goal.position, config.path_sample_count)
    peak_load = abs(dynamics.compute_gravity_torque(path)).max(axis=0)
    is_underactuated = np.ones(robot.joint_count, bool)
    is_underactuated[:driven_count] = peak_load[:driven_count] > effort_limit
    return bool((is_underactuated & find_unstable_joints(robot, goal)).any())


def design_stabilizer(
    context: PolicyContext,
    command_amplitude: Array,
    config: StabilizerConfig = DEFAULT_STABILIZER_CONFIG,
) -> Stabilizer | None:
    """Return the regulator for `context.dynamics`, or None if the drives cannot hold the goal.

    Args:
        command_amplitude: (driven,) half of the range of commands.
    """
    from scipy.linalg import solve_discrete_are

    robot = context.robot
    rigid_body = RigidBodyDynamics(robot.model.tree, context.dynamics, robot.gravity)
    a, b = _discretize_dynamics(context, rigid_body)
    q = np.diag(_compute_state_costs(context, config))
    r = np.diag(config.command_cost / command_amplitude**2)

    # A position with neither a cost nor an effect would make the Riccati equation singular.
    is_position_ignored = _find_ignorable_positions(context, rigid_body, config)
    is_state = np.append(~is_position_ignored, np.ones(robot.joint_count, bool))
    if is_position_ignored.any():
        a = a[np.ix_(is_state, is_state)]
        b = b[is_state]
        q = q[np.ix_(is_state, is_state)]
    try:
        p = solve_discrete_are(a, b, q, r)
        gains = np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)
        p_root = np.linalg.cholesky(p)
    except (np.linalg.LinAlgError, ValueError):
        return None
    gains = gains @ _predict_over_delay(context, a - b @ gains, config)
    peak_commands = np.linalg.norm(np.linalg.solve(p_root, gains.T), axis=0) / command_amplitude
    region = p_root * peak_commands.max() / config.region_command_ratio
    return Stabilizer(
        gains=_insert_zero_rows(gains.T, is_state),
        region=_insert_zero_rows(region, is_state),
        equilibrium_command=_compute_equilibrium_command(context, rigid_body),
        is_position_ignored=is_position_ignored,
    )


def _discretize_dynamics(
    context: PolicyContext, rigid_body: RigidBodyDynamics
) -> tuple[Array, Array]:
    """Return the discrete state and input matrices A and B at the goal, for a zero-order hold."""
    from scipy.linalg import expm

    robot = context.robot
    dynamics = context.dynamics
    joint_count = robot.joint_count
    driven_count = robot.driven_count
    state_count = 2 * joint_count
    stiffness = rigid_body.compute_gravity_stiffness(context.goal.position)
    actuation = np.eye(joint_count, driven_count) * dynamics.gain[:driven_count]
    effort_model = LinearizedDynamics(
        mass_matrix=rigid_body.compute_mass_matrix(context.goal.position),
        force_matrix=np.hstack([-stiffness, -np.diag(dynamics.damping), actuation]),
    )
    interface = require_streamed(robot.command_interface)
    model = interface.linearize_drives(effort_model, dynamics, robot.control_period)

    # The derivative of the positions, the velocities and the constant command.
    system = np.zeros((state_count + driven_count, state_count + driven_count))
    system[:joint_count, joint_count:state_count] = np.eye(joint_count)
    system[joint_count:state_count] = np.linalg.solve(model.mass_matrix, model.force_matrix)
    transition = expm(robot.control_period * system)[:state_count]
    return transition[:, :state_count], transition[:, state_count:]


def _compute_state_costs(context: PolicyContext, config: StabilizerConfig) -> Array:
    """Return the (2 * joints,) weights of the squared errors, which are 0 for a free position."""
    limits = context.robot.limits
    goal = context.goal
    limit_distance = np.minimum(goal.position - limits.lower, limits.upper - goal.position)
    driven_error = np.minimum(
        limit_distance / config.limit_distance_ratio,
        config.max_driven_error_rad * limits.unit_scale**0.5,
    )
    passive_error = config.passive_error_rad * limits.unit_scale
    error_scale = np.where(context.robot.model.is_driven, driven_error, passive_error)
    position_costs = np.where(goal.is_free, 0, error_scale**-2)
    return np.append(position_costs, (config.velocity_time_constant_s / error_scale) ** 2)


def _find_ignorable_positions(
    context: PolicyContext, rigid_body: RigidBodyDynamics, config: StabilizerConfig
) -> Mask:
    """Return the free joints whose position affects neither gravity's torques nor a servo."""
    stiffness = abs(rigid_body.compute_gravity_stiffness(context.goal.position))
    is_uncoupled = stiffness.max(axis=0) <= config.negligible_stiffness_fraction * stiffness.max()
    return context.goal.is_free & is_uncoupled & ~find_position_commanded_joints(context.robot)


def _predict_over_delay(
    context: PolicyContext, closed_loop: Array, config: StabilizerConfig
) -> Array:
    """Return the matrix that predicts the state at the time when a command takes effect."""
    robot = context.robot
    drive_lag = context.dynamics.lag[: robot.driven_count]
    lag = require_streamed(robot.command_interface).get_unmodeled_lag(drive_lag)
    delay_periods = float(context.dynamics.delay + lag) / robot.control_period
    identity = np.eye(len(closed_loop))
    step_count = config.prediction_step_count
    euler_step = identity + delay_periods / step_count * (closed_loop - identity)
    return np.linalg.matrix_power(euler_step, step_count)


def _compute_equilibrium_command(context: PolicyContext, rigid_body: RigidBodyDynamics) -> Array:
    driven_count = context.robot.driven_count
    return require_streamed(context.robot.command_interface).compute_equilibrium_command(
        context.goal.position[:driven_count],
        rigid_body.compute_gravity_torque(context.goal.position)[:driven_count],
        context.dynamics.gain[:driven_count],
    )


def _insert_zero_rows(matrix: Array, is_present: Mask) -> Array:
    expanded = np.zeros((len(is_present), matrix.shape[1]))
    expanded[is_present] = matrix
    return expanded
