"""The poses, twists and distances that a reward reads, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from bpe_ros.core.errors import BpeError
from bpe_ros.tasks import create_task
from bpe_ros.tasks.episode import EpisodeFactory
from test.support.episodes import create_resting_trajectory, create_trajectory
from test.support.robots import COLLISION_URDF, create_task_settings


def create_episode(task, trajectory):
    factory = EpisodeFactory(task.robot.scene, task.goal.position, params={})
    (episode,) = factory.iterate_episodes(trajectory)
    return episode


def test_pose_and_twist_of_free_object_match_scipy():
    objects = {"ball": {"sphere": 0.02, "mass": 0.1, "at": [0, 1, 0]}}
    task = create_task(create_task_settings(urdf=COLLISION_URDF, objects=objects))
    trajectory = create_resting_trajectory(task, task.robot.home)
    with pytest.raises(BpeError, match="ball"):
        create_episode(task, trajectory).pose("ball")

    linear_velocity = np.array([0.1, -0.2, 0.3])
    angular_velocity = np.array([3.0, -20.0, 9.0])
    rotations = Rotation.from_rotvec(np.outer(task.time, angular_velocity))
    rotations = rotations * Rotation.from_rotvec([0.3, 0.2, 0.1])
    poses = np.hstack([np.outer(task.time, linear_velocity), rotations.as_quat()])
    episode = create_episode(task, trajectory.with_signals({"ball/pose": poses}))
    assert_array_equal(episode.signal("ball/pose"), poses[1:])
    assert_allclose(episode.point("ball"), poses[1:, :3])
    assert_allclose(episode.pose("ball")[:, :3, :3], rotations.as_matrix()[1:], atol=1e-12)
    expected_twist = np.tile([*linear_velocity, *angular_velocity], (task.step_count, 1))
    assert_allclose(episode.twist("ball"), expected_twist)


def test_distances_to_obstacle_match_closed_form():
    objects = {"post": {"sphere": 0.1, "at": [0, 0.7, 0]}}
    task = create_task(create_task_settings(urdf=COLLISION_URDF, objects=objects))
    angles = np.linspace(1.0, 1.45, task.step_count + 1)
    episode = create_episode(task, create_trajectory(task, np.outer(angles, [1, 0])))
    link_radius = 0.02
    axis_distance = 0.7 * np.cos(angles[1:])  # from the post's center to the link's axis
    expected_distance = np.maximum(axis_distance - objects["post"]["sphere"] - link_radius, 0)
    assert_allclose(np.maximum(episode.distance("fore", "post"), 0), expected_distance, atol=1e-4)
    assert_allclose(np.maximum(episode.clearance, 0), expected_distance, atol=1e-4)
    contact_distance = 0.002
    assert_array_equal(episode.touching("robot", "post"), expected_distance < contact_distance)
