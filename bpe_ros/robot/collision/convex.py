"""Convex collision solids, and the URDF's primitive shapes as such solids."""

import itertools
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.robot.transforms import transform_points
from bpe_ros.robot.urdf.elements import Shape

UNIT_CUBE_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


@dataclass(frozen=True, eq=False)
class BoundingBox:
    """The (3,) opposite corners of an axis-aligned box, in m."""

    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False)
class ConvexSolid:
    """The Minkowski sum of a convex hull, a sphere and a disk, in m.

    Attributes:
        points: (points, 3) the vertices of the hull.
        disk_normal: (3,) the disk's normal, scaled to the disk's radius.
    """

    points: Array
    sphere_radius: float = 0.0
    disk_normal: Array = field(default_factory=lambda: np.zeros(3))

    @property
    def hull(self) -> Self:
        return self

    @property
    def fill_ratio(self) -> float:
        return 1.0

    @property
    def padding(self) -> float:
        """An upper bound on how far the solid extends beyond the hull of its `points`."""
        return self.sphere_radius + float(np.linalg.norm(self.disk_normal))

    def apply_transform(self, transform: Array) -> Self:
        """Return the solid after a (4, 4) `transform`."""
        return type(self)(
            points=transform_points(transform, self.points),
            sphere_radius=self.sphere_radius,
            disk_normal=transform[:3, :3] @ self.disk_normal,
        )

    def compute_bounding_box(self) -> BoundingBox:
        normal = self.disk_normal
        disk_half_extents = np.sqrt(np.maximum(normal @ normal - normal**2, 0))
        padding = self.sphere_radius + disk_half_extents
        return BoundingBox(
            lower=self.points.min(axis=0) - padding, upper=self.points.max(axis=0) + padding
        )


def create_primitive(shape: Shape) -> ConvexSolid:
    """Return a box, sphere, capsule or cylinder, in the frame of its link."""
    size = shape.size
    axis_endpoints = np.outer([-0.5, 0.5], [0, 0, size[-1]])
    match shape.kind:
        case "box":
            solid = ConvexSolid(points=UNIT_CUBE_CORNERS * size)
        case "sphere":
            solid = ConvexSolid(points=np.zeros((1, 3)), sphere_radius=size[0])
        case "capsule":
            solid = ConvexSolid(points=axis_endpoints, sphere_radius=size[0])
        case "cylinder":
            solid = ConvexSolid(points=axis_endpoints, disk_normal=np.array([0, 0, size[0]]))
        case _:
            raise ValueError(f"{shape.kind} is not a primitive shape")
    return solid.apply_transform(shape.origin)
