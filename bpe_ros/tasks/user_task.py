"""`bpe_ros.Task`, the base class of a user's task."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.limits import JointLimits
from bpe_ros.tasks.episode import Episode


@dataclass(frozen=True, eq=False)
class TaskAttributes:
    """The constructor argument of `Task`, which documents each field."""

    home: Array
    goal: Array
    params: Mapping[str, Any]
    limits: JointLimits


class Task:
    """Start at rest at `home`, and earn a reward without violating a limit.

    A subclass defines `reward`, and may define `start_states` and `observe`.

    Attributes:
        home, goal: (joints,) the home and goal positions. The goal of a free joint is its home.
        params: the user's values from the setting `params`.
        limits: the joints' limits, each (joints,).
    """

    def __init__(self, attributes: TaskAttributes) -> None:
        self.home = attributes.home
        self.goal = attributes.goal
        self.params = attributes.params
        self.limits = attributes.limits

    def reward(self, episode: Episode) -> Any:
        """Return one number, one for each step, or a dictionary of such terms. Higher is better."""
        raise BpeError(f"{type(self).__name__} must have a method reward(self, episode)")

    def start_states(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Return the initial positions and velocities of simulation, each (count, joints)."""
        return np.tile(self.home, (count, 1)), np.zeros((count, len(self.home)))

    def observe(self, position: Array, velocity: Array) -> Array:
        """Return a network's (..., inputs) observation of (..., joints) states.

        Unless this is overridden, the policy uses its built-in observation layout.
        """
        return position
