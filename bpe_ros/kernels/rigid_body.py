"""Compiled rigid-body dynamics of a `TreeTopology`, after Featherstone, in the world's frame."""

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.compilation import compile_subroutine
from bpe_ros.kernels.elementary import compute_cos_sin
from bpe_ros.kernels.lane_arrays import Records, allocate_records, create_record_dtype
from bpe_ros.kernels.lanes import broadcast
from bpe_ros.kernels.model import TreeTopology
from bpe_ros.kernels.spatial import (
    add_inertias,
    add_spatial,
    add_vectors,
    apply_inertia,
    apply_matrix,
    cross,
    cross_force,
    cross_motion,
    dot_spatial,
    scale_spatial,
    scale_vector,
    transform_inertial,
)
from bpe_ros.kernels.tables import Table

BODY_RECORD = create_record_dtype(
    integers=["parent_index", "joint_index", "is_prismatic"],
    scalars=["ratio", "offset"],
    vectors={
        "mount_rotation": 9,
        "mount_origin": 3,
        "inertial": 10,
        "nominal_inertial": 10,  # in the tracking controller's model
        "rotation": 9,
        "origin": 3,
        "axis": 6,
        "velocity": 6,
        "acceleration": 6,
        "composite_inertia": 10,  # of the body and its descendants
        "force": 6,
    },
)
JOINT_STATE_RECORD = create_record_dtype(scalars=["position", "velocity", "acceleration", "effort"])


def create_body_records(
    topology: TreeTopology, nominal_inertial: Array, gravity: float, block_count: int
) -> Records:
    """Return (blocks, 1 + bodies) records, the first of which is the base."""
    bodies = allocate_records((block_count, 1 + len(topology.parent_index)), BODY_RECORD)
    values_by_field = {
        "parent_index": topology.parent_index,
        "joint_index": topology.joint_index,
        "is_prismatic": topology.is_prismatic,
        "ratio": topology.ratio,
        "offset": topology.offset,
        "mount_rotation": topology.mount[:, :3, :3].swapaxes(1, 2).reshape(-1, 9),
        "mount_origin": topology.mount[:, :3, 3],
        "nominal_inertial": nominal_inertial,
    }
    for name, values in values_by_field.items():
        bodies[name][:, 1:] = np.asarray(values)[..., None]
    bodies["rotation"][:, 0] = np.eye(3).reshape(9, 1)
    # Gravity is modeled as an upward acceleration of the base. Component 5 is the linear z axis.
    bodies["acceleration"][:, 0, 5] = gravity
    return bodies


@compile_subroutine
def update_kinematics(bodies: Table, body_count: int, states: Table) -> None:
    """Set each body's `rotation`, `origin`, `axis` and `velocity`."""
    zero = broadcast(0.0)
    for index in range(1, body_count):
        body = bodies[index]
        parent = bodies[body.parent_index]
        state = states[body.joint_index]
        mount_rotation = body.mount_rotation
        x = apply_matrix(parent.rotation, mount_rotation[:3])
        y = apply_matrix(parent.rotation, mount_rotation[3:6])
        z = cross(x, y)
        origin = add_vectors(parent.origin, apply_matrix(parent.rotation, body.mount_origin))
        displacement = body.ratio * state.position + body.offset
        if body.is_prismatic:
            origin = add_vectors(origin, scale_vector(z, displacement))
            axis = zero, zero, zero, z[0], z[1], z[2]
        else:
            cosine, sine = compute_cos_sin(displacement)
            rotated_x = add_vectors(scale_vector(x, cosine), scale_vector(y, sine))
            y = add_vectors(scale_vector(y, cosine), scale_vector(x, -sine))
            x = rotated_x
            axis = z + cross(origin, z)
        axis = scale_spatial(axis, body.ratio)
        body.rotation = x + y + z
        body.origin = origin
        body.axis = axis
        body.velocity = add_spatial(parent.velocity, scale_spatial(body.axis, state.velocity))


@compile_subroutine
def add_inverse_dynamics(bodies: Table, body_count: int, states: Table, is_nominal: bool) -> None:
    """Add the effort for each state's `acceleration` to its `effort`, by recursive Newton-Euler.

    Call `update_kinematics` first. Pass `is_nominal` as `np.bool_`, because numba compiles a
    separate version for each literal.
    """
    for index in range(1, body_count):
        body = bodies[index]
        state = states[body.joint_index]
        velocity = body.velocity
        relative_acceleration = scale_spatial(cross_motion(velocity, body.axis), state.velocity)
        relative_acceleration = add_spatial(
            relative_acceleration, scale_spatial(body.axis, state.acceleration)
        )
        body.acceleration = add_spatial(
            bodies[body.parent_index].acceleration, relative_acceleration
        )
        inertial = body.nominal_inertial if is_nominal else body.inertial
        inertia = transform_inertial(inertial, body.rotation, body.origin)
        gyroscopic_force = cross_force(velocity, apply_inertia(inertia, velocity))
        body.composite_inertia = inertia
        body.force = add_spatial(apply_inertia(inertia, body.acceleration), gyroscopic_force)
    for index in range(body_count - 1, 0, -1):
        body = bodies[index]
        states[body.joint_index].effort += dot_spatial(body.axis, body.force)
        if body.parent_index:  # the parent is not the base
            parent = bodies[body.parent_index]
            parent_inertia = parent.composite_inertia
            body_inertia = body.composite_inertia
            parent.force = add_spatial(parent.force, body.force)
            parent.composite_inertia = add_inertias(parent_inertia, body_inertia)


@compile_subroutine
def compute_mass_matrix(bodies: Table, body_count: int, matrix: Table, size: int) -> None:
    """Fill the lower triangle of the row-major `matrix`. Call `add_inverse_dynamics` first."""
    for row in range(size):
        for column in range(row + 1):
            matrix[row * size + column].value = broadcast(0.0)
    for index in range(1, body_count):
        joint_index = bodies[index].joint_index
        ancestor_index = index
        force = apply_inertia(bodies[index].composite_inertia, bodies[index].axis)
        while ancestor_index:  # until the base, whose index is 0
            ancestor_joint_index = bodies[ancestor_index].joint_index
            matrix_element = dot_spatial(bodies[ancestor_index].axis, force)
            # Both symmetric entries of two bodies on one joint fall on the diagonal.
            is_coupled = ancestor_joint_index == joint_index and ancestor_index != index
            multiplicity = 2.0 if is_coupled else 1.0
            row = max(joint_index, ancestor_joint_index)
            column = min(joint_index, ancestor_joint_index)
            matrix[row * size + column].value += multiplicity * matrix_element
            ancestor_index = bodies[ancestor_index].parent_index


@compile_subroutine
def solve_cholesky(matrix: Table, size: int, diagonal: Table, factor: Table, vector: Table) -> None:
    """Replace `vector` by the solution x of (`matrix` + diag(`diagonal`)) x = `vector`.

    `factor` receives the Cholesky factor, with reciprocals on its diagonal.
    """
    for column in range(size):
        pivot_row = factor[column * size]
        residual = vector[column].value
        pivot = matrix[column * size + column].value + diagonal[column].value
        for k in range(column):
            pivot -= pivot_row[k].value * pivot_row[k].value
            residual -= pivot_row[k].value * vector[k].value
        reciprocal = 1.0 / np.sqrt(pivot)
        pivot_row[column].value = reciprocal
        vector[column].value = residual * reciprocal
        # Two rows at a time, since one sum alone is limited by the latency of its additions.
        for row in range(column + 1, size, 2):
            next_row = min(row + 1, size - 1)
            upper_row = factor[row * size]
            lower_row = factor[next_row * size]
            upper_element = matrix[row * size + column].value
            lower_element = matrix[next_row * size + column].value
            for k in range(column):
                upper_element -= upper_row[k].value * pivot_row[k].value
                lower_element -= lower_row[k].value * pivot_row[k].value
            upper_row[column].value = upper_element * reciprocal
            lower_row[column].value = lower_element * reciprocal
    for row in range(size - 1, -1, -1):
        factor_row = factor[row * size]
        vector[row].value *= factor_row[row].value
        for column in range(row):
            vector[column].value -= factor_row[column].value * vector[row].value
