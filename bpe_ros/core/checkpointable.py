"""State that is stored as flat arrays under explicit keys, with no pickle."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np


class Checkpointable:
    """An object whose mutable state can be saved in a checkpoint and restored.

    Attributes:
        state_keys: the attribute that each stored key holds. The keys are part of the run format,
            so they do not change when an attribute is renamed. Each attribute is a scalar, an
            array or another `Checkpointable`.
    """

    state_keys: ClassVar[Mapping[str, str]] = {}

    def state(self) -> dict[str, Any]:
        """Return a copy of the state as a flat dictionary, which `numpy.savez` accepts."""
        state: dict[str, Any] = {}
        for key, attribute in self.state_keys.items():
            value = getattr(self, attribute)
            if isinstance(value, Checkpointable):
                state |= {f"{key}.{inner_key}": array for inner_key, array in value.state().items()}
            else:
                state[key] = np.array(value)
        return state

    def restore(self, state: Mapping[str, Any], prefix: str = "") -> None:
        """Load the `state` of an object that was constructed with the same arguments.

        Args:
            state: the result of `state()`.
            prefix: the prefix of this object's keys, if `state` belongs to an enclosing object.
        """
        for key, attribute in self.state_keys.items():
            current_value = getattr(self, attribute)
            if isinstance(current_value, Checkpointable):
                current_value.restore(state, f"{prefix}{key}.")
            else:
                array = np.array(state[prefix + key])
                setattr(self, attribute, array if array.ndim else array.item())
