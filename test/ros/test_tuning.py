"""Tuning the parameters of running nodes."""

import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from rcl_interfaces.srv import GetParameters
from std_msgs.msg import Float64

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.process import EXIT_INTERRUPTED
from bpe_ros.ros.stack import create_learning_stack
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.tuning.task import DEFAULT_TRIAL_BUDGET
from bpe_ros.tuning.values import read_parameter_file
from test.ros.mock_tuned_nodes import (
    BOARD_VALUES,
    PLANT_REFUSAL_REASON,
    PLANT_VALUES,
    MicroRosNode,
    PlantNode,
)
from test.support.robot_harness import (
    NodeHarness,
    find_node_process,
    read_episode_rows,
    read_returns,
)
from test.support.robots import EXAMPLES_DIRECTORY, LONG_TIMEOUTS, write_task_files

TUNE_ARGUMENT = "tune:={/plant: {p: [1, 1000], count: , 'weights[1]': [0, 5]}}"
ARMED_SERVICE_ARGUMENTS = ["trial_service:=/trial", "armed:=true"]
# The first execution prints the score -1. Every later execution blocks.
BLOCKING_TRIAL_CODE = """\
import os, time
if os.path.exists("has_run"):
    time.sleep(99)
open("has_run", "w")
print("other output")
print(-1)
"""

pytestmark = pytest.mark.slow


class TuningHarness(NodeHarness):
    """Tunes a `PlantNode`."""

    def __init__(self, probe, start_bpe):
        super().__init__(probe, "keeper")
        self.plant = PlantNode(probe)
        self._start_bpe = start_bpe

    def start_run(self, *arguments, tune=TUNE_ARGUMENT):
        self.process = self._start_bpe("learn", tune, "run_dir:=run", *arguments)

    def wait_for_trial_values(self):
        self.wait_until(lambda: not self.plant.has_original_values)

    def finish_run(self, expected_code=0, **manual_changes):
        """Wait for the exit, after which the plant must have its original values."""
        output = self.wait_for_exit(expected_code)
        assert self.plant.parameter_values == PLANT_VALUES | manual_changes, output
        return output


@pytest.fixture
def tuning(probe, start_bpe):
    return TuningHarness(probe, start_bpe)


def read_tuned_values(node_name="/plant"):
    return read_parameter_file(Path("run"))[node_name]


def test_example_is_checked_tuned_and_deployed(start_process, start_bpe, probe):
    def get_gain():
        response = probe.call_service(GetParameters, "/servo/get_parameters", names=["gains.p"])
        return response.values[0].double_value

    settings_path = EXAMPLES_DIRECTORY / "tune/servo.yaml"
    start_process(sys.executable, EXAMPLES_DIRECTORY / "tune/servo.py")
    assert "on a log scale" in start_bpe("check", settings_path).wait_for_exit()
    start_bpe("learn", settings_path, "armed:=true", "run_dir:=run").wait_for_exit()
    outcome = RunDirectory("run").load_outcome()
    # The returns are negative costs, so the cost must have halved.
    assert outcome.final_return.mean > outcome.initial_return.mean / 2
    assert len(read_episode_rows()) == DEFAULT_TRIAL_BUDGET
    assert "gains.p" in Path("run/report.html").read_text()
    original_gain = 10  # as declared in servo.py
    assert get_gain() == original_gain
    start_bpe("deploy", "run").wait_for_exit()
    assert get_gain() == read_tuned_values("/servo")["gains.p"] != original_gain


def test_trials_start_when_armed_with_original_values_and_refused_ones_fail(tuning):
    plant = tuning.plant
    plant.is_acceptable = lambda values: values["p"] < 20
    tuning.start_run("trial_service:=/trial", "episodes:=20")
    tuning.wait_for_output("ros2 service call /bpe/arm")
    assert not plant.requests
    tuning.arm()
    tuning.finish_run()

    initial_request, *later_requests = plant.requests
    assert (initial_request["p"], initial_request["count"]) == (10, 4)
    assert list(initial_request["weights"]) == [1, 2, 3]
    assert {request["count"] for request in later_requests} <= {2, 4, 6, 8}
    untuned_weights = {(request["weights"][0], request["weights"][2]) for request in later_requests}
    assert untuned_weights == {(1, 3)}
    failed_trials = [row for row in read_episode_rows() if row["return"] == "-inf"]
    refused_requests = [request for request in plant.requests if request["p"] >= 20]
    assert len(read_episode_rows()) == 20
    assert len(failed_trials) == len(refused_requests) > 0
    assert {row["fault_code"] for row in failed_trials} == {FaultCode.PARAMETER_REFUSED}
    assert 10 < read_tuned_values()["p"] < 20
    assert isinstance(read_tuned_values()["count"], int)


def test_original_values_are_restored_after_any_interruption(tuning):
    def interrupt_trial(fault_code, trigger_fault):
        tuning.wait_for_trial_values()
        tuning.expect_stop(fault_code, trigger_fault)
        tuning.wait_until(lambda: tuning.plant.has_original_values)
        tuning.probe.spin_for(0.5)
        assert tuning.plant.has_original_values
        tuning.arm()

    Path("trial.py").write_text(BLOCKING_TRIAL_CODE)
    tuning.start_run(f"trial_command:={sys.executable} trial.py", "armed:=true")
    interrupt_trial(FaultCode.STOP_REQUESTED, lambda: tuning.call_service("stop"))
    assert [row["return"] for row in read_episode_rows()] == ["-1.0", "-inf"]
    interrupt_trial(FaultCode.HEARTBEAT_TIMEOUT, find_node_process(tuning.process, "runner").kill)
    tuning.wait_for_trial_values()
    tuning.process.send_signal(signal.SIGINT)
    tuning.finish_run(EXIT_INTERRUPTED)

    # The runner restores the values if the keeper dies, including a change by the user.
    tuning.plant.set_parameter("p", 12.5)
    tuning.start_run("resume:=true", "armed:=true")
    tuning.wait_until(lambda: tuning.plant.parameter_values["weights"] != PLANT_VALUES["weights"])
    find_node_process(tuning.process, "keeper").kill()
    output = tuning.finish_run(1, p=12.5)
    assert "the keeper died" in output
    assert "/plant p = 12.5" in output


def kill_run_during_trial(tuning):
    """Start a run, and kill all of its processes while a trial's values are set."""
    plant = tuning.plant

    def compute_score():
        if not plant.has_original_values:
            tuning.process.kill_tree()
        return 0.0

    plant.compute_score = compute_score
    tuning.start_run("episodes:=5", *ARMED_SERVICE_ARGUMENTS)
    tuning.wait_until(lambda: tuning.process.poll() is not None)
    assert plant.parameter_values["p"] != PLANT_VALUES["p"]
    assert plant.parameter_values["weights"] != PLANT_VALUES["weights"]
    plant.compute_score = lambda: 0.0


def test_resume_after_hard_kill_restores_originals_and_keeps_manual_change(tuning):
    kill_run_during_trial(tuning)
    shutil.rmtree(os.environ["ROS_HOME"])  # as in a new container
    tuning.plant.set_parameter("p", 12.5)
    tuning.start_run("resume:=true", "armed:=true")
    tuning.finish_run(p=12.5)


def test_new_run_after_hard_kill_starts_from_originals_and_keeps_them_if_best(tuning):
    plant = tuning.plant
    kill_run_during_trial(tuning)
    shutil.rmtree("run")
    plant.compute_score = lambda: 0.0 if plant.has_original_values else None
    tuning.start_run("episodes:=6", *ARMED_SERVICE_ARGUMENTS, tune="tune:={/plant: {p: [1, 1000]}}")
    tuning.finish_run()
    assert read_tuned_values() == {"p": 10}
    assert {row["fault_code"] for row in read_episode_rows()} == {"", FaultCode.TRIAL_FAILED}


@pytest.mark.parametrize(
    ("is_acceptable", "expected_message"),
    [
        (lambda values: False, "the original values cannot be set: /plant refused p = 10.0"),
        (lambda values: values["p"] == 10, "all 4 trials that changed a value were refused"),
    ],
    ids=["refuses_all", "refuses_changes"],
)
def test_node_that_cannot_be_changed_is_an_error(tuning, is_acceptable, expected_message):
    tuning.plant.is_acceptable = is_acceptable
    tuning.start_run("episodes:=8", *ARMED_SERVICE_ARGUMENTS)
    output = tuning.finish_run(1)
    assert expected_message in output
    assert PLANT_REFUSAL_REASON in output


def test_topic_score_may_be_late_and_queued_scores_are_dropped(tuning, probe):
    score_publisher = probe.create_publisher(Float64, "/camera/score", 10)
    tuning.start_run("reward_topic:=/camera/score", "armed:=true")
    tuning.wait_until(lambda: tuning.plant.requests)
    tuning.call_service("pause")
    probe.spin_for(2)  # longer than `LEASE_TIMEOUT_S`
    score_publisher.publish(Float64(data=-3.0))
    tuning.wait_until(read_episode_rows)
    for _ in range(8):
        score_publisher.publish(Float64(data=99.0))
    probe.spin_for(0.2)
    tuning.call_service("resume")
    tuning.wait_for_trial_values()
    score_publisher.publish(Float64(data=-0.2))
    tuning.wait_until(lambda: len(read_episode_rows()) == 2)
    assert read_returns() == [-3.0, -0.2]


def test_user_types_scores_after_each_prompt(tuning, start_process):
    master_descriptor, terminal_descriptor = os.openpty()
    os.write(master_descriptor, b"7\n8\n9")  # input before the first prompt must be ignored
    arguments = ["learn", TUNE_ARGUMENT, "ask:=true", "armed:=true", "episodes:=5", "run_dir:=run"]
    redirection = f'exec "$@" < {os.ttyname(terminal_descriptor)}'
    tuning.process = start_process(
        "bash", "-c", redirection, "-", sys.executable, "-m", "bpe_ros", *arguments
    )
    # The extra line "4" is discarded, and the invalid "nice" and "1,000" repeat the prompt.
    for index, answer in enumerate(["3\n4", "nice", "1,000", "9,5", "fail", "1", "2"]):
        tuning.wait_until(lambda index=index: tuning.process.output.count("Score it") > index)
        os.write(master_descriptor, f"{answer}\n".encode())
    output = tuning.finish_run()
    os.close(master_descriptor)
    os.close(terminal_descriptor)
    assert "/plant p: 10.0" in output
    assert "'nice' is not a number" in output
    assert read_returns() == [3.0, 9.5, float("-inf"), 1.0, 2.0]


def test_robot_episode_is_the_trial_and_keeper_follows_guard(tuning):
    task_file = write_task_files(policy="dmp", duration=0.6, homing_speed=2, **LONG_TIMEOUTS)
    tuning.start_run(task_file, "sim_robot:=true", "sim_pace:=2", "episodes:=4")
    tuning.wait_for_output("ros2 service call /bpe/arm")
    assert not tuning.plant.requests
    tuning.arm()
    tuning.finish_run()
    assert len({request["p"] for request in tuning.plant.requests}) > 1
    expected_return = -19  # in every trial, since the plant's parameters do not affect the robot
    assert read_returns() == pytest.approx([expected_return] * 4, abs=1)


def test_micro_ros_node_is_tuned_restored_and_deployed_to(probe, start_bpe):
    board = MicroRosNode(probe)
    tune_argument = "tune:={/board: {lower: [0, 4], upper: [0, 8]}}"
    arguments = ["trial_service:=/board/trial", "armed:=true", "run_dir:=run"]
    probe.spin_until_exit(start_bpe("learn", tune_argument, *arguments))
    assert board.parameter_values == BOARD_VALUES
    assert any("Rejected by server" in row["cause"] for row in read_episode_rows())
    probe.spin_until_exit(start_bpe("deploy", "run"))
    assert board.parameter_values["lower"] > BOARD_VALUES["upper"]  # `upper` had to be set first


def test_parameter_that_cannot_be_tuned_is_refused_before_anything_is_set(probe):
    plant = PlantNode(probe)
    for bounds, expected_message in [
        ({"q": [0, 1]}, "/plant has no parameter q"),
        ({"locked": [0, 2]}, "read-only"),
        ({"p": None}, "no declared range"),
    ]:
        overrides = {"tune": {"/plant": bounds}, "ask": True, "run_dir": "run"}
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(create_learning_stack, load_settings(overrides=overrides))
            probe.spin_until(future.done)
        with pytest.raises(BpeError, match=expected_message):
            future.result()
    assert not plant.requests
    assert not Path("run").exists()
