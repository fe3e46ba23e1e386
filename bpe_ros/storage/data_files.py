"""Finds the data files that the user's code reads, such as a table of targets."""

import functools
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

PACKAGE_DIRECTORY = str(Path(__file__).parents[1]) + os.sep
SYSTEM_DIRECTORIES = ("/proc", "/sys", "/dev", "/etc", "/usr", sys.prefix, sys.base_prefix)


@dataclass(frozen=True, eq=False)
class _AccessLog:
    code_file_names: Collection[str]
    read_paths: set[Path] = field(default_factory=set)
    written_paths: set[Path] = field(default_factory=set)


_active_logs: list[_AccessLog] = []


@contextmanager
def record_data_files(code_paths: Collection[Path]) -> Iterator[set[Path]]:
    """Yield a set that, on exit, holds the files that `code_paths` read but did not write."""
    data_paths: set[Path] = set()
    if not code_paths:
        yield data_paths
        return
    _install_audit_hook()
    access_log = _AccessLog(code_file_names={str(path) for path in code_paths})
    _active_logs.append(access_log)
    try:
        yield data_paths
    finally:
        _active_logs.remove(access_log)
    for path in access_log.read_paths - access_log.written_paths:
        is_system_file = any(path.is_relative_to(directory) for directory in SYSTEM_DIRECTORIES)
        if path.is_file() and not is_system_file:
            data_paths.add(path)


@functools.cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)  # installed once, as hooks cannot be removed


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _active_logs:
        return
    file_name, _, flags = arguments
    if isinstance(file_name, int):  # a file descriptor
        return
    for access_log in _active_logs:
        if _is_called_by(access_log.code_file_names, sys._getframe(1)):
            is_read_only = flags & os.O_ACCMODE == os.O_RDONLY
            paths = access_log.read_paths if is_read_only else access_log.written_paths
            absolute_path = Path(os.fsdecode(file_name)).absolute()
            paths.add(Path(os.path.normpath(absolute_path)))


def _is_called_by(code_file_names: Collection[str], frame: FrameType | None) -> bool:
    """Return whether code in `code_file_names` made the call, not through an import or bpe_ros."""
    while frame is not None:
        file_name = frame.f_code.co_filename
        if file_name in code_file_names:
            return True
        if file_name.startswith((PACKAGE_DIRECTORY, "<frozen importlib")):
            return False
        frame = frame.f_back
    return False
