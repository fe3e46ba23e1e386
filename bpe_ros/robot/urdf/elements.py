"""The links, joints and shapes of a parsed URDF."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bpe_ros.core.arrays import Array

MOVABLE_JOINT_KINDS = ("revolute", "continuous", "prismatic")
JOINT_KINDS = (*MOVABLE_JOINT_KINDS, "fixed", "floating", "planar", "spherical")


@dataclass(frozen=True, eq=False)
class Shape:
    """A `<visual>` or `<collision>` element.

    Attributes:
        kind: `box`, `sphere`, `cylinder`, `capsule` or `mesh`.
        origin: (4, 4) the shape's transform in the frame of its link.
        size: a box's sides, a radius, or a radius and a length, in m; or a mesh's scale factors.
        filename: the path of a mesh, and empty for a primitive.
        color: (4,) the RGBA color, or None if the URDF specifies none.
        has_explicit_scale: whether a mesh has the attribute `scale`.
    """

    kind: str
    origin: Array
    size: Array
    filename: str = ""
    color: Array | None = None
    has_explicit_scale: bool = False

    @property
    def is_mesh(self) -> bool:
        return self.kind == "mesh"


@dataclass(frozen=True, eq=False)
class Link:
    """A `<link>` element.

    Attributes:
        mass: the mass, in kg.
        center_of_mass: (3,) the center of mass in the link's frame, in m.
        inertia_tensor: (3, 3) the inertia about the center of mass, along the link's axes, in kg
            m².
    """

    mass: float
    center_of_mass: Array
    inertia_tensor: Array
    visuals: list[Shape]
    collisions: list[Shape]


@dataclass(frozen=True)
class Mimic:
    """A `<mimic>` element: `multiplier` times the position of `joint_name`, plus `offset`."""

    joint_name: str
    multiplier: float
    offset: float


@dataclass(frozen=True, eq=False)
class Joint:
    """A `<joint>` element.

    Attributes:
        kind: the `type` attribute.
        parent, child: the names of the parent and child links.
        origin: (4, 4) the child's transform in the parent's frame, at position 0.
        axis: (3,) the joint axis, as a unit vector in the child's frame.
        bounds: for each of `LIMIT_FIELDS`, the tightest value anywhere in the URDF, or infinity.
        lower_stop, upper_stop: the mechanical end stops, which are the range of `<limit>` alone.
    """

    name: str
    kind: str
    parent: str
    child: str
    origin: Array
    axis: Array
    bounds: dict[str, float]
    lower_stop: float
    upper_stop: float
    damping: float
    friction: float
    mimic: Mimic | None

    @property
    def is_movable(self) -> bool:
        return self.kind in MOVABLE_JOINT_KINDS

    @property
    def is_prismatic(self) -> bool:
        return self.kind == "prismatic"

    def compute_transform(self, position: Array) -> Array:
        """Return the child's (..., 4, 4) transform in the parent's frame, at (...) `position`."""
        constant = position * 0 + 1  # ones, with the shape and type of `position`
        if self.is_prismatic:
            coefficients = np.stack([constant, position], axis=-1)
        else:
            coefficients = np.stack([constant, np.sin(position), 1 - np.cos(position)], axis=-1)
        basis = self._transform_basis[: coefficients.shape[-1]]
        return (coefficients @ basis).reshape(*position.shape, 4, 4)

    @cached_property
    def _transform_basis(self) -> Array:
        """The (3, 16) matrices of Rodrigues' formula, premultiplied by `origin`."""
        twist = np.zeros((4, 4))
        if self.is_prismatic:
            twist[:3, 3] = self.axis
        else:
            twist[:3, :3] = np.cross(np.eye(3), self.axis)  # the skew-symmetric matrix
        return (self.origin @ [np.eye(4), twist, twist @ twist]).reshape(3, 16)


@dataclass(frozen=True, eq=False)
class UrdfDocument:
    """The robot's name, its links by name, and its joints in the order of the file."""

    name: str
    links: dict[str, Link]
    joints: list[Joint]
