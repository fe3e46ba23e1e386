"""Recordings divided into short segments, and open-loop predictions of the segments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Indices
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.replay import CommandReplay
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.spec import MAX_PHYSICS_STEP_S

# The indices along the state axis of an array, which has size 2.
POSITION_INDEX = 0
VELOCITY_INDEX = 1

DIVERGED_STATE_VALUE = 1e3  # replaces NaN in a prediction
MAX_STATE_MAGNITUDE = 1e6


@dataclass(frozen=True)
class SegmentConfig:
    """How recordings are resampled and simulated.

    Attributes:
        min_period_s: the minimum period of the time grid, which otherwise has the recordings'
            median period.
        min_step_count: the minimum number of grid periods in a segment.
        derivative_half_window_s: the half-width of the central difference that replaces a missing
            velocity. A shorter window would be dominated by noise.
        max_batch_sample_count: the maximum number of joint positions that are predicted in one
            batch.
        min_batch_size: the minimum number of segments in a batch, which takes precedence over
            `max_batch_sample_count`.
    """

    min_period_s: float = MAX_PHYSICS_STEP_S / 2
    min_step_count: int = 3
    derivative_half_window_s: float = 0.01
    max_batch_sample_count: int = 2_000_000
    min_batch_size: int = 8


DEFAULT_SEGMENT_CONFIG = SegmentConfig()


@dataclass(frozen=True, eq=False)
class _Segment:
    trajectory_index: int
    start_time: float
    initial_state: Array
    measured_states: Array
    commands: Array


class Segments:
    """Segments of equal duration, on a uniform time grid.

    Args:
        trajectories: the recorded motions, with (steps, driven) commands.
        horizon: the duration of a segment, in s.

    Attributes:
        period: the period of the time grid, in s.
        step_count: the number of periods in a segment.
        unit_scale: (joints,) the displacement that counts as one radian.
        trajectory_indices: (segments,) the index of each segment's trajectory.
        start_times: (segments,) the start time of each segment within its trajectory, in s.
        initial_states: (segments, 2, joints) estimates of the position and velocity at the start.
        measured_states: (segments, 2, joints, steps + 1) the recorded positions and velocities,
            with NaN where nothing was measured.
    """

    def __init__(
        self,
        robot: CommandedRobot,
        trajectories: Sequence[Trajectory],
        horizon: float,
        config: SegmentConfig = DEFAULT_SEGMENT_CONFIG,
    ) -> None:
        self._config = config
        self._command_interface = robot.command_interface
        self.period = max(compute_median_period(trajectories), config.min_period_s)
        self.step_count = max(config.min_step_count, round(horizon / self.period))
        self.unit_scale = robot.limits.unit_scale
        self._replay = CommandReplay(robot, self.period)

        segments = []
        for trajectory_index, trajectory in enumerate(trajectories):
            segments += self._split_trajectory(trajectory_index, trajectory)
        self.trajectory_indices = np.array([segment.trajectory_index for segment in segments])
        self.start_times = np.array([segment.start_time for segment in segments])
        self.initial_states = np.array([segment.initial_state for segment in segments])
        self.measured_states = np.array([segment.measured_states for segment in segments])
        self._commands = np.array([segment.commands for segment in segments])

    def __len__(self) -> int:
        return len(self.initial_states)

    @property
    def time(self) -> Array:
        """(segments, steps + 1) the sample times within each segment's trajectory, in s."""
        return self.start_times[:, None] + self.period * np.arange(self.step_count + 1)

    def predict_states(self, dynamics: DynamicsParameters, indices: Indices) -> Array:
        """Return the prediction of `measured_states[indices]`, from the `initial_states`."""
        single_variant_states = self.initial_states[None, indices]
        return self.predict_variants(dynamics, single_variant_states, indices)[0]

    def predict_variants(
        self, dynamics: DynamicsParameters, initial_states: Array, indices: Indices
    ) -> Array:
        """Return (variants, selected, 2, joints, steps + 1) predicted states.

        A variant is one combination of dynamics parameters and initial states.

        Args:
            dynamics: a batch with one robot for each variant, or one robot for all variants.
            initial_states: (variants, selected, 2, joints) the initial positions and velocities.
            indices: (selected,) the indices of the segments to predict.
        """
        variant_count, selected_count, _, joint_count = initial_states.shape
        episode_states = initial_states.reshape(-1, 2, joint_count)
        max_batch_size = self._config.max_batch_sample_count // (self.step_count * joint_count)
        batch_size = max(self._config.min_batch_size, max_batch_size)
        batches = []
        for episode_indices in split_indices(variant_count * selected_count, batch_size):
            samples = self._replay.simulate_commands(
                position=episode_states[episode_indices, POSITION_INDEX],
                velocity=episode_states[episode_indices, VELOCITY_INDEX],
                dynamics=dynamics.select_batch(episode_indices // selected_count),
                commands=self._commands[indices[episode_indices % selected_count]],
            )
            batches.append(np.array([samples.position, samples.velocity]))
        later_states = np.concatenate(batches, axis=1).swapaxes(0, 1)
        later_states = later_states.reshape(*initial_states.shape, -1)
        return np.concatenate([initial_states[..., None], later_states], axis=-1)

    def compute_position_errors(self, dynamics: DynamicsParameters, indices: Indices) -> Array:
        """Return the (selected, joints, steps) errors of `predict_states` divided by `unit_scale`.

        The errors are NaN past the end of a trajectory.
        """
        predicted_states = clip_diverged_states(self.predict_states(dynamics, indices))
        errors = predicted_states - self.measured_states[indices]
        return errors[:, POSITION_INDEX, :, 1:] / self.unit_scale[:, None]

    def compute_rms_error(self, dynamics: DynamicsParameters, indices: Indices) -> float:
        """Return the RMS of `compute_position_errors`, or NaN if `indices` is empty."""
        if len(indices) == 0:
            return np.nan
        errors = self.compute_position_errors(dynamics, indices)
        return float(np.sqrt(np.nanmean(errors**2)))

    def _split_trajectory(self, trajectory_index: int, trajectory: Trajectory) -> list[_Segment]:
        time, row_indices = np.unique(trajectory.time - trajectory.time[0], return_index=True)
        interval_count = int(time[-1] / self.period + 0.5)
        grid: Array = self.period * np.arange(interval_count + 1, dtype=float)
        position = CubicSpline(time, trajectory.position[row_indices])(grid).T
        velocity = [np.interp(grid, time, column) for column in trajectory.velocity[row_indices].T]
        states = np.array([position, velocity])
        state_estimates = np.where(
            np.isnan(states), self._differentiate_position(position, grid), states
        )
        states = np.pad(states, ((0, 0), (0, 0), (0, self.step_count)), constant_values=np.nan)

        commands = trajectory.command[row_indices[:-1]]
        commands = self._command_interface.resample_commands(time, commands, grid)
        commands = self._replay.encode_commands(commands, starts_at_rest=True)
        commands = np.pad(commands, ((0, 0), (0, self.step_count), (0, 0)), "edge")
        command_count = self._replay.history_step_count + self.step_count
        return [
            _Segment(
                trajectory_index=trajectory_index,
                start_time=start_index * self.period,
                initial_state=state_estimates[..., start_index],
                measured_states=states[..., start_index : start_index + self.step_count + 1],
                commands=commands[:, start_index : start_index + command_count],
            )
            # Every segment has at least two measured steps.
            for start_index in range(0, len(grid) - 2, self.step_count)
        ]

    def _differentiate_position(self, position: Array, grid: Array) -> Array:
        """Return the central differences of (joints, samples) `position`."""
        half_window = max(1, round(self._config.derivative_half_window_s / self.period))
        next_indices = np.minimum(np.arange(len(grid)) + half_window, len(grid) - 1)
        previous_indices = np.maximum(np.arange(len(grid)) - half_window, 0)
        displacement = position[:, next_indices] - position[:, previous_indices]
        return displacement / (grid[next_indices] - grid[previous_indices])


def compute_median_period(trajectories: Sequence[Trajectory]) -> float:
    """Return the median interval between the rows of all `trajectories`, in s."""
    intervals = [np.diff(trajectory.time) for trajectory in trajectories]
    return float(np.median(np.concatenate(intervals)))


def clip_diverged_states(states: Array) -> Array:
    """Return `states` with large finite values where they diverged, since NaN means unmeasured."""
    finite_states = np.nan_to_num(states, nan=DIVERGED_STATE_VALUE)
    return finite_states.clip(-MAX_STATE_MAGNITUDE, MAX_STATE_MAGNITUDE)


def split_indices(index_count: int, batch_size: int) -> list[Indices]:
    """Return the indices below `index_count`, in consecutive batches of at most `batch_size`."""
    return np.split(np.arange(index_count), range(batch_size, index_count, batch_size))
