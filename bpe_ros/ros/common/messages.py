"""Message classes by type name, and time stamps."""

import importlib
from typing import Any

from builtin_interfaces.msg import Duration, Time

from bpe_ros.core.errors import BpeError


def import_message_class(message_type: str) -> Any:
    """Return the class of `message_type`, which has the form `package/msg/Name`."""
    package, submodule, class_name = message_type.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.{submodule}"), class_name)
    except (ImportError, AttributeError):
        raise BpeError(f"the ROS message type {message_type} is not installed") from None


def decode_seconds(stamp: Time | Duration) -> float:
    """Return `stamp` in seconds."""
    return stamp.sec + 1e-9 * stamp.nanosec


def encode_time(seconds: float) -> Time:
    """Return `seconds` as a `Time` message, rounded to microseconds."""
    return _encode_seconds(Time, seconds)


def encode_duration(seconds: float) -> Duration:
    """Return `seconds` as a `Duration` message, rounded to microseconds."""
    return _encode_seconds(Duration, seconds)


def _encode_seconds(message_class: Any, seconds: float) -> Any:
    whole_seconds, microseconds = divmod(round(seconds * 1e6), 10**6)
    return message_class(sec=whole_seconds, nanosec=1000 * microseconds)
