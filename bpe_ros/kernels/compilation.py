"""The decorators that compile functions with numba."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

KERNEL_OPTIONS: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}
SUBROUTINE_OPTIONS: dict[str, Any] = KERNEL_OPTIONS | {"no_cpython_wrapper": True}


def _hash_package_sources() -> str:
    paths = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


SOURCE_HASH = _hash_package_sources()


def append_source_hash[Function: Callable[..., Any]](function: Function) -> Function:
    """Make the name of a function's cache file depend on every source file of this package.

    numba checks only the file that defines a cached function, and not the files of its callees.
    """
    function.__qualname__ += f"_{SOURCE_HASH}"
    return function


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compile for calls from Python, once for all robots, and cache the result on disk."""
    return njit(cache=True, **KERNEL_OPTIONS)(append_source_hash(function))


def compile_subroutine(function: Callable[..., Any]) -> Any:
    """Compile for calls from compiled code only."""
    return njit(**SUBROUTINE_OPTIONS)(function)


def compile_without_allocation(function: Callable[..., Any]) -> Any:
    """Like `compile_inline` for a function that creates no array, without reference counting."""
    options: dict[str, Any] = SUBROUTINE_OPTIONS | {"_nrt": False}
    return njit(forceinline=True, **options)(function)


def compile_inline(function: Callable[..., Any]) -> Any:
    """Compile for inlining into compiled code."""
    return njit(forceinline=True, **SUBROUTINE_OPTIONS)(function)
