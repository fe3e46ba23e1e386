"""`bpe fit`: its files and its summary, and learning in the fitted model."""

import shutil
from pathlib import Path

import mujoco
import numpy as np
import pytest

import bpe_ros
from benchmarks.panda_system import PandaSystem
from bpe_ros import BpeError
from bpe_ros.identification.checks.faults import ImplausibleFitError
from bpe_ros.recordings.episode_csv import format_episode_csv
from bpe_ros.settings.loading import load_settings
from bpe_ros.training.evaluation import evaluate_run
from bpe_ros.training.problem import create_problem
from test.app.report_parser import ParsedReport
from test.support.arm_recordings import ARM_URDF, record_arm, record_two_link, write_log
from test.support.commands import run_bpe
from test.support.robots import EXAMPLES_DIRECTORY, write_task_files
from test.support.saved_runs import copy_saved_directory

pytestmark = pytest.mark.slow


def fit_arm_logs(logs, *arguments, urdf=ARM_URDF):
    """Run `bpe fit` into the directory `model`, and return its output."""
    Path("arm.urdf").write_text(urdf)
    names = [write_log(f"log{index}.csv", log).name for index, log in enumerate(logs)]
    recordings = f"recordings:=[{','.join(names)}]"
    return run_bpe("fit", "urdf:=arm.urdf", recordings, "run_dir:=model", *arguments)


def test_run_learns_in_the_fitted_model_and_keeps_a_copy():
    write_log("log.csv", record_two_link(seed=0))
    settings_file = write_task_files(backend="fast")
    assert "held-out" in run_bpe("fit", settings_file, "recordings:=[log.csv]", "run_dir:=model")
    urdf_mass, fitted_mass = ParsedReport("model/report.html").get_row("fore: mass")
    assert float(urdf_mass) == 1
    assert float(fitted_mass.split(" ± ")[0]) > 1.1
    assert mujoco.MjModel.from_xml_path("model/fitted.urdf").dof_frictionloss[0] > 0.05
    with pytest.raises(BpeError, match="the model is for shoulder, elbow, not hinge"):
        bpe_ros.learn(model="model")
    with pytest.raises(BpeError, match="not empty"):
        run_bpe("fit", settings_file, "recordings:=[log.csv]", "run_dir:=model")

    result = bpe_ros.learn(settings_file, model="model", episodes=60, run_dir="run")
    shutil.rmtree("model")
    assert evaluate_run(Path("run")).mean_return == pytest.approx(result.controller_return)
    return_without_model = evaluate_run(Path("run"), None, {"model": ""}).mean_return
    assert return_without_model != pytest.approx(result.controller_return, rel=0.01)
    assert bpe_ros.learn(run_dir="run", resume=True, episodes=90).episodes > 60


def test_summary_has_the_error_of_each_recording():
    output = fit_arm_logs([record_arm(), record_arm(seed=2)])
    assert "log0.csv: RMS error 0.0" in output
    assert "log1.csv: RMS error 0.0" in output
    assert "log1.csv: RMS error 0.0" in ParsedReport("model/report.html").text


def test_implausible_recording_is_named_and_nothing_is_written():
    inverted_log = record_arm()
    inverted_log["command"] *= -1
    with pytest.raises(ImplausibleFitError) as error_info:
        fit_arm_logs([record_arm(), inverted_log])
    assert isinstance(error_info.value, BpeError)  # so the command exits with 1
    assert list(error_info.value.faults) == ["log1.csv"]
    assert not Path("model").exists()


def test_unreadable_recording_is_named_and_nothing_is_written():
    reversed_log = {name: samples[::-1] for name, samples in record_arm().items()}
    with pytest.raises(BpeError, match=r"log0\.csv"):
        fit_arm_logs([reversed_log])
    assert not Path("model").exists()


def test_scaled_efforts_without_commands_give_an_effort_model():
    log = record_arm()
    log["effort"] = log.pop("command") / [10, 12]
    output = fit_arm_logs([log], "effort_scale:=[10,12]", "interface:=position")
    assert "efforts alone" in output
    assert bpe_ros.load_model("model").interface == "effort"


def test_servo_commands_without_efforts_keep_the_masses():
    output = fit_arm_logs([record_arm("position", payload=1.5)], "policy:=dmp")
    assert "keeps the masses" in output
    assert bpe_ros.load_model("model").interface == "trajectory"
    assert mujoco.MjModel.from_xml_path("model/fitted.urdf").body("fore").mass == 0.25  # the URDF's


def test_soft_servos_without_efforts_give_a_better_model_than_the_urdf():
    settings_path = EXAMPLES_DIRECTORY / "panda/motion.yaml"
    problem = create_problem(load_settings(settings_path))
    robot = problem.task.robot
    parameters = problem.policy.get_search_space(np.random.default_rng(0)).mean
    path = problem.policy.compute_path(parameters[None])
    episode = PandaSystem(problem.task, seed=41).follow_path(path)
    Path("log.csv").write_text(format_episode_csv(episode, problem.task.signal_sources))
    run_bpe("fit", settings_path, "recordings:=log.csv", "run_dir:=model")
    model = bpe_ros.load_model("model")
    velocity = np.zeros_like(robot.home)
    predicted = model.predict(robot.home, velocity, episode.command, robot.control_period)
    tracking_error = np.std(episode.command - episode.position[1:])
    assert np.std(predicted - episode.position[1:]) < 0.7 * tracking_error


def test_fitted_urdf_has_portable_mesh_paths():
    Path("tool.obj").write_text(
        "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\n"
    )
    visual = '<visual><geometry><mesh filename="tool.obj"/></geometry></visual>'
    urdf = ARM_URDF.replace('<link name="fore">', f'<link name="fore">{visual}')
    fit_arm_logs([record_arm()], urdf=urdf)
    assert 'filename="../tool.obj"' in Path("model/fitted.urdf").read_text()


def test_robot_run_supplies_its_settings():
    copy_saved_directory("format-2/own/robot")
    output = run_bpe("fit", "recordings:=robot", "run_dir:=model")
    assert "settings of the run robot: interface velocity" in output
    assert "No efforts were measured" in output
    assert bpe_ros.load_model("model").interface == "velocity"


def test_corrupt_episode_of_a_robot_run_is_not_skipped():
    recording_path = copy_saved_directory("format-2/own/robot") / "episodes/0002.csv"
    recording_path.write_text(recording_path.read_text().replace("\n0.1001", "\nten"))
    with pytest.raises(BpeError, match=r"0002\.csv: line 7"):
        run_bpe("fit", "recordings:=robot")
