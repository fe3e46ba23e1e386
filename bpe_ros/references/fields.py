"""Converts the fields of a ROS message, which is given as nested mappings and lists."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.core.errors import BpeError

TRUNCATION_MARK = "..."  # ends an array that `ros2 topic echo` has shortened
MAX_MAGNITUDE = 1e12
MIN_EPOCH_TIME_S = 1e6  # a later time is a date
TIME_FIELD_SECONDS = {"sec": 1.0, "secs": 1.0, "nanosec": 1e-9, "nsec": 1e-9, "nsecs": 1e-9}

Message = Mapping[str, Any]


def parse_list(field: Any, label: str) -> list[Any]:
    """Return the elements of an array field, which may be absent. Errors name it by `label`."""
    if isinstance(field, np.ndarray):
        return list(field)
    if not field:
        return []
    if not isinstance(field, list):
        raise BpeError(f"{label} must be a list, not {reprlib.repr(field)}")
    if TRUNCATION_MARK in field:
        raise BpeError(
            f"{label} is truncated with '{TRUNCATION_MARK}'; "
            "save the message again with ros2 topic echo --full-length"
        )
    return field


def parse_mapping(field: Any, label: str, valid_keys: Sequence[str]) -> Message:
    """Return a nested message, or raise `BpeError` if it has a key besides `valid_keys`."""
    if not isinstance(field, Mapping):
        raise BpeError(
            f"{label} must have the fields {', '.join(valid_keys)}, not {reprlib.repr(field)}"
        )
    for key in field:
        if key not in valid_keys:
            raise BpeError(
                f"{label} has an unknown field {key}; the fields are {', '.join(valid_keys)}"
            )
    return field


def parse_number(field: Any, label: str) -> float:
    """Return a finite number, which may be given as text."""
    try:
        number = float(field)
    except (TypeError, ValueError):
        number = np.nan
    if not abs(number) < MAX_MAGNITUDE:
        raise BpeError(f"{label} has {reprlib.repr(field)}, which is not a valid number")
    return number


def parse_seconds(field: Any, label: str) -> float:
    """Return a time or duration of ROS 1 or ROS 2, or a plain number, in s. The default is 0."""
    if not isinstance(field, Mapping):
        return parse_number(field or 0, label)
    terms = parse_mapping(field, label, list(TIME_FIELD_SECONDS))
    return sum(TIME_FIELD_SECONDS[key] * parse_number(terms[key], label) for key in terms)


def parse_stamp(message: Message, label: str) -> float:
    """Return the time of a message's header in s, or 0 if it has none."""
    return parse_seconds(get_header(message, label).get("stamp"), f"the stamp of {label}")


def get_header(message: Message, label: str) -> Message:
    """Return a message's header, which is empty if it is absent."""
    header = message.get("header") or {}
    return parse_mapping(header, f"the header of {label}", ("seq", "stamp", "frame_id"))


def remove_epoch(time: Array) -> Array:
    """Return (points,) times that are dates relative to the first, and other times unchanged."""
    return time - time[0] if time[0] > MIN_EPOCH_TIME_S else time


def find_distinct_points(time: Array, position: Array) -> Indices:
    """Return the indices of the points that do not merely repeat the previous time and position.

    Raises:
        BpeError: if the (points,) `time` does not increase at any other point.
    """
    is_repeated = (np.diff(time) == 0) & ~np.diff(position, axis=0).any(axis=1)
    is_invalid = (np.diff(time) <= 0) & ~is_repeated
    if is_invalid.any():
        index = is_invalid.argmax() + 1
        raise BpeError(f"the time does not increase at point {index + 1}, at {time[index]:g} s")
    return np.flatnonzero(np.append(True, ~is_repeated))
