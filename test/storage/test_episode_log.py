"""`episodes.csv` and the files of each episode."""

import math
from pathlib import Path

import numpy as np
import pytest

from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.recordings.episode_csv import read_episode_csv
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.episode_log import EpisodeLog, compute_episode_key, read_episode_entries
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_task_settings
from bpe_ros.tasks import create_task
from test.storage.helpers import create_linear_controller
from test.support.saved_runs import SAVED_DIRECTORY, copy_saved_directory

CONTROLLER = create_linear_controller()
RUN_PATH = Path()


def test_reopened_log_returns_scored_episodes():
    log = EpisodeLog(RUN_PATH)
    fault = Fault(FaultCode.COLLISION, 'hand: "tip", collides')
    log.finish_episode("a", CONTROLLER, np.float64(0.1) + 0.2, terms={"effort": -1.5})
    log.finish_episode("b", CONTROLLER, -math.inf, fault=fault)
    log.finish_episode("c", CONTROLLER, None, fault=Fault(FaultCode.STATE_STALE, "stale"))
    assert log.find_resumed_entry("a") is None  # an equal episode in the same process runs again
    with Path("episodes.csv").open("ab") as file:
        file.write("4,d,-inf,é".encode()[:-1])  # truncated within a UTF-8 character
    reopened_log = EpisodeLog(RUN_PATH)
    assert reopened_log.entries == log.entries
    assert reopened_log.repeated_count == log.repeated_count == 1
    assert reopened_log.find_resumed_entry("a").episode_return == 0.1 + 0.2
    assert reopened_log.find_resumed_entry("b").fault == fault
    assert reopened_log.find_resumed_entry("c") is None
    candidate = load_controller(log.entries[1].get_candidate_path(RUN_PATH))
    assert candidate.solution == CONTROLLER.solution


@pytest.mark.parametrize(
    "continue_log",
    [
        EpisodeLog.close,
        lambda log: log.start_episode("b", CONTROLLER),
        lambda _: EpisodeLog(Path()),
    ],
    ids=["close", "start", "reopen"],
)
def test_interrupted_episode_is_logged_once(continue_log):
    log = EpisodeLog(RUN_PATH)
    log.start_episode("a", CONTROLLER)
    continue_log(log)
    (entry,) = read_episode_entries(RUN_PATH)
    assert entry.key == "a"
    assert not entry.is_scored
    assert entry.fault.code is FaultCode.INTERRUPTED


def test_crash_after_the_row_was_written_adds_no_episode():
    log = EpisodeLog(RUN_PATH)
    log.start_episode("a", CONTROLLER)
    marker_text = Path("episodes/.playing").read_text()
    log.finish_episode("a", CONTROLLER, 1.0)
    Path("episodes/.playing").write_text(marker_text)
    assert EpisodeLog(RUN_PATH).entries == log.entries


def test_format_2_causes_get_unspecified_code():
    Path("episodes.csv").write_text(
        "episode,key,return,cause,terms\n"
        "1,a,-inf,failed: elbow: too fast,\n2,b,,repeated: stale,\n3,c,1.0,,\n"
    )
    expected_faults = [
        Fault(FaultCode.UNSPECIFIED, "elbow: too fast"),
        Fault(FaultCode.UNSPECIFIED, "stale"),
        None,
    ]
    for _ in range(2):  # before and after the file is rewritten
        assert [entry.fault for entry in EpisodeLog(RUN_PATH).entries] == expected_faults


@pytest.mark.parametrize("format_name", ["format-1", "format-2"])
def test_saved_log_is_continued(format_name):
    run_path = copy_saved_directory(f"{format_name}/own/robot")
    saved_entries = read_episode_entries(run_path)
    new_entry = EpisodeLog(run_path).finish_episode("new", CONTROLLER, 1.0)
    assert len(saved_entries) >= 4
    assert read_episode_entries(run_path) == [*saved_entries, new_entry]


def test_recording_has_the_released_columns():
    saved_run = RunDirectory(SAVED_DIRECTORY / "format-2/more/confirmed")
    task = create_task(load_task_settings(saved_run), load_user_code=False)
    saved_path = saved_run.path / "episodes/0001.csv"
    trajectory = read_episode_csv(saved_path, task.robot.model, task.signal_sources)
    log = EpisodeLog(RUN_PATH, task.signal_sources)
    entry = log.finish_episode("a", CONTROLLER, 1.0, trajectory=trajectory)
    assert entry.get_recording_path(RUN_PATH).read_text() == saved_path.read_text()


def test_corrupt_log_is_rejected():
    Path("episodes.csv").write_text("key,return\na,high\n")
    with pytest.raises(BpeError, match=r"episodes\.csv"):
        read_episode_entries(RUN_PATH)


def test_equal_candidates_get_distinct_keys():
    conditions = EpisodeConditions.at_rest(np.zeros(2))
    keys = [compute_episode_key(CONTROLLER.members, conditions, index) for index in (0, 1, 0)]
    assert keys[0] == keys[2] != keys[1]
