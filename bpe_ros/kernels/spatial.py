"""Vector and spatial algebra for compiled code, on tuples of `Lanes` or of floats.

A rotation is its three columns, concatenated. A spatial motion or force has its angular part first,
and is expressed at the world's origin. A spatial inertia is the mass, the first moment of mass, and
the xx, yy, zz, xy, xz and yz entries of the inertia tensor. `+` concatenates tuples.
"""

from typing import Any

from bpe_ros.kernels.compilation import compile_inline
from bpe_ros.kernels.lanes import Lanes

Vector = Any


@compile_inline
def add_vectors(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@compile_inline
def scale_vector(a: Vector, factor: Lanes) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@compile_inline
def dot(a: Vector, b: Vector) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compile_inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compile_inline
def apply_matrix(matrix: Vector, a: Vector) -> Vector:
    """Return the product of a column-major 3x3 matrix and a vector."""
    return (
        matrix[0] * a[0] + matrix[3] * a[1] + matrix[6] * a[2],
        matrix[1] * a[0] + matrix[4] * a[1] + matrix[7] * a[2],
        matrix[2] * a[0] + matrix[5] * a[1] + matrix[8] * a[2],
    )


@compile_inline
def add_spatial(a: Vector, b: Vector) -> Vector:
    return add_vectors(a[:3], b[:3]) + add_vectors(a[3:], b[3:])


@compile_inline
def scale_spatial(a: Vector, factor: Lanes) -> Vector:
    return scale_vector(a[:3], factor) + scale_vector(a[3:], factor)


@compile_inline
def dot_spatial(motion: Vector, force: Vector) -> Lanes:
    return dot(motion[:3], force[:3]) + dot(motion[3:], force[3:])


@compile_inline
def cross_motion(velocity: Vector, motion: Vector) -> Vector:
    angular = cross(velocity[:3], motion[:3])
    linear = add_vectors(cross(velocity[:3], motion[3:]), cross(velocity[3:], motion[:3]))
    return angular + linear


@compile_inline
def cross_force(velocity: Vector, force: Vector) -> Vector:
    angular = add_vectors(cross(velocity[:3], force[:3]), cross(velocity[3:], force[3:]))
    linear = cross(velocity[:3], force[3:])
    return angular + linear


@compile_inline
def expand_tensor(tensor: Vector) -> Vector:
    """Return the nine entries of a symmetric matrix."""
    xx, yy, zz, xy, xz, yz = tensor
    return xx, xy, xz, xy, yy, yz, xz, yz, zz


@compile_inline
def add_inertias(a: Vector, b: Vector) -> Vector:
    """Return the sum of two ten-element spatial inertias, from two overlapping six-element sums."""
    return add_spatial(a[:6], b[:6]) + add_spatial(a[4:], b[4:])[2:]


@compile_inline
def apply_inertia(inertia: Vector, motion: Vector) -> Vector:
    """Return the product of a spatial inertia and a spatial motion."""
    first_moment = inertia[1:4]
    rotation = motion[:3]
    translation = motion[3:]
    tensor = expand_tensor(inertia[4:])
    angular = add_vectors(apply_matrix(tensor, rotation), cross(first_moment, translation))
    linear = add_vectors(scale_vector(translation, inertia[0]), cross(rotation, first_moment))
    return angular + linear


@compile_inline
def transform_inertial(inertial: Vector, rotation: Vector, origin: Vector) -> Vector:
    """Return the spatial inertia of a body whose frame has the given pose.

    `inertial` is the mass, the center of mass and the tensor about it, in the body's frame.
    """
    mass = inertial[0]
    tensor = expand_tensor(inertial[4:])
    row_x = rotation[0], rotation[3], rotation[6]
    row_y = rotation[1], rotation[4], rotation[7]
    row_z = rotation[2], rotation[5], rotation[8]
    tensor_x = apply_matrix(tensor, row_x)
    tensor_y = apply_matrix(tensor, row_y)
    tensor_z = apply_matrix(tensor, row_z)
    center = add_vectors(origin, apply_matrix(rotation, inertial[1:4]))
    moment = scale_vector(center, mass)
    return (
        mass,
        moment[0],
        moment[1],
        moment[2],
        dot(row_x, tensor_x) + moment[1] * center[1] + moment[2] * center[2],
        dot(row_y, tensor_y) + moment[0] * center[0] + moment[2] * center[2],
        dot(row_z, tensor_z) + moment[0] * center[0] + moment[1] * center[1],
        dot(row_x, tensor_y) - moment[0] * center[1],
        dot(row_x, tensor_z) - moment[0] * center[2],
        dot(row_y, tensor_z) - moment[1] * center[2],
    )
