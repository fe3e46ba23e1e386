"""A stored run's code is executed only with `trust_code`."""

import shutil
from pathlib import Path

import pytest
import yaml

from bpe_ros.settings import Settings
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import (
    load_command_settings,
    load_resumed_settings,
    load_robot_settings,
    load_scoring_settings,
    load_task_settings,
)
from bpe_ros.storage.trust import UntrustedCodeError
from bpe_ros.tasks import create_task, load_task_robot
from test.storage.helpers import SUBCLASS_CODE, create_stored_run, update_yaml_file
from test.support.robots import REWARD_CODE, create_task_settings

MARKER_PATH = Path("executed")


def create_run_with_execution_marker(code=REWARD_CODE, **setting_overrides):
    """Return a run whose code creates `MARKER_PATH` when it is executed."""
    code = f"open({str(MARKER_PATH.absolute())!r}, 'w').close()\n{code}"
    return create_stored_run(create_task_settings(code=code, **setting_overrides))


def move_run_without_originals(run):
    """Delete the original code and move `run`, to simulate a run received from another user."""
    Path("rewards.py").unlink()
    return RunDirectory(run.path.rename(Path("received").absolute()))


def load_settings_for_evaluation(run, **setting_overrides):
    return load_scoring_settings(run, Settings(**setting_overrides))


def load_settings_for_resume(run, **setting_overrides):
    return load_resumed_settings(Settings(run_dir=run.path, resume=True, **setting_overrides))


def load_settings_for_deployment(run, trust_code):
    return load_command_settings("deploy", None, {"run_dir": run.path, "trust_code": trust_code})


@pytest.mark.parametrize("load_run_settings", [load_task_settings, load_settings_for_deployment])
def test_task_subclass_needs_trust_code(load_run_settings):
    run = create_run_with_execution_marker(SUBCLASS_CODE, task="rewards:ReachTask")
    with pytest.raises(UntrustedCodeError, match=r"code/rewards.py.*trust_code:=true"):
        load_run_settings(run, False)
    assert not MARKER_PATH.exists()
    create_task(load_run_settings(run, True), load_user_code=False)
    assert MARKER_PATH.exists()


def test_robot_of_a_task_subclass_needs_no_code():
    run = create_run_with_execution_marker(SUBCLASS_CODE, task="rewards:ReachTask")
    assert load_task_robot(load_robot_settings(run)).joint_names == ("shoulder", "elbow")
    assert not MARKER_PATH.exists()


def test_policy_function_needs_trust_code():
    run = create_run_with_execution_marker(policy="rewards:reward")
    with pytest.raises(UntrustedCodeError, match=r"code/rewards\.py"):
        load_task_settings(run)


@pytest.mark.parametrize(
    "load_run_settings", [load_settings_for_evaluation, load_settings_for_resume]
)
def test_stored_reward_needs_trust_code_but_original_does_not(load_run_settings):
    run = create_run_with_execution_marker()
    assert load_run_settings(run).task == f"{Path('rewards.py').absolute()}:reward"
    run = move_run_without_originals(run)
    with pytest.raises(UntrustedCodeError, match="trust_code:=true"):
        load_run_settings(run)
    assert not MARKER_PATH.exists()
    create_task(load_run_settings(run, trust_code=True))
    assert MARKER_PATH.exists()


def test_run_cannot_grant_itself_trust():
    run = move_run_without_originals(create_run_with_execution_marker())
    update_yaml_file(run.settings_path, trust_code=True)
    record_path = run.path / "sources.yaml"
    original_values = yaml.safe_load(record_path.read_text())["given"]
    stored_reference = f"{run.path}/code/rewards.py:reward"
    update_yaml_file(record_path, given=original_values | {"task": stored_reference})
    with pytest.raises(UntrustedCodeError):
        load_settings_for_evaluation(run)
    assert not MARKER_PATH.exists()


def test_stored_xacro_needs_trust_code():
    run = create_run_with_execution_marker()
    shutil.copy(run.path / "robot.urdf", run.path / "robot.xacro")
    update_yaml_file(run.settings_path, urdf="robot.xacro")
    for load_run_settings in (load_task_settings, load_robot_settings, load_settings_for_resume):
        with pytest.raises(UntrustedCodeError, match=r"robot\.xacro"):
            load_run_settings(run)


def test_trial_command_of_a_moved_run_needs_trust_code():
    command = ["echo", "1"]
    run = create_stored_run(Settings(tune={"/node": {"gain": [0, 1]}}, trial_command=command))
    load_settings_for_resume(run)
    run = RunDirectory(run.path.rename(Path("received").absolute()))
    with pytest.raises(UntrustedCodeError, match="echo 1"):
        load_settings_for_resume(run)
    assert load_settings_for_resume(run, trial_command=command).trial_command == command
