"""A reaching task for the two-link robot, whose target is a parameter."""

import numpy as np

LINK_LENGTH_M = 0.4
REACH_CODE = """\
import numpy as np

def reward(episode):
    error = episode.point("hand")[-1, :2] - episode.params["target"]
    return -100 * error @ error - 0.01 * np.mean(episode.velocity**2)
"""
REACH_SETTINGS = {
    "goal": "free",
    "home": [0, 1],
    "params": {"target": [0.3, 0.5]},
    "backend": "fast",
}


def compute_hand_position(joint_positions):
    angles = np.cumsum(joint_positions)
    return LINK_LENGTH_M * np.array([np.cos(angles).sum(), np.sin(angles).sum()])
