"""Turns a plan into the tables of a `SwingUpPolicy`, and back."""

from dataclasses import dataclass, field, replace

import numpy as np

from bpe_ros.commands import require_streamed
from bpe_ros.commands.limiter import create_limiter_bounds
from bpe_ros.core.arrays import Array
from bpe_ros.planning.feedback import FeedbackCost, compute_plan_windows, design_regulators
from bpe_ros.planning.knot_model import KnotModel
from bpe_ros.planning.plan import Plan
from bpe_ros.planning.problem import SwingUpProblem
from bpe_ros.policies.swing_up_design import SwingUpDesign

VARIED_WEIGHT_NAMES = (
    "swinging_position",
    "driven_position",
    "driven_velocity",
    "smoothness",
    "timing",
)
UNBOUNDED_COMMAND = 1e9
RESTING_COST = FeedbackCost(
    swinging_position=0.1, swinging_velocity=0.1, driven_position=0.2, driven_velocity=0.05
)


@dataclass(frozen=True)
class DesignConfig:
    """The regulators of a swing-up.

    Attributes:
        variant_factor: the factor on one weight of `tracking_cost` in each gain variant.
        cost_to_go_weight, position_weight, velocity_weight: the weights of the terms of the
            distance from the plan. The cost-to-go alone is low far along the stable directions.
        damping_fraction: the bound on the resting mode's passive joint terms, as a fraction of the
            command's scale.
        friction_speed_fraction: the fraction of a joint's typical speed at which its friction is
            compensated in full.
    """

    tracking_cost: FeedbackCost = field(default_factory=FeedbackCost)
    resting_cost: FeedbackCost = RESTING_COST
    variant_factor: float = 5.0
    cost_to_go_weight: float = 0.1
    position_weight: float = 1.0
    velocity_weight: float = 0.3
    damping_fraction: float = 0.4
    friction_speed_fraction: float = 0.05


def create_design(model: KnotModel, plan: Plan, config: DesignConfig) -> SwingUpDesign:
    """Return the regulators of `plan`, whose knots are those of `model`."""
    problem = model.problem
    robot = problem.robot
    interface = require_streamed(robot.command_interface)
    driven = slice(robot.driven_count)
    new_command = slice(model.state_size, model.state_size + robot.driven_count)
    base_cost = config.tracking_cost
    costs = [base_cost] + [
        replace(base_cost, **{name: config.variant_factor * getattr(base_cost, name)})
        for name in VARIED_WEIGHT_NAMES
    ]
    windows = compute_plan_windows(model, plan)
    regulators = design_regulators(model, windows, costs)
    rest_window = model.create_rest_window(problem.rest_position)
    rest_regulator = design_regulators(model, rest_window[None], [config.resting_cost])
    stride = round(model.period / robot.control_period)
    commands = _align_commands(windows[:, new_command], stride)
    if interface.commands_position:
        commands = commands - plan.states[:, driven]
    error_weights = np.repeat([config.position_weight, config.velocity_weight], robot.joint_count)
    bounds = interface.get_command_bounds(
        create_limiter_bounds(robot.driven_limits, robot.control_period)
    )
    # The change in one command that uses up its tightest limit.
    rest_outputs = model.evaluate_windows(rest_window[None])
    sensitivity = model.linearize_windows(rest_window[None], rest_outputs).utilization[0]
    command_scale = 1 / abs(sensitivity[:, new_command]).max(axis=0)
    friction_command = problem.dynamics.friction[driven] / problem.dynamics.gain[driven]
    return SwingUpDesign(
        knot_period=np.array(model.period),
        stride=np.array(stride),
        is_continuous=robot.limits.is_continuous.astype(float),
        is_ignored=(problem.is_free & robot.limits.is_continuous).astype(float),
        commands_position=np.array(interface.commands_position),
        states=np.delete(windows, new_command, axis=1),
        cost_to_go=config.cost_to_go_weight * regulators.cost_to_go[0],
        error_weights=error_weights / problem.state_scale**2,
        commands=commands,
        command_scale=command_scale,
        gains=regulators.gains,
        rest_command=rest_window[new_command],
        rest_gains=rest_regulator.gains[0, 0, driven],
        rest_coupling=_compute_rest_coupling(problem),
        max_damping_command=config.damping_fraction * command_scale,
        friction=0 * friction_command if interface.has_servo else friction_command,
        friction_speed=config.friction_speed_fraction
        * problem.state_scale[robot.joint_count :][driven],
        lower=np.maximum(bounds.lower, -UNBOUNDED_COMMAND),
        upper=np.minimum(bounds.upper, UNBOUNDED_COMMAND),
        max_change=np.minimum(bounds.max_change, UNBOUNDED_COMMAND),
    )


def extract_plan(design: SwingUpDesign) -> Plan:
    """Return the plan that `design` tracks."""
    state_size = len(design.error_weights)
    driven_count = len(design.lower)
    commands = design.commands
    if design.commands_position:
        commands = commands + design.states[:, :driven_count]
    return Plan(design.states[:, :state_size], commands, float(design.knot_period))


def _align_commands(commands: Array, stride: int) -> Array:
    """Return the commands whose interpolation at `stride` steps has the means `commands`."""
    previous_commands = np.vstack([commands[:1], commands[:-1]])
    aligned_commands = commands + (stride - 1) / (2 * stride) * (previous_commands - commands)
    aligned_commands[-1] = commands[-1]
    return aligned_commands


def _compute_rest_coupling(problem: SwingUpProblem) -> Array:
    """Return (driven, joints) b, such that a coupling is 1 + b (cos(angle) - 1) of that at rest."""
    robot = problem.robot
    driven = slice(robot.driven_count)
    joint_indices = np.arange(robot.joint_count)
    half_turns = np.pi * np.diag(~robot.limits.is_prismatic)
    rest_coupling = problem.rigid_body.compute_mass_matrix(problem.rest_position)[driven]
    turned_matrices = problem.rigid_body.compute_mass_matrix(problem.rest_position + half_turns)
    turned_coupling = turned_matrices[joint_indices, driven, joint_indices].T
    magnitude = np.maximum(abs(rest_coupling), abs(turned_coupling))
    change = np.sign(rest_coupling) * (rest_coupling - turned_coupling)
    return np.divide(change, 2 * magnitude, out=np.zeros_like(change), where=magnitude > 0)
