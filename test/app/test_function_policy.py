"""A user's function as the policy, through the public commands."""

import numpy as np
import pytest
import yaml

import bpe_ros
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.policies.function import LEARNED_CONSTANTS_FILE
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.trust import UntrustedCodeError
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.problem import create_problem
from test.support.commands import run_bpe
from test.support.policy_functions import create_function_settings
from test.support.robots import EXAMPLES_DIRECTORY
from test.support.virtual_robot import VirtualRobot

pytestmark = pytest.mark.slow

EXAMPLE_PATH = EXAMPLES_DIRECTORY / "reaction_wheel/reaction_wheel.yaml"
DEFAULT_KP = 2.0  # in `PD_CODE`
SIGNALS_AT_HOME = {JOINT_POSITION: [0, 0], JOINT_VELOCITY: [0, 0]}


def learn_function_policy(*arguments):
    return run_bpe("learn", "task.yaml", "--no-ros", *arguments)


def load_constants(run_path):
    return yaml.safe_load((run_path / LEARNED_CONSTANTS_FILE).read_text())


def test_learned_constants_are_printed_saved_and_run_only_with_trust(tmp_path):
    create_function_settings()
    output = learn_function_policy("episodes:=100", "run_dir:=run")
    constants = load_constants(tmp_path / "run")
    assert constants["kp"] > DEFAULT_KP
    assert f"kp: {constants['kp']}" in output
    assert "deploy run trust_code:=true" in output
    with pytest.raises(UntrustedCodeError):
        bpe_ros.load_controller("run").compute_command(SIGNALS_AT_HOME)
    command = bpe_ros.load_controller("run", trust_code=True).compute_command(SIGNALS_AT_HOME)
    assert command == pytest.approx(constants["kp"] * np.array([0.5, 0.8]))
    with pytest.raises(BpeError, match=LEARNED_CONSTANTS_FILE):
        run_bpe("export", "run", "--to", "controller.onnx")

    run_bpe("learn", "--no-ros", "resume:=true", "run_dir:=run", "episodes:=200")
    learn_function_policy("episodes:=100", "run_dir:=next", "init_from:=run")
    initial_controller = bpe_ros.load_controller("next/initial.npz")
    initial_constants = initial_controller.policy.decode_arguments(initial_controller.members)
    assert initial_constants == load_constants(tmp_path / "run")


def test_workers_learn_same_constants(tmp_path):
    create_function_settings()
    learn_function_policy("episodes:=60", "run_dir:=serial")
    learn_function_policy("episodes:=60", "run_dir:=parallel", "workers:=2")
    assert load_constants(tmp_path / "parallel") == load_constants(tmp_path / "serial")


def test_library_gives_initial_constants_of_new_run():
    create_function_settings()
    run_bpe(
        "library",
        "task.yaml",
        "vary:={gravity: [9, 10]}",
        "tasks:=3",
        "episodes:=400",
        "run_dir:=library",
    )
    learn_function_policy("episodes:=60", "run_dir:=run", "library:=library")
    initial_controller = bpe_ros.load_controller("run/initial.npz")
    assert initial_controller.policy.decode_arguments(initial_controller.members)["kp"] > DEFAULT_KP


def test_reaction_wheel_example_balances_heavier_robot_and_returns_home():
    bpe_ros.learn(EXAMPLE_PATH, run_dir="run", episodes=1500)
    robot = VirtualRobot(load_settings(EXAMPLE_PATH, {"sim_mass": 1.3}))
    controller = bpe_ros.load_controller("run")
    solution = Solution(controller.policy.with_inputs_from(robot.policy), controller.members)
    recording = robot.run_episode(solution)
    assert robot.task.success_criterion.classify_episodes(recording).all()
    assert np.cos(robot.get_history().position[-1]) == pytest.approx(1, abs=0.01)


def test_defaults_run_first_on_robot_and_only_its_episodes_use_bayesian_optimizer():
    settings = create_function_settings(backend="robot", sim_robot=True)
    problem = create_problem(settings)
    factory = OptimizerFactory(settings)
    setup = factory.create_setup(problem, budget=30, is_model_based=True)
    initial_members = setup.optimizer.mean[None]  # an ensemble of one member
    assert problem.policy.decode_arguments(initial_members) == {"kp": DEFAULT_KP, "kd": 0.5}
    assert factory.select_algorithm(problem) == "cautious"
    assert OptimizerFactory(settings, is_for_model=True).select_algorithm(problem) == "bpe"
