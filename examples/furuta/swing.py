"""The reward of a Furuta pendulum's swing-up."""

import numpy as np


def compute_swing_up_reward(episode):
    """Return each step's reward terms. Both are 0 with the pole upright and the arm at its goal."""
    arm_reward, pole_reward = (np.cos(episode.position - episode.goal) - 1).T
    return {"pole_angle_error": pole_reward / 2, "arm_angle_error": arm_reward / 20}
