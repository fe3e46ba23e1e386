"""The inverse dynamics of a robot, and the quantities that follow from them."""

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.tree import KinematicTree

FINITE_DIFFERENCE_STEP_RAD = 1e-4
MIN_JOINT_INERTIA_KG_M2 = 1e-13
MIN_NORMALIZED_EIGENVALUE = 1e-9  # a mass matrix with a lower eigenvalue is singular


class RigidBodyDynamics:
    """The dynamics of one robot. Arrays are (..., joints), and efforts are in N m or N.

    Args:
        parameters: the dynamics parameters, without a batch axis.
        gravity: the gravitational acceleration in m/s², along the negative z axis of the root link.
    """

    def __init__(self, tree: KinematicTree, parameters: DynamicsParameters, gravity: float) -> None:
        from bpe_ros.kernels.inverse_dynamics import InverseDynamics

        self.joint_names = tree.joint_names
        self.parameters = parameters
        self._kernel = InverseDynamics(tree.topology, parameters.inertial, gravity)
        # Compile now, so that no compilation delays a control loop.
        self.compute_gravity_torque(np.zeros(len(self.joint_names)))

    def compute_inverse_dynamics(
        self, position: Array, velocity: Array, acceleration: Array
    ) -> Array:
        """Return the efforts of a motion, including friction and armature. Arguments broadcast."""
        body_efforts = self._kernel.compute_efforts(position, velocity, acceleration)
        armature_efforts = self.parameters.armature * acceleration
        return body_efforts + armature_efforts + self.compute_friction_torque(velocity)

    def compute_friction_torque(self, velocity: Array) -> Array:
        """Return the efforts that overcome viscous and Coulomb friction."""
        return self.parameters.damping * velocity + self.parameters.friction * np.sign(velocity)

    def compute_gravity_torque(self, position: Array) -> Array:
        """Return the efforts that hold `position` against gravity."""
        return self.compute_inverse_dynamics(position, 0 * position, 0 * position)

    def compute_mass_matrix(self, position: Array) -> Array:
        """Return the (..., joints, joints) mass matrix."""
        position = position[..., None, :]
        unit_accelerations = np.eye(len(self.joint_names))
        efforts = self.compute_inverse_dynamics(position, 0 * position, unit_accelerations)
        return efforts - self.compute_gravity_torque(position)

    def compute_gravity_stiffness(self, position: Array) -> Array:
        """Return the (joints, joints) derivative of the gravity torque at a (joints,) `position`.

        The stiffness is positive where gravity is a restoring force.
        """
        steps = FINITE_DIFFERENCE_STEP_RAD * np.eye(len(self.joint_names))
        forward_torque = self.compute_gravity_torque(position + steps)
        backward_torque = self.compute_gravity_torque(position - steps)
        return (forward_torque - backward_torque) / (2 * FINITE_DIFFERENCE_STEP_RAD)

    def compute_effective_inertia(self, position: Array) -> Array:
        """Return each joint's inertia at a (joints,) `position`, with the other joints unactuated.

        Raises:
            BpeError: if the mass matrix is singular.
        """
        mass_matrix = self.compute_mass_matrix(position)
        diagonal = mass_matrix.diagonal()
        for name, inertia in zip(self.joint_names, diagonal, strict=True):
            if not inertia > MIN_JOINT_INERTIA_KG_M2:
                raise BpeError(f"the URDF gives the links that {name} moves no mass or inertia")
        normalized_matrix = mass_matrix / np.sqrt(np.outer(diagonal, diagonal))
        eigenvalues, eigenvectors = np.linalg.eigh(normalized_matrix)
        if eigenvalues[0] < MIN_NORMALIZED_EIGENVALUE:
            name = self.joint_names[abs(eigenvectors[:, 0]).argmax()]
            raise BpeError(
                f"the URDF lets {name} move with no inertia: add an <inertial> to its link"
            )
        return 1 / np.linalg.inv(mass_matrix).diagonal()
