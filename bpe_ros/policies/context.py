"""The inputs of policy creation, and the task defaults that depend on the kind of policy."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.configurations import JointGoal
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.settings.tasks import CustomTaskSettings
from bpe_ros.signals.observation import CustomObservation


@dataclass(frozen=True)
class PolicyProfile:
    """The defaults and requirements that a kind of policy sets for a user's task.

    Attributes:
        interface_name: the name of the command interface that the policy uses.
        default_budget: the default number of simulated episodes.
        unused_settings: the names of the task settings that have no effect on the policy.
        can_swing_up: whether the policy is trained as a swing-up if the goal needs active balance.
        uses_policy_parameters: whether the setting `policy_parameters` has an effect.
    """

    interface_name: str
    default_budget: int
    unused_settings: frozenset[str] = frozenset()
    can_swing_up: bool = False
    uses_policy_parameters: bool = False


@dataclass(frozen=True, eq=False)
class PolicyContext:
    """The task that a policy is created for.

    Attributes:
        step_count: the number of control periods in an episode.
        dynamics: the most likely dynamics, for which a stabilizer is designed. Initial gains and
            scales use the robot's nominal dynamics.
        custom_observation: the user's `observe`, if the task has one.
    """

    robot: CommandedRobot
    goal: JointGoal
    step_count: int
    dynamics: DynamicsParameters
    settings: CustomTaskSettings
    custom_observation: CustomObservation | None = None

    @property
    def duration(self) -> float:
        """The length of an episode, in s."""
        return self.step_count * self.robot.control_period


def require_driven_goals(context: PolicyContext, kind: str, advice: str) -> None:
    """Raise `BpeError` if the goal of a driven joint is free, which the policy `kind` forbids."""
    is_free = context.goal.is_free & context.robot.model.is_driven
    if is_free.any():
        names = ", ".join(context.robot.joint_names[index] for index in np.flatnonzero(is_free))
        raise BpeError(f"policy {kind} needs a goal position for {names}, not free; {advice}")
