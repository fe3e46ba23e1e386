"""The environment of a node's process. This module does not import rclpy."""

import ctypes
import importlib.util
import os
import signal
import socket

from bpe_ros.core.errors import BpeError

PARENT_PID_VARIABLE = "BPE_PARENT"  # has the PID of the launcher, with which a node exits
DISCOVERY_RANGE_VARIABLE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
PR_SET_PDEATHSIG = 1  # from <linux/prctl.h>


def require_ros() -> None:
    """Raise `BpeError` unless rclpy can be imported."""
    if importlib.util.find_spec("rclpy") is None:
        raise BpeError(
            "this command needs ROS 2, and rclpy is not installed. Source your ROS installation, "
            "or on a machine without ROS run `pip install '.[ros]'` in the bpe_ros directory. "
            "`bpe learn --no-ros` needs neither"
        )


def set_default_discovery_range() -> None:
    """Restrict discovery to this machine, unless an environment variable sets the range."""
    if DISCOVERY_RANGE_VARIABLE not in os.environ and "ROS_LOCALHOST_ONLY" not in os.environ:
        os.environ[DISCOVERY_RANGE_VARIABLE] = "LOCALHOST"


def is_discovery_local() -> bool:
    """Return whether only the nodes on this machine can be discovered."""
    is_localhost = os.environ.get(DISCOVERY_RANGE_VARIABLE) == "LOCALHOST"
    return is_localhost and not os.environ.get("ROS_STATIC_PEERS")


def get_domain_id() -> str:
    """Return the ROS domain of this process."""
    return os.environ.get("ROS_DOMAIN_ID") or "0"


def set_parent_death_signal() -> None:
    """Have the kernel send SIGTERM to this process when its parent exits."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


def acquire_machine_lock(name: str) -> socket.socket | None:
    """Lock `name` on this machine, or return None if it is already locked.

    The lock is an abstract Unix socket. The kernel releases it when the socket is closed or the
    process exits, so there is no file to clean up.
    """
    lock = socket.socket(socket.AF_UNIX)
    try:
        lock.bind(f"\0bpe_ros/{name}")
    except OSError:
        lock.close()
        return None
    return lock
