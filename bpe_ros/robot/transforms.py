"""Conversions of rigid transforms.

A transform is a (4, 4) homogeneous matrix. A pose is (7,): a position in m, followed by a
quaternion in the order x, y, z, w, as in ROS.

SciPy is imported on first use, so that loading a stored controller stays fast.
"""

from collections.abc import Iterable

import numpy as np

from bpe_ros.core.arrays import Array

POSE_SIZE = 7
IDENTITY_QUATERNION = (0.0, 0.0, 0.0, 1.0)


def create_transform(translation: Iterable[float], rpy: Iterable[float] = (0, 0, 0)) -> Array:
    """Return the (4, 4) transform of a URDF `<origin>`: `translation` in m, `rpy` in rad."""
    from scipy.spatial.transform import Rotation

    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("xyz", list(rpy)).as_matrix()
    transform[:3, 3] = list(translation)
    return transform


def transform_points(transform: Array, points: Array) -> Array:
    """Return (..., 3) `points` after a (4, 4) `transform`."""
    return points @ transform[:3, :3].T + transform[:3, 3]


def pose_to_transform(pose: Array) -> Array:
    """Convert (..., 7) poses to (..., 4, 4) transforms. An invalid quaternion gives NaNs."""
    from scipy.spatial.transform import Rotation

    poses = pose.reshape(-1, POSE_SIZE)
    quaternions = poses[:, 3:]
    is_valid = np.isfinite(quaternions).all(axis=1) & quaternions.any(axis=1)
    rotations = Rotation.from_quat(np.where(is_valid[:, None], quaternions, IDENTITY_QUATERNION))
    transforms = np.tile(np.eye(4), (len(poses), 1, 1))
    transforms[:, :3, :3] = np.where(is_valid[:, None, None], rotations.as_matrix(), np.nan)
    transforms[:, :3, 3] = poses[:, :3]
    return transforms.reshape(*pose.shape[:-1], 4, 4)


def transform_to_pose(transform: Array) -> Array:
    """Convert (..., 4, 4) finite transforms to (..., 7) poses."""
    from scipy.spatial.transform import Rotation

    transforms = transform.reshape(-1, 4, 4)
    quaternions = Rotation.from_matrix(transforms[:, :3, :3]).as_quat()
    poses = np.hstack([transforms[:, :3, 3], quaternions])
    return poses.reshape(*transform.shape[:-2], POSE_SIZE)


def compute_displacements(transforms: Array) -> Array:
    """Return the (N - 1, 6) translations and rotation vectors between (N, 4, 4) `transforms`.

    The translations and rotation vectors are expressed in the world frame.
    """
    from scipy.spatial.transform import Rotation

    translations = np.diff(transforms[:, :3, 3], axis=0)
    rotations = transforms[1:, :3, :3] @ transforms[:-1, :3, :3].swapaxes(1, 2)
    return np.hstack([translations, Rotation.from_matrix(rotations).as_rotvec()])
