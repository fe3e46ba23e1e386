"""The forward pass of the Newton-Euler algorithm, with each body's Jacobian, for the regressor."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.robot.tree import KinematicTree

Z_AXIS = np.array([0.0, 0.0, 1.0])  # the axis of every joint, in the frame of its body
VELOCITY_ROW = -2
ACCELERATION_ROW = -1


@dataclass(frozen=True, eq=False)
class BodyMotion:
    """Spatial motion vectors of a body, in its own frame and about its origin.

    Attributes:
        angular, linear: (..., joints + 2, 3) the two halves of each vector. The rows are the
            Jacobian's column for each joint, the velocity, and the acceleration minus gravity.
    """

    angular: Array
    linear: Array

    @property
    def angular_jacobian(self) -> Array:
        return self.angular[..., :VELOCITY_ROW, :]

    @property
    def linear_jacobian(self) -> Array:
        return self.linear[..., :VELOCITY_ROW, :]

    @property
    def angular_velocity(self) -> Array:
        return self.angular[..., VELOCITY_ROW, :]

    @property
    def angular_acceleration(self) -> Array:
        return self.angular[..., ACCELERATION_ROW, :]

    def compute_origin_acceleration(self) -> Array:
        """Return the (..., 3) classical acceleration of the origin, minus gravity."""
        velocity_term = np.cross(self.angular_velocity, self.linear[..., VELOCITY_ROW, :])
        return self.linear[..., ACCELERATION_ROW, :] + velocity_term


def compute_body_motions(
    tree: KinematicTree, gravity: float, position: Array, velocity: Array, acceleration: Array
) -> list[BodyMotion]:
    """Return the motion of each body but the base, for (..., joints) states."""
    shape = (*position.shape[:-1], position.shape[-1] + 2, 3)
    base_motion = BodyMotion(angular=np.zeros(shape), linear=np.zeros(shape))
    base_motion.linear[..., ACCELERATION_ROW, :] = gravity * Z_AXIS
    motions = [base_motion]
    for body_index, joint in enumerate(tree.joints):
        coupling = tree.couplings[body_index]
        coordinate = coupling.ratio * position[..., coupling.index] + coupling.offset
        rate = coupling.ratio * velocity[..., coupling.index]
        motion = _transform_motion(
            motions[tree.parent_indices[body_index]],
            tree.mount_transforms[body_index],
            coordinate,
            joint.is_prismatic,
        )
        joint_velocity = rate[..., None] * Z_AXIS
        if joint.is_prismatic:
            moved_half = motion.linear
        else:
            moved_half = motion.angular
            linear_velocity = motion.linear[..., VELOCITY_ROW, :]
            motion.linear[..., ACCELERATION_ROW, :] += np.cross(linear_velocity, joint_velocity)
        moved_half[..., ACCELERATION_ROW, :] += np.cross(motion.angular_velocity, joint_velocity)
        moved_half[..., ACCELERATION_ROW, 2] += coupling.ratio * acceleration[..., coupling.index]
        moved_half[..., VELOCITY_ROW, 2] += rate
        moved_half[..., coupling.index, 2] += coupling.ratio
        motions.append(motion)
    return motions[1:]


def _transform_motion(
    parent: BodyMotion, mount: Array, coordinate: Array, is_prismatic: bool
) -> BodyMotion:
    """Return a copy of `parent` in the frame of a child body, whose joint is at `coordinate`."""
    rotation = mount[:3, :3]
    angular = parent.angular @ rotation
    linear = (parent.linear + np.cross(parent.angular, mount[:3, 3])) @ rotation
    if is_prismatic:
        return BodyMotion(angular, linear + np.cross(angular, coordinate[..., None, None] * Z_AXIS))
    cosine = np.cos(coordinate)[..., None]
    sine = np.sin(coordinate)[..., None]

    def rotate_vectors(vectors: Array) -> Array:
        x, y, z = np.moveaxis(vectors, -1, 0)
        return np.stack([cosine * x + sine * y, cosine * y - sine * x, z], axis=-1)

    return BodyMotion(rotate_vectors(angular), rotate_vectors(linear))
