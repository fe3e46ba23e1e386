"""A feedback policy that is a branch-free program of scalar operations, and its interpreter.

The program is data, so a new one needs no compilation. Each instruction is decoded once for a whole
block of episodes. Results are stored one by one and elementary functions come from the C library,
so they are rounded as in Python.
"""

import math
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.kernels.compilation import compile_inline, compile_subroutine
from bpe_ros.kernels.lane_arrays import (
    LANE_COUNT,
    SCALAR_RECORD,
    Records,
    allocate_records,
    assign_candidates,
)
from bpe_ros.kernels.lanes import Lanes, broadcast, extract_lane, insert_lane
from bpe_ros.kernels.policy import CompiledPolicy
from bpe_ros.kernels.policy_dispatch import register_block_loader, register_command_function
from bpe_ros.kernels.tables import Table, to_table

MAX_OPERAND_COUNT = 3
TIME_REGISTER = 0
POSITION_OFFSET = 1  # the register of the first joint position
INSTRUCTION_RECORD = np.dtype([(name, np.int64, (1,)) for name in ("opcode", "x", "y", "z")])


class Opcode(IntEnum):
    """An operation on up to three operands x, y and z. A comparison gives 1.0 or 0.0."""

    # Vector instructions
    ADD = 0
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    NEGATE = auto()
    ABS = auto()
    SQRT = auto()
    RINT = auto()
    SIGN = auto()  # NaN for NaN
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    MIN = auto()  # y if y < x else x
    MAX = auto()  # y if y > x else x
    SELECT = auto()  # y if x else z
    REQUIRE_FINITE = auto()  # x if y is finite, and otherwise NaN

    # Scalar calls, one for each lane
    SIN = auto()
    COS = auto()
    TAN = auto()
    ASIN = auto()
    ACOS = auto()
    ATAN = auto()
    ATAN2 = auto()
    SINH = auto()
    COSH = auto()
    TANH = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    LOG2 = auto()
    LOG10 = auto()
    POWER = auto()
    HYPOT = auto()
    COPYSIGN = auto()
    FLOOR = auto()
    MODULO = auto()  # with the sign of y
    FMOD = auto()  # with the sign of x


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    """Computes the commands and the next memory of one control period.

    Its registers are, in order: the time, the joint positions, the joint velocities, the
    parameters, the memory, the constants, and the result of each instruction.

    Attributes:
        constants: (constants,) the values of the constant registers.
        instructions: (instructions, 4) each opcode, and the registers of its operands.
        command_registers: (driven,) the register that holds each command.
        next_memory_registers: (memory,) the register that holds each value of the next period's
            memory. The memory is zero at the start of an episode.
    """

    joint_count: int
    constants: Array
    instructions: Indices
    command_registers: Indices
    next_memory_registers: Indices


class ProgramSizes(NamedTuple):
    joint_count: int
    driven_count: int
    memory_size: int
    instruction_count: int
    parameter_offset: int
    memory_offset: int
    result_offset: int


class ProgramData(NamedTuple):
    """The arrays of one program with J parameter vectors.

    Attributes:
        outputs: records whose `x` is the register of each command, and then of each memory value.
        candidate_indices: (blocks, lanes) the row of `parameters` for each episode.
        memory: (blocks, memory) the values that each episode keeps between control periods.
        registers: the register records of one block, which all blocks reuse.
    """

    sizes: ProgramSizes
    instructions: Records
    outputs: Records
    parameters: Array
    candidate_indices: Indices
    memory: Records
    registers: Records


class ProgramTables(NamedTuple):
    """`ProgramData` for one block, whose parameters are in the registers."""

    sizes: ProgramSizes
    instructions: Table
    outputs: Table
    memory: Table
    registers: Table


@dataclass(frozen=True, eq=False)
class CompiledProgram(CompiledPolicy):
    """J controllers that run one `program`, each with a row of the (J, n) `parameters`."""

    program: Program
    parameters: Array

    def create_kernel_data(self, episode_count: int) -> ProgramData:
        program = self.program
        sizes = self._compute_sizes()
        instructions = np.array(program.instructions, np.int64).ravel().view(INSTRUCTION_RECORD)
        outputs = np.zeros(sizes.driven_count + sizes.memory_size, INSTRUCTION_RECORD)
        outputs["x"][:, 0] = np.append(program.command_registers, program.next_memory_registers)
        register_count = sizes.result_offset + sizes.instruction_count
        registers = allocate_records((register_count,), SCALAR_RECORD)
        constant_offset = sizes.memory_offset + sizes.memory_size
        registers["value"][constant_offset : sizes.result_offset] = program.constants[:, None]
        candidate_indices = assign_candidates(len(self.parameters), episode_count)
        return ProgramData(
            sizes=sizes,
            instructions=instructions,
            outputs=outputs,
            parameters=np.array(self.parameters, float, order="C"),
            candidate_indices=candidate_indices,
            memory=allocate_records((len(candidate_indices), sizes.memory_size), SCALAR_RECORD),
            registers=registers,
        )

    def _compute_sizes(self) -> ProgramSizes:
        program = self.program
        memory_size = len(program.next_memory_registers)
        parameter_offset = POSITION_OFFSET + 2 * program.joint_count
        memory_offset = parameter_offset + self.parameters.shape[1]
        return ProgramSizes(
            joint_count=program.joint_count,
            driven_count=len(program.command_registers),
            memory_size=memory_size,
            instruction_count=len(program.instructions),
            parameter_offset=parameter_offset,
            memory_offset=memory_offset,
            result_offset=memory_offset + memory_size + len(program.constants),
        )


@register_block_loader(ProgramData)
def _load_program_block(policy_data: ProgramData, block_index: int) -> ProgramTables:
    sizes = policy_data.sizes
    registers = to_table(policy_data.registers)
    for index in range(policy_data.parameters.shape[1]):
        register = registers[sizes.parameter_offset + index]
        for lane in range(LANE_COUNT):
            parameter = policy_data.parameters[
                policy_data.candidate_indices[block_index, lane], index
            ]
            register.value = insert_lane(register.value, parameter, lane)
    memory = to_table(policy_data.memory)[block_index * sizes.memory_size]
    return ProgramTables(
        sizes, to_table(policy_data.instructions), to_table(policy_data.outputs), memory, registers
    )


@compile_inline
def _apply_scalar_operation(opcode: int, x: float, y: float) -> float:
    if opcode == Opcode.SIN:
        return math.sin(x)
    if opcode == Opcode.COS:
        return math.cos(x)
    if opcode == Opcode.TAN:
        return math.tan(x)
    if opcode == Opcode.ASIN:
        return math.asin(x)
    if opcode == Opcode.ACOS:
        return math.acos(x)
    if opcode == Opcode.ATAN:
        return math.atan(x)
    if opcode == Opcode.ATAN2:
        return math.atan2(x, y)
    if opcode == Opcode.SINH:
        return math.sinh(x)
    if opcode == Opcode.COSH:
        return math.cosh(x)
    if opcode == Opcode.TANH:
        return math.tanh(x)
    if opcode == Opcode.EXP:
        return math.exp(x)
    if opcode == Opcode.EXPM1:
        return math.expm1(x)
    if opcode == Opcode.LOG:
        return math.log(x)
    if opcode == Opcode.LOG1P:
        return math.log1p(x)
    if opcode == Opcode.LOG2:
        return np.log2(x)
    if opcode == Opcode.LOG10:
        return math.log10(x)
    if opcode == Opcode.POWER:
        return x**y
    if opcode == Opcode.HYPOT:
        return math.hypot(x, y)
    if opcode == Opcode.COPYSIGN:
        return math.copysign(x, y)
    if opcode == Opcode.FLOOR:
        return np.floor(x)
    if opcode == Opcode.MODULO:
        return np.remainder(x, y)
    return np.fmod(x, y)


@compile_subroutine
def _apply_to_each_lane(opcode: int, x: Lanes, y: Lanes) -> Lanes:
    lane_results = x
    for lane in range(LANE_COUNT):
        value = _apply_scalar_operation(opcode, extract_lane(x, lane), extract_lane(y, lane))
        lane_results = insert_lane(lane_results, value, lane)
    return lane_results


@compile_inline
def _execute_instruction(instruction: Table, registers: Table) -> Lanes:
    opcode = instruction.opcode
    x = registers[instruction.x].value
    y = registers[instruction.y].value
    if opcode == Opcode.ADD:
        return x + y
    if opcode == Opcode.SUBTRACT:
        return x - y
    if opcode == Opcode.MULTIPLY:
        return x * y
    if opcode == Opcode.DIVIDE:
        return x / y
    if opcode == Opcode.NEGATE:
        return -x
    if opcode == Opcode.ABS:
        return np.abs(x)
    if opcode == Opcode.SQRT:
        return np.sqrt(x)
    if opcode == Opcode.RINT:
        return np.rint(x)
    if opcode == Opcode.SIGN:
        return np.where(x == x, np.sign(x), x)  # `x == x` is false only for NaN
    if opcode == Opcode.LESS:
        return x < y
    if opcode == Opcode.LESS_EQUAL:
        return (x < y) + (x == y)
    if opcode == Opcode.EQUAL:
        return x == y
    if opcode == Opcode.MIN:
        return np.minimum(x, y)
    if opcode == Opcode.MAX:
        return np.maximum(x, y)
    if opcode == Opcode.SELECT:
        return np.where(x, y, registers[instruction.z].value)
    if opcode == Opcode.REQUIRE_FINITE:
        return x - (y - y)  # `y - y` is 0 if y is finite, and otherwise NaN
    return _apply_to_each_lane(opcode, x, y)


@register_command_function(ProgramTables)
def _compute_program_commands(
    tables: ProgramTables, time: float, states: Table, commands: Table
) -> None:
    sizes = tables.sizes
    registers = tables.registers
    registers[TIME_REGISTER].value = broadcast(time)
    for index in range(sizes.joint_count):
        registers[POSITION_OFFSET + index].value = states[index].position
        registers[POSITION_OFFSET + sizes.joint_count + index].value = states[index].velocity
    for index in range(sizes.memory_size):
        registers[sizes.memory_offset + index].value = tables.memory[index].value
    results = registers[sizes.result_offset]
    for index in range(sizes.instruction_count):
        results[index].value = _execute_instruction(tables.instructions[index], registers)
    for index in range(sizes.driven_count):
        commands[index].value = registers[tables.outputs[index].x].value
    memory_outputs = tables.outputs[sizes.driven_count]
    for index in range(sizes.memory_size):
        tables.memory[index].value = registers[memory_outputs[index].x].value
