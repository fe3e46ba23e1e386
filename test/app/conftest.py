"""Finished runs that several test modules read. A test copies one before it modifies it."""

from contextlib import chdir

import pytest

import bpe_ros
from test.support.robots import write_task_files


@pytest.fixture(scope="session")
def pendulum_run(tmp_path_factory):
    run_path = tmp_path_factory.mktemp("pendulum") / "pendulum"
    return bpe_ros.learn(run_dir=run_path, backend="fast", episodes=600).run_dir


@pytest.fixture(scope="session")
def motion_run(tmp_path_factory):
    """The directory of a run that learned a 2 s trajectory for the two-link robot."""
    directory = tmp_path_factory.mktemp("motion")
    with chdir(directory):
        settings_file = write_task_files(policy="dmp", backend="fast", episodes=40)
        return bpe_ros.learn(settings_file, run_dir=directory / "motion").run_dir
