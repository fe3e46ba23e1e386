"""An episode's CSV file has the columns of every signal source."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    Trajectory,
)
from bpe_ros.recordings.episode_csv import format_episode_csv, read_episode_csv
from bpe_ros.robot.model import RobotModel
from bpe_ros.signals.joints import JointSource
from bpe_ros.signals.pose import PoseSource
from test.support.robots import TWO_LINK_URDF

MODEL = RobotModel(TWO_LINK_URDF, passive_joints=["elbow"])
SOURCES = (JointSource(MODEL.joint_names), PoseSource(name="=ball", body_index=0))
JOINT_SIGNAL_SHAPES = {
    JOINT_POSITION: (6, 2),
    JOINT_VELOCITY: (6, 2),
    COMMAND: (5, 1),
    JOINT_EFFORT: (5, 1),
}


def create_trajectory(shapes):
    rng = np.random.default_rng(0)
    signals = {name: rng.uniform(-1, 1, shape) for name, shape in shapes.items()}
    return Trajectory(joint_names=MODEL.joint_names, time=0.02 * np.arange(6), signals=signals)


@pytest.mark.parametrize("pose_shapes", [{}, {"=ball/pose": (6, 7)}])
def test_episode_is_unchanged_by_round_trip(pose_shapes):
    expected_trajectory = create_trajectory(JOINT_SIGNAL_SHAPES | pose_shapes)
    Path("episode.csv").write_text(format_episode_csv(expected_trajectory, SOURCES))
    trajectory = read_episode_csv(Path("episode.csv"), MODEL, SOURCES)
    assert_allclose(trajectory.time, expected_trajectory.time)
    assert trajectory.signals.keys() == expected_trajectory.signals.keys()
    for name, expected_signal in expected_trajectory.signals.items():
        assert_allclose(trajectory.signals[name], expected_signal, rtol=1e-9)


def test_columns_are_grouped_by_joint_and_formulas_are_escaped():
    trajectory = create_trajectory(JOINT_SIGNAL_SHAPES | {"=ball/pose": (6, 7)})
    header = format_episode_csv(trajectory, SOURCES).splitlines()[0]
    assert header.startswith(
        "time,shoulder/position,shoulder/velocity,shoulder/command,shoulder/effort,"
        "elbow/position,elbow/velocity,'=ball/x,"
    )
