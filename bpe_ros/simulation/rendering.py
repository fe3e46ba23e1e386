"""The visual shapes of a scene in PyBullet, posed kinematically for rendering."""

from collections.abc import Iterable
from dataclasses import dataclass

from scipy.spatial.transform import Rotation

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.collision.mesh_file import find_mesh, read_mesh
from bpe_ros.robot.collision.obj_file import write_temporary_obj
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.urdf.elements import Shape
from bpe_ros.simulation.pybullet_client import PyBulletClient, pybullet

Color = tuple[float, float, float, float]

# The default colors of shapes that specify none.
LINK_RGBA = (0.75, 0.77, 0.8, 1.0)
FIXED_OBJECT_RGBA = (0.85, 0.74, 0.55, 1.0)
FREE_OBJECT_RGBA = (0.9, 0.3, 0.15, 1.0)


@dataclass(frozen=True, eq=False)
class _VisualBody:
    """The PyBullet body of a shape, at the (4, 4) `origin` in the frame of a link or object."""

    frame_name: str
    origin: Array
    body_id: int


class VisualModel:
    """A PyBullet body for each shape of a robot and of the objects in `object_names`.

    Attributes:
        is_complete: whether the robot has shapes, and every shape was loaded.
    """

    def __init__(self, client: PyBulletClient, scene: Scene, object_names: Iterable[str]) -> None:
        self._client = client
        self._scene = scene
        self._bodies: list[_VisualBody] = []
        shape_count = 0
        for name, link in scene.model.links.items():
            for shape in link.visuals or link.collisions:
                self._add_shape(name, shape, LINK_RGBA)
                shape_count += 1
        self.is_complete = 0 < len(self._bodies) == shape_count
        for name in object_names:
            color = FREE_OBJECT_RGBA if name in scene.free_body_names else FIXED_OBJECT_RGBA
            for shape in scene.objects[name].shapes:
                self._add_shape(name, shape, color)

    def set_configuration(self, position: Array, poses: Array | None) -> None:
        """Move the shapes to a (joints,) `position` and the (free bodies, 7) `poses`."""
        for body in self._bodies:
            transform = self._scene.compute_transform(body.frame_name, position, poses)
            self._move_body(body.body_id, transform @ body.origin)

    def _add_shape(self, frame_name: str, shape: Shape, default_color: Color) -> None:
        """Create a body for `shape`, unless it is a mesh that cannot be read."""
        color = default_color if shape.color is None else shape.color
        try:
            visual_id = self._client.createVisualShape(
                **_create_shape_arguments(shape), rgbaColor=color
            )
        except (BpeError, pybullet.error):
            return
        body_id = self._client.createMultiBody(baseVisualShapeIndex=visual_id)
        self._move_body(body_id, shape.origin)
        self._bodies.append(_VisualBody(frame_name, shape.origin, body_id))

    def _move_body(self, body_id: int, transform: Array) -> None:
        quaternion = Rotation.from_matrix(transform[:3, :3]).as_quat()
        self._client.resetBasePositionAndOrientation(body_id, transform[:3, 3], quaternion)


def _create_shape_arguments(shape: Shape) -> dict[str, object]:
    """Return the arguments of `createVisualShape`. Raises `BpeError` for an unreadable mesh."""
    size = shape.size.tolist()
    if shape.is_mesh:
        path = find_mesh(shape.filename)
        # PyBullet reads an OBJ's textures, but only some files of the other formats.
        filename = str(path) if path.suffix == ".obj" else write_temporary_obj(read_mesh(path))
        return {"shapeType": pybullet.GEOM_MESH, "fileName": filename, "meshScale": size}
    if shape.kind == "box":
        return {"shapeType": pybullet.GEOM_BOX, "halfExtents": [side / 2 for side in size]}
    shape_type = getattr(pybullet, f"GEOM_{shape.kind.upper()}")
    dimensions = dict(zip(("radius", "length"), size, strict=False))
    return {"shapeType": shape_type, **dimensions}
