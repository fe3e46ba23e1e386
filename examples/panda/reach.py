"""Rewards for a Franka Panda."""

import numpy as np


def compute_tracking_reward(episode):
    """Penalize each step's joint position error, and its effort relative to the effort limit."""
    position_error = episode.position - episode.goal
    relative_effort = episode.command / episode.robot.effort
    return -(np.abs(position_error).sum(axis=1) + (relative_effort**2).sum(axis=1))


def compute_via_point_reward(episode):
    """Penalize the hand's error from `via_point` at mid-episode, the final error and velocity."""
    hand_position = episode.point("panda_hand")
    via_point_error = hand_position[len(hand_position) // 2] - episode.params["via_point"]
    return {
        "via_point_error": -100 * np.sum(via_point_error**2),
        "goal_error": -10 * np.sum((episode.position[-1] - episode.goal) ** 2),
        "joint_velocity": -np.mean(episode.velocity**2),
    }
