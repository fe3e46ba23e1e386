"""An expression graph in which equal expressions are one node."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bpe_ros.kernels.program import MAX_OPERAND_COUNT, Opcode, Program


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """An operation, a constant, or an input, which has neither an `opcode` nor a `value`.

    Attributes:
        index: the node's index in the order of creation, which exceeds the indices of `operands`.
    """

    index: int
    opcode: Opcode | None = None
    operands: tuple["Node", ...] = ()
    value: float | None = None


class ExpressionGraph:
    """Creates nodes, and returns the existing one for a repeated constant or operation."""

    def __init__(self) -> None:
        self.node_count = 0
        self._constants: dict[str, Node] = {}
        self._operations: dict[tuple[Opcode, tuple[Node, ...]], Node] = {}

    def add_input(self) -> Node:
        return Node(self._allocate_index())

    def add_constant(self, value: float) -> Node:
        key = value.hex()  # unlike `==`, this distinguishes the two zeros and matches NaN
        if key not in self._constants:
            self._constants[key] = Node(self._allocate_index(), value=value)
        return self._constants[key]

    def add_operation(self, opcode: Opcode, *operands: Node) -> Node:
        key = (opcode, operands)
        if key not in self._operations:
            self._operations[key] = Node(self._allocate_index(), opcode, operands)
        return self._operations[key]

    def add_selection(self, condition: Node, if_true: Node, if_false: Node) -> Node:
        if if_true is if_false:
            return if_true
        return self.add_operation(Opcode.SELECT, condition, if_true, if_false)

    def _allocate_index(self) -> int:
        self.node_count += 1
        return self.node_count - 1


def assemble_program(
    joint_count: int, inputs: Sequence[Node], commands: Sequence[Node], next_memory: Sequence[Node]
) -> Program:
    """Return the program of the nodes on which `commands` and `next_memory` depend.

    Args:
        inputs: the input nodes, in the order of the registers of a `Program`.
    """
    nodes = _list_dependencies([*commands, *next_memory])
    constants = [node for node in nodes if node.value is not None]
    operations = [node for node in nodes if node.opcode is not None]
    registers = {node: index for index, node in enumerate([*inputs, *constants, *operations])}
    instructions = np.zeros((len(operations), 1 + MAX_OPERAND_COUNT), np.intp)
    for instruction, node in zip(instructions, operations, strict=True):
        fields: list[Any] = [node.opcode, *(registers[operand] for operand in node.operands)]
        instruction[: len(fields)] = fields
    return Program(
        joint_count=joint_count,
        constants=np.array([node.value for node in constants], float),
        instructions=instructions,
        command_registers=np.array([registers[node] for node in commands], np.intp),
        next_memory_registers=np.array([registers[node] for node in next_memory], np.intp),
    )


def _list_dependencies(outputs: Sequence[Node]) -> list[Node]:
    """Return `outputs` and all their transitive operands, in the order of creation."""
    visited_nodes: set[Node] = set()
    pending_nodes = list(outputs)
    while pending_nodes:
        node = pending_nodes.pop()
        if node not in visited_nodes:
            visited_nodes.add(node)
            pending_nodes.extend(node.operands)
    return sorted(visited_nodes, key=lambda node: node.index)
