"""A scene's collision shapes in the form that PyBullet takes, prepared once for all episodes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.collision.convex import ConvexSolid
from bpe_ros.robot.collision.mesh import Solid, TriangleMesh
from bpe_ros.robot.collision.obj_file import write_temporary_obj
from bpe_ros.robot.scene import WHOLE_ROBOT_NAME, Scene
from bpe_ros.robot.transforms import transform_to_pose
from bpe_ros.robot.urdf.elements import Shape
from bpe_ros.simulation.backends.pybullet.config import PyBulletConfig
from bpe_ros.simulation.backends.pybullet.multibodies import NO_SHAPE_ID
from bpe_ros.simulation.pybullet_client import PyBulletClient, pybullet

MAX_BODY_SHAPE_COUNT = 16  # PyBullet ignores any further shapes of a body
PRIMITIVE_TYPES = {
    "box": pybullet.GEOM_BOX,
    "sphere": pybullet.GEOM_SPHERE,
    "cylinder": pybullet.GEOM_CYLINDER,
    "capsule": pybullet.GEOM_CAPSULE,
}


@dataclass(frozen=True)
class CompoundShape:
    """A union of convex parts.

    Attributes:
        parts: for each part, its element of each list argument of `createCollisionShapeArray`.
    """

    parts: list[dict[str, Any]]

    def create_shape(self, client: PyBulletClient) -> int:
        """Create the shape in `client`, and return its ID, or `NO_SHAPE_ID` if it is empty."""
        if not self.parts:
            return NO_SHAPE_ID
        arguments = {key: [part[key] for part in self.parts] for key in self.parts[0]}
        return int(client.createCollisionShapeArray(**arguments))


@dataclass(frozen=True)
class StaticMeshShape:
    """A concave mesh, which PyBullet supports only on a body that does not move."""

    filename: str

    def create_shape(self, client: PyBulletClient) -> int:
        """Create the shape in `client`, and return its ID."""
        shape_id = client.createCollisionShape(
            pybullet.GEOM_MESH, fileName=self.filename, flags=pybullet.GEOM_FORCE_CONCAVE_TRIMESH
        )
        return int(shape_id)


class SceneShapes:
    """The shapes of every body in a scene.

    Attributes:
        robot_bodies: the shape of the base and of each body of the robot, in that body's frame.
        base_meshes: the concave meshes of a fixed base, in the world's frame.
        free_objects, obstacles: the shapes of each object by name, in the object's frame.
    """

    def __init__(self, scene: Scene, config: PyBulletConfig) -> None:
        self._scene = scene
        self._config = config
        self.base_meshes: list[StaticMeshShape] = []
        body_count = 1 + len(scene.model.tree.joints)
        self.robot_bodies = [self._build_robot_body(index) for index in range(body_count)]
        self.free_objects = {
            name: self._build_compound(
                name, self._get_primitives(name), scene.load_mesh_solids(name)
            )
            for name in scene.free_object_names
        }
        self.obstacles = {name: self._build_obstacle(name) for name in scene.obstacle_names}

    def _build_robot_body(self, body_index: int) -> CompoundShape:
        scene = self._scene
        member_names = []
        primitives = []
        solids: list[Solid] = []
        for name in scene.expand_name(WHOLE_ROBOT_NAME):
            attachment = scene.find_attachment(name)
            if attachment.body_index != body_index or not scene.get_shapes(name):
                continue
            member_names.append(name)
            transform = attachment.transform
            for shape in self._get_primitives(name):
                primitives.append(replace(shape, origin=transform @ shape.origin))
            for solid in scene.load_mesh_solids(name):
                is_nearly_convex = solid.fill_ratio >= self._config.min_hull_fill_ratio
                if isinstance(solid, ConvexSolid):
                    solids.append(solid.apply_transform(transform))
                elif name in scene.model.links and is_nearly_convex:
                    solids.append(solid.hull.apply_transform(transform))
                elif scene.is_static(name):
                    self.base_meshes.append(_build_static_mesh(solid.apply_transform(transform)))
                else:
                    solids.append(solid.apply_transform(transform))
        return self._build_compound(" + ".join(member_names), primitives, solids)

    def _build_obstacle(self, name: str) -> list[CompoundShape | StaticMeshShape]:
        shapes: list[CompoundShape | StaticMeshShape] = [
            self._build_compound(name, [shape], []) for shape in self._get_primitives(name)
        ]
        for solid in self._scene.load_mesh_solids(name):
            if isinstance(solid, TriangleMesh):
                shapes.append(_build_static_mesh(solid))
            else:
                shapes.append(self._build_compound(name, [], [solid]))
        return shapes

    def _get_primitives(self, name: str) -> list[Shape]:
        return [shape for shape in self._scene.get_shapes(name) if shape.kind in PRIMITIVE_TYPES]

    def _build_compound(
        self, name: str, primitives: list[Shape], solids: list[Solid]
    ) -> CompoundShape:
        """All `solids` go in one OBJ file, in which PyBullet takes the hull of each object."""
        parts = [
            _create_part_arguments(PRIMITIVE_TYPES[shape.kind], shape.size, shape.origin)
            for shape in primitives
        ]
        max_triangle_count = self._config.max_moving_triangle_count
        convex_surfaces: list[Array] = []
        for solid in solids:
            if isinstance(solid, ConvexSolid):
                # "QJ" perturbs the points, so that a flat solid has a hull too.
                hull = ConvexHull(solid.points, qhull_options="QJ")
                convex_surfaces.append(solid.points[hull.simplices])
            elif len(solid.triangles) <= max_triangle_count:
                convex_surfaces += list(solid.triangles[:, None])  # one surface per triangle
            else:
                raise BpeError(
                    f"{name} moves, and has a concave mesh of {len(solid.triangles):,} triangles; "
                    f"with contact the limit is {max_triangle_count:,}, so give it a simpler "
                    "<collision>"
                )
        if convex_surfaces:
            filename = write_temporary_obj(convex_surfaces)
            parts.append(
                _create_part_arguments(pybullet.GEOM_MESH, np.zeros(3), np.eye(4), filename)
            )
        if len(parts) > MAX_BODY_SHAPE_COUNT:
            raise BpeError(
                f"{name} has {len(parts)} shapes; with contact the limit is {MAX_BODY_SHAPE_COUNT}"
            )
        return CompoundShape(parts)


def _build_static_mesh(mesh: TriangleMesh) -> StaticMeshShape:
    return StaticMeshShape(write_temporary_obj([mesh.triangles]))


def _create_part_arguments(
    shape_type: int, size: Array, origin: Array, filename: str = ""
) -> dict[str, Any]:
    pose = transform_to_pose(origin).tolist()
    return {
        "shapeTypes": shape_type,
        "radii": float(size[0]),
        "halfExtents": (np.resize(size, 3) / 2).tolist(),
        "lengths": float(size[-1]),
        "fileNames": filename,
        "collisionFramePositions": pose[:3],
        "collisionFrameOrientations": pose[3:],
    }
