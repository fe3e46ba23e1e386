"""`Symbol`: a number whose operators build an expression graph."""

import math
import operator
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NoReturn

import numpy as np

from bpe_ros.kernels.program import Opcode
from bpe_ros.policies.function.tracing.errors import UntraceablePathError
from bpe_ros.policies.function.tracing.graph import Node
from bpe_ros.policies.function.tracing.recorder import PathRecorder


class NumberKind(IntEnum):
    """The type of a number. Mixed operands are promoted to the highest one."""

    BOOLEAN = 0
    INTEGER = 1
    REAL = 2


def get_number_kind(value: Any) -> NumberKind | None:
    """Return the kind of a symbol or of a number that a program can represent, or else None."""
    if isinstance(value, Symbol):
        return value.kind
    if isinstance(value, float):
        return NumberKind.REAL
    if isinstance(value, bool | np.bool_):
        return NumberKind.BOOLEAN
    if isinstance(value, int | np.int64):
        return NumberKind.INTEGER
    return None


def promote_kinds(*values: Any, minimum: NumberKind = NumberKind.BOOLEAN) -> NumberKind:
    """Return the highest kind among the numbers `values` and `minimum`."""
    kinds = [minimum]
    for value in values:
        kind = get_number_kind(value)
        if kind is None:
            raise UntraceablePathError(f"uses a {type(value).__name__} as a number")
        kinds.append(kind)
    return max(kinds)


def convert_to_node(recorder: PathRecorder, value: Any) -> Node:
    """Return the node of a symbol or of a constant number."""
    if isinstance(value, Symbol):
        return value.node
    promote_kinds(value)  # raises for any other type
    return recorder.graph.add_constant(float(value))


def apply_opcode(opcode: Opcode, *operands: Any, kind: NumberKind = NumberKind.REAL) -> "Symbol":
    """Return the result of `opcode`. At least one of the numbers `operands` must be a symbol."""
    recorder = next(operand.recorder for operand in operands if isinstance(operand, Symbol))
    nodes = [convert_to_node(recorder, operand) for operand in operands]
    return Symbol(recorder, recorder.graph.add_operation(opcode, *nodes), kind)


def require_finite(symbol: "Symbol") -> "Symbol":
    """Return `symbol`, and make the current path fail whenever its value is not finite."""
    symbol.recorder.checked_nodes.append(symbol.node)
    return symbol


def convert_to_boolean(value: Any) -> Any:
    """Return the truth value of a number, without recording a branch."""
    if not isinstance(value, Symbol):
        return bool(value)
    return value if value.kind is NumberKind.BOOLEAN else value != 0


def convert_to_real(value: Any) -> Any:
    """Return `float(value)`, or a symbol of kind REAL for a symbolic `value`."""
    if isinstance(value, Symbol):
        return Symbol(value.recorder, value.node, NumberKind.REAL)
    return float(value)


def select_value(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` or `if_false`, without recording a branch on `condition`."""
    if not isinstance(condition, Symbol):
        return if_true if condition else if_false
    kind = promote_kinds(if_true, if_false)
    return apply_opcode(Opcode.SELECT, convert_to_boolean(condition), if_true, if_false, kind=kind)


def apply_arithmetic(opcode: Opcode, *operands: Any) -> "Symbol":
    """Apply an operation that gives an integer if all `operands` are integers."""
    return apply_opcode(
        opcode, *operands, kind=promote_kinds(*operands, minimum=NumberKind.INTEGER)
    )


def compute_power(base: Any, exponent: Any) -> "Symbol":
    if not isinstance(exponent, Symbol):
        max_exponent = base.recorder.config.max_unrolled_exponent
        if exponent in range(1, max_exponent + 1):
            product = base
            for _ in range(int(exponent) - 1):
                product = product * base
            kind = promote_kinds(base, exponent, minimum=NumberKind.INTEGER)
            return Symbol(base.recorder, product.node, kind)
    return apply_opcode(Opcode.POWER, base, exponent)


def truncate_value(value: "Symbol") -> "Symbol":
    magnitude = apply_opcode(Opcode.FLOOR, abs(value))
    return select_value(value < 0, -magnitude, magnitude)


def _add_numbers(x: Any, y: Any) -> "Symbol":
    if promote_kinds(x, y) is NumberKind.BOOLEAN:
        raise UntraceablePathError("adds two booleans, for which Python and NumPy differ")
    return apply_arithmetic(Opcode.ADD, x, y)


def _apply_division(opcode: Opcode, dividend: Any, divisor: Any) -> "Symbol":
    division_result = apply_arithmetic(opcode, dividend, divisor)
    can_raise = isinstance(divisor, Symbol) or divisor == 0
    return require_finite(division_result) if can_raise else division_result


def divide_and_floor(dividend: Any, divisor: Any) -> "Symbol":
    """Return `dividend // divisor`. Flooring the rounded quotient could be wrong by one."""
    remainder = apply_opcode(Opcode.MODULO, dividend, divisor)
    quotient = apply_opcode(Opcode.DIVIDE, dividend - remainder, divisor)
    kind = promote_kinds(dividend, divisor, minimum=NumberKind.INTEGER)
    return apply_opcode(Opcode.RINT, quotient, kind=kind)


def _compare_numbers(opcode: Opcode, x: Any, y: Any) -> "Symbol":
    return apply_opcode(opcode, x, y, kind=NumberKind.BOOLEAN)


def _apply_logical(opcode: Opcode, x: Any, y: Any) -> "Symbol":
    if promote_kinds(x, y) is not NumberKind.BOOLEAN:
        raise UntraceablePathError("applies a bitwise operator to a number")
    return apply_opcode(opcode, x, y, kind=NumberKind.BOOLEAN)


def _round_to_integer(rounded_value: "Symbol") -> "Symbol":
    """Return `rounded_value` as an integer symbol. Adding zero converts -0.0 to 0."""
    return require_finite(apply_opcode(Opcode.ADD, rounded_value, 0, kind=NumberKind.INTEGER))


def _define_operator(operation: Callable[[Any, Any], "Symbol"], is_reflected: bool = False) -> Any:
    def apply_operator(symbol: "Symbol", other_operand: Any) -> Any:
        if get_number_kind(other_operand) is None:
            return NotImplemented
        return (
            operation(other_operand, symbol) if is_reflected else operation(symbol, other_operand)
        )

    return apply_operator


def _define_operators(operation: Callable[[Any, Any], "Symbol"]) -> tuple[Any, Any]:
    """Return the method for `operation`, and its reflected form."""
    return _define_operator(operation), _define_operator(operation, is_reflected=True)


class Symbol:
    """A number that depends on the state, the memory or a learned constant.

    Using it as a condition or as an index makes `recorder` decide a branch.
    """

    __slots__ = ("kind", "node", "recorder")

    def __init__(self, recorder: PathRecorder, node: Node, kind: NumberKind) -> None:
        self.recorder = recorder
        self.node = node
        self.kind = kind

    __add__, __radd__ = _define_operators(_add_numbers)
    __sub__, __rsub__ = _define_operators(lambda x, y: apply_arithmetic(Opcode.SUBTRACT, x, y))
    __mul__, __rmul__ = _define_operators(
        lambda x, y: apply_opcode(Opcode.MULTIPLY, x, y, kind=promote_kinds(x, y))
    )
    __truediv__, __rtruediv__ = _define_operators(
        lambda x, y: convert_to_real(_apply_division(Opcode.DIVIDE, x, y))
    )
    __floordiv__, __rfloordiv__ = _define_operators(
        lambda x, y: require_finite(divide_and_floor(x, y))
    )
    __mod__, __rmod__ = _define_operators(lambda x, y: _apply_division(Opcode.MODULO, x, y))
    __pow__, __rpow__ = _define_operators(lambda x, y: require_finite(compute_power(x, y)))
    __lt__, __gt__ = _define_operators(lambda x, y: _compare_numbers(Opcode.LESS, x, y))
    __le__, __ge__ = _define_operators(lambda x, y: _compare_numbers(Opcode.LESS_EQUAL, x, y))
    __eq__ = _define_operator(lambda x, y: _compare_numbers(Opcode.EQUAL, x, y))
    __ne__ = _define_operator(lambda x, y: ~(x == y))
    __and__, __rand__ = _define_operators(lambda x, y: _apply_logical(Opcode.MIN, x, y))
    __or__, __ror__ = _define_operators(lambda x, y: _apply_logical(Opcode.MAX, x, y))
    __xor__, __rxor__ = _define_operators(lambda x, y: ~_apply_logical(Opcode.EQUAL, x, y))

    def __invert__(self) -> "Symbol":
        return _apply_logical(Opcode.EQUAL, self, False)

    def __neg__(self) -> "Symbol":
        return apply_arithmetic(Opcode.NEGATE, self)

    def __pos__(self) -> "Symbol":
        return self

    def __abs__(self) -> "Symbol":
        return apply_arithmetic(Opcode.ABS, self)

    def __divmod__(self, divisor: Any) -> tuple["Symbol", "Symbol"]:
        return self // divisor, self % divisor

    def __floor__(self) -> "Symbol":
        return _round_to_integer(apply_opcode(Opcode.FLOOR, self))

    def __ceil__(self) -> "Symbol":
        return _round_to_integer(-apply_opcode(Opcode.FLOOR, -self))

    def __trunc__(self) -> "Symbol":
        return _round_to_integer(truncate_value(self))

    def __round__(self, digit_count: int | None = None) -> "Symbol":
        if digit_count is not None:
            raise UntraceablePathError("rounds to a number of digits")
        return _round_to_integer(apply_opcode(Opcode.RINT, self))

    def __bool__(self) -> bool:
        return self.recorder.decide_condition(convert_to_boolean(self).node)

    def __index__(self) -> int:
        """Decide the value of an integer, with one branch for each candidate."""
        if self.kind is NumberKind.REAL:
            raise UntraceablePathError("uses a real number as an index or a key")
        max_index = self.recorder.config.max_index
        for candidate in sorted(range(-max_index, max_index + 1), key=abs):
            if self == candidate:
                return candidate
        raise UntraceablePathError(f"uses an index whose magnitude exceeds {max_index}")

    def __hash__(self) -> int:
        return hash(operator.index(self))

    def __float__(self) -> NoReturn:
        raise UntraceablePathError("passes a number to a function that is not supported")

    __int__ = __float__
    __complex__ = __float__

    def __format__(self, specification: str = "") -> NoReturn:
        raise UntraceablePathError("formats a number as text")

    __repr__ = __format__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # A module-level import would be circular.
        from bpe_ros.policies.function.tracing.arrays import apply_ufunc

        return apply_ufunc(ufunc, method, *inputs, **options)

    # The methods of a NumPy scalar

    def item(self) -> "Symbol":
        return self

    def copy(self) -> "Symbol":
        return self

    def clip(self, lower: Any = -math.inf, upper: Any = math.inf) -> Any:
        operand: Any = self
        return np.minimum(np.maximum(operand, lower), upper)
