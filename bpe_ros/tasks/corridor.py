"""A user's reward for a motion that stays near a given trajectory."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.commands.trajectory import TrajectoryInterface
from bpe_ros.core.errors import BpeError
from bpe_ros.policies.base import Policy
from bpe_ros.policies.offset import OffsetPolicy
from bpe_ros.references.loading import load_reference, load_reference_robot
from bpe_ros.robot.configurations import JointGoal
from bpe_ros.robot.corridor import Corridor
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.settings.tasks import CustomTaskSettings
from bpe_ros.tasks.custom import CustomTask, EpisodeSetup


@dataclass(frozen=True, eq=False, kw_only=True)
class CorridorTask(CustomTask):
    """An episode lasts as long as the setting `trajectory`, and its goal is the last point."""

    @classmethod
    def load_episode_setup(cls, settings: CustomTaskSettings) -> EpisodeSetup:
        return _create_setup(settings, load_reference_robot(settings, TrajectoryInterface()))

    @classmethod
    def select_policy_class(
        cls, settings: CustomTaskSettings, setup: EpisodeSetup, has_custom_observation: bool
    ) -> type[Policy]:
        if has_custom_observation:
            raise BpeError("observe is for the policies mlp and linear, not for a trajectory")
        return OffsetPolicy

    def with_fitted_robot(self, robot: CommandedRobot, dynamics: DynamicsParameters) -> Self:
        setup = _create_setup(self.settings, robot, dynamics)
        return replace(self, robot=setup.robot, step_count=setup.step_count, notices=setup.notices)


def _create_setup(
    settings: CustomTaskSettings,
    robot: CommandedRobot,
    fitted_dynamics: DynamicsParameters | None = None,
) -> EpisodeSetup:
    reference = load_reference(settings, robot, fitted_dynamics)
    position = robot.append_passive_positions(reference.position)
    corridor = Corridor(robot.model, robot.tool_link, position, radius_m=settings.corridor)
    return EpisodeSetup(
        robot=replace(robot, corridor=corridor),
        goal=JointGoal(position=position[-1], is_free=np.zeros(robot.joint_count, bool)),
        step_count=reference.step_count,
        notices=reference.notes,
    )
