"""The recent samples of one signal source, by time stamp."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.trajectory import Signals
from bpe_ros.signals.base import SignalSample, SignalSource


@dataclass(frozen=True)
class SignalBufferConfig:
    """Limits of a `SignalBuffer`.

    Attributes:
        max_sample_count: the capacity of the buffer, beyond which the oldest samples are discarded.
        max_age_s: the age beyond which a sample is stale.
        min_clock_reset_s: the backward jump in the stamps beyond which the clock counts as reset.
    """

    max_sample_count: int = 100_000
    max_age_s: float = 1.0
    min_clock_reset_s: float = 1.0


DEFAULT_BUFFER_CONFIG = SignalBufferConfig()


class SignalBuffer:
    """Keeps the valid samples of `source` in the order of their stamps.

    Attributes:
        source: the source whose samples are buffered.
        topic: the topic on which the samples are received.
    """

    def __init__(
        self, source: SignalSource, topic: str, config: SignalBufferConfig = DEFAULT_BUFFER_CONFIG
    ) -> None:
        self.source = source
        self.topic = topic
        self._config = config
        self._samples: deque[SignalSample] = deque(maxlen=config.max_sample_count)
        self._sample_fault: Fault | None = None  # the fault of the latest message

    @property
    def latest_sample(self) -> SignalSample | None:
        return self._samples[-1] if self._samples else None

    def add_sample(self, sample: SignalSample) -> None:
        """Append `sample`, unless it is invalid or out of order."""
        self._sample_fault = self.source.check_sample(sample, self.topic)
        if self._sample_fault:
            return
        latest_sample = self.latest_sample
        if latest_sample is None or sample.stamp > latest_sample.stamp:
            self._samples.append(sample)
        elif sample.stamp < latest_sample.stamp - self._config.min_clock_reset_s:
            self._samples.clear()

    def discard_history(self) -> None:
        """Keep only the latest sample."""
        while len(self._samples) > 1:
            self._samples.popleft()

    def check_received(self, since: float = -np.inf) -> Fault | None:
        """Return a fault unless there is a sample stamped at or after `since`, in seconds."""
        if self._has_sample_since(since):
            return None
        if self._sample_fault:
            return self._sample_fault
        message = f"no {self._format_signal_names()} has been received on {self.topic}"
        return Fault(FaultCode.SIGNAL_MISSING, message)

    def check_age(self, now: float) -> Fault | None:
        """Return a fault if there is no recent sample at the robot's time `now`, in seconds."""
        max_age_s = self._config.max_age_s
        if self._has_sample_since(now - max_age_s):
            return None
        if self._sample_fault:
            return self._sample_fault
        signal_names = self._format_signal_names()
        message = f"{self.topic} has no {signal_names} stamped in the last {max_age_s:g} s"
        return Fault(FaultCode.SIGNAL_STALE, message)

    def interpolate_signals(self, times: Array) -> Signals:
        """Return (N, size) signals at (N,) `times`. The buffer must not be empty."""
        stamps = np.array([sample.stamp for sample in self._samples])
        signals = {
            name: np.array([sample.signals[name] for sample in self._samples], dtype=float)
            for name in self.source.signal_names
        }
        return self.source.interpolate_signals(stamps, signals, times)

    def _has_sample_since(self, since: float) -> bool:
        latest_sample = self.latest_sample
        return latest_sample is not None and latest_sample.stamp >= since

    def _format_signal_names(self) -> str:
        return " or ".join(self.source.signal_names)
