"""The settings of `bpe identify`, which may come from the settings file of any task."""

from collections.abc import Collection
from typing import Any

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import TASK_SETTING_NAMES, Settings
from bpe_ros.settings.tasks import CustomTaskSettings
from bpe_ros.settings.usage import SEARCH_NAMES, SIMULATION_NAMES, reject_settings
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.tasks import load_task_robot
from bpe_ros.tasks.identification import (
    DEFAULT_DURATION_S,
    IDENTIFICATION_TASK_NAME,
    JOB_SETTING_NAMES,
    MAX_RATE_HZ,
    MIN_RATE_HZ,
)

FIXED_VALUES = {"task": IDENTIFICATION_TASK_NAME, "backend": "robot"}
DEFAULT_HOME_TOLERANCE_RAD = 0.1  # a payload that is still unknown makes a servo sag
MOTION_SETTING_NAMES = ("duration", "reach")  # another task's values are for its own motion
UNUSED_SETTING_NAMES = frozenset(
    {
        *JOB_SETTING_NAMES,
        *SEARCH_NAMES,
        *SIMULATION_NAMES,
        *(name for name in TASK_SETTING_NAMES if name not in CustomTaskSettings.model_fields),
        "episodes",
    }
)


def convert_to_identification(settings: Settings, override_names: Collection[str]) -> Settings:
    """Return the settings of the task `identify` for the robot, scene and limits of `settings`.

    Args:
        override_names: the settings that come from the command line, and not from a file.

    Raises:
        BpeError: if an override would have no effect, or another kind of run is resumed.
    """
    values = settings.get_explicit_values()
    rejected_names = [name for name in override_names if name in UNUSED_SETTING_NAMES]
    rejected_names += [
        name
        for name, value in FIXED_VALUES.items()
        if name in override_names and values[name] != value
    ]
    reject_settings(rejected_names, "bpe identify")
    omitted_names = set(UNUSED_SETTING_NAMES)
    if values.get("task", IDENTIFICATION_TASK_NAME) != IDENTIFICATION_TASK_NAME:
        omitted_names |= set(MOTION_SETTING_NAMES) - set(override_names)
    values = {name: value for name, value in values.items() if name not in omitted_names}
    if "rate" in values and "rate" not in override_names:
        values["rate"] = min(max(settings.rate, MIN_RATE_HZ), MAX_RATE_HZ)
    if settings.trajectory and not settings.joints:
        tracked_robot = load_task_robot(settings)  # it has the joints that the trajectory names
        assert tracked_robot is not None
        values["joints"] = list(tracked_robot.model.driven_joint_names)
    if settings.objects:
        values |= _convert_scene(settings)
    if settings.resume:
        _require_identification_run(settings)
    else:
        values.setdefault("duration", DEFAULT_DURATION_S)
        values.setdefault("home_tolerance", DEFAULT_HOME_TOLERANCE_RAD)
    return Settings(**values | FIXED_VALUES)


def _convert_scene(settings: Settings) -> dict[str, Any]:
    """Return `objects` and `may_touch` for a motion without contacts, which efforts would include.

    A free object becomes an obstacle at its initial pose. A held object counts as the payload.
    """
    objects = {}
    for name, object_settings in settings.objects.items():
        if not (object_settings.link and object_settings.mass):
            objects[name] = object_settings.model_dump(
                mode="json", exclude={"mass", "string", "release"}
            )
    tool_names = {name for name, fields in objects.items() if "link" in fields}
    untouchable_names = settings.objects.keys() - tool_names
    may_touch = {
        name: [other_name for other_name in other_names if other_name not in untouchable_names]
        for name, other_names in settings.may_touch.items()
        if name not in untouchable_names
    }
    return {"objects": objects, "may_touch": may_touch}


def _require_identification_run(settings: Settings) -> None:
    if settings.run_dir is None:
        raise BpeError("resume needs run_dir, the directory of the run to continue")
    if RunDirectory(settings.run_dir).load_settings().task != IDENTIFICATION_TASK_NAME:
        raise BpeError(f"{settings.run_dir} is not from bpe identify; resume it with bpe learn")
