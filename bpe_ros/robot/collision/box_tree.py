"""A bounding volume hierarchy of oriented boxes over the triangles of a mesh."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.robot.transforms import transform_points


@dataclass(frozen=True, eq=False)
class BoxTree:
    """A binary tree whose root is node 0, and whose leaves hold one triangle each.

    Attributes:
        centers: (nodes, 3) the center of each node's box.
        half_axes: (nodes, 3, 3) the vectors, as rows, from each box's center to three face centers.
        child_indices: (nodes,) the index of the first of two consecutive children, or 0 for a leaf.
        triangle_indices: (nodes,) the index of each leaf's triangle.
    """

    centers: Array
    half_axes: Array
    child_indices: Indices
    triangle_indices: Indices

    def apply_transform(self, transform: Array) -> Self:
        """Return the tree after a (4, 4) `transform`."""
        return replace(
            self,
            centers=transform_points(transform, self.centers),
            half_axes=self.half_axes @ transform[:3, :3].T,
        )


@dataclass(frozen=True, eq=False)
class _FittedBoxes:
    """The boxes of one level. `split_keys` are the triangles' coordinates on the split axes."""

    centers: Array
    half_axes: Array
    split_keys: Array


def build_box_tree(triangles: Array) -> BoxTree:
    """Build the tree of (triangles, 3, 3) vertices by median splits, one level at a time."""
    triangle_order = np.arange(len(triangles))  # the current level's triangles, grouped by node
    triangle_counts = np.array([len(triangles)])
    node_count = 0
    levels = []
    while len(triangle_counts):
        start_indices = np.cumsum(triangle_counts) - triangle_counts
        boxes = _fit_boxes(triangles[triangle_order], start_indices, triangle_counts)
        node_count += len(triangle_counts)
        is_internal = triangle_counts > 1
        level = BoxTree(
            centers=boxes.centers,
            half_axes=boxes.half_axes,
            child_indices=np.where(is_internal, node_count + 2 * (np.cumsum(is_internal) - 1), 0),
            triangle_indices=triangle_order[start_indices],
        )
        levels.append(level)

        node_indices = np.repeat(np.arange(len(triangle_counts)), triangle_counts)
        sorted_order = triangle_order[np.lexsort((boxes.split_keys, node_indices))]
        triangle_order = sorted_order[is_internal[node_indices]]
        left_counts = triangle_counts[is_internal] // 2
        right_counts = triangle_counts[is_internal] - left_counts
        triangle_counts = np.column_stack([left_counts, right_counts]).ravel()
    return BoxTree(
        centers=np.concatenate([level.centers for level in levels]),
        half_axes=np.concatenate([level.half_axes for level in levels]),
        child_indices=np.concatenate([level.child_indices for level in levels]),
        triangle_indices=np.concatenate([level.triangle_indices for level in levels]),
    )


def _fit_boxes(triangles: Array, start_indices: Indices, triangle_counts: Indices) -> _FittedBoxes:
    """Fit a box to each group of consecutive triangles, along the principal axes of its vertices.

    A group's split axis is the axis on which its centroids have the largest variance.
    """
    node_indices = np.repeat(np.arange(len(triangle_counts)), triangle_counts)
    means = np.add.reduceat(triangles.reshape(-1, 3), 3 * start_indices) / (
        3 * triangle_counts[:, None]
    )
    offsets = triangles - means[node_indices, None]
    scatter_matrices = np.add.reduceat(offsets.swapaxes(1, 2) @ offsets, start_indices)
    axes = np.linalg.eigh(scatter_matrices).eigenvectors
    coordinates = offsets @ axes[node_indices]
    lower = np.minimum.reduceat(coordinates.reshape(-1, 3), 3 * start_indices)
    upper = np.maximum.reduceat(coordinates.reshape(-1, 3), 3 * start_indices)
    centroids = np.einsum("tvi->ti", coordinates)
    split_axes = np.add.reduceat(centroids**2, start_indices).argmax(axis=1)
    return _FittedBoxes(
        centers=means + np.einsum("nij,nj->ni", axes, (lower + upper) / 2),
        half_axes=axes.swapaxes(1, 2) * ((upper - lower) / 2)[..., None],
        split_keys=centroids[np.arange(len(node_indices)), split_axes[node_indices]],
    )
