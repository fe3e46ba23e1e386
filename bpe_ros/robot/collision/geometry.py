"""Distance queries between the links and objects of a scene."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.core.errors import BpeError
from bpe_ros.kernels.distance import DistanceQuery
from bpe_ros.kernels.geometry import ConvexGeometry, Frame, FrameMotion, MeshGeometry, SolidPairs
from bpe_ros.robot.collision.convex import ConvexSolid
from bpe_ros.robot.collision.mesh import Solid, TriangleMesh
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.transforms import POSE_SIZE

MAX_SCENE_TRIANGLES = 500_000  # in all concave meshes together
WORLD_FRAME_INDEX = 0

NamePair = tuple[str, str]
"""The names of two links or objects."""


@dataclass(frozen=True, eq=False)
class PairSet:
    """Pairs of links or objects, expanded to one row for each pair of their solids.

    Attributes:
        pair_indices: (rows,) the index in `name_pairs` of each row.
    """

    name_pairs: tuple[NamePair, ...]
    pair_indices: Indices
    rows: SolidPairs

    def with_thresholds(self, thresholds: Array, resolutions: Array) -> Self:
        """Return a copy whose rows have the (pairs,) `thresholds` and `resolutions`."""
        rows = replace(
            self.rows,
            thresholds=thresholds[self.pair_indices],
            resolutions=resolutions[self.pair_indices],
        )
        return replace(self, rows=rows)

    def with_shifts(self, shifts: Array) -> Self:
        """Return a copy with (pairs, 1 or 3, 3) `shifts`, and without distance bounds."""
        distance_bounds = np.full(len(self.rows), -np.inf)
        rows = replace(self.rows, shifts=shifts[self.pair_indices], distance_bounds=distance_bounds)
        return replace(self, rows=rows)


class CollisionGeometry:
    """Measures distances in m. Coordinates are the joint positions and then the free bodies' poses.

    Attributes:
        frames: the world, a floating base, the robot's bodies and the free objects.
        frame_indices: the index in `frames` of each link and object, by name.
        home_coordinates: (coordinates,) the coordinates at the start of an episode.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._initial_poses = scene.compute_initial_poses(scene.home)
        self.home_coordinates = np.append(scene.home, self._initial_poses)
        self.frames = _create_frames(scene)
        names = (*scene.model.links, *scene.objects)
        self.frame_indices = {name: self._find_frame_index(name) for name in names}
        self._solid_indices: dict[str, range] = {}
        self._load_errors: dict[str, str] = {}  # raised only if a query needs that name

        geometries: list[ConvexGeometry | MeshGeometry] = []
        frame_constants = []
        for name, solids in self._load_solids(names).items():
            frame_index = self.frame_indices[name]
            self._solid_indices[name] = range(len(geometries), len(geometries) + len(solids))
            for solid in solids:
                geometries.append(_create_kernel_geometry(frame_index, solid))
                frame_constants.append(self._compute_frame_constants(frame_index, solid.hull))
        self._query = DistanceQuery(self.frames, geometries)
        self._frame_constants = np.reshape(frame_constants, (len(geometries), len(self.frames)))

    def create_pair_set(self, name_pairs: Sequence[NamePair]) -> PairSet:
        """Return the rows of `name_pairs`, with zero thresholds and no distance bounds."""
        pair_indices = []
        solid_pairs = []
        for pair_index, name_pair in enumerate(name_pairs):
            for name in name_pair:
                if name in self._load_errors:
                    raise BpeError(self._load_errors[name])
            for solid_pair in itertools.product(*(self._solid_indices[name] for name in name_pair)):
                pair_indices.append(pair_index)
                solid_pairs.append(solid_pair)
        solid_indices = np.array(solid_pairs, np.int64).reshape(-1, 2)
        row_count = len(solid_indices)
        rows = SolidPairs(
            solid_indices=solid_indices,
            lipschitz_constants=self._compute_lipschitz_constants(solid_indices),
            distance_bounds=np.full(row_count, -np.inf),
            bound_coordinates=np.tile(self.home_coordinates, (row_count, 1)),
            shifts=np.zeros((row_count, 1, 3)),
            thresholds=np.zeros(row_count),
            resolutions=np.full(row_count, self._scene.collision_config.collision_distance_m),
        )
        return PairSet(
            name_pairs=tuple(name_pairs), pair_indices=np.array(pair_indices, np.intp), rows=rows
        )

    def compute_row_distances(self, pair_set: PairSet, coordinates: Array) -> Array:
        """Return the (rows,) signed distances at one (coordinates,) vector."""
        rows = replace(pair_set.rows, thresholds=np.zeros(len(pair_set.rows)))
        single_sample_path = coordinates.reshape(1, 1, -1)
        distances = np.empty(len(rows))
        for index in range(len(rows)):
            row = rows.select_pairs(slice(index, index + 1))
            distances[index] = self._query.compute_excess(row, single_sample_path).item()
        return distances

    def initialize_bounds(self, pair_set: PairSet) -> PairSet:
        """Return `pair_set` with the distances at home as the bounds from which queries start."""
        distances = self.compute_row_distances(pair_set, self.home_coordinates)
        return replace(pair_set, rows=replace(pair_set.rows, distance_bounds=distances))

    def compute_excess(self, pair_set: PairSet, paths: Array, ceiling: float = np.inf) -> Array:
        """Return the (episodes, samples) minimum of distance minus threshold, up to `ceiling`.

        `paths` is (episodes, samples, coordinates).
        """
        return self._query.compute_excess(pair_set.rows, paths, ceiling)

    def compute_home_distance(self, pair_set: PairSet) -> float:
        """Return the minimum signed distance at home, for a set whose thresholds are zero."""
        single_sample_path = self.home_coordinates.reshape(1, 1, -1)
        return self.compute_excess(pair_set, single_sample_path).item()

    def find_violations(self, pair_set: PairSet, paths: Array) -> list[NamePair | None]:
        """Return each path's first pair that is below its threshold, at or between samples."""
        row_indices = self._query.find_violations(pair_set.rows, paths)
        return [
            pair_set.name_pairs[pair_set.pair_indices[index]] if index >= 0 else None
            for index in row_indices
        ]

    def to_coordinates(self, position: Array, poses: Array | None = None) -> Array:
        """Concatenate (..., joints) positions and (..., free bodies, 7) poses.

        `poses` defaults to the initial poses.
        """
        joint_count = position.shape[-1]
        coordinates = np.empty((*position.shape[:-1], len(self.home_coordinates)))
        coordinates[...] = self.home_coordinates
        coordinates[..., :joint_count] = position
        if poses is not None:
            continuous_poses = _align_quaternion_signs(poses)
            coordinates[..., joint_count:] = continuous_poses.reshape(*position.shape[:-1], -1)
        return coordinates

    def compute_home_rotation(self, name: str) -> Array:
        """Return the (3, 3) orientation at home of the frame of a link or an object."""
        transform = self._scene.compute_transform(name, self._scene.home, self._initial_poses)
        return transform[:3, :3] @ self._find_frame_transform(name)[:3, :3].T

    def _find_frame_index(self, name: str) -> int:
        scene = self._scene
        if name in scene.free_object_names:
            first_object_index = len(self.frames) - len(scene.free_object_names)
            return first_object_index + scene.free_object_names.index(name)
        if name in scene.obstacle_names:
            return WORLD_FRAME_INDEX
        return _get_base_frame_index(scene) + scene.find_attachment(name).body_index

    def _find_frame_transform(self, name: str) -> Array:
        """Return the (4, 4) transform of a link or an object in its frame."""
        scene = self._scene
        if name in scene.free_object_names:
            return np.eye(4)
        if name in scene.obstacle_names:
            return scene.objects[name].mount_transform
        return scene.find_attachment(name).transform

    def _load_solids(self, names: Sequence[str]) -> dict[str, list[Solid]]:
        """Return the solids of each link or object in its frame, and record any load errors."""
        solids_by_name = {}
        triangle_count = 0
        for name in names:
            try:
                solids = self._scene.load_solids(name)
            except BpeError as error:
                self._load_errors[name] = str(error)
                continue
            meshes = [solid for solid in solids if isinstance(solid, TriangleMesh)]
            triangle_count += sum(len(mesh.triangles) for mesh in meshes)
            if triangle_count > MAX_SCENE_TRIANGLES:
                raise BpeError(
                    f"with {name}, the scene's concave meshes are over the limit of "
                    f"{MAX_SCENE_TRIANGLES:,} triangles"
                )
            transform = self._find_frame_transform(name)
            solids_by_name[name] = [solid.apply_transform(transform) for solid in solids]
        return solids_by_name

    def _compute_frame_constants(self, frame_index: int, hull: ConvexSolid) -> Array:
        """Return the (frames,) maximum displacement of `hull` per unit of a frame's coordinate."""
        limits = self._scene.model.limits
        constants = np.zeros(len(self.frames))
        origin_distance = np.linalg.norm(hull.points, axis=1).max() + hull.padding
        axis_distance = np.linalg.norm(hull.points[:, :2], axis=1).max() + hull.padding
        while frame_index != WORLD_FRAME_INDEX:
            frame = self.frames[frame_index]
            if frame.motion is FrameMotion.REVOLUTE:
                constants[frame_index] = axis_distance * abs(frame.ratio)
            elif frame.motion is FrameMotion.FREE:  # per unit of a quaternion component
                constants[frame_index] = 2 * origin_distance
            else:
                constants[frame_index] = abs(frame.ratio)
                origin_distance += abs(frame.offset)
                if frame.ratio:
                    index = frame.coordinate_index
                    joint_range = np.array([limits.lower[index], limits.upper[index]])
                    origin_distance += abs(frame.ratio * joint_range).max()
            translation = frame.mount[:3, 3].copy()
            axis_distance = origin_distance + np.linalg.norm(translation[:2])
            origin_distance += np.linalg.norm(translation)
            frame_index = frame.parent_index
        return constants

    def _compute_lipschitz_constants(self, solid_indices: Indices) -> Array:
        """Return the (rows, coordinates) Lipschitz constants of the distances of (rows, 2) solids.

        A frame that moves both solids does not change their distance.
        """
        constants_a = self._frame_constants[solid_indices[:, 0]]
        constants_b = self._frame_constants[solid_indices[:, 1]]
        moves_both_solids = constants_a * constants_b != 0
        frame_constants = np.where(moves_both_solids, 0, constants_a + constants_b)
        constants = np.zeros((len(solid_indices), len(self.home_coordinates)))
        for frame, column in zip(self.frames, frame_constants.T, strict=True):
            index = frame.coordinate_index
            if frame.motion is FrameMotion.FREE:
                # The constant of a translation coordinate is 1 if the frame moves a solid.
                constants[:, index : index + 3] = column[:, None] > 0
                constants[:, index + 3 : index + POSE_SIZE] = column[:, None]
            else:
                constants[:, index] += column
        return constants


def _get_base_frame_index(scene: Scene) -> int:
    return WORLD_FRAME_INDEX + 1 if scene.is_floating else WORLD_FRAME_INDEX


def _create_frames(scene: Scene) -> list[Frame]:
    tree = scene.model.tree
    base_index = _get_base_frame_index(scene)
    body_frames = [
        Frame(
            parent_index=base_index + parent_index,
            motion=FrameMotion.PRISMATIC if joint.is_prismatic else FrameMotion.REVOLUTE,
            coordinate_index=coupling.index,
            ratio=coupling.ratio,
            offset=coupling.offset,
            mount=mount,
        )
        for joint, coupling, parent_index, mount in zip(
            tree.joints, tree.couplings, tree.parent_indices, tree.mount_transforms, strict=True
        )
    ]
    free_frames = [
        Frame(motion=FrameMotion.FREE, coordinate_index=len(scene.home) + POSE_SIZE * index)
        for index in range(len(scene.free_body_names))
    ]
    if scene.is_floating:
        return [Frame(), free_frames[0], *body_frames, *free_frames[1:]]
    return [Frame(), *body_frames, *free_frames]


def _create_kernel_geometry(frame_index: int, solid: Solid) -> ConvexGeometry | MeshGeometry:
    if isinstance(solid, ConvexSolid):
        return ConvexGeometry(
            frame_index=frame_index,
            points=solid.points,
            ball_radius=solid.sphere_radius,
            disc=solid.disk_normal,
        )
    return MeshGeometry(
        frame_index=frame_index,
        triangles=solid.triangles,
        hull_points=solid.hull.points,
        box_centers=solid.tree.centers,
        box_half_axes=solid.tree.half_axes,
        first_children=solid.tree.child_indices,
        triangle_indices=solid.tree.triangle_indices,
    )


def _align_quaternion_signs(poses: Array) -> Array:
    """Return (..., samples, free bodies, 7) poses that can be interpolated between samples."""
    quaternions = poses[..., 3:].copy()
    dot_products = (quaternions[..., 1:, :, :] * quaternions[..., :-1, :, :]).sum(axis=-1)
    signs = np.cumprod(np.where(dot_products < 0, -1, 1), axis=-2)
    quaternions[..., 1:, :, :] *= signs[..., None]
    return np.concatenate([poses[..., :3], quaternions], axis=-1)
