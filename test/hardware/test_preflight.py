"""The checks and duration estimates of a robot's task before any node starts."""

import math
import shutil

import pytest
import yaml

from bpe_ros.core.errors import BpeError
from bpe_ros.hardware.deployment import (
    list_robot_nodes,
    load_deployable_solution,
    load_robot_problem,
)
from bpe_ros.hardware.duration_estimate import estimate_durations
from bpe_ros.hardware.preflight import load_robot_task
from bpe_ros.hardware.wiring import create_wiring
from bpe_ros.settings import Settings
from bpe_ros.simulation.dynamics_model import DynamicsModel
from bpe_ros.storage.run_settings import load_deployment_settings
from test.support.robots import (
    CART_POLE_URDF,
    COLLISION_URDF,
    REPOSITORY_ROOT,
    TWO_LINK_URDF,
    create_task_settings,
)
from test.support.scenes import BALL
from test.support.virtual_robot import CART_POLE_TASK, create_virtual_robot

DAMPED_CART_POLE_URDF = CART_POLE_URDF.replace("0.0005", "0.02")  # the hinge's damping


def load_wiring(settings):
    task = load_robot_task(settings)
    return create_wiring(task.robot, task.signal_sources, settings)


def test_simulated_robot_shares_no_name_with_real_robot():
    settings = create_task_settings(
        urdf=COLLISION_URDF,
        objects={"ball": BALL | {"link": "hand", "at": [0.1, 0, 0], "release": 0.3}},
        sim_robot=True,
        pair="run_1",
        command_topic="/arm/commands",
        reset_service="/reset",
        use_sim_time=True,
    )
    wiring = load_wiring(settings)
    names = [value for value in vars(wiring).values() if isinstance(value, str)]
    names += [*wiring.signal_topics.values(), *wiring.release_topics.values()]
    assert len(names) == 8  # six fields, and the ball's pose and release topics
    assert all(name.startswith("run_1/sim/") for name in names)
    assert list_robot_nodes(settings) == ["guard", "sim_robot"]


def test_effort_commands_are_refused_for_arm_that_would_fall():
    vertical_urdf = TWO_LINK_URDF.replace('<axis xyz="0 0 1"/>', '<axis xyz="0 1 0"/>')
    settings = create_task_settings(urdf=vertical_urdf)
    with pytest.raises(BpeError, match="may_fall"):
        list_robot_nodes(settings)
    for setting_overrides in ({"gravity": 0}, {"interface": "position"}, {"may_fall": True}):
        assert list_robot_nodes(settings.replace(**setting_overrides)) == ["guard"]


def test_passive_joint_with_unstable_home_is_rejected():
    settings = create_task_settings(urdf=CART_POLE_URDF, passive=["hinge"], home=[0, math.pi])
    with pytest.raises(BpeError, match="hinge is passive"):
        list_robot_nodes(settings)


def test_learning_with_free_object_needs_reset_service():
    settings = create_task_settings(
        urdf=COLLISION_URDF, objects={"ball": BALL | {"at": [-1, 0, 0]}}
    )
    assert list_robot_nodes(settings) == ["guard"]
    with pytest.raises(BpeError, match=r"ball.*reset_service"):
        list_robot_nodes(settings, is_learning=True)
    assert list_robot_nodes(settings.replace(reset_service="/reset"), is_learning=True) == ["guard"]


@pytest.mark.parametrize("task_name", ["pendulum", "arm"])
def test_shipped_controllers_match_default_topics(task_name):
    settings = Settings(task=task_name)
    config = yaml.safe_load((REPOSITORY_ROOT / "config/ros2_control.yaml").read_text())
    controller_name = load_wiring(settings).command_topic.split("/")[1]
    assert controller_name in config["/**/controller_manager"]["ros__parameters"]
    joint_names = config[f"/**/{controller_name}"]["ros__parameters"]["joints"]
    assert tuple(joint_names) == load_robot_task(settings).joint_names


def test_stored_network_gets_local_inputs_and_is_rejected_on_other_robot():
    shutil.copytree(REPOSITORY_ROOT / "test/saved/format-2/own", "saved")
    settings = load_deployment_settings(Settings(run_dir="saved/network"))
    solution = load_deployable_solution(load_robot_problem(settings), settings)
    assert solution.policy.observation is not None
    with pytest.raises(BpeError):
        load_deployable_solution(load_robot_problem(Settings()), settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("interface_name", "setting_overrides", "output_bias"),
    [
        ("effort", {"policy": "pd"}, None),
        ("velocity", {}, 0.05),
        ("position", {}, 0.5),
        ("trajectory", {"urdf": DAMPED_CART_POLE_URDF}, None),
    ],
    ids=["effort", "velocity", "position", "trajectory"],
)
def test_homing_settles_passive_joint_in_estimated_time(
    interface_name, setting_overrides, output_bias
):
    robot = create_virtual_robot(interface_name, **CART_POLE_TASK | setting_overrides)
    solution = robot.create_solution()
    if output_bias is not None:
        solution.members[0, -1] = output_bias
    for _ in range(2):
        recording = robot.run_episode(solution)
        assert recording.command.shape == (50, 1)
        hinge_angles = recording.position[:, 1]
        assert abs(hinge_angles).max() > 0.08  # the episode excites the pole
        assert abs(hinge_angles[0]) < 0.03  # the preceding homing has damped it
        assert abs(recording.velocity[0, 1]) < 0.2
    estimate = estimate_durations(robot.task, DynamicsModel(), solution, robot.settings)
    cycle_time = robot.episode_start_times[1] - robot.episode_start_times[0]
    assert cycle_time == pytest.approx(estimate.episode_time + estimate.reset_time, rel=0.25)
