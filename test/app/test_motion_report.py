"""The duration, clearance and tool error in the report of a motion, against closed forms."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import bpe_ros
from bpe_ros.storage.preview import load_preview
from test.app.report_parser import ParsedReport
from test.support.commands import run_bpe
from test.support.robots import COLLISION_URDF, write_task_files
from test.support.scenes import create_open_box, write_mesh_object

LONG_NAME = "left_arm_shoulder_pitch_rotation_joint"


def compute_hand_point(position):
    return 0.4 * np.exp(1j * position[:, 0]) + 0.4 * np.exp(1j * position.sum(axis=1))


def read_numbers(report, heading):
    return [float(cell) for cell in report.get_row(heading)]


@pytest.mark.slow
def test_report_of_moved_run_has_duration_clearance_and_tool_error():
    objects = {
        "wall": {"box": [0.1, 2, 1], "at": [1, 0, 0]},
        "tub": write_mesh_object("tub.stl", create_open_box(0.1, 0, 0.2), at=[-0.9, 0, 0]),
    }
    settings_file = write_task_files(
        COLLISION_URDF.replace("shoulder", LONG_NAME), objects=objects, policy="dmp"
    )
    result = bpe_ros.learn(
        settings_file, backend="fast", duration=[1, 2.5], episodes=12, run_dir="run"
    )
    shutil.move("run", "moved")
    for mesh_path in Path().rglob("*.stl"):
        mesh_path.unlink()
    run_bpe("report", "moved", "--output", "new.html")
    report = ParsedReport("new.html")

    controller = result.controller
    (duration,) = controller.policy.bind_parameters(controller.members[None]).duration
    assert read_numbers(report, "Duration (s)")[1] == pytest.approx(duration, abs=0.02)
    # The outstretched arm starts 150 mm from the wall, and its rim turns slightly closer.
    assert read_numbers(report, "Minimum clearance (mm)") == pytest.approx([150, 150], abs=1)
    position = load_preview(Path("moved")).episodes[1].trajectory.position
    error_mm = 1000 * abs(
        compute_hand_point(position) - compute_hand_point(controller.trajectory())
    )
    error_mm = error_mm[: int(np.ceil(duration / 0.02)) + 1]
    rms_error_mm = np.sqrt(np.mean(error_mm**2))
    assert read_numbers(report, "RMS tool error (mm)")[1] == pytest.approx(rms_error_mm, rel=0.01)
    max_error_mm = read_numbers(report, "Maximum tool error (mm)")[1]
    assert max_error_mm == pytest.approx(error_mm.max(), rel=0.01)
    assert "".join(report.text.split()).count(LONG_NAME) == 2  # in the plot and in the table


@pytest.mark.slow
def test_tool_error_of_tracking_is_from_reference():
    time = np.linspace(0, 1.5, 76)
    reference = np.outer(1 - np.cos(np.pi * time / 1.5), [0.3, 0.4])
    np.savetxt("path.csv", np.column_stack([time, reference]), delimiter=",")
    settings_file = write_task_files(task="track", trajectory="path.csv", goal=None)
    result = bpe_ros.learn(settings_file, backend="fast", episodes=3)
    report = ParsedReport(result.run_dir / "report.html")
    preview = load_preview(result.run_dir)
    expected_errors_mm = []
    for episode in preview.episodes:
        position = episode.trajectory.position[preview.scored_samples]
        error = abs(compute_hand_point(position) - compute_hand_point(reference))
        expected_errors_mm.append(1000 * np.sqrt(np.mean(error**2)))
    assert read_numbers(report, "RMS tool error (mm)") == pytest.approx(
        expected_errors_mm, rel=0.01
    )
    assert read_numbers(report, "Duration (s)") == [1.5, 1.5]
    assert report.get_row("Minimum clearance (mm)") == ["no obstacle", "no obstacle"]
