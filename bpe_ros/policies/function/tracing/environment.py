"""Copies the user's function into an environment in which tracing has no side effects.

Everything that the copy reaches through a global, a closure or a default is replaced: a library
function by one that accepts symbols, a Python function by another such copy, and mutable data by a
copy whose changes are detected. An unsupported object, such as a random generator or a clock, makes
the path untraceable.
"""

import builtins
import sys
from collections import deque
from dataclasses import dataclass
from enum import Enum
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType, NoneType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from bpe_ros.policies.function.tracing.arrays import wrap_array
from bpe_ros.policies.function.tracing.errors import UntraceableFunctionError, UntraceablePathError
from bpe_ros.policies.function.tracing.library_functions import find_library_function

IMMUTABLE_TYPES = (NoneType, int, float, str, bytes, range, slice, frozenset, Enum, np.generic)
OPAQUE_PACKAGE_NAMES = sys.stdlib_module_names | {"numpy"}


@dataclass(frozen=True, eq=False)
class _Snapshot:
    """The `elements` that a mutable `container` had when it was copied from the variable `name`."""

    name: str
    container: Any
    elements: list[Any]


class TracingEnvironment:
    """Replaces each object once, so that shared references stay shared."""

    def __init__(self) -> None:
        self._replacements: dict[int, Any] = {}
        self._originals: list[Any] = []  # references that prevent the reuse of an `id`
        self._namespaces: dict[int, _GlobalNamespace] = {}
        self._snapshots: list[_Snapshot] = []

    @property
    def containers(self) -> list[Any]:
        """The mutable objects that have been copied so far. Each one keeps its index."""
        return [snapshot.container for snapshot in self._snapshots]

    def replace_value(self, value: Any, name: str) -> Any:
        """Return the replacement of `value` in the traced function. `name` is used in messages."""
        if isinstance(value, IMMUTABLE_TYPES):
            return value
        if id(value) not in self._replacements:
            self._register_replacement(value, self._create_replacement(value, name))
        return self._replacements[id(value)]

    def require_unchanged(self) -> None:
        """Raise `UntraceableFunctionError` if a call has changed anything outside its memory."""
        for namespace in self._namespaces.values():
            for name in namespace:
                if not name.startswith("__"):
                    _raise_mutation_error(name)
        for snapshot in self._snapshots:
            elements = _list_elements(snapshot.container)
            if list(map(id, elements)) != list(map(id, snapshot.elements)):
                _raise_mutation_error(snapshot.name)

    def _register_replacement(self, value: Any, replacement: Any) -> None:
        self._originals.append(value)
        self._replacements[id(value)] = replacement

    def _create_replacement(self, value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray | tuple) or type(value) in (list, dict, set, deque):
            return self._copy_container(value, name)
        if isinstance(value, ModuleType | SimpleNamespace):
            return _ReadOnlyView(self, value, name)
        library_function = find_library_function(value)
        if library_function is not None:
            return library_function
        if isinstance(value, type) and issubclass(value, BaseException | Enum | tuple):
            return value
        if isinstance(value, partial):
            arguments = self.replace_value(value.args, name)
            options = self.replace_value(value.keywords, name)
            return partial(self.replace_value(value.func, name), *arguments, **options)
        if isinstance(value, MethodType):
            function = self.replace_value(value.__func__, name)
            return MethodType(function, self.replace_value(value.__self__, name))
        definition = value if isinstance(value, type | FunctionType) else type(value)
        if str(definition.__module__).partition(".")[0] in OPAQUE_PACKAGE_NAMES:
            raise UntraceablePathError(f"uses {name}")
        if isinstance(value, FunctionType):
            return self._copy_function(value, name)
        return _ReadOnlyView(self, value, name)

    def _copy_container(self, container: Any, name: str) -> Any:
        replace_element = partial(self.replace_value, name=name)
        if isinstance(container, tuple):
            return tuple.__new__(type(container), map(replace_element, container))
        if isinstance(container, np.ndarray):
            if type(container) is not np.ndarray or container.dtype == object:
                raise UntraceablePathError(f"uses {name}, which is not a plain numeric array")
            copy = wrap_array(container.copy())
        elif isinstance(container, dict):
            copy = {key: replace_element(element) for key, element in container.items()}
        elif isinstance(container, deque):
            copy = deque(map(replace_element, container), container.maxlen)
        else:
            copy = type(container)(map(replace_element, container))
        self._record_snapshot(copy, name)
        return copy

    def _copy_function(self, function: FunctionType, name: str) -> FunctionType:
        original_cells = function.__closure__ or ()
        cells = tuple(CellType() for _ in original_cells)
        namespace = self._get_namespace(function.__globals__)
        copy = FunctionType(function.__code__, namespace, function.__name__, closure=cells)
        self._register_replacement(function, copy)  # before its closure, which may contain it
        try:
            copy.__defaults__ = self.replace_value(function.__defaults__, f"a default of {name}")
            copy.__kwdefaults__ = self.replace_value(
                function.__kwdefaults__, f"a default of {name}"
            )
            copy.__dict__ = self.replace_value(function.__dict__, f"an attribute of {name}")
            variable_names = function.__code__.co_freevars
            for cell, original, variable in zip(cells, original_cells, variable_names, strict=True):
                cell.cell_contents = self.replace_value(original.cell_contents, variable)
                self._record_snapshot(cell, variable)
        except BaseException:
            del self._replacements[id(function)]
            raise
        return copy

    def _get_namespace(self, module_globals: dict[str, Any]) -> "_GlobalNamespace":
        if id(module_globals) not in self._namespaces:
            self._namespaces[id(module_globals)] = _GlobalNamespace(self, module_globals)
        return self._namespaces[id(module_globals)]

    def _record_snapshot(self, container: Any, name: str) -> None:
        self._snapshots.append(_Snapshot(name, container, _list_elements(container)))


class _GlobalNamespace(dict[str, Any]):
    """Replaces each global when it is read. It stores only those that the function assigns."""

    def __init__(self, environment: TracingEnvironment, module_globals: dict[str, Any]) -> None:
        super().__init__(__builtins__={"__import__": self._import_module})
        self._environment = environment
        self._module_globals = module_globals

    def __missing__(self, name: str) -> Any:
        if name in self._module_globals:
            return self._environment.replace_value(self._module_globals[name], name)
        return self._environment.replace_value(vars(builtins)[name], name)

    def _import_module(
        self, name: str, caller_globals: Any, caller_locals: Any, members: Any, level: int
    ) -> Any:
        module = __import__(name, self._module_globals, None, members, level)
        return self._environment.replace_value(module, module.__name__)


class _ReadOnlyView:
    """A module, a class or an instance, whose attributes are replaced when they are read."""

    def __init__(self, environment: TracingEnvironment, target: Any, name: str) -> None:
        vars(self).update(_view_environment=environment, _view_target=target, _view_name=name)

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(self._view_target, attribute)
        return self._view_environment.replace_value(value, f"{self._view_name}.{attribute}")

    def __setattr__(self, attribute: str, value: Any) -> NoReturn:
        _raise_mutation_error(f"{self._view_name}.{attribute}")

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(self._view_target, type):
            raise UntraceablePathError(f"creates an instance of {self._view_name}")
        return self.__getattr__("__call__")(*arguments, **options)

    def __bool__(self) -> NoReturn:
        raise UntraceablePathError(f"tests or compares the object {self._view_name}")

    def __eq__(self, other: object) -> NoReturn:
        self.__bool__()


def _list_elements(container: Any) -> list[Any]:
    """Return objects whose identities change whenever `container` does."""
    if isinstance(container, CellType):
        return [container.cell_contents]
    if isinstance(container, dict):
        return [*container, *container.values()]
    if isinstance(container, np.ndarray):
        if container.dtype == object:
            return container.ravel().tolist()
        return [sys.intern(container.tobytes().hex())]  # equal contents give the same object
    return list(container)


def _raise_mutation_error(name: str) -> NoReturn:
    raise UntraceableFunctionError(
        f"changes {name}, which all episodes share and nothing resets; keep that in state.memory"
    )
