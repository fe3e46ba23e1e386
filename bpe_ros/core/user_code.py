"""Imports and calls the user's code, and reports errors in it by file and line."""

import importlib
import inspect
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple, Self

from bpe_ros.core.errors import BpeError

_import_lock = threading.RLock()


class CodeReference(NamedTuple):
    """A setting of the form `source:attribute`.

    Attributes:
        source: an installed module's name, `/directory/package.module` or `/directory/file.py`.
            It is empty if the setting names no code.
        attribute: the name of a function or class in that module.
    """

    source: str
    attribute: str

    @classmethod
    def parse(cls, setting: str | None) -> Self:
        source, _, attribute = (setting or "").rpartition(":")
        return cls(source, attribute)

    @property
    def is_local(self) -> bool:
        """Whether `source` is a path, as opposed to an installed module."""
        return Path(self.source).is_absolute()

    @property
    def short_name(self) -> str:
        """The reference without the directory and suffix of its file."""
        if not self.source:
            return self.attribute
        return f"{Path(self.source).name.removesuffix('.py')}:{self.attribute}"


class UserModule:
    """A user's module, whose imports from the same directory are isolated from other code.

    Attributes:
        file_name: the path of the module's source file.
    """

    def __init__(self, source: str) -> None:
        """Import `source`, which is a `CodeReference.source`."""
        path = Path(source)
        self.file_name = source
        self._directory = str(path.parent) if path.is_absolute() else ""
        self._sibling_modules: dict[str, ModuleType] = {}
        with self.isolate_imports(), self.wrap_errors(f"loading {path.name}"):
            if source.endswith(".py"):
                self._module = _import_file(path)
            else:
                self._module = _import_module(path.name)
        self.file_name = self._module.__file__ or source

    def get_callable(self, name: str) -> Any:
        """Return the function or class `name`, which may contain dots."""
        target: Any = self._module
        for attribute in name.split("."):
            target = getattr(target, attribute, None)
        if not callable(target):
            raise BpeError(f"{self.file_name} has no function or class {name}")
        return target

    def find_file_name(self, function: Any) -> str:
        """Return the file that defines `function`, which this module may have imported."""
        code = _find_code(function)
        return self.file_name if code is None else code.co_filename

    def format_location(self, function: Any) -> str:
        """Return the file and line at which `function` is defined."""
        code = _find_code(function)
        if code is None:
            return self.file_name
        return f"{code.co_filename}, line {code.co_firstlineno}"

    @contextmanager
    def isolate_imports(self) -> Iterator[None]:
        """Make the sibling modules importable, and remove them from `sys.modules` on exit."""
        with _import_lock:
            shadowed_names = self._sibling_modules.keys() & sys.modules.keys()
            shadowed_modules = {name: sys.modules.pop(name) for name in shadowed_names}
            module_count = len(sys.modules)
            sys.modules.update(self._sibling_modules)
            if self._directory:
                sys.path.append(self._directory)
            try:
                yield
            finally:
                if self._directory:
                    offset_from_end = sys.path[::-1].index(self._directory)
                    del sys.path[-1 - offset_from_end]
                    self._sibling_modules = self._pop_sibling_modules(module_count)
                sys.modules.update(shadowed_modules)

    @contextmanager
    def wrap_errors(self, operation: str, file_name: str | None = None) -> Iterator[None]:
        """Convert any exception to a `BpeError` that names `operation` and the user's line.

        Args:
            file_name: the file whose line is reported. The default is the module's source file.
        """
        file_name = file_name or self.file_name
        try:
            yield
        except SyntaxError as error:
            raise BpeError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            line_numbers = [frame.lineno for frame in frames if frame.filename == file_name]
            if isinstance(error, UserCodeError):
                raise
            if isinstance(error, BpeError) and not line_numbers:
                raise
            location = file_name
            if line_numbers:
                location += f", line {line_numbers[-1]}"
            cause = f"{operation} raised {type(error).__name__}: {error}"
            raise UserCodeError(f"{location}: {cause}") from None

    def _pop_sibling_modules(self, first_index: int) -> dict[str, ModuleType]:
        """Remove and return the sibling modules in `sys.modules`, from `first_index` on."""
        if len(sys.modules) <= first_index:
            return {}
        new_names = list(sys.modules)[first_index:]
        sibling_names = [name for name in new_names if self._is_sibling(name, new_names)]
        return {name: sys.modules.pop(name) for name in sibling_names}

    def _is_sibling(self, module_name: str, new_names: list[str]) -> bool:
        package_name = module_name.partition(".")[0]
        if package_name not in new_names or not sys.modules[package_name]:
            return False
        attributes = vars(sys.modules[package_name])
        paths = [*(attributes.get("__path__") or ()), attributes.get("__file__") or "/"]
        return str(Path(paths[0]).parent) == self._directory


class UserCodeError(BpeError):
    """An error in the user's code, whose message starts with the file and line."""


def _find_code(function: Any) -> CodeType | None:
    return getattr(inspect.unwrap(function), "__code__", None)


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise BpeError(
            f"cannot import {name} ({error}): put it beside the settings file, or install it"
        ) from None


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise BpeError(f"there is no file {path}")
    is_name_taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
    module = ModuleType(f"bpe_task_{path.stem}" if is_name_taken else path.stem)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), path, "exec"), vars(module))  # cached bytecode may be stale
    return module
