"""The signals of a real robot other than its joint states, in the frame of the current episode."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault
from bpe_ros.signals.base import SignalSample, SignalSource
from bpe_ros.signals.buffer import DEFAULT_BUFFER_CONFIG, SignalBuffer, SignalBufferConfig


class SignalTracker:
    """Buffers the messages of several sources. A silent source keeps its last value.

    All times are seconds on the robot's clock.

    Attributes:
        buffers: the buffer of each source, by source name.
        is_required: whether the reward needs the signals. If False, a source may never publish.
    """

    def __init__(
        self,
        sources: Iterable[SignalSource],
        topics: Mapping[str, str],
        is_required: bool = True,
        config: SignalBufferConfig = DEFAULT_BUFFER_CONFIG,
    ) -> None:
        """Track the buffered `sources`. `topics` maps each source's name to its topic."""
        self.buffers = {
            source.name: SignalBuffer(source, topics[source.name], config)
            for source in sources
            if source.is_buffered
        }
        self.is_required = is_required
        self._episode_transform: Array = np.eye(4)

    def handle_message(self, source_name: str, message: Any, receive_time: float) -> None:
        """Buffer a ROS message. `receive_time` is used if `message` has no stamp."""
        sample = self.buffers[source_name].source.decode_message(message)
        if not sample.stamp:
            sample = replace(sample, stamp=receive_time)
        self.add_sample(source_name, sample)

    def add_sample(self, source_name: str, sample: SignalSample) -> None:
        self.buffers[source_name].add_sample(sample)

    def start_episode(self) -> None:
        """Discard the history, and anchor the episode's frame at the latest samples."""
        for buffer in self.buffers.values():
            buffer.discard_history()
            if buffer.latest_sample is None:
                continue
            transform = buffer.source.compute_episode_transform(buffer.latest_sample.signals)
            if transform is not None:
                self._episode_transform = transform

    def check_received(self, since: float = -np.inf) -> Fault | None:
        """Return a fault unless every source has a sample stamped at or after `since`."""
        for buffer in self.buffers.values():
            if fault := buffer.check_received(since):
                return fault
        return None

    def check_critical_signals(self, now: float) -> Fault | None:
        """Return a fault if a safety-critical source that is required or was active is stale."""
        for buffer in self.buffers.values():
            is_expected = self.is_required or buffer.latest_sample is not None
            if not (buffer.source.is_safety_critical and is_expected):
                continue
            if fault := buffer.check_age(now):
                return fault.with_context("a fall would not be detected")
        return None

    def get_latest_signals(self, now: float, critical_only: bool = False) -> dict[str, Array]:
        """Return the (size,) signals of every source that has a sample.

        A safety-critical source is omitted if it is stale at `now`. With `critical_only`, every
        source that is not safety-critical is omitted too.
        """
        signals: dict[str, Array] = {}
        for buffer in self.buffers.values():
            source = buffer.source
            sample = buffer.latest_sample
            if source.is_safety_critical:
                is_excluded = buffer.check_age(now) is not None
            else:
                is_excluded = critical_only
            if sample is not None and not is_excluded:
                signals.update(source.transform_signals(sample.signals, self._episode_transform))
        return signals

    def interpolate_signals(self, times: Array) -> dict[str, Array]:
        """Return all (N, size) signals at (N,) `times`, or none if any source has no sample."""
        signals: dict[str, Array] = {}
        if self.check_received():
            return signals
        for buffer in self.buffers.values():
            world_signals = buffer.interpolate_signals(times)
            signals.update(buffer.source.transform_signals(world_signals, self._episode_transform))
        return signals
