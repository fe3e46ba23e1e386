"""The common schema of settings files, ROS parameters, launch arguments and `name:=value`."""

import difflib
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import model_validator

from bpe_ros.core.errors import BpeError
from bpe_ros.settings.group import SettingsGroup
from bpe_ros.settings.hardware import HardwareSettings, SimulatedRobotSettings
from bpe_ros.settings.library import LibrarySettings
from bpe_ros.settings.optimizer import OptimizerSettings
from bpe_ros.settings.run import ProblemSettings, RunSettings
from bpe_ros.settings.tasks import (
    TASK_GROUPS,
    ArmParameters,
    CustomRobotSettings,
    PendulumParameters,
    RobotTaskSettings,
    SceneSettings,
    TaskSettings,
)
from bpe_ros.settings.tuning import TuningSettings

DEFAULT_NAMESPACE = "/bpe"
TASK_HASH_LENGTH = 12  # hexadecimal digits
GROUPS = (
    RunSettings,
    ProblemSettings,
    *TASK_GROUPS,
    OptimizerSettings,
    LibrarySettings,
    HardwareSettings,
    SimulatedRobotSettings,
)
TASK_SETTING_NAMES = [name for group in TASK_GROUPS for name in group.model_fields]
MOTION_PERMISSION_NAMES = ("armed", "may_fall")
CODE_SETTING_NAMES = ("task", "success", "policy")  # each may be a `module:attribute`


class Settings(
    SimulatedRobotSettings,
    HardwareSettings,
    LibrarySettings,
    OptimizerSettings,
    TuningSettings,
    SceneSettings,
    CustomRobotSettings,
    ArmParameters,
    PendulumParameters,
    RobotTaskSettings,
    TaskSettings,
    ProblemSettings,
    RunSettings,
):
    """Every setting, in one flat namespace."""

    @model_validator(mode="before")
    @classmethod
    def _select_tuning_backend(cls, raw_values: Any) -> Any:
        if not isinstance(raw_values, dict) or not raw_values.get("tune"):
            return raw_values
        if raw_values.get("backend", "robot") != "robot":
            raise ValueError(
                f"backend cannot be {raw_values['backend']} with tune, which sets the parameters "
                "of running nodes"
            )
        return raw_values | {"backend": "robot"}

    @property
    def is_on_robot(self) -> bool:
        """Whether episodes run on a robot, a simulated robot or tuned nodes."""
        return self.backend == "robot"

    def without_tuning(self) -> "Settings":
        """Return the settings of the robot's task alone."""
        return self.replace(tune={}) if self.tune else self

    def get_explicit_values(self) -> dict[str, Any]:
        """Return the settings that were set explicitly, as JSON-compatible values."""
        return self.model_dump(mode="json", exclude_unset=True)

    def get_nondefault_names(self) -> list[str]:
        """Return the names of the settings that differ from their defaults."""
        return list(self.model_dump(exclude_defaults=True))

    def get_group[Group: SettingsGroup](self, group: type[Group]) -> Group:
        """Return the settings of `group` alone."""
        return group(**{name: getattr(self, name) for name in group.model_fields})

    def get_value(self, name: str) -> Any:
        """Return the value of a setting, or of `params.NAME`."""
        setting_name, _, key = name.partition(".")
        value = getattr(self, setting_name)
        return value.get(key) if key else value

    def replace(self, **changes: Any) -> "Settings":
        """Return a validated copy with `changes` applied."""
        return Settings(**merge_values(self.get_explicit_values(), changes))

    def get_stored_values(self) -> dict[str, Any]:
        """Return the settings that a run stores: all but permissions and per-process settings."""
        transient_names = {*RunSettings.model_fields, *MOTION_PERMISSION_NAMES} - {"episodes"}
        if "effort_scale" in self.get_nondefault_names():  # it describes the run's recordings
            transient_names.remove("effort_scale")
        return self.model_dump(mode="json", exclude=transient_names)

    def get_problem_values(self) -> dict[str, Any]:
        """Return the settings that a resumed run must not change."""
        changeable_names = {
            *RunSettings.model_fields,
            *HardwareSettings.model_fields,
            *SimulatedRobotSettings.model_fields,
        }
        changeable_names -= {"sim_robot", "sim_mass", "sim_payload"}
        return self.model_dump(mode="json", exclude=changeable_names)

    def compute_task_hash(self) -> str:
        """Return a hash of the task and backend settings, without the optimizer and the seed."""
        names = (*TASK_SETTING_NAMES, "backend", "sim_robot")
        hashed_values = {name: getattr(self, name) for name in names}
        hashed_values["model"] = bool(self.model)
        hashed_values["objects"] = {
            name: object_settings.model_dump(exclude={"urdf"})
            for name, object_settings in self.objects.items()
        }
        for name, value in hashed_values.items():
            if isinstance(value, str | Path):  # another machine may use another directory
                hashed_values[name] = Path(value).name
        return hashlib.sha256(repr(hashed_values).encode()).hexdigest()[:TASK_HASH_LENGTH]


def merge_values(base_values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base_values` with `changes` applied. Entries of `params` are changed individually.

    Raises:
        BpeError: if `base_values` has `params`, and `changes` names an entry that is not in them.
    """
    merged = {**base_values, **changes}
    params = base_values.get("params")
    changed_params = changes.get("params")
    if params and isinstance(params, dict) and isinstance(changed_params, dict):
        for name in changed_params.keys() - params.keys():
            closest_name = difflib.get_close_matches(str(name), params, n=1, cutoff=0)[0]
            raise BpeError(f"there is no params.{name}; did you mean params.{closest_name}?")
        merged["params"] = params | changed_params
    return merged
