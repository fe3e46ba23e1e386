"""Logs with sporadic defects give the series of a clean log, and report what was repaired."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.reader import is_recording, read_series
from bpe_ros.recordings.recording import read_driven_trajectories, read_recording
from test.identification.helpers import create_robot, read_logs
from test.support.bags import create_command, create_joint_state, write_bag
from test.support.robots import TWO_LINK_URDF

ROBOT = create_robot(TWO_LINK_URDF)
TIME = np.arange(600) / 100
STAMP_OFFSET_S = 7
RECEIVE_TIME_OFFSET_S = 1000
HEADER = "time,shoulder/position,elbow/position,shoulder/command,elbow/command"


def compute_position(time):
    return np.column_stack([4 * np.sin(time), -np.sin(2 * time + 0.1)])


def compute_command(time):
    return np.column_stack([time + 1, -time - 1])


POSITION = compute_position(TIME)
COMMAND = compute_command(TIME)
WRAPPED_POSITION = POSITION % (2 * np.pi)


def format_rows(position=POSITION):
    table = np.column_stack([TIME, position, COMMAND])
    return [",".join(f"{value:.6f}" for value in row) for row in table]


def read_csv_text(text):
    Path("log.csv").write_text(text)
    return read_recording(Path("log.csv"), ROBOT)


def read_rows(rows):
    return read_csv_text("\n".join([HEADER, *rows]))


def assert_matches_signal(recording, command_tolerance=1e-6):
    (trajectory,) = recording.trajectories
    assert len(trajectory.time) >= len(TIME) - 2
    assert_allclose(trajectory.position, compute_position(trajectory.time), atol=1e-3)
    expected_command = compute_command(trajectory.time[:-1])
    assert_allclose(trajectory.command, expected_command, atol=command_tolerance)


def replace_cell(rows, row_index, column_index, text):
    cells = rows[row_index].split(",")
    cells[column_index] = text
    return [*rows[:row_index], ",".join(cells), *rows[row_index + 1 :]]


@pytest.mark.parametrize(
    ("corrupt_rows", "expected_repair"),
    [
        (lambda rows: [*rows[:-1], rows[-1][:12]], "line 601, which is truncated"),
        (lambda rows: [*rows[:-1], rows[-1][:-7]], "line 601, which is truncated"),
        (lambda rows: rows[:51] + rows[50:], "1 row with a repeated time, on line 53"),
        (lambda rows: [*rows[:50], rows[51], rows[50], *rows[52:]], "1 row out of time order"),
        (lambda rows: replace_cell(rows, 50, 2, "nan"), "missing values in 1 row, on line 52"),
        (lambda rows: replace_cell(rows, 50, 1, "NaN"), "1 row without a time or a joint's"),
        (lambda rows: replace_cell(rows, 50, 0, ""), "1 row without a time"),
        (lambda _: format_rows(WRAPPED_POSITION), "angles of shoulder, elbow"),
    ],
)
def test_defect_is_repaired_and_reported(corrupt_rows, expected_repair):
    recording = read_rows(corrupt_rows(format_rows()))
    assert_matches_signal(recording, command_tolerance=0.011)  # a command is held for a row
    (repair,) = recording.repairs
    assert expected_repair in repair


def test_clean_table_reports_no_repair():
    recording = read_rows(format_rows())
    assert_matches_signal(recording)
    assert recording.repairs == ()


def test_missing_angle_is_interpolated_across_wraparound():
    position = WRAPPED_POSITION.copy()
    position[np.argmax(abs(np.diff(position[:, 1]))), 1] = np.nan
    assert_matches_signal(read_rows(format_rows(position)))


def test_clock_reset_is_rejected():
    with pytest.raises(BpeError, match="time decreases on line 602"):
        read_rows(format_rows() + format_rows())


def test_mostly_missing_joint_is_rejected():
    position = POSITION.copy()
    position[200:, 1] = np.nan
    with pytest.raises(BpeError, match="elbow has no position on line 202"):
        read_rows(format_rows(position))


@pytest.mark.parametrize(
    ("time", "position", "command", "expected_text"),
    [
        (TIME, POSITION, COMMAND[:, :1], r"no elbow/command.*passive:=\[elbow\]"),
        (TIME[::-1], POSITION, COMMAND, "time decreases on line 3"),
        (1000 * TIME, POSITION, COMMAND, "10 s apart"),
        (TIME, 57 * POSITION, COMMAND, "elbow is at .* degrees"),
        (TIME[:3], POSITION[:3], COMMAND[:3], "no 5 consecutive rows"),
    ],
)
def test_unusable_recording_is_rejected(time, position, command, expected_text):
    with pytest.raises(BpeError, match=rf"log0\.csv: .*{expected_text}"):
        read_logs(ROBOT, {"time": time, "position": position, "command": command})


def test_plotjuggler_rows_of_two_topics_are_merged_on_header_stamps():
    lines = [
        "__time,/c/shoulder/command,/c/elbow/command,"
        "/js/header/stamp,/js/shoulder/position,/js/elbow/position"
    ]
    # The receive clock runs at twice the rate of the stamps, and the two clocks have an offset.
    for time, position, command in zip(TIME, POSITION, COMMAND, strict=True):
        lines.append(f"{100 + 2 * time:.4f},,,{5 + time:.4f},{position[0]},{position[1]}")
        lines.append(f"{100.002 + 2 * time:.4f},{command[0]},{command[1]},,,")
    assert_matches_signal(read_csv_text("\n".join(lines) + "\n"))


def write_signal_bag(state_receive_times, command_receive_times, storage="SQLITE3", command_size=2):
    """Write `POSITION` and `COMMAND` to a bag. The measured efforts equal the commands."""
    records = []
    for index, stamp in enumerate(STAMP_OFFSET_S + TIME):
        state = create_joint_state(stamp, ROBOT.joint_names, POSITION[index], effort=COMMAND[index])
        records.append((RECEIVE_TIME_OFFSET_S + state_receive_times[index], "/joint_states", state))
        if command_receive_times is not None:
            command = create_command(COMMAND[index, :command_size])
            records.append(
                (RECEIVE_TIME_OFFSET_S + command_receive_times[index], "/commands", command)
            )
    return write_bag(records, storage)


def delay_in_bursts(time):
    """Queue the messages of the first 0.3 s in every 2 s, and deliver them 0.1 ms apart."""
    phase = time % 2
    return np.where(phase < 0.3, time - phase + 0.297 + phase / 100, time)


def apply_no_delay(time):
    return time


def reduce_clock_rate(time):
    real_time_factor = 0.9
    return time / real_time_factor


def insert_pause(time):
    """Pause for 3 s between the rows at 2.50 s and 2.51 s."""
    return np.where(time > 2.505, time + 3, time)


def change_clock_rate(time):
    """Run at a third of real time for the first 3 s, and then at real time."""
    return np.interp(time, [0, 3, 7], [0, 9, 13])


def test_bag_without_efforts_gives_exact_signal():
    records = []
    for time, position, command in zip(TIME[:100], POSITION, COMMAND, strict=False):
        state = create_joint_state(
            STAMP_OFFSET_S + time, ROBOT.joint_names, position, velocity=-position
        )
        records.append((50 + time, "/joint_states", state))
        records.append((50.001 + time, "/c", create_command(command)))
    (trajectory,) = read_driven_trajectories(write_bag(records), ROBOT)
    assert_allclose(trajectory.position, POSITION[:100])
    assert_allclose(trajectory.velocity, -POSITION[:100])
    assert_allclose(trajectory.command, COMMAND[:99])


@pytest.mark.parametrize(
    ("state_clock", "command_clock"),
    [
        (reduce_clock_rate, reduce_clock_rate),
        (insert_pause, insert_pause),
        (change_clock_rate, change_clock_rate),
        (delay_in_bursts, apply_no_delay),
        (delay_in_bursts, delay_in_bursts),
    ],
    ids=["slow", "paused", "varying rate", "late states", "stalled recorder"],
)
def test_bag_commands_are_aligned_with_stamps(state_clock, command_clock):
    bag_path = write_signal_bag(state_clock(TIME), command_clock(TIME + 0.001))
    (trajectory,) = read_recording(bag_path, ROBOT).trajectories
    time = TIME[-len(trajectory.time) : -1]
    misalignment = abs(trajectory.command - compute_command(time))[:, 0]
    max_skipped_row_count = 32  # rows before the first received command are skipped
    assert len(time) >= len(TIME) - max_skipped_row_count
    misaligned_fraction = np.mean(misalignment > 1e-6)
    assert misaligned_fraction < 0.02
    assert misalignment.max() < 0.025  # in s, since the command has a slope of 1


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_bag_with_only_efforts_and_no_metadata_is_read(storage):
    bag_path = write_signal_bag(TIME, None, storage)
    (bag_path / "metadata.yaml").unlink()
    assert is_recording(bag_path)
    (trajectory,) = read_recording(bag_path, ROBOT).trajectories
    assert_allclose(trajectory.effort, COMMAND[:-1])
    assert np.isnan(trajectory.command).all()


def test_commands_of_wrong_size_are_not_assigned_to_leading_joints():
    bag_path = write_signal_bag(TIME, TIME + 0.001, command_size=1)
    series = read_series(bag_path, ROBOT.joint_names, command_topic="")
    assert np.isnan(series.command).all()
    assert "Skipped /commands" in series.repairs[0]
    with pytest.raises(BpeError, match="has 1 values, for 2 driven joints"):
        read_series(bag_path, ROBOT.joint_names, command_topic="/commands")


@pytest.mark.parametrize(
    ("effort", "effort_scale", "expected_text"),
    [
        (COMMAND * [1, 0], 1.0, "elbow/effort is 0 in every row"),
        (COMMAND, 0, "effort_scale is 0 for shoulder/effort"),
    ],
)
def test_zero_effort_without_command_is_reported(effort, effort_scale, expected_text):
    log = {"time": TIME, "position": POSITION, "effort": effort}
    with pytest.raises(BpeError, match=expected_text):
        read_logs(ROBOT, log, effort_scale=effort_scale)
