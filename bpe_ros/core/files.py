"""Atomic file writes, versioned array files and directory locks."""

import fcntl
import io
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bpe_ros.core.errors import BpeError

FORMAT_VERSION = 3
MAX_ARRAY_FILE_BYTES = 2**30  # uncompressed


def write_atomically(path: Path, contents: bytes) -> None:
    """Replace `path` so that a crash or a full disk leaves either the old or the new contents."""
    temporary_path = path.with_name(f".{path.name}.part")
    try:
        _write_and_sync(temporary_path, "wb", contents)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def append_text(path: Path, text: str) -> None:
    """Append `text` to `path`, and return once it is on the disk."""
    _write_and_sync(path, "ab", text.encode())


def require_replaceable(path: Path, suffixes: tuple[str, ...]) -> None:
    """Raise `BpeError` if `path` exists, and its suffix is not one of `suffixes`."""
    if path.exists() and path.suffix.lower() not in suffixes:
        raise BpeError(f"{path} exists and is not a {suffixes[0]} file; choose another name")


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write `arrays` as an `.npz` file, with the format version under the key `format`."""
    buffer = io.BytesIO()
    np.savez(buffer, **{**arrays, "format": FORMAT_VERSION})
    write_atomically(path, buffer.getvalue())


def load_arrays(path: Path) -> dict[str, Any]:
    """Read a file that `save_arrays` wrote. Pickled objects are rejected."""
    if not path.is_file():
        raise BpeError(f"{path.parent} has no {path.name}")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARRAY_FILE_BYTES:
                raise ValueError(f"its arrays exceed {MAX_ARRAY_FILE_BYTES // 2**20} MiB")
        with np.load(path, allow_pickle=False) as stored_arrays:
            arrays = dict(stored_arrays)
        version = int(arrays["format"])
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, MemoryError) as error:
        raise BpeError(f"{path} is corrupt or truncated ({error})") from None
    if version > FORMAT_VERSION:
        raise BpeError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade bpe_ros"
        )
    return arrays


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`. The kernel releases it if the process dies."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BpeError(f"{directory} is in use by another learner") from None
        yield
    finally:
        os.close(descriptor)


def _write_and_sync(path: Path, mode: str, contents: bytes) -> None:
    try:
        with path.open(mode) as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise BpeError(
            f"cannot write in {path.parent}: {error.strerror}. What was saved before is intact"
        ) from None
