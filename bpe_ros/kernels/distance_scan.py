"""Compiled scans of the distances of many pairs of solids along paths."""

import math
from typing import Any, NamedTuple

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.kernels.compilation import compile_inline, compile_kernel, compile_subroutine
from bpe_ros.kernels.geometry import FrameMotion
from bpe_ros.kernels.gjk import (
    GeometryArrays,
    compute_signed_distance,
    read_vector,
    rotate_to_world,
    write_vector,
)
from bpe_ros.kernels.spatial import Vector, add_vectors, cross, dot, scale_vector

MIN_LIPSCHITZ_CONSTANT = 1e-9  # avoids a division by zero for solids that cannot move
CEILING_MARGIN_M = 1e-6  # added to an upper bound on the excess, for rounding errors

FRAME_RECORD = np.dtype(
    [
        ("parent_index", np.int64),
        ("motion", np.int64),
        ("coordinate_index", np.int64),
        ("ratio", float),
        ("offset", float),
        ("mount", float, (4, 3)),  # three axes and an origin, in the parent's frame
    ]
)


class PairArrays(NamedTuple):
    """`SolidPairs` in a form that numba accepts, with `root_nodes` in place of `solid_indices`."""

    root_nodes: Indices
    lipschitz_constants: Array
    distance_bounds: Array
    bound_coordinates: Array
    shifts: Array
    thresholds: Array
    resolutions: Array


@compile_inline
def _rotate_by_quaternion(vector: Vector, imaginary: Vector, real: float) -> Vector:
    """Rotate `vector` by the quaternion (`imaginary`, `real`), which need not be normalized."""
    factor = 2 / (dot(imaginary, imaginary) + real * real)
    product = cross(imaginary, vector)
    return add_vectors(
        vector,
        scale_vector(add_vectors(scale_vector(product, real), cross(imaginary, product)), factor),
    )


@compile_subroutine
def _update_poses(frames: Any, coordinates: Array, poses: Array) -> None:
    for index in range(1, len(frames)):
        frame = frames[index]
        start = frame.coordinate_index
        if frame.motion == FrameMotion.FREE:
            origin = read_vector(coordinates[start:])
            imaginary = read_vector(coordinates[start + 3 :])
            x = _rotate_by_quaternion((1.0, 0.0, 0.0), imaginary, coordinates[start + 6])
            y = _rotate_by_quaternion((0.0, 1.0, 0.0), imaginary, coordinates[start + 6])
        else:
            parent_pose = poses[frame.parent_index]
            x = rotate_to_world(parent_pose, frame.mount[0])
            y = rotate_to_world(parent_pose, frame.mount[1])
            origin = add_vectors(parent_pose[3], rotate_to_world(parent_pose, frame.mount[3]))
            displacement = frame.ratio * coordinates[start] + frame.offset
            if frame.motion == FrameMotion.PRISMATIC:
                origin = add_vectors(origin, scale_vector(cross(x, y), displacement))
            else:
                cosine = math.cos(displacement)
                sine = math.sin(displacement)
                rotated_x = add_vectors(scale_vector(x, cosine), scale_vector(y, sine))
                y = add_vectors(scale_vector(y, cosine), scale_vector(x, -sine))
                x = rotated_x
        pose = poses[index]
        for row, vector in enumerate((x, y, cross(x, y), origin)):
            write_vector(pose, row, vector)


@compile_subroutine
def _scan_pairs(
    geometry: GeometryArrays,
    pairs: PairArrays,
    coordinates: Array,
    ceiling: float,
    workspace: Array,
) -> tuple[float, int, float]:
    """Compare each pair's distance with its threshold, and update the bounds in `pairs`.

    Returns the minimum excess over a threshold up to `ceiling`, the index of its pair or -1, and
    the L1 distance that the coordinates may move before the next scan.
    """
    nearest_index = -1
    max_step = np.inf
    has_poses = False
    for index in range(len(pairs.distance_bounds)):
        distance = pairs.distance_bounds[index]
        threshold = pairs.thresholds[index]
        max_lipschitz_constant = MIN_LIPSCHITZ_CONSTANT
        for axis in range(len(coordinates)):
            change = abs(coordinates[axis] - pairs.bound_coordinates[index, axis])
            distance -= pairs.lipschitz_constants[index, axis] * change
            max_lipschitz_constant = max(
                max_lipschitz_constant, pairs.lipschitz_constants[index, axis]
            )
        if distance - threshold < ceiling:
            if not has_poses:
                _update_poses(geometry.frames, coordinates, workspace[:-1])
                has_poses = True
            roots = pairs.root_nodes[index]
            distance = compute_signed_distance(
                geometry, roots, pairs.shifts[index], workspace, ceiling + threshold
            )
            pairs.distance_bounds[index] = distance
            for axis in range(len(coordinates)):
                pairs.bound_coordinates[index, axis] = coordinates[axis]
            if distance - threshold < ceiling:
                ceiling = distance - threshold
                nearest_index = index
        max_step = min(
            max_step, (distance - threshold + pairs.resolutions[index]) / max_lipschitz_constant
        )
    return ceiling, nearest_index, max_step


@compile_inline
def _copy_bounds(pairs: PairArrays) -> PairArrays:
    return PairArrays(
        pairs.root_nodes,
        pairs.lipschitz_constants,
        pairs.distance_bounds.copy(),
        pairs.bound_coordinates.copy(),
        pairs.shifts,
        pairs.thresholds,
        pairs.resolutions,
    )


@compile_kernel
def scan_paths(
    geometry: GeometryArrays,
    initial_pairs: PairArrays,
    paths: Array,
    ceiling: float,
    excess: Array,
    violated_pairs: Indices,
) -> None:
    """Follow (episodes, samples, coordinates) paths, each from the bounds of `initial_pairs`.

    If `excess` is (episodes, samples), fill it with the minimum excess of a distance over its
    threshold, up to `ceiling`. If it is (episodes, 0), write to `violated_pairs`, which must be -1
    on entry, the first pair of each episode that is under its threshold, also between samples.
    One kernel serves both queries, so that the first query of either kind compiles it.
    """
    workspace = np.zeros((len(geometry.frames) + 1, 4, 3))
    for axis in range(3):
        workspace[0, axis, axis] = 1  # the world frame has the identity pose
    coordinates = np.zeros(paths.shape[2])
    max_lipschitz_constant = max(initial_pairs.lipschitz_constants.max(), MIN_LIPSCHITZ_CONSTANT)
    is_continuous = excess.shape[1] == 0
    for episode in range(len(paths)):
        pairs = _copy_bounds(initial_pairs)
        path = paths[episode]
        next_scan_distance = 0.0  # the L1 distance from the previous sample
        previous_excess = ceiling
        for sample in range(len(path)):
            previous_coordinates = path[max(sample - 1, 0)]
            segment_length = 0.0
            for axis in range(len(coordinates)):
                segment_length += abs(path[sample, axis] - previous_coordinates[axis])
            if not is_continuous:
                bound = min(
                    previous_excess + segment_length * max_lipschitz_constant + CEILING_MARGIN_M,
                    ceiling,
                )
                previous_excess, _, _ = _scan_pairs(geometry, pairs, path[sample], bound, workspace)
                excess[episode, sample] = previous_excess
                continue
            while violated_pairs[episode] < 0 and next_scan_distance <= segment_length:
                fraction = (
                    next_scan_distance / segment_length if segment_length else next_scan_distance
                )
                for axis in range(len(coordinates)):
                    change = path[sample, axis] - previous_coordinates[axis]
                    coordinates[axis] = previous_coordinates[axis] + fraction * change
                _, pair_index, max_step = _scan_pairs(geometry, pairs, coordinates, 0.0, workspace)
                violated_pairs[episode] = pair_index
                next_scan_distance += max_step
            next_scan_distance -= segment_length
