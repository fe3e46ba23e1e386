"""The v2 performance score of the RealAIGym leaderboard, also as a reward function.

A run stores this file as the user's code, so it imports only NumPy.
"""

from dataclasses import asdict, dataclass

import numpy as np

UPPER_LENGTH_M = 0.2
LOWER_LENGTH_M = 0.3
MIN_TIP_HEIGHT_M = 0.9 * (UPPER_LENGTH_M + LOWER_LENGTH_M)
JOINT_NAMES = ("shoulder", "elbow")
COST_SCALES = {
    "swing_up_time": 20.0,
    "energy": 60.0,
    "torque_cost": 20.0,
    "torque_smoothness": 0.1,
    "velocity_cost": 400.0,
}


@dataclass(frozen=True)
class Performance:
    """The five costs of an episode.

    Attributes:
        swing_up_time: the time from which the tip stays above `MIN_TIP_HEIGHT_M`, in s. It is
            infinite if the episode does not end there.
        energy: the sum of the absolute work of each step, in J.
        torque_cost: the integral of the squared torque, in N² m² s.
        torque_smoothness: the standard deviation of the torque's change per step, in N m.
        velocity_cost: the integral of both squared joint velocities, in rad²/s.
    """

    swing_up_time: float
    energy: float
    torque_cost: float
    torque_smoothness: float
    velocity_cost: float

    @property
    def score(self) -> float:
        """The score, from 0 to 1. It is 0 if the swing-up fails."""
        if np.isinf(self.swing_up_time):
            return 0.0
        scaled_costs = [cost / COST_SCALES[name] for name, cost in asdict(self).items()]
        return float(1 - np.tanh(np.pi * np.array(scaled_costs)).mean())


def compute_performance(
    position: np.ndarray, velocity: np.ndarray, torque: np.ndarray, driven_index: int, period: float
) -> Performance:
    """Return the costs of an episode. As on the leaderboard, the last step is not integrated.

    Args:
        position, velocity: (steps, 2) the states of `JOINT_NAMES` at the start of each step.
        torque: (steps,) the torque in each step, on the joint `driven_index`.
        period: the duration of a step, in s.
    """
    link_angles = np.cumsum(position[:-1], axis=1)
    is_up = -np.cos(link_angles) @ [UPPER_LENGTH_M, LOWER_LENGTH_M] > MIN_TIP_HEIGHT_M
    swing_up_time = np.inf
    if is_up[-1]:
        swing_up_time = period * (np.flatnonzero(~is_up).max(initial=0) + 1)
    return Performance(
        swing_up_time=float(swing_up_time),
        energy=float(abs(torque[:-1] * np.diff(position[:, driven_index])).sum()),
        torque_cost=float(period * np.square(torque[:-1]).sum()),
        torque_smoothness=float(np.diff(torque).std()),
        velocity_cost=float(period * np.square(velocity[:-1]).sum()),
    )


def compute_performance_reward(episode) -> float:
    """Return the performance score of a bpe_ros `episode`, which starts at rest at angle 0."""
    columns = [episode.robot.names.index(name) for name in JOINT_NAMES]
    initial_row = np.zeros((1, len(JOINT_NAMES)))
    performance = compute_performance(
        position=np.vstack([initial_row, episode.position[:-1, columns]]),
        velocity=np.vstack([initial_row, episode.velocity[:-1, columns]]),
        torque=episode.command[:, 0],
        driven_index=JOINT_NAMES.index(episode.robot.names[0]),
        period=episode.time[0],
    )
    return performance.score
