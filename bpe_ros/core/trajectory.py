"""The record of an episode, which simulation and a robot both produce."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from bpe_ros.core.arrays import Array

JOINT_POSITION = "joint/position"
JOINT_VELOCITY = "joint/velocity"
JOINT_EFFORT = "joint/effort"
COMMAND = "command"
MOTION_DURATION = "motion/duration"

Signals = Mapping[str, Array]
"""Arrays by signal name."""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Named signals over time. For a batch of episodes, every signal has the same leading axes.

    A state signal has one sample for each time. `command` and `joint/effort` have one for each
    interval between two times. `motion/duration` has one value for each episode, and is present
    only if the policy learns the duration.

    Attributes:
        joint_names: the driven joints, followed by the passive joints.
        time: (steps + 1,) the sample times, in s from the start of the episode.
        signals: arrays of shape (..., samples, size), by name.
    """

    joint_names: tuple[str, ...]
    time: Array
    signals: Signals

    @property
    def position(self) -> Array:
        """(..., steps + 1, joints) the joint positions, in rad or m."""
        return self.signals[JOINT_POSITION]

    @property
    def velocity(self) -> Array:
        """(..., steps + 1, joints) the joint velocities, in rad/s or m/s."""
        return self.signals[JOINT_VELOCITY]

    @property
    def command(self) -> Array:
        """(..., steps, driven) the sent commands, or a planned motion's end-of-step positions."""
        return self.signals[COMMAND]

    @property
    def effort(self) -> Array:
        """(..., steps, driven) the efforts that the drives applied, in N m or N."""
        return self.signals[JOINT_EFFORT]

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of the leading axes, which is empty for one episode."""
        return self.position.shape[:-2]

    def select_episodes(self, index: Any) -> Self:
        """Return the episodes that the NumPy `index` selects along the leading axes."""
        return replace(self, signals={name: values[index] for name, values in self.signals.items()})

    def with_signals(self, signals: Signals) -> Self:
        """Return a copy in which `signals` are added or replaced."""
        return replace(self, signals={**self.signals, **signals})
