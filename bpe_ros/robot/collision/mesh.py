"""Collision meshes as convex solids where they are convex, and as triangles elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.robot.collision.box_tree import BoxTree, build_box_tree
from bpe_ros.robot.collision.config import DEFAULT_MESH_CONFIG, MeshConfig
from bpe_ros.robot.collision.convex import ConvexSolid
from bpe_ros.robot.collision.mesh_file import find_mesh, read_mesh
from bpe_ros.robot.transforms import transform_points
from bpe_ros.robot.urdf.elements import Shape

MAX_CACHED_MESHES = 128


@dataclass(frozen=True, eq=False)
class TriangleMesh:
    """A surface that is not convex.

    Attributes:
        triangles: (triangles, 3, 3) vertices in m.
        hull: the convex hull of the triangles.
        fill_ratio: the fraction of the hull's volume that the surface encloses.
    """

    triangles: Array
    tree: BoxTree
    hull: ConvexSolid
    fill_ratio: float

    def apply_transform(self, transform: Array) -> Self:
        """Return the mesh after a (4, 4) `transform`."""
        return replace(
            self,
            triangles=transform_points(transform, self.triangles),
            tree=self.tree.apply_transform(transform),
            hull=ConvexSolid(points=transform_points(transform, self.hull.points)),
        )


Solid = ConvexSolid | TriangleMesh


@dataclass(frozen=True)
class _MeshSource:
    """A cache key. The modification time and the size identify the version of the file."""

    path: Path
    modification_time_ns: int
    byte_count: int
    scale: tuple[float, ...]

    def read_objects(self) -> list[Array]:
        return [triangles * self.scale for triangles in read_mesh(self.path)]


@dataclass(frozen=True, eq=False)
class _Component:
    """A connected surface: (vertices, 3) coordinates, and (triangles, 3) vertex indices."""

    vertices: Array
    faces: Indices


@dataclass(frozen=True, eq=False)
class _Hull:
    """A convex hull, whose (facets, 4) `plane_equations` are empty if it is flat."""

    vertices: Array
    plane_equations: Array
    volume: float


def load_mesh_solids(
    shape: Shape, free_points: Array | None = None, config: MeshConfig = DEFAULT_MESH_CONFIG
) -> list[Solid]:
    """Return the solids of a mesh shape, in the frame of its link.

    `free_points` are (points, 3) in that frame, and are known to be free space. A closed mesh
    around a free point, such as an enclosure, is a hollow surface and not a solid block.
    """
    path = find_mesh(shape.filename)
    file_status = path.stat()
    source = _MeshSource(
        path=path,
        modification_time_ns=file_status.st_mtime_ns,
        byte_count=file_status.st_size,
        scale=tuple(shape.size),
    )
    solids = _decompose_mesh(source, config)
    if free_points is not None:
        local_points = (free_points - shape.origin[:3, 3]) @ shape.origin[:3, :3]
        if any(_is_enclosing(solid, local_points, config) for solid in solids):
            solids = [_create_hollow_mesh(source, config)]
    return [solid.apply_transform(shape.origin) for solid in solids]


@lru_cache(maxsize=MAX_CACHED_MESHES)
def _decompose_mesh(source: _MeshSource, config: MeshConfig) -> list[Solid]:
    """Return a mesh's convex components, followed by one triangle mesh of the remainder."""
    components = [
        component
        for triangles in source.read_objects()
        for component in _find_components(triangles)
    ]
    may_be_convex = len(components) <= config.max_convex_components
    solids: list[Solid] = []
    concave_triangles = []
    for component in components:
        if may_be_convex and _is_convex(component, config):
            solids.append(ConvexSolid(points=_compute_hull(component.vertices).vertices))
        else:
            concave_triangles.append(component.vertices[component.faces])
    if concave_triangles:
        solids.append(_create_triangle_mesh(np.concatenate(concave_triangles), config))
    return solids


@lru_cache(maxsize=MAX_CACHED_MESHES)
def _create_hollow_mesh(source: _MeshSource, config: MeshConfig) -> TriangleMesh:
    solids = _decompose_mesh(source, config)
    if len(solids) == 1 and isinstance(solids[0], TriangleMesh):
        mesh = solids[0]
    else:
        mesh = _create_triangle_mesh(np.concatenate(source.read_objects()), config)
    return replace(mesh, fill_ratio=0.0)


def _find_components(triangles: Array) -> Iterator[_Component]:
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    vertices, vertex_indices = np.unique(triangles.reshape(-1, 3), axis=0, return_inverse=True)
    faces = vertex_indices.reshape(-1, 3)
    edges = (faces[:, :2].ravel(), faces[:, 1:].ravel())
    graph = coo_matrix((np.ones(len(edges[0])), edges), shape=(len(vertices), len(vertices)))
    _, vertex_labels = connected_components(graph, directed=False)
    face_labels = vertex_labels[faces[:, 0]]
    split_indices = np.cumsum(np.bincount(face_labels))[:-1]
    for component_faces in np.split(faces[face_labels.argsort()], split_indices):
        used_indices, local_indices = np.unique(component_faces, return_inverse=True)
        yield _Component(vertices=vertices[used_indices], faces=local_indices.reshape(-1, 3))


def _is_convex(component: _Component, config: MeshConfig) -> bool:
    """Return whether a component is closed, and every triangle lies on its convex hull."""
    vertices = component.vertices
    faces = component.faces
    if len(faces) > config.max_convex_triangles:
        return False
    edges = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=-1).reshape(-1, 2))
    _, edge_counts = np.unique(edges[:, 0] * len(vertices) + edges[:, 1], return_counts=True)
    if (edge_counts % 2).any():  # each edge of a closed surface has an even number of faces
        return False
    depths = _compute_depths(vertices, vertices[faces].mean(axis=1))
    return bool(np.isfinite(depths).all() and depths.max() < config.convexity_tolerance_m)


def _is_enclosing(solid: Solid, points: Array, config: MeshConfig) -> bool:
    return bool((_compute_depths(solid.hull.points, points) > config.min_enclosure_depth_m).any())


def _compute_depths(vertices: Array, points: Array) -> Array:
    """Return how far each point is inside the hull of `vertices`; -inf if that hull is flat."""
    planes = _compute_hull(vertices).plane_equations
    if not len(planes):
        return np.full(len(points), -np.inf)
    return -(points @ planes[:, :3].T + planes[:, 3]).max(axis=1)


def _compute_hull(vertices: Array) -> _Hull:
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = ConvexHull(vertices)
    except QhullError:  # the vertices are coplanar
        return _Hull(vertices=vertices, plane_equations=np.empty((0, 4)), volume=0.0)
    return _Hull(
        vertices=vertices[hull.vertices], plane_equations=hull.equations, volume=float(hull.volume)
    )


def _create_triangle_mesh(triangles: Array, config: MeshConfig) -> TriangleMesh:
    hull = _compute_hull(triangles.reshape(-1, 3))
    return TriangleMesh(
        triangles=triangles,
        tree=build_box_tree(triangles),
        hull=ConvexSolid(points=hull.vertices),
        fill_ratio=_compute_fill_ratio(triangles, hull.volume, config),
    )


def _compute_fill_ratio(triangles: Array, hull_volume: float, config: MeshConfig) -> float:
    """Return the enclosed fraction of the hull. A surface with a large opening encloses none."""
    if not hull_volume:
        return 0.0
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    opening_fraction = np.linalg.norm(normals.sum(axis=0)) / np.linalg.norm(normals, axis=1).sum()
    if opening_fraction > config.max_opening_fraction:
        return 0.0
    # The signed volume of the tetrahedron on each triangle is a sixth of the determinant.
    volume = abs(np.linalg.det(triangles - triangles.mean(axis=(0, 1))).sum()) / 6
    return float(volume / hull_volume)
