"""`bpe export`, checked with onnxruntime and SciPy."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import yaml
from numpy.testing import assert_allclose
from scipy.interpolate import CubicHermiteSpline

import bpe_ros
from bpe_ros import BpeError
from bpe_ros.app.export import export_controller
from bpe_ros.app.onnx_network import serialize_network
from bpe_ros.kernels.network import NetworkWeights
from bpe_ros.storage.preview import load_preview
from test.support.commands import run_bpe
from test.support.robots import REWARD_CODE, write_task_files
from test.support.saved_runs import SAVED_DIRECTORY

CONTROL_PERIOD_S = 0.02  # the default of `write_task_files`


def compute_onnx_actions(model, observations):
    session = onnxruntime.InferenceSession(model)
    (actions,) = session.run(["action"], {"observation": np.float32(observations)})
    return actions


def read_onnx_metadata(path):
    return onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map


def export_table(run_path):
    return np.loadtxt(export_controller(run_path, Path("table.csv")), delimiter=",", skiprows=1)


@pytest.mark.parametrize(
    ("member_count", "hidden_count", "gate_size"), [(0, 0, 0), (3, 0, 0), (3, 5, 0), (2, 5, 2)]
)
def test_onnx_graph_equals_network_weights(member_count, hidden_count, gate_size):
    rng = np.random.default_rng(0)
    weights = NetworkWeights(
        linear=rng.normal(size=(1, 4, 2)),
        hidden=rng.normal(size=(1, member_count, 4, hidden_count)),
        output=rng.normal(size=(1, member_count, (hidden_count or 3) + 1, 2)),
        center=rng.normal(size=3),
        scale=rng.uniform(1, 2, 3),
        amplitude=np.array([1.0, 2.0]),
        lower=np.array([-1.0, -2.0]),
        upper=np.array([2.0, 1.0]),
        stabilizer=rng.normal(size=(1, 4, 2)),
        gate=rng.normal(scale=0.5, size=(1, 4, gate_size)),
    )
    observations = rng.normal(size=(200, 3))
    actions = compute_onnx_actions(serialize_network(weights, {"usage": ""}), observations)
    assert_allclose(actions, weights.compute_actions(observations[None])[0], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "relative_path",
    ["format-1/pendulum", "format-2/own/gains", "format-2/own/gymnasium", "format-2/own/network"],
)
def test_onnxruntime_gives_the_actions_of_the_controller(relative_path):
    run_path = SAVED_DIRECTORY / relative_path
    assert run_bpe("export", run_path, "--to", "policy.onnx").strip() == "policy.onnx"
    controller = bpe_ros.load_controller(run_path)
    observations = np.random.default_rng(0).normal(size=(50, len(controller.weights.center)))
    actions = compute_onnx_actions("policy.onnx", observations)
    assert_allclose(actions, controller(observations), atol=1e-4)
    with pytest.raises(BpeError, match=r"export it as \.onnx"):
        run_bpe("export", run_path, "--to", "policy.csv")


@pytest.mark.slow
def test_exported_swing_up_includes_its_stabilizer():
    run_path = SAVED_DIRECTORY / "format-2/more/swing_up"
    export_controller(run_path, Path("policy.onnx"))
    episode = load_preview(run_path).episodes[-1].trajectory
    cart_position, pole_angle = episode.position.T
    assert np.cos(pole_angle[-1]) < -0.99  # the pole ends upright, where the stabilizer is active
    observations = np.column_stack(
        [cart_position, np.sin(pole_angle), episode.velocity, np.cos(pole_angle)]
    )
    expected = bpe_ros.load_controller(run_path)(observations)
    assert_allclose(compute_onnx_actions("policy.onnx", observations), expected, atol=1e-3)


@pytest.mark.slow
def test_onnx_metadata_is_sufficient_to_run_the_policy():
    settings_file = write_task_files(policy="linear", interface="velocity", rate=40, max_speed=2)
    result = bpe_ros.learn(settings_file, backend="fast", episodes=40, duration=1)
    metadata = read_onnx_metadata(export_controller(result.run_dir, Path("policy.onnx")))
    assert metadata["rate_hz"] == "40"
    assert metadata["interface"] == "velocity"
    assert json.loads(metadata["outputs"]) == ["shoulder/velocity", "elbow/velocity"]
    elbow_limits = json.loads(metadata["limits"])["elbow"]
    assert elbow_limits["lower"] == -2
    assert elbow_limits["speed"] == 2

    inputs = {
        "sin(shoulder/position)": np.sin(0.3),
        "cos(shoulder/position)": np.cos(0.3),
        "elbow/position": 0.5,
        "shoulder/velocity": -1.0,
        "elbow/velocity": 2.0,
    }
    observation = [inputs[label] for label in json.loads(metadata["inputs"])]
    signals = {"joint/position": [0.3, 0.5], "joint/velocity": [-1, 2]}
    expected = result.controller.compute_command(signals)
    assert_allclose(compute_onnx_actions("policy.onnx", [observation])[0], expected, atol=1e-5)


@pytest.mark.slow
def test_onnx_metadata_labels_a_custom_observation():
    run_path = SAVED_DIRECTORY / "format-2/more/observe"
    run_bpe("export", run_path, "--to", "policy.onnx", "trust_code:=true")
    labels = json.loads(read_onnx_metadata("policy.onnx")["inputs"])
    assert labels == [f"observe(position, velocity)[{index}]" for index in range(3)]


@pytest.mark.slow
def test_motion_is_exported_as_joint_trajectory_and_as_table(motion_run):
    path = bpe_ros.load_controller(motion_run).trajectory()
    time = np.linspace(0, 2, 101)
    message = yaml.safe_load(export_controller(motion_run, Path("motion.yaml")).read_text())
    points = message["points"]
    durations = [point["time_from_start"] for point in points]
    spline = CubicHermiteSpline(
        [duration["sec"] + duration["nanosec"] / 1e9 for duration in durations],
        [point["positions"] for point in points],
        [point["velocities"] for point in points],
    )
    assert message["joint_names"] == ["shoulder", "elbow"]
    assert points[-1]["velocities"] == [0, 0]
    spline_delay = CONTROL_PERIOD_S
    assert_allclose(spline(spline_delay + time), path, atol=1e-3)
    assert_allclose(export_table(motion_run)[:, :3], np.column_stack([time, path]), atol=1e-9)
    with pytest.raises(BpeError, match=r"export it as \.yaml or \.csv"):
        export_controller(motion_run, Path("motion.onnx"))


@pytest.mark.slow
def test_exported_periodic_motion_is_limited():
    code = "def reward(episode):\n    return abs(episode.velocity).sum()"
    settings_file = write_task_files(code=code, policy="rhythm", goal=None, max_speed=0.5)
    table = export_table(bpe_ros.learn(settings_file, backend="fast", episodes=150).run_dir)
    peak_speed = abs(np.diff(table[:, 1:3], axis=0) / CONTROL_PERIOD_S).max()
    assert 0.2 < peak_speed <= 0.5


@pytest.mark.slow
def test_exported_periodic_motion_within_the_limits_has_the_commands_of_the_controller():
    code = "def reward(episode):\n    return -abs(episode.position[:, 1] - 0.02 * episode.time)"
    settings_file = write_task_files(code=code, policy="rhythm", goal=None, backend="fast")
    result = bpe_ros.learn(settings_file, episodes=40)
    row_index = 70  # an arbitrary row in the middle of the episode
    time, *positions = export_table(result.run_dir)[row_index, :3]
    assert any(positions)
    assert_allclose(positions, result.controller.at(time), atol=1e-8)


@pytest.mark.slow
def test_function_policy_needs_trust_code_and_is_not_exported():
    policy_code = "def compute_torque(state, kp=2.0):\n    return kp * (0.5 - state.position)\n"
    code = f"{REWARD_CODE}\n{policy_code}"
    settings_file = write_task_files(
        code=code, policy="rewards:compute_torque", policy_parameters={"kp": [1, 4]}, duration=1
    )
    arguments = ["--no-ros", "backend:=fast", "episodes:=20", "run_dir:=run"]
    assert "bpe deploy run trust_code:=true" in run_bpe("learn", settings_file, *arguments)
    with pytest.raises(BpeError, match=r"policy_parameters\.yaml"):
        run_bpe("export", "run", "--to", "policy.onnx")


@pytest.mark.slow
def test_tuned_parameters_are_not_exported():
    with pytest.raises(BpeError, match=r"parameters\.yaml"):
        export_controller(SAVED_DIRECTORY / "format-2/own/tuned", Path("policy.onnx"))


@pytest.mark.slow
def test_existing_file_is_replaced_only_with_overwrite(motion_run):
    Path("task.yaml").write_text("seed: 1")
    for subcommand, option in {"export": "--to", "watch": "--gif", "report": "--output"}.items():
        with pytest.raises(BpeError, match=r"task\.yaml exists"):
            run_bpe(subcommand, motion_run, option, "task.yaml")
    assert Path("task.yaml").read_text() == "seed: 1"
    with pytest.raises(BpeError, match="part of the run"):
        export_controller(motion_run, motion_run / "config.yaml", overwrite=True)
    run_bpe("export", motion_run, "--to", "task.yaml", "--overwrite")
    assert "joint_names" in Path("task.yaml").read_text()
