"""Tasks: initial conditions, rewards and success criteria. Each task has a settings group."""

import re
from typing import TYPE_CHECKING

from bpe_ros.core.errors import BpeError
from bpe_ros.core.registry import Registry
from bpe_ros.core.source_files import is_class_reference
from bpe_ros.core.user_code import CodeReference
from bpe_ros.settings import TASK_SETTING_NAMES, Settings
from bpe_ros.settings.tasks import CustomTaskSettings
from bpe_ros.tasks.base import Task

if TYPE_CHECKING:
    from bpe_ros.commands.base import CommandedRobot
    from bpe_ros.tasks.custom import CustomTask

CODE_REFERENCE_PATTERN = r".+:[\w.]+"  # a Gymnasium id has a hyphen, as in `module:Name-v0`

BUILT_IN_TASKS: Registry[type[Task]] = Registry(
    {
        "pendulum": "bpe_ros.tasks.pendulum:PendulumTask",
        "arm": "bpe_ros.tasks.arm:ArmTask",
        "track": "bpe_ros.tasks.track:TrackTask",
        "identify": "bpe_ros.tasks.identification:IdentificationTask",
    }
)
"""The task class for each built-in value of the setting `task`."""

_IMPLICIT_TASKS: Registry[type[Task]] = Registry(
    {
        "gymnasium": "bpe_ros.tasks.gymnasium_task:GymnasiumTask",
        "tuning": "bpe_ros.tuning.task:TuningTask",
    }
)


def create_task(
    settings: Settings, load_user_code: bool = True, reject_unused: bool = True
) -> Task:
    """Return the task that `settings` name. Only that task's module is imported.

    Args:
        load_user_code: if False, a reward function's file is not run until an episode is scored.
            See `needs_user_code` for the files that are run regardless.
        reject_unused: whether to raise `BpeError` for a task setting that would have no effect.
    """
    if not settings.tune and _is_custom_task(settings):
        task: Task = _create_custom_task(settings, load_user_code)
    else:
        task_class = _get_task_class(settings)
        task = task_class.from_settings(settings.get_group(task_class.settings_group))
    if reject_unused:
        _reject_unused_settings(task, settings)
    return task


def load_task_robot(settings: Settings) -> "CommandedRobot | None":
    """Return the robot of the setting `urdf` or of a built-in task, without running user code."""
    settings = settings.without_tuning()
    if settings.trajectory:
        from bpe_ros.commands.trajectory import TrajectoryInterface
        from bpe_ros.references.loading import load_reference_robot

        return load_reference_robot(settings.get_group(CustomTaskSettings), TrajectoryInterface())
    is_built_in = settings.task in BUILT_IN_TASKS
    uses_urdf = is_built_in and "urdf" in BUILT_IN_TASKS[settings.task].settings_group.model_fields
    if (settings.urdf and not uses_urdf) or _is_custom_task(settings):
        from bpe_ros.tasks.custom import CustomTask, load_custom_robot

        return load_custom_robot(settings.get_group(CustomTask.settings_group))
    if is_built_in:
        return create_task(settings, reject_unused=False).robot
    return None


def needs_user_code(settings: Settings) -> bool:
    """Return whether `create_task` executes a user's file even without `load_user_code`."""
    reference = CodeReference.parse(settings.task)
    if _is_custom_task(settings):
        return is_class_reference(reference)
    return reference.is_local  # a module that registers a Gymnasium environment


def list_unused_settings(task: Task, settings: Settings) -> list[str]:
    """Return the names of the non-default task settings that have no effect on `task`."""
    used_names = task.settings_group.model_fields.keys() - task.unused_settings
    return [
        name
        for name in settings.get_nondefault_names()
        if name in TASK_SETTING_NAMES and name not in used_names
    ]


def format_task_name(settings: Settings) -> str:
    """Return the name of the task for messages, without the directory of its file."""
    if settings.tune:
        return "parameters"
    return CodeReference.parse(settings.task).short_name


def _is_custom_task(settings: Settings) -> bool:
    return re.fullmatch(CODE_REFERENCE_PATTERN, settings.task) is not None


def _create_custom_task(settings: Settings, load_user_code: bool) -> "CustomTask":
    task_class = _get_custom_task_class(settings)
    task = task_class.from_settings(settings.get_group(CustomTaskSettings), load_user_code)
    uses_library = settings.library or settings.vary or settings.runs
    if uses_library and task.policy_class.is_planned and not settings.policy:
        # The parameters of two plans cannot be blended, but those of two networks can.
        return _create_custom_task(settings.replace(policy="mlp"), load_user_code)
    return task


def _get_custom_task_class(settings: Settings) -> type["CustomTask"]:
    if settings.trajectory:
        from bpe_ros.tasks.corridor import CorridorTask

        return CorridorTask
    from bpe_ros.tasks.custom import CustomTask

    return CustomTask


def _get_task_class(settings: Settings) -> type[Task]:
    if settings.tune:
        return _IMPLICIT_TASKS["tuning"]
    if settings.task in BUILT_IN_TASKS:
        return BUILT_IN_TASKS[settings.task]
    return _IMPLICIT_TASKS["gymnasium"]


def _reject_unused_settings(task: Task, settings: Settings) -> None:
    names = list_unused_settings(task, settings)
    if not names:
        return
    message = f"{', '.join(names)} would have no effect on task {format_task_name(settings)}"
    if names[-1].startswith("max_") and names[-1] in task.unused_settings:
        message += ": it lowers no limit of the URDF"
    raise BpeError(message)
