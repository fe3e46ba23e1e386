"""A robot's environment: the objects, their attachments, and the allowed collisions."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault
from bpe_ros.core.trajectory import Signals
from bpe_ros.robot.collision.config import DEFAULT_COLLISION_CONFIG, CollisionConfig
from bpe_ros.robot.collision.convex import create_primitive
from bpe_ros.robot.collision.mesh import Solid, load_mesh_solids
from bpe_ros.robot.collision.mesh_size import estimate_robot_size, validate_mesh_size
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.scene_object import SceneObject, load_scene_object
from bpe_ros.robot.transforms import POSE_SIZE, pose_to_transform, transform_to_pose
from bpe_ros.robot.tree import BodyAttachment
from bpe_ros.robot.urdf.elements import Shape
from bpe_ros.settings.scene import ObjectSettings

if TYPE_CHECKING:
    from bpe_ros.robot.collision.checker import CollisionChecker

WHOLE_ROBOT_NAME = "robot"  # denotes every link
FLOOR_NAME = "floor"  # the object that a floating robot stands on
FLOOR_SETTINGS = ObjectSettings(box=(200, 200, 1), at=(0, 0, -0.5))

# The keys of a scene in `rehearsal.npz`. They are part of the run format.
STORED_OBJECTS_KEY = "props"
STORED_FLOATING_KEY = "floating"


def format_pose_signal_name(name: str) -> str:
    """Return the name of the (..., samples, 7) pose signal of a free object or a floating root."""
    return f"{name}/pose"


class Scene:
    """A robot and its objects. The world frame is the robot's root, unless the robot is floating.

    A floating robot starts above the origin. `poses` are always (..., free bodies, 7), in the order
    of `free_body_names`.

    Args:
        home: (joints,) the robot's initial position.
        objects: the scene objects, by name. A floor is added for a floating robot.
        allowed_collisions: the setting `may_touch`.
        min_clearance: the distance in m that a motion must keep from obstacles, or 0.

    Attributes:
        free_body_names: the names of the bodies with a pose signal: a floating root, and then the
            free objects.
        allowed_pairs: the pairs of links or objects that `allowed_collisions` names.
        uses_visuals: whether a link with no `<collision>` collides with its `<visual>` shapes.
    """

    def __init__(
        self,
        model: RobotModel,
        home: Array,
        objects: Mapping[str, SceneObject] | None = None,
        allowed_collisions: Mapping[str, Sequence[str]] | None = None,
        is_floating: bool = False,
        collision_config: CollisionConfig = DEFAULT_COLLISION_CONFIG,
        min_clearance: float = 0.0,
    ) -> None:
        self.model = model
        self.home = home
        self.is_floating = is_floating
        self.collision_config = collision_config
        self.min_clearance = min_clearance
        self.objects = dict(objects or {})
        self.free_body_names = self.free_object_names
        if is_floating:
            self.objects = {FLOOR_NAME: load_scene_object(FLOOR_SETTINGS)} | self.objects
            self.free_body_names = (model.root_link, *self.free_body_names)
        self._validate_objects()
        self.uses_visuals = bool(self.objects) or model.has_collision_shapes
        self.allowed_collisions = dict(allowed_collisions or {})
        self.allowed_pairs = self._expand_allowed_collisions()
        self._mesh_solids: dict[str, list[Solid]] = {}

    @property
    def free_object_names(self) -> tuple[str, ...]:
        return tuple(name for name, scene_object in self.objects.items() if scene_object.is_free)

    @property
    def obstacle_names(self) -> tuple[str, ...]:
        return tuple(
            name for name, scene_object in self.objects.items() if scene_object.is_obstacle
        )

    @property
    def release_times(self) -> dict[str, float]:
        """The seconds into an episode at which objects are released, by name."""
        return {
            name: scene_object.settings.release
            for name, scene_object in self.objects.items()
            if scene_object.settings.release is not None
        }

    @property
    def needs_contact_physics(self) -> bool:
        """Whether contacts must be simulated, rather than only avoided."""
        if self.free_body_names:
            return True
        return any(not pair.isdisjoint(self.obstacle_names) for pair in self.allowed_pairs)

    @cached_property
    def can_collide(self) -> bool:
        """Whether any pair could collide. If not, no `collision_checker` need be constructed."""
        shaped_link_count = sum(bool(self.get_shapes(name)) for name in self.model.links)
        return bool(self.objects) or shaped_link_count > 1

    @cached_property
    def collision_checker(self) -> "CollisionChecker":
        from bpe_ros.robot.collision.checker import CollisionChecker

        return CollisionChecker(self)

    def check_collision(
        self, position: Array, poses: Array | None = None, start: Array | None = None
    ) -> Fault | None:
        """Return a fault for the first collision at a configuration or along a path.

        Args:
            position: (joints,) a configuration, or (samples, joints) a path.
            poses: the poses of the free bodies at each position. See
                `CollisionChecker.check_paths`.
            start: (joints,) the initial configuration. A pair that is already too close at `start`
                collides only if its distance decreases.
        """
        if not self.can_collide:
            return None
        paths = np.reshape(position, (1, -1, position.shape[-1]))
        if poses is not None:
            poses = poses.reshape(*paths.shape[:2], -1, POSE_SIZE)
        return self.collision_checker.check_paths(paths, poses, start)[0]

    def check_planned_path(self, path: Array, start: Array) -> Fault | None:
        """Return a fault if a (samples, joints) path collides, or does not keep `min_clearance`.

        A pair that is too close at the (joints,) `start` of the motion need only come no closer.
        """
        if not self.can_collide:
            return None
        fault = self.check_collision(path, start=start)
        return fault or self.collision_checker.check_planned_clearance(path, start)

    def has_clearance(self, path: Array, margin: float, start: Array | None = None) -> bool:
        """Return whether a (samples, joints) path is valid, and keeps `margin` m to obstacles."""
        return not self.can_collide or self.collision_checker.has_clearance(path, margin, start)

    def stack_poses(self, signals: Signals) -> Array | None:
        """Return (..., free bodies, 7) poses, or None if there are none or a signal is missing."""
        signal_names = [format_pose_signal_name(name) for name in self.free_body_names]
        if not signal_names or any(name not in signals for name in signal_names):
            return None
        return np.stack([signals[name] for name in signal_names], axis=-2)

    def split_poses(self, poses: Array | None) -> dict[str, Array]:
        """Return the pose signals of (..., free bodies, 7) `poses`; inverts `stack_poses`."""
        if poses is None:
            return {}
        return {
            format_pose_signal_name(name): poses[..., index, :]
            for index, name in enumerate(self.free_body_names)
        }

    def compute_transform(self, name: str, position: Array, poses: Array | None) -> Array:
        """Return the (..., 4, 4) world transform of a link or object, at (..., joints) positions.

        Raises:
            BpeError: if `name` is unknown, or the transform depends on `poses`, which is None.
        """
        if name in self.free_body_names:
            if poses is None:
                raise BpeError(f"the pose of {name} is not available here")
            return pose_to_transform(poses[..., self.free_body_names.index(name), :])
        if name in self.objects:
            link_name = self.objects[name].settings.link
            mount_transform = self.objects[name].mount_transform
            if link_name:
                return self.compute_transform(link_name, position, poses) @ mount_transform
            # The zeros broadcast the constant transform to the leading axes of `position`.
            return mount_transform + np.zeros((*position.shape[:-1], 1, 1))
        if self.objects and name != WHOLE_ROBOT_NAME:
            self._validate_name(name)
        transform = self.model.compute_link_transform(name, position)
        if self.is_floating:
            return self.compute_transform(self.model.root_link, position, poses) @ transform
        return transform

    def compute_initial_poses(self, position: Array) -> Array:
        """Return the (free bodies, 7) poses at rest for a (joints,) `position`.

        A floating robot stands on the floor, and an object on a string hangs straight down.
        """
        root_transform = np.eye(4)
        transforms = []
        if self.is_floating:
            root_transform[2, 3] = -self._compute_min_height(position)
            transforms.append(root_transform)
        for name in self.free_object_names:
            settings = self.objects[name].settings
            parent_transform = np.eye(4)
            if settings.link:
                link_transform = self.model.compute_link_transform(settings.link, position)
                parent_transform = root_transform @ link_transform
            transform = parent_transform @ self.objects[name].mount_transform
            if settings.string:
                transform[2, 3] -= settings.string
            transforms.append(transform)
        poses = [transform_to_pose(transform) for transform in transforms]
        return np.reshape(poses, (-1, POSE_SIZE))

    def expand_name(self, name: str) -> list[str]:
        """Return the links and objects that `name` denotes. `robot` includes mounted tools."""
        if name == WHOLE_ROBOT_NAME:
            tool_names = [
                object_name
                for object_name, scene_object in self.objects.items()
                if scene_object.is_fixed_to_link
            ]
            return [*self.model.links, *tool_names]
        self._validate_name(name)
        return [name]

    def get_shapes(self, name: str) -> list[Shape]:
        """Return the shapes with which a link or an object collides."""
        if name in self.objects:
            return self.objects[name].shapes
        link = self.model.links[name]
        if self.uses_visuals and not link.collisions:
            return link.visuals
        return link.collisions

    def load_solids(self, name: str) -> list[Solid]:
        """Return the solids of a link or an object, in its local frame."""
        shapes = self.get_shapes(name)
        primitives = [create_primitive(shape) for shape in shapes if not shape.is_mesh]
        return [*primitives, *self.load_mesh_solids(name)]

    def load_mesh_solids(self, name: str) -> list[Solid]:
        """Return the mesh solids of a link or an object. An unusable mesh raises `BpeError`."""
        if name not in self._mesh_solids:
            self._mesh_solids[name] = self._read_mesh_solids(name)
        return self._mesh_solids[name]

    def find_attachment(self, name: str) -> BodyAttachment:
        """Return where a link, or an object on a link, is attached to the kinematic tree."""
        link_attachments = self.model.tree.link_attachments
        if name not in self.objects:
            return link_attachments[name]
        link = link_attachments[self.objects[name].settings.link or ""]
        transform = link.transform @ self.objects[name].mount_transform
        return BodyAttachment(body_index=link.body_index, transform=transform)

    def is_static(self, name: str) -> bool:
        """Return whether a link or an object is fixed in the world."""
        if name in self.obstacle_names:
            return True
        if self.is_floating or name in self.free_body_names:
            return False
        return self.find_attachment(name).body_index == 0

    def to_json(self) -> dict[str, Any]:
        """Return the data for displaying the scene, without the robot or any mesh file."""
        objects = {name: scene_object.to_json() for name, scene_object in self.objects.items()}
        return {STORED_OBJECTS_KEY: objects, STORED_FLOATING_KEY: self.is_floating}

    @classmethod
    def from_json(cls, model: RobotModel, home: Array, stored_scene: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`. An older run's empty `stored_scene` gives no objects."""
        stored_objects = stored_scene.get(STORED_OBJECTS_KEY, {})
        objects = {
            name: SceneObject.from_json(stored_object)
            for name, stored_object in stored_objects.items()
        }
        return cls(model, home, objects, is_floating=stored_scene.get(STORED_FLOATING_KEY, False))

    def _validate_objects(self) -> None:
        for name, scene_object in self.objects.items():
            if name == WHOLE_ROBOT_NAME or name in self.model.links:
                raise BpeError(f"the object {name} has the name of the robot or of a link")
            if scene_object.settings.link:
                self.model.validate_link_name(scene_object.settings.link)

    def _validate_name(self, name: str) -> None:
        if name not in self.objects and name not in self.model.links:
            valid_names = ", ".join([*self.objects, *self.model.links])
            raise BpeError(f"there is no link or object {name}; the valid names are {valid_names}")

    def _expand_allowed_collisions(self) -> set[frozenset[str]]:
        pairs = set()
        for name, other_names in self.allowed_collisions.items():
            for name_a in self.expand_name(name):
                for other_name in other_names:
                    names_b = self.expand_name(other_name)
                    pairs |= {frozenset((name_a, name_b)) for name_b in names_b}
        return pairs

    def _compute_min_height(self, position: Array) -> float:
        """Return the z coordinate of the robot's lowest point, in the root's frame."""
        heights = []
        for name in self.model.links:
            for solid in self.load_solids(name):
                hull = solid.hull.apply_transform(self.model.compute_link_transform(name, position))
                heights.append(hull.compute_bounding_box().lower[2])
        return min(heights, default=0)

    def _read_mesh_solids(self, name: str) -> list[Solid]:
        meshes = [shape for shape in self.get_shapes(name) if shape.is_mesh]
        if not meshes:
            return []
        config = self.collision_config
        is_static = self.is_static(name)
        free_points = self._find_moving_points(name) if is_static else None
        is_moving_link = not is_static and name not in self.objects
        robot_size = estimate_robot_size(self.model, config.mesh_size)
        solids = []
        try:
            for mesh in meshes:
                mesh_solids = load_mesh_solids(mesh, free_points, config.mesh)
                validate_mesh_size(mesh, mesh_solids, robot_size, is_moving_link, config.mesh_size)
                solids += mesh_solids
        except BpeError as error:
            kind = "object" if name in self.objects else "link"
            raise BpeError(f"{kind} {name} has no usable collision shape: {error}") from None
        if not is_moving_link:
            return solids
        return [
            solid.hull if solid.fill_ratio >= config.min_hull_fill_ratio else solid
            for solid in solids
        ]

    def _find_moving_points(self, name: str) -> Array:
        """Return the (points, 3) origins at home of all moving shapes, in the frame of `name`."""
        poses = self.compute_initial_poses(self.home)
        world_to_local = np.linalg.inv(self.compute_transform(name, self.home, poses))
        points = []
        for other_name in (*self.model.links, *self.objects):
            if self.is_static(other_name):
                continue
            transform = world_to_local @ self.compute_transform(other_name, self.home, poses)
            points += [(transform @ shape.origin)[:3, 3] for shape in self.get_shapes(other_name)]
        return np.reshape(points, (-1, 3))
