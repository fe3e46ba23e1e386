"""A planned swing-up."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.policies.dmp_dynamics import resample_rows


@dataclass(frozen=True, eq=False)
class Plan:
    """States and commands at evenly spaced knots.

    Attributes:
        states: (knots + 1, 2 joints) the positions and the velocities.
        commands: (knots + 1, driven) the command from each knot on. The last one holds the goal.
        cost: the optimizer's cost, or infinity if the plan has not been optimized.
        max_defect: the largest error in the dynamics, as a fraction of gravity's acceleration.
    """

    states: Array
    commands: Array
    period: float
    cost: float = np.inf
    max_defect: float = np.inf

    @property
    def knot_count(self) -> int:
        return len(self.states) - 1

    @property
    def duration(self) -> float:
        return self.knot_count * self.period

    def resample_knots(self, period: float, time_scale: float = 1.0) -> Self:
        """Return the plan with knots `period` s apart, and about `time_scale` times as long."""
        knot_count = max(2, round(time_scale * self.duration / period))
        phase = np.linspace(0, 1, self.knot_count + 1)
        new_phase = np.linspace(0, 1, knot_count + 1)
        states = resample_rows(self.states, phase, new_phase)
        states[:, states.shape[1] // 2 :] *= self.duration / (knot_count * period)
        # A command stands for the middle of its interval.
        command_phase = phase + 0.5 / self.knot_count
        commands = resample_rows(self.commands, command_phase, new_phase + 0.5 / knot_count)
        commands[-1] = self.commands[-1]
        return type(self)(states=states, commands=commands, period=period)
