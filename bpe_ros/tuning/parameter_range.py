"""The search range of a tuned scalar parameter or array element."""

from dataclasses import dataclass
from typing import Any, Self

from bpe_ros.core.value_range import ValueRange

STORED_SCALAR_INDEX = -1  # the stored form of an `element_index` of None


@dataclass(frozen=True, kw_only=True)
class ParameterRange(ValueRange):
    """The range of a scalar parameter, or of one element of an array parameter.

    Attributes:
        node: the absolute name of the node.
        name: the name of the parameter.
        element_index: the index of the array element, or None for a scalar parameter.
    """

    node: str
    name: str
    element_index: int | None

    @classmethod
    def from_stored_row(cls, row: tuple[Any, ...]) -> Self:
        node, name, stored_index, original, lower, upper, step = row
        return cls(
            node=node,
            name=name,
            element_index=None if stored_index == STORED_SCALAR_INDEX else stored_index,
            original=original,
            lower=lower,
            upper=upper,
            step=step,
        )

    def to_stored_row(self) -> tuple[Any, ...]:
        stored_index = STORED_SCALAR_INDEX if self.element_index is None else self.element_index
        return self.node, self.name, stored_index, self.original, self.lower, self.upper, self.step

    @property
    def element_name(self) -> str:
        """The parameter's name, with the index if it is an array element."""
        if self.element_index is None:
            return self.name
        return f"{self.name}[{self.element_index}]"

    @property
    def label(self) -> str:
        return f"{self.node} {self.element_name}"
