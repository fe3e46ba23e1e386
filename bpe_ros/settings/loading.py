"""Loads settings from a YAML file and the `name:=value` arguments that override it."""

import os
import re
import reprlib
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import MOTION_PERMISSION_NAMES, Settings, merge_values
from bpe_ros.settings.conversion import convert_values
from bpe_ros.settings.scene import ObjectSettings
from bpe_ros.settings.yaml_file import read_settings_file

TRUE_SCALARS = ("true", "yes", "on", "1")
EXPECTED_FORMS = {
    "home": "a list of numbers, or numbers by joint name",
    "goal": "free, a list of numbers, or a number or free for each joint name",
    "policy_parameters": "a range for each name, as in {kp: [1, 100]}",
    "sim_payload": "a mass of 0 to 10000 kg, or as in {mass: 2, link: hand, position: [0, 0, 0.1]}",
}


def load_settings(
    file: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
) -> Settings:
    """Return the validated settings of `file`, with `overrides` applied.

    An override may be text, as on a command line. The override `config` is an alias of `file`.
    """
    overrides = dict(overrides or {})
    config = overrides.pop("config", None)
    if file and config:
        raise BpeError(f"two settings files are named: {file} and {config}")
    file_values = _load_file_values(file or config)
    setting_values = merge_values(file_values, convert_values(overrides, Path.cwd()))
    try:
        return Settings(**setting_values)
    except ValidationError as error:
        raise BpeError(_format_validation_error(error, setting_values)) from None


def parse_arguments(arguments: Iterable[str]) -> tuple[str | None, dict[str, str]]:
    """Return the file and the overrides in `[FILE] [name:=value ...]`."""
    file = None
    overrides = {}
    for argument in arguments:
        name, separator, value = argument.partition(":=")
        if separator:
            overrides[name] = value
        elif "=" in argument and not Path(argument).exists():
            raise BpeError(f"write {argument} as {argument.replace('=', ':=', 1)}")
        elif file is None:
            file = argument
        else:
            raise BpeError(
                f"{argument} is not name:=value, and {file} is already the settings file"
            )
    return file, overrides


def _load_file_values(file: object) -> dict[str, Any]:
    """Return the converted values of `file`, without the permissions, which a file cannot set."""
    if not file:
        return {}
    if not isinstance(file, str | os.PathLike):
        raise BpeError(f"config must be the path of a settings file, not {type(file).__name__}")
    path = Path(file).expanduser()
    file_values = convert_values(read_settings_file(path), path.absolute().parent)
    for name in (*MOTION_PERMISSION_NAMES, "trust_code"):
        if str(file_values.pop(name, None)).lower() in TRUE_SCALARS:
            reason = f"only {name}:=true in the command itself gives that permission"
            print(f"{name} in {file} is ignored: {reason}", file=sys.stderr)
    return file_values


def _format_validation_error(error: ValidationError, setting_values: Mapping[str, Any]) -> str:
    """Return a one-line message about the first invalid value."""
    details = error.errors()[0]
    location = details["loc"]
    cause = details["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    cause = re.sub("a valid (tuple|list)", "a list, as in [a, b]", cause)
    if not location:
        return cause
    name = str(location[0])
    # Within `tune`, a location is (setting, node, parameter), or ends in "[key]" for a node name.
    if name == "tune" and len(location) > 2 and location[2] != "[key]":
        return f"tune must give {location[1]} {location[2]} as [lowest, highest]"
    if name == "objects" and len(location) > 1:
        if details["type"] == "extra_forbidden":
            cause = f"unknown field; the fields are {', '.join(ObjectSettings.model_fields)}"
        return f"{'.'.join(map(str, location[:3]))}: {cause}"
    if name in EXPECTED_FORMS:
        cause = f"it should be {EXPECTED_FORMS[name]}"
    return f"{name} cannot be {reprlib.repr(setting_values[name])}: {cause}"
