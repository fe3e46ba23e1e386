"""The low-pass filtered signals of a recording, which the consistency checks compare."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import Trajectory


@dataclass(frozen=True)
class SignalFilterConfig:
    """The period of the uniform time grid, and the standard deviation of the Gaussian filter."""

    grid_period_s: float = 0.01
    smoothing_sigma_s: float = 0.06


DEFAULT_SIGNAL_FILTER_CONFIG = SignalFilterConfig()


@dataclass(frozen=True, eq=False)
class SmoothedSignals:
    """(samples, joints) signals at intervals of `period` seconds. A missing signal is NaN."""

    period: float
    position: Array
    position_derivative: Array
    velocity: Array
    command: Array


def smooth_signals(
    trajectories: Sequence[Trajectory], config: SignalFilterConfig = DEFAULT_SIGNAL_FILTER_CONFIG
) -> SmoothedSignals:
    """Return the concatenated signals of all `trajectories`."""
    parts = [_smooth_trajectory(trajectory, config) for trajectory in trajectories]
    return SmoothedSignals(
        period=config.grid_period_s,
        position=np.concatenate([part.position for part in parts]),
        position_derivative=np.concatenate([part.position_derivative for part in parts]),
        velocity=np.concatenate([part.velocity for part in parts]),
        command=np.concatenate([part.command for part in parts]),
    )


def _smooth_trajectory(trajectory: Trajectory, config: SignalFilterConfig) -> SmoothedSignals:
    period = config.grid_period_s
    time = trajectory.time
    grid = np.arange(0, time[-1] + 2 * period, period)

    def resample_columns(sample_time: Array, samples: Array) -> Array:
        return np.column_stack([np.interp(grid, sample_time, column) for column in samples.T])

    def filter_columns(samples: Array) -> Array:
        return gaussian_filter1d(samples, config.smoothing_sigma_s / period, axis=0)

    position = resample_columns(time, trajectory.position)
    midpoints = (time[1:] + time[:-1]) / 2
    return SmoothedSignals(
        period=period,
        position=filter_columns(position),
        position_derivative=filter_columns(np.gradient(position, period, axis=0)),
        velocity=filter_columns(resample_columns(time, trajectory.velocity)),
        command=filter_columns(resample_columns(midpoints, trajectory.command)),
    )
