"""Time-varying linear-quadratic regulators, whose state includes the commands in transit.

The regulator's state is a window of `KnotModel` without its new command.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.planning.knot_model import KnotModel
from bpe_ros.planning.plan import Plan

SETTLING_TIME_CONSTANTS = 40  # the horizon that stands for infinity at an equilibrium


@dataclass(frozen=True)
class FeedbackCost:
    """The weights of squared errors, integrated over time in units of the robot's time constant.

    Attributes:
        swinging_position, swinging_velocity: for the passive and the unstable joints, whose errors
            are divided by their scales.
        driven_position, driven_velocity: the same for the other joints.
        command: for the utilization of the limits on commands and efforts. Several limits of one
            joint are correlated, so each gets this weight over their squared count.
        smoothness: for a command's change in one time constant.
        timing: for the relative change of the rate at which the plan is followed.
        state_limit: for the utilization of the limits on speeds and positions.
    """

    swinging_position: float = 1.0
    swinging_velocity: float = 0.05
    driven_position: float = 2.0
    driven_velocity: float = 0.2
    command: float = 1.0
    smoothness: float = 0.01
    timing: float = 5.0
    state_limit: float = 0.3


@dataclass(frozen=True, eq=False)
class Regulators:
    """One regulator for each of several costs. A command is the nominal one - gains @ error.

    Attributes:
        gains: (costs, knots, driven + 1, state). The last row is for the rate of the phase.
        cost_to_go: (costs, knots, state, state) the matrices of the quadratic cost of an error.
    """

    gains: Array
    cost_to_go: Array


def compute_plan_windows(model: KnotModel, plan: Plan) -> Array:
    """Return the (knots + 1, window) inputs along `plan`. The last one rests at the goal."""
    problem = model.problem
    history_length = model.history_length
    rest_command = problem.compute_equilibrium_command(problem.rest_position)
    commands = np.vstack([np.tile(rest_command, (history_length, 1)), plan.commands])
    indices = history_length + np.arange(len(plan.states))[:, None] - np.arange(history_length + 1)
    windows = np.hstack([plan.states, commands[indices].reshape(len(indices), -1)])
    windows[-1] = model.create_rest_window(plan.states[-1, : problem.robot.joint_count])
    return windows


def design_regulators(
    model: KnotModel, windows: Array, costs: Sequence[FeedbackCost]
) -> Regulators:
    """Return the regulators along (knots, window) inputs, the last of which is held for ever."""
    state_size = model.state_size
    driven_count = model.driven_count
    window_size = windows.shape[1]
    derivatives = model.linearize_windows(windows, model.evaluate_windows(windows))
    # The next state has the commands of this window, without the oldest.
    command_shift = np.eye(window_size)[state_size:-driven_count]
    command_shifts = np.broadcast_to(command_shift, (len(windows), *command_shift.shape))
    transitions = np.hstack([derivatives.next_state, command_shifts])
    stage_costs = np.array(
        [_compute_stage_costs(model, derivatives.utilization, cost) for cost in costs]
    )
    # With the inputs first, the blocks of the recursion are slices.
    new_command = np.arange(state_size, state_size + driven_count)
    order = np.append(new_command, np.delete(np.arange(window_size), new_command))
    transitions = transitions[..., order]
    stage_costs = stage_costs[..., order[:, None], order]
    # The rate of the phase is one more input. It subtracts the plan's change from the error.
    states = np.delete(windows, new_command, axis=1)
    state_changes = np.diff(states, axis=0, append=states[-1:])
    transitions = np.insert(transitions, driven_count, -state_changes, axis=2)
    stage_costs = np.insert(
        np.insert(stage_costs, driven_count, 0, axis=2), driven_count, 0, axis=3
    )
    timing_weights = np.array([[cost.timing] for cost in costs])
    stage_costs[..., driven_count, driven_count] = model.relative_period * timing_weights

    size = states.shape[1]
    input_count = driven_count + 1
    gains = np.empty((len(costs), len(windows), input_count, size))
    cost_to_go = np.empty((len(costs), len(windows), size, size))
    next_cost = np.zeros((len(costs), size, size))
    last_index = len(windows) - 1
    settling_count = math.ceil(SETTLING_TIME_CONSTANTS * model.problem.time_constant / model.period)
    for index in [last_index] * settling_count + list(range(last_index, -1, -1)):
        hessian = stage_costs[:, index] + transitions[index].T @ next_cost @ transitions[index]
        coupling = hessian[:, :input_count, input_count:]
        gain = np.linalg.solve(hessian[:, :input_count, :input_count], coupling)
        next_cost = hessian[:, input_count:, input_count:] - coupling.swapaxes(1, 2) @ gain
        next_cost = (next_cost + next_cost.swapaxes(1, 2)) / 2
        gains[:, index] = gain
        cost_to_go[:, index] = next_cost
    return Regulators(gains=gains, cost_to_go=cost_to_go)


def _compute_stage_costs(
    model: KnotModel, utilization_derivatives: Array, cost: FeedbackCost
) -> Array:
    """Return the (knots, window, window) matrices of the cost of one step."""
    problem = model.problem
    is_swinging = ~problem.robot.model.is_driven | problem.is_unstable
    position_weights = np.where(is_swinging, cost.swinging_position, cost.driven_position)
    velocity_weights = np.where(is_swinging, cost.swinging_velocity, cost.driven_velocity)
    state_weights = np.append(np.where(problem.is_free, 0, position_weights), velocity_weights)
    scaled_state = np.diag(1 / model.window_scale)[: model.state_size]
    constant_cost = scaled_state.T @ (state_weights[:, None] * scaled_state)
    constant_cost += cost.smoothness * model.command_rate_matrix.T @ model.command_rate_matrix
    limit_weights = model.repeat_by_limit(
        command=cost.command / model.command_term_count**2,
        speed=cost.state_limit,
        position=cost.state_limit,
    )
    weighted_derivatives = limit_weights[:, None] * utilization_derivatives
    limit_costs = utilization_derivatives.swapaxes(1, 2) @ weighted_derivatives
    return model.relative_period * (constant_cost + limit_costs)
