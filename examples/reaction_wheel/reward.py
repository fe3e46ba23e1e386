"""The reward of a reaction-wheel swing-up."""

import numpy as np

MAX_WHEEL_SPEED_RAD_S = 300


def compute_swing_up_reward(episode):
    """Penalize the arm's angle from upright and the wheel's speed, but not the wheel's angle."""
    wheel_speed = episode.velocity[:, 0]
    arm_angle = episode.position[:, 1]
    return {
        "arm_angle_error": -(1 + np.cos(arm_angle)) / 2,
        "wheel_speed": -0.1 * (wheel_speed / MAX_WHEEL_SPEED_RAD_S) ** 2,
    }
