"""One robot and its objects in a PyBullet world with contact."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.kernels.external_drives import JointForces
from bpe_ros.robot.dynamics import get_inertia_tensor
from bpe_ros.robot.scene_object import SceneObject
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.robot.transforms import transform_to_pose
from bpe_ros.simulation.backends.pybullet.collision_shapes import SceneShapes
from bpe_ros.simulation.backends.pybullet.config import PyBulletConfig
from bpe_ros.simulation.backends.pybullet.multibodies import (
    BASE_LINK_INDEX,
    NO_SHAPE_ID,
    ORIGIN,
    UNBOUNDED,
    Z_AXIS,
    JointStates,
    PrincipalInertials,
    RobotMultibodies,
)
from bpe_ros.simulation.pybullet_client import PyBulletClient, pybullet

IDENTITY_QUATERNION = (0, 0, 0, 1)
WORLD_BODY_ID = -1
STATIC_MASS = 0  # PyBullet does not move a body with this mass

Vector = tuple[float, ...]
PyBulletPose = tuple[Vector, Vector]
"""A position and an (x, y, z, w) quaternion."""


@dataclass(frozen=True)
class _CenterOfMassState:
    """The pose and the velocities of a link's inertial frame, in the world."""

    position: Vector
    orientation: Vector
    linear_velocity: Vector
    angular_velocity: Vector


@dataclass(frozen=True, eq=False)
class _String:
    """A string from a free object to an anchor.

    Attributes:
        mass: the object's mass, in kg.
        length: the unstretched length, in m.
        link_index: the index of the robot link with the anchor, or None for an anchor in the world.
        anchor: (3,) the anchor's position, in the frame of that link or of the world.
    """

    body_id: int
    mass: float
    length: float
    link_index: int | None
    anchor: Array


class ContactWorld:
    """One episode. The robot has no self-contact: a self-collision is a limit violation instead."""

    def __init__(
        self,
        client: PyBulletClient,
        robot: RobotSpec,
        shapes: SceneShapes,
        config: PyBulletConfig,
        *,
        position: Array,
        velocity: Array,
        inertials: PrincipalInertials,
    ) -> None:
        """Replace the contents of `client` by the scene, with the robot in a (joints,) state."""
        self._client = client
        self._scene = robot.scene
        self._tree = robot.model.tree
        self._shapes = shapes
        self._config = config
        self._time_step = robot.control_period / robot.substep_count
        self._link_indices = range(BASE_LINK_INDEX, len(self._tree.joints))
        self._free_body_ids: list[int] = []
        self._hold_constraint_ids: dict[str, int] = {}
        self._strings: list[_String] = []
        scene = robot.scene
        initial_poses = dict(
            zip(scene.free_body_names, scene.compute_initial_poses(position), strict=True)
        )
        client.resetSimulation()
        self._multibodies = self._add_robot(
            robot, inertials, root_pose=initial_poses.get(robot.model.root_link)
        )
        self._robot_id = self._multibodies.body_ids[0]
        self._multibodies.reset(position[None], velocity[None], inertials)  # one copy
        client.setPhysicsEngineParameter(
            numSolverIterations=config.contact_solver_iterations, deterministicOverlappingPairs=1
        )
        for link_index in self._link_indices:
            self._set_neutral_material(self._robot_id, link_index)
        for name, scene_object in scene.objects.items():
            if scene_object.is_free:
                self._add_free_object(name, scene_object, initial_poses[name])
            elif scene_object.is_obstacle:
                self._add_obstacle(name, scene_object)
        self._add_base_meshes()

    def step(self, forces: JointForces) -> JointStates:
        """Apply (joints,) `forces` and the tension of the strings for one physics step."""
        for string in self._strings:
            self._apply_string_tension(string)
        return self._multibodies.step(forces)

    def release_objects(self, names: Collection[str]) -> None:
        """Release each object in `names` that is still held."""
        for name in names:
            if name in self._hold_constraint_ids:
                self._client.removeConstraint(self._hold_constraint_ids.pop(name))

    def get_poses(self) -> list[Vector]:
        """Return each free body's pose, as a position and an (x, y, z, w) quaternion."""
        poses = [self._client.getBasePositionAndOrientation(body) for body in self._free_body_ids]
        if self._scene.is_floating:
            center_pose = self._client.getBasePositionAndOrientation(self._robot_id)
            poses.insert(0, self._compute_link_pose(BASE_LINK_INDEX, center_pose))
        return [position + orientation for position, orientation in poses]

    def _add_robot(
        self, robot: RobotSpec, inertials: PrincipalInertials, root_pose: Array | None
    ) -> RobotMultibodies:
        """Create the robot, with a floating base at the (7,) `root_pose` unless that is None."""
        shape_ids = [shape.create_shape(self._client) for shape in self._shapes.robot_bodies]
        arguments: dict[str, Any] = {
            "baseCollisionShapeIndex": shape_ids[0],
            "linkCollisionShapeIndices": shape_ids[1:],
        }
        base_inertial = self._tree.base_inertial
        base_moments = None
        if root_pose is not None:
            base_mass = base_inertial[0]
            if not base_mass:
                raise BpeError("floating needs a mass for the URDF's root link")
            base_center_of_mass = base_inertial[1:4]
            base_moments, axes = np.linalg.eigh(get_inertia_tensor(base_inertial))
            inertial_frame = np.eye(4)
            inertial_frame[:3, :3] = axes * [1, 1, np.linalg.det(axes)]  # right-handed
            arguments |= {
                "baseMass": base_mass,
                "basePosition": root_pose[:3].tolist(),
                "baseInertialFramePosition": base_center_of_mass.tolist(),
                "baseInertialFrameOrientation": transform_to_pose(inertial_frame)[3:].tolist(),
            }
        multibodies = RobotMultibodies(
            self._client,
            robot,
            inertials,
            self._config,
            has_motors=True,
            contact_arguments=arguments,
        )
        if base_moments is not None:
            self._client.changeDynamics(
                multibodies.body_ids[0], BASE_LINK_INDEX, localInertiaDiagonal=base_moments.tolist()
            )
        return multibodies

    def _add_base_meshes(self) -> None:
        for mesh in self._shapes.base_meshes:
            body_id = self._client.createMultiBody(STATIC_MASS, mesh.create_shape(self._client))
            self._set_neutral_material(body_id, BASE_LINK_INDEX)
            for link_index in self._link_indices:
                self._disable_contact(link_index, body_id)

    def _add_obstacle(self, name: str, obstacle: SceneObject) -> None:
        disabled_body_indices = sorted(
            contact.body_index
            for contact in self._scene.collision_checker.selection.disabled_contacts
            if contact.obstacle_name == name
        )
        pose = transform_to_pose(obstacle.mount_transform)
        for shape in self._shapes.obstacles[name]:
            body_id = self._create_body(obstacle, shape.create_shape(self._client), pose)
            for body_index in disabled_body_indices:
                self._disable_contact(_get_link_index(body_index), body_id)

    def _add_free_object(self, name: str, free_object: SceneObject, pose: Array) -> None:
        shape_id = self._shapes.free_objects[name].create_shape(self._client)
        body_id = self._create_body(free_object, shape_id, pose)
        self._free_body_ids.append(body_id)
        self._client.changeDynamics(
            body_id,
            BASE_LINK_INDEX,
            linearDamping=0,
            angularDamping=0,
            rollingFriction=self._config.rolling_friction_m,
            spinningFriction=self._config.rolling_friction_m,
        )
        settings = free_object.settings
        link_index = None
        anchor = np.array(settings.at)
        if settings.link:
            attachment = self._scene.find_attachment(name)
            link_index = _get_link_index(attachment.body_index)
            anchor = attachment.transform[:3, 3]
        if settings.string:
            string = _String(
                body_id=body_id,
                mass=settings.mass,
                length=settings.string,
                link_index=link_index,
                anchor=anchor,
            )
            self._strings.append(string)
        if settings.release is not None:
            self._hold_constraint_ids[name] = self._hold_object(body_id, pose, link_index)

    def _hold_object(self, body_id: int, pose: Array, link_index: int | None) -> int:
        """Fix an object at `pose` to a link or else to the world, and return the constraint ID."""
        holder = WORLD_BODY_ID, BASE_LINK_INDEX
        position = pose[:3].tolist()
        orientation = pose[3:].tolist()
        if link_index is not None:
            holder = self._robot_id, link_index
            center = self._get_center_of_mass_state(link_index)
            world_to_center = pybullet.invertTransform(center.position, center.orientation)
            position, orientation = pybullet.multiplyTransforms(
                *world_to_center, position, orientation
            )
            self._disable_contact(link_index, body_id)  # as if a gripper opened at the release
        constraint_id = self._client.createConstraint(
            body_id,
            BASE_LINK_INDEX,
            *holder,
            pybullet.JOINT_FIXED,
            jointAxis=Z_AXIS,
            parentFramePosition=ORIGIN,
            childFramePosition=position,
            parentFrameOrientation=IDENTITY_QUATERNION,
            childFrameOrientation=orientation,
        )
        self._client.changeConstraint(constraint_id, maxForce=UNBOUNDED)
        return int(constraint_id)

    def _create_body(self, scene_object: SceneObject, shape_id: int, pose: Array) -> int:
        settings = scene_object.settings
        body_id = self._client.createMultiBody(
            settings.mass, shape_id, NO_SHAPE_ID, pose[:3].tolist(), pose[3:].tolist()
        )
        self._client.changeDynamics(
            body_id, BASE_LINK_INDEX, lateralFriction=settings.friction, restitution=settings.bounce
        )
        return int(body_id)

    def _set_neutral_material(self, body_id: int, link_index: int) -> None:
        """Set friction and restitution to 1, since PyBullet multiplies both bodies' values."""
        self._client.changeDynamics(body_id, link_index, lateralFriction=1, restitution=1)

    def _disable_contact(self, link_index: int, body_id: int) -> None:
        self._client.setCollisionFilterPair(self._robot_id, body_id, link_index, BASE_LINK_INDEX, 0)

    def _apply_string_tension(self, string: _String) -> None:
        """Apply the force of a stiff, damped spring that acts only in tension."""
        client = self._client
        anchor, anchor_velocity = self._compute_anchor_state(string)
        position, _ = client.getBasePositionAndOrientation(string.body_id)
        distance = math.dist(position, anchor)
        extension = distance - string.length
        if not extension > 0:
            return
        direction = (anchor - position) / distance
        frequency = self._config.string_phase_per_step_rad / self._time_step
        velocity, _ = client.getBaseVelocity(string.body_id)
        extension_rate = direction @ (anchor_velocity - velocity)
        force = direction * string.mass * frequency * max(frequency * extension + extension_rate, 0)
        world_frame = pybullet.WORLD_FRAME
        client.applyExternalForce(string.body_id, BASE_LINK_INDEX, force, position, world_frame)
        if string.link_index is not None:
            client.applyExternalForce(
                self._robot_id, string.link_index, -force, anchor, world_frame
            )

    def _compute_anchor_state(self, string: _String) -> tuple[Array, Array]:
        """Return the (3,) position and velocity of a string's anchor, in the world."""
        if string.link_index is None:
            return string.anchor, np.zeros(3)
        center = self._get_center_of_mass_state(string.link_index)
        link_pose = self._compute_link_pose(
            string.link_index, (center.position, center.orientation)
        )
        position, _ = pybullet.multiplyTransforms(*link_pose, string.anchor, IDENTITY_QUATERNION)
        anchor = np.array(position)
        tangential_velocity = np.cross(center.angular_velocity, anchor - center.position)
        return anchor, center.linear_velocity + tangential_velocity

    def _get_center_of_mass_state(self, link_index: int) -> _CenterOfMassState:
        if link_index == BASE_LINK_INDEX:
            position, orientation = self._client.getBasePositionAndOrientation(self._robot_id)
            linear, angular = self._client.getBaseVelocity(self._robot_id)
        else:
            position, orientation, *_, linear, angular = self._client.getLinkState(
                self._robot_id, link_index, computeLinkVelocity=1, computeForwardKinematics=1
            )
        return _CenterOfMassState(
            position=position,
            orientation=orientation,
            linear_velocity=linear,
            angular_velocity=angular,
        )

    def _compute_link_pose(self, link_index: int, center_pose: PyBulletPose) -> PyBulletPose:
        """Return the pose of a link's frame, from the pose of its inertial frame."""
        dynamics_info = self._client.getDynamicsInfo(self._robot_id, link_index)
        local_center_pose = dynamics_info[3:5]  # the inertial frame's position and orientation
        center_to_link = pybullet.invertTransform(*local_center_pose)
        return pybullet.multiplyTransforms(*center_pose, *center_to_link)


def _get_link_index(body_index: int) -> int:
    """Return a body's link index. The base is the tree's body 0 and PyBullet's link -1."""
    return body_index + BASE_LINK_INDEX
