"""Reads the recordings of a run's episodes, for system identification and success rates."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import JOINT_VELOCITY, Trajectory
from bpe_ros.recordings.recording import MIN_ROW_COUNT, read_driven_trajectories
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.episode_log import EpisodeEntry, read_episode_entries


@dataclass(frozen=True, eq=False)
class RecordedEpisode:
    """A scored episode, and one contiguous part of its recording."""

    entry: EpisodeEntry
    trajectory: Trajectory


@dataclass(frozen=True, eq=False)
class ReferenceEpisode:
    """A complete recording with finite velocities, and the (n,) parameters that produced it."""

    parameters: Array
    trajectory: Trajectory


def list_recorded_entries(run_path: Path, episode_count: int | None = None) -> list[EpisodeEntry]:
    """Return the episodes that are long enough to fit, among the first `episode_count` scored."""
    scored_entries = [entry for entry in read_episode_entries(run_path) if entry.is_scored]
    entries = []
    for entry in scored_entries[:episode_count]:
        path = entry.get_recording_path(run_path)
        if path.exists() and path.read_bytes().count(b"\n") > MIN_ROW_COUNT:
            entries.append(entry)
    return entries


def list_solution_entries(run_path: Path, solution: Solution[Any]) -> list[EpisodeEntry]:
    """Return the scored episodes whose candidate is stored, and equals `solution`."""
    entries = []
    for entry in read_episode_entries(run_path):
        path = entry.get_candidate_path(run_path)
        if entry.is_scored and path.exists() and load_controller(path).solution == solution:
            entries.append(entry)
    return entries


def read_recorded_episodes(
    run_path: Path, robot: RobotSpec[Any], episode_count: int | None = None
) -> list[RecordedEpisode]:
    """Return the commands and states of a run's first `episode_count` scored episodes.

    Each `effort` is a copy of the commands, since a recorded effort may be computed from the URDF.
    """
    return [
        RecordedEpisode(entry=entry, trajectory=trajectory)
        for entry in list_recorded_entries(run_path, episode_count)
        for trajectory in read_driven_trajectories(entry.get_recording_path(run_path), robot)
    ]


def find_best_complete_episode(
    run_path: Path, episodes: Iterable[RecordedEpisode], step_count: int
) -> ReferenceEpisode | None:
    """Return the episode of `step_count` steps that has the highest return, or None."""
    complete_episodes = [
        episode for episode in episodes if len(episode.trajectory.time) == step_count + 1
    ]
    if not complete_episodes:
        return None
    best_episode = max(complete_episodes, key=lambda episode: get_comparable_return(episode.entry))
    candidate = load_controller(best_episode.entry.get_candidate_path(run_path))
    trajectory = best_episode.trajectory
    return ReferenceEpisode(
        parameters=candidate.solution.mean_parameters,
        trajectory=trajectory.with_signals({JOINT_VELOCITY: np.nan_to_num(trajectory.velocity)}),
    )


def get_comparable_return(entry: EpisodeEntry) -> float:
    """Return the episode's return, or -inf for an unscored episode."""
    return -math.inf if entry.episode_return is None else entry.episode_return
