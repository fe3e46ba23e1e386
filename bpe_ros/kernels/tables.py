"""`Table`: a numba type for a pointer into a record array of `lane_arrays`.

`table.field` reads or writes all lanes of a field of the first record: as `Lanes`, as a tuple of
`Lanes`, or as one integer. `table[i]` is the table that starts i records later. Indices are not
checked, and a table does not keep its array alive.
"""

import operator
from typing import Any

from numba import types
from numba.core import cgutils, imputils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bpe_ros.kernels.lanes import LANES_TYPE

Table = Any


class _TableType(types.Type):
    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"Table({record})")

    @property
    def mangling_args(self) -> Any:
        return "Table", (self.record,)


register_model(_TableType)(models.OpaqueModel)


def _define_to_table(typing_context: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data_pointer = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.bitcast(data_pointer, cgutils.voidptr_t)

    if array.layout != "C":
        return None
    return _TableType(array.dtype)(array), emit


to_table: Any = intrinsic(_define_to_table)
"""`to_table(array)` returns the flattened records of a C-contiguous array as a `Table`."""


@type_callable(operator.getitem)
def _create_getitem_typer(typing_context: Any) -> Any:
    return lambda table, index: table if isinstance(table, _TableType) else None


@lower_builtin(operator.getitem, _TableType, types.Integer)
def _lower_getitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    table_type, index_type = signature.args
    pointer, index = arguments
    index = context.cast(builder, index, index_type, types.intp)
    return builder.gep(pointer, [builder.mul(index, index.type(table_type.record.size))])


@infer_getattr
class _TableAttributes(AttributeTemplate):
    key = _TableType

    def generic_resolve(self, table_type: Any, name: str) -> Any:  # type: ignore[override]
        return _get_field_type(table_type, name)


def _get_field_type(table_type: Any, name: str) -> Any:
    field = table_type.record.typeof(name)
    if field.dtype != types.float64:
        return field.dtype
    if field.ndim == 1:
        return LANES_TYPE
    return types.UniTuple(LANES_TYPE, field.shape[0])


def _emit_field_pointer(
    context: Any, builder: Any, table_type: Any, pointer: Any, name: str
) -> Any:
    address = builder.gep(pointer, [cgutils.intp_t(table_type.record.offset(name))])
    value_type = context.get_value_type(_get_field_type(table_type, name))
    return builder.bitcast(address, value_type.as_pointer())


@imputils.lower_getattr_generic(_TableType)
def _lower_getattr(context: Any, builder: Any, table_type: Any, pointer: Any, name: str) -> Any:
    return builder.load(_emit_field_pointer(context, builder, table_type, pointer, name), align=8)


@imputils.lower_setattr_generic(_TableType)
def _lower_setattr(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    pointer, value = arguments
    field_pointer = _emit_field_pointer(context, builder, signature.args[0], pointer, name)
    builder.store(value, field_pointer, align=8)
