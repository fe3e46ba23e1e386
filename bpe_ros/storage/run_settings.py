"""The settings of a stored run, for each use: executing, scoring, deploying and resuming it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.settings.usage import reject_unused_settings
from bpe_ros.storage.file_names import URDF_FILE
from bpe_ros.storage.identification_settings import convert_to_identification
from bpe_ros.storage.migrations.settings import keep_stored_network, migrate_settings
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.snapshot import FILE_SETTING_NAMES, Snapshot
from bpe_ros.storage.trust import (
    require_trust_to_create_task,
    require_trust_to_expand_xacro,
    require_trust_to_score,
)

# The settings that are reset when a run on a simulated robot is deployed on a real robot.
REAL_ROBOT_DEFAULTS = {"state_timeout": None, "command_timeout": None, "use_sim_time": False}


def load_command_settings(
    command: str, file: str | os.PathLike[str] | None, overrides: Mapping[str, Any]
) -> Settings:
    """Return the settings of `bpe COMMAND`, and reject `overrides` that would have no effect.

    For `deploy`, the result includes the run's stored settings. For a resume, the caller gets the
    stored settings from `load_resumed_settings`.
    """
    settings = load_settings(file, overrides)
    if command == "deploy":
        settings = load_deployment_settings(settings)
    if command == "learn" and not settings.resume:
        settings = keep_stored_network(settings, settings.init_from)
    if command == "identify":
        settings = convert_to_identification(settings, overrides)
    effective_settings = settings
    if command in ("learn", "identify") and settings.resume:
        effective_settings = load_resumed_settings(settings)
    reject_unused_settings(command, effective_settings, overrides)
    return settings


def load_task_settings(run: RunDirectory, trust_code: bool = False) -> Settings:
    """Return the settings for creating a task and a policy without calling the reward."""
    settings = run.load_settings()
    require_trust_to_create_task(settings, run.path, trust_code)
    return _complete_settings(run, settings, trust_code)


def load_robot_settings(run: RunDirectory, trust_code: bool = False) -> Settings:
    """Return the settings for `tasks.load_task_robot`, which executes none of the user's code."""
    if not run.has_snapshot:  # the migration of format 1 settings creates the task
        return load_task_settings(run, trust_code)
    return _complete_settings(run, run.load_settings(), trust_code)


def load_scoring_settings(run: RunDirectory, command_settings: Settings) -> Settings:
    """Return the settings for a task whose reward is called, overridden by `command_settings`."""
    snapshot = run.load_snapshot()
    settings = snapshot.select_code_settings() if snapshot else run.load_settings()
    _require_trust_to_score(run, snapshot, settings, command_settings)
    settings = _complete_settings(run, settings, command_settings.trust_code)
    return settings.replace(**command_settings.get_explicit_values())


def load_deployment_settings(command_settings: Settings) -> Settings:
    """Return the settings of the run in `run_dir`, overridden by `command_settings`."""
    if command_settings.run_dir is None:
        raise BpeError("deploying needs run_dir, the directory of the run whose controller to use")
    run = RunDirectory(command_settings.run_dir)
    settings = load_task_settings(run, command_settings.trust_code)
    overrides = _get_overrides(command_settings)
    defaults: dict[str, Any] = {
        "wait_for_targets": run.library_path.exists() and "params" not in overrides
    }
    if settings.sim_robot and not overrides.get("sim_robot", True):
        defaults |= REAL_ROBOT_DEFAULTS
    return settings.replace(**defaults | overrides | {"backend": "robot"})


def load_resumed_settings(command_settings: Settings) -> Settings:
    """Return the settings of the run in `run_dir`, overridden by `command_settings`.

    Raises:
        BpeError: if an override or an edited file changes the problem.
    """
    if command_settings.run_dir is None:
        raise BpeError("resume needs run_dir, the directory of the run to continue")
    run = RunDirectory(command_settings.run_dir)
    trust_code = command_settings.trust_code
    overrides = _get_overrides(command_settings)
    settings = run.load_settings()
    snapshot = run.load_snapshot()
    if snapshot:
        _complete_settings(run, settings, trust_code)  # before any xacro file is expanded
        settings, overrides = _select_resumed_files(snapshot, overrides)
    _require_trust_to_score(run, snapshot, settings, command_settings)
    if not snapshot and run.checkpoint_path.exists():
        settings = _complete_settings(run, settings, trust_code)
    settings = keep_stored_network(settings, run.path)
    resumed_settings = settings.replace(**overrides)
    _require_same_problem(settings, resumed_settings)
    return resumed_settings


def _get_overrides(command_settings: Settings) -> dict[str, Any]:
    explicit_values = command_settings.get_explicit_values()
    return {name: value for name, value in explicit_values.items() if value is not None}


def _complete_settings(run: RunDirectory, settings: Settings, trust_code: bool) -> Settings:
    """Validate the URDF files that `settings` name, and return `settings` in the current format."""
    require_trust_to_expand_xacro(settings, run.path, trust_code)
    if not run.has_snapshot:
        return migrate_settings(settings, run.controller_path)
    if settings.urdf and not Path(settings.urdf).is_file():
        raise BpeError(f"{run.path} is missing its expanded URDF, {URDF_FILE}")
    return keep_stored_network(settings, run.path)


def _require_trust_to_score(
    run: RunDirectory, snapshot: Snapshot | None, settings: Settings, command_settings: Settings
) -> None:
    require_trust_to_score(
        settings,
        run.path,
        trust_code=command_settings.trust_code,
        is_moved=snapshot is None or snapshot.is_moved,
        override_names=command_settings.get_nondefault_names(),
    )


def _select_resumed_files(
    snapshot: Snapshot, overrides: Mapping[str, Any]
) -> tuple[Settings, dict[str, Any]]:
    """Return the settings to resume with, and the `overrides` that change a setting.

    An override that names a file's original or its copy in the run is omitted.
    """
    copy_values = snapshot.stored_settings.model_dump(mode="json")
    remaining_overrides = {}
    is_original_named = False
    for name, value in overrides.items():
        if name not in FILE_SETTING_NAMES:
            remaining_overrides[name] = value
        elif value == copy_values[name]:
            continue
        elif value == snapshot.original_values.get(name):
            is_original_named = True
        else:
            remaining_overrides[name] = value
    return snapshot.select_resume_settings(is_original_named), remaining_overrides


def _require_same_problem(stored_settings: Settings, resumed_settings: Settings) -> None:
    resumed_values = resumed_settings.get_problem_values()
    changes = [
        f"{name} ({stored_value} to {resumed_values[name]})"
        for name, stored_value in stored_settings.get_problem_values().items()
        if stored_value != resumed_values[name]
    ]
    if changes:
        raise BpeError(
            f"a resumed run cannot change {', '.join(changes)}; start a new one with init_from"
        )
