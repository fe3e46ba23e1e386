"""The public `Controller`, and its file."""

import pickle
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.policies.base import BoundFeedback
from bpe_ros.policies.network import NetworkPolicy
from bpe_ros.signals.observation import CustomObservation, ObservationLayout, ObservationTerm
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.controller_file import load_controller, save_controller
from test.storage.helpers import create_linear_controller, update_array_file
from test.support.saved_runs import SAVED_DIRECTORY, copy_saved_directory, load_expected_values

SAVED_RUNS_DIRECTORY = SAVED_DIRECTORY / "format-2/more"
EXPECTED_BY_RUN = load_expected_values(SAVED_RUNS_DIRECTORY)
SLOW_RUN_NAMES = ("fitted", "dropped", "swing_up")  # task creation computes their dynamics
LAYOUT = ObservationLayout(
    (ObservationTerm("joint/position", 1), ObservationTerm("imu/gravity", 2))
)
SIGNALS = {"joint/position": [9, 0.1], "imu/gravity": [0, 0, 0.2]}
EXPECTED_COMMAND = [np.tanh(0.3)]  # `LAYOUT` selects 0.1 and 0.2 from `SIGNALS`


class BoundCallCounter(BoundFeedback):
    """Returns the time and the number of calls since the last reset as its command."""

    def reset(self):
        self.call_count = 0

    def compute_commands(self, time, signals):
        self.call_count += 1
        return np.array([[time, self.call_count]])


@dataclass(frozen=True)
class CallCounterPolicy(NetworkPolicy):
    def bind_parameters(self, parameters):
        return BoundCallCounter()


def compute_commands_for_states(controller, expected_values):
    return [
        controller.compute_command({"joint/position": position, "joint/velocity": velocity})
        for position, velocity in zip(
            expected_values["position"], expected_values["velocity"], strict=True
        )
    ]


@pytest.mark.parametrize(
    "name",
    ["rhythm", "observe", *[pytest.param(name, marks=pytest.mark.slow) for name in SLOW_RUN_NAMES]],
)
def test_compute_command_reproduces_released_commands(name):
    controller = load_controller(SAVED_RUNS_DIRECTORY / name, trust_code=name == "observe")
    assert controller.policy.stored_kind == EXPECTED_BY_RUN[name]["policy_kind"]
    for _ in range(2):  # before and after a reset
        computed_commands = compute_commands_for_states(controller, EXPECTED_BY_RUN[name])
        np.testing.assert_allclose(computed_commands, EXPECTED_BY_RUN[name]["command"], rtol=1e-9)
        controller.reset()


@pytest.mark.parametrize("format_name", ["format-1", "format-2"])
def test_pendulum_layout_is_derived_from_the_settings(format_name):
    controller = load_controller(SAVED_DIRECTORY / format_name / "pendulum")
    command = controller.compute_command({"joint/position": 0.05, "joint/velocity": [-0.3]})
    np.testing.assert_array_equal(command, controller([np.cos(0.05), np.sin(0.05), -0.3]))


def test_episode_candidate_finds_its_run():
    controller = load_controller(SAVED_DIRECTORY / "format-2/own/robot/episodes/0002.npz")
    command = controller.compute_command({"joint/position": [1.4, 0], "joint/velocity": [0, 1]})
    observation = [np.sin(1.4), 0, 0, 1, np.cos(1.4)]  # the shoulder is a continuous joint
    np.testing.assert_array_equal(command, controller(observation))


def test_gymnasium_controller_takes_the_signal_observation():
    controller = load_controller(SAVED_DIRECTORY / "format-2/own/gymnasium")
    command = controller.compute_command({"observation": [1, 0, 0.5]})
    np.testing.assert_array_equal(command, controller([1, 0, 0.5]))
    for signals in ({"observation": [1]}, {"joint/position": [0]}):
        with pytest.raises(BpeError, match="observation"):
            controller.compute_command(signals)


def test_custom_observation_needs_trust_code():
    run_path = copy_saved_directory("format-2/more/observe")
    code_path = run_path / "code/reach_task.py"
    code_path.write_text(f"open('executed', 'w').close()\n{code_path.read_text()}")
    expected_values = EXPECTED_BY_RUN["observe"]
    controller = load_controller(run_path)
    np.testing.assert_allclose(
        controller(expected_values["observation"]), expected_values["command"], rtol=1e-9
    )
    with pytest.raises(BpeError, match=r"reach_task.py.*trust_code=True"):
        compute_commands_for_states(controller, expected_values)
    with pytest.raises(BpeError, match="trust_code"):
        load_controller(run_path, trust_code="false")
    assert not Path("executed").exists()
    load_controller(run_path, trust_code=True).reset()
    assert Path("executed").exists()


def test_older_file_outside_its_run_requires_the_run_directory():
    controller = load_controller(shutil.copy(SAVED_RUNS_DIRECTORY / "swing_up/controller.npz", "."))
    with pytest.raises(BpeError, match="run directory"):
        controller.reset()


def test_current_file_is_self_contained():
    save_controller(create_linear_controller(LAYOUT), Path("copy.npz"))
    controller = load_controller("copy.npz")
    assert controller.control_period == 0.02
    assert controller.compute_command(SIGNALS) == pytest.approx(EXPECTED_COMMAND)
    unpickled_controller = pickle.loads(pickle.dumps(controller))
    assert unpickled_controller.compute_command(SIGNALS) == pytest.approx(EXPECTED_COMMAND)


@pytest.mark.parametrize(
    ("signals", "expected_text"),
    [
        ({"joint/position": [0, 0]}, "no signal imu/gravity"),
        (SIGNALS | {"joint/position": [0]}, r"joint/position.*\(1,\).*shoulder, elbow"),
        (SIGNALS | {"joint/velocity": [[0, 0]]}, r"joint/velocity.*\(1, 2\)"),
        (SIGNALS | {"imu/gravity": [0, 1]}, "imu/gravity.*at least 3"),
        (SIGNALS | {"imu/gravity": np.zeros((3, 3))}, "imu/gravity.*one dimension"),
        (SIGNALS | {"joint/position": [0, np.nan]}, "joint/position is not finite"),
        (SIGNALS | {"joint/position": ["a", "b"]}, "joint/position must be numbers"),
        (SIGNALS | {0: [1]}, "must be a string"),
        ([0, 0], "mapping"),
    ],
)
def test_invalid_signals_are_named(signals, expected_text):
    with pytest.raises(BpeError, match=expected_text):
        create_linear_controller(LAYOUT).compute_command(signals)


def test_non_finite_command_is_rejected():
    controller = create_linear_controller(CustomObservation(lambda position, _: position * np.nan))
    with pytest.raises(BpeError, match="command is not finite"):
        controller.compute_command({"joint/position": [0, 0], "joint/velocity": [0, 0]})


def test_time_counts_valid_calls_and_reset_clears_the_memory():
    policy = CallCounterPolicy(
        hidden_count=0, center=(0.0,), scale=(1.0,), lower=(-1.0,), upper=(1.0,)
    )
    controller = Controller(Solution(policy, np.zeros((1, 2))), ["joint"], control_period=0.25)
    assert controller.compute_command({}).tolist() == [0, 1]
    with pytest.raises(BpeError):
        controller.compute_command({"joint/position": [np.inf]})
    assert controller.compute_command({}).tolist() == [0.25, 2]
    controller.reset()
    assert controller.compute_command({}).tolist() == [0, 1]


def test_call_validates_the_observation():
    controller = load_controller(SAVED_DIRECTORY / "format-2/pendulum")
    assert controller([1, 0, 0]).shape == (1,)
    assert controller(np.zeros((4, 5, 3))).shape == (4, 5, 1)
    np.testing.assert_array_equal(controller.at(1.0, [1, 0, 0]), controller([1, 0, 0]))
    for observation in ([1, 0], [1, 0, np.nan]):
        with pytest.raises(BpeError, match="observation"):
            controller(observation)


def test_periodic_gait_command_is_a_function_of_time():
    controller = load_controller(SAVED_RUNS_DIRECTORY / "rhythm")
    np.testing.assert_allclose(
        controller.at(0.04), EXPECTED_BY_RUN["rhythm"]["command"][2], rtol=1e-9
    )
    np.testing.assert_allclose(controller.trajectory()[:3], EXPECTED_BY_RUN["rhythm"]["command"])


@pytest.mark.parametrize(
    ("relative_path", "use_controller", "expected_text"),
    [
        ("pendulum", lambda controller: controller.trajectory(), "feedback"),
        ("pendulum", lambda controller: controller.at(0), "observation"),
        ("arm", lambda controller: controller([0]), r"trajectory\(\)"),
        ("arm", lambda controller: controller.compute_command({}), r"trajectory\(\)"),
        ("own/tuned", lambda controller: controller.reset(), "parameters.yaml"),
    ],
)
def test_inapplicable_method_names_the_alternative(relative_path, use_controller, expected_text):
    with pytest.raises(BpeError, match=expected_text):
        use_controller(load_controller(SAVED_DIRECTORY / "format-2" / relative_path))


def test_joints_must_be_equal_or_disjoint():
    controller = create_linear_controller()
    controller.validate_joints(["shoulder", "elbow"], "the run")
    controller.validate_joints(["hip", "knee"], "the run")
    with pytest.raises(BpeError, match="elbow, shoulder"):
        controller.validate_joints(["elbow", "shoulder"], "the run")


@pytest.mark.parametrize(
    "changes",
    [
        {"policy": '{"kind": "system", "command": "true"}'},
        {"members": np.array([print], dtype=object)},
        {"members": np.zeros((1, 4))},
        {"control_period": -1.0},
    ],
)
def test_invalid_file_is_rejected(changes):
    path = Path("controller.npz")
    save_controller(create_linear_controller(), path)
    update_array_file(path, **changes)
    with pytest.raises(BpeError, match=r"controller\.npz"):
        load_controller(path)


@pytest.mark.parametrize("path", [None, "missing", "."])
def test_invalid_path_is_rejected(path):
    with pytest.raises(BpeError):
        load_controller(path)


@pytest.mark.slow
def test_loading_and_calling_import_no_slow_module():
    save_controller(create_linear_controller(LAYOUT), Path("current.npz"))
    program = f"""
import sys
from bpe_ros.storage.controller_file import load_controller
load_controller("current.npz").compute_command({SIGNALS})
load_controller("{SAVED_RUNS_DIRECTORY}/swing_up")([0] * 5)
load_controller("{SAVED_RUNS_DIRECTORY}/confirmed").trajectory()
print(*{{"numba", "pybullet", "rclpy", "scipy", "matplotlib"}} & sys.modules.keys())
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert not process.stdout.split()
