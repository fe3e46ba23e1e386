"""The base class of the command sequences that decelerate a robot smoothly to a standstill."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bpe_ros.commands.publishing import CommandPublisher, SentCommand
from bpe_ros.commands.state import REST_DURATION_S, StateEstimate


@dataclass(frozen=True)
class SafeStopConfig:
    """The timing of a safe stop.

    Attributes:
        repeat_count: the number of times that the final command is sent. A controller may subscribe
            best-effort, and holds the last command that it received.
        command_period_s: the time between two commands.
        min_period_fraction: the fraction of `command_period_s` after which the next command is due.
        latency_s: the time from publishing a command to its arrival at the controller.
        stall_duration_s: the stationary duration after which a joint is not commanded to continue.
    """

    repeat_count: int = 4
    command_period_s: float = 0.01
    min_period_fraction: float = 0.9
    latency_s: float = 0.01
    stall_duration_s: float = 0.25


DEFAULT_SAFE_STOP_CONFIG = SafeStopConfig()


class SafeStop(ABC):
    """A stop in progress. Call `publish_due_command` every few milliseconds until `is_done`.

    If the state is not valid, the stop starts from `last_sent`, the last command of the motion.

    Attributes:
        needs_initial_state: whether the stop requires a valid state or a last command to start.
        braking_end_time: the monotonic time until which the robot's controller continues to brake
            by itself after `is_done`.
    """

    needs_initial_state: ClassVar[bool] = True

    def __init__(
        self,
        state: StateEstimate,
        publisher: CommandPublisher,
        last_sent: SentCommand | None,
        config: SafeStopConfig = DEFAULT_SAFE_STOP_CONFIG,
    ) -> None:
        self.braking_end_time = 0.0
        self._state = state
        self._publisher = publisher
        self._config = config
        self._start_time = state.get_monotonic_time()
        self._is_state_valid = state.check_validity(is_moving=last_sent is not None) is None
        if state.stationary_duration.min() < REST_DURATION_S:
            self._initial_position = state.position + state.turn_offset
            self._initial_velocity = state.velocity
        else:
            self._initial_position = state.filtered_position + state.turn_offset
            self._initial_velocity = np.zeros_like(self._initial_position)
        self._ramp_duration = 0.0
        self._next_command_time = 0.0  # in s since `_start_time`
        self._remaining_repeats = config.repeat_count
        if self.needs_initial_state and not self._is_state_valid and last_sent is None:
            self._remaining_repeats = 0  # no command of this motion is moving the robot

    @property
    def is_done(self) -> bool:
        return self._remaining_repeats == 0

    def publish_due_command(self) -> None:
        elapsed_time = self._state.get_monotonic_time() - self._start_time
        if self.is_done or elapsed_time < self._next_command_time:
            return
        period = self._config.command_period_s
        self._publish_command(elapsed_time + period)
        self._next_command_time = elapsed_time + self._config.min_period_fraction * period
        if elapsed_time + period >= self._ramp_duration:
            self._remaining_repeats -= 1

    @abstractmethod
    def _publish_command(self, target_time: float) -> None:
        """Publish the command for `target_time` seconds after the start, one period from now."""
