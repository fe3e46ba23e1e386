"""Checks a solution against a task without running it."""

from typing import Any

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault
from bpe_ros.core.parameterization import Solution
from bpe_ros.storage.controller import Controller
from bpe_ros.training.problem import Problem


def check_motion(robot: CommandedRobot, solution: Solution[Any]) -> Fault | None:
    """Return a fault if `solution` plans a trajectory that must not be sent to `robot`."""
    if robot.command_interface.is_streamed:
        return None
    return robot.check_path(Controller(solution).trajectory())


def validate_controller(controller: Controller, problem: Problem, source: object) -> None:
    """Raise `BpeError` unless the task of `problem` can run `controller`.

    Args:
        source: the origin of `controller`, for error messages.
    """
    controller.validate_joints(problem.task.joint_names, source)
    if not problem.task.is_policy_compatible(controller.policy, problem.policy):
        raise BpeError(f"these settings select another policy than the one stored in {source}")
