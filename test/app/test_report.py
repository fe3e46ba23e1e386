"""The HTML reports of runs, and the GIF of `bpe watch`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bpe_ros
from bpe_ros.app.report.page import Table, write_page
from bpe_ros.training.evaluation import evaluate_run
from test.app.report_parser import ParsedReport
from test.support.commands import run_bpe
from test.support.robots import COLLISION_URDF, EXAMPLES_DIRECTORY, write_task_files
from test.support.scenes import BALL, create_open_box, write_mesh_object

CONTROL_PERIOD_S = 0.02  # the default of `write_task_files`
ELBOW_UPPER_LIMIT_RAD = 2
ELBOW_SPEED_LIMIT_RAD_S = 3
MARKUP_TEXT = "<script>$x^$ & é"  # has the special characters of HTML and of Matplotlib


def test_template_escapes_every_plain_string():
    write_page(
        Path("page.html"),
        "fit.html",
        title=MARKUP_TEXT,
        summary_lines=[MARKUP_TEXT],
        effort_section=None,
        prediction_plot=MARKUP_TEXT,
        parameter_table=Table(headings=[MARKUP_TEXT], rows=[[MARKUP_TEXT]]),
    )
    report = ParsedReport("page.html")
    assert "script" not in report.tags
    assert report.text.count(MARKUP_TEXT) == 6  # the title occurs twice


@pytest.mark.slow
def test_run_ends_with_a_self_contained_report(pendulum_run):
    report = ParsedReport(pendulum_run / "report.html")
    assert all(link.startswith("#") for link in report.links)
    assert "script" not in report.tags
    assert report.tags.count("animate") == 2  # the initial and the final controller
    assert report.get_row("backend") == ["fast"]
    for title in ("Entropy", "Effective sample size", "Inverse temperature", "Verdict"):
        assert title in report.text


@pytest.mark.slow
def test_runs_are_compared_on_one_page(pendulum_run, motion_run):
    renamed_run = shutil.copytree(pendulum_run, MARKUP_TEXT)
    assert run_bpe("report", renamed_run, motion_run).strip() == "comparison.html"
    report = ParsedReport("comparison.html")
    assert "script" not in report.tags
    assert report.tags.count("animate") == 4
    assert report.get_row("Setting") == [MARKUP_TEXT, "motion"]
    assert report.get_row("policy") == ["", "dmp"]


@pytest.mark.slow
def test_report_has_reward_terms_limit_margins_and_commands():
    code = "def reward(episode):\n    return {'<effort>': -1.5, 'time': -episode.time[-1]}"
    settings_file = write_task_files(code=code, policy="dmp", duration=1, backend="fast")
    result = bpe_ros.learn(settings_file, episodes=12)
    report_path = result.run_dir / "report.html"
    report = ParsedReport(report_path)
    assert report.get_row("<effort>") == ["-1.5", "-1.5"]
    position_margin, speed_margin, _ = report.get_row("elbow")
    path = result.controller.trajectory()[:, 1]
    assert float(position_margin) == pytest.approx(ELBOW_UPPER_LIMIT_RAD - path.max(), abs=0.01)
    peak_speed = abs(np.diff(path)).max() / CONTROL_PERIOD_S
    expected_percentage = 100 * (1 - peak_speed / ELBOW_SPEED_LIMIT_RAD_S)
    assert float(speed_margin.rstrip("%")) == pytest.approx(expected_percentage, abs=2)
    assert report.get_row("shoulder")[0] == ""  # a continuous joint has no position limit
    dotted_curve_count = report_path.read_text("utf-8").count("stroke-dasharray: 1.2,")
    assert dotted_curve_count == 2 * 2  # the commands of each joint in each episode


@pytest.mark.slow
def test_report_executes_no_code_that_the_run_names(pendulum_run):
    Path("run").mkdir()
    Path("run/config.yaml").write_text("task: side_effect:reward")
    Path("run/side_effect.py").write_text("open('executed', 'w')")
    shutil.copy(pendulum_run / "metrics.csv", "run")
    run_bpe("report", "run")
    assert Path("run/report.html").exists()
    assert not Path("executed").exists()


@pytest.mark.slow
def test_report_needs_no_mesh_and_accepts_a_urdf_that_validation_rejects():
    tub = write_mesh_object("tub.stl", create_open_box(0.1, 0, 0.2), at=[-0.5, 0, 0])
    settings_file = write_task_files(COLLISION_URDF, objects={"tub": tub}, policy="dmp")
    bpe_ros.learn(settings_file, backend="fast", episodes=12, run_dir="run")
    for mesh_path in Path().rglob("*.stl"):
        mesh_path.unlink()
    arrays = dict(np.load("run/rehearsal.npz"))
    arrays["urdf"] = str(arrays["urdf"]).replace('effort="5"', 'effort="5" jerk="?" speed="1"')
    np.savez("run/rehearsal.npz", **arrays)
    run_bpe("report", "run", "--output", "new.html")
    assert ParsedReport("new.html").class_names.count("object") == 2


@pytest.mark.slow
def test_moved_run_shows_its_objects():
    shutil.copy(EXAMPLES_DIRECTORY / "throw/bin.urdf", "bin.urdf")
    objects = {
        "bin": {"urdf": "bin.urdf", "at": [-0.5, 0, 0]},
        "ball": BALL | {"link": "hand", "string": 0.2},
    }
    settings_file = write_task_files(COLLISION_URDF, objects=objects, policy="dmp", duration=1)
    result = bpe_ros.learn(settings_file, episodes=12, run_dir="run")
    Path("bin.urdf").unlink()
    run_path = Path("run").rename("moved")
    assert evaluate_run(run_path).mean_return == result.controller_return
    run_bpe("report", run_path, "-o", "new.html")
    assert ParsedReport("new.html").class_names.count("object") == 2 * 3  # bin, ball and string

    assert run_bpe("watch", run_path, "--gif", "motion.gif").strip() == "motion.gif"
    assert Path("motion.gif").stat().st_size > 10_000
    with Image.open("motion.gif") as gif:
        initial_frame = np.array(gif.convert("L"))
        gif.seek(gif.n_frames - 1)
        final_frame = np.array(gif.convert("L"))
    assert (final_frame != initial_frame).mean() > 0.01
