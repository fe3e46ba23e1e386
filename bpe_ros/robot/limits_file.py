"""Reads the `joint_limits.yaml` of a MoveIt configuration, or of ros2_control's limiters."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from bpe_ros.core.errors import BpeError

MAX_FILE_BYTES = 2**20
MAX_NESTING_DEPTH = 4  # levels of node names and `ros__parameters` around `joint_limits`

# The field of `JointLimits` that each key tightens.
MAGNITUDE_FIELDS = {
    "max_velocity": "speed",
    "max_acceleration": "acceleration",
    "max_deceleration": "acceleration",
    "max_jerk": "jerk",
    "max_effort": "effort",
}
POSITION_FIELDS = {"min_position": "lower", "max_position": "upper"}
SOFT_POSITION_FIELDS = {"soft_lower_limit": "lower", "soft_upper_limit": "upper"}
SCALED_FIELDS = {
    "default_velocity_scaling_factor": "speed",
    "default_acceleration_scaling_factor": "acceleration",
}

# The boolean key that can disable each magnitude limit.
ENABLING_KEYS = {
    "max_velocity": "has_velocity_limits",
    "max_acceleration": "has_acceleration_limits",
    "max_deceleration": "has_deceleration_limits",
    "max_jerk": "has_jerk_limits",
    "max_effort": "has_effort_limits",
}
BOOLEAN_KEYS = (
    *ENABLING_KEYS.values(),
    "has_position_limits",
    "has_soft_limits",
    "angle_wraparound",
)
NUMERIC_KEYS = (
    *MAGNITUDE_FIELDS,
    *POSITION_FIELDS,
    *SOFT_POSITION_FIELDS,
    "k_position",
    "k_velocity",
)


@dataclass(frozen=True)
class LimitsFile:
    """The enabled limits of a file, by the field names of `JointLimits`.

    Attributes:
        joint_bounds: for each joint in the file, the value of each field that it sets.
        scaling_factors: the factors on the driven joints' `speed` and `acceleration`.
    """

    joint_bounds: dict[str, dict[str, float]]
    scaling_factors: dict[str, float]


class _LimitsLoader(yaml.SafeLoader):
    """Rejects duplicate keys, and reads xacro's `!degrees` and `!radians` tags."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = set()
        for key, _ in node.value:
            if str(key.value) in keys:
                raise ValueError(f"{key.value} is set twice, on line {key.start_mark.line + 1}")
            keys.add(str(key.value))
        return super().construct_mapping(node, deep)


_LimitsLoader.add_constructor("!degrees", lambda _, node: math.radians(float(node.value)))
_LimitsLoader.add_constructor("!radians", lambda _, node: float(node.value))


def read_limits_file(path: Path, joint_names: Collection[str]) -> LimitsFile:
    """Read a limits file for a URDF with the `joint_names`. An unknown key or joint is an error."""
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise BpeError(f"max_acceleration is not a number, or a file of 1 MiB at most: {path}")
    try:
        section = _find_limits_section(yaml.load(path.read_bytes(), _LimitsLoader))
        joint_bounds = {}
        for name, joint_section in section["joint_limits"].items():
            if str(name) not in joint_names:
                raise ValueError(f"joint_limits names a joint {name} that the URDF lacks")
            joint_bounds[str(name)] = _read_joint_bounds(name, joint_section)
        return LimitsFile(joint_bounds=joint_bounds, scaling_factors=_read_scaling_factors(section))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise BpeError(f"{path} is not a valid joint_limits.yaml: {cause}") from None


def _find_limits_section(document: Any) -> dict[str, Any]:
    """Return the mapping that holds `joint_limits`, also in a ROS parameter file."""
    section = document
    for _ in range(MAX_NESTING_DEPTH):
        if isinstance(section, dict) and "joint_limits" not in section and len(section) == 1:
            section = next(iter(section.values()))
    if not isinstance(section, dict) or not isinstance(section.get("joint_limits"), dict):
        raise ValueError("the file has no mapping joint_limits")
    for key in section:
        if key not in ("joint_limits", *SCALED_FIELDS):
            raise ValueError(f"the key {key} is not supported")
    return section


def _read_scaling_factors(section: dict[str, Any]) -> dict[str, float]:
    factors = {}
    for key, field_name in SCALED_FIELDS.items():
        factor = _parse_number(section.get(key, 1.0), key)
        if not 0 < factor <= 1:
            raise ValueError(f"{key} is {factor:g}, and must be over 0 and at most 1")
        factors[field_name] = factor
    return factors


def _read_joint_bounds(joint_name: str, joint_section: Any) -> dict[str, float]:
    numbers = _parse_joint_section(joint_name, joint_section)
    bounds_by_field = defaultdict(list)
    for key, field_name in MAGNITUDE_FIELDS.items():
        if key not in numbers or not joint_section.get(ENABLING_KEYS[key], True):
            continue
        if numbers[key] < 0 and key != "max_deceleration":  # negative for the Pilz planner
            raise ValueError(f"{key} of {joint_name} is negative: {numbers[key]:g}")
        if numbers[key]:  # the MoveIt Setup Assistant writes 0 for no limit
            bounds_by_field[field_name].append(abs(numbers[key]))
    for position_fields in _select_position_fields(joint_section):
        is_placeholder = all(numbers.get(key) == 0 for key in position_fields)
        for key, field_name in position_fields.items():
            if key in numbers and not is_placeholder:
                bounds_by_field[field_name].append(numbers[key])
    return {
        field_name: max(bounds) if field_name == "lower" else min(bounds)
        for field_name, bounds in bounds_by_field.items()
    }


def _select_position_fields(joint_section: dict[str, Any]) -> Iterator[dict[str, str]]:
    yield POSITION_FIELDS  # MoveIt applies these regardless of `has_position_limits`
    if joint_section.get("has_soft_limits", True):
        yield SOFT_POSITION_FIELDS


def _parse_joint_section(joint_name: str, joint_section: Any) -> dict[str, float]:
    """Validate the keys and types in `joint_section`, and return its numeric values."""
    if not isinstance(joint_section, dict):
        raise ValueError(f"the entry of {joint_name} is not a mapping")
    numbers = {}
    for key, value in joint_section.items():
        if key in NUMERIC_KEYS:
            numbers[key] = _parse_number(value, f"{key} of {joint_name}")
        elif key not in BOOLEAN_KEYS:
            raise ValueError(f"{joint_name} has an unknown key {key}")
        elif not isinstance(value, bool):
            raise ValueError(f"{key} of {joint_name} must be true or false")
    return numbers


def _parse_number(value: Any, label: str) -> float:
    """Return `value` as a float. A string is accepted, since YAML 1.1 reads `1e3` as a string."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if isinstance(value, bool) or math.isnan(number):
        raise ValueError(f"{label} is not a number")
    return number
