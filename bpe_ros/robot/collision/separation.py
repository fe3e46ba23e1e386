"""Measures the signed distance at home of two shapes, which may be in contact.

The Gilbert-Johnson-Keerthi (GJK) algorithm gives a distance of 0 for any overlap, so a short
translation that separates the shapes is found first. The distance after the translation, minus
the translation's length, is a signed distance that also applies to concave meshes.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.robot.collision.config import CollisionConfig, SeparationConfig
from bpe_ros.robot.collision.geometry import CollisionGeometry, NamePair, PairSet

_GRID_OFFSETS = np.array([cell for cell in itertools.product((0, -1, 1), repeat=3) if any(cell)])
GRID_DIRECTIONS = _GRID_OFFSETS / np.linalg.norm(_GRID_OFFSETS, axis=1, keepdims=True)
AXIS_DIRECTIONS = np.vstack([np.eye(3), -np.eye(3)])


@dataclass(frozen=True, eq=False)
class HomeSeparation:
    """The state of a pair at home.

    Attributes:
        distance: the signed distance in m, which is negative for an overlap.
        tolerance: the allowed decrease in `distance`, in m.
        is_in_contact: whether the distance is under `initial_contact_distance_m`.
        shifts: (3, 3) the pair's `SolidPairs.shifts`, which are zero unless `is_in_contact`.
    """

    distance: float
    tolerance: float
    is_in_contact: bool
    shifts: Array


def measure_home_separation(
    geometry: CollisionGeometry, pair: NamePair, tolerance: float, config: CollisionConfig
) -> HomeSeparation:
    """Measure a pair at home, with shifts that can measure `tolerance` m of additional depth."""
    pair_set = geometry.create_pair_set([pair])
    distance = geometry.compute_home_distance(pair_set)
    is_in_contact = distance < config.initial_contact_distance_m
    shifts = np.zeros((3, 3))
    if is_in_contact:
        min_separation = tolerance + config.approach_tolerance_m
        shifts = _find_separating_shifts(geometry, pair_set, min_separation, config.separation)
        distance = geometry.compute_home_distance(pair_set.with_shifts(shifts[np.newaxis]))
    return HomeSeparation(
        distance=distance, tolerance=tolerance, is_in_contact=is_in_contact, shifts=shifts
    )


def _find_separating_shifts(
    geometry: CollisionGeometry, pair_set: PairSet, min_separation: float, config: SeparationConfig
) -> Array:
    """Return the (3, 3) shifts that leave one pair `min_separation` m apart at home.

    The rows are zero, and then the translation in the frame of each shape. A contact normal is
    usually constant in one of the two frames, such as the frame of a table, or the frame of a link
    that revolves around a column.
    """
    name_a, name_b = pair_set.name_pairs[0]
    a_to_b = geometry.compute_home_rotation(name_b).T @ geometry.compute_home_rotation(name_a)

    def compute_separations(directions: Array, length: float) -> list[float]:
        shifted_sets = [
            pair_set.with_shifts(length * direction.reshape(1, 1, 3)) for direction in directions
        ]
        return [
            geometry.compute_home_distance(shifted_set) + length for shifted_set in shifted_sets
        ]

    directions = np.vstack([AXIS_DIRECTIONS @ a_to_b, GRID_DIRECTIONS])
    length = config.initial_length_m
    separations = compute_separations(directions, length)
    while max(separations) < min_separation:
        length *= config.length_growth_factor
        separations = compute_separations(directions, length)
    direction = directions[np.argmax(separations)]
    for step in config.refinement_steps_rad:
        directions = np.vstack([direction, direction + step * AXIS_DIRECTIONS])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        direction = directions[np.argmax(compute_separations(directions, length))]
    return length * np.array([np.zeros(3), direction, a_to_b @ direction])
