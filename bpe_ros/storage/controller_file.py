"""Saves and loads `controller.npz`, `initial.npz` and the candidate file of each episode."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import load_arrays, save_arrays
from bpe_ros.core.parameterization import Parameterization, Solution
from bpe_ros.policies.serialization import deserialize_policy, serialize_policy
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.file_names import CONTROLLER_FILE
from bpe_ros.storage.migrations.controller import migrate_controller_arrays

if TYPE_CHECKING:
    from bpe_ros.storage.run_directory import RunDirectory


@dataclass(frozen=True)
class RunInputLoader:
    """Derives the values that a controller's file lacks from the settings of the file's run.

    The methods defer their imports, so that loading a controller stays fast.
    """

    controller_path: Path
    trust_code: bool

    def load_control_period(self) -> float:
        from bpe_ros.storage.run_settings import load_robot_settings
        from bpe_ros.tasks import load_task_robot

        run = self._find_run()
        robot = load_task_robot(load_robot_settings(run, self.trust_code))
        if robot is None:
            raise BpeError(f"the task of the run {run.path} has no control period")
        return robot.control_period

    def load_local_policy(self) -> Parameterization:
        from bpe_ros.storage.run_settings import load_task_settings
        from bpe_ros.storage.trust import UntrustedCodeError
        from bpe_ros.tasks import create_task

        try:
            settings = load_task_settings(self._find_run(), self.trust_code)
        except UntrustedCodeError as error:
            raise error.with_remedy("call load_controller with trust_code=True") from None
        return create_task(settings, load_user_code=False, reject_unused=False).create_policy()

    def _find_run(self) -> "RunDirectory":
        from bpe_ros.storage.run_directory import find_run_directory

        run = find_run_directory(self.controller_path.parent)
        run = run or find_run_directory(self.controller_path)
        if run is None:
            raise BpeError(
                f"{self.controller_path} does not store how signals become its inputs: load it "
                "from its run directory, with trust_code=True if that needs the run's code"
            )
        return run


def save_controller(controller: Controller, path: Path) -> None:
    """Write `controller` to the file at `path`, atomically."""
    arrays: dict[str, Any] = {
        "policy": serialize_policy(controller.policy),
        "members": controller.members,
        "joints": np.array(controller.joints, dtype=str),
    }
    if controller.control_period is not None:
        arrays["control_period"] = controller.control_period
    save_arrays(path, arrays)


def load_controller(run_dir: str | os.PathLike[str], trust_code: bool = False) -> Controller:
    """Return the controller of a run, without executing any code.

    Args:
        run_dir: the run's directory, or a controller's `.npz` file.
        trust_code: whether `reset` and `compute_command` may execute code that is stored in the
            run, such as the method `observe` of a `bpe_ros.Task` subclass.
    """
    if not isinstance(run_dir, str | os.PathLike):
        raise BpeError(f"run_dir must be a string or a path, not {type(run_dir).__name__}")
    if not isinstance(trust_code, bool):
        raise BpeError(f"trust_code must be True or False, not {trust_code!r}")
    path = Path(run_dir).expanduser()
    if not path.exists():
        raise BpeError(f"{path} does not exist")
    file_path = path if path.is_file() else path / CONTROLLER_FILE
    arrays = migrate_controller_arrays(load_arrays(file_path), file_path)
    try:
        return Controller(
            solution=Solution(deserialize_policy(str(arrays["policy"])), arrays["members"]),
            joints=arrays["joints"].tolist(),
            control_period=_parse_control_period(arrays.get("control_period")),
            input_loader=RunInputLoader(file_path.absolute(), trust_code),
        )
    except (KeyError, TypeError, ValueError) as error:
        raise BpeError(f"{path} contains no valid controller ({error})") from None


def _parse_control_period(stored_value: Any) -> float | None:
    if stored_value is None:
        return None
    control_period = float(stored_value)
    if not 0 < control_period < math.inf:
        raise ValueError(f"control_period must be positive and finite, not {control_period}")
    return control_period
