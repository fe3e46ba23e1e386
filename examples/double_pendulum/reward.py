"""The reward of a double pendulum's swing-up, whichever joint is driven."""

import numpy as np


def compute_swing_up_reward(episode):
    """Return each step's reward terms. Both are 0 with both links upright."""
    joint_angles = dict(zip(episode.robot.names, episode.position.T, strict=True))
    upper_angle = joint_angles["shoulder"]
    lower_angle = upper_angle + joint_angles["elbow"]
    return {
        "upper_angle_error": -(1 + np.cos(upper_angle)) / 2,
        "lower_angle_error": -(1 + np.cos(lower_angle)) / 2,
    }
