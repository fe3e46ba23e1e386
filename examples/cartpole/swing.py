"""The reward of a cart-pole swing-up."""

import numpy as np

ANGLE_SCALE_RAD = 3


def compute_swing_up_reward(episode):
    """Return each step's reward. The maximum, 0, is with the pole upright and the cart at 0."""
    cart_position, pole_angle = episode.position.T
    angle_from_upright = np.arccos(-np.cos(pole_angle))
    return np.exp(-((angle_from_upright / ANGLE_SCALE_RAD) ** 2) - cart_position**2) - 1
