"""The rewards of the benchmark tasks that `examples/` lacks. Each returns one value per sample."""

import numpy as np


def compute_pendulum_reward(episode):
    """Return a reward whose maximum, 0, is at the angle 0, which is upright."""
    return np.cos(episode.position[:, 0]) - 1


def compute_double_cart_pole_reward(episode):
    """Return a reward whose maximum, 0, is with both links upright and the cart at 0."""
    link_angles = np.cumsum(episode.position[:, 1:], axis=1)
    return -np.cos(link_angles).mean(axis=1) - 1 - episode.position[:, 0] ** 2 / 2


def compute_tracking_reward(episode):
    """Return a reward whose maximum, 0, is with every joint at its goal."""
    return -abs(episode.position - episode.goal).sum(axis=1)
