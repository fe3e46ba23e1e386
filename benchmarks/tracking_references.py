"""Random trajectory files of the kinds that users bring, for the tracking benchmark."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from benchmarks.arm_catalog import Arm
from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.policies.dmp import compute_smoothstep
from bpe_ros.recordings.episode_csv import format_csv
from bpe_ros.settings.loading import load_settings
from bpe_ros.tasks import create_task, load_task_robot

TIME_S = np.linspace(0, 3, 301)
SEGMENT_COUNT = 3
PEAK_SPEED_FRACTIONS = (0.2, 0.4)  # the range of the largest fraction of any joint's speed limit
CIRCLE_RADII_M = (0.04, 0.1)
MAX_ATTEMPT_COUNT = 20

TableFactory = Callable[[CommandedRobot, Arm, np.random.Generator], str]


def write_reference(arm: Arm, seed: int, directory: Path) -> dict[str, Any]:
    """Write a trajectory that `arm` can run, and return the settings that track it."""
    robot = load_task_robot(load_settings(None, arm.get_setting_values()))
    assert robot is not None
    rng = np.random.default_rng([seed, 5])
    create_table = TABLE_FACTORIES[seed % len(TABLE_FACTORIES)]
    path = directory / "trajectory.csv"
    values = arm.get_setting_values() | {
        "task": "track",
        "trajectory": path,
        "tool": arm.flange_link,
    }
    for attempt in itertools.count(1):
        path.write_text(create_table(robot, arm, rng))
        try:
            create_task(load_settings(None, values))
            break
        except BpeError:  # the trajectory violates a limit
            if attempt == MAX_ATTEMPT_COUNT:
                raise
    return values


def _create_spline_table(robot: CommandedRobot, arm: Arm, rng: np.random.Generator) -> str:
    """A cubic spline through random waypoints."""
    waypoint_times = np.linspace(0, TIME_S[-1], SEGMENT_COUNT + 1)
    spline = CubicSpline(waypoint_times, _sample_waypoints(robot, rng), bc_type="clamped")
    return _format_joint_table(robot, spline(TIME_S), rng)


def _create_trapezoid_table(robot: CommandedRobot, arm: Arm, rng: np.random.Generator) -> str:
    """Straight lines in joint space with trapezoidal speed, and a pause after each."""
    phase = np.arange(len(TIME_S) // SEGMENT_COUNT) / (len(TIME_S) // SEGMENT_COUNT)
    speed = np.clip(np.minimum(phase, 0.9 - phase) / 0.25, 0, 1)
    progress = np.cumsum(speed)[:, None] / speed.sum()
    waypoints = _sample_waypoints(robot, rng)
    segments = [start + (end - start) * progress for start, end in itertools.pairwise(waypoints)]
    return _format_joint_table(robot, np.vstack([waypoints[:1], *segments]), rng)


def _create_circle_table(robot: CommandedRobot, arm: Arm, rng: np.random.Generator) -> str:
    """A circle of the tool in a random plane."""
    start = robot.model.compute_link_transform(arm.flange_link, robot.home)[:3, 3]
    axes, _ = np.linalg.qr(rng.normal(size=(3, 2)))
    angle = 2 * np.pi * compute_smoothstep(TIME_S / TIME_S[-1])
    planar_offset = np.column_stack([1 - np.cos(angle), np.sin(angle)])
    position = start + rng.uniform(*CIRCLE_RADII_M) * planar_offset @ axes.T
    return format_csv(["time", "x", "y", "z"], np.column_stack([TIME_S, position]).tolist())


def _sample_waypoints(robot: CommandedRobot, rng: np.random.Generator) -> Array:
    random_waypoints = rng.uniform(-1, 1, (SEGMENT_COUNT, robot.joint_count))
    return np.vstack([np.zeros(robot.joint_count), random_waypoints])


def _format_joint_table(robot: CommandedRobot, offsets: Array, rng: np.random.Generator) -> str:
    """Scale the `offsets` from home to a random peak speed."""
    speed_fractions = abs(np.gradient(offsets, TIME_S, axis=0)) / robot.limits.speed
    position = robot.home + offsets * rng.uniform(*PEAK_SPEED_FRACTIONS) / speed_fractions.max()
    return format_csv(["time", *robot.joint_names], np.column_stack([TIME_S, position]).tolist())


TABLE_FACTORIES: tuple[TableFactory, ...] = (
    _create_spline_table,
    _create_trapezoid_table,
    _create_circle_table,
)
