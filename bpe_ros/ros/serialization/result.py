"""The runner's response to a request for a batch's returns, as values of `GetParameters`.

The first value has the returns or an error message, and is unset if the batch has not arrived.
If there are faults or episode records, the second value has them as JSON, and the third value has
the concatenated arrays of the recordings.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from rcl_interfaces.msg import ParameterType, ParameterValue

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.ros.serialization.multi_array import pack_doubles
from bpe_ros.simulation.evaluator import EpisodeIndex, EpisodeRecord, EvaluationResult


def encode_result(result: EvaluationResult) -> list[ParameterValue]:
    """Return the response values that encode `result`."""
    returns_value = _encode_arrays([result.returns])
    if not result.faults and not result.episodes:
        return [returns_value]
    recording_arrays: list[Array] = []
    details: dict[str, list[Any]] = {"faults": [], "episodes": []}
    for index, fault in result.faults.items():
        details["faults"].append({"index": _encode_index(index), "fault": fault.to_json()})
    for index, record in result.episodes.items():
        details["episodes"].append(_encode_record(index, record))
        if record.recording is not None:
            recording_arrays.append(record.recording.time)
            recording_arrays.extend(record.recording.signals.values())
    return [returns_value, _encode_string(json.dumps(details)), _encode_arrays(recording_arrays)]


def encode_error(message: str) -> list[ParameterValue]:
    """Return the response that ends the learner's run with `message`."""
    return [_encode_string(message)]


def encode_missing_batch() -> list[ParameterValue]:
    """Return the response for a batch that the runner has not received."""
    return [ParameterValue()]


def decode_result(
    values: Sequence[ParameterValue], returns_shape: tuple[int, int]
) -> EvaluationResult | None:
    """Return the result in a response, or None if the runner has not received the batch.

    Args:
        values: the `values` field of the `GetParameters` response.
        returns_shape: the batch's candidate count and condition count, (J, K).

    Raises:
        BpeError: if the response is an error, or is malformed.
    """
    if len(values) == 1 and values[0].type == ParameterType.PARAMETER_NOT_SET:
        return None
    if len(values) == 1 and values[0].type == ParameterType.PARAMETER_STRING:
        raise BpeError(values[0].string_value)
    episode_count = math.prod(returns_shape)
    if not values or len(values[0].double_array_value) != episode_count:
        raise BpeError(f"the runner's response does not have the expected {episode_count} returns")
    returns = np.frombuffer(values[0].double_array_value).reshape(returns_shape)
    if len(values) == 1:
        return EvaluationResult(returns=returns)
    try:
        _, details_value, arrays_value = values
        details = json.loads(details_value.string_value)
        reader = _ArrayReader(np.array(arrays_value.double_array_value))
        faults = {
            _decode_index(fault_fields["index"]): Fault.from_json(fault_fields["fault"])
            for fault_fields in details["faults"]
        }
        episodes = {
            _decode_index(record_fields["index"]): _decode_record(record_fields, reader)
            for record_fields in details["episodes"]
        }
    except (AttributeError, KeyError, TypeError, ValueError):
        raise BpeError(
            "the faults and episodes in the runner's response cannot be parsed; "
            "the runner may run another version of bpe_ros"
        ) from None
    return EvaluationResult(returns=returns, faults=faults, episodes=episodes)


class _ArrayReader:
    """Splits concatenated values into consecutive arrays."""

    def __init__(self, values: Array) -> None:
        self._values = values
        self._offset = 0

    def read_array(self, shape: Sequence[int]) -> Array:
        start = self._offset
        self._offset += math.prod(shape)
        return self._values[start : self._offset].reshape(shape)


def _encode_record(index: EpisodeIndex, record: EpisodeRecord) -> dict[str, Any]:
    layout = None
    if record.recording is not None:
        signals = record.recording.signals
        layout = {
            "joint_names": record.recording.joint_names,
            "time_shape": record.recording.time.shape,
            "signal_shapes": {name: np.shape(values) for name, values in signals.items()},
        }
    return {
        "index": _encode_index(index),
        "recording": layout,
        "reward_terms": dict(record.reward_terms),
        "needs_repeat": record.needs_repeat,
        "is_deadline_missed": record.is_deadline_missed,
    }


def _decode_record(record_fields: dict[str, Any], reader: _ArrayReader) -> EpisodeRecord:
    recording = None
    layout = record_fields["recording"]
    if layout is not None:
        time = reader.read_array(layout["time_shape"])
        shapes = layout["signal_shapes"]
        signals = {name: reader.read_array(shape) for name, shape in shapes.items()}
        recording = Trajectory(joint_names=tuple(layout["joint_names"]), time=time, signals=signals)
    return EpisodeRecord(
        recording=recording,
        reward_terms=dict(record_fields["reward_terms"]),
        needs_repeat=bool(record_fields["needs_repeat"]),
        is_deadline_missed=bool(record_fields["is_deadline_missed"]),
    )


def _encode_index(index: EpisodeIndex) -> list[int]:
    return [int(coordinate) for coordinate in index]  # JSON does not accept NumPy's integers


def _decode_index(coordinates: Sequence[int]) -> EpisodeIndex:
    candidate_index, condition_index = coordinates
    return int(candidate_index), int(condition_index)


def _encode_string(text: str) -> ParameterValue:
    return ParameterValue(type=ParameterType.PARAMETER_STRING, string_value=text)


def _encode_arrays(arrays: Sequence[Array]) -> ParameterValue:
    return ParameterValue(
        type=ParameterType.PARAMETER_DOUBLE_ARRAY, double_array_value=pack_doubles(*arrays)
    )
