"""Converts raw setting values from files and command lines to the types of the schema."""

import difflib
import os
import re
import shlex
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import CODE_SETTING_NAMES, Settings, merge_values
from bpe_ros.settings.group import SettingsGroup
from bpe_ros.settings.yaml_file import parse_yaml

ROS_BUILTIN_PARAMETERS = ("use_sim_time", "start_type_description_service", "qos_overrides")
PARAMS_PREFIX = "params."  # starts the name of a setting that is passed to the user's reward


def convert_values(raw_values: Mapping[str, Any], base_directory: Path) -> dict[str, Any]:
    """Check the names in `raw_values`, parse text, and resolve paths against `base_directory`."""
    converted: dict[str, Any] = {}
    params = {}
    for name, value in raw_values.items():
        if name in Settings.model_fields:
            converted[name] = _convert_value(name, value, base_directory)
        elif str(name).startswith(PARAMS_PREFIX):
            parsed_value = parse_yaml(value, name) if isinstance(value, str) else value
            params[name.removeprefix(PARAMS_PREFIX)] = parsed_value
        elif str(name).partition(".")[0] not in ROS_BUILTIN_PARAMETERS:
            matches = difflib.get_close_matches(str(name).lower(), Settings.model_fields, n=1)
            advice = f"did you mean {matches[0]}?" if matches else "`bpe settings` lists them"
            raise BpeError(f"there is no setting {name}; {advice}")
    if params:
        return merge_values(converted, {"params": params})
    return converted


def _convert_value(name: str, value: Any, base_directory: Path) -> Any:
    field = Settings.model_fields[name]
    is_text = isinstance(value, str)
    if value is None or (is_text and not value):
        if name == "duration":  # its default depends on the setting `trajectory`
            return None
        return field.get_default(call_default_factory=True)
    if name == "trial_command":
        return _split_command(value, base_directory)
    if name in CODE_SETTING_NAMES and is_text:
        return _resolve_code_reference(value, base_directory)
    types = _collect_types(field.annotation)
    if Path in types and not types & {list, tuple}:
        return _resolve_path(value, base_directory)
    is_structured = any(issubclass(kind, list | tuple | dict | SettingsGroup) for kind in types)
    if is_text and is_structured and value.lstrip()[:1] in "[{":
        value = parse_yaml(value, name)
    if name == "objects" and isinstance(value, dict):
        return {
            object_name: _resolve_object_urdf(object_fields, base_directory)
            for object_name, object_fields in value.items()
        }
    if Path in types and float in types:  # numbers, or a file of them
        is_file = isinstance(value, os.PathLike) or str(value).endswith((".yaml", ".yml"))
        return _resolve_path(value, base_directory) if is_file else value
    if Path in types:
        paths = value if isinstance(value, list) else [value]
        return [_resolve_path(path, base_directory) for path in paths]
    if types == {list, str} and isinstance(value, str):
        return [value]
    if int in types and isinstance(value, str) and re.fullmatch(r"[\d.]+[eE]\+?\d\d?", value):
        return float(value)  # as in `episodes:=1e4`
    return value


def _split_command(command: Any, base_directory: Path) -> list[Any]:
    """Return the arguments of `command`, with names of files in `base_directory` as paths."""
    try:
        arguments = command
        if isinstance(command, str) and command.startswith("["):
            arguments = parse_yaml(command, "trial_command")
        elif isinstance(command, str):
            arguments = shlex.split(command)
        paths = [base_directory / argument for argument in arguments]
    except (TypeError, ValueError) as error:
        raise BpeError(f"trial_command must be a program and its arguments: {error}") from None
    return [
        str(path) if os.path.isfile(path) else argument  # noqa: PTH113 - this never raises
        for argument, path in zip(arguments, paths, strict=True)
    ]


def _resolve_object_urdf(object_fields: Any, base_directory: Path) -> Any:
    if isinstance(object_fields, dict) and object_fields.get("urdf"):
        return object_fields | {"urdf": _resolve_path(object_fields["urdf"], base_directory)}
    return object_fields


def _collect_types(annotation: Any) -> set[Any]:
    """Return every type that `annotation` mentions."""
    types = set()
    for argument in typing.get_args(annotation):
        types |= _collect_types(argument)
    origin = typing.get_origin(annotation) or annotation
    if isinstance(origin, type):
        types.add(origin)
    return types


def _resolve_path(value: Any, base_directory: Path) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    return base_directory / os.path.expanduser(value)  # noqa: PTH111 - this never raises


def _resolve_code_reference(reference: str, base_directory: Path) -> str:
    """Give `module:attribute` an absolute path if the module is in `base_directory`."""
    module_name, separator, attribute = reference.rpartition(":")
    if not separator:
        return reference
    file_path = _resolve_path(module_name.removesuffix(".py") + ".py", base_directory)
    if file_path.is_file():
        return f"{file_path}:{attribute}"
    module_path = base_directory / module_name
    package_name = Path(module_name).name.partition(".")[0]
    if package_name and (module_path.with_name(package_name) / "__init__.py").is_file():
        return f"{module_path}:{attribute}"
    return reference
