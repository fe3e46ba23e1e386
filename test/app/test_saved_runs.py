"""Every run that a released version wrote is evaluated, reported and resumed."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import bpe_ros
from bpe_ros.app.verdict import PHASE_NOTES
from bpe_ros.core.faults import FaultCode
from bpe_ros.settings import Settings
from bpe_ros.simulation.evaluator import EpisodeRecord, EvaluationResult
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.storage.episode_log import read_episode_entries
from bpe_ros.storage.library import load_library_file
from bpe_ros.storage.outcome import Phase
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_deployment_settings
from bpe_ros.training.evaluation import evaluate_run
from bpe_ros.training.problem import create_problem
from bpe_ros.training.session import open_session
from test.app.report_parser import ParsedReport
from test.support.commands import run_bpe
from test.support.saved_runs import (
    FORMAT_DIRECTORIES,
    SAVED_DIRECTORY,
    copy_saved_directory,
    load_expected_values,
)

pytestmark = pytest.mark.slow
for_each_format = pytest.mark.parametrize("format_name", [path.name for path in FORMAT_DIRECTORIES])

TRUST_OVERRIDES = {"trust_code": True}
FORMAT_1_OVERRIDES = {"mass": 1, "max_speed": None}  # its task.yaml has settings with no effect
POLICY_SETTINGS = {
    "gains": {},
    "network": {"policy": "mlp", "hidden": 4},
    "motion": {"policy": "dmp"},
}


class RecordingSimulator(Simulator):
    """A mock robot, which runs one episode at a time and returns the recording."""

    def evaluate_candidates(self, policy, candidates, conditions):
        conditions = self.task.create_home_conditions()
        result = super().evaluate_candidates(policy, candidates, conditions)
        recording = self.run_episodes(policy, candidates, conditions).select_episodes((0, 0))
        record = EpisodeRecord(recording=recording)
        return EvaluationResult.from_episode(result.returns.item(), result.first_fault, record)


def create_report(run_path):
    run_bpe("report", run_path, "--output", "report.html")
    return ParsedReport("report.html")


def resume_run(run_path, episode_count):
    """Resume the run and return the result. Its earlier metrics and its policy must be kept."""
    metrics_text = (run_path / "metrics.csv").read_text()
    policy = bpe_ros.load_controller(run_path).policy
    result = bpe_ros.learn(run_dir=run_path, resume=True, episodes=episode_count, **TRUST_OVERRIDES)
    assert (run_path / "metrics.csv").read_text().startswith(metrics_text)
    assert result.controller.policy == policy
    return result


@pytest.mark.parametrize("name", ["pendulum", "arm"])
@for_each_format
def test_built_in_task_is_reported_and_resumed(format_name, name):
    run_path = copy_saved_directory(f"{format_name}/{name}")
    assert create_report(run_path).tags.count("animate") == 2
    assert resume_run(run_path, 400).episodes > 300


@pytest.mark.parametrize("name", [*POLICY_SETTINGS, "gymnasium", "gymnasium-mlp"])
@for_each_format
def test_custom_task_is_evaluated_reported_and_resumed(format_name, name):
    expected_return = load_expected_values(f"{format_name}/own")[name]
    run_path = copy_saved_directory(f"{format_name}/own") / name
    summary = evaluate_run(run_path, None, TRUST_OVERRIDES)
    assert summary.mean_return == pytest.approx(expected_return, rel=0.06)
    assert create_report(run_path).get_row(name)
    result = resume_run(run_path, 180)
    assert result.episodes > 130
    if name in POLICY_SETTINGS:
        assert result.controller_return > expected_return
        setting_values = FORMAT_1_OVERRIDES | POLICY_SETTINGS[name]
        bpe_ros.learn("own/task.yaml", init_from=run_path, episodes=40, **setting_values)


@pytest.mark.parametrize("name", ["rhythm", "observe", "fitted"])
def test_format_2_simulation_is_evaluated_reported_and_resumed(name):
    expected = load_expected_values("format-2/more")[name]
    run_path = copy_saved_directory("format-2/more") / name
    summary = evaluate_run(run_path, None, TRUST_OVERRIDES)
    assert summary.mean_return == pytest.approx(expected["evaluated_return"], rel=1e-3)
    assert create_report(run_path).get_row(name)[0] == str(expected["episode_count"])
    result = resume_run(run_path, expected["episode_count"] + 100)
    assert result.episodes > expected["episode_count"]


def test_format_2_swing_up_is_resumed_and_fails_the_success_criterion():
    """Format 2 had no success criterion. The controller balances in only 55% of the episodes."""
    expected = load_expected_values("format-2/more")["swing_up"]
    run = RunDirectory(copy_saved_directory("format-2/more") / "swing_up")
    summary = evaluate_run(run.path, None, TRUST_OVERRIDES)
    assert summary.mean_return == pytest.approx(expected["evaluated_return"], rel=1e-3)
    assert summary.success_rate.fraction == pytest.approx(0.55, abs=0.05)
    assert create_report(run.path).get_row("swing_up")[0] == str(expected["episode_count"])
    with pytest.raises(bpe_ros.BpeError):
        resume_run(run.path, expected["episode_count"] + 100)
    assert run.load_metrics()["episodes"][-1] > expected["episode_count"]
    assert run.load_outcome().check_controller().code is FaultCode.SUCCESS_RATE_TOO_LOW


@pytest.mark.parametrize(
    ("name", "phase"), [("confirmed", Phase.MODEL_CONFIRMED), ("dropped", Phase.MODEL_DROPPED)]
)
def test_format_2_robot_run_is_evaluated_reported_and_resumed(name, phase):
    expected = load_expected_values("format-2/more")[name]
    run_path = copy_saved_directory("format-2/more") / name
    summary = evaluate_run(run_path, None, TRUST_OVERRIDES | {"backend": "fast"})
    assert summary.mean_return == pytest.approx(expected["evaluated_return"], rel=1e-3)
    report = create_report(run_path)
    assert report.get_row(name)[-1].endswith(PHASE_NOTES[phase])
    assert "Recorded on the robot" in report.text
    assert f"All {expected['episode_count']} episodes" in report.text

    entries = read_episode_entries(run_path)
    budget = 30 if phase is Phase.MODEL_DROPPED else len(entries) + 1  # a refit is slow
    settings = Settings(run_dir=run_path, resume=True, episodes=budget, **TRUST_OVERRIDES)
    with open_session(settings) as session:
        assert session.outcome.phase is phase
        session.learn(RecordingSimulator(session.problem.task, session.problem.dynamics_model))
    new_entries = read_episode_entries(run_path)
    assert new_entries[: len(entries)] == entries
    assert len(new_entries) > len(entries)


@for_each_format
def test_run_on_the_simulated_robot_is_reported_with_its_episode_log(format_name):
    run_path = SAVED_DIRECTORY / format_name / "own/robot"
    report = create_report(run_path)
    has_recordings = (run_path / "episodes").exists()  # format 1 stored none
    assert ("Recorded on the simulated robot" in report.text) == has_recordings
    assert f"All {len(read_episode_entries(run_path))} episodes" in report.text


@for_each_format
def test_arm_library_gives_a_better_initial_solution(format_name):
    setting_values = {"task": "arm", "joints": 2, "backend": "fast", "episodes": 12}
    adapted = bpe_ros.learn(library=SAVED_DIRECTORY / format_name / "library", **setting_values)
    assert adapted.controller_return > bpe_ros.learn(**setting_values).controller_return


@for_each_format
def test_gain_library_gives_its_gains(format_name):
    copy_saved_directory(f"{format_name}/own")
    result = bpe_ros.learn(
        "own/task.yaml", library="own/library", episodes=10, **FORMAT_1_OVERRIDES
    )
    worst_library_return = load_library_file(Path("own/library")).returns.min()
    assert result.controller_return > 1.3 * worst_library_return  # returns are negative


def test_scene_is_evaluated_reported_and_resumed():
    run_path = copy_saved_directory("format-2/own") / "scene"
    expected_return = load_expected_values("format-2/own")["scene"]
    assert evaluate_run(run_path, None, TRUST_OVERRIDES).mean_return == pytest.approx(
        expected_return, rel=1e-3
    )
    assert "object" in create_report(run_path).class_names
    assert resume_run(run_path, 150).episodes > 110


def test_motion_library_and_model_give_the_released_outputs():
    directory = SAVED_DIRECTORY / "format-2/own"
    expected = load_expected_values("format-2/own")
    controller = bpe_ros.load_library(directory / "targets")(target=[0.42, 0.48])
    np.testing.assert_allclose(controller.trajectory()[-1], expected["targets"])
    settings = load_deployment_settings(Settings(run_dir=directory / "targets"))
    assert create_problem(settings, load_user_code=False).policy == controller.policy
    model = bpe_ros.load_model(directory / "model")
    positions = model.predict([0, 0], [0, 0], np.ones((20, 2)), 0.02)
    np.testing.assert_allclose(positions[-1], expected["model"], rtol=1e-4)


def test_tuned_parameters_are_reported():
    run_path = SAVED_DIRECTORY / "format-2/own/tuned"
    stored_values = yaml.safe_load((run_path / "parameters.yaml").read_text())
    expected = stored_values["/servo"]["ros__parameters"]["filter_samples"]
    report = create_report(run_path)
    _, final_value, _, _ = report.get_row("/servo filter_samples")
    assert final_value == str(expected)
    assert "gains.p" in report.text
    assert "mathdefault" not in report.text
