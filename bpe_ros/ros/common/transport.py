"""Disables the shared memory transport of Fast DDS in processes that command a robot.

A process that freezes or dies while it sends holds the lock of the receiver's queue, and every
other sender then blocks for a second or two. A blocked sender may be sending the safe stop.
"""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rclpy.logging import LoggingSeverity, set_logger_level
from rclpy.utilities import get_rmw_implementation_identifier

PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
MAX_FILE_SIZE_BYTES = 2**18  # half the size of a Fast DDS shared memory segment


def select_fastdds_profile() -> None:
    """Use the profile in fastdds.xml, unless the user has selected a profile."""
    if any(os.environ.get(name) for name in PROFILE_VARIABLES):
        return
    profile_path = str(Path(__file__).with_name("fastdds.xml"))
    os.environ.update(dict.fromkeys(PROFILE_VARIABLES, profile_path))
    # Suppress the warning that FASTRTPS_DEFAULT_PROFILES_FILE is deprecated.
    set_logger_level("rmw_fastrtps_shared_cpp", LoggingSeverity.ERROR)


@contextmanager
def disable_shared_memory() -> Iterator[None]:
    """Restrict a ROS context to UDP, if its first node is created inside this block.

    With discovery restricted to this machine, ROS adds shared memory regardless of the profile.
    Fast DDS omits that transport only if segment creation fails, so the file size is limited here.
    The environment is restored afterwards, so that child processes do not inherit the profile.
    """
    if "fastrtps" not in get_rmw_implementation_identifier():
        yield
        return
    unset_variables = [name for name in PROFILE_VARIABLES if name not in os.environ]
    select_fastdds_profile()
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_SIZE_BYTES, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
        for name in unset_variables:
            os.environ.pop(name, None)
