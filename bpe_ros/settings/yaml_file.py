"""Parses YAML settings, as a plain mapping or in the format of a ROS parameter file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings

MAX_FILE_BYTES = 2**20
MAX_NAMESPACE_DEPTH = 4
NULL_SCALARS = ("", "~", "null", "Null", "NULL")
ROS_PARAMETERS_KEY = "ros__parameters"


class _TextLoader(yaml.BaseLoader):
    """Keeps scalars as text for the schema, since YAML 1.1 misreads `1e-3`, `010` and `no`."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # nested aliases expand exponentially
            raise BpeError("bpe_ros, like ROS, does not read YAML aliases: write the value out")
        return super().compose_node(parent, index)

    def construct_scalar(self, node: Any) -> Any:
        is_null = node.style is None and node.value in NULL_SCALARS
        return None if is_null else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = set()
        for key_node, _ in node.value:
            key = str(key_node.value)
            if key in keys:
                raise BpeError(f"{key} is set twice, again on line {key_node.start_mark.line + 1}")
            keys.add(key)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes, source: object) -> Any:
    """Parse `text`, and keep its scalars as strings. Error messages name `source`."""
    try:
        return yaml.load(text, _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{source}, line {mark.line + 1}" if mark else source
        cause = getattr(error, "problem", None) or "it is not YAML text in UTF-8"
        raise BpeError(f"cannot read {location}: {cause}") from None


def read_settings_file(path: Path) -> dict[str, Any]:
    """Return the values in the file at `path` by setting name, before any conversion."""
    if not path.is_file():
        raise BpeError(f"there is no settings file {path}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BpeError(f"{path} is over the {MAX_FILE_BYTES // 2**20} MiB limit of a settings file")
    tree = parse_yaml(path.read_bytes(), path) or {}
    if not isinstance(tree, dict):
        raise BpeError(f"{path} must hold lines of `name: value`")
    raw_values: dict[str, Any] = {}
    for name, value in _iterate_entries(tree):
        if raw_values.setdefault(name, value) != value:
            raise BpeError(f"{path} gives {name} two values, but all nodes use the same value")
    return raw_values


def _iterate_entries(tree: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the top-level entries, and the entries of every `ros__parameters` block."""
    for name, value in tree.items():
        is_container = isinstance(value, dict) and name not in Settings.model_fields
        if is_container and _has_ros_parameters(name, value, MAX_NAMESPACE_DEPTH):
            yield from _iterate_entries(value)
        elif name != ROS_PARAMETERS_KEY or value is not None:
            yield name, value


def _has_ros_parameters(name: str, tree: Any, max_depth: int) -> bool:
    if name == ROS_PARAMETERS_KEY:
        return True
    if not max_depth or not isinstance(tree, dict):
        return False
    return any(_has_ros_parameters(key, value, max_depth - 1) for key, value in tree.items())
