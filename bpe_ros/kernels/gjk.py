"""Compiled distances between two solids, after Gilbert, Johnson and Keerthi.

A solid is a convex node, or a binary tree of convex bounding volumes whose leaves are triangles.
A pose is (4, 3): three axes and an origin. `workspace` holds the pose of each frame, followed by
the vertices of the simplex. Distances are in meters. A distance above the argument `ceiling` is not
computed exactly: the result is then a lower bound that also exceeds `ceiling`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.kernels.compilation import compile_inline, compile_subroutine
from bpe_ros.kernels.spatial import Vector, add_vectors, cross, dot, scale_vector

TOLERANCE_M = 1e-8
MAX_ITERATIONS = 60
# Above the ceiling, iteration stops once the lower bound reaches this fraction of the upper bound.
MIN_BOUND_FRACTION = 0.7
# A node is not split if its distance exceeds the ceiling by this fraction of its bounding radius.
PRUNING_FRACTION = 0.1
STACK_SIZE = 64  # exceeds the summed depths of two trees

NODE_RECORD = np.dtype(
    [
        ("frame_index", np.int64),
        ("points_start", np.int64),  # the node's range in `points`, which is empty for a box
        ("points_end", np.int64),
        ("first_child", np.int64),  # the second child follows it; 0 for a leaf
        ("ball_radius", float),
        ("bounding_radius", float),  # about `center`
        ("disc", float, (3,)),
        ("center", float, (3,)),  # an interior point
        ("half_axes", float, (3, 3)),  # of a box
    ]
)


class GeometryArrays(NamedTuple):
    """The frame records, the node records and the (points, 3) vertices of all solids."""

    frames: Any
    nodes: Any
    points: Array


@compile_inline
def read_vector(values: Array) -> Vector:
    return values[0], values[1], values[2]


@compile_inline
def write_vector(rows: Array, index: int, vector: Vector) -> None:
    for column in range(3):
        rows[index, column] = vector[column]


@compile_inline
def rotate_to_world(pose: Array, vector: Vector) -> Vector:
    x = scale_vector(pose[0], vector[0])
    y = scale_vector(pose[1], vector[1])
    return add_vectors(add_vectors(x, y), scale_vector(pose[2], vector[2]))


@compile_subroutine
def _find_support_point(node: Any, pose: Array, points: Array, direction: Vector) -> Vector:
    """Return the farthest point of `node` along `direction`, ignoring its `ball_radius`."""
    local_direction = dot(pose[0], direction), dot(pose[1], direction), dot(pose[2], direction)
    if node.points_start == node.points_end:
        corner = read_vector(node.center)
        for index in range(3):
            half_axis = read_vector(node.half_axes[index])
            sign = math.copysign(1.0, dot(half_axis, local_direction))
            corner = add_vectors(corner, scale_vector(half_axis, sign))
        return add_vectors(pose[3], rotate_to_world(pose, corner))
    x, y, z = local_direction
    best_index = 0
    max_projection = -np.inf
    for index in range(node.points_start, node.points_end):
        projection = points[index, 0] * x + points[index, 1] * y + points[index, 2] * z
        if projection > max_projection:
            best_index = index
            max_projection = projection
    radial = cross(node.disc, cross(local_direction, node.disc))
    # The term 1e-300 avoids a division by zero if there is no radial component.
    radial_scale = math.sqrt(dot(node.disc, node.disc) / (dot(radial, radial) + 1e-300))
    support_point = add_vectors(points[best_index], scale_vector(radial, radial_scale))
    return add_vectors(pose[3], rotate_to_world(pose, support_point))


@compile_inline
def _project_origin(simplex: Array, vertex_count: int, subset: int, apex: Vector) -> Any:
    """Project the origin onto the face of `apex` and the vertices in the bit mask `subset`.

    Returns the projection, and whether it is inside the face.
    """
    to_origin = scale_vector(apex, -1.0)
    a = apex
    b = apex
    c = apex
    edge_count = 0
    for index in range(vertex_count):
        if subset >> index & 1:
            c = b
            b = a
            a = add_vectors(simplex[index], to_origin)
            edge_count += 1
    # Any perpendicular edges complete the basis, and their coordinates are then set to zero.
    if edge_count < 2:
        b = cross(a, (1.0, 0.0, 0.0) if a[0] * a[0] < dot(a, a) / 2 else (0.0, 1.0, 0.0))
    if edge_count < 3:
        c = cross(a, b)
    volume = dot(a, cross(b, c))
    s = dot(to_origin, cross(b, c)) / volume
    t = dot(to_origin, cross(c, a)) / volume * (edge_count > 1)
    u = dot(to_origin, cross(a, b)) / volume * (edge_count > 2)
    point = add_vectors(
        add_vectors(apex, scale_vector(a, s)), add_vectors(scale_vector(b, t), scale_vector(c, u))
    )
    return point, min(s, t, u) >= 0 and s + t + u <= 1


@compile_subroutine
def _update_simplex(simplex: Array, vertex_count: int, new_vertex: Vector) -> Any:
    """Add a vertex, and keep the face nearest to the origin.

    Returns the nearest point of that face, and its number of vertices.
    """
    nearest_point = new_vertex
    nearest_subset = 0
    for subset in range(1, 1 << vertex_count):
        point, is_inside = _project_origin(simplex, vertex_count, subset, new_vertex)
        if is_inside and dot(point, point) < dot(nearest_point, nearest_point):
            nearest_point = point
            nearest_subset = subset
    retained_count = 0
    for index in range(vertex_count):
        if nearest_subset >> index & 1:
            write_vector(simplex, retained_count, read_vector(simplex[index]))
            retained_count += 1
    write_vector(simplex, retained_count, new_vertex)
    return nearest_point, retained_count + 1


@compile_subroutine
def _compute_convex_distance(
    node_a: Any, node_b: Any, points: Array, workspace: Array, shift: Vector, ceiling: float
) -> float:
    """Return the distance between two convex nodes, or a lower bound if it exceeds `ceiling`.

    Node `node_a` is translated by `shift`.
    """
    pose_a = workspace[node_a.frame_index]
    pose_b = workspace[node_b.frame_index]
    simplex = workspace[-1]
    ball_radii = node_a.ball_radius + node_b.ball_radius
    center_a = add_vectors(add_vectors(pose_a[3], rotate_to_world(pose_a, node_a.center)), shift)
    center_b = add_vectors(pose_b[3], rotate_to_world(pose_b, node_b.center))
    direction = add_vectors(center_a, scale_vector(center_b, -1.0))
    upper_bound = math.sqrt(dot(direction, direction))
    lower_bound = (
        max(upper_bound - node_a.bounding_radius - node_b.bounding_radius, 0.0) + ball_radii
    )
    vertex_count = 0
    for _ in range(MAX_ITERATIONS):
        # A simplex of four vertices encloses the origin, so the nodes overlap.
        if (
            vertex_count == 4
            or upper_bound < TOLERANCE_M
            or upper_bound - lower_bound < TOLERANCE_M
        ):
            break
        if lower_bound - ball_radii > max(ceiling, MIN_BOUND_FRACTION * (upper_bound - ball_radii)):
            break
        support_a = add_vectors(
            _find_support_point(node_a, pose_a, points, scale_vector(direction, -1.0)), shift
        )
        support_b = _find_support_point(node_b, pose_b, points, direction)
        support = add_vectors(support_a, scale_vector(support_b, -1.0))
        lower_bound = max(lower_bound, dot(direction, support) / upper_bound)
        direction, vertex_count = _update_simplex(simplex, vertex_count, support)
        upper_bound = math.sqrt(dot(direction, direction))
    return lower_bound - ball_radii


@compile_subroutine
def _compute_tree_distance(
    geometry: GeometryArrays, roots: Indices, workspace: Array, shift: Vector, ceiling: float
) -> float:
    """Return the distance between two trees, or a lower bound if it exceeds `ceiling`.

    The search is depth-first, and visits the nearer child first.
    """
    nodes = geometry.nodes
    points = geometry.points
    root_a = nodes[roots[0]]
    root_b = nodes[roots[1]]
    bound = _compute_convex_distance(root_a, root_b, points, workspace, shift, ceiling)
    if not (root_a.first_child or root_b.first_child):
        return bound
    stack = np.empty((STACK_SIZE, 3))  # two node indices and a lower bound on their distance
    write_vector(stack, 0, (float(roots[0]), float(roots[1]), bound))
    stack_depth = 1
    distance = np.inf
    while stack_depth:
        stack_depth -= 1
        index_a = int(stack[stack_depth, 0])
        index_b = int(stack[stack_depth, 1])
        bound = stack[stack_depth, 2]
        if bound > distance - TOLERANCE_M:
            continue
        # The larger node is split. A leaf cannot be split, so its radius counts as -1.
        radius_a = nodes[index_a].bounding_radius if nodes[index_a].first_child else -1.0
        radius_b = nodes[index_b].bounding_radius if nodes[index_b].first_child else -1.0
        radius = max(radius_a, radius_b)
        if radius < 0 or bound > ceiling + PRUNING_FRACTION * radius:
            distance = bound
            continue
        for child in range(2):
            next_index_a = nodes[index_a].first_child + child if radius_a == radius else index_a
            next_index_b = index_b if radius_a == radius else nodes[index_b].first_child + child
            child_bound = _compute_convex_distance(
                nodes[next_index_a],
                nodes[next_index_b],
                points,
                workspace,
                shift,
                min(ceiling, distance),
            )
            write_vector(
                stack, stack_depth, (float(next_index_a), float(next_index_b), child_bound)
            )
            stack_depth += 1
        # Move the nearer child to the top of the stack.
        if stack[stack_depth - 1, 2] > stack[stack_depth - 2, 2]:
            for column in range(3):
                top_value = stack[stack_depth - 1, column]
                stack[stack_depth - 1, column] = stack[stack_depth - 2, column]
                stack[stack_depth - 2, column] = top_value
    return distance


@compile_subroutine
def compute_signed_distance(
    geometry: GeometryArrays, roots: Indices, shifts: Array, workspace: Array, ceiling: float
) -> float:
    """Return the distance of two solids, or a lower bound on it that is negative for an overlap.

    If a shift of length L leaves the solids a distance d apart, they overlap by L - d at most. The
    first of `shifts` is normally zero, and the others are tried only if it leaves an overlap.
    """
    best_bound = -np.inf
    for index in range(len(shifts)):
        length = math.sqrt(dot(shifts[index], shifts[index]))
        # Shifts 0 and 1 are in the first solid's frame, and shift 2 is in the second solid's frame.
        frame_index = geometry.nodes[roots[index // 2]].frame_index
        shift = rotate_to_world(workspace[frame_index], shifts[index])
        shifted_ceiling = max(ceiling + length, 0.0)
        distance = _compute_tree_distance(geometry, roots, workspace, shift, shifted_ceiling)
        if index == 0 and (distance > 0 or len(shifts) == 1 or not shifts[1].any()):
            return distance - length
        if index:
            best_bound = max(best_bound, distance - length)
        if best_bound >= ceiling:
            break
    return best_bound
