"""The memory layout of SIMD data: NumPy record arrays whose fields end in an axis of lanes.

A block is `LANE_COUNT` episodes that are computed together, one in each lane.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bpe_ros.core.arrays import Indices

LANE_COUNT = 8
CACHE_LINE_BYTES = 64

Records = NDArray[Any]


def create_record_dtype(
    *,
    integers: Sequence[str] = (),
    scalars: Sequence[str] = (),
    vectors: Mapping[str, int] | None = None,
) -> np.dtype:
    """Return a record type.

    Args:
        integers: the fields that hold one integer for all lanes.
        scalars: the fields that hold one float for each lane.
        vectors: the length of each field that holds several floats for each lane.
    """
    fields: list[Any] = [(name, np.int64, (LANE_COUNT,)) for name in integers]
    fields += [(name, float, (LANE_COUNT,)) for name in scalars]
    fields += [(name, float, (length, LANE_COUNT)) for name, length in (vectors or {}).items()]
    return np.dtype(fields)


SCALAR_RECORD = create_record_dtype(scalars=["value"])


def allocate_records(shape: tuple[int, ...], dtype: np.dtype) -> Records:
    """Return zeroed records that are aligned to a cache line."""
    byte_count = math.prod(shape) * dtype.itemsize
    buffer = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[offset : offset + byte_count].view(dtype).reshape(shape)


def count_blocks(episode_count: int) -> int:
    return math.ceil(episode_count / LANE_COUNT)


def pack_lanes(values: NDArray[Any]) -> NDArray[Any]:
    """Return (episodes, ...) values as (blocks, ..., lanes). Unused lanes repeat the last row."""
    padded_count = count_blocks(len(values)) * LANE_COUNT
    rows = np.minimum(np.arange(padded_count), len(values) - 1)
    return np.moveaxis(values[rows].reshape(-1, LANE_COUNT, *values.shape[1:]), 1, -1)


def unpack_lanes(field: NDArray[Any], episode_count: int) -> NDArray[Any]:
    """Return a (blocks, n, lanes) field as (episodes, n)."""
    return field.swapaxes(1, 2).reshape(-1, field.shape[1])[:episode_count]


def assign_candidates(candidate_count: int, episode_count: int) -> Indices:
    """Return the (blocks, lanes) candidate index of each episode, with episodes divided equally."""
    candidate_indices = np.arange(episode_count) * candidate_count // episode_count
    return np.ascontiguousarray(pack_lanes(candidate_indices))
