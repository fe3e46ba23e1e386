"""Faults of sensors, processes and controllers, with sim_robot in the role of the hardware.

Starting the nodes takes seconds, so each test injects several faults into one run.
"""

import signal
from functools import partial
from pathlib import Path

import psutil
import pytest
from std_msgs.msg import Float64, Float64MultiArray
from std_srvs.srv import Trigger

from bpe_ros.core.faults import FaultCode
from bpe_ros.core.process import EXIT_INTERRUPTED
from test.support.robot_harness import (
    EFFORT_TOPIC,
    RobotHarness,
    find_node_process,
    read_episode_rows,
    read_returns,
)
from test.support.robots import LONG_TIMEOUTS, count_reward_calls, write_task_files
from test.support.state_relay import RAW_STATE_TOPIC, StateFault, StateRelay

ELBOW_INDEX = 1
LEARN_ARGUMENTS = ["backend:=robot", "model_based:=false", "run_dir:=run"]
COMMAND_DELIVERY_TIME_S = 0.3  # the time for an exited node's last command to reach the probe
# The injected fault, the expected fault code, and a substring of the expected message.
STATE_FAULT_CASES = [
    (StateFault.NO_STATES, FaultCode.STATE_STALE, "/joint_states"),
    (StateFault.NO_ELBOW, FaultCode.STATE_STALE, "elbow"),
    (StateFault.NAN_POSITION, FaultCode.STATE_NOT_FINITE, "position of elbow"),
    (StateFault.NAN_VELOCITY, FaultCode.STATE_NOT_FINITE, "velocity of shoulder"),
    (StateFault.SECOND_PUBLISHER, FaultCode.STATE_PUBLISHER_CONFLICT, "shoulder"),
    (StateFault.CLOCK_PAUSED, FaultCode.CLOCK_ERROR, "/clock"),
    (StateFault.CLOCK_JUMPS_BACK, FaultCode.CLOCK_ERROR, "/clock"),
]

pytestmark = pytest.mark.slow


def write_logging_task(**setting_overrides):
    return write_task_files(task="rewards:compute_and_log_reward", **setting_overrides)


def test_invalid_state_stops_robot_and_episode_is_repeated(probe, start_bpe, start_node):
    # With a reset service, there is no homing, so every command comes from the policy.
    task_file = write_logging_task(duration=3, reset_service="/reset", **LONG_TIMEOUTS)
    robot = RobotHarness(probe)
    relay = StateRelay(probe)
    start_node("sim_robot", config=task_file, joint_states_topic=RAW_STATE_TOPIC)
    robot.process = start_bpe("learn", task_file, "use_sim_time:=true", *LEARN_ARGUMENTS)
    robot.wait_for_output("ros2 service call /bpe/arm std_srvs/srv/Trigger")
    assert not robot.commands

    for state_fault, fault_code, expected_substring in STATE_FAULT_CASES:
        robot.arm()
        robot.wait_for_motion()
        message = robot.expect_zero_command_stop(fault_code, partial(relay.set_fault, state_fault))
        assert expected_substring in message
        if state_fault is StateFault.NO_STATES:
            assert not robot.call_service("arm").success
        relay.set_fault(None)
        robot.assert_no_motion()
    robot.arm()
    robot.wait_for_motion()
    robot.expect_zero_command_stop(FaultCode.STOP_REQUESTED, lambda: robot.call_service("stop"))
    robot.assert_no_motion()
    assert count_reward_calls() == 0
    robot.arm()
    robot.wait_until(read_returns)
    assert count_reward_calls() == 1
    assert len({row["key"] for row in read_episode_rows()}) == 1

    # ros2 launch sends Ctrl-C to every node, and a user may press it twice.
    robot.wait_for_motion()
    launcher = psutil.Process(robot.process.pid)
    nodes = [find_node_process(robot.process, name) for name in ("runner", "guard")]
    for process in [launcher, *nodes] * 2:
        process.send_signal(signal.SIGINT)
    robot.wait_for_exit(EXIT_INTERRUPTED)
    probe.spin_for(COMMAND_DELIVERY_TIME_S)
    assert robot.last_command == [0, 0]
    assert count_reward_calls() == 1


def test_suspended_or_killed_process_stops_robot(probe, start_bpe, start_node):
    task_file = write_logging_task(duration=8, reset_service="/reset", **LONG_TIMEOUTS)
    robot = RobotHarness(probe)
    start_node("sim_robot", config=task_file)
    robot.process = start_bpe("learn", task_file, "armed:=true", *LEARN_ARGUMENTS)

    robot.wait_for_motion()
    runner = find_node_process(robot.process, "runner")
    robot.expect_zero_command_stop(FaultCode.HEARTBEAT_TIMEOUT, runner.suspend)
    runner.resume()
    robot.assert_no_motion(1)

    robot.arm()
    robot.wait_for_motion()
    guard = find_node_process(robot.process, "guard")
    guard.suspend()
    robot.wait_for_zero_command()  # from the runner
    robot.wait_until(
        lambda: read_episode_rows()[-1]["fault_code"] == FaultCode.MONITOR_UNRESPONSIVE
    )
    guard.resume()
    robot.assert_no_motion(1)
    robot.wait_until(lambda: robot.status.stop_count == 2)

    robot.arm()
    robot.wait_for_motion()
    robot.expect_zero_command_stop(FaultCode.HEARTBEAT_TIMEOUT, runner.kill)
    robot.wait_for_output("restarting it")
    output_length = len(robot.process.output)
    robot.wait_until(lambda: "/bpe/arm" in robot.process.output[output_length:])
    robot.assert_no_motion()  # although the run was started with armed:=true

    robot.arm()
    robot.wait_for_motion()
    guard.kill()
    assert "the guard died" in robot.wait_for_exit(1)
    probe.spin_for(COMMAND_DELIVERY_TIME_S)
    assert robot.last_command == [0, 0]
    assert count_reward_calls() == 0


def test_inactive_controller_delays_or_stops_the_run(probe, start_bpe, start_node):
    """This test uses the default timeouts instead of `LONG_TIMEOUTS`."""
    task_file = write_logging_task(duration=3)
    robot = RobotHarness(probe)
    start_node("sim_robot", config=task_file, sim_active=False, sim_jitter=0.01)
    robot.process = start_bpe("learn", task_file, *LEARN_ARGUMENTS)
    robot.wait_for_fault(FaultCode.CONTROLLER_INACTIVE)
    assert robot.call_service("arm").success
    robot.assert_no_motion()

    robot.inject_fault("activate", True)
    robot.wait_for_motion()
    probe.spin_for(1)
    deactivate = partial(robot.inject_fault, "activate", False)
    robot.expect_zero_command_stop(FaultCode.CONTROLLER_INACTIVE, deactivate)
    robot.inject_fault("activate", True)
    robot.assert_no_motion(1.5)
    assert count_reward_calls() == 0
    robot.arm()
    robot.wait_until(count_reward_calls)

    robot.wait_for_motion()
    robot.process.send_signal(signal.SIGINT)
    assert "resume:=true" in robot.wait_for_exit(EXIT_INTERRUPTED)
    probe.spin_for(COMMAND_DELIVERY_TIME_S)
    assert robot.last_command == [0, 0]


def test_frozen_state_foreign_command_or_killed_launcher_stops_robot(probe, start_bpe, start_node):
    """The robot has no controller manager and reports zero velocity. It is homing throughout."""
    command_topic = "/forward_velocity_controller/commands"
    task_file = write_logging_task(interface="velocity", home=[0, 1.9], goal=[0, 1.9])
    robot = RobotHarness(probe, command_topic)
    robot.record_states()
    foreign_publisher = probe.create_publisher(Float64MultiArray, command_topic, 1)
    imperfections = {"sim_velocity": "zero", "sim_manager": False}
    start_node("sim_robot", config=task_file, home="[0.0, -1.5]", **imperfections)
    robot.process = start_bpe("learn", task_file, "armed:=true", *LEARN_ARGUMENTS)

    robot.wait_until(lambda: robot.states and robot.position[ELBOW_INDEX] > -1.2)  # homing began
    freeze = partial(robot.inject_fault, "freeze", True)
    robot.expect_zero_command_stop(FaultCode.JOINT_STALLED, freeze)
    frozen_position = robot.position[ELBOW_INDEX]
    robot.inject_fault("freeze", False)
    probe.spin_for(0.5)
    max_stopping_distance_rad = 0.4
    assert 0 < robot.position[ELBOW_INDEX] - frozen_position < max_stopping_distance_rad

    robot.arm()
    robot.wait_for_motion()
    publish_command = partial(foreign_publisher.publish, Float64MultiArray(data=[0.1, 0.0]))
    assert "/probe" in robot.expect_zero_command_stop(FaultCode.FOREIGN_COMMAND, publish_command)

    robot.arm()
    moving_speed_rad_per_s = 0.4
    robot.wait_until(lambda: robot.last_command[ELBOW_INDEX] > moving_speed_rad_per_s)
    assert "elbow" in robot.call_service("stop").message  # the elbow is not yet at rest
    robot.wait_for_fault(FaultCode.STOP_REQUESTED)

    robot.arm()
    robot.wait_for_motion()
    nodes = psutil.Process(robot.process.pid).children()
    robot.process.kill()
    _, surviving_nodes = psutil.wait_procs(nodes, timeout=30)
    assert len(nodes) == 3  # the learner, the runner and the guard
    assert not surviving_nodes
    probe.spin_for(COMMAND_DELIVERY_TIME_S)
    assert robot.last_command == [0, 0]
    assert count_reward_calls() == 0


def test_failed_reset_is_a_fault_and_reward_may_arrive_late(probe, start_bpe, start_node):
    reset_results = [False, True, True]
    reset_publisher = probe.create_publisher(Float64MultiArray, EFFORT_TOPIC, 1)

    def handle_reset(_request, response):
        reset_publisher.publish(Float64MultiArray(data=[0.0, 0.0]))  # a reset may command the robot
        response.success = reset_results.pop(0) if reset_results else False
        response.message = "ball jammed"
        return response

    robot = RobotHarness(probe)
    reward_publisher = probe.create_publisher(Float64, "/camera/reward", 10)
    probe.create_service(Trigger, "/reset", handle_reset)
    task_file = write_task_files(duration=1.5, **LONG_TIMEOUTS)
    start_node("sim_robot", config=task_file)
    arguments = ["reset_service:=/reset", "reward_topic:=/camera/reward", "run_dir:=run"]
    robot.process = start_bpe("learn", task_file, "backend:=robot", "armed:=true", *arguments)
    robot.wait_for_fault(FaultCode.RESET_FAILED)
    assert "ball jammed" in robot.status.message
    assert not any(any(message.data) for message in robot.commands)

    robot.arm()
    robot.wait_until(Path("run/episodes/0001.npz").exists)  # written as the episode starts
    for reward in (1.5, -4.0):
        reward_publisher.publish(Float64(data=reward))
    robot.wait_for_output("waiting for a reward on /camera/reward")  # after the second episode
    probe.spin_for(2.5)
    reward_publisher.publish(Float64(data=7.0))
    robot.wait_until(lambda: len(read_returns()) == 2)
    assert read_returns() == [1.5 - 4.0, 7.0]  # an episode's rewards are summed
