"""The reward of a reaching motion among obstacles."""

import numpy as np

MIN_CLEARANCE_M = 0.07


def compute_reach_reward(episode):
    """Penalize the gripper's final error from `target`, low obstacle clearance and velocity."""
    target_error = episode.point("panda_grasptarget")[-1] - episode.params["target"]
    clearance_deficit = np.maximum(MIN_CLEARANCE_M - episode.clearance, 0)
    return {
        "target_error": -1000 * np.sum(target_error**2),
        "clearance_deficit": -300 * np.mean(clearance_deficit**2),
        "joint_velocity": -0.5 * np.mean(episode.velocity**2),
    }
