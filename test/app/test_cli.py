"""The `bpe` command: its arguments, output and exit codes, and the package's public names."""

import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bpe_ros
from bpe_ros import BpeError
from bpe_ros.app.cli import parse_command_line
from bpe_ros.app.verdict import VerdictKind
from bpe_ros.training.evaluation import evaluate_run
from test.app.report_parser import ParsedReport
from test.support.commands import run_bpe
from test.support.robots import REWARD_CODE, write_task_files


def write_task_with_criterion(expression):
    code = f"{REWARD_CODE}\ndef is_goal_reached(episode):\n    return {expression}\n"
    return write_task_files(
        code=code, success="rewards:is_goal_reached", backend="fast", duration=1, episodes=60
    )


def test_settings_may_follow_an_option():
    arguments = parse_command_line(["learn", "task.yaml", "--no-ros", "seed:=1", "mass:=2"])
    assert arguments.no_ros
    assert arguments.setting_arguments == ["task.yaml", "seed:=1", "mass:=2"]


@pytest.mark.parametrize(
    "command_line",
    [["learn", "--no-rose"], ["settings", "seed:=1"], ["export", "run"], ["reproduce", "cart"]],
    ids=" ".join,
)
def test_invalid_arguments_exit_with_usage_error(command_line):
    with pytest.raises(SystemExit) as exit_info:
        parse_command_line(command_line)
    assert exit_info.value.code == 2


def test_public_names_are_listed_and_others_raise_attribute_error():
    assert set(bpe_ros.__all__) <= set(dir(bpe_ros))
    with pytest.raises(AttributeError, match="lern"):
        _ = bpe_ros.lern


@pytest.mark.slow
def test_public_names_resolve():
    assert [getattr(bpe_ros, name).__name__ for name in bpe_ros.__all__] == bpe_ros.__all__


@pytest.mark.slow
def test_help_imports_no_third_party_module(start_process):
    code = "import sys; sys.modules.update(numpy=None, pydantic=None, rich=None, jinja2=None); "
    process = start_process(sys.executable, "-c", code + "import bpe_ros.__main__")
    assert "reproduce" in process.wait_for_exit()


@pytest.mark.slow
@pytest.mark.parametrize("argument", ["seed:=1", "task.yaml"])
def test_export_accepts_no_setting_but_trust_code(argument):
    name = argument.removesuffix(":=1")
    with pytest.raises(BpeError, match=f"{name} would have no effect on bpe export"):
        run_bpe("export", "run", "--to", "policy.onnx", "trust_code:=true", argument)


@pytest.mark.slow
def test_summary_reports_the_return_and_the_next_commands():
    settings_file = write_task_files(code="def reward(episode):\n    return -7", backend="fast")
    output = run_bpe("learn", settings_file, "--no-ros", "episodes:=40", "run_dir:=a b")
    assert "in simulation is -7." in output
    assert VerdictKind.NO_GAIN in output
    next_commands = [line.strip() for line in output.splitlines()[-3:]]
    assert next_commands == ["bpe evaluate 'a b'", "bpe watch 'a b'", "bpe deploy 'a b'"]


@pytest.mark.slow
def test_run_that_violates_a_limit_exits_with_1_and_is_not_exported(start_bpe):
    settings_file = write_task_files(policy="dmp", max_speed=0.2, backend="fast", episodes=12)
    output = start_bpe("learn", settings_file, "--no-ros", "run_dir:=run").wait_for_exit(1)
    error_line = output.splitlines()[-1]
    assert "speed" in error_line
    assert "shoulder" in error_line or "elbow" in error_line
    assert "deploy" not in output
    with pytest.raises(BpeError, match="speed"):
        run_bpe("export", "run", "--to", "motion.csv")


@pytest.mark.slow
def test_successful_run_prints_its_success_rate():
    settings_file = write_task_with_criterion(
        "abs(episode.position[-1] - episode.goal).max() < 0.2"
    )
    output = run_bpe("learn", settings_file, "--no-ros", "run_dir:=run")
    assert VerdictKind.SUCCEEDED in output
    assert "1 of 1 episode (100%)" in output
    assert json.loads(run_bpe("evaluate", "run", "--json"))["success_rate"] == 1


@pytest.mark.slow
def test_run_without_success_fails_and_is_not_exported_or_deployed(start_bpe, ros_domain):
    settings_file = write_task_with_criterion("episode.position[-1, 1] > 1.9")
    with pytest.raises(BpeError, match=r"0 of 1 episode \(0%\)"):
        run_bpe("learn", settings_file, "--no-ros", "run_dir:=run")
    assert ParsedReport("run/report.html").get_row("run")[-1].startswith(VerdictKind.FAILED)
    with pytest.raises(BpeError, match="is_goal_reached in 0 of 1"):
        run_bpe("export", "run", "--to", "policy.onnx")
    output = start_bpe("deploy", "run", "sim_robot:=true").wait_for_exit(1)
    assert "is_goal_reached in 0 of 1" in output


@pytest.mark.slow
def test_short_benchmark_run_is_unfinished_and_does_not_suggest_deployment():
    arguments = ["backend:=fast", "mass:=100", "policy:=linear", "episodes:=100"]
    output = run_bpe("learn", "--no-ros", *arguments)
    assert VerdictKind.UNFINISHED in output
    assert "deploy" not in output


@pytest.mark.slow
def test_evaluate_prints_json(pendulum_run):
    summary = json.loads(run_bpe("evaluate", pendulum_run, "--json", "mass:=1.1"))
    assert summary["episodes"] == 1000
    assert summary["return_mean"] == evaluate_run(pendulum_run, None, {"mass": 1.1}).mean_return


@pytest.mark.slow
def test_environment_may_be_registered_in_the_working_directory(start_bpe):
    code = "import gymnasium\ngymnasium.register('Local-v0', 'sibling:Env', max_episode_steps=5)"
    Path("local_envs.py").write_text(code)
    Path("sibling.py").write_text("from gymnasium.envs.classic_control import PendulumEnv as Env")
    arguments = ["task:=local_envs:Local-v0", "episodes:=40", "run_dir:=run"]
    start_bpe("learn", "--no-ros", *arguments).wait_for_exit()
    assert "over 100 episodes" in start_bpe("evaluate", "run").wait_for_exit()


@pytest.mark.slow
def test_run_resumes_exactly_after_a_write_error(pendulum_run):
    run_path = shutil.copytree(pendulum_run, Path("run"))
    reference_path = shutil.copytree(pendulum_run, Path("reference"))
    bpe_ros.learn(run_dir=reference_path, resume=True, episodes=1200)
    max_file_size = (run_path / "metrics.csv").stat().st_size + 50  # less than one more row
    arguments = ["learn", "--no-ros", "resume:=true", "run_dir:=run", "episodes:=1200"]
    process = subprocess.run(
        [sys.executable, "-m", "bpe_ros", *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size,) * 2),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert "cannot write" in process.stderr
    assert "Traceback" not in process.stderr
    bpe_ros.learn(run_dir=run_path, resume=True, episodes=1200)
    assert (run_path / "metrics.csv").read_text() == (reference_path / "metrics.csv").read_text()
