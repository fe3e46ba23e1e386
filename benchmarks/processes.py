"""Starts the real `bpe` command for a benchmark, and measures it."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

BPE_COMMAND = (sys.executable, "-m", "bpe_ros")
DEFAULT_ROS_DOMAIN_ID = 58
LOG_FILE = "log.txt"
MAX_ERROR_LENGTH = 2000
ROLES_BY_ARGUMENT = {"learner": "learner", "runner": "runner", "--multiprocessing-fork": "worker"}
# A separate small process reports the peak, because a child inherits its parent's `ru_maxrss`.
PEAK_MEMORY_SCRIPT = """\
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class ResourceUsage:
    """A command's wall time, and the peak resident memory of its largest process."""

    duration_s: float
    peak_memory_mb: float


def configure_ros_environment(default_domain_id: int = DEFAULT_ROS_DOMAIN_ID) -> None:
    """Restrict this process and its children to loopback, and set `ROS_DOMAIN_ID` if unset."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.setdefault("ROS_DOMAIN_ID", str(default_domain_id))


def start_bpe(arguments: str, directory: Path) -> psutil.Popen:
    """Start `bpe` in `directory`, and append its output to `LOG_FILE` there."""
    configure_ros_environment()
    command = [*BPE_COMMAND, *arguments.split()]
    with (directory / LOG_FILE).open("a") as log_file:
        return psutil.Popen(command, cwd=directory, stdout=log_file, stderr=subprocess.STDOUT)


def find_descendants(process: psutil.Process, role: str) -> list[psutil.Process]:
    """Return the current descendants of `process` whose `role` is learner, runner or worker."""
    descendants = []
    with suppress(psutil.NoSuchProcess):
        descendants = process.children(recursive=True)
    return [descendant for descendant in descendants if _has_role(descendant, role)]


def measure_bpe(arguments: str, directory: Path) -> ResourceUsage:
    """Run `bpe` in `directory`. Raises `RuntimeError` if it fails."""
    return _measure_command([*BPE_COMMAND, *arguments.split()], directory)


def measure_script(source: str, directory: Path) -> ResourceUsage:
    """Run the Python `source` in `directory`, after `import bpe_ros`."""
    return _measure_command([sys.executable, "-c", f"import bpe_ros\n{source}"], directory)


def fill_compilation_cache(directory: Path) -> None:
    """Run `bpe learn` once, so that no later measurement includes numba's compilation."""
    measure_bpe("learn --no-ros backend:=fast episodes:=200", directory)


def _has_role(process: psutil.Process, role: str) -> bool:
    try:
        arguments = process.cmdline()
    except psutil.NoSuchProcess:
        return False
    return any(ROLES_BY_ARGUMENT.get(argument) == role for argument in arguments)


def _measure_command(command: list[str], directory: Path) -> ResourceUsage:
    configure_ros_environment()
    start_time = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", PEAK_MEMORY_SCRIPT, *command],
        cwd=directory,
        capture_output=True,
        text=True,
    )
    duration = time.perf_counter() - start_time
    if process.returncode != 0:
        raise RuntimeError(process.stderr[-MAX_ERROR_LENGTH:])
    return ResourceUsage(duration_s=duration, peak_memory_mb=int(process.stdout) / 1024)
