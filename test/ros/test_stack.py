"""The nodes that a command starts, and the validation before any node starts."""

import signal
from pathlib import Path

import pytest

import bpe_ros
from bpe_ros.core.errors import BpeError
from bpe_ros.ros.stack import MAX_RESTART_COUNT, STACK_FACTORIES, should_restart
from bpe_ros.storage.run_settings import load_command_settings
from test.support.robots import EXAMPLES_DIRECTORY, TWO_LINK_URDF, write_task_files

pytestmark = pytest.mark.usefixtures("ros_domain")


def create_stack(command, settings_file=None, **overrides):
    return STACK_FACTORIES[command](load_command_settings(command, settings_file, overrides))


def test_only_killed_runner_is_restarted():
    assert should_restart("runner", -signal.SIGKILL, 0)
    assert not should_restart("runner", -signal.SIGKILL, MAX_RESTART_COUNT)
    assert not should_restart("runner", 1, 0)
    assert not should_restart("guard", -signal.SIGKILL, 0)


@pytest.mark.slow
def test_each_run_has_its_own_namespace_and_pair():
    simulation_stack = create_stack("learn", backend="fast")
    robot_stack = create_stack("learn", write_task_files(), backend="robot", sim_robot=True)
    assert simulation_stack.node_names == ("learner", "runner")
    assert robot_stack.node_names == ("learner", "runner", "guard", "sim_robot")
    assert simulation_stack.settings.namespace == "/bpe"
    assert robot_stack.settings.namespace == "/bpe_2"
    assert simulation_stack.settings.pair != robot_stack.settings.pair
    assert robot_stack.format_ros_arguments()[:2] == ["-r", "__ns:=/bpe_2"]


@pytest.mark.slow
def test_permissions_come_only_from_the_command():
    vertical_urdf = TWO_LINK_URDF.replace('<axis xyz="0 0 1"/>', '<axis xyz="0 1 0"/>')
    bpe_ros.learn(write_task_files(urdf=vertical_urdf, backend="fast"), episodes=20, run_dir="run")
    with Path("run/config.yaml").open("a") as config_file:
        config_file.write("armed: true\nmay_fall: true\n")
    with pytest.raises(BpeError, match="may_fall:=true"):
        create_stack("deploy", run_dir="run", sim_robot=True)
    stack = create_stack("deploy", run_dir="run", sim_robot=True, may_fall=True)
    assert stack.node_names == ("controller", "guard", "sim_robot")
    assert "may_fall:=true" in stack.format_ros_arguments()
    assert "armed:=true" not in stack.format_ros_arguments()


@pytest.mark.slow
def test_controller_with_other_joints_or_over_a_limit_is_not_deployed():
    task_file = write_task_files(policy="dmp", goal=[0.5, 0.5], backend="fast")
    bpe_ros.learn(task_file, episodes=30, run_dir="run")
    with pytest.raises(BpeError, match="joints shoulder, elbow, and this task has elbow, shoulder"):
        create_stack("deploy", run_dir="run", sim_robot=True, joints=["elbow", "shoulder"])
    with pytest.raises(BpeError, match="cannot be deployed"):
        create_stack("deploy", run_dir="run", sim_robot=True, max_speed=0.2)


@pytest.mark.slow
def test_robot_that_cannot_reset_its_object_is_refused():
    with pytest.raises(BpeError, match=r"ball.*reset_service"):
        create_stack("learn", EXAMPLES_DIRECTORY / "throw/throw.yaml", backend="robot")
    assert not Path("runs").exists()
