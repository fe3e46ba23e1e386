"""A run on a robot as the input of `bpe fit`."""

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings
from bpe_ros.storage.run_recording import inherit_run_settings, load_fit_robot, read_fit_recording
from test.support.saved_runs import SAVED_DIRECTORY

EFFORT_RUN_PATH = SAVED_DIRECTORY / "format-2/more/dropped"
TRAJECTORY_RUN_PATH = SAVED_DIRECTORY / "format-2/more/confirmed"


def test_run_supplies_its_settings_unless_they_are_overridden():
    recordings = [TRAJECTORY_RUN_PATH / "episodes/0001.csv"]
    fit_settings = inherit_run_settings(Settings(recordings=recordings, gravity=0, policy="pd"))
    robot = load_fit_robot(fit_settings.settings)
    assert robot.command_interface.name == "trajectory"
    assert robot.gravity == 0
    assert "confirmed" in fit_settings.notices[0]


def test_runs_with_different_interfaces_are_rejected():
    with pytest.raises(BpeError, match=r"interface effort.*interface trajectory"):
        inherit_run_settings(Settings(recordings=[EFFORT_RUN_PATH, TRAJECTORY_RUN_PATH]))


@pytest.mark.parametrize(
    ("run_path", "episode_count", "has_measured_efforts"),
    [(EFFORT_RUN_PATH, 12, True), (SAVED_DIRECTORY / "format-2/own/robot", 4, False)],
)
@pytest.mark.slow
def test_only_measured_efforts_are_kept(run_path, episode_count, has_measured_efforts):
    settings = inherit_run_settings(Settings(recordings=[run_path])).settings
    recording = read_fit_recording(run_path, load_fit_robot(settings), settings)
    assert len(recording.trajectories) == episode_count
    for trajectory in recording.trajectories:
        assert np.isfinite(trajectory.command).all()
        assert (np.isfinite(trajectory.effort) == has_measured_efforts).all()


def test_simulated_run_has_no_recordings():
    run_path = SAVED_DIRECTORY / "format-2/more/rhythm"
    settings = inherit_run_settings(Settings(recordings=[run_path])).settings
    with pytest.raises(BpeError, match="no recordings"):
        read_fit_recording(run_path, load_fit_robot(settings), settings)
