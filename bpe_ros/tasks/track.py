"""The task of following a given trajectory, which needs no reward."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.commands.trajectory import TrajectoryInterface
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.policies.waypoints import WaypointPolicy
from bpe_ros.references.loading import load_reference, load_reference_robot
from bpe_ros.references.reference import Reference
from bpe_ros.robot.configurations import JointGoal
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.loading import find_unused_limit_settings
from bpe_ros.settings.tasks import CustomTaskSettings
from bpe_ros.tasks.robot import ItemizedReturn, RobotTask, list_backends

TRACK_TASK_NAME = "track"
DEFAULT_BUDGET = 8
# A correction precedes the motion to cancel a delay, and outlasts it to let a servo settle.
LEAD_IN_S = 0.5
LEAD_OUT_S = 0.4
UNUSED_SETTING_NAMES = frozenset(
    {
        "policy",
        "hidden",
        "randomise",
        "reward_topic",
        "interface",
        "goal",
        "reach",
        "corridor",
        "params",
        "success",
        "policy_parameters",
    }
)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrackTask(RobotTask):
    """The return is minus the sum of two RMS errors: the tool's in mm, and the joints' in mrad.

    An episode rests for `LEAD_IN_S`, follows `reference`, and rests for `LEAD_OUT_S`.
    """

    settings_group = CustomTaskSettings
    trainer_name = TRACK_TASK_NAME

    settings: CustomTaskSettings
    reference: Reference

    @classmethod
    def from_settings(cls, settings: CustomTaskSettings) -> Self:
        robot = load_reference_robot(settings, TrajectoryInterface())
        robot.rigid_body_dynamics.compute_effective_inertia(robot.home)  # raises if it has no mass
        reference = load_reference(settings, robot)
        end_position = robot.append_passive_positions(reference.position[-1])
        unused_limit_names = find_unused_limit_settings(settings, robot.model)
        return cls(
            name=TRACK_TASK_NAME,
            backends=list_backends(robot),
            default_budget=DEFAULT_BUDGET,
            is_stochastic=False,
            unused_settings=UNUSED_SETTING_NAMES | unused_limit_names,
            notices=reference.notes,
            robot=robot,
            goal=JointGoal(position=end_position, is_free=np.zeros(robot.joint_count, bool)),
            step_count=_count_episode_steps(reference, robot.control_period),
            settings=settings,
            reference=reference,
        )

    @property
    def scored_samples(self) -> slice:
        first_index = _count_steps(LEAD_IN_S, self.robot.control_period)
        return slice(first_index, first_index + len(self.reference.position))

    @cached_property
    def reference_path(self) -> Array:
        """(steps + 1, driven) the reference, with its rest before and after."""
        samples = self.scored_samples
        padding = (samples.start, self.step_count + 1 - samples.stop)
        return np.pad(self.reference.position, (padding, (0, 0)), "edge")

    def with_fitted_robot(self, robot: CommandedRobot, dynamics: DynamicsParameters) -> Self:
        reference = load_reference(self.settings, robot, dynamics)
        step_count = _count_episode_steps(reference, robot.control_period)
        return replace(
            self, robot=robot, reference=reference, step_count=step_count, notices=reference.notes
        )

    def create_policy(self, dynamics: DynamicsParameters | None = None) -> WaypointPolicy:
        return WaypointPolicy.for_robot(self.robot, self.step_count)

    def compute_returns(self, trajectory: Trajectory) -> Array:
        position = trajectory.position
        return -(self._compute_tool_error(position) + self._compute_joint_error(position))

    def itemize_return(self, trajectory: Trajectory) -> ItemizedReturn:
        terms = {
            "tool_error_mm": -self._compute_tool_error(trajectory.position).item(),
            "joint_error_mrad": -self._compute_joint_error(trajectory.position).item(),
        }
        return ItemizedReturn(total=sum(terms.values()), terms=terms)

    def format_errors(self, position: Array) -> str:
        """Return the RMS errors of (steps + 1, joints) measured positions, for the user."""
        return (
            f"{self._compute_tool_error(position):.3g} mm at {self.robot.tool_link} "
            f"({self._compute_joint_error(position):.3g} mrad in the joints)"
        )

    def _compute_tool_error(self, position: Array) -> Array:
        """Return the (...) RMS errors in mm. The passive joints are where they were measured."""
        robot = self.robot
        measured_position = position[..., self.scored_samples, :]
        reference_position = measured_position.copy()
        reference_position[..., : robot.driven_count] = self.reference.position
        transforms = robot.model.compute_link_transform(
            robot.tool_link, np.stack([measured_position, reference_position])
        )
        offset = transforms[0, ..., :3, 3] - transforms[1, ..., :3, 3]
        return 1000 * np.sqrt(np.sum(offset**2, axis=-1).mean(axis=-1))

    def _compute_joint_error(self, position: Array) -> Array:
        """Return the (...) RMS errors in mrad. For a prismatic joint, 0.1 mm count as 1 mrad."""
        robot = self.robot
        error = position[..., self.scored_samples, : robot.driven_count] - self.reference.position
        return 1000 * np.sqrt(np.mean((error / robot.driven_limits.unit_scale) ** 2, axis=(-2, -1)))


def _count_steps(duration_s: float, period: float) -> int:
    return math.ceil(round(duration_s / period, 6))  # a rounding error must not add a step


def _count_episode_steps(reference: Reference, period: float) -> int:
    return _count_steps(LEAD_IN_S, period) + reference.step_count + _count_steps(LEAD_OUT_S, period)
