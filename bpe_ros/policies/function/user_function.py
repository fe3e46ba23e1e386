"""Loads and calls a user's policy function."""

import inspect
import reprlib
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.user_code import CodeReference, UserCodeError, UserModule
from bpe_ros.policies.function.constants import LearnedConstant, group_values
from bpe_ros.policies.function.state import State

POSITIONAL_KINDS = (
    inspect.Parameter.POSITIONAL_ONLY,
    inspect.Parameter.POSITIONAL_OR_KEYWORD,
    inspect.Parameter.VAR_POSITIONAL,
)
KEYWORD_KINDS = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
VARIADIC_KINDS = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class UserFunction:
    """A user's `function(state, **constants)`, which returns one command for each driven joint.

    Attributes:
        target: the user's callable.
        file_name: the path of the file that defines `target`.
        location: the file and line of the definition, for messages.
        parameters: the keyword parameters of `target`, by name.
    """

    def __init__(
        self, reference: CodeReference, joint_count: int, driven_joint_names: Sequence[str]
    ) -> None:
        """Import the function, and raise `BpeError` if its signature is not valid."""
        self.name = reference.attribute
        self.joint_count = joint_count
        self.driven_count = len(driven_joint_names)
        self.module = UserModule(reference.source)
        self.target = self.module.get_callable(self.name)
        self.file_name = self.module.find_file_name(self.target)
        self.location = self.module.format_location(self.target)
        self.parameters = self._read_keyword_parameters()
        self._driven_joint_names = driven_joint_names

    def create_arguments(
        self,
        constants: Sequence[LearnedConstant],
        constant_values: Sequence[Any],
        create_array: Callable[[list[Any]], Any] = np.array,
    ) -> dict[str, Any]:
        """Return new keyword arguments. Each sequence has the type of its default."""
        arguments = group_values(constants, constant_values)
        for name, value in arguments.items():
            if isinstance(value, list):
                default_type = type(self.parameters[name].default)
                is_array = default_type is np.ndarray
                arguments[name] = create_array(value) if is_array else default_type(value)
        return arguments

    def wrap_errors(self) -> AbstractContextManager[None]:
        """Convert any exception to a `BpeError` that names the user's file and line."""
        return self.module.wrap_errors(self.name, self.file_name)

    def compute_command(self, state: State, arguments: dict[str, Any]) -> Array:
        """Return the (driven,) command. Call this method inside `wrap_errors`."""
        return_value = self.target(state, **arguments)
        try:
            command = np.asarray(return_value)
        except ValueError:  # rows of unequal length
            command = np.asarray(None)
        is_numeric = command.dtype.kind in "biuf"  # boolean, signed, unsigned or floating point
        if is_numeric and is_command_shape(command.shape, self.driven_count):
            return command.astype(float).reshape(self.driven_count)
        description = f"the shape {command.shape}" if is_numeric else reprlib.repr(return_value)
        raise UserCodeError(
            f"{self.location}: {self.name} returned {description}; it must return one number for "
            f"each driven joint: {', '.join(self._driven_joint_names)}"
        )

    def _read_keyword_parameters(self) -> dict[str, inspect.Parameter]:
        usage = f"{self.location}: the policy must be a function such as {self.name}(state, kp=5.0)"
        if inspect.isclass(self.target):
            raise BpeError(f"{usage}, and not a class")
        try:
            parameters = list(_read_signature(self.target).parameters.values())
        except (TypeError, ValueError):
            raise BpeError(usage) from None
        if not parameters or parameters[0].kind not in POSITIONAL_KINDS:
            raise BpeError(usage)
        for parameter in parameters[1:]:
            if parameter.kind not in VARIADIC_KINDS and parameter.default is parameter.empty:
                raise BpeError(
                    f"{self.location}: the argument {parameter.name} of {self.name} has no "
                    "default; every argument after the state needs one, as its initial value"
                )
        return {
            parameter.name: parameter
            for parameter in parameters[1:]
            if parameter.kind in KEYWORD_KINDS
        }


def is_command_shape(shape: tuple[int, ...], driven_count: int) -> bool:
    """Return whether `shape` is (`driven_count`,), or is scalar for a single driven joint."""
    return shape == (driven_count,) or (shape == () and driven_count == 1)


def _read_signature(target: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        # Otherwise an annotation that only a type checker can resolve raises `NameError`.
        return inspect.signature(target, annotation_format=Format.FORWARDREF)
    return inspect.signature(target)
