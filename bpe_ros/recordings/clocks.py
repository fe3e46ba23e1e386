"""Converts a recorder's receive times to the clock of the joint states' header stamps.

A command has no stamp. The two clocks differ by an offset, by a rate that varies with a simulator's
real-time factor, and by pauses. Messages that were queued and then received in a burst give no
information about these differences, so only the undelayed messages relate the clocks.
"""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array, Indices


@dataclass(frozen=True)
class ClockConfig:
    """How queued messages are detected.

    Attributes:
        rate_window_s: the interval over which the ratio of the clock rates is estimated.
        estimates_per_window: the number of rate estimates that start within one window.
        median_window_count: the size of the median filter on the rate estimates, in windows.
        queued_interval_ratio: the fraction of the message period below which an interval between
            two receive times indicates queuing.
        min_message_count: the minimum number of messages for a rate estimate.
    """

    rate_window_s: float = 1.0
    estimates_per_window: int = 8
    median_window_count: int = 4
    queued_interval_ratio: float = 0.8
    min_message_count: int = 8


DEFAULT_CLOCK_CONFIG = ClockConfig()


def convert_receive_times(
    receive_time: Array,
    state_receive_time: Array,
    state_stamp: Array,
    config: ClockConfig = DEFAULT_CLOCK_CONFIG,
) -> Array:
    """Return the (M,) times of one topic's messages on the clock of the header stamps, in s.

    Args:
        receive_time: (M,) the non-decreasing times at which the topic's messages were received, in
            s.
        state_receive_time: (N,) the times at which the joint states were received, in s.
        state_stamp: (N,) the header stamps of the joint states, in s.
    """
    state_stamp, unique_indices = np.unique(state_stamp, return_index=True)
    state_receive_time = state_receive_time[unique_indices]
    reference_indices = _find_undelayed_messages(state_stamp, state_receive_time, config)
    reference_stamp = state_stamp[reference_indices]
    reference_time = state_receive_time[reference_indices]
    state_latency = state_receive_time - np.interp(state_stamp, reference_stamp, reference_time)

    # A stalled recorder delays both topics, so nearby joint states bound each message's latency.
    burst_latency = np.maximum.reduceat(state_latency, reference_indices)
    burst_indices = np.searchsorted(reference_time, receive_time).clip(2, None) - 1
    burst_indices = burst_indices.clip(max=len(reference_indices) - 1)
    max_latency = np.maximum(burst_latency[burst_indices], burst_latency[burst_indices - 1]).clip(0)
    latency = _estimate_latency(receive_time, np.median(np.diff(state_stamp)), config)
    send_time = np.maximum.accumulate(receive_time - latency.clip(0, max_latency))

    mean_rate = np.ptp(reference_stamp) / max(np.ptp(reference_time), 1e-9)
    clipped_time = send_time.clip(reference_time[0], reference_time[-1])
    extrapolation = mean_rate * (send_time - clipped_time)
    return np.interp(clipped_time, reference_time, reference_stamp) + extrapolation


def _estimate_latency(receive_time: Array, period: float, config: ClockConfig) -> Array:
    """Return the time for which each of a series of periodic messages was queued."""
    nominal_time = np.arange(len(receive_time), dtype=float) * period
    indices = _find_undelayed_messages(nominal_time, receive_time, config)
    return receive_time - np.interp(nominal_time, nominal_time[indices], receive_time[indices])


def _find_undelayed_messages(stamp: Array, receive_time: Array, config: ClockConfig) -> Indices:
    """Return the indices of the messages whose latency is the minimum over all later messages."""
    if len(stamp) < config.min_message_count:
        return np.flatnonzero(np.append(np.diff(receive_time) > 0, True))
    rate = _estimate_clock_rate(stamp, receive_time, config)
    expected_time = np.cumsum(rate * np.diff(stamp, prepend=stamp[0]))
    latency = receive_time - receive_time[0] - config.queued_interval_ratio * expected_time
    min_later_latency = np.minimum.accumulate(latency[::-1])[::-1]
    return np.flatnonzero(latency <= min_later_latency)


def _estimate_clock_rate(stamp: Array, receive_time: Array, config: ClockConfig) -> Array:
    """Return the derivative of `receive_time` with respect to `stamp`, at each message."""
    from scipy.ndimage import median_filter

    period = np.median(np.diff(stamp))
    max_window_size = len(stamp) // config.median_window_count
    window_size = int(np.clip(config.rate_window_s / period, 1, max_window_size))
    stride = max(1, window_size // config.estimates_per_window)
    start_indices = np.arange(0, len(stamp) - window_size, stride)
    end_indices = start_indices + window_size
    receive_intervals = receive_time[end_indices] - receive_time[start_indices]
    rates = receive_intervals / (stamp[end_indices] - stamp[start_indices])
    filter_size = config.median_window_count * min(window_size, config.estimates_per_window) + 1
    rates = median_filter(rates, size=filter_size, mode="reflect")
    return np.interp(np.arange(len(stamp)), start_indices + window_size / 2, rates)
