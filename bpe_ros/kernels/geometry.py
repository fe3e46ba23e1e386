"""Descriptions of solids on moving frames, for `distance.DistanceQuery`. Lengths are in meters."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from bpe_ros.core.arrays import Array, Indices


class FrameMotion(IntEnum):
    """How a frame depends on the coordinates."""

    REVOLUTE = 0  # about its z axis
    PRISMATIC = 1  # along its z axis
    FREE = 2  # seven coordinates: a position and an (x, y, z, w) quaternion in the world


@dataclass(frozen=True, eq=False)
class Frame:
    """A moving frame. Frame 0 is the world, and every other frame follows its parent.

    Attributes:
        coordinate_index: the index of the frame's coordinate q, or of a free frame's first one.
        ratio, offset: the coefficients of the displacement `ratio * q + offset`.
        mount: (4, 4) the pose in the parent's frame at zero displacement. A free frame ignores it.
    """

    parent_index: int = 0
    motion: FrameMotion = FrameMotion.REVOLUTE
    coordinate_index: int = 0
    ratio: float = 1.0
    offset: float = 0.0
    mount: Array = field(default_factory=lambda: np.eye(4))


@dataclass(frozen=True, eq=False)
class ConvexGeometry:
    """The Minkowski sum of a convex hull, a ball and a disc, in the frame at `frame_index`.

    Attributes:
        points: (points, 3) the vertices of the hull.
        disc: (3,) the disc's normal times its radius.
    """

    frame_index: int
    points: Array
    ball_radius: float = 0.0
    disc: Array = field(default_factory=lambda: np.zeros(3))


@dataclass(frozen=True, eq=False)
class MeshGeometry:
    """A concave surface with a binary tree of bounding boxes, in the frame at `frame_index`.

    Attributes:
        triangles: (triangles, 3, 3) the vertices of each triangle.
        hull_points: (points, 3) the vertices of the mesh's convex hull.
        box_centers: (nodes, 3) the centers of the bounding boxes. Node 0 is the root.
        box_half_axes: (nodes, 3, 3) rows from each box's center to the centers of three faces.
        first_children: (nodes,) index of the first child, which the second follows; 0 for a leaf.
        triangle_indices: (nodes,) the triangle of each leaf.
    """

    frame_index: int
    triangles: Array
    hull_points: Array
    box_centers: Array
    box_half_axes: Array
    first_children: Indices
    triangle_indices: Indices


@dataclass(frozen=True, eq=False)
class SolidPairs:
    """Pairs of solids whose distances are monitored along a path.

    A distance is computed again only once the coordinates have changed enough for its lower bound
    to reach the threshold.

    Attributes:
        solid_indices: (pairs, 2) indices into the query's solids.
        lipschitz_constants: (pairs, coordinates) the largest change of each distance per unit
            change of each coordinate.
        distance_bounds: (pairs,) a lower bound on each distance, or -inf if none is known.
        bound_coordinates: (pairs, coordinates) the coordinates at which `distance_bounds` hold.
        shifts: (pairs, 1 or 3, 3) translations of the first solid that measure an overlap. The
            first is normally zero, and the third is in the second solid's frame.
        thresholds: (pairs,) the minimum allowed signed distance.
        resolutions: (pairs,) the largest undetected violation of a threshold between two checks.
    """

    solid_indices: Indices
    lipschitz_constants: Array
    distance_bounds: Array
    bound_coordinates: Array
    shifts: Array
    thresholds: Array
    resolutions: Array

    def __len__(self) -> int:
        return len(self.thresholds)

    def select_pairs(self, index: slice | Indices) -> "SolidPairs":
        """Return the pairs at `index`."""
        return SolidPairs(**{name: array[index] for name, array in vars(self).items()})
