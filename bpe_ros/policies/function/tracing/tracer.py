"""Explores every path of a function in every mode of its memory, and merges them to a program."""

import math
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.kernels.program import Opcode, Program
from bpe_ros.policies.function.constants import LearnedConstant
from bpe_ros.policies.function.state import State
from bpe_ros.policies.function.tracing.arrays import convert_to_object_array, wrap_array
from bpe_ros.policies.function.tracing.environment import TracingEnvironment
from bpe_ros.policies.function.tracing.errors import UntraceableFunctionError, UntraceablePathError
from bpe_ros.policies.function.tracing.graph import ExpressionGraph, Node, assemble_program
from bpe_ros.policies.function.tracing.memory import (
    EMPTY_LAYOUT,
    MemoryAddress,
    MemoryLayout,
    build_memory,
    decompose_memory,
)
from bpe_ros.policies.function.tracing.recorder import (
    DEFAULT_TRACING_CONFIG,
    PathRecorder,
    TracingConfig,
)
from bpe_ros.policies.function.tracing.symbol import NumberKind, Symbol, convert_to_node
from bpe_ros.policies.function.user_function import UserFunction, is_command_shape

NUMBER_KINDS = {bool: NumberKind.BOOLEAN, int: NumberKind.INTEGER, float: NumberKind.REAL}


@dataclass(frozen=True, eq=False)
class Trace:
    """The result of tracing.

    Attributes:
        program: the traced program, or None if every call has to run in Python. Its commands are
            NaN on any path that cannot be traced, and wherever the function would raise.
        limitations: the reasons why there is no program, or why some paths could not be traced.
            Each is a predicate whose subject is the function, such as "uses print".
    """

    program: Program | None
    limitations: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class _Outcome:
    """The effect of one or more paths.

    Attributes:
        outputs: the new value of each memory register and command placeholder. The value of a
            missing key is arbitrary.
        checks: the value that must be finite for each checked node. A missing key counts as zero.
    """

    outputs: dict[Node, Node] = field(default_factory=dict)
    checks: dict[Node, Node] = field(default_factory=dict)


def trace_function(
    function: UserFunction,
    constants: Sequence[LearnedConstant],
    config: TracingConfig = DEFAULT_TRACING_CONFIG,
) -> Trace:
    """Trace `function`. The parameters of the program are the values of `constants`."""
    with function.module.isolate_imports(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # warnings would be about paths that may never run
        try:
            return _Tracer(function, constants, config).create_trace()
        except UntraceableFunctionError as error:
            return Trace(None, (_describe_limitation(str(error), error, function),))


class _TracedState(State):
    def __getitem__(self, name: str) -> Any:
        if name not in (JOINT_POSITION, JOINT_VELOCITY):
            raise UntraceablePathError(f"reads the signal {name}")
        return super().__getitem__(name)


class _Tracer:
    def __init__(
        self, function: UserFunction, constants: Sequence[LearnedConstant], config: TracingConfig
    ) -> None:
        self._function = function
        self._constants = constants
        self._config = config
        self._graph = ExpressionGraph()
        self._recorder = PathRecorder(self._graph, config)
        self._environment = TracingEnvironment()
        self._time = self._create_input()
        self._position = [self._create_input() for _ in range(function.joint_count)]
        self._velocity = [self._create_input() for _ in range(function.joint_count)]
        self._parameters = [
            self._create_input(NUMBER_KINDS[constant.value_type]) for constant in constants
        ]
        self._mode = self._graph.add_input()
        self._registers: dict[MemoryAddress, Node] = {}
        self._commands = [self._graph.add_input() for _ in range(function.driven_count)]
        self._layouts = [EMPTY_LAYOUT]  # by mode
        self._path_count = 0
        self._limitations: list[str] = []
        self._exceptions: list[str] = []

    def create_trace(self) -> Trace:
        graph = self._graph
        outcome = self._explore_paths(EMPTY_LAYOUT, ())
        mode_index = 1
        while mode_index < len(self._layouts):  # exploring a mode may append others
            mode_outcome = self._explore_paths(self._layouts[mode_index], ())
            mode_value = graph.add_constant(float(mode_index))
            is_in_mode = graph.add_operation(Opcode.EQUAL, self._mode, mode_value)
            outcome = self._merge_outcomes(is_in_mode, mode_outcome, outcome)
            mode_index += 1
        # An exception may be on a path that no state reaches, so it is the less likely cause.
        limitations = tuple(dict.fromkeys(self._limitations or self._exceptions))
        if not outcome.outputs:
            return Trace(None, limitations)
        program = self._assemble_program(outcome)
        _enforce_count_limit(
            len(program.instructions), self._config.max_instruction_count, "operations"
        )
        return Trace(program, limitations)

    def _create_input(self, kind: NumberKind = NumberKind.REAL) -> Symbol:
        return Symbol(self._recorder, self._graph.add_input(), kind)

    def _get_register(self, address: MemoryAddress) -> Node:
        if address not in self._registers:
            self._registers[address] = self._graph.add_input()
        return self._registers[address]

    def _read_register(self, address: MemoryAddress, kind: NumberKind) -> Symbol:
        return Symbol(self._recorder, self._get_register(address), kind)

    def _explore_paths(self, layout: MemoryLayout, initial_decisions: Sequence[bool]) -> _Outcome:
        """Return the merged outcome of all paths that start with `initial_decisions`."""
        outcome = self._run_path(layout, initial_decisions)
        conditions = list(self._recorder.decisions)
        decisions = list(self._recorder.decisions.values())
        for depth in reversed(range(len(initial_decisions), len(decisions))):
            alternative = self._explore_paths(layout, [*decisions[:depth], False])
            outcome = self._merge_outcomes(conditions[depth], outcome, alternative)
        return outcome

    def _run_path(self, layout: MemoryLayout, initial_decisions: Sequence[bool]) -> _Outcome:
        config = self._config
        self._path_count += 1
        _enforce_count_limit(self._path_count, config.max_path_count, "combinations of branches")
        _enforce_count_limit(self._graph.node_count, config.max_node_count, "distinct expressions")
        self._recorder.start_path(initial_decisions)
        not_a_number = self._graph.add_constant(math.nan)
        outcome = _Outcome(checks={not_a_number: not_a_number})  # kept only if the call fails
        try:
            outcome = self._call_function(layout)
        except UntraceablePathError as error:
            self._limitations.append(_describe_limitation(str(error), error, self._function))
        except (Exception, SystemExit) as error:
            description = f"raises {type(error).__name__} for symbolic numbers"
            self._exceptions.append(_describe_limitation(description, error, self._function))
        self._environment.require_unchanged()
        return outcome

    def _call_function(self, layout: MemoryLayout) -> _Outcome:
        environment = self._environment
        recorder = self._recorder
        target: Callable[..., Any] = environment.replace_value(
            self._function.target, self._function.name
        )
        memory = build_memory(layout, self._read_register, environment.containers)
        return_value = target(self._create_state(memory), **self._create_arguments())
        commands = convert_to_object_array(return_value)
        if not is_command_shape(commands.shape, len(self._commands)):
            raise TypeError(f"the result has the shape {commands.shape}")
        contents = decompose_memory(memory, environment.containers)
        outputs = {self._mode: self._graph.add_constant(float(self._find_mode(contents.layout)))}
        for placeholder, command in zip(self._commands, commands.flat, strict=True):
            outputs[placeholder] = convert_to_node(recorder, command)
        for address, value in contents.numbers.items():
            outputs[self._get_register(address)] = convert_to_node(recorder, value)
        return _Outcome(outputs, checks={node: node for node in recorder.checked_nodes})

    def _create_state(self, memory: dict[Any, Any]) -> State:
        signals = {
            JOINT_POSITION: _create_symbolic_array(self._position),
            JOINT_VELOCITY: _create_symbolic_array(self._velocity),
        }
        return _TracedState(self._time, signals, memory)  # type: ignore[arg-type]

    def _create_arguments(self) -> dict[str, Any]:
        """A boolean is decided before the call, so that `is True` works."""
        values = [
            bool(symbol) if symbol.kind is NumberKind.BOOLEAN else symbol
            for symbol in self._parameters
        ]
        return self._function.create_arguments(self._constants, values, _create_symbolic_array)

    def _find_mode(self, layout: MemoryLayout) -> int:
        if layout not in self._layouts:
            self._layouts.append(layout)
            subject = "layouts of state.memory, as with a list that grows"
            _enforce_count_limit(len(self._layouts), self._config.max_mode_count, subject)
        return self._layouts.index(layout)

    def _merge_outcomes(self, condition: Node, if_true: _Outcome, if_false: _Outcome) -> _Outcome:
        graph = self._graph
        outputs = if_false.outputs | if_true.outputs
        for key, value in outputs.items():
            outputs[key] = graph.add_selection(condition, value, if_false.outputs.get(key, value))
        zero = graph.add_constant(0.0)
        checks = {
            key: graph.add_selection(
                condition, if_true.checks.get(key, zero), if_false.checks.get(key, zero)
            )
            for key in if_true.checks | if_false.checks
        }
        return _Outcome(outputs, checks)

    def _assemble_program(self, outcome: _Outcome) -> Program:
        """The first command is NaN if any checked value or any command is not finite."""
        commands = [outcome.outputs[placeholder] for placeholder in self._commands]
        for value in [*outcome.checks.values(), *commands]:
            commands[0] = self._graph.add_operation(Opcode.REQUIRE_FINITE, commands[0], value)
        memory = [self._mode, *self._registers.values()]
        symbols = [self._time, *self._position, *self._velocity, *self._parameters]
        return assemble_program(
            joint_count=self._function.joint_count,
            inputs=[*(symbol.node for symbol in symbols), *memory],
            commands=commands,
            next_memory=[outcome.outputs.get(register, register) for register in memory],
        )


def _create_symbolic_array(values: Sequence[Any]) -> Any:
    return wrap_array(convert_to_object_array(values))


def _enforce_count_limit(count: int, max_count: int, subject: str) -> None:
    if count > max_count:
        raise UntraceableFunctionError(f"has over {max_count:,} {subject}")


def _describe_limitation(description: str, error: BaseException, function: UserFunction) -> str:
    """Add the innermost line of the user's file in the traceback of `error`, if there is one."""
    line_numbers = [
        line_number
        for frame, line_number in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename == function.file_name
    ]
    return f"{description} (line {line_numbers[-1]})" if line_numbers else description
