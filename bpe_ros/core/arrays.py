"""Array types, and validation of numeric arguments from a user's program."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bpe_ros.core.errors import BpeError

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]


def to_float_array(values: ArrayLike, name: str) -> Array:
    """Return a float copy of `values`, or raise a `BpeError` that names the argument `name`."""
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise BpeError(f"{name} must be numbers, in rows of equal length") from None


def require_integer(value: object, name: str, minimum: int) -> int:
    """Return `value`, or raise `BpeError` unless it is an integer of at least `minimum`."""
    if not isinstance(value, int | np.integer) or value < minimum:
        raise BpeError(f"{name} must be an integer of at least {minimum}")
    return int(value)


def hash_arrays(*arrays: NDArray[np.generic]) -> str:
    """Return a 20-digit hexadecimal hash of the exact contents of `arrays`."""
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:20]
