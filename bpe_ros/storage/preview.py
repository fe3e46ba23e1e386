"""Episodes for display, stored so that a report needs no simulator and no reward."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bpe_ros.commands import get_command_interface
from bpe_ros.commands.base import CommandInterface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import load_arrays, save_arrays
from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    Trajectory,
)
from bpe_ros.recordings.episode_csv import read_episode_csv
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.signals import create_signal_sources
from bpe_ros.signals.base import SignalSource
from bpe_ros.storage.episode_log import EpisodeEntry, read_episode_entries
from bpe_ros.storage.file_names import PREVIEW_FILE
from bpe_ros.storage.migrations.preview import migrate_preview_arrays
from bpe_ros.storage.recorded_episodes import get_comparable_return

SIMULATED_LABELS = ("Before", "After")  # for the initial controller and the final controller
STORED_SIGNAL_NAMES = {
    "position": JOINT_POSITION,
    "velocity": JOINT_VELOCITY,
    "command": COMMAND,
    "effort": JOINT_EFFORT,
}


@dataclass(frozen=True, eq=False)
class LabeledTrajectory:
    """One episode, with a label for the user and its reward's named terms."""

    label: str
    trajectory: Trajectory
    terms: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class EpisodePreview:
    """A scene, and a few episodes in that scene.

    Attributes:
        command_interface: the robot's command interface, or None if unknown. Commands and efforts
            then have no columns.
        markers: (count, 3) points in m that the task refers to, such as a target.
        episodes: the recorded episodes if `is_recorded`, and otherwise simulated episodes with
            `SIMULATED_LABELS`.
        initial_poses: (free bodies, 7) the initial poses, for a recorded episode that has no pose
            signals.
        tool: the setting `tool`.
        reference_path, scored_samples: the properties of those names of the task.
        clearances: the minimum distance in m to the obstacles in each episode of a planned motion,
            by label. It is stored, because a loaded scene has no meshes and no allowed collisions.
    """

    scene: Scene
    command_interface: CommandInterface | None
    markers: Array
    episodes: tuple[LabeledTrajectory, ...]
    is_recorded: bool = False
    initial_poses: Array | None = None
    tool: str | None = None
    reference_path: Array | None = None
    scored_samples: slice = field(default_factory=lambda: slice(None))
    clearances: Mapping[str, float] = field(default_factory=dict)

    @property
    def model(self) -> RobotModel:
        return self.scene.model

    @property
    def is_planned_motion(self) -> bool:
        return self.command_interface is not None and not self.command_interface.is_streamed

    def with_recorded_episodes(self, run_path: Path) -> Self:
        """Return the preview of the robot's first, best and last episodes, if the run has any."""
        episodes = []
        for role, entry in _select_entries(run_path).items():
            path = entry.get_recording_path(run_path)
            try:
                trajectory = read_episode_csv(path, self.model, self._create_signal_sources())
            except BpeError:  # the episode ended at its first step
                continue
            label = f"{role}: episode {entry.number}"
            episodes.append(LabeledTrajectory(label, trajectory, entry.terms))
        if not episodes:
            return self
        poses = self.scene.stack_poses(self.episodes[0].trajectory.signals)
        initial_poses = None if poses is None else poses[0]
        return replace(
            self, episodes=tuple(episodes), is_recorded=True, initial_poses=initial_poses
        )

    def _create_signal_sources(self) -> tuple[SignalSource, ...]:
        trajectory = self.episodes[0].trajectory
        robot: RobotSpec[Any] = RobotSpec(
            model=self.model,
            scene=self.scene,
            home=trajectory.position[0],
            command_interface=self.command_interface,
            control_period=float(trajectory.time[1] - trajectory.time[0]),
        )
        return create_signal_sources(robot)


def save_preview(preview: EpisodePreview, run_path: Path) -> None:
    """Write a `preview` of simulated episodes."""
    trajectories = [episode.trajectory for episode in preview.episodes]
    arrays: dict[str, Any] = {}
    for key, signal_name in STORED_SIGNAL_NAMES.items():
        arrays[key] = np.array([trajectory.signals[signal_name] for trajectory in trajectories])
    if preview.scene.free_body_names:
        poses = [preview.scene.stack_poses(trajectory.signals) for trajectory in trajectories]
        arrays["poses"] = np.array(poses)
    metadata = {
        "scene": preview.scene.to_json(),
        "interface": preview.command_interface.name if preview.command_interface else "",
        "driven": preview.model.driven_count,
        "terms": [episode.terms for episode in preview.episodes],
        "tool": preview.tool,
        "scored_samples": [preview.scored_samples.start, preview.scored_samples.stop],
        "clearances": _measure_clearances(preview, run_path),
    }
    if preview.reference_path is not None:
        arrays["reference_path"] = preview.reference_path
    arrays |= {
        "urdf": preview.model.urdf,
        "joints": preview.model.joint_names,
        "limits": preview.model.limits.to_stored_rows(),
        "marks": preview.markers,
        "about": json.dumps(metadata),
        "time": trajectories[0].time,
    }
    save_arrays(run_path / PREVIEW_FILE, arrays)


def load_preview(run_path: Path) -> EpisodePreview | None:
    """Return the run's preview, or None. Episodes recorded on a robot take precedence."""
    path = run_path / PREVIEW_FILE
    if not path.exists():
        return None
    arrays = migrate_preview_arrays(load_arrays(path))
    metadata = json.loads(str(arrays["about"]))
    model = _create_model(arrays, metadata["driven"])
    signals = {signal_name: arrays[key] for key, signal_name in STORED_SIGNAL_NAMES.items()}
    home = signals[JOINT_POSITION][0, 0]  # the first sample of the first episode
    scene = Scene.from_json(model, home, metadata["scene"])
    signals |= scene.split_poses(arrays.get("poses"))
    batch = Trajectory(joint_names=model.joint_names, time=arrays["time"], signals=signals)
    episodes = [
        LabeledTrajectory(label, batch.select_episodes(index), metadata["terms"][index])
        for index, label in enumerate(SIMULATED_LABELS)
    ]
    interface_name = metadata["interface"]
    preview = EpisodePreview(
        scene=scene,
        command_interface=get_command_interface(interface_name) if interface_name else None,
        markers=arrays["marks"],
        episodes=tuple(episodes),
        tool=metadata.get("tool"),
        reference_path=arrays.get("reference_path"),
        scored_samples=slice(*metadata.get("scored_samples", [None])),
        clearances=metadata.get("clearances", {}),
    )
    return preview.with_recorded_episodes(run_path)


def _measure_clearances(preview: EpisodePreview, run_path: Path) -> dict[str, float]:
    """Return the `clearances` of the episodes that `load_preview` would return now."""
    if not preview.is_planned_motion:
        return {}
    scene = preview.scene
    clearances = {}
    for episode in preview.with_recorded_episodes(run_path).episodes:
        position = episode.trajectory.position
        if not scene.obstacle_names:
            clearances[episode.label] = math.inf
        elif np.isfinite(position).all():
            distances = scene.collision_checker.compute_clearance(position, poses=None)
            clearances[episode.label] = float(distances.min())
    return clearances


def _create_model(arrays: Mapping[str, Any], driven_count: int) -> RobotModel:
    joint_names = arrays["joints"].tolist()
    model = RobotModel(str(arrays["urdf"]), joint_names[:driven_count], joint_names[driven_count:])
    return model.with_limits(model.limits.apply_stored_rows(arrays["limits"]))


def _select_entries(run_path: Path) -> dict[str, EpisodeEntry]:
    """Return the first, best and last recorded episodes. Scored episodes take precedence."""
    recorded_entries = [
        entry
        for entry in read_episode_entries(run_path)
        if entry.get_recording_path(run_path).exists()
    ]
    entries = [entry for entry in recorded_entries if entry.is_scored] or recorded_entries
    if not entries:
        return {}
    return {
        "First": entries[0],
        "Best": max(entries, key=get_comparable_return),
        "Last": entries[-1],
    }
