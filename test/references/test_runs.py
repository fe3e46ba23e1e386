"""A run stores its trajectory, and whether `duration` was set."""

import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from bpe_ros.app.export import export_controller
from bpe_ros.core.errors import BpeError
from bpe_ros.ros.stack import NodeStack
from bpe_ros.settings.loading import load_settings, parse_arguments
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_resumed_settings, load_task_settings
from bpe_ros.tasks import create_task
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.session import open_session
from test.references.helpers import (
    JOINT_NAMES,
    PATH,
    TIME_S,
    compute_polyline_distance,
    create_settings,
    load_path,
    write_joint_table,
)
from test.support.bags import create_joint_state, write_bag
from test.support.robots import create_task_settings


def write_state_bag():
    return write_bag(
        [
            (1 + time, "/joint_states", create_joint_state(1 + time, JOINT_NAMES, row))
            for time, row in zip(1.5 * TIME_S, PATH, strict=True)
        ]
    )


def create_run(trajectory, **overrides):
    with open_session(create_settings(trajectory, run_dir="run", **overrides)) as session:
        return session.problem.task.reference.position


@pytest.mark.parametrize("source", ["table", "bag", "metadata", "storage file"])
def test_moved_run_needs_no_original(source):
    if source == "table":
        trajectory = Path(write_joint_table(1.5 * TIME_S))
    else:
        patterns = {"bag": "bag", "metadata": "bag/metadata.yaml", "storage file": "bag/*.db3"}
        write_state_bag()
        trajectory = next(Path().glob(patterns[source]))
    expected = create_run(trajectory)
    assert len(expected) == 301
    shutil.move("run", "moved")
    shutil.move(trajectory.parts[0], "removed")
    resumed_settings = load_resumed_settings(
        load_settings(None, {"run_dir": "moved", "resume": True})
    )
    for settings in (resumed_settings, load_task_settings(RunDirectory("moved"))):
        assert_allclose(create_task(settings).reference.position, expected, atol=0)


def test_edited_file_is_noticed():
    create_run(write_joint_table())
    write_joint_table(position=PATH + 0.01)
    with pytest.raises(BpeError, match="edited"):
        load_resumed_settings(load_settings(None, {"run_dir": "run", "resume": True}))


@pytest.mark.parametrize("duration", [None, 2.0, "fastest"])
def test_duration_survives_storage_and_ros_arguments(duration):
    create_run(write_joint_table(1.5 * TIME_S), duration=duration)
    settings = RunDirectory("run").load_settings()
    assert settings.duration == duration
    arguments = NodeStack(("learner",), settings).format_ros_arguments()
    _, overrides = parse_arguments(text for text in arguments if text.startswith("duration:="))
    overrides = {name: text.strip('"') for name, text in overrides.items()}
    assert create_settings("path.csv", **overrides).duration == duration


def test_fastest_needs_a_trajectory():
    assert create_task_settings().duration == 2
    with pytest.raises(BpeError, match="needs the setting trajectory"):
        create_task(create_task_settings(duration="fastest"))


@pytest.mark.parametrize("name", ["export.yaml", "export.csv"])
def test_export_can_be_followed(name):
    settings = create_settings(write_joint_table(), run_dir="run", episodes=2, duration="fastest")
    with open_session(settings) as session, create_simulator(session.problem) as simulator:
        session.learn(simulator)
    export_controller(Path("run"), Path(name))
    command = session.controller.trajectory()
    path = load_path(name)
    assert_allclose(path[[0, -1]], command[[0, -1]], atol=1e-5)
    assert compute_polyline_distance(path, command) < 1e-4
