"""An array with labeled axes, and the values that precede it, as a `Float64MultiArray`."""

import array
import math
from dataclasses import dataclass

import numpy as np
from std_msgs.msg import Float64MultiArray, MultiArrayDimension

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError

MAX_VALUE_COUNT = 2**24  # the number of doubles in a message of 128 MiB


@dataclass(frozen=True, eq=False)
class LabeledArray:
    """The contents of a `Float64MultiArray`.

    Attributes:
        labels: the label of each axis of `values`.
        values: the array that the message's layout describes.
        prefix: the values before `data_offset`, in row-major order.
    """

    labels: tuple[str, ...]
    values: Array
    prefix: Array


def encode_multi_array(contents: LabeledArray) -> Float64MultiArray:
    """Return a message, or raise `BpeError` if it would have over `MAX_VALUE_COUNT` values."""
    _validate_value_count(contents.prefix.size + contents.values.size)
    shape = contents.values.shape
    message = Float64MultiArray(data=pack_doubles(contents.prefix, contents.values))
    message.layout.data_offset = contents.prefix.size
    message.layout.dim = [
        MultiArrayDimension(label=label, size=shape[axis], stride=math.prod(shape[axis:]))
        for axis, label in enumerate(contents.labels)
    ]
    return message


def decode_multi_array(message: Float64MultiArray, axis_count: int) -> LabeledArray:
    """Return the contents of `message`, with a flat prefix.

    Raises:
        BpeError: unless `message.data` is finite, and fills `axis_count` non-empty axes.
    """
    value_count = len(message.data)
    _validate_value_count(value_count)
    shape = [dimension.size for dimension in message.layout.dim]
    offset = message.layout.data_offset
    if len(shape) != axis_count or 0 in shape or offset + math.prod(shape) != value_count:
        raise BpeError(
            f"the message's {value_count} values do not fill {axis_count} non-empty axes: "
            f"its layout has the shape {shape} and the data_offset {offset}"
        )
    values = np.frombuffer(message.data)
    if not np.isfinite(values).all():
        raise BpeError("the message has values that are not finite")
    return LabeledArray(
        labels=tuple(dimension.label for dimension in message.layout.dim),
        values=values[offset:].reshape(shape),
        prefix=values[:offset],
    )


def pack_doubles(*arrays: Array) -> "array.array[float]":
    """Concatenate `arrays` in row-major order. rclpy copies the result faster than an ndarray."""
    doubles = array.array("d")
    for values in arrays:
        doubles.frombytes(np.asarray(values, dtype=float).tobytes())
    return doubles


def _validate_value_count(value_count: int) -> None:
    if value_count > MAX_VALUE_COUNT:
        raise BpeError(
            f"a message of {value_count:,} values is over the limit of {MAX_VALUE_COUNT:,}"
        )
