"""Inverse dynamics as a linear function of a robot's inertial and friction parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array, Indices, Mask
from bpe_ros.identification.regression.body_motion import BodyMotion, compute_body_motions
from bpe_ros.robot.dynamics import TENSOR_COLUMNS, TENSOR_ROWS, DynamicsParameters
from bpe_ros.robot.tree import KinematicTree

BODY_PARAMETER_COUNT = 10
FINITE_DIFFERENCE_STEP = 1e-6  # in standard deviations of a prior
COULOMB_VELOCITY_RAD_S = 1e-3  # the speed below which Coulomb friction tends to zero


@dataclass(frozen=True, eq=False)
class WindowStates:
    """The joint states at which the regressor is evaluated.

    Attributes:
        derivatives: (3, windows, samples, joints) the position's derivatives of order 0, 1 and 2.
    """

    derivatives: Array

    @property
    def position(self) -> Array:
        return self.derivatives[0]

    @property
    def velocity(self) -> Array:
        return self.derivatives[1]

    @property
    def acceleration(self) -> Array:
        return self.derivatives[2]

    def select_windows(self, is_selected: Mask) -> Self:
        """Return the windows that the (windows,) mask selects."""
        return type(self)(self.derivatives[:, is_selected])

    def reorder_joints(self, joint_order: Indices) -> Self:
        """Return the states with the joints permuted by the (joints,) indices `joint_order`."""
        return type(self)(self.derivatives[..., joint_order])

    def scale_joints(self, factors: Array) -> Self:
        """Return the states with each joint's coordinate multiplied by the (joints,) `factors`."""
        return type(self)(self.derivatives * factors)

    def shift_position(self, joint_index: int, offset: float) -> Self:
        """Return the states with `offset` added to the position of one joint."""
        shifted_states = type(self)(self.derivatives.copy())
        shifted_states.position[..., joint_index] += offset
        return shifted_states

    def to_static_states(self) -> Self:
        """Return one sample for each window, at rest at the window's initial position."""
        static_states = type(self)(self.derivatives[:, :, :1].copy())
        static_states.velocity[:] = 0
        static_states.acceleration[:] = 0
        return static_states


def compute_standard_parameters(inertial: Array) -> Array:
    """Return each body's mass, first moment and inertia about its origin, for (..., 10) bodies."""
    mass = inertial[..., :1]
    center = inertial[..., 1:4]
    tensor_about_origin = inertial[..., 4:] + mass * _compute_point_inertia(center)
    return np.concatenate([mass, mass * center, tensor_about_origin], axis=-1)


def add_inertials(inertial: Array, added_inertial: Array) -> Array:
    """Return the sums of two (..., 10) arrays of inertials in the same frames."""
    mass = added_inertial[..., :1]
    body_mass = inertial[..., :1]
    center = inertial[..., 1:4]
    total_mass = body_mass + mass
    mass_fraction = mass / np.maximum(total_mass, 1e-12)
    offset = added_inertial[..., 1:4] - center
    parallel_axis_term = body_mass * mass_fraction * _compute_point_inertia(offset)
    tensor = inertial[..., 4:] + added_inertial[..., 4:] + parallel_axis_term
    return np.concatenate([total_mass, center + mass_fraction * offset, tensor], axis=-1)


def compute_parameter_vector(dynamics: DynamicsParameters) -> Array:
    """Return the (..., parameters) vector by which the regressor is multiplied."""
    body_parameters = compute_standard_parameters(dynamics.inertial)
    body_parameters = body_parameters.reshape(*body_parameters.shape[:-2], -1)
    blocks = [body_parameters, dynamics.damping, dynamics.friction, dynamics.armature]
    return np.concatenate(blocks, axis=-1)


def compute_parameter_order(body_order: Sequence[int], joint_order: Sequence[int]) -> Indices:
    """Return the permutation of the parameter vector for `DynamicsParameters.reorder_indices`."""
    body_starts = BODY_PARAMETER_COUNT * np.array(body_order)
    field_starts = BODY_PARAMETER_COUNT * len(body_order) + len(joint_order) * np.arange(3)
    body_indices = np.add.outer(body_starts, np.arange(BODY_PARAMETER_COUNT))
    return np.append(body_indices, np.add.outer(field_starts, joint_order))


def select_friction_parameters(regressor: Array) -> Indices:
    """Return the (2 * joints,) indices of each joint's damping, and then of each one's friction."""
    joint_count, parameter_count = regressor.shape[-2:]
    return parameter_count - 3 * joint_count + np.arange(2 * joint_count)


def compute_jacobian(function: Callable[[Array], Array], parameters: Array) -> Array:
    """Return the (values, n) forward differences of a function from (..., n) to (..., values)."""
    # Row 0 is unperturbed, and row i + 1 perturbs parameter i.
    offsets = FINITE_DIFFERENCE_STEP * np.eye(len(parameters) + 1, len(parameters), -1)
    values = function(parameters + offsets)
    return (values[1:] - values[0]).T / FINITE_DIFFERENCE_STEP


def compute_parameter_jacobian(
    compute_dynamics: Callable[[Array], DynamicsParameters], parameters: Array
) -> Array:
    """Return the derivative of the parameter vector by the (n,) `parameters` of a prior."""
    return compute_jacobian(lambda x: compute_parameter_vector(compute_dynamics(x)), parameters)


def compute_friction_direction(velocity: Array) -> Array:
    """Return the sign of `velocity`, smoothed so that noise on a joint at rest does not flip it."""
    return np.tanh(velocity / COULOMB_VELOCITY_RAD_S)


def compute_regressor(
    tree: KinematicTree, gravity: float, states: WindowStates, sample_weights: Array
) -> Array:
    """Return the (windows, joints, parameters) matrix that gives each window's mean effort.

    Args:
        gravity: the gravitational acceleration, in m/s².
        sample_weights: (samples,) the weights of the mean over a window.
    """
    motions = compute_body_motions(
        tree, gravity, states.position, states.velocity, states.acceleration
    )
    blocks = [
        np.tensordot(sample_weights, _compute_body_regressor(motion), (0, 1)) for motion in motions
    ]
    direction = compute_friction_direction(states.velocity)
    for signal in (states.velocity, direction, states.acceleration):  # damping, friction, armature
        blocks.append((sample_weights @ signal)[..., None] * np.eye(len(tree.joint_names)))
    return np.concatenate(blocks, axis=-1)


def _compute_body_regressor(motion: BodyMotion) -> Array:
    """Return the (..., joints, 10) efforts for each standard parameter of one body.

    These are the Newton-Euler equations about the body's origin, projected on its Jacobian.
    """
    angular_velocity = motion.angular_velocity[..., None, :]
    angular_acceleration = motion.angular_acceleration[..., None, :]
    acceleration = motion.compute_origin_acceleration()[..., None, :]
    angular_jacobian = motion.angular_jacobian
    linear_jacobian = motion.linear_jacobian

    mass_column = (linear_jacobian * acceleration).sum(axis=-1, keepdims=True)
    moment_columns = (
        np.cross(linear_jacobian, angular_acceleration)
        + np.cross(np.cross(linear_jacobian, angular_velocity), angular_velocity)
        + np.cross(acceleration, angular_jacobian)
    )
    tensor_columns = _expand_bilinear_form(angular_jacobian, angular_acceleration)
    gyroscopic_axes = np.cross(angular_jacobian, angular_velocity)
    tensor_columns += _expand_bilinear_form(gyroscopic_axes, angular_velocity)
    return np.concatenate([mass_column, moment_columns, tensor_columns], axis=-1)


def _expand_bilinear_form(left: Array, right: Array) -> Array:
    """Return the (..., 6) factors on a symmetric tensor's components in `left @ tensor @ right`."""
    products = left[..., TENSOR_ROWS] * right[..., TENSOR_COLUMNS]
    transposed_products = left[..., TENSOR_COLUMNS] * right[..., TENSOR_ROWS]
    return products + np.not_equal(TENSOR_ROWS, TENSOR_COLUMNS) * transposed_products


def _compute_point_inertia(point: Array) -> Array:
    """Return the (..., 6) inertia about the origin of a unit mass at each (..., 3) point."""
    squared_norm = (point**2).sum(axis=-1, keepdims=True)
    identity = np.eye(3)[TENSOR_ROWS, TENSOR_COLUMNS]
    return squared_norm * identity - point[..., TENSOR_ROWS] * point[..., TENSOR_COLUMNS]
