"""Demonstrations in the formats that editors, spreadsheets and ROS tools write."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.demonstration import read_demonstration
from bpe_ros.recordings.smoothing import fit_smooth_path
from bpe_ros.recordings.table import MAX_TABLE_BYTES
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from test.support.bags import create_joint_state, write_bag

ARM_TASK = create_task(Settings(task="arm", joints=2))
TABLE = "time,joint1,joint2\n0,0,0\n0.5,-0.25,0.5\n2,1,1.5\n"
TABLE_PATH = Path("démo 1.csv")


def read_demonstration_file(path):
    return read_demonstration(path, ARM_TASK.robot.limits, ARM_TASK.robot.home)


def read_demonstration_content(content):
    TABLE_PATH.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_demonstration_file(TABLE_PATH)


def compute_demonstrated_path(phase):
    progress = phase**2 * (3 - 2 * phase)  # smoothstep
    deviations = [-0.6 * np.sin(np.pi * phase) ** 2, 0.2 * np.sin(2 * np.pi * phase) ** 2]
    return np.outer(progress, ARM_TASK.goal.position) + np.column_stack(deviations)


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r").rstrip(),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", "   "),
        TABLE.replace(",", " , "),
        TABLE.replace("\n", ",,\n") + ",,,,\n",
        "sep=;\n" + TABLE.replace(",", ";").replace(".", ","),
        "My motion\nrecorded,2 May\n\n" + TABLE,
        "# " + TABLE + "# the end\n",
        TABLE.partition("\n")[2],
        TABLE.replace("joint1,joint2", "shoulder,elbow"),
        TABLE.replace("-", "\N{MINUS SIGN}"),
        '"t","joint1","joint2"\n"0","0","0"\n"0,5","-2,5E-1","0,5"\n"2","1","1,5"\n',
        ",Joint 2,Time (ms),Joint 1,note\n0,0,1000,0,go\n1,.5,1500,-.25,\n2,1.5,3000,1,stop\n",
        "t;joint1 (°);joint2_deg\n0;0;0\n0,5;-14,323945;28,64789\n2;57,29578;85,943669\n",
        ",time,q2,q1\n0,0,0,0\n1,0.5,0.5,-0.25\n2,2,1.5,1",
        ",time_sec,joint1,joint2\n0,0,0,0\n1,0.5,-0.25,0.5\n2,2,1,1.5",
        "time,joint2,joint1\ns,rad,rad\n0,0,0\n0.5,0.5,-0.25\n2,1.5,1",
        "sec,nanosec,joint1,joint2\n17,500000000,0,0\n18,0,-0.25,0.5\n19,500000000,1,1.5",
        "time,joint1,joint2\n2026-01-01 23:59:59.5,0,0\n"
        "2026-01-02 00:00:00,-0.25,0.5\n2026-01-02 00:00:01.5,1,1.5",
        "__time,/js/joint2/velocity,/js/joint2/position,/js/joint1/position\n"
        "0,9,0,0\n0.5,9,0.5,-0.25\n2,9,1.5,1",
        "5,0,,joint1,joint2,0,0\n5,500000000,,joint2,joint1,0.5,-0.25,9,9\n"
        "7,0,base,joint1,joint2,1,1.5",
        "%time,field.header.seq,field.header.stamp,field.header.frame_id,field.name0,field.name1,"
        "field.position0,field.position1\n1,0,1e9,,joint1,joint2,0,0\n"
        "2,1,1.5e9,,joint1,joint2,-0.25,0.5\n"
        "3,2,3e9,,joint1,joint2,1,1.5",
        "Größe\n".encode("cp1252") + TABLE.encode(),
    ],
)
def test_every_table_format_gives_same_demonstration(content):
    demonstration = read_demonstration_content(content)
    assert_allclose(demonstration.phase, [0, 0.25, 1])
    assert_allclose(demonstration.position, [[0, 0], [-0.25, 0.5], [1, 1.5]], atol=1e-7)


@pytest.mark.parametrize(
    ("content", "expected_text"),
    [
        ("", "two or more rows"),
        (bytes(range(256)), "two or more rows"),
        (TABLE.encode("utf-16"), "UTF-8"),
        (TABLE.replace("joint1", "joint1 (°)").encode("cp1252"), "unit . of column 2"),
        (TABLE.replace("-0.25", ""), "line 3, column 2"),
        (TABLE.replace("\n0.5", "\n#DIV/0!"), "line 3, column 1"),
        (TABLE.replace("-0.25", "nan"), "line 3, column 2"),
        (TABLE.replace("-0.25", "1e999"), "line 3, column 2"),
        (TABLE.replace("\n0,0,0", "\n0,#N/A,#N/A"), "line 2, column 2"),
        (TABLE.replace("\n2,", '\n"2,000",'), "line 4, column 1"),
        (TABLE.replace(".", ","), "line 3 has more cells"),
        (TABLE.replace("\n2,", "\n0.1,"), "decreases on line 4"),
        (TABLE.replace("1.5", "86"), "degrees"),
        (TABLE.replace("joint2", "joint3"), "0 position columns for joint2"),
        (TABLE.replace("joint2", "joint2 (turns)"), "unit turns of column 3"),
        (TABLE.replace("\n0,0,0", "\n0,0.5,0"), "joint1 starts at 0.5"),
        ("0,0\n1,1\n", "1 columns besides time, for 2 joints"),
        ("joint1,joint2\n0,0\n1,1\n", "no time column"),
        ("0,0,0\n0,1,1\n", "same in every row"),
    ],
)
def test_invalid_table_is_rejected_with_cause(content, expected_text):
    with pytest.raises(BpeError, match=expected_text):
        read_demonstration_content(content)


def test_oversized_table_is_rejected():
    with TABLE_PATH.open("wb") as file:
        file.truncate(MAX_TABLE_BYTES + 1)
    with pytest.raises(BpeError, match="64 MiB"):
        read_demonstration_file(TABLE_PATH)


@given(st.integers(0, len(TABLE)), st.integers(0, 4), st.text('01.,;-e"\n #t(', max_size=4))
def test_corrupted_table_is_read_or_rejected(index, deleted_count, inserted_text):
    try:
        demonstration = read_demonstration_content(
            TABLE[:index] + inserted_text + TABLE[index + deleted_count :]
        )
    except BpeError as error:
        assert TABLE_PATH.name in str(error)
    else:
        assert np.isfinite(demonstration.position).all()
        assert demonstration.position.shape == (len(demonstration.phase), 2)


@pytest.mark.parametrize(
    ("row_count", "noise_sigma", "tolerance"), [(300, 0, 1e-3), (300, 0.01, 0.015), (9, 0, 0.03)]
)
def test_smoothing_recovers_demonstrated_path(row_count, noise_sigma, tolerance):
    phase = np.linspace(0, 1, row_count)
    position = np.random.default_rng(0).normal(compute_demonstrated_path(phase), noise_sigma)
    path = fit_smooth_path(phase, position, resolution=8e-4)
    assert_allclose(path.position, compute_demonstrated_path(path.phase), atol=tolerance)
    assert_allclose(path.noise, noise_sigma, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_idle_ends_of_bag_are_trimmed(storage):
    times = np.linspace(-3, 6, 900)  # the motion lasts from 0 s to 2 s
    expected_positions = compute_demonstrated_path(np.clip(times / 2, 0, 1))
    positions = np.random.default_rng(0).normal(expected_positions, scale=2e-4)
    records = []
    for stamp, position in zip(100 + times, positions, strict=True):
        arm_state = create_joint_state(stamp, ["joint2", "joint1"], position[::-1])
        records.append((stamp, "/arm/joint_states", arm_state))
        records.append((stamp, "/arm/joint_states", create_joint_state(stamp, ["finger"], [1])))
    bag_path = write_bag(records, storage, version=8)
    for path in (bag_path, *bag_path.glob("bag*")):
        demonstration = read_demonstration_file(path)
        expected_position = compute_demonstrated_path(demonstration.phase)
        assert_allclose(demonstration.position, expected_position, atol=0.04)
