"""Finds the corners of a path that is given by positions only.

Positions are (points, coordinates), in rad or in a unit of similar size. Results are (points,).
"""

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.references.config import CornerConfig

GLITCH_WIDTH = 2  # the intervals on either side of a point that one wrong sample may affect
VELOCITY_TOLERANCE = 1e-3  # relative to the peak speed, for rounded waypoints on one line


def compute_turn_angles(position: Array) -> Array:
    """Return the change of direction at each point, in rad. It is pi at the end of a pause."""
    chords = np.diff(position, axis=0)
    lengths = np.linalg.norm(chords, axis=1)
    directions = chords / np.where(lengths, lengths, 1)[:, None]
    distances = np.linalg.norm(np.diff(directions, axis=0), axis=1)
    angles = 2 * np.arcsin(np.minimum(distances / 2, 1))
    angles[(lengths[1:] == 0) != (lengths[:-1] == 0)] = np.pi
    return np.pad(angles, 1)


def is_waypoint_list(position: Array, config: CornerConfig) -> bool:
    """Return whether the points are too sparse to be samples of a smooth path."""
    if len(position) <= config.max_waypoint_count:
        return True
    return bool(np.median(compute_turn_angles(position)[1:-1]) > config.waypoint_turn_rad)


def find_corners(
    time: Array, position: Array, noise: float, is_dense: bool, config: CornerConfig
) -> Mask:
    """Return the points at which a sampled path changes its direction abruptly.

    Args:
        noise: the standard deviation of the positions' noise.
        is_dense: whether the points may be a log, in which a brief change of velocity is a glitch.
    """
    intervals = np.diff(time)
    velocity = np.diff(position, axis=0) / intervals[:, None]
    jumps = np.linalg.norm(np.diff(velocity, axis=0), axis=1)
    # A corner that lies between two points changes the velocity at both.
    nearby_jumps = np.minimum(_find_neighbor_maximum(jumps, 1), _find_neighbor_maximum(jumps, 2))
    is_isolated = jumps > config.isolation_factor * nearby_jumps
    if is_dense:
        padded_velocity = np.pad(velocity, ((GLITCH_WIDTH, GLITCH_WIDTH), (0, 0)), mode="edge")
        lasting_changes = padded_velocity[-len(jumps) :] - padded_velocity[: len(jumps)]
        is_isolated &= np.linalg.norm(lasting_changes, axis=1) > jumps / 2
    is_significant = jumps * np.minimum(intervals[1:], intervals[:-1]) > config.noise_factor * noise
    is_turning = compute_turn_angles(position) > config.min_turn_rad
    return np.pad(is_isolated & is_significant, 1) & is_turning


def find_gap_ends(time: Array, config: CornerConfig) -> Mask:
    """Return the ends of each interval that is so long that a spline would bulge across it."""
    intervals = np.diff(time)
    is_gap = intervals > config.gap_factor * np.median(intervals)
    return np.append(is_gap, False) | np.append(False, is_gap)


def find_velocity_changes(time: Array, position: Array) -> Mask:
    """Return the points at which the velocity along straight lines changes."""
    velocity = np.diff(position, axis=0) / np.diff(time)[:, None]
    changes = abs(np.diff(velocity, axis=0)).max(axis=1)
    return np.pad(changes > VELOCITY_TOLERANCE * abs(velocity).max(), 1)


def _find_neighbor_maximum(values: Array, distance: int) -> Array:
    """Return the larger of the values at `distance` before and after each element."""
    padded_values = np.pad(values, distance)
    return np.maximum(padded_values[: len(values)], padded_values[-len(values) :])
