"""The two steps through which compiled loops evaluate any kind of `CompiledPolicy`.

A kind defines two `NamedTuple` classes and registers one function for each step:

- The data class, which `CompiledPolicy.create_kernel_data` returns, holds arrays. Memory that must
  last for an episode belongs there, with a leading axis of blocks.
- The tables class, which `load_policy_block` returns, holds `Table`s and scalars, so that the step
  in the inner loop does no reference counting.

numba selects the functions by these classes, and compiles each loop once for each kind.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import overload

from bpe_ros.kernels.compilation import KERNEL_OPTIONS
from bpe_ros.kernels.tables import Table

Function = Callable[..., Any]


def load_policy_block(policy_data: Any, block_index: int) -> Any:
    """Return the tables of one block. A loop may call this again during an episode."""
    raise NotImplementedError("load_policy_block is only callable from compiled code")


def compute_policy_commands(tables: Any, time: float, states: Table, commands: Table) -> None:
    """Set `commands[i].value` for each driven joint, `time` seconds into the episode.

    `states[j]` has the `position` and `velocity` of joint j.
    """
    raise NotImplementedError("compute_policy_commands is only callable from compiled code")


def register_block_loader(data_class: type) -> Callable[[Function], Function]:
    """Return a decorator that registers the `load_policy_block` of `data_class`.

    The decorated function's parameters must have the names that `load_policy_block` uses.
    """

    def register(implementation: Function) -> Function:
        @overload(load_policy_block, jit_options=KERNEL_OPTIONS, strict=False)
        def select_implementation(policy_data: Any, block_index: Any) -> Function | None:
            return implementation if policy_data.instance_class is data_class else None

        return implementation

    return register


def register_command_function(tables_class: type) -> Callable[[Function], Function]:
    """Return a decorator that registers the `compute_policy_commands` of `tables_class`."""

    def register(implementation: Function) -> Function:
        @overload(compute_policy_commands, jit_options=KERNEL_OPTIONS, strict=False)
        def select_implementation(
            tables: Any, time: Any, states: Any, commands: Any
        ) -> Function | None:
            return implementation if tables.instance_class is tables_class else None

        return implementation

    return register
