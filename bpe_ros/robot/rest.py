"""Finds the samples at which a planned path is at rest."""

import numpy as np

from bpe_ros.core.arrays import Array

REST_TOLERANCE_RAD = 1e-9  # a smaller difference between two planned positions is a rounding error


def find_start_index(path: Array) -> int:
    """Return the last row of a (samples, joints) `path` up to which its position is constant."""
    return len(path) - 1 - find_end_index(path[::-1])


def find_end_index(path: Array) -> int:
    """Return the first row of a (samples, joints) `path` from which its position is constant."""
    moving_indices = np.flatnonzero((abs(path - path[-1]) > REST_TOLERANCE_RAD).any(axis=1))
    return int(moving_indices[-1]) + 1 if len(moving_indices) else 0


def trim_final_rest(path: Array, min_step_count: int = 0) -> Array:
    """Return a (steps + 1, joints) `path` without its constant tail.

    One step of the tail remains, so that a trajectory along the result does not brake past its end.

    Args:
        min_step_count: the number of steps that are kept in any case.
    """
    end_index = max(find_end_index(path), min_step_count)
    if end_index >= len(path) - 1:
        return path
    return path[[*range(end_index + 1), end_index]]
