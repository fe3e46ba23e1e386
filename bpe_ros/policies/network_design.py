"""Scales a network to a user's robot, so that the first episodes stay within the joint limits."""

from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.commands import require_streamed
from bpe_ros.commands.base import CommandedRobot, StreamedInterface
from bpe_ros.core.arrays import Array
from bpe_ros.policies.balancing import BalancingPolicy
from bpe_ros.policies.context import PolicyContext
from bpe_ros.policies.gain_design import compute_limit_distance, design_pd_gains
from bpe_ros.policies.network import NetworkPolicy, get_hidden_count
from bpe_ros.policies.network_inputs import (
    arrange_input_values,
    compute_state_jacobian,
    create_network_layout,
)
from bpe_ros.policies.rounding import NOISE_DECIMALS, round_matrix, round_vector
from bpe_ros.policies.stabilizer import needs_balance
from bpe_ros.signals.observation import Transform


@dataclass(frozen=True)
class NetworkDesignConfig:
    """Parameters of `design_network`. A value in rad is multiplied by each joint's `unit_scale`.

    Attributes:
        default_speed_limit_rad_s: the speed limit that is assumed for a passive joint without one.
        swing_up_exploration_scale: the `exploration_scale` of a swing-up network.
        swing_up_range_fraction: the largest fraction of a joint's position range that a swing-up
            network scales to an input of 1.
        swing_up_speed_fraction: the largest fraction of a joint's speed limit that a swing-up
            network scales to an input of 1.
        min_fall_acceleration_rad_s2: the gravitational acceleration of a joint at home above which
            holding gains are added.
        safe_effort_fraction: the fraction of the largest safe effort that the first candidates use.
    """

    default_speed_limit_rad_s: float = 20
    swing_up_exploration_scale: float = 0.3
    swing_up_range_fraction: float = 0.25
    swing_up_speed_fraction: float = 0.5
    min_fall_acceleration_rad_s2: float = 1e-3
    safe_effort_fraction: float = 0.4


DEFAULT_DESIGN_CONFIG = NetworkDesignConfig()


def design_network(
    context: PolicyContext, config: NetworkDesignConfig = DEFAULT_DESIGN_CONFIG
) -> NetworkPolicy:
    """Return the policy `mlp` or `linear`, with a stabilizer if the goal needs one."""
    robot = context.robot
    network = _create_network(context, config)
    if context.custom_observation is None and needs_balance(robot, context.goal):
        network = _scale_for_swing_up(network, context, config)
        return BalancingPolicy.from_network(network, context) or network
    if robot.command_interface.has_servo:
        return network
    return _scale_for_efforts(network, context, config)


def _create_network(context: PolicyContext, config: NetworkDesignConfig) -> NetworkPolicy:
    robot = context.robot
    interface = require_streamed(robot.command_interface)
    command_range = interface.get_command_range(
        robot.driven_limits,
        robot.home[: robot.driven_count],
        context.goal.position[: robot.driven_count],
        context.settings.reach,
    )
    observation = context.custom_observation or create_network_layout(robot)
    center = observation.observe_joints(robot.home, 0 * robot.home)  # at rest at home
    if context.custom_observation is None:
        scale = _compute_input_scale(robot, config)
    else:
        scale = np.ones(len(center))
    return NetworkPolicy(
        hidden_count=get_hidden_count(context.settings),
        center=round_vector(center),
        scale=round_vector(scale),
        lower=round_vector(command_range.center - command_range.amplitude),
        upper=round_vector(command_range.center + command_range.amplitude),
        exploration_scale=interface.exploration_scale,
        observation=observation,
    )


def _compute_input_scale(robot: CommandedRobot, config: NetworkDesignConfig) -> Array:
    limits = robot.limits
    default_speed = config.default_speed_limit_rad_s * limits.unit_scale
    speed = np.where(np.isfinite(limits.speed), limits.speed, default_speed)
    speed_factor = np.where(
        robot.model.is_driven,
        require_streamed(robot.command_interface).velocity_input_scale,
        StreamedInterface.velocity_input_scale,
    )
    return arrange_input_values(robot, limits.unit_scale, speed * speed_factor)


def _scale_for_swing_up(
    network: NetworkPolicy, context: PolicyContext, config: NetworkDesignConfig
) -> NetworkPolicy:
    """Return `network` with the input scales and the exploration scale of a swing-up."""
    robot = context.robot
    limits = robot.limits
    dynamics = robot.rigid_body_dynamics
    stiffness = abs(dynamics.compute_gravity_stiffness(context.goal.position).diagonal())
    inertia = dynamics.compute_effective_inertia(context.goal.position)
    natural_frequency = np.sqrt(stiffness / inertia)
    is_prismatic = limits.unit_scale < 1
    position_scale = np.minimum(
        config.swing_up_range_fraction * (limits.upper - limits.lower),
        np.where(is_prismatic, np.inf, 1),
    )
    velocity_scale = np.minimum(
        config.swing_up_speed_fraction * limits.speed,
        np.maximum(natural_frequency, natural_frequency.max() * position_scale),
    )
    terms = create_network_layout(robot).terms
    is_sinusoid = [term.transform is not Transform.IDENTITY for term in terms]
    return replace(
        network,
        center=round_vector(np.where(is_sinusoid, 0, network.center)),
        scale=round_vector(arrange_input_values(robot, position_scale, velocity_scale)),
        exploration_scale=config.swing_up_exploration_scale,
    )


def _scale_for_efforts(
    network: NetworkPolicy, context: PolicyContext, config: NetworkDesignConfig
) -> NetworkPolicy:
    """Return `network` with holding gains if the robot needs them, and a safe exploration scale."""
    robot = context.robot
    kp = np.zeros(robot.driven_count)
    kd = np.zeros(robot.driven_count)
    if _is_falling_at_home(robot, config):
        kp, kd = design_pd_gains(robot, robot.home)
        network = _add_holding_gains(network, robot, kp, kd)
    safe_effort = _compute_safe_effort(context, kp, kd)
    explored_effort = network.exploration_scale * robot.driven_limits.effort
    factors = np.minimum(config.safe_effort_fraction * safe_effort / explored_effort, 1)
    return replace(network, output_sigma_factors=round_vector(factors))


def _is_falling_at_home(robot: CommandedRobot, config: NetworkDesignConfig) -> bool:
    """Return whether home is no equilibrium of the driven joints, or an unstable one."""
    dynamics = robot.rigid_body_dynamics
    driven = slice(robot.driven_count)
    inertia = dynamics.compute_effective_inertia(robot.home)[driven]
    load = dynamics.compute_gravity_torque(robot.home)[driven]
    stiffness = dynamics.compute_gravity_stiffness(robot.home)[driven, driven]
    min_load = config.min_fall_acceleration_rad_s2 * inertia * robot.driven_limits.unit_scale
    is_unstable = np.linalg.eigvalsh(stiffness + np.diag(min_load))[0] < 0
    return bool((abs(load) > min_load).any() or is_unstable)


def _add_holding_gains(
    network: NetworkPolicy, robot: CommandedRobot, kp: Array, kd: Array
) -> NetworkPolicy:
    """Add PD feedback about home, and the efforts that cancel gravity there."""
    assert network.observation is not None
    driven = slice(robot.driven_count)
    jacobian = compute_state_jacobian(network.observation, network.scale, robot.home)
    position_jacobian, velocity_jacobian = np.hsplit(jacobian, 2)
    feedback = -position_jacobian[:, driven] * kp - velocity_jacobian[:, driven] * kd
    load = robot.rigid_body_dynamics.compute_gravity_torque(robot.home)[driven]
    holding_gains = np.vstack([feedback, load]).round(NOISE_DECIMALS)
    return replace(network, holding_gains=round_matrix(holding_gains))


def _compute_safe_effort(context: PolicyContext, kp: Array, kd: Array) -> Array:
    """Return the (driven,) constant efforts that stay within the limits for a whole episode."""
    robot = context.robot
    limits = robot.driven_limits
    dynamics = robot.rigid_body_dynamics
    driven = slice(robot.driven_count)
    inertia = dynamics.compute_effective_inertia(robot.home)[driven]
    damping = kd + robot.nominal_dynamics.damping[driven]
    stiffness = kp + dynamics.compute_gravity_stiffness(robot.home).diagonal()[driven]
    distance = compute_limit_distance(robot, robot.home)
    speed = np.minimum(limits.speed, 2 * distance / context.duration)
    effort = inertia * speed / context.duration + damping * speed / 2
    effort += stiffness.clip(0) * np.minimum(distance, limits.unit_scale) / 2

    # Each joint's effort also accelerates the other joints.
    inverse_mass = abs(np.linalg.inv(dynamics.compute_mass_matrix(robot.home)))[driven, driven]
    safe_acceleration = inverse_mass.diagonal() * effort
    return 1 / np.linalg.norm(inverse_mass / safe_acceleration[:, None], axis=0)
