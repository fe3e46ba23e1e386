"""Resolves the settings `home` and `goal`, which give joint positions in order or by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.limits import JointLimits
from bpe_ros.settings.tasks import FREE

UNBOUNDED_RANGE_END_RAD = 9.0  # replaces an infinite limit when the middle of a range is computed


@dataclass(frozen=True, eq=False)
class JointGoal:
    """A target configuration.

    Attributes:
        position: (joints,) the target positions, in rad or m. A free joint has its home position.
        is_free: (joints,) whether a joint may end at any position.
    """

    position: Array
    is_free: Mask


def resolve_home(home: Sequence[float] | Mapping[str, float] | None, limits: JointLimits) -> Array:
    """Return the (joints,) home position. A joint defaults to 0 if in range, or to its midpoint.

    Raises:
        BpeError: for an unknown joint name, a list of the wrong length or a position out of range.
    """
    lower = np.nan_to_num(limits.lower, neginf=-UNBOUNDED_RANGE_END_RAD)
    upper = np.nan_to_num(limits.upper, posinf=UNBOUNDED_RANGE_END_RAD)
    default = np.where((lower < 0) & (upper > 0), 0, (lower + upper) / 2)
    return _resolve_position("home", home, default, limits)


def resolve_goal(
    goal: Sequence[float] | Mapping[str, float | str] | str | None,
    home: Array,
    limits: JointLimits,
) -> JointGoal:
    """Return the goal. A joint's default is its position in `home`.

    The value `free` applies to one joint inside a mapping, and to every joint if it is `goal`.

    Raises:
        BpeError: for an unknown joint name, a list of the wrong length or a position out of range.
    """
    if isinstance(goal, str):
        goal = dict.fromkeys(limits.names, goal)
    if not isinstance(goal, Mapping):
        position = _resolve_position("goal", goal, home, limits)
        return JointGoal(position=position, is_free=np.zeros(len(home), bool))
    _validate_joint_names("goal", goal, limits)
    fixed_positions = {name: float(value) for name, value in goal.items() if value != FREE}
    return JointGoal(
        position=_resolve_position("goal", fixed_positions, home, limits),
        is_free=np.array([goal.get(name) == FREE for name in limits.names]),
    )


def to_joint_array(
    setting_name: str, joint_values: Sequence[float] | Array, joint_names: Sequence[str]
) -> Array:
    """Return `joint_values` as an array, or raise `BpeError` unless each joint has one value."""
    if len(joint_values) != len(joint_names):
        raise BpeError(
            f"{setting_name} has {len(joint_values)} values, "
            f"for the joints {', '.join(joint_names)}"
        )
    return np.array(joint_values, dtype=float)


def _resolve_position(
    setting_name: str,
    setting_value: Sequence[float] | Mapping[str, float] | None,
    default_position: Array,
    limits: JointLimits,
) -> Array:
    position = np.array(default_position, dtype=float)
    if isinstance(setting_value, Mapping):
        _validate_joint_names(setting_name, setting_value, limits)
        for name, joint_position in setting_value.items():
            position[limits.names.index(name)] = joint_position
    elif setting_value is not None:
        position = to_joint_array(setting_name, setting_value, limits.names)
    excess = abs(position - np.clip(position, limits.lower, limits.upper))
    if excess.any():
        index = excess.argmax()
        raise BpeError(
            f"{setting_name} is not reachable: {limits.names[index]} at {position[index]:g} is "
            f"outside its range of {limits.format_range(index)}"
        )
    return position


def _validate_joint_names(
    setting_name: str, joint_positions: Mapping[str, object], limits: JointLimits
) -> None:
    for name in joint_positions:
        if name not in limits.names:
            raise BpeError(
                f"{setting_name} names an unknown joint {name}; "
                f"the driven and passive joints are {', '.join(limits.names)}"
            )
