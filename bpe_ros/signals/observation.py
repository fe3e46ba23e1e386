"""Builds a policy's input vector from named signals."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY, Signals
from bpe_ros.signals.base import SignalSource

ObserveFunction = Callable[[Array, Array], Array]
"""Maps (..., joints) positions and velocities to (..., inputs) observations."""


class Transform(StrEnum):
    """A function of one element of a signal. The enum values are part of the run format."""

    IDENTITY = "identity"
    COSINE = "cos"
    SINE = "sin"

    def apply_to(self, values: Array) -> Array:
        if self is Transform.COSINE:
            return np.cos(values)
        if self is Transform.SINE:
            return np.sin(values)
        return values


@dataclass(frozen=True)
class ObservationTerm:
    """One input of a policy: `transform` of the element `index` of the signal named `signal`."""

    signal: str
    index: int
    transform: Transform = Transform.IDENTITY


class ObservationBuilder(ABC):
    """Maps signals to a policy's input vector."""

    @abstractmethod
    def build_observation(self, signals: Signals) -> Array:
        """Return the (..., inputs) observation of (..., size) `signals`."""

    @abstractmethod
    def format_labels(self, sources: Sequence[SignalSource], input_count: int) -> list[str]:
        """Return a label for each of the `input_count` inputs, for a task with `sources`."""

    def observe_joints(self, position: Array, velocity: Array) -> Array:
        """Return the observation of a (..., joints) state, if no other signal is needed."""
        return self.build_observation({JOINT_POSITION: position, JOINT_VELOCITY: velocity})


@dataclass(frozen=True)
class ObservationLayout(ObservationBuilder):
    """A serializable observation, with one term for each input."""

    terms: tuple[ObservationTerm, ...]

    def build_observation(self, signals: Signals) -> Array:
        """Return the observation, or raise `BpeError` if `signals` lacks the signal of a term."""
        blocks = []
        block_offsets: dict[tuple[str, Transform], int] = {}
        total_size = 0
        indices = []
        for term in self.terms:
            key = (term.signal, term.transform)
            if key not in block_offsets:
                block = term.transform.apply_to(get_signal(signals, term.signal))
                blocks.append(block)
                block_offsets[key] = total_size
                total_size += block.shape[-1]
            indices.append(block_offsets[key] + term.index)
        return np.concatenate(blocks, axis=-1)[..., indices]

    def format_labels(self, sources: Sequence[SignalSource], input_count: int) -> list[str]:
        """Label each input with its CSV column: `elbow/velocity`, `sin(elbow/position)`."""
        column_names: dict[str, Sequence[str]] = {}
        for source in sources:
            column_names.update(source.column_names)
        labels = []
        for term in self.terms:
            label = column_names[term.signal][term.index]
            if term.transform is not Transform.IDENTITY:
                label = f"{term.transform.value}({label})"
            labels.append(label)
        return labels

    def to_json(self) -> list[list[Any]]:
        return [[term.signal, term.index, term.transform.value] for term in self.terms]

    @classmethod
    def from_json(cls, rows: Sequence[Sequence[Any]]) -> Self:
        """Invert `to_json`. Raises `ValueError` or `TypeError` for invalid `rows`."""
        terms = []
        for signal, index, transform in rows:
            if not isinstance(signal, str) or not isinstance(index, int) or index < 0:
                raise ValueError(f"{signal!r}, {index!r} is not a signal name and an index")
            terms.append(ObservationTerm(signal, index, Transform(transform)))
        return cls(tuple(terms))


@dataclass(frozen=True)
class CustomObservation(ObservationBuilder):
    """The `observe` method of a user's task.

    The method is neither stored nor sent to another process: an instance is unpickled as None.
    """

    observe: ObserveFunction

    def build_observation(self, signals: Signals) -> Array:
        position = get_signal(signals, JOINT_POSITION)
        velocity = get_signal(signals, JOINT_VELOCITY)
        return self.observe(position, velocity)

    def format_labels(self, sources: Sequence[SignalSource], input_count: int) -> list[str]:
        return [f"observe(position, velocity)[{index}]" for index in range(input_count)]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def get_signal(signals: Signals, name: str) -> Array:
    """Return the signal `name`, or raise a `BpeError` that lists the available signals."""
    if name not in signals:
        raise BpeError(f"there is no signal {name}; the signals are {', '.join(signals) or 'none'}")
    return signals[name]
