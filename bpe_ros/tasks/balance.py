"""Measures how far a swing-up is from ending in balance.

Most rewards barely distinguish a reliable catch from one at the last moment, or from none.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.policies.stabilizer import find_unstable_joints
from bpe_ros.robot.configurations import JointGoal


@dataclass(frozen=True)
class BalanceConfig:
    """Constants of a swing-up. A value in rad is multiplied by each joint's `unit_scale`.

    Attributes:
        unstable_tolerance_rad: the largest error of an unstable joint with zero shortfall. At twice
            this error, the shortfall is 1.
        stable_tolerance_rad: the largest error of a stable joint with zero shortfall.
        stable_weight: the largest shortfall that a stable joint can cause.
        hold_duration_s: the duration of the window at the episode's end in which errors are taken.
        max_hold_fraction: the upper bound on that window, as a fraction of the episode.
        max_success_shortfall: the largest shortfall of a successful episode. The default allows an
            error of 0.15 rad in an unstable joint.
        penalty_fraction: the maximum penalty, as a fraction of the difference in return between
            resting at the goal and resting at home.
        planned_penalty_fraction: the same for a planned swing-up, which already balances, so that
            its search must not give that up.
        prior_sigma_scale: the factor on the prior's standard deviations in simulation.
    """

    unstable_tolerance_rad: float = 0.1
    stable_tolerance_rad: float = 0.6
    stable_weight: float = 0.5
    hold_duration_s: float = 1.2
    max_hold_fraction: float = 0.4
    max_success_shortfall: float = 0.5
    penalty_fraction: float = 0.15
    planned_penalty_fraction: float = 1.0
    prior_sigma_scale: float = 0.1


DEFAULT_BALANCE_CONFIG = BalanceConfig()


@dataclass(frozen=True, eq=False)
class BalanceMetric:
    """Measures the final balance error of episodes of `step_count` control periods.

    Joints whose goal is free are ignored.
    """

    robot: CommandedRobot
    goal: JointGoal
    step_count: int
    config: BalanceConfig = DEFAULT_BALANCE_CONFIG

    @cached_property
    def is_unstable(self) -> Mask:
        """(joints,) whether gravity pulls a joint away from its goal."""
        return find_unstable_joints(self.robot, self.goal)

    @cached_property
    def tolerance(self) -> Array:
        """(joints,) the largest errors with zero shortfall, in units of each `unit_scale`."""
        config = self.config
        return np.where(
            self.is_unstable, config.unstable_tolerance_rad, config.stable_tolerance_rad
        )

    @property
    def hold_step_count(self) -> int:
        """The number of final steps in which the robot must be in balance."""
        hold_steps = self.config.hold_duration_s / self.robot.control_period
        return max(1, round(min(hold_steps, self.config.max_hold_fraction * self.step_count)))

    def compute_errors(self, position: Array) -> Array:
        """Return the (..., joints) distances from the goal, in units of each `unit_scale`."""
        limits = self.robot.limits
        displacement = limits.compute_displacement(start=position, end=self.goal.position)
        return abs(displacement) * (~self.goal.is_free / limits.unit_scale)

    def compute_shortfall(self, trajectory: Trajectory) -> Array:
        """Return 0 for each episode that ends in balance, and up to 1 for any other."""
        config = self.config
        final_positions = trajectory.position[..., -self.hold_step_count :, :]
        max_error = self.compute_errors(final_positions).max(axis=-2)
        excess = np.nan_to_num(max_error / self.tolerance - 1, nan=1).clip(0, 1)
        weights = np.where(self.is_unstable, 1, config.stable_weight)
        return (excess * weights).max(axis=-1)
