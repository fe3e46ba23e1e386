"""The compiled control law of a policy that tracks a plan, and recovers when it has left it.

An episode is in one of two modes. While tracking, the command is the plan's plus time-varying
feedback, and the last knot is held for ever. While resting, a regulator brings the robot to the
first knot. The tracker joins the plan at whichever knot the state is near, and leaves it when the
cost of its error is too high. Each lane is computed by itself, as lanes are at different knots.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bpe_ros.core.arrays import Array, Indices, Mask
from bpe_ros.kernels.compilation import compile_without_allocation
from bpe_ros.kernels.lane_arrays import LANE_COUNT, assign_candidates, count_blocks
from bpe_ros.kernels.lanes import extract_lane, insert_lane
from bpe_ros.kernels.policy import CompiledPolicy
from bpe_ros.kernels.policy_dispatch import register_block_loader, register_command_function
from bpe_ros.kernels.tables import Table

# The layout of an episode's memory. The earlier commands follow, from the newest.
MODE_INDEX = 0
PHASE_INDEX = 1
TIME_INDEX = 2
RATE_INDEX = 3
HISTORY_INDEX = 4
NEW_MODE = 0.0
RESTING_MODE = 1.0
TRACKING_MODE = 2.0
MIN_PHASE_RATE = 0.3  # relative to the plan's own timing
MAX_PHASE_RATE = 2.0
DEAD_ZONE_SLOPE = 2.0  # the compensation of a small command, over that command


class TrackerLaw(NamedTuple):
    """The arrays of J controllers. A state is the positions, the velocities and earlier commands.

    Attributes:
        knot_period: the seconds between two knots.
        stride: the number of control periods between two knots.
        is_continuous: (joints,) whether a joint's error is wrapped.
        is_ignored: (joints,) whether a joint's position is not regulated.
        commands_position: whether a command moves with its joint's wrapped or ignored error.
        states: (knots, state) the plan.
        cost_to_go: (knots, state, state) the matrices of the quadratic cost of an error.
        error_weights: (2 joints,) the weights of the squared errors that are added to that cost.
        commands: (J, knots, driven) the feedforward commands.
        gains: (J, knots, driven + 1, state) the feedback gains of the commands, and then of the
            rate at which the phase advances.
        entry_cost, exit_cost: (J,) the costs below which the plan is joined, and above which it is
            left.
        rest_command: (driven,) the command that holds the robot at the first knot.
        rest_gains: (J, driven, state) the gains of the resting mode.
        rest_coupling: (driven, joints) the part of a passive joint's coupling to each drive that
            varies with the cosine of its angle.
        max_damping_command: (J, driven) the bound on the resting mode's passive joint terms.
        friction: (J, driven) the command that is added in the direction of motion.
        dead_zone: (J, driven) the command that is added in the direction of the command.
        friction_speed: (driven,) the speed at which `friction` is added in full.
        lower, upper, max_change: (driven,) the bounds on a command, and on its change in a period.
    """

    knot_period: float
    stride: int
    is_continuous: Mask
    is_ignored: Mask
    commands_position: bool
    states: Array
    cost_to_go: Array
    error_weights: Array
    commands: Array
    gains: Array
    entry_cost: Array
    exit_cost: Array
    rest_command: Array
    rest_gains: Array
    rest_coupling: Array
    max_damping_command: Array
    friction: Array
    dead_zone: Array
    friction_speed: Array
    lower: Array
    upper: Array
    max_change: Array

    @property
    def memory_size(self) -> int:
        history_size = self.states.shape[1] - len(self.error_weights)
        return HISTORY_INDEX + self.stride * history_size


class TrackerData(NamedTuple):
    """`law`, with the (blocks, lanes, memory) state of each episode, and scratch vectors."""

    law: TrackerLaw
    candidate_indices: Indices
    memory: Array
    state: Array
    error: Array
    command: Array


class TrackerBlock(NamedTuple):
    data: TrackerData
    block_index: int


@dataclass(frozen=True, eq=False)
class CompiledTracker(CompiledPolicy):
    law: TrackerLaw

    def create_kernel_data(self, episode_count: int) -> TrackerData:
        law = self.law
        state_size = law.states.shape[1]
        return TrackerData(
            law=law,
            candidate_indices=assign_candidates(len(law.commands), episode_count),
            memory=np.zeros((count_blocks(episode_count), LANE_COUNT, law.memory_size)),
            state=np.zeros(state_size),
            error=np.zeros(state_size),
            command=np.zeros(len(law.lower)),
        )


@register_block_loader(TrackerData)
def _load_tracker_block(policy_data: TrackerData, block_index: int) -> TrackerBlock:
    return TrackerBlock(policy_data, block_index)


@register_command_function(TrackerBlock)
def _compute_tracker_commands(
    tables: TrackerBlock, time: float, states: Table, commands: Table
) -> None:
    _compute_block_commands(tables, time, states, commands)


@compile_without_allocation
def _compute_block_commands(
    tables: TrackerBlock, time: float, states: Table, commands: Table
) -> None:
    data = tables.data
    law = data.law
    state = data.state
    joint_count = len(law.is_continuous)
    for lane in range(LANE_COUNT):
        for index in range(joint_count):
            state[index] = extract_lane(states[index].position, lane)
            state[joint_count + index] = extract_lane(states[index].velocity, lane)
        memory = data.memory[tables.block_index, lane]
        candidate = data.candidate_indices[tables.block_index, lane]
        _read_history(law, memory, state)
        _update_mode(law, candidate, time, memory, state, data.error)
        if memory[MODE_INDEX] == TRACKING_MODE:
            _compute_tracking_command(
                law, candidate, memory[PHASE_INDEX], state, data.error, data.command
            )
            memory[RATE_INDEX] = _compute_phase_rate(
                law, candidate, memory[PHASE_INDEX], data.error
            )
        else:
            _compute_resting_command(law, candidate, state, data.error, data.command)
        _write_history(law, memory, data.command)
        for index in range(len(data.command)):
            command = _add_friction(
                law, candidate, index, data.command[index], state[joint_count + index]
            )
            commands[index].value = insert_lane(commands[index].value, command, lane)


@compile_without_allocation
def _clip(value: float, lower: float, upper: float) -> float:
    return min(max(value, lower), upper)


@compile_without_allocation
def _read_history(law: TrackerLaw, memory: Array, state: Array) -> None:
    """Append the mean command of each earlier knot interval to `state`."""
    driven_count = len(law.lower)
    first_index = len(law.error_weights)
    if memory[MODE_INDEX] == NEW_MODE:
        for index in range(len(memory) - HISTORY_INDEX):
            joint = index % driven_count
            command = state[joint] if law.commands_position else law.rest_command[joint]
            memory[HISTORY_INDEX + index] = command
    for age in range((len(state) - first_index) // driven_count):
        for joint in range(driven_count):
            total = 0.0
            for step in range(age * law.stride, (age + 1) * law.stride):
                total += memory[HISTORY_INDEX + step * driven_count + joint]
            state[first_index + age * driven_count + joint] = total / law.stride


@compile_without_allocation
def _write_history(law: TrackerLaw, memory: Array, command: Array) -> None:
    """Limit `command` in place, and store it as the newest one."""
    driven_count = len(command)
    for joint in range(driven_count):
        previous = memory[HISTORY_INDEX + joint]
        change = _clip(command[joint] - previous, -law.max_change[joint], law.max_change[joint])
        command[joint] = _clip(previous + change, law.lower[joint], law.upper[joint])
    for index in range(len(memory) - 1, HISTORY_INDEX + driven_count - 1, -1):
        memory[index] = memory[index - driven_count]
    for joint in range(driven_count):
        memory[HISTORY_INDEX + joint] = command[joint]


@compile_without_allocation
def _wrap_error(law: TrackerLaw, joint: int, error: float) -> float:
    if law.is_ignored[joint]:
        return 0.0
    if law.is_continuous[joint]:
        return error - 2 * math.pi * np.rint(error / (2 * math.pi))
    return error


@compile_without_allocation
def _compute_error(law: TrackerLaw, phase: float, state: Array, error: Array) -> None:
    """Set `error` to `state` minus the plan at `phase`, which counts knots."""
    knot = int(phase)
    next_knot = min(knot + 1, len(law.states) - 1)
    for index in range(len(state)):
        start = law.states[knot, index]
        error[index] = (
            state[index] - start - (phase - knot) * (law.states[next_knot, index] - start)
        )
    driven_count = len(law.lower)
    for joint in range(len(law.is_continuous)):
        wrapped_error = _wrap_error(law, joint, error[joint])
        if law.commands_position and joint < driven_count:
            for index in range(len(law.error_weights) + joint, len(state), driven_count):
                error[index] -= error[joint] - wrapped_error
        error[joint] = wrapped_error


@compile_without_allocation
def _compute_cost(law: TrackerLaw, knot: int, error: Array) -> float:
    cost = 0.0
    for index in range(len(law.error_weights)):
        cost += law.error_weights[index] * error[index] ** 2
    for row in range(len(error)):
        product = 0.0
        for column in range(len(error)):
            product += law.cost_to_go[knot, row, column] * error[column]
        cost += error[row] * product
    return cost


@compile_without_allocation
def _find_nearest_knot(law: TrackerLaw, max_cost: float, state: Array, error: Array) -> int:
    """Return the knot with the lowest cost under `max_cost`, or -1."""
    joint_count = len(law.is_continuous)
    nearest_knot = -1
    for knot in range(len(law.states)):
        # The velocities' part of the cost is a cheap lower bound.
        min_cost = 0.0
        for index in range(joint_count, 2 * joint_count):
            min_cost += law.error_weights[index] * (state[index] - law.states[knot, index]) ** 2
        if min_cost >= max_cost:
            continue
        for index in range(joint_count):
            position_error = _wrap_error(law, index, state[index] - law.states[knot, index])
            min_cost += law.error_weights[index] * position_error**2
        if min_cost >= max_cost:
            continue
        _compute_error(law, float(knot), state, error)
        cost = _compute_cost(law, knot, error)
        if cost < max_cost:
            nearest_knot = knot
            max_cost = cost
    return nearest_knot


@compile_without_allocation
def _update_mode(
    law: TrackerLaw, candidate: int, time: float, memory: Array, state: Array, error: Array
) -> None:
    """Advance the phase. While tracking, leave the error at the new phase in `error`."""
    elapsed_knots = (time - memory[TIME_INDEX]) / law.knot_period
    memory[TIME_INDEX] = time
    if memory[MODE_INDEX] == TRACKING_MODE:
        phase = min(
            memory[PHASE_INDEX] + memory[RATE_INDEX] * max(elapsed_knots, 0.0),
            len(law.states) - 1.0,
        )
        memory[PHASE_INDEX] = phase
        _compute_error(law, phase, state, error)
        if _compute_cost(law, int(phase + 0.5), error) < law.exit_cost[candidate]:
            return
    is_new = memory[MODE_INDEX] == NEW_MODE
    max_cost = law.exit_cost[candidate] if is_new else law.entry_cost[candidate]
    knot = _find_nearest_knot(law, max_cost, state, error)
    memory[MODE_INDEX] = RESTING_MODE if knot < 0 else TRACKING_MODE
    memory[PHASE_INDEX] = max(knot, 0)
    _compute_error(law, memory[PHASE_INDEX], state, error)


@compile_without_allocation
def _compute_tracking_command(
    law: TrackerLaw, candidate: int, phase: float, state: Array, error: Array, command: Array
) -> None:
    knot = int(phase)
    next_knot = min(knot + 1, len(law.states) - 1)
    for joint in range(len(command)):
        start = law.commands[candidate, knot, joint]
        end = law.commands[candidate, next_knot, joint]
        for index in range(len(error)):
            start -= law.gains[candidate, knot, joint, index] * error[index]
            end -= law.gains[candidate, next_knot, joint, index] * error[index]
        command[joint] = start + (phase - knot) * (end - start)
        if law.commands_position:  # the plan's commands are relative to its positions
            command[joint] += state[joint] - error[joint]


@compile_without_allocation
def _compute_phase_rate(law: TrackerLaw, candidate: int, phase: float, error: Array) -> float:
    rate = 1.0
    for index in range(len(error)):
        rate -= law.gains[candidate, int(phase), len(law.lower), index] * error[index]
    return _clip(rate, MIN_PHASE_RATE, MAX_PHASE_RATE)


@compile_without_allocation
def _compute_resting_command(
    law: TrackerLaw, candidate: int, state: Array, error: Array, command: Array
) -> None:
    """The regulator at the first knot, whose passive joint terms are made periodic and bounded."""
    joint_count = len(law.is_continuous)
    driven_count = len(command)
    for joint in range(driven_count):
        gains = law.rest_gains[candidate, joint]
        feedback = 0.0
        damping = 0.0
        for index in range(driven_count):
            feedback += gains[index] * error[index]
            feedback += gains[joint_count + index] * error[joint_count + index]
        for index in range(2 * joint_count, len(error)):
            feedback += gains[index] * error[index]
        for index in range(driven_count, joint_count):
            coupling = 1 + law.rest_coupling[joint, index] * (math.cos(error[index]) - 1)
            damping += coupling * gains[index] * math.sin(error[index])
            damping += coupling * gains[joint_count + index] * error[joint_count + index]
        bound = law.max_damping_command[candidate, joint]
        command[joint] = -feedback - _clip(damping, -bound, bound)
        if law.commands_position:
            command[joint] += state[joint] - error[joint]
        else:
            command[joint] += law.rest_command[joint]


@compile_without_allocation
def _add_friction(
    law: TrackerLaw, candidate: int, joint: int, command: float, velocity: float
) -> float:
    dead_zone = law.dead_zone[candidate, joint]
    direction = _clip(velocity / law.friction_speed[joint], -1.0, 1.0)
    command += _clip(DEAD_ZONE_SLOPE * command, -dead_zone, dead_zone)
    command += law.friction[candidate, joint] * direction
    return _clip(command, law.lower[joint], law.upper[joint])
