"""Divides `state.memory` into its numbers, which become registers, and its layout.

The layout is everything else: the keys, the containers, and values such as strings and booleans.
Each distinct layout is one mode of the program.
"""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import Enum
from types import NoneType
from typing import Any

import numpy as np

from bpe_ros.policies.function.tracing.arrays import SymbolicArray, wrap_array
from bpe_ros.policies.function.tracing.errors import UntraceablePathError
from bpe_ros.policies.function.tracing.symbol import NumberKind, Symbol, get_number_kind

MemoryAddress = tuple[Hashable, ...]
"""The keys and indices that lead from the memory to one of its values."""


@dataclass(frozen=True)
class _Constant:
    value: Hashable
    value_type: type  # distinguishes True from 1, and a `StrEnum` member from its string


@dataclass(frozen=True)
class _Register:
    address: MemoryAddress
    kind: NumberKind


@dataclass(frozen=True)
class _Alias:
    """A second reference to the mutable container at `address`."""

    address: MemoryAddress


@dataclass(frozen=True)
class _GlobalReference:
    index: int  # in `TracingEnvironment.containers`


@dataclass(frozen=True)
class _Container:
    container_type: type
    address: MemoryAddress
    keys: tuple[Hashable, ...] = ()
    elements: tuple["MemoryLayout", ...] = ()
    shape: tuple[int, ...] = ()  # of an array
    max_length: int | None = None  # of a deque


MemoryLayout = _Constant | _Register | _Alias | _GlobalReference | _Container
EMPTY_LAYOUT: MemoryLayout = _Container(dict, address=())


@dataclass(frozen=True, eq=False)
class MemoryContents:
    """A layout, and the number or symbol in each of its registers."""

    layout: MemoryLayout
    numbers: dict[MemoryAddress, Any]


def decompose_memory(memory: dict[Any, Any], global_containers: Sequence[Any]) -> MemoryContents:
    """Return the layout and numbers of `memory`, and record a branch for each boolean symbol."""
    decomposer = _MemoryDecomposer(global_containers)
    return MemoryContents(decomposer.describe_value(memory, ()), decomposer.numbers)


def build_memory(
    layout: MemoryLayout,
    read_register: Callable[[MemoryAddress, NumberKind], Symbol],
    global_containers: Sequence[Any],
) -> dict[Any, Any]:
    """Return a new memory with `layout`, whose numbers are symbols."""
    containers: dict[MemoryAddress, Any] = {}

    def build_value(part: MemoryLayout) -> Any:
        if isinstance(part, _Constant):
            return part.value
        if isinstance(part, _Register):
            return read_register(part.address, part.kind)
        if isinstance(part, _Alias):
            return containers[part.address]
        if isinstance(part, _GlobalReference):
            return global_containers[part.index]
        elements = [build_value(element) for element in part.elements]
        containers[part.address] = _build_container(part, elements)
        return containers[part.address]

    return build_value(layout)


def _build_container(layout: _Container, elements: list[Any]) -> Any:
    if layout.container_type is dict:
        return dict(zip(layout.keys, elements, strict=True))
    if layout.container_type is deque:
        return deque(elements, layout.max_length)
    if layout.container_type is SymbolicArray:
        return wrap_array(np.array(elements, object).reshape(layout.shape))
    if layout.container_type is list:
        return elements
    return tuple.__new__(layout.container_type, elements)


class _MemoryDecomposer:
    def __init__(self, global_containers: Sequence[Any]) -> None:
        self.numbers: dict[MemoryAddress, Any] = {}
        self._references: dict[int, MemoryLayout] = {
            id(container): _GlobalReference(index)
            for index, container in enumerate(global_containers)
        }
        self._arrays = [value for value in global_containers if isinstance(value, np.ndarray)]

    def describe_value(self, value: Any, address: MemoryAddress) -> MemoryLayout:
        if isinstance(value, NoneType | str | Enum | bool | np.bool_):
            return _Constant(value, type(value))
        kind = get_number_kind(value)
        if kind is NumberKind.BOOLEAN:
            return _Constant(bool(value), bool)
        if kind is not None:
            self.numbers[address] = value
            return _Register(address, kind)
        if id(value) in self._references:
            return self._references[id(value)]
        layout = self._describe_container(value, address)
        if not isinstance(value, tuple):
            self._references[id(value)] = _Alias(address)
        return layout

    def _describe_container(self, container: Any, address: MemoryAddress) -> _Container:
        container_type = type(container)
        if container_type is dict:
            if any(isinstance(key, Symbol) for key in container):
                raise UntraceablePathError("uses a computed number as a key of state.memory")
            elements = [self.describe_value(container[key], (*address, key)) for key in container]
            return _Container(dict, address, keys=tuple(container), elements=tuple(elements))
        if container_type is SymbolicArray:
            if any(np.shares_memory(container, array) for array in self._arrays):
                raise UntraceablePathError("keeps a view of another array in state.memory")
            self._arrays.append(container)
            array_elements = self._describe_sequence(container.ravel().tolist(), address)
            return _Container(
                SymbolicArray, address, elements=array_elements, shape=container.shape
            )
        if container_type is deque:
            queue_elements = self._describe_sequence(container, address)
            return _Container(deque, address, elements=queue_elements, max_length=container.maxlen)
        if container_type is list or isinstance(container, tuple):
            sequence_elements = self._describe_sequence(container, address)
            return _Container(container_type, address, elements=sequence_elements)
        raise UntraceablePathError(f"keeps an unsupported object in state.memory[{address[0]!r}]")

    def _describe_sequence(
        self, values: Sequence[Any], address: MemoryAddress
    ) -> tuple[MemoryLayout, ...]:
        return tuple(
            self.describe_value(value, (*address, index)) for index, value in enumerate(values)
        )
