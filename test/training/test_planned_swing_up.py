"""The default swing-up, from its settings to MuJoCo, to ONNX and to a resumed run."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import bpe_ros
from benchmarks.swing_up_pushes import PushTrial
from benchmarks.swing_up_system import SwingUpSystem, load_swing_up_settings
from bpe_ros.app.export import export_controller
from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.policies.balancing import BalancingPolicy
from bpe_ros.policies.serialization import deserialize_policy, serialize_policy
from bpe_ros.policies.swing_up import SwingUpPolicy
from bpe_ros.settings import Settings
from bpe_ros.storage.outcome import Phase
from bpe_ros.storage.run_settings import load_command_settings
from bpe_ros.tasks import create_task
from bpe_ros.training.evaluation import evaluate_run
from bpe_ros.training.problem import create_problem
from bpe_ros.training.session import open_session
from test.support.robots import create_task_settings
from test.support.saved_runs import SAVED_DIRECTORY
from test.support.training import create_quick_swing_up_config, run_local_session

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def learn_swing_up(tmp_path_factory):
    sessions = {}

    def get_session(name):
        if name not in sessions:
            settings = load_swing_up_settings(
                name, episodes=100, run_dir=tmp_path_factory.mktemp("run")
            )
            sessions[name] = run_local_session(settings, create_quick_swing_up_config())
        return sessions[name]

    return get_session


@pytest.mark.parametrize(
    "name", ["cart-pole", "cart-pole-velocity", "cart-pole-position", "reaction-wheel", "pendubot"]
)
def test_default_controller_balances_in_mujoco(name, learn_swing_up):
    session = learn_swing_up(name)
    assert session.outcome.success_rate.is_sufficient
    assert SwingUpSystem(session.problem.task, seed=None).is_episode_successful(session.controller)


def test_success_rate_is_evaluated(learn_swing_up):
    run_path = learn_swing_up("cart-pole").run.path
    assert evaluate_run(run_path).success_rate.fraction > 0.9
    assert evaluate_run(run_path, overrides={"max_effort": 0.2}).success_rate.fraction == 0


@pytest.mark.parametrize("seed", [0, 1])
def test_pushed_robot_balances_again(seed, learn_swing_up):
    session = learn_swing_up("cart-pole")
    trial = PushTrial(SwingUpSystem(session.problem.task, seed=None), session.controller, seed)
    assert trial.push_in_balance().is_successful
    assert trial.push_during_swing().is_successful


def test_blocked_robot_does_not_get_the_rest_of_the_plan(learn_swing_up):
    """A controller that ran on would reach the goal's gains, and saturate for ever."""
    controller = learn_swing_up("cart-pole").controller
    controller.reset()
    signals = {JOINT_POSITION: [0, 0], JOINT_VELOCITY: [0, 0]}
    commands = np.array([controller.compute_command(signals) for _ in range(200)])
    assert np.ptp(commands[-40:]) > 1  # it keeps starting the swing


def test_command_is_independent_of_free_angle(learn_swing_up):
    controller = learn_swing_up("reaction-wheel").controller
    commands = []
    for wheel_angle in (0, 1.5, 40):
        controller.reset()
        signals = {JOINT_POSITION: [wheel_angle, np.pi + 0.01], JOINT_VELOCITY: [0, 0]}
        commands.append(controller.compute_command(signals).item())
    assert abs(commands[0]) > 1e-3
    assert_allclose(commands, commands[0], rtol=1e-9)


@pytest.mark.parametrize("name", ["cart-pole", "cart-pole-position", "reaction-wheel"])
def test_onnx_model_gives_same_commands_through_a_fall(name, learn_swing_up):
    session = learn_swing_up(name)
    controller = bpe_ros.load_controller(session.run.path)
    trial = PushTrial(SwingUpSystem(session.problem.task, seed=None), controller, seed=0)
    episode = trial.push_in_balance().episode.trajectory
    model = onnxruntime.InferenceSession(export_controller(session.run.path, Path("swing.onnx")))
    input_labels = json.loads(model.get_modelmeta().custom_metadata_map["inputs"])
    assert input_labels[-1] == f"{controller.joints[-1]}/velocity"
    memory = np.zeros(model.get_inputs()[1].shape, np.float32)
    controller.reset()
    errors = []
    for position, velocity in zip(episode.position, episode.velocity, strict=True):
        observation = np.append(position, velocity).astype(np.float32)[None]
        action, memory = model.run(None, {"observation": observation, "memory": memory})
        command = controller.compute_command({JOINT_POSITION: position, JOINT_VELOCITY: velocity})
        errors.append(abs(action[0] - command).max())
    assert max(errors) < 0.01 * abs(episode.command).max()


def test_swing_up_that_fails_on_robot_is_planned_again(learn_swing_up):
    simulated_session = learn_swing_up("cart-pole")
    initial_controller = simulated_session.controller
    robots = (SwingUpSystem(simulated_session.problem.task, seed) for seed in range(100, 120))
    robot = next(robot for robot in robots if not robot.is_controller_reliable(initial_controller))
    settings = load_swing_up_settings(
        "cart-pole",
        init_from=simulated_session.run.path,
        backend="robot",
        run_dir="run",
        episodes=3,
    )
    with open_session(settings) as session:
        session.learn(robot)
    assert session.outcome.phase in (Phase.MODEL_BASED, Phase.MODEL_CONFIRMED)
    assert robot.is_controller_reliable(bpe_ros.load_controller("run"))
    with open_session(Settings(run_dir="run", resume=True)) as resumed_session:
        assert resumed_session.controller.solution == session.controller.solution
        assert resumed_session.controller.policy != initial_controller.policy


def test_inconsistent_stored_design_is_rejected(learn_swing_up):
    fields = json.loads(serialize_policy(learn_swing_up("cart-pole").controller.policy))
    shape, values = fields["design"][5]
    fields["design"][5] = [[1, shape[1]], values[: shape[1]]]
    policy = deserialize_policy(json.dumps(fields))
    with pytest.raises(BpeError, match="invalid"):
        policy.bind_parameters(np.zeros((1, 1, policy.parameter_count)))


def test_stored_network_stays_a_network_with_the_same_settings():
    directory = SAVED_DIRECTORY / "format-2/more"
    settings = load_command_settings("learn", directory / "swing_up.yaml", {"hidden": 40})
    assert isinstance(create_problem(settings).policy, SwingUpPolicy)
    overrides = {"hidden": 40, "init_from": directory / "swing_up"}
    settings = load_command_settings("learn", directory / "swing_up.yaml", overrides)
    assert isinstance(create_problem(settings).policy, BalancingPolicy)


def test_goal_that_needs_no_balance_is_rejected():
    with pytest.raises(BpeError, match="swing_up"):
        create_task(create_task_settings(policy="swing_up"))
