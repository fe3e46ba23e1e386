"""The rigid objects of a scene: obstacles, tools and free objects."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.collision.mesh import load_mesh_solids
from bpe_ros.robot.transforms import create_transform
from bpe_ros.robot.urdf.elements import Shape, UrdfDocument
from bpe_ros.robot.urdf.parser import parse_urdf
from bpe_ros.robot.urdf.reader import read_urdf
from bpe_ros.robot.urdf.validation import validate_urdf
from bpe_ros.settings.scene import SHAPE_FIELDS, ObjectSettings

# The fields of `Shape`, in the order of its stored list. The order is part of the run format.
STORED_SHAPE_FIELDS = ("kind", "origin", "size", "filename", "color")


@dataclass(frozen=True, eq=False)
class SceneObject:
    """A rigid object. Its `shapes` are in its local frame, whose origin is its center of mass."""

    shapes: list[Shape]
    settings: ObjectSettings

    @property
    def mount_transform(self) -> Array:
        """(4, 4) the transform of the object, or of its string's anchor, in its parent's frame.

        The parent is the link that the object is mounted on, or else the world.
        """
        return create_transform(self.settings.at, self.settings.rpy)

    @property
    def is_free(self) -> bool:
        """Whether the object has a mass, so that its motion is simulated."""
        return bool(self.settings.mass)

    @property
    def is_fixed_to_link(self) -> bool:
        return bool(self.settings.link) and not self.is_free

    @property
    def is_obstacle(self) -> bool:
        """Whether the object is fixed in the world."""
        return not self.settings.link and not self.is_free

    def to_json(self) -> list[Any]:
        """Return the object's shapes and settings as a stored list. Meshes become boxes."""
        stored_shapes = [
            [np.asarray(getattr(shape, name)).tolist() for name in STORED_SHAPE_FIELDS]
            for shape in replace_meshes_with_boxes(self.shapes)
        ]
        return [stored_shapes, self.settings.model_dump(mode="json")]

    @classmethod
    def from_json(cls, stored_object: list[Any]) -> Self:
        stored_shapes, stored_settings = stored_object
        shapes = [_read_stored_shape(stored_shape) for stored_shape in stored_shapes]
        return cls(shapes=shapes, settings=ObjectSettings(**stored_settings))


def load_scene_object(settings: ObjectSettings) -> SceneObject:
    """Return the object of one entry of `objects`. A URDF is one body, with its joints at 0."""
    if settings.urdf:
        return SceneObject(shapes=_load_urdf_shapes(settings.urdf), settings=settings)
    kind = next(name for name in SHAPE_FIELDS if getattr(settings, name) is not None)
    shape = Shape(kind=kind, origin=np.eye(4), size=np.ravel(getattr(settings, kind)))
    return SceneObject(shapes=[shape], settings=settings)


def replace_meshes_with_boxes(shapes: list[Shape]) -> list[Shape]:
    """Return shapes for display, with a bounding box for each solid of a readable mesh."""
    display_shapes = []
    for shape in shapes:
        if not shape.is_mesh:
            display_shapes.append(shape)
            continue
        try:
            solids = load_mesh_solids(replace(shape, origin=np.eye(4)))
        except BpeError:  # a stored run's mesh may be missing, and is then not displayed
            continue
        for solid in solids:
            box = solid.hull.compute_bounding_box()
            origin = shape.origin @ create_transform((box.lower + box.upper) / 2)
            size = box.upper - box.lower
            display_shapes.append(Shape(kind="box", origin=origin, size=size, color=shape.color))
    return display_shapes


def _load_urdf_shapes(location: str | Path) -> list[Shape]:
    urdf = read_urdf(location)
    try:
        validate_urdf(urdf, moving_joint_names=(), uses_visuals=True)
        document = parse_urdf(urdf)
    except BpeError as error:
        raise BpeError(f"{location}: {error}") from None
    shapes = []
    for link_name, link in document.links.items():
        transform = _compute_transform_at_zero(document, link_name)
        color = link.visuals[0].color if link.visuals else None
        for shape in link.collisions or link.visuals:
            shapes.append(replace(shape, origin=transform @ shape.origin, color=color))
    if not shapes:
        raise BpeError(f"{location} has no <collision> or <visual> shapes")
    return shapes


def _compute_transform_at_zero(document: UrdfDocument, link_name: str) -> Array:
    """Return a link's transform in the root's frame, with every joint at 0."""
    parent_joints = {joint.child: joint for joint in document.joints}
    transform = np.eye(4)
    for _ in range(len(document.joints)):  # bounded, because the joints may form a loop
        if link_name not in parent_joints:
            break
        transform = parent_joints[link_name].origin @ transform
        link_name = parent_joints[link_name].parent
    return transform


def _read_stored_shape(stored_shape: list[Any]) -> Shape:
    shape_fields = dict(zip(STORED_SHAPE_FIELDS, stored_shape, strict=True))
    return Shape(
        kind=shape_fields["kind"],
        origin=np.array(shape_fields["origin"]),
        size=np.array(shape_fields["size"]),
        filename=shape_fields["filename"],
        color=None if shape_fields["color"] is None else np.array(shape_fields["color"]),
    )
