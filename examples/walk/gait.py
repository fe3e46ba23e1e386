"""The reward of a quadruped's forward gait."""

import numpy as np

STARTUP_TIME_S = 1


def compute_gait_reward(episode):
    """Penalize the trunk's mean velocity error from `speed` along x, and its rotation."""
    mean_velocity = episode.twist("trunk")[episode.time > STARTUP_TIME_S, :2].mean(axis=0)
    rotation_error = episode.pose("trunk")[:, :3, :3] - np.eye(3)
    return {
        "velocity_error": -10 * np.sum((mean_velocity - [episode.params["speed"], 0]) ** 2),
        "orientation_error": -5 * np.mean(np.sum(rotation_error**2, axis=(1, 2))),
    }
