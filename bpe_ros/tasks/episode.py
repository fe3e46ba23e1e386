"""The view of an episode that a user's reward or success function receives."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.trajectory import MOTION_DURATION, Trajectory
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.transforms import compute_displacements
from bpe_ros.signals.observation import get_signal

TRANSFORM_CHUNK_SAMPLE_COUNT = 20_000  # transforms are computed for several episodes at once


@dataclass(frozen=True, eq=False)
class RobotLimits:
    """`episode.robot`, whose arrays are read-only.

    Attributes:
        lower, upper, speed: (joints,) the position and speed limits.
        acceleration, effort: (driven,) the limits of the driven joints, in the order of commands.
    """

    names: tuple[str, ...]
    lower: Array
    upper: Array
    speed: Array
    acceleration: Array
    effort: Array


class _EpisodeBatch:
    """The data that the episodes of a trajectory share, flattened to one leading axis.

    Attributes:
        position: (episodes, steps + 1, joints) the joint positions, including the initial state.
    """

    def __init__(self, trajectory: Trajectory, scene: Scene) -> None:
        self.scene = scene
        self.step_count = len(trajectory.time) - 1
        self._trajectory = trajectory
        self.position = self._flatten_batch(trajectory.position)
        poses = scene.stack_poses(trajectory.signals)
        self._poses = None if poses is None else self._flatten_batch(poses)
        self._chunk_size = max(1, TRANSFORM_CHUNK_SAMPLE_COUNT // self.step_count)
        self._chunk_start = 0
        self._chunk_transforms: dict[str, Array] = {}
        self._signals: dict[str, Array] = {}

    def get_poses(self, index: Any) -> Array | None:
        return None if self._poses is None else self._poses[index]

    def get_signal(self, name: str) -> Array:
        """Return the (episodes, samples, size) signal `name`, or (episodes,) for a duration."""
        if name not in self._signals:
            self._signals[name] = self._flatten_batch(get_signal(self._trajectory.signals, name))
        return self._signals[name]

    def copy_steps(self, samples: Array) -> Array:
        """Return an (episodes, steps, size) copy of a signal, without any initial state."""
        return self._flatten_batch(np.array(samples[..., -self.step_count :, :], order="C"))

    def compute_transforms(self, name: str, episode_index: int) -> Array:
        """Return the (steps, 4, 4) transforms of a link or object. The result is shared."""
        index_in_chunk = episode_index % self._chunk_size
        chunk_start = episode_index - index_in_chunk
        if chunk_start != self._chunk_start:
            self._chunk_start = chunk_start
            self._chunk_transforms = {}
        if name not in self._chunk_transforms:
            index = np.s_[chunk_start : chunk_start + self._chunk_size, 1:]
            transforms = self.scene.compute_transform(
                name, self.position[index], self.get_poses(index)
            )
            self._chunk_transforms[name] = transforms
        return self._chunk_transforms[name][index_in_chunk]

    def _flatten_batch(self, samples: Array) -> Array:
        batch_rank = len(self._trajectory.batch_shape)
        return np.reshape(samples, (-1, *np.shape(samples)[batch_rank:]))


@dataclass(frozen=True, eq=False)
class Episode:
    """An episode with one row for each step, which holds the state after that step's command.

    The member names are public API.

    Attributes:
        time: (steps,) the time at the end of each step, in s.
        position, velocity: (steps, joints) the states of the driven, then the passive joints.
        command, effort: (steps, driven) the command and the drive effort in each step.
        goal: (joints,) the setting `goal`. With `goal: free`, the planned final position.
        params: the user's values from the setting `params`.
        duration: the duration of the episode, or the learned duration of the motion, in s.
    """

    time: Array
    position: Array
    velocity: Array
    command: Array
    effort: Array
    goal: Array
    params: Mapping[str, Any]
    duration: float
    robot: RobotLimits
    _batch: _EpisodeBatch = field(repr=False)
    _index: int = field(repr=False)

    def signal(self, name: str) -> Array:
        """Return the (steps, size) signal `name`, such as `joint/velocity` or `ball/pose`."""
        samples = self._batch.get_signal(name)[self._index]
        if samples.ndim == 0:  # `motion/duration`
            return np.array(samples)
        return samples[-len(self.time) :].copy()

    def point(self, name: str) -> Array:
        """Return the (steps, 3) path of the origin of a link or an object."""
        return self._batch.compute_transforms(name, self._index)[:, :3, 3].copy()

    def pose(self, name: str) -> Array:
        """Return the (steps, 4, 4) transforms of a link or an object."""
        return self._batch.compute_transforms(name, self._index).copy()

    def twist(self, name: str) -> Array:
        """Return the (steps, 6) linear and angular velocity of a link or object, in world axes."""
        transforms = self._batch.scene.compute_transform(name, self._path, self._poses)
        control_period = self.time[0]
        return compute_displacements(transforms) / control_period

    @cached_property
    def clearance(self) -> Array:
        """(steps,) meters from the robot to the nearest obstacle that it must not collide with."""
        return self._batch.scene.collision_checker.compute_clearance(self._path, self._poses)[1:]

    def distance(self, name: str, other_name: str) -> Array:
        """Return the (steps,) meters between two links or objects. `robot` means every link."""
        checker = self._batch.scene.collision_checker
        return checker.compute_distance(name, other_name, self._path, self._poses)[1:]

    def touching(self, name: str, other_name: str) -> Mask:
        """Return whether two links or objects are in contact, for each step."""
        contact_distance = self._batch.scene.collision_config.collision_distance_m
        return self.distance(name, other_name) < contact_distance

    @property
    def _path(self) -> Array:
        """(steps + 1, joints) positions, including the initial state."""
        return self._batch.position[self._index]

    @property
    def _poses(self) -> Array | None:
        return self._batch.get_poses(self._index)


@dataclass(frozen=True, eq=False)
class EpisodeFactory:
    """Creates the episodes of a user's task.

    Attributes:
        goal: (joints,) the goal position, or None if the goal is learned.
        params: the user's values from the setting `params`.
    """

    scene: Scene
    goal: Array | None
    params: Mapping[str, Any]

    def iterate_episodes(self, trajectory: Trajectory) -> Iterator[Episode]:
        """Yield each episode of `trajectory`. No two episodes share a writable value."""
        batch = _EpisodeBatch(trajectory, self.scene)
        position = batch.copy_steps(trajectory.position)
        velocity = batch.copy_steps(trajectory.velocity)
        command = batch.copy_steps(trajectory.command)
        effort = batch.copy_steps(trajectory.effort)
        durations = np.full(len(position), trajectory.time[-1])
        if MOTION_DURATION in trajectory.signals:
            durations = batch.get_signal(MOTION_DURATION)
        limits = self._create_limits()
        for index in range(len(position)):
            yield Episode(
                time=trajectory.time[1:].copy(),
                position=position[index],
                velocity=velocity[index],
                command=command[index],
                effort=effort[index],
                goal=self._create_goal(final_command=command[index, -1]),
                params=self._copy_params(),
                duration=float(durations[index]),
                robot=limits,
                _batch=batch,
                _index=index,
            )

    def _create_limits(self) -> RobotLimits:
        limits = self.scene.model.limits
        driven_count = self.scene.model.driven_count
        return RobotLimits(
            names=limits.names,
            lower=limits.lower,
            upper=limits.upper,
            speed=limits.speed,
            acceleration=limits.acceleration[:driven_count],
            effort=limits.effort[:driven_count],
        )

    def _create_goal(self, final_command: Array) -> Array:
        if self.goal is not None:
            return self.goal.copy()
        return np.append(final_command, self.scene.home[len(final_command) :])

    def _copy_params(self) -> Mapping[str, Any]:
        params = {
            name: np.array(value) if isinstance(value, list) else value
            for name, value in self.params.items()
        }
        return MappingProxyType(params)
