"""Writes trajectory files, and loads them for small robots."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from bpe_ros.commands.trajectory import TrajectoryInterface
from bpe_ros.references.errors import InfeasibleTrajectoryError
from bpe_ros.references.loading import load_reference, load_reference_robot
from bpe_ros.settings.loading import load_settings
from bpe_ros.settings.tasks import CustomTaskSettings
from test.support.robots import TWO_LINK_URDF

PERIOD_S = 0.01
JOINT_NAMES = ["shoulder", "elbow"]
TIME_S = PERIOD_S * np.arange(201)


def compute_min_jerk(phase):
    return phase**3 * (10 - 15 * phase + 6 * phase**2)


PATH = np.array([0.2, 0.5]) + np.outer(compute_min_jerk(TIME_S / 2), [1.0, -0.6])


def write_table(headings, *columns, name="path.csv", number_format="%.12g"):
    rows = np.column_stack(columns)
    np.savetxt(name, rows, number_format, delimiter=",", header=",".join(headings), comments="")
    return name


def write_joint_table(time=TIME_S, position=PATH, **options):
    return write_table(["time", *JOINT_NAMES], time, position, **options)


def write_yaml(*messages, name="path.yaml"):
    """Write each message as `ros2 topic echo` does."""
    Path(name).write_text("".join(f"{yaml.safe_dump(message)}---\n" for message in messages))
    return name


def format_time(time, keys=("sec", "nanosec")):
    return dict(zip(keys, divmod(round(time * 1e9), 10**9), strict=True))


def create_message(time, joint_names=JOINT_NAMES, time_keys=("sec", "nanosec"), **point_arrays):
    """Return a `JointTrajectory` as a dictionary. `point_arrays` are (points, joints)."""
    points = [
        {key: np.asarray(rows[index], float).tolist() for key, rows in point_arrays.items()}
        | {"time_from_start": format_time(point_time, time_keys)}
        for index, point_time in enumerate(time)
    ]
    return {"joint_names": list(joint_names), "points": points}


def create_settings(trajectory, urdf=TWO_LINK_URDF, **overrides):
    Path("robot.urdf").write_text(urdf)
    overrides |= {"task": "track", "urdf": "robot.urdf", "trajectory": trajectory}
    return load_settings(None, overrides)


def load_motion(trajectory, fitted_dynamics=None, **overrides):
    """Return the robot and the reference."""
    settings = create_settings(trajectory, **overrides).get_group(CustomTaskSettings)
    robot = load_reference_robot(settings, TrajectoryInterface())
    reference = load_reference(settings, robot, fitted_dynamics)
    assert np.array_equal(reference.position[0], robot.home[: robot.driven_count])
    return robot, reference


def load_path(trajectory, **overrides):
    return load_motion(trajectory, **overrides)[1].position


def get_refusal(trajectory, **overrides):
    with pytest.raises(InfeasibleTrajectoryError) as error:
        load_motion(trajectory, **overrides)
    return error.value


def compute_peak(path, order):
    """Return the largest magnitude of a derivative of a motion that rests before and after."""
    padded_path = np.pad(path, ((order, order), (0, 0)), mode="edge")
    return abs(np.diff(padded_path, order, axis=0)).max() / PERIOD_S**order


def compute_polyline_distance(points, vertices):
    """Return the largest distance from any of `points` to the lines between `vertices`."""
    vertices = np.asarray(vertices, float)
    vertices = vertices[np.append(True, np.diff(vertices, axis=0).any(axis=1))]
    edges = np.diff(vertices, axis=0)
    offsets = points[:, None] - vertices[:-1]
    fractions = np.clip((offsets * edges).sum(axis=-1) / (edges**2).sum(axis=-1), 0, 1)
    return np.linalg.norm(offsets - fractions[..., None] * edges, axis=-1).min(axis=1).max()
