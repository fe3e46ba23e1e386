"""A motion whose parameters are the commanded joint positions themselves."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import SearchSpace, Solution
from bpe_ros.policies.base import PlannedMotion, TrajectoryPolicy
from bpe_ros.policies.context import PolicyContext, PolicyProfile
from bpe_ros.policies.dmp_dynamics import resample_rows
from bpe_ros.policies.rounding import Vector
from bpe_ros.settings.tasks import CustomTaskSettings


@dataclass(frozen=True)
class WaypointPolicy(TrajectoryPolicy):
    """One waypoint for each control period. A trainer computes them, and no optimizer is used.

    The parameters are the flattened (step_count, driven) positions that follow `start`.

    Attributes:
        start: the position at time 0, where the robot rests.
        period: the time between two waypoints, in s.
    """

    stored_kind = "Waypoints"
    stored_keys = {"start": "start", "period": "period", "steps": "step_count"}
    # Inverse kinematics may round differently on another computer.
    adaptable_keys: ClassVar[tuple[str, ...]] = ("start",)

    start: Vector
    period: float
    step_count: int

    @classmethod
    def get_profile(cls, settings: CustomTaskSettings) -> PolicyProfile:
        raise BpeError("the setting policy cannot select waypoints; use task: track")

    @classmethod
    def create(cls, context: PolicyContext) -> Self:
        return cls.for_robot(context.robot, context.step_count)

    @classmethod
    def for_robot(cls, robot: CommandedRobot, step_count: int) -> Self:
        """Return the policy for motions that start at the home of `robot`."""
        start = tuple(robot.home[: robot.driven_count].tolist())
        return cls(start=start, period=robot.control_period, step_count=step_count)

    @property
    def kind(self) -> str:
        return "waypoints"

    @property
    def parameter_count(self) -> int:
        return self.step_count * len(self.start)

    def create_solution(self, path: Array) -> Solution[Self]:
        """Return the solution for a (step_count + 1, driven) `path` that begins at `start`."""
        return Solution(self, path[1:].reshape(1, -1).copy())

    def get_search_space(self, rng: np.random.Generator) -> SearchSpace:
        """The mean rests at `start`, and nothing is explored."""
        mean = np.tile(self.start, self.step_count)
        return SearchSpace(mean=mean, sigma=np.zeros_like(mean))

    def bind_parameters(self, parameters: Array) -> PlannedMotion:
        waypoints = parameters.mean(axis=1).reshape(len(parameters), self.step_count, -1)
        start = np.broadcast_to(self.start, waypoints[:, :1].shape)
        return PlannedMotion.from_positions(np.concatenate([start, waypoints], axis=1), self.period)

    def fit_parameters(self, phase: Array, path: Array) -> Array:
        waypoint_phase = np.linspace(0, 1, self.step_count + 1)
        return resample_rows(path, phase, waypoint_phase)[1:].ravel()
