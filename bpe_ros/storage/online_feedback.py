"""Runs one feedback controller in a user's program, and validates the input signals."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from bpe_ros.core.arrays import Array, to_float_array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.policies.base import FeedbackPolicy
from bpe_ros.policies.static import OBSERVATION, StaticFeedbackPolicy
from bpe_ros.signals.observation import ObservationLayout


class OnlineFeedback:
    """Computes the commands of one episode at a time. The time advances by `control_period`."""

    def __init__(
        self,
        solution: Solution[FeedbackPolicy],
        joint_names: tuple[str, ...],
        control_period: float,
    ) -> None:
        self._joint_names = joint_names
        self._control_period = control_period
        self._min_signal_sizes = _find_min_signal_sizes(solution.policy)
        self._observation_size = _find_observation_size(solution)
        batch_parameters = solution.members[None]  # a batch of one
        self._bound_policy = solution.policy.bind_parameters(batch_parameters)
        self._bound_policy.warm_up()
        self.reset()

    def reset(self) -> None:
        self._step_index = 0
        self._bound_policy.reset()

    def compute_command(self, signals: Mapping[str, ArrayLike]) -> Array:
        """Return the (driven,) command for (size,) `signals`, or raise `BpeError`."""
        if not isinstance(signals, Mapping):
            raise BpeError(
                f"signals must be a mapping such as {{'{JOINT_POSITION}': [...], "
                f"'{JOINT_VELOCITY}': [...]}}, not {type(signals).__name__}"
            )
        batched_signals = {}
        for name, signal_values in signals.items():
            if not isinstance(name, str):
                raise BpeError(f"a signal's name must be a string, not {name!r}")
            batched_signals[name] = self._convert_signal(name, signal_values)[None]
        time = self._step_index * self._control_period
        command = self._bound_policy.compute_commands(time, batched_signals)[0]
        if not np.isfinite(command).all():
            raise BpeError(f"the policy's command is not finite: {command.tolist()}")
        self._step_index += 1
        return command

    def _convert_signal(self, name: str, signal_values: ArrayLike) -> Array:
        signal = np.atleast_1d(to_float_array(signal_values, f"the signal {name}"))
        self._validate_shape(name, signal)
        if not np.isfinite(signal).all():
            raise BpeError(f"the signal {name} is not finite: {signal.tolist()}")
        return signal

    def _validate_shape(self, name: str, signal: Array) -> None:
        message_prefix = f"the signal {name} has the shape {signal.shape}, but must have"
        is_joint_signal = name in (JOINT_POSITION, JOINT_VELOCITY)
        if is_joint_signal and self._joint_names and signal.shape != (len(self._joint_names),):
            raise BpeError(f"{message_prefix} one value for each of {', '.join(self._joint_names)}")
        if signal.ndim != 1:
            raise BpeError(f"{message_prefix} one dimension")
        if name == OBSERVATION and self._observation_size not in (None, len(signal)):
            raise BpeError(f"{message_prefix} {self._observation_size} values")
        if len(signal) < self._min_signal_sizes.get(name, 0):
            raise BpeError(f"{message_prefix} at least {self._min_signal_sizes[name]} values")


def _find_min_signal_sizes(policy: FeedbackPolicy) -> dict[str, int]:
    """Return the number of elements that each signal needs for the policy's layout."""
    sizes: dict[str, int] = {}
    if isinstance(policy.observation, ObservationLayout):
        for term in policy.observation.terms:
            sizes[term.signal] = max(sizes.get(term.signal, 0), term.index + 1)
    return sizes


def _find_observation_size(solution: Solution[FeedbackPolicy]) -> int | None:
    if not isinstance(solution.policy, StaticFeedbackPolicy):
        return None
    batch_parameters = solution.members[None]  # a batch of one
    return len(solution.policy.compute_weights(batch_parameters).center)
