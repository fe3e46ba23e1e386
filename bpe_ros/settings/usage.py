"""Rejects settings that would have no effect on a command. Task settings are checked by tasks."""

from collections.abc import Collection, Iterable

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import MOTION_PERMISSION_NAMES, Settings
from bpe_ros.settings.hardware import HardwareSettings, SimulatedRobotSettings
from bpe_ros.settings.library import LibrarySettings
from bpe_ros.settings.optimizer import OptimizerSettings
from bpe_ros.settings.tasks import TuningTaskSettings
from bpe_ros.settings.tuning import TuningSettings

SIMULATION_NAMES = ("workers", "cluster", "randomise", "cost_noise")
FIT_NAMES = ("recordings", "effort_scale")
SEARCH_NAMES = (
    *OptimizerSettings.model_fields,
    *LibrarySettings.model_fields,
    "init_from",
    "library",
    "model_based",
)
UNUSED_NAMES_BY_COMMAND = {
    "learn": ("tasks", "vary", "runs", "follow", "wait_for_targets", *FIT_NAMES),
    "library": ("follow", "wait_for_targets", "rqt", "rviz", *FIT_NAMES),
    "deploy": (*SEARCH_NAMES, "episodes", "resume", "reward_topic", *FIT_NAMES),
    "identify": ("follow", "wait_for_targets", "recordings"),
    "fit": (
        *SEARCH_NAMES,
        *SIMULATION_NAMES,
        *MOTION_PERMISSION_NAMES,
        "episodes",
        "resume",
        "backend",
    ),
    "check": (),
}


def reject_settings(names: Collection[str], context: str) -> None:
    """Raise `BpeError` if there are any `names`, which would have no effect on `context`."""
    if names:
        raise BpeError(f"{', '.join(names)} would have no effect on {context}")


def reject_unused_settings(command: str, settings: Settings, override_names: Iterable[str]) -> None:
    """Raise `BpeError` if one of `override_names` would have no effect on `command`.

    Only overrides are checked, so that one file can serve both simulation and the robot.
    """
    nondefault_names = settings.get_nondefault_names()
    changed_names = [name for name in override_names if name in nondefault_names]
    for context, unused_names in _list_unused_names(command, settings).items():
        reject_settings([name for name in changed_names if name in unused_names], context)


def _list_unused_names(command: str, settings: Settings) -> dict[str, Collection[str]]:
    """Return the names of the settings that have no effect, by the context that ignores them."""
    simulated_robot_names = tuple(SimulatedRobotSettings.model_fields)
    unused_names: dict[str, Collection[str]] = {f"bpe {command}": UNUSED_NAMES_BY_COMMAND[command]}
    if settings.tune:
        names = {"library", "rank", "space", "model_based"}
        if not settings.get_group(TuningTaskSettings).uses_robot_task:
            names |= {*HardwareSettings.model_fields, *simulated_robot_names, "init_from"}
        unused_names["tune"] = names - {"armed"}
    else:
        unused_names["a run without tune"] = tuple(TuningSettings.model_fields)
    if settings.is_on_robot:
        unused_names["backend robot"] = SIMULATION_NAMES
        if not settings.sim_robot:
            unused_names["a robot without sim_robot:=true"] = (*simulated_robot_names, "payload")
    elif command != "check":
        robot_names = ("model_based", *MOTION_PERMISSION_NAMES, *simulated_robot_names)
        unused_names[f"backend {settings.backend}"] = robot_names
    return unused_names
