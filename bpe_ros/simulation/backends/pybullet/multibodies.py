"""Copies of a robot as PyBullet multibodies, built from its kinematic tree."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.transform import Rotation

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.kernels.external_drives import JointForces
from bpe_ros.robot.dynamics import get_inertia_tensor
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.robot.tree import JointCoupling
from bpe_ros.simulation.backends.pybullet.config import PyBulletConfig
from bpe_ros.simulation.pybullet_client import PyBulletClient, pybullet

BASE_LINK_INDEX = -1
NO_SHAPE_ID = -1
MAX_BODY_COUNT = 120  # PyBullet ignores the torques on any further bodies
UNBOUNDED = 1e9  # a finite value for a force or speed that has no limit
MIN_GEAR_RATIO = 1e-9  # replaces a ratio of 0, because PyBullet takes the reciprocal
MIN_INERTIA_MAGNITUDE = 1e-300  # prevents a division by zero for a massless body
INERTIA_DECIMAL_COUNT = 12
Z_AXIS = (0, 0, 1)
ORIGIN = (0, 0, 0)


@dataclass(frozen=True, eq=False)
class PrincipalInertials:
    """The mass properties of each body of each copy of the robot.

    Attributes:
        inertial: (copies, bodies, 10) the mass, the center of mass and the inertia tensor.
        axes: (copies, bodies, 3, 3) the principal axes of inertia, as columns.
    """

    inertial: Array
    axes: Array

    @classmethod
    def from_inertials(cls, inertial: Array) -> Self:
        """Find right-handed axes for (copies, bodies, 10) inertials."""
        tensors = get_inertia_tensor(inertial)
        # Normalized and rounded, so that a factor on the mass does not change the axes.
        magnitudes = abs(tensors).max(axis=(2, 3), keepdims=True) + MIN_INERTIA_MAGNITUDE
        axes = np.linalg.eigh((tensors / magnitudes).round(INERTIA_DECIMAL_COUNT)).eigenvectors
        axes[..., 2] *= np.linalg.det(axes)[..., None]
        return cls(inertial=inertial, axes=axes)

    @property
    def centers(self) -> Array:
        """(copies, bodies, 3) centers of mass."""
        return self.inertial[..., 1:4]

    def select_copies(self, index: slice) -> Self:
        return type(self)(inertial=self.inertial[index], axes=self.axes[index])

    def compute_principal_moments(self) -> Array:
        """Return the (copies, bodies, 3) moments of inertia about the axes."""
        tensors = get_inertia_tensor(self.inertial)
        return np.einsum("...ij,...ik,...kj->...j", self.axes, tensors, self.axes)


@dataclass(frozen=True, eq=False)
class JointStates:
    """The (copies * joints,) joint states and velocity motor forces after a physics step."""

    position: Array
    velocity: Array
    motor_force: Array


@dataclass(frozen=True, eq=False)
class _Multibody:
    """One PyBullet body, whose base may carry several copies of the robot.

    Attributes:
        link_indices: the link of each independent joint of its copies.
        joint_range: the slice of those joints in a (copies * joints,) array.
    """

    body_id: int
    link_indices: list[int]
    joint_range: slice


class RobotMultibodies:
    """Copies of a robot in one client. Small robots share a base, which is three times faster."""

    def __init__(
        self,
        client: PyBulletClient,
        robot: RobotSpec,
        inertials: PrincipalInertials,
        config: PyBulletConfig,
        *,
        has_motors: bool,
        contact_arguments: Mapping[str, Any] | None = None,
    ) -> None:
        """Create one copy for each row of `inertials`, which fixes its centers of mass and axes.

        Args:
            has_motors: whether the forces of `step` will have velocity motors.
            contact_arguments: extra arguments of `createMultiBody`, or None to disable collisions.
        """
        self._client = client
        self._robot = robot
        self._tree = robot.model.tree
        self._config = config
        if len(self._tree.joints) > MAX_BODY_COUNT:
            raise BpeError(
                f"PyBullet supports at most {MAX_BODY_COUNT} joints, not {len(self._tree.joints)}; "
                "use backend:=fast"
            )
        client.setGravity(0, 0, -robot.gravity)
        client.setTimeStep(robot.control_period / robot.substep_count)
        # A solver that stops once all copies have converged would make each depend on the others.
        client.setPhysicsEngineParameter(solverResidualThreshold=0)
        self._mass_properties: Array = np.empty(0)
        self._links: list[tuple[int, int]] = []  # the body ID and link index of each copy's bodies
        self._multibodies: list[_Multibody] = []
        joint_count = robot.joint_count
        # The solver's order, and so its rounding, depends on all the constraints of a base.
        has_constraints = has_motors or len(self._tree.joints) > joint_count
        copies_per_base = 1 if has_constraints else max(1, config.joints_per_base // joint_count)
        for start in range(0, len(inertials.inertial), copies_per_base):
            base_inertials = inertials.select_copies(slice(start, start + copies_per_base))
            body_id = self._create_multibody(base_inertials, contact_arguments)
            link_indices = self._configure_joints(body_id, len(base_inertials.inertial))
            joint_range = slice(start * joint_count, start * joint_count + len(link_indices))
            self._multibodies.append(_Multibody(body_id, link_indices, joint_range))

    @property
    def body_ids(self) -> list[int]:
        return [multibody.body_id for multibody in self._multibodies]

    def reset(self, position: Array, velocity: Array, inertials: PrincipalInertials) -> None:
        """Set the (copies, joints) states, and the masses and moments of inertia."""
        masses = inertials.inertial[..., :1]
        moments = inertials.compute_principal_moments()
        mass_properties = np.concatenate([masses, moments], axis=-1).reshape(-1, 4)
        if not np.array_equal(mass_properties, self._mass_properties):
            self._mass_properties = mass_properties
            for link, (mass, *diagonal) in zip(self._links, mass_properties.tolist(), strict=True):
                self._client.changeDynamics(*link, mass=mass, localInertiaDiagonal=diagonal)
        topology = self._tree.topology
        body_position = topology.ratio * position[:, topology.joint_index] + topology.offset
        body_velocity = topology.ratio * velocity[:, topology.joint_index]
        for link, q, v in zip(self._links, body_position.flat, body_velocity.flat, strict=True):
            self._client.resetJointState(*link, q, v)

    def step(self, forces: JointForces) -> JointStates:
        """Apply (copies * joints,) `forces` for one physics step of the client's whole world."""
        client = self._client
        motors = forces.motors
        joint_forces = forces.force.tolist()
        for multibody in self._multibodies:
            if motors is not None:
                client.setJointMotorControlArray(
                    multibody.body_id,
                    multibody.link_indices,
                    pybullet.VELOCITY_CONTROL,
                    targetVelocities=motors.target_velocity[multibody.joint_range].tolist(),
                    forces=motors.max_force[multibody.joint_range].tolist(),
                )
            client.setJointMotorControlArray(
                multibody.body_id,
                multibody.link_indices,
                pybullet.TORQUE_CONTROL,
                forces=joint_forces[multibody.joint_range],
            )
        client.stepSimulation()
        states: list[Any] = []
        for multibody in self._multibodies:
            states += client.getJointStates(multibody.body_id, multibody.link_indices)
        position, velocity, _, motor_force = zip(*states, strict=True)
        return JointStates(
            position=np.fromiter(position, float, len(states)),
            velocity=np.fromiter(velocity, float, len(states)),
            motor_force=np.fromiter(motor_force, float, len(states)),
        )

    def _create_multibody(
        self, inertials: PrincipalInertials, contact_arguments: Mapping[str, Any] | None
    ) -> int:
        tree = self._tree
        copy_count = len(inertials.inertial)
        link_count = copy_count * len(tree.joints)
        mounts = np.tile(tree.mount_transforms, (copy_count, 1, 1))
        joint_types = [
            pybullet.JOINT_PRISMATIC if joint.is_prismatic else pybullet.JOINT_REVOLUTE
            for joint in tree.joints
        ]
        parent_indices = [
            parent_index + first_link if parent_index else 0
            for first_link in range(0, link_count, len(tree.joints))
            for parent_index in tree.parent_indices
        ]
        inertial_rotations = Rotation.from_matrix(inertials.axes.reshape(-1, 3, 3))
        arguments: dict[str, Any] = {
            "basePosition": ORIGIN,
            "linkCollisionShapeIndices": [NO_SHAPE_ID] * link_count,
            **(contact_arguments or {}),
        }
        body_id = self._client.createMultiBody(
            **arguments,
            linkMasses=[1] * link_count,  # `reset` sets the masses
            linkVisualShapeIndices=[NO_SHAPE_ID] * link_count,
            linkPositions=mounts[:, :3, 3].tolist(),
            linkOrientations=Rotation.from_matrix(mounts[:, :3, :3]).as_quat().tolist(),
            linkInertialFramePositions=inertials.centers.reshape(-1, 3).tolist(),
            linkInertialFrameOrientations=inertial_rotations.as_quat().tolist(),
            linkParentIndices=parent_indices,
            linkJointTypes=joint_types * copy_count,
            linkJointAxis=[Z_AXIS] * link_count,
        )
        self._links += [(body_id, link_index) for link_index in range(link_count)]
        self._client.changeDynamics(
            body_id,
            BASE_LINK_INDEX,
            linearDamping=0,
            angularDamping=0,
            maxJointVelocity=min(self._robot.max_simulated_speed, UNBOUNDED),
        )
        if contact_arguments is None:
            for link_index in range(BASE_LINK_INDEX, link_count):
                self._client.setCollisionFilterGroupMask(body_id, link_index, 0, 0)
        return int(body_id)

    def _configure_joints(self, body_id: int, copy_count: int) -> list[int]:
        """Add end stops and mimic constraints, and return the links of the independent joints."""
        body_count = len(self._tree.joints)
        link_count = copy_count * body_count
        self._client.setJointMotorControlArray(  # disables the default motors
            body_id, list(range(link_count)), pybullet.VELOCITY_CONTROL, forces=[0] * link_count
        )
        body_joint_names = [joint.name for joint in self._tree.joints]
        independent_links = [body_joint_names.index(name) for name in self._robot.joint_names]
        mimic_links = set(range(body_count)) - set(independent_links)
        end_stops = self._robot.model.end_stops
        link_indices = []
        for first_link in range(0, link_count, body_count):
            for link, (lower, upper) in zip(independent_links, end_stops, strict=True):
                link_indices.append(first_link + link)
                if np.isfinite(lower):
                    self._client.changeDynamics(
                        body_id, first_link + link, jointLowerLimit=lower, jointUpperLimit=upper
                    )
            for link in mimic_links:
                coupling = self._tree.couplings[link]
                leader_link = first_link + independent_links[coupling.index]
                self._add_gear_constraint(body_id, leader_link, first_link + link, coupling)
        return link_indices

    def _add_gear_constraint(
        self, body_id: int, leader_link: int, mimic_link: int, coupling: JointCoupling
    ) -> None:
        constraint_id = self._client.createConstraint(
            body_id, leader_link, body_id, mimic_link, pybullet.JOINT_GEAR, Z_AXIS, ORIGIN, ORIGIN
        )
        ratio = coupling.ratio or MIN_GEAR_RATIO
        self._client.changeConstraint(
            constraint_id,
            gearRatio=-1 / ratio,
            relativePositionTarget=-coupling.offset / ratio,
            erp=self._config.gear_error_reduction,
            maxForce=UNBOUNDED,
        )
