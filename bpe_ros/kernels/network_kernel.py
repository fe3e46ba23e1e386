"""The compiled evaluation of a `CompiledNetwork`."""

from typing import NamedTuple

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.kernels.compilation import compile_inline, compile_subroutine
from bpe_ros.kernels.elementary import compute_cos_sin, compute_tanh
from bpe_ros.kernels.lane_arrays import (
    LANE_COUNT,
    SCALAR_RECORD,
    Records,
    allocate_records,
    assign_candidates,
    create_record_dtype,
)
from bpe_ros.kernels.lanes import Lanes, broadcast, insert_lane
from bpe_ros.kernels.network import JointFeature, NetworkWeights, ObservationTable
from bpe_ros.kernels.policy_dispatch import register_block_loader, register_command_function
from bpe_ros.kernels.tables import Table, to_table

INPUT_RECORD = create_record_dtype(
    integers=["joint_index", "feature"], scalars=["center", "inverse_scale"]
)
OUTPUT_RECORD = create_record_dtype(scalars=["member_amplitude", "lower", "upper"])


class NetworkSizes(NamedTuple):
    input_count: int
    output_count: int
    member_count: int
    hidden_count: int
    gate_count: int


class NetworkData(NamedTuple):
    """The arrays of J networks.

    Attributes:
        weights: (J, n) `linear`, each member's `hidden` and `output`, `gate` and `stabilizer`. The
            weights and the bias of each unit are contiguous.
        candidate_indices: (blocks, lanes) the row of `weights` for each episode.
        workspace: one block's inputs, hidden activations and weights.
    """

    sizes: NetworkSizes
    input_records: Records
    output_records: Records
    weights: Array
    candidate_indices: Indices
    workspace: Records


class NetworkTables(NamedTuple):
    """`NetworkData` for one block, whose weights are in the workspace."""

    sizes: NetworkSizes
    input_records: Table
    output_records: Table
    workspace: Table


def create_network_data(
    weights: NetworkWeights, observation_table: ObservationTable, episode_count: int
) -> NetworkData:
    """Return the kernel data for `episode_count` episodes, divided equally among the candidates."""
    candidate_count, member_count, _, hidden_count = weights.hidden.shape
    sizes = NetworkSizes(
        input_count=len(weights.center),
        output_count=len(weights.lower),
        member_count=member_count,
        hidden_count=hidden_count,
        gate_count=weights.gate.shape[2],
    )
    input_records = allocate_records((sizes.input_count,), INPUT_RECORD)
    input_records["joint_index"] = np.array(observation_table.joint_indices)[:, None]
    input_records["feature"] = np.array(observation_table.features)[:, None]
    input_records["center"] = weights.center[:, None]
    input_records["inverse_scale"] = 1 / weights.scale[:, None]
    output_records = allocate_records((sizes.output_count,), OUTPUT_RECORD)
    output_records["member_amplitude"] = weights.amplitude[:, None] / max(member_count, 1)
    output_records["lower"] = weights.lower[:, None]
    output_records["upper"] = weights.upper[:, None]
    flat_weights = _flatten_weights(weights)
    workspace_size = sizes.input_count + hidden_count + flat_weights.shape[1]
    return NetworkData(
        sizes=sizes,
        input_records=input_records,
        output_records=output_records,
        weights=flat_weights,
        candidate_indices=assign_candidates(candidate_count, episode_count),
        workspace=allocate_records((workspace_size,), SCALAR_RECORD),
    )


def _flatten_weights(weights: NetworkWeights) -> Array:
    candidate_count = len(weights.hidden)
    members = np.concatenate([_flatten_matrix(weights.hidden), _flatten_matrix(weights.output)], 2)
    parts = [
        _flatten_matrix(weights.linear),
        members.reshape(candidate_count, -1),
        _flatten_matrix(weights.gate),
        _flatten_matrix(weights.stabilizer),
    ]
    rows = np.hstack([np.broadcast_to(part, (candidate_count, part.shape[1])) for part in parts])
    return np.ascontiguousarray(rows)


def _flatten_matrix(matrix: Array) -> Array:
    """Return (..., rows, columns) matrices as (..., rows * columns), in column-major order."""
    row_count, column_count = matrix.shape[-2:]
    return matrix.swapaxes(-1, -2).reshape(*matrix.shape[:-2], row_count * column_count)


@register_block_loader(NetworkData)
def _load_network_block(policy_data: NetworkData, block_index: int) -> NetworkTables:
    workspace = to_table(policy_data.workspace)
    block_weights = workspace[policy_data.sizes.input_count + policy_data.sizes.hidden_count]
    for index in range(policy_data.weights.shape[1]):
        weight = block_weights[index]
        for lane in range(LANE_COUNT):
            candidate_index = policy_data.candidate_indices[block_index, lane]
            weight.value = insert_lane(
                weight.value, policy_data.weights[candidate_index, index], lane
            )
    return NetworkTables(
        policy_data.sizes,
        to_table(policy_data.input_records),
        to_table(policy_data.output_records),
        workspace,
    )


@compile_subroutine
def _apply_affine(weights: Table, inputs: Table, input_count: int) -> Lanes:
    """Return a weighted sum of the inputs plus the bias, which follows the weights."""
    # Two sums, since one alone is limited by the latency of its additions.
    even_sum = weights[input_count].value
    odd_sum = broadcast(0.0)
    for index in range(0, input_count - 1, 2):
        even_sum += weights[index].value * inputs[index].value
        odd_sum += weights[index + 1].value * inputs[index + 1].value
    if input_count % 2:
        even_sum += weights[input_count - 1].value * inputs[input_count - 1].value
    return even_sum + odd_sum


@compile_inline
def _compute_inputs(tables: NetworkTables, states: Table, inputs: Table) -> None:
    for index in range(tables.sizes.input_count):
        record = tables.input_records[index]
        state = states[record.joint_index]
        value = state.velocity if record.feature == JointFeature.VELOCITY else state.position
        if record.feature == JointFeature.COSINE or record.feature == JointFeature.SINE:
            cosine, sine = compute_cos_sin(value)
            value = cosine if record.feature == JointFeature.COSINE else sine
        inputs[index].value = (value - record.center) * record.inverse_scale


@compile_inline
def _add_member_outputs(tables: NetworkTables, weights: Table, commands: Table) -> Table:
    """Add each member's output to `commands`, and return `weights` advanced past the members."""
    sizes = tables.sizes
    inputs = tables.workspace
    activations = tables.workspace[sizes.input_count]
    features = activations if sizes.hidden_count else inputs
    feature_count = sizes.hidden_count if sizes.hidden_count else sizes.input_count
    for _ in range(sizes.member_count):
        for index in range(sizes.hidden_count):
            pre_activation = _apply_affine(weights, inputs, sizes.input_count)
            activations[index].value = compute_tanh(pre_activation)
            weights = weights[sizes.input_count + 1]
        for index in range(sizes.output_count):
            output = compute_tanh(_apply_affine(weights, features, feature_count))
            commands[index].value += tables.output_records[index].member_amplitude * output
            weights = weights[feature_count + 1]
    return weights


@compile_inline
def _apply_stabilizer(tables: NetworkTables, weights: Table, commands: Table) -> None:
    """Replace `commands` by the stabilizer's commands in the lanes that are inside the gate."""
    input_count = tables.sizes.input_count
    inputs = tables.workspace
    squared_distance = broadcast(0.0)
    for _ in range(tables.sizes.gate_count):
        coordinate = _apply_affine(weights, inputs, input_count)
        squared_distance += coordinate * coordinate
        weights = weights[input_count + 1]
    for index in range(tables.sizes.output_count):
        command = _apply_affine(weights, inputs, input_count)
        commands[index].value = np.where(squared_distance < 1.0, command, commands[index].value)
        weights = weights[input_count + 1]


@register_command_function(NetworkTables)
def _compute_network_commands(
    tables: NetworkTables, time: float, states: Table, commands: Table
) -> None:
    """The compiled equivalent of `NetworkWeights.compute_actions`."""
    sizes = tables.sizes
    inputs = tables.workspace
    weights = tables.workspace[sizes.input_count + sizes.hidden_count]
    _compute_inputs(tables, states, inputs)
    for index in range(sizes.output_count):
        commands[index].value = _apply_affine(weights, inputs, sizes.input_count)
        weights = weights[sizes.input_count + 1]
    weights = _add_member_outputs(tables, weights, commands)
    if sizes.gate_count:
        _apply_stabilizer(tables, weights, commands)
    for index in range(sizes.output_count):
        record = tables.output_records[index]
        command = np.maximum(commands[index].value, record.lower)
        commands[index].value = np.minimum(command, record.upper)
