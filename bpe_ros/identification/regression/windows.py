"""Short windows of smoothed states and torques, over which inverse dynamics is averaged."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from bpe_ros.core.arrays import Array, Indices, Mask
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.regression.regressor import WindowStates
from bpe_ros.robot.limits import JointLimits


@dataclass(frozen=True)
class WindowConfig:
    """How windows are sampled. A step is one period of the grid.

    Attributes:
        grid_period_s: the period of the uniform grid to which signals are resampled.
        smoothing_sigma_s: the standard deviation of the Gaussian filter on positions and torques.
        sample_count: the number of samples in one window, which have Hann weights.
        sample_stride_steps: the number of steps between the samples of a window.
        edge_steps: the number of steps that are omitted at each end of a trajectory, where
            smoothing distorts the derivatives.
        shift_steps: the number of steps by which every window is delayed.
        min_hop_steps: the minimum number of steps between the starts of two windows.
        max_window_count: the approximate maximum number of windows over all trajectories.
        min_delay_steps, max_delay_steps: the range of the candidate delays of the motion after the
            torque, which include the drive's lag.
        min_travel_rad: the minimum travel within a window. With less travel, static friction makes
            the torque indeterminate.
        end_stop_margin_rad: the distance from an end stop within which the stop may apply a torque.
    """

    grid_period_s: float = 0.005
    smoothing_sigma_s: float = 0.015
    sample_count: int = 12
    sample_stride_steps: int = 4
    edge_steps: int = 10
    shift_steps: int = 0
    min_hop_steps: int = 12
    max_window_count: int = 160
    min_delay_steps: int = -2
    max_delay_steps: int = 40
    min_travel_rad: float = 0.01
    end_stop_margin_rad: float = 0.02


DEFAULT_WINDOW_CONFIG = WindowConfig()


@dataclass(frozen=True, eq=False)
class TorqueWindows:
    """The samples for a torque regression.

    Attributes:
        sample_weights: (samples,) the weights of the mean over a window.
        delays: (delays,) the candidate delays of the motion after the torque, in s.
        torque: (delays, windows, joints) the mean torque in N m or N, or 0 where `is_valid` is
            false.
        is_valid: (windows, joints) whether the torque is known and the joint moves freely.
        trajectory_indices: (windows,) the index of each window's trajectory, in ascending order.
        hop_s: the time between the starts of two consecutive windows.
    """

    states: WindowStates
    sample_weights: Array
    delays: Array
    torque: Array
    is_valid: Mask
    trajectory_indices: Indices
    hop_s: float

    def linearize_torque(self, delay: float) -> tuple[Array, Array]:
        """Return the (windows, joints) torque at `delay` seconds, and its derivative by `delay`."""
        index = np.searchsorted(self.delays, delay).clip(1, len(self.delays) - 1)
        interval = self.delays[index] - self.delays[index - 1]
        slope = (self.torque[index] - self.torque[index - 1]) / interval
        return self.torque[index] + (delay - self.delays[index]) * slope, slope


def sample_windows(
    trajectories: Sequence[Trajectory],
    limits: JointLimits,
    config: WindowConfig = DEFAULT_WINDOW_CONFIG,
) -> TorqueWindows:
    """Return evenly spaced windows. The torque is the (steps, joints) `effort`, NaN if unknown."""
    total_steps = sum(trajectory.time[-1] for trajectory in trajectories) / config.grid_period_s
    hop_steps = max(config.min_hop_steps, int(total_steps / config.max_window_count))
    sample_offsets = config.sample_stride_steps * np.arange(config.sample_count)
    hann_window = np.hanning(config.sample_count + 2)
    sample_weights = hann_window[1:-1] / hann_window.sum()
    delay_steps = np.arange(config.min_delay_steps, config.max_delay_steps + 1)

    state_parts = []
    torque_parts = []
    trajectory_indices = []
    for trajectory_index, trajectory in enumerate(trajectories):
        grid = np.arange(0, trajectory.time[-1] + 1e-9, config.grid_period_s)
        start_limit = len(grid) - config.edge_steps - sample_offsets[-1]
        start_indices = np.arange(config.edge_steps, start_limit, hop_steps)
        sample_indices = start_indices[:, None] + sample_offsets + config.shift_steps
        sample_indices = sample_indices.clip(max=len(grid) - 1)
        state_parts.append(_differentiate_position(trajectory, grid, config)[:, sample_indices])
        effort = _smooth_signal(_resample_effort(trajectory, grid, config), config)
        delayed_torques = [
            sample_weights @ effort[(sample_indices - steps).clip(0, len(grid) - 1)]
            for steps in delay_steps
        ]
        torque_parts.append(np.array(delayed_torques))
        trajectory_indices += [trajectory_index] * len(start_indices)
    states = WindowStates(np.concatenate(state_parts, axis=1))
    torque = np.concatenate(torque_parts, axis=1)

    is_valid = _is_moving_freely(states.position, limits, config) & np.isfinite(torque).all(axis=0)
    return TorqueWindows(
        states=states,
        sample_weights=sample_weights,
        delays=delay_steps.astype(float) * config.grid_period_s,
        torque=np.where(is_valid, torque, 0),
        is_valid=is_valid,
        trajectory_indices=np.array(trajectory_indices, dtype=int),
        hop_s=hop_steps * config.grid_period_s,
    )


def _is_moving_freely(position: Array, limits: JointLimits, config: WindowConfig) -> Mask:
    is_moving = np.ptp(position, axis=1) > config.min_travel_rad * limits.unit_scale
    clearance = np.minimum(position - limits.lower, limits.upper - position) / limits.unit_scale
    return is_moving & (abs(clearance).min(axis=1) > config.end_stop_margin_rad)


def _smooth_signal(signal: Array, config: WindowConfig) -> Array:
    sigma_steps = config.smoothing_sigma_s / config.grid_period_s
    return gaussian_filter1d(signal, sigma_steps, axis=0, mode="nearest")


def _differentiate_position(trajectory: Trajectory, grid: Array, config: WindowConfig) -> Array:
    """Return the (3, samples, joints) smoothed positions, velocities and accelerations."""
    position = _smooth_signal(CubicSpline(trajectory.time, trajectory.position)(grid), config)
    if len(grid) < 2:
        return np.array([position, np.zeros_like(position), np.zeros_like(position)])
    velocity = np.gradient(position, config.grid_period_s, axis=0)
    acceleration = np.gradient(velocity, config.grid_period_s, axis=0)
    return np.array([position, velocity, acceleration])


def _resample_effort(trajectory: Trajectory, grid: Array, config: WindowConfig) -> Array:
    """Return the mean effort in a period centered on each `grid` time, or NaN if partly unknown."""
    edges = np.append(grid, grid[-1] + config.grid_period_s) - config.grid_period_s / 2
    edges = edges.clip(0, trajectory.time[-1])

    def average_held_values(held_values: Array) -> Array:
        integral = np.append(0, np.cumsum(held_values * np.diff(trajectory.time)))
        return np.diff(np.interp(edges, trajectory.time, integral)) / np.diff(edges)

    columns = []
    for effort in trajectory.effort.T:
        is_unknown = average_held_values(np.isnan(effort).astype(float)) > 0
        columns.append(np.where(is_unknown, np.nan, average_held_values(np.nan_to_num(effort))))
    return np.column_stack(columns)
