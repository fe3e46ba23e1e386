"""The clearance that an excitation keeps from the robot itself, the scene and an assumed table."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.identification.regression.payload_prior import estimate_reach, find_payload_links
from bpe_ros.robot.collision.geometry import NamePair
from bpe_ros.robot.scene import WHOLE_ROBOT_NAME, Scene
from bpe_ros.robot.scene_object import SceneObject, load_scene_object
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.settings.scene import ObjectSettings

# A name with a space cannot be the name of a user's object.
TABLE_NAME = "assumed table"
PAYLOAD_NAME_PREFIX = "payload at "
MARKER_NAME_PREFIX = "origin of "
TABLE_SIZE_M = (100.0, 100.0, 1.0)
MARKER_RADIUS_M = 0.001


@dataclass(frozen=True)
class WorkspaceConfig:
    """The clearances of a `Workspace`. A fraction is of the length of the robot's longest chain.

    Attributes:
        link_clearance_fraction: the clearance of every link. The default allows for a tracking
            error of 0.05 rad in the first joint.
        payload_clearance_fraction: the clearance of a tool link's origin, which allows for a
            payload that the URDF lacks.
        self_clearance_factor: the upper bound on the clearance of two links, as a multiple of their
            distance at home. The links of a wrist are close in every configuration.
        wrist_joint_count: the number of joints, from a tool link toward the base, whose links the
            payload's clearance does not apply to.
    """

    link_clearance_fraction: float = 0.05
    payload_clearance_fraction: float = 0.2
    self_clearance_factor: float = 0.5
    wrist_joint_count: int = 4


DEFAULT_WORKSPACE_CONFIG = WorkspaceConfig()


class Workspace:
    """The scene of `robot`, with a table under it and a payload of unknown shape.

    A pair that is closer at home than its clearance must not approach.

    Attributes:
        table_height: the z coordinate of the table's surface in the root's frame, in m. It is 0,
            unless the robot is lower at home.
    """

    def __init__(
        self, robot: RobotSpec, config: WorkspaceConfig = DEFAULT_WORKSPACE_CONFIG
    ) -> None:
        self._robot = robot
        self._config = config
        self._reach = estimate_reach(robot.model.tree, robot.nominal_dynamics.inertial)
        lowest_height = self.compute_extent(robot.home[None])[0, 2]
        self.table_height = min(0.0, float(lowest_height))
        self._scene = self._create_scene()
        checker = self._scene.collision_checker
        self._clearances = {
            pair: self._select_clearance(pair) for pair in checker.selection.all_pairs
        }

    def find_unsafe_samples(self, position: Array) -> Mask:
        """Return whether each of the (samples, joints) configurations lacks its clearance."""
        pairs = self._scene.collision_checker.find_close_pairs(position[:, None], self._clearances)
        return np.array([pair is not None for pair in pairs])

    def compute_extent(self, position: Array) -> Array:
        """Return the (2, 3) lower and upper corner of a box that contains the moving links, in m.

        Args:
            position: (samples, joints) the configurations that the box covers.
        """
        scene = self._robot.scene
        points = []
        for name in scene.expand_name(WHOLE_ROBOT_NAME):
            if scene.is_static(name):
                continue
            transform = scene.compute_transform(name, position, poses=None)
            points.append(transform[:, :3, 3])
            for solid in scene.load_solids(name):
                for sample_transform in transform:
                    box = solid.hull.apply_transform(sample_transform).compute_bounding_box()
                    points.append(np.array([box.lower, box.upper]))
        all_points = np.concatenate(points)
        return np.array([all_points.min(axis=0), all_points.max(axis=0)])

    def _create_scene(self) -> Scene:
        """Add the table, and a small sphere for each payload and for each link without shapes."""
        robot = self._robot
        scene = robot.scene
        table_center = (0, 0, self.table_height - TABLE_SIZE_M[2] / 2 - 2 * MARKER_RADIUS_M)
        table = load_scene_object(ObjectSettings(box=TABLE_SIZE_M, at=table_center))
        objects = scene.objects | {TABLE_NAME: table}
        allowed_collisions = dict(scene.allowed_collisions)
        for joint in robot.model.tree.joints:
            link = robot.model.links[joint.child]
            if not (link.collisions or link.visuals):
                objects[MARKER_NAME_PREFIX + joint.child] = _create_marker(joint.child)
                allowed_collisions[MARKER_NAME_PREFIX + joint.child] = [WHOLE_ROBOT_NAME]
        for link_name in find_payload_links(robot):
            objects[PAYLOAD_NAME_PREFIX + link_name] = _create_marker(link_name)
            allowed_collisions[PAYLOAD_NAME_PREFIX + link_name] = self._list_wrist_parts(link_name)
        return Scene(robot.model, robot.home, objects, allowed_collisions)

    def _list_wrist_parts(self, link_name: str) -> list[str]:
        """Return the links and tools that the last `wrist_joint_count` joints to a link move."""
        scene = self._robot.scene
        parent_indices = [0, *self._robot.model.tree.parent_indices]
        body_index = scene.find_attachment(link_name).body_index
        for _ in range(self._config.wrist_joint_count - 1):
            body_index = parent_indices[body_index] or body_index
        wrist_indices = {body_index}
        for child_index, parent_index in enumerate(parent_indices):  # a parent precedes its child
            if parent_index in wrist_indices:
                wrist_indices.add(child_index)
        return [
            name
            for name in scene.expand_name(WHOLE_ROBOT_NAME)
            if scene.find_attachment(name).body_index in wrist_indices
        ]

    def _select_clearance(self, pair: NamePair) -> float:
        config = self._config
        selection = self._scene.collision_checker.selection
        if any(name.startswith(PAYLOAD_NAME_PREFIX) for name in pair):
            return config.payload_clearance_fraction * self._reach
        clearance = config.link_clearance_fraction * self._reach
        if pair in selection.obstacle_pairs:
            return clearance + self._robot.scene.min_clearance
        home_distance = selection.home_separations[pair].distance
        return min(clearance, config.self_clearance_factor * home_distance)


def _create_marker(link_name: str) -> SceneObject:
    return load_scene_object(ObjectSettings(sphere=MARKER_RADIUS_M, link=link_name))
