"""The learner and the runner as separate processes, on a simulated task."""

import os
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, Float64MultiArray, String
from std_srvs.srv import Trigger

import bpe_ros
from bpe_ros.app.library import build_library
from bpe_ros.core.errors import BpeError
from bpe_ros.core.process import EXIT_INTERRUPTED
from bpe_ros.ros.common.qos import LATCHED_QOS
from bpe_ros.ros.serialization.batch import Batch, encode_batch
from bpe_ros.ros.serialization.result import decode_result
from bpe_ros.ros.serialization.solution import decode_solution
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.tasks import create_task
from test.support.robot_harness import find_node_process
from test.support.robots import REPOSITORY_ROOT

# docs/run-format.md defines these metrics.
METRIC_NAMES = ["return_mean", "return_best", "controller_return", "entropy", "ess", "kl", "beta"]

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ros_domain")]


def assert_equal_to_run_without_ros(run_directory):
    reference_directory = bpe_ros.learn(Path(run_directory, "config.yaml")).run_dir
    for name in ("metrics.csv", "controller.npz"):
        assert Path(run_directory, name).read_bytes() == (reference_directory / name).read_bytes()


def install_mock_viewers(monkeypatch):
    """Replace the viewers, which need a display, with scripts that print arguments and exit 3."""
    for name in ("rqt_plot", "rviz2", "robot_state_publisher"):
        for path in (f"share/ament_index/resource_index/packages/{name}", f"lib/{name}/{name}"):
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(f'#!/bin/sh\necho "{name} $*"\nexit 3\n')
            Path(path).chmod(0o755)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(Path.cwd()), prepend=":")


def test_concurrent_runs_each_equal_a_run_without_ros(start_bpe):
    """One run trains a neural network. The other uses Bayesian weights in a library's subspace.

    The run directories have names that YAML would misread without quoting.
    """
    library_settings = {"task": "arm", "backend": "fast", "joints": 3, "tasks": 6}
    build_library(
        load_settings(overrides=library_settings | {"episodes": 900, "run_dir": "library"})
    )
    arm_config = REPOSITORY_ROOT / "config/arm_bayes_gmds.yaml"
    arm_arguments = ["library:=library", "joints:=3", "via_point:=[0.54,0.44]", "episodes:=200"]
    processes = {
        "first é: #1": start_bpe("learn", "run_dir:=first é: #1", "seed:=1", "episodes:=300"),
        "007": start_bpe("learn", arm_config, "run_dir:=007", *arm_arguments),
    }
    for run_directory, process in processes.items():
        assert "in simulation" in process.wait_for_exit()
        assert_equal_to_run_without_ros(run_directory)
    metrics = RunDirectory("007").load_metrics()
    assert metrics["controller_return"][-1] > metrics["return_mean"][0]
    assert np.isfinite(metrics["beta"]).all()


def test_topics_services_viewers_and_interrupt(start_bpe, probe, monkeypatch):
    install_mock_viewers(monkeypatch)
    arguments = ["rqt:=true", "rviz:=true", "namespace:=lab", "episodes:=10000000"]
    process = start_bpe("learn", "run_dir:=run", *arguments)
    metrics = [probe.record_topic(Float64, f"/lab/metrics/{name}") for name in METRIC_NAMES]
    episode_counts = probe.record_topic(Float64, "/lab/metrics/episodes")
    diagnostics = probe.record_topic(DiagnosticArray, "/diagnostics")
    states = probe.record_topic(JointState, "/lab/joint_states")
    probe.spin_until(lambda: all(metrics) and episode_counts and diagnostics and states)

    assert probe.call_service(Trigger, "/lab/pause").success
    controllers = probe.record_topic(Float64MultiArray, "/lab/controller", LATCHED_QOS)
    descriptions = probe.record_topic(String, "/lab/robot_description", LATCHED_QOS)
    states.clear()
    probe.spin_until(lambda: controllers and descriptions and len(states) > 30)
    assert probe.call_service(Trigger, "/lab/save").success
    paused_episode_count = episode_counts[-1].data
    assert RunDirectory("run").load_metrics()["episodes"][-1] == paused_episode_count
    policy = bpe_ros.load_controller("run").policy
    assert decode_solution(controllers[0], [policy], ["hinge"]).members.any()
    assert states[0].name == ["hinge"]
    assert 'name="hinge"' in descriptions[0].data
    topics = [name for name, _ in probe.get_topic_names_and_types()]
    global_topics = {name for name in topics if not name.startswith("/lab/")}
    assert global_topics == {"/diagnostics", "/parameter_events", "/rosout"}
    response = probe.call_service(GetParameters, "/lab/runner/get_parameters", names=["hidden"])
    assert response.values[0].integer_value == 40  # the default of the setting `hidden`

    process.wait_for_output("rqt_plot /lab/metrics/return_mean/data")
    process.wait_for_output("view.rviz --ros-args -r __ns:=/lab -r /tf:=tf")
    process.wait_for_output("rviz2 died with code 3")

    assert probe.call_service(Trigger, "/lab/resume").success
    probe.spin_until(lambda: episode_counts[-1].data > paused_episode_count)
    nodes = psutil.Process(process.pid).children()
    for _ in range(2):  # a user may press Ctrl-C twice
        os.killpg(process.pid, signal.SIGINT)
        time.sleep(0.05)
    assert "resume:=true run_dir:=run" in process.wait_for_exit(EXIT_INTERRUPTED)
    assert len(nodes) == 3  # the learner, the runner and the viewer
    assert not any(node.is_running() for node in nodes)
    assert Path("run/report.html").exists()


def test_killed_runner_rejoins_and_killed_learner_resumes(start_bpe):
    process = start_bpe("learn", "run_dir:=run", "episodes:=2000")
    process.wait_for_output("of 2,000 episodes")
    find_node_process(process, "runner").kill()
    process.wait_for_output("restarting it")
    metrics_path = RunDirectory("run").metrics_path
    saved_size = metrics_path.stat().st_size
    process.wait_until(lambda: metrics_path.stat().st_size > saved_size)
    find_node_process(process, "learner").kill()
    assert "the learner died (Killed)" in process.wait_for_exit(1)
    start_bpe("learn", "run_dir:=run", "resume:=true").wait_for_exit()
    assert_equal_to_run_without_ros("run")


def test_runner_may_start_last_and_rejects_invalid_batches_and_other_tasks(start_node, probe):
    learner = start_node("learner", episodes=300, run_dir="run", mass=2, length="1e0")
    learner.wait_for_output("waiting for the runner")
    runner = start_node("runner", mass=2.0)
    learner.wait_for_exit()
    assert_equal_to_run_without_ros("run")

    batch_publisher = probe.create_publisher(Float64MultiArray, "/bpe/candidates", LATCHED_QOS)
    batch_publisher.publish(Float64MultiArray(data=[1.0, 2.0]))
    runner.wait_for_output("dropped a batch")

    def request_result(batch):
        batch_publisher.publish(encode_batch(batch))
        response = probe.call_service(GetParameters, "/bpe/returns", names=[batch.batch_id])
        return decode_result(response.values, batch.returns_shape)

    settings = Settings(mass=2)
    task = create_task(settings)
    conditions = task.sample_conditions(np.random.default_rng(0), 2)
    candidates = np.zeros((1, 1, 3))  # fewer parameters than the policy has
    for task_hash, expected_message in {
        settings.compute_task_hash(): "3 parameters",
        Settings().compute_task_hash(): "another task",
    }.items():
        batch = Batch(task_hash, task.create_policy(), candidates, conditions)
        with pytest.raises(BpeError, match=expected_message):
            runner.wait_until(lambda batch=batch: request_result(batch))
    runner.send_signal(signal.SIGINT)
    runner.wait_for_exit()


def test_missing_runner_ends_the_run_after_timeout(start_node):
    assert "/bpe/returns" in start_node("learner", patience=1).wait_for_exit(1)


def test_misspelled_parameter_is_an_error(start_node):
    assert "did you mean seed" in start_node("runner", sead=1).wait_for_exit(1)


@pytest.mark.parametrize("arguments", [[], ["--no-ros", "workers:=2"]], ids=["nodes", "workers"])
def test_interrupt_during_startup_prints_no_traceback(arguments, start_bpe):
    for delay_s in (0, 0.1, 0.4, 0.9):
        process = start_bpe("learn", *arguments)
        # The import of pydantic shows that the interpreter has started to run `bpe`.
        memory_map = Path(f"/proc/{process.pid}/maps")
        process.wait_until(lambda path=memory_map: "pydantic_core" in path.read_text())
        time.sleep(delay_s)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) in (EXIT_INTERRUPTED, -signal.SIGINT)
        assert "Traceback" not in process.output
