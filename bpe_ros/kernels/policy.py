"""The interface of a feedback policy that compiled code evaluates."""

from abc import ABC, abstractmethod
from typing import Any


class CompiledPolicy(ABC):
    """J candidate controllers. With E episodes, episode e is controlled by candidate e * J // E.

    A new kind is a subclass, and a module with its two kernels: see `policy_dispatch`.
    """

    @abstractmethod
    def create_kernel_data(self, episode_count: int) -> Any:
        """Return the argument of the kind's kernels, with any per-episode memory initialized.

        The result is a `NamedTuple` whose class selects the kernels. Only this package reads it.
        """
