"""Calls a user's policy function for each episode of a batch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import JOINT_POSITION, Signals
from bpe_ros.policies.base import BoundFeedback
from bpe_ros.policies.function.constants import LearnedConstant
from bpe_ros.policies.function.state import State
from bpe_ros.policies.function.user_function import UserFunction
from bpe_ros.signals.observation import get_signal


class BoundFunction(BoundFeedback):
    """J sets of constants for one function. Each episode has its own memory.

    This class always calls the Python function, and never its trace.
    """

    def __init__(
        self,
        function: UserFunction,
        constants: Sequence[LearnedConstant],
        candidate_values: Sequence[Sequence[Any]],
    ) -> None:
        """`candidate_values` has the value of each of `constants`, for each of J candidates."""
        self._function = function
        self._constants = constants
        self._candidate_values = candidate_values
        self.reset()

    @property
    def user_code_location(self) -> str:
        return self._function.location

    def reset(self) -> None:
        self._memories: dict[int, dict[Any, Any]] = defaultdict(dict)

    def compute_commands(self, time: float, signals: Signals) -> Array:
        episode_count = len(get_signal(signals, JOINT_POSITION))
        return self.compute_episode_commands(time, signals, range(episode_count))

    def compute_episode_commands(
        self, time: float, signals: Signals, episode_indices: Iterable[int]
    ) -> Array:
        """Return (episodes, driven) commands, which are zero except at `episode_indices`."""
        function = self._function
        episode_count = len(get_signal(signals, JOINT_POSITION))
        episodes_per_candidate = episode_count // len(self._candidate_values)
        commands = np.zeros((episode_count, function.driven_count))
        with function.module.isolate_imports(), function.wrap_errors():
            for index in episode_indices:
                episode_signals = {name: signal[index] for name, signal in signals.items()}
                state = State(float(time), episode_signals, self._memories[index])
                constant_values = self._candidate_values[index // episodes_per_candidate]
                arguments = function.create_arguments(self._constants, constant_values)
                commands[index] = function.compute_command(state, arguments)
        return commands
