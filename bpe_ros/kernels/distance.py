"""Distance queries between solids on moving frames."""

from collections.abc import Sequence

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.kernels.distance_scan import FRAME_RECORD, PairArrays, scan_paths
from bpe_ros.kernels.geometry import ConvexGeometry, Frame, MeshGeometry, SolidPairs
from bpe_ros.kernels.gjk import NODE_RECORD, GeometryArrays
from bpe_ros.kernels.lane_arrays import Records

MAX_ROOT_HULL_POINTS = 1000  # a mesh with a larger hull is bounded by a box instead


class DistanceQuery:
    """Measures signed distances in meters along (episodes, samples, coordinates) paths."""

    def __init__(
        self, frames: Sequence[Frame], solids: Sequence[ConvexGeometry | MeshGeometry]
    ) -> None:
        """`frames[0]` is the world, and its fields are ignored."""
        node_arrays = [np.zeros(0, NODE_RECORD)]
        point_arrays = [np.empty((0, 3))]
        root_nodes = []
        node_count = 0
        point_count = 0
        for solid in solids:
            if isinstance(solid, MeshGeometry):
                nodes, points = _create_mesh_nodes(solid)
            else:
                nodes = _create_convex_node(solid)
                points = solid.points
            nodes["frame_index"] = solid.frame_index
            nodes["points_start"] += point_count
            nodes["points_end"] += point_count
            nodes["first_child"][nodes["first_child"] > 0] += node_count
            root_nodes.append(node_count)
            node_arrays.append(nodes)
            point_arrays.append(points)
            node_count += len(nodes)
            point_count += len(points)
        self._root_nodes = np.array(root_nodes, np.int64)
        self._geometry = GeometryArrays(
            frames=_create_frame_records(frames),
            nodes=np.concatenate(node_arrays),
            points=np.vstack(point_arrays),
        )

    def compute_excess(self, pairs: SolidPairs, paths: Array, ceiling: float = np.inf) -> Array:
        """Return the (episodes, samples) minimum of distance minus threshold, up to `ceiling`."""
        excess = np.full(paths.shape[:2], ceiling, float)
        if len(pairs):
            self._scan_paths(pairs, paths, ceiling, excess)
        return excess

    def find_violations(self, pairs: SolidPairs, paths: Array) -> Indices:
        """Return the (episodes,) index of the first pair to fall below its threshold, or -1.

        The coordinates are interpolated linearly between samples.
        """
        if not len(pairs):
            return np.full(len(paths), -1)
        empty_excess = np.empty((len(paths), 0))  # selects the continuous scan
        return self._scan_paths(pairs, paths, ceiling=0.0, excess=empty_excess)

    def _scan_paths(
        self, pairs: SolidPairs, paths: Array, ceiling: float, excess: Array
    ) -> Indices:
        pair_arrays = PairArrays(
            root_nodes=self._root_nodes[pairs.solid_indices],
            lipschitz_constants=pairs.lipschitz_constants,
            distance_bounds=pairs.distance_bounds,
            bound_coordinates=pairs.bound_coordinates,
            shifts=pairs.shifts,
            thresholds=pairs.thresholds,
            resolutions=pairs.resolutions,
        )
        violated_pairs = np.full(len(paths), -1)
        scan_paths(self._geometry, pair_arrays, paths, float(ceiling), excess, violated_pairs)
        return violated_pairs


def _create_frame_records(frames: Sequence[Frame]) -> Records:
    records = np.zeros(len(frames), FRAME_RECORD)
    records["parent_index"] = [frame.parent_index for frame in frames]
    records["motion"] = [frame.motion for frame in frames]
    records["coordinate_index"] = [frame.coordinate_index for frame in frames]
    records["ratio"] = [frame.ratio for frame in frames]
    records["offset"] = [frame.offset for frame in frames]
    records["mount"] = [frame.mount[:3].T for frame in frames]
    return records


def _create_convex_node(convex: ConvexGeometry) -> Records:
    center = convex.points.mean(axis=0)
    padding = convex.ball_radius + float(np.linalg.norm(convex.disc))
    node = np.zeros(1, NODE_RECORD)
    node["points_end"] = len(convex.points)
    node["ball_radius"] = convex.ball_radius
    node["bounding_radius"] = np.linalg.norm(convex.points - center, axis=1).max() + padding
    node["disc"] = convex.disc
    node["center"] = center
    return node


def _create_mesh_nodes(mesh: MeshGeometry) -> tuple[Records, Array]:
    """Return the nodes of a mesh's tree, and the hull vertices followed by triangle vertices."""
    nodes = np.zeros(len(mesh.box_centers), NODE_RECORD)
    nodes["center"] = mesh.box_centers
    nodes["half_axes"] = mesh.box_half_axes
    nodes["bounding_radius"] = np.linalg.norm(mesh.box_half_axes, axis=(1, 2))
    if len(mesh.hull_points) <= MAX_ROOT_HULL_POINTS:
        nodes[:1] = _create_convex_node(ConvexGeometry(mesh.frame_index, mesh.hull_points))
    nodes["first_child"] = mesh.first_children

    is_leaf = mesh.first_children == 0
    triangles = mesh.triangles[mesh.triangle_indices[is_leaf]]
    centroids = triangles.mean(axis=1)
    radii = np.linalg.norm(triangles - centroids[:, None], axis=2).max(axis=1)
    point_starts = len(mesh.hull_points) + 3 * np.arange(len(triangles))
    nodes["points_start"][is_leaf] = point_starts
    nodes["points_end"][is_leaf] = point_starts + 3
    nodes["center"][is_leaf] = centroids
    nodes["bounding_radius"][is_leaf] = radii
    return nodes, np.vstack([mesh.hull_points, triangles.reshape(-1, 3)])
