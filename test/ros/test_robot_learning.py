"""Recording, learning and resuming in a run on a robot."""

import signal
from pathlib import Path

import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped

import bpe_ros
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.process import EXIT_INTERRUPTED
from bpe_ros.storage.episode_log import read_episode_entries
from bpe_ros.storage.run_directory import RunDirectory
from test.support.robot_harness import (
    PRIVATE_NAMESPACE,
    SIMULATED_ROBOT_ARGUMENTS,
    RobotHarness,
    find_node_process,
    read_csv_rows,
    read_episode_rows,
    read_returns,
)
from test.support.robots import (
    COLLISION_URDF,
    EXAMPLES_DIRECTORY,
    LONG_TIMEOUTS,
    REWARD_CODE,
    count_reward_calls,
    write_task_files,
)
from test.support.saved_runs import FORMAT_DIRECTORIES, copy_saved_directory
from test.support.scenes import BALL

NAMED_TERMS_CODE = """\
def reward(episode):
    return {"error": -abs(episode.position - episode.goal).sum(axis=1), "<offset>": -1.5}
"""
UNREACHABLE_SUCCESS_CODE = f"""{REWARD_CODE}
def is_elbow_folded(episode):
    return episode.position[-1, 1] > 1.9
"""
BALL_HEIGHT_CODE = "def reward(episode):\n    return episode.point('ball')[-1, 2]"
GRAVITY_M_PER_S2 = 9.81
LEARN_ARGUMENTS = ["backend:=robot", "run_dir:=run", *SIMULATED_ROBOT_ARGUMENTS]

pytestmark = pytest.mark.slow


def test_each_episode_reaches_learner_and_report(probe, start_node):
    """The nodes are started manually, and only the learner knows the run directory."""
    task_settings = {"duration": 1, "backend": "robot", "homing_speed": 1.5}
    task_file = write_task_files(code=NAMED_TERMS_CODE, **task_settings, **LONG_TIMEOUTS)
    robot = RobotHarness(probe)
    start_node("sim_robot", config=task_file)
    start_node("runner", config=task_file)
    start_node("guard", config=task_file, armed=True)
    robot.process = start_node("learner", config=task_file, run_dir="run", episodes=4)
    robot.wait_until(Path("run/episodes/0002.npz").exists)  # written as the episode starts
    probe.spin_for(0.2)
    robot.call_service("stop")
    robot.wait_until(lambda: len(read_episode_rows()) == 2)
    robot.arm()
    output = robot.wait_for_exit()

    scored_episode, stopped_episode, *_ = read_episode_rows()
    assert f"After {len(read_episode_rows())} episodes" in output
    assert stopped_episode["return"] == ""
    assert stopped_episode["fault_code"] == FaultCode.STOP_REQUESTED
    rows = read_csv_rows("run/episodes/0001.csv")
    full_row_count = 51  # the initial state, and 1 s at 50 Hz
    assert len(rows) == full_row_count
    assert 2 < len(read_csv_rows("run/episodes/0002.csv")) < full_row_count
    shoulder_goal, elbow_goal = 0.5, 0.8  # the default goal of `write_task_files`
    errors = [
        abs(float(row["shoulder/position"]) - shoulder_goal)
        + abs(float(row["elbow/position"]) - elbow_goal)
        for row in rows[1:]
    ]
    offset_term = -1.5  # as in `NAMED_TERMS_CODE`
    assert float(scored_episode["return"]) == pytest.approx(-sum(errors) + offset_term)
    candidate = bpe_ros.load_controller("run/episodes/0001.npz")
    sample_row = rows[9]  # an arbitrary step
    observation = [
        float(sample_row[f"{joint}/{quantity}"])
        for quantity in ("position", "velocity")
        for joint in candidate.joints
    ]
    _, elbow_command = candidate(observation)
    assert elbow_command == pytest.approx(float(sample_row["elbow/command"]))
    report = Path("run/report.html").read_text()
    assert "Recorded on the robot" in report
    assert "&lt;offset&gt;" in report
    assert "simulation" not in report


def test_resume_after_kill_counts_no_episode_twice_and_success_decides_exit_code(probe, start_bpe):
    task_file = write_task_files(
        code=UNREACHABLE_SUCCESS_CODE,
        task="rewards:compute_and_log_reward",
        success="rewards:is_elbow_folded",
        duration=0.2,
        sim_pace=3,
        model_based=False,
    )
    robot = RobotHarness(probe)
    robot.process = start_bpe("learn", task_file, "episodes:=12", *LEARN_ARGUMENTS)
    robot.wait_until(lambda: len(read_episode_rows()) >= 2)
    find_node_process(robot.process, "runner").kill()
    robot.wait_until(lambda: robot.status.stop_count == 1)  # the new runner must be armed
    robot.wait_for_output("/bpe/arm")
    robot.arm()
    robot.wait_until(lambda: len(read_episode_rows()) >= 5)
    find_node_process(robot.process, "learner").kill()
    robot.wait_for_exit(1)
    earlier_episodes = read_episode_rows()

    robot.process = start_bpe("learn", "resume:=true", "run_dir:=run", "armed:=true")
    assert "is_elbow_folded" in robot.wait_for_exit(1)
    run = RunDirectory("run")
    episodes = read_episode_rows()
    assert episodes[: len(earlier_episodes)] == earlier_episodes
    assert len(episodes) == run.load_metrics()["episodes"][-1]
    scored_keys = [row["key"] for row in episodes if row["return"]]
    kill_count = 2  # each kill may interrupt one episode
    assert len(set(scored_keys)) == len(scored_keys) >= len(episodes) - kill_count
    completed_count = sum(row["return"] not in ("", "-inf") for row in episodes)
    assert completed_count <= count_reward_calls() <= completed_count + kill_count
    outcome = run.load_outcome()
    assert outcome.check_controller().code is FaultCode.SUCCESS_RATE_TOO_LOW
    assert 0 < outcome.success_rate.episode_count <= len(episodes)


@pytest.mark.parametrize("format_name", [path.name for path in FORMAT_DIRECTORIES])
def test_saved_robot_run_resumes_from_its_episode_log(format_name, start_bpe, ros_domain):
    run_path = copy_saved_directory(f"{format_name}/own") / "robot"
    saved_entries = read_episode_entries(run_path)
    arguments = ["armed:=true", "episodes:=11", "trust_code:=true"]
    start_bpe("learn", "resume:=true", f"run_dir:={run_path}", *arguments).wait_for_exit()
    entries = read_episode_entries(run_path)
    assert entries[: len(saved_entries)] == saved_entries
    assert len(entries) > len(saved_entries) >= 4


def test_ball_is_released_and_recorded_unless_runner_dies_first(probe, start_bpe):
    ball = BALL | {"link": "hand", "at": [0.1, 0, 0], "release": 2.0}
    task_settings = {"objects": {"ball": ball}, "policy": "dmp", "duration": 2.5}
    task_file = write_task_files(COLLISION_URDF, BALL_HEIGHT_CODE, **task_settings)
    robot = RobotHarness(probe)
    releases = probe.record_topic(Time, f"{PRIVATE_NAMESPACE}/ball/release")
    poses = probe.record_topic(PoseStamped, f"{PRIVATE_NAMESPACE}/ball/pose")
    arguments = ["model_based:=false", "release_lead_time:=2", *LEARN_ARGUMENTS]
    robot.process = start_bpe("learn", task_file, *arguments)
    robot.wait_until(read_returns)
    fall_time_s = task_settings["duration"] - ball["release"]
    assert read_returns()[0] == pytest.approx(-GRAVITY_M_PER_S2 / 2 * fall_time_s**2, rel=0.05)
    initial_row = read_csv_rows("run/episodes/0001.csv")[0]
    expected_x_m = 0.9  # two links of 0.4 m, and the ball's offset from the hand
    assert float(initial_row["ball/x"]) == pytest.approx(expected_x_m, abs=0.01)

    releases.clear()
    robot.wait_until(lambda: releases)
    find_node_process(robot.process, "runner").kill()
    robot.wait_until(lambda: poses[-1].header.stamp.sec > releases[0].sec + 1)
    assert poses[-1].pose.position.z == pytest.approx(0, abs=0.01)  # the ball is still held


def test_cart_pole_adapts_to_heavier_robot(start_bpe, ros_domain):
    task_file = EXAMPLES_DIRECTORY / "cartpole/cartpole.yaml"
    bpe_ros.learn(task_file, run_dir="simulated", episodes=100)
    imperfections = ["sim_mass:=1.4", "sim_delay:=0.03", "sim_friction:=0.03"]
    arguments = ["init_from:=simulated", "episodes:=5", *imperfections, *LEARN_ARGUMENTS]
    process = start_bpe("learn", task_file, *arguments)
    # A hanging pole has a return of -38. Which episode balances first depends on the timing.
    min_balanced_return = -16
    process.wait_until(
        lambda: any(value > min_balanced_return for value in read_returns()[1:]), timeout=500
    )
    process.send_signal(signal.SIGINT)
    assert "predicted" in process.wait_for_exit(EXIT_INTERRUPTED)
    assert "held-out" in start_bpe("fit", task_file, "recordings:=run").wait_for_exit()
