"""The values of other nodes' parameters, and `parameters.yaml`, which `ros2 param load` accepts."""

from pathlib import Path
from typing import Any

import yaml

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.storage.file_names import PARAMETERS_FILE

PARAMETERS_KEY = "ros__parameters"

ParameterValues = dict[str, dict[str, Any]]
"""Parameter values by node name, and then by parameter name."""


def format_values(values: ParameterValues) -> str:
    """Return `values` as one line for a message."""
    return ", ".join(
        f"{node} {name} = {value}"
        for node, node_values in values.items()
        for name, value in node_values.items()
    )


def check_values(actual: ParameterValues, expected: ParameterValues) -> Fault | None:
    """Return a fault for the first parameter in `actual` that differs from `expected`."""
    for node, node_values in actual.items():
        for name, value in node_values.items():
            expected_value = expected[node][name]
            if value != expected_value:
                message = f"{node} {name} is {value}, not {expected_value}"
                return Fault(FaultCode.PARAMETER_CHANGED, message)
    return None


def format_parameter_file(values: ParameterValues) -> str:
    """Return `values` as the text of a ROS parameter file."""
    sections = {node: {PARAMETERS_KEY: node_values} for node, node_values in values.items()}
    return yaml.safe_dump(sections, sort_keys=False, allow_unicode=True)


def read_parameter_file(run_directory: Path) -> ParameterValues:
    """Return the values in a run's `parameters.yaml`, which the user may have edited."""
    path = run_directory / PARAMETERS_FILE
    try:
        sections = yaml.safe_load(path.read_bytes())
        values = {node: dict(section.pop(PARAMETERS_KEY)) for node, section in sections.items()}
    except (AttributeError, KeyError, TypeError, ValueError, yaml.YAMLError):
        raise BpeError(f"{path} is not a ROS parameter file") from None
    for node, node_values in values.items():
        extra_keys = list(sections[node])
        if extra_keys:
            raise BpeError(f"{path}: {node} has {extra_keys[0]} outside {PARAMETERS_KEY}")
        for name, value in node_values.items():
            if not _is_tunable_value(value):
                raise BpeError(
                    f"{path}: {node} {name} is {value!r}, but must be a number, a boolean, or an "
                    "array of one such type"
                )
    return values


def _is_tunable_value(value: object) -> bool:
    """Return whether `value` is a bool, an int, a float, or a non-empty list of one such type."""
    elements = value if isinstance(value, list) else [value]
    return {type(element) for element in elements} in ({bool}, {int}, {float})
