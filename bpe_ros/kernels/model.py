"""Descriptions of a robot and of its drives, as arrays."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, Self

import numpy as np

from bpe_ros.core.arrays import Array, Indices, Mask


class DriveMode(IntEnum):
    """How a simulated drive interprets its command."""

    EFFORT = 0
    VELOCITY = 1  # a velocity servo within the effort limit
    POSITION = 2  # a first-order position servo within the effort limit
    TRAJECTORY = 3  # computed-torque tracking of a position, a velocity and an acceleration

    @property
    def has_servo(self) -> bool:
        """Whether the drive is a velocity constraint, as opposed to a force."""
        return self in (DriveMode.VELOCITY, DriveMode.POSITION)


@dataclass(frozen=True, eq=False)
class TreeTopology:
    """A tree of rigid bodies on a fixed base. The base is body 0, and has no row in the arrays.

    Each body rotates about or translates along its z axis, by `ratio * position[joint_index] +
    offset`. A mimic joint therefore has the `joint_index` of the joint that it mimics.

    Attributes:
        parent_index: (bodies,) the index of the parent body, which precedes its children.
        joint_index: (bodies,) the index of the independent joint that moves the body.
        ratio, offset: (bodies,) the coefficients of the displacement in the joint's position.
        is_prismatic: (bodies,) whether the body translates.
        mount: (bodies, 4, 4) the pose in the parent's frame at zero displacement.
    """

    parent_index: Indices
    joint_index: Indices
    ratio: Array
    offset: Array
    is_prismatic: Mask
    mount: Array


class DynamicsArrays(Protocol):
    """The dynamics parameters of a robot. For a batch, any array may have an episode axis first."""

    @property
    def inertial(self) -> Array:
        """(bodies, 10) mass, center of mass, and xx, yy, zz, xy, xz, yz inertia about it."""

    @property
    def damping(self) -> Array:
        """(joints,) viscous friction, in N m s/rad or N s/m."""

    @property
    def friction(self) -> Array:
        """(joints,) Coulomb friction, in N m or N."""

    @property
    def armature(self) -> Array:
        """(joints,) reflected inertia of the drive, in kg m^2 or kg."""

    @property
    def gain(self) -> Array:
        """(joints,) ratio of the drive's output to its command."""

    @property
    def lag(self) -> Array:
        """(joints,) time constant of the drive, in seconds."""

    @property
    def delay(self) -> Array:
        """The scalar delay before a command takes effect, in seconds."""


@dataclass(frozen=True, eq=False)
class BatchModel:
    """The robot description and timing that all episodes of a batch share.

    Attributes:
        nominal_dynamics: the model that the trajectory tracking controller uses.
        gravity: the gravitational acceleration along -z, in m/s^2.
        driven_count: the number of driven joints, which precede the passive joints.
        effort_limit: (joints,) the largest effort magnitudes, in N m or N.
        end_stops: (joints, 2) the positions of the lower and upper mechanical stops, in rad or m.
        control_period: the time between commands, in s.
        substep_count: the number of physics steps in a control period.
        max_speed: the speed to which every joint velocity is clipped, in rad/s or m/s.
    """

    topology: TreeTopology
    nominal_dynamics: DynamicsArrays
    gravity: float
    drive_mode: DriveMode
    driven_count: int
    effort_limit: Array
    end_stops: Array
    control_period: float
    substep_count: int
    max_speed: float = math.inf

    @property
    def joint_count(self) -> int:
        return len(self.effort_limit)


@dataclass(frozen=True, eq=False)
class StepSamples:
    """The signals that a batch records at the end of each control period.

    Attributes:
        position, velocity: (episodes, joints, steps) the joint states, in SI units.
        command: (episodes, driven, steps) the sent commands, without a trajectory's derivatives.
        effort: (episodes, driven, steps) the mean effort of each drive over the period.
        poses: (episodes, steps, free bodies, 7) the position and quaternion of each free body, or
            None if the physics engine has no free bodies.
    """

    position: Array
    velocity: Array
    command: Array
    effort: Array
    poses: Array | None = None

    @classmethod
    def allocate(
        cls, episode_count: int, joint_count: int, driven_count: int, step_count: int
    ) -> Self:
        """Return uninitialized samples."""
        position, velocity = np.empty((2, episode_count, joint_count, step_count))
        command, effort = np.empty((2, episode_count, driven_count, step_count))
        return cls(position=position, velocity=velocity, command=command, effort=effort)
