"""The reward of throwing a ball into a bin. Heights are relative to the bin's origin."""

import numpy as np

RELEASE_TIME_S = 0.6  # equals the ball's `release` in throw.yaml
ENTRY_HEIGHT_M = 0.24  # just above the rim
MIN_APEX_HEIGHT_M = 0.8


def compute_throw_reward(episode):
    """Penalize the ball's horizontal error at `ENTRY_HEIGHT_M`, a low apex and joint velocity."""
    flight_path = (episode.point("ball") - episode.point("bin"))[episode.time >= RELEASE_TIME_S]
    # np.interp needs increasing sample points, so it gets the negated running minimum height.
    min_height = np.minimum.accumulate(flight_path[:, 2])
    x_error = np.interp(-ENTRY_HEIGHT_M, -min_height, flight_path[:, 0])
    y_error = np.interp(-ENTRY_HEIGHT_M, -min_height, flight_path[:, 1])
    apex_deficit = max(MIN_APEX_HEIGHT_M - flight_path[:, 2].max(), 0)
    return {
        "landing_error": -100 * (x_error**2 + y_error**2),
        "apex_deficit": -300 * apex_deficit**2,
        "joint_velocity": -0.1 * np.mean(episode.velocity**2),
    }
