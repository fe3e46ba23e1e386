import numpy as np


def score_reach(episode):
    return -abs(episode.position - episode.goal).sum(axis=1)


def score_oscillation(episode):
    return -abs(episode.position[:, 1] - 0.1 * np.sin(6 * episode.time))


def score_swing_up(episode):
    cart_position, pole_angle = episode.position.T
    angle_error = np.arccos(-np.cos(pole_angle))
    return np.exp(-((angle_error / 3) ** 2) - cart_position**2) - 1
