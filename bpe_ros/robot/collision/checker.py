"""The collision check that simulation, rewards and the safety monitor share."""

import itertools
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.robot.collision.geometry import CollisionGeometry, NamePair, PairSet
from bpe_ros.robot.collision.pair_selection import select_pairs
from bpe_ros.robot.scene import WHOLE_ROBOT_NAME, Scene

NamePairs = tuple[NamePair, ...]


class CollisionChecker:
    """Checks that each pair stays `collision_distance_m` apart, or no closer than at home.

    Positions are (..., joints), and `poses` are the (..., free bodies, 7) poses of the scene.
    Distances are in m, and a signed distance is negative for an overlap.

    Attributes:
        selection: the pairs that are checked, and the initial contacts.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._config = scene.collision_config
        self._geometry = CollisionGeometry(scene)
        self.selection = select_pairs(scene, self._geometry)
        self._has_initial_contacts = bool(self.selection.initial_contacts)
        self._distance_sets: dict[NamePairs, PairSet] = {}
        self._collision_sets: dict[NamePairs, PairSet] = {}

    def find_collisions(
        self, position: Array, poses: Array | None = None, start: Array | None = None
    ) -> list[NamePair | None]:
        """Return the first pair to collide along each path, or None.

        Args:
            position: (episodes, samples, joints) the paths.
            poses: the poses of the free bodies; by default, the initial poses. Without `poses`, a
                floating robot is checked for self-collision only.
            start: (joints,) the initial configuration of a motion that begins away from home. A
                pair that is already too close at `start` collides only if its distance decreases.
        """
        if self._scene.is_floating and poses is None:
            pairs = self.selection.self_pairs
        else:
            pairs = self.selection.all_pairs
        paths = self._geometry.to_coordinates(position, poses)
        return self._find_violations(pairs, paths, self._config.collision_distance_m, start)

    def check_paths(
        self, position: Array, poses: Array | None = None, start: Array | None = None
    ) -> list[Fault | None]:
        """Return the result of `find_collisions` as a fault for each path."""
        pairs = self.find_collisions(position, poses, start)
        return [None if pair is None else _create_collision_fault(*pair) for pair in pairs]

    def check_planned_clearance(self, path: Array, start: Array | None = None) -> Fault | None:
        """Return a fault if a (samples, joints) path does not keep `min_clearance` to obstacles.

        A pair that is closer at home, or at `start`, need only come no closer than it is there.
        """
        return self._check_clearance(self.selection.obstacle_pairs, path[np.newaxis], start)[0]

    def check_executed_clearance(self, position: Array) -> list[Fault | None]:
        """Check `min_clearance` along each of the (episodes, samples, joints) simulated paths.

        A pair that is closer at home is omitted, since any sag of a servo would bring it closer.
        """
        return self._check_clearance(
            self._select_distant_pairs(self._scene.min_clearance), position
        )

    def has_clearance(self, path: Array, margin: float, start: Array | None = None) -> bool:
        """Return whether a (samples, joints) path is valid, and keeps `margin` to obstacles.

        The margin does not apply to a pair that is closer at home. For `start`, see
        `find_collisions`.
        """
        path_batch = path[np.newaxis]
        if self.find_collisions(path_batch, start=start)[0] is not None:
            return False
        if self._scene.is_floating:
            return True
        if self.check_planned_clearance(path, start) is not None:
            return False
        distant_pairs = self._select_distant_pairs(margin)
        paths = self._geometry.to_coordinates(path_batch)
        return self._find_violations(distant_pairs, paths, margin, start)[0] is None

    def find_close_pairs(
        self, position: Array, clearances: Mapping[NamePair, float]
    ) -> list[NamePair | None]:
        """Return the first pair that is closer than its clearance, in m, along each path, or None.

        `position` is (episodes, samples, joints). A pair that is closer at home must not approach.
        """
        pairs = tuple(clearances)
        margins = np.maximum(list(clearances.values()), self._config.collision_distance_m)
        thresholds = np.minimum(margins, self._compute_thresholds(pairs, np.inf))
        pair_set = self._apply_thresholds(self._get_collision_set(pairs), thresholds)
        return self._geometry.find_violations(pair_set, self._geometry.to_coordinates(position))

    def compute_margins(self, position: Array, clearance: float, ceiling: float) -> Array:
        """Return by how much each (episodes, samples, joints) path exceeds `clearance`.

        For an obstacle, `clearance` grows by as much as `min_clearance` exceeds the collision
        distance. A pair that is closer at home is compared with its distance at home instead. The
        margins are clipped at `ceiling`.
        """
        pairs = self.selection.all_pairs
        clearances = np.full(len(pairs), clearance)
        extra_clearance = max(0, self._scene.min_clearance - self._config.collision_distance_m)
        clearances[: len(self.selection.obstacle_pairs)] += extra_clearance
        thresholds = self._compute_thresholds(pairs, clearances, tolerance_fraction=0.5)
        if self._has_initial_contacts:
            # With a higher ceiling, a pair in contact would be measured exactly at every sample.
            ceiling = min(ceiling, self._config.approach_tolerance_m / 4)
        pair_set = self._apply_thresholds(self._get_collision_set(pairs), thresholds)
        paths = self._geometry.to_coordinates(position)
        return self._geometry.compute_excess(pair_set, paths, ceiling).min(axis=1)

    def compute_clearance(self, position: Array, poses: Array | None) -> Array:
        """Return the (samples,) distance from the robot to the obstacles that it must avoid."""
        return self._compute_min_distance(self._separable_obstacle_pairs, position, poses)

    def compute_distance(
        self, name_a: str, name_b: str, position: Array, poses: Array | None
    ) -> Array:
        """Return the (samples,) distance between two links or objects. `robot` is every link."""
        if name_a == name_b == WHOLE_ROBOT_NAME:
            return self._compute_min_distance(self._separable_self_pairs, position, poses)
        scene = self._scene
        pairs = tuple(itertools.product(scene.expand_name(name_a), scene.expand_name(name_b)))
        for name in (name_a, name_b):
            if name != WHOLE_ROBOT_NAME and not scene.get_shapes(name):
                raise BpeError(f"{name} has no <collision> shapes")
        return self._compute_min_distance(pairs, position, poses)

    def _select_distant_pairs(self, margin: float) -> NamePairs:
        """Return the obstacle pairs that exceed `margin` at home by the collision distance."""
        min_home_distance = margin + self._config.collision_distance_m
        return tuple(
            pair
            for pair in self.selection.obstacle_pairs
            if self.selection.home_separations[pair].distance >= min_home_distance
        )

    def _check_clearance(
        self, pairs: NamePairs, position: Array, start: Array | None = None
    ) -> list[Fault | None]:
        clearance = self._scene.min_clearance
        if clearance <= self._config.collision_distance_m:
            return [None] * len(position)
        paths = self._geometry.to_coordinates(position)
        return [
            None if pair is None else _create_clearance_fault(*pair, clearance)
            for pair in self._find_violations(pairs, paths, clearance, start)
        ]

    def _find_violations(
        self, pairs: NamePairs, paths: Array, margin: float, start: Array | None
    ) -> list[NamePair | None]:
        pair_set = self._get_collision_set(pairs)
        if margin != self._config.collision_distance_m:
            pair_set = self._apply_thresholds(pair_set, self._compute_thresholds(pairs, margin))
        violations = self._geometry.find_violations(pair_set, paths)
        if start is None or not any(violations):
            return violations
        start_thresholds = self._compute_start_thresholds(pair_set, start)
        thresholds = np.minimum(self._compute_thresholds(pairs, margin), start_thresholds)
        return self._geometry.find_violations(self._apply_thresholds(pair_set, thresholds), paths)

    def _get_collision_set(self, pairs: NamePairs) -> PairSet:
        """Return the `PairSet` of `pairs`, with signed distances and collision thresholds."""
        if pairs not in self._collision_sets:
            pair_set = self._geometry.create_pair_set(pairs).with_shifts(self._stack_shifts(pairs))
            pair_set = self._geometry.initialize_bounds(pair_set)
            thresholds = self._compute_thresholds(pairs, self._config.collision_distance_m)
            self._collision_sets[pairs] = self._apply_thresholds(pair_set, thresholds)
        return self._collision_sets[pairs]

    def _stack_shifts(self, pairs: NamePairs) -> Array:
        shifts = [self.selection.home_separations[pair].shifts for pair in pairs]
        return np.reshape(shifts, (-1, 3, 3))

    def _compute_thresholds(
        self, pairs: NamePairs, margin: float | Array, tolerance_fraction: float = 1.0
    ) -> Array:
        """Return (pairs,) thresholds: the lower of `margin` and home distance minus tolerance."""
        separations = [self.selection.home_separations[pair] for pair in pairs]
        home_thresholds = [
            separation.distance - tolerance_fraction * separation.tolerance
            for separation in separations
        ]
        return np.minimum(margin, np.array(home_thresholds))

    def _compute_start_thresholds(self, pair_set: PairSet, start: Array) -> Array:
        """Return (pairs,) thresholds just under the distances at `start`.

        An overlap that is too deep to measure stays under its threshold.
        """
        coordinates = self._geometry.to_coordinates(start)
        row_distances = self._geometry.compute_row_distances(pair_set, coordinates)
        distances = np.full(len(pair_set.name_pairs), np.inf)
        np.minimum.at(distances, pair_set.pair_indices, row_distances)
        shifts = self._stack_shifts(pair_set.name_pairs)
        max_depths = np.linalg.norm(shifts[:, 1], axis=1)  # the separating translations' lengths
        min_thresholds = self._config.saturation_margin_m - max_depths
        return np.maximum(distances - self._config.approach_tolerance_m, min_thresholds)

    def _apply_thresholds(self, pair_set: PairSet, thresholds: Array) -> PairSet:
        """Set resolutions at which a pair with a positive threshold cannot overlap undetected."""
        config = self._config
        resolutions = np.clip(thresholds, config.approach_tolerance_m, config.collision_distance_m)
        return pair_set.with_thresholds(thresholds, resolutions)

    def _compute_min_distance(
        self, pairs: NamePairs, position: Array, poses: Array | None
    ) -> Array:
        geometry = self._geometry
        if pairs not in self._distance_sets:
            self._distance_sets[pairs] = geometry.initialize_bounds(geometry.create_pair_set(pairs))
        pair_set = self._distance_sets[pairs]
        joint_count = position.shape[-1]
        if poses is None and pair_set.rows.lipschitz_constants[:, joint_count:].any():
            names = ", ".join(self._scene.free_body_names)
            raise BpeError(f"the poses of {names} are not available here")
        path_batch = geometry.to_coordinates(position, poses)[np.newaxis]
        return geometry.compute_excess(pair_set, path_batch)[0]

    @cached_property
    def _separable_obstacle_pairs(self) -> NamePairs:
        return tuple(filter(self._is_separable, self.selection.obstacle_pairs))

    @cached_property
    def _separable_self_pairs(self) -> NamePairs:
        return tuple(filter(self._is_separable, self.selection.self_pairs))

    def _is_separable(self, pair: NamePair) -> bool:
        """Return False if a pair is in contact at home and in every sampled configuration.

        Such a pair, like a first link that rotates on a table, would mask every other distance.
        """
        scene = self._scene
        if not self.selection.home_separations[pair].is_in_contact:
            return True
        if scene.is_floating and pair in self.selection.obstacle_pairs:
            return True
        return self.can_exceed_distance(pair, self._config.initial_contact_distance_m)

    def can_exceed_distance(self, pair: NamePair, distance: float) -> bool:
        """Return whether a pair is `distance` m apart in any of some sampled configurations."""
        scene = self._scene
        limits = scene.model.limits
        lower = np.maximum(limits.lower, scene.home - np.pi)
        upper = np.minimum(limits.upper, scene.home + np.pi)
        sample_shape = (self._config.permanent_contact_sample_count, len(lower))
        positions = np.random.default_rng(0).uniform(lower, upper, sample_shape)
        distances = self._compute_min_distance((pair,), positions, None)
        return not distances.max() < distance


def _create_collision_fault(name_a: str, name_b: str) -> Fault:
    return Fault(FaultCode.COLLISION, f"{name_a} collides with {name_b}")


def _create_clearance_fault(part_name: str, obstacle_name: str, clearance: float) -> Fault:
    message = (
        f"{part_name} comes closer to {obstacle_name} than the min_clearance of {clearance:g} m"
    )
    return Fault(FaultCode.CLEARANCE_LIMIT, message)
