"""Finds the corresponding joints of a robot's limbs, from the geometry of its URDF."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.robot.model import RobotModel

LIMB_TOLERANCE_M = 0.005  # lengths and coordinates that differ by less count as equal

Limb = list[int]
"""The indices of the driven joints that descend from one joint on the base."""


@dataclass(frozen=True)
class LimbSymmetry:
    """A trotting gait, in which each limb alternates with its neighbors.

    Each tuple has one entry for each driven joint.

    Attributes:
        reference_indices: the index of the corresponding joint in the first limb of the same
            geometry.
        signs: the factor, 1 or -1, that mirrors the motion of the reference joint.
        is_antiphase: whether the joint moves half a period later than the gait's phase.
    """

    reference_indices: tuple[int, ...]
    signs: tuple[int, ...]
    is_antiphase: tuple[bool, ...]


def find_limb_symmetry(model: RobotModel, home: Array) -> LimbSymmetry:
    """Return the symmetry at the (joints,) position `home`, for a robot that faces along x."""
    joints = model.joints[: model.driven_count]
    transforms = [model.compute_link_transform(joint.child, home) for joint in joints]
    origins = np.array([transform[:3, 3] for transform in transforms])
    axes = [
        transform[:3, :3] @ joint.axis for transform, joint in zip(transforms, joints, strict=True)
    ]
    reference_indices = list(range(len(joints)))
    signs = [1] * len(joints)
    is_antiphase = [False] * len(joints)

    limbs = _group_limbs(model)
    for limb in limbs:
        similar_limbs = [
            other_limb for other_limb in limbs if _has_equal_lengths(other_limb, limb, origins)
        ]
        mount_positions = origins[[similar_limb[0] for similar_limb in similar_limbs]]
        is_left = mount_positions[:, 1] > mount_positions[:, 1].mean() + LIMB_TOLERANCE_M
        limb_index = similar_limbs.index(limb)
        is_same_side = is_left == is_left[limb_index]
        is_in_front = mount_positions[:, 0] > mount_positions[limb_index, 0] + LIMB_TOLERANCE_M
        phase_index = np.count_nonzero(is_same_side & is_in_front) + int(is_left[limb_index])
        # A limb on the opposite side from its reference limb is mirrored in the x-z plane.
        reflection = np.array([1, 1 if is_same_side[0] else -1, 1])
        for index, reference_index in zip(limb, similar_limbs[0], strict=True):
            mirrored_axis = reflection * axes[reference_index]
            if not joints[index].is_prismatic:  # an axis of rotation is a pseudovector
                mirrored_axis = reflection.prod() * mirrored_axis
            reference_indices[index] = reference_index
            signs[index] = 1 if mirrored_axis @ axes[index] >= 0 else -1
            is_antiphase[index] = bool(phase_index % 2)
    return LimbSymmetry(
        reference_indices=tuple(reference_indices),
        signs=tuple(signs),
        is_antiphase=tuple(is_antiphase),
    )


def _group_limbs(model: RobotModel) -> list[Limb]:
    limbs = defaultdict(list)
    for joint in model.tree.joints:
        if joint.name in model.driven_joint_names:
            ancestor_names = [ancestor.name for ancestor in model.find_ancestor_joints(joint.child)]
            moving_names = [name for name in ancestor_names if name in model.couplings]
            limbs[moving_names[-1]].append(model.joint_names.index(joint.name))
    return list(limbs.values())


def _has_equal_lengths(limb: Limb, other_limb: Limb, origins: Array) -> bool:
    if len(limb) != len(other_limb):
        return False
    lengths = np.linalg.norm(np.diff(origins[limb], axis=0), axis=1)
    other_lengths = np.linalg.norm(np.diff(origins[other_limb], axis=0), axis=1)
    return np.allclose(lengths, other_lengths, rtol=0, atol=LIMB_TOLERANCE_M)
