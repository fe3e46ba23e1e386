"""Resamples the episodes of a preview at the frame rate of an animation."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.robot.transforms import POSE_SIZE
from bpe_ros.storage.preview import EpisodePreview

MIN_FRAME_PERIOD_S = 0.05
MAX_FRAME_COUNT = 200  # after the initial frame
MIN_PLAYBACK_DURATION_S = 2.5  # a shorter episode is slowed down
FINAL_PAUSE_S = 1.0  # at the final frame, before the animation repeats
TIME_TOLERANCE_S = 1e-9


@dataclass(frozen=True, eq=False)
class Keyframes:
    """The states of several episodes at the same, evenly spaced times.

    Attributes:
        positions: (episodes, frames, joints) joint positions, in rad or m.
        poses: (episodes, frames, free bodies, 7) positions in m, and orientation quaternions.
        episode_duration_s: the duration of the longest episode.
        playback_duration_s: the duration of the animation, without its final pause.
    """

    positions: Array
    poses: Array
    episode_duration_s: float
    playback_duration_s: float

    @property
    def frame_count(self) -> int:
        return self.positions.shape[1]

    @property
    def frame_period_s(self) -> float:
        return self.playback_duration_s / (self.frame_count - 1)


def sample_keyframes(preview: EpisodePreview) -> Keyframes:
    """Return the frames of the episodes of `preview`. Values that are not finite are replaced."""
    trajectories = [episode.trajectory for episode in preview.episodes]
    episode_duration = max(float(trajectory.time[-1]) for trajectory in trajectories) or 1.0
    playback_duration = max(episode_duration, MIN_PLAYBACK_DURATION_S)
    interval_count = min(MAX_FRAME_COUNT, round(playback_duration / MIN_FRAME_PERIOD_S))
    times = np.linspace(0, episode_duration, interval_count + 1)
    positions = [_interpolate_positions(trajectory, times) for trajectory in trajectories]
    poses = [_sample_poses(preview, trajectory, times) for trajectory in trajectories]
    return Keyframes(
        positions=np.nan_to_num(positions),
        poses=np.nan_to_num(poses, nan=1),  # a zero quaternion is not a rotation
        episode_duration_s=episode_duration,
        playback_duration_s=playback_duration,
    )


def _interpolate_positions(trajectory: Trajectory, times: Array) -> Array:
    columns = [np.interp(times, trajectory.time, column) for column in trajectory.position.T]
    return np.column_stack(columns)


def _sample_poses(preview: EpisodePreview, trajectory: Trajectory, times: Array) -> Array:
    """Return the first recorded poses at or after each of `times`, or else the initial poses."""
    poses = preview.scene.stack_poses(trajectory.signals)
    if poses is not None:
        indices = np.searchsorted(trajectory.time, times - TIME_TOLERANCE_S)
        return poses[indices.clip(max=len(trajectory.time) - 1)]
    if preview.initial_poses is None:
        return np.empty((len(times), 0, POSE_SIZE))
    return np.tile(preview.initial_poses, (len(times), 1, 1))
