"""Faults of a robot that executes joint trajectories, with sim_robot as the hardware."""

from functools import partial
from pathlib import Path

import pytest
from action_msgs.msg import GoalStatus
from std_msgs.msg import Float64
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

import bpe_ros
from bpe_ros.core.faults import FaultCode
from test.ros.mock_action_server import MockActionServer
from test.support.robot_harness import (
    PRIVATE_NAMESPACE,
    RobotHarness,
    find_node_process,
    read_episode_rows,
)
from test.support.robots import LONG_TIMEOUTS, count_reward_calls, write_task_files

LEARN_ARGUMENTS = ["backend:=robot", "model_based:=false", "run_dir:=run", "armed:=true"]
DEFAULT_CONTROLLER = "/joint_trajectory_controller"
LONG_GOAL_DURATION_S = 1000  # longer than any test
SHOULDER_INDEX = 0
ELBOW_INDEX = 1
MIN_MOTION_POINT_COUNT = 100  # an episode's trajectory has more points than this
MAX_BRAKING_POINT_COUNT = 3

pytestmark = pytest.mark.slow


def test_action_goal_is_a_fault_and_is_canceled_only_if_replaced(probe, start_bpe, start_node):
    task_settings = {"policy": "dmp", "duration": 3, "goal": [1.5, 1], "homing_speed": 1.5}
    task_file = write_task_files(
        task="rewards:compute_and_log_reward", **task_settings, **LONG_TIMEOUTS
    )
    robot = RobotHarness(probe, f"{DEFAULT_CONTROLLER}/joint_trajectory", JointTrajectory)
    robot.record_states()
    speeds_at_cancel = []

    def get_shoulder_speed():
        return robot.states[-1].velocity[SHOULDER_INDEX]

    server = MockActionServer(
        probe, DEFAULT_CONTROLLER, lambda: speeds_at_cancel.append(get_shoulder_speed())
    )

    def handle_reset(_request, response):
        server.start_goal(duration_s=0.6)
        response.success = True
        return response

    def wait_for_goal_status():
        robot.wait_until(lambda: not server.has_active_goal)
        return server.goal_statuses[-1]

    probe.create_service(Trigger, "/reset", handle_reset)
    start_node("sim_robot", config=task_file)

    # A goal that is active at the start delays the run, and is not canceled.
    server.start_goal(LONG_GOAL_DURATION_S)
    robot.process = start_bpe("learn", task_file, "reset_service:=/reset", *LEARN_ARGUMENTS)
    robot.wait_for_fault(FaultCode.FOREIGN_COMMAND)
    assert f"{DEFAULT_CONTROLLER}/follow_joint_trajectory" in robot.status.message
    assert not robot.commands
    server.set_remaining_time(0)
    assert wait_for_goal_status() == GoalStatus.STATUS_SUCCEEDED

    # The reset service may use the action, even if its goal outlasts its response.
    robot.wait_until(lambda: robot.position[SHOULDER_INDEX] > 0.4)  # the episode is running
    assert server.goal_statuses == [GoalStatus.STATUS_SUCCEEDED] * 2
    assert robot.status.stop_count == 0

    # A goal during an episode stops the robot, and is canceled once the robot has braked.
    initial_speed = get_shoulder_speed()
    robot.expect_stop(FaultCode.FOREIGN_COMMAND, partial(server.start_goal, LONG_GOAL_DURATION_S))
    assert wait_for_goal_status() == GoalStatus.STATUS_CANCELED
    assert speeds_at_cancel == [pytest.approx(0, abs=initial_speed / 2)]
    robot.wait_until(read_episode_rows)
    episode = read_episode_rows()[0]
    assert (episode["return"], episode["fault_code"]) == ("", FaultCode.FOREIGN_COMMAND)
    assert count_reward_calls() == 0

    # While the run is disarmed, other nodes may move the robot.
    robot.commands.clear()
    server.start_goal(LONG_GOAL_DURATION_S)
    probe.spin_for(1.2)  # longer than `DiscoveryConfig.transient_fault_duration_s`
    assert not robot.call_service("arm").success
    assert not robot.commands
    server.set_remaining_time(0)
    assert wait_for_goal_status() == GoalStatus.STATUS_SUCCEEDED
    robot.arm()
    robot.wait_until(lambda: robot.commands)


def test_scaled_or_aborted_trajectory_is_repeated(probe, start_bpe, start_node):
    """The controller does not have the default name, so it must be discovered."""
    command_topic = "/scaled_controller/joint_trajectory"
    task_settings = {"policy": "dmp", "duration": 1.5, "homing_speed": 1.5}
    task_file = write_task_files(
        task="rewards:compute_and_log_reward", **task_settings, **LONG_TIMEOUTS
    )
    robot = RobotHarness(probe, command_topic, JointTrajectory)
    robot.record_states()
    scaling_publisher = probe.create_publisher(Float64, "/sim_robot/speed_scaling", 1)
    start_node("sim_robot", config=task_file, command_topic=command_topic)
    probe.spin_until(lambda: robot.states and scaling_publisher.get_subscription_count())
    scaling_publisher.publish(Float64(data=0.6))
    robot.process = start_bpe("learn", task_file, *LEARN_ARGUMENTS)
    robot.wait_for_fault(FaultCode.SPEED_SCALED)

    scaling_publisher.publish(Float64(data=1.0))
    robot.arm()
    robot.wait_until(lambda: robot.position[ELBOW_INDEX] < 0.01)  # homing has ended
    robot.wait_until(lambda: robot.position[ELBOW_INDEX] > 0.2)  # the episode is running
    abort = partial(robot.inject_fault, "abort")
    assert "elbow" in robot.expect_stop(FaultCode.TRAJECTORY_STALLED, abort)
    assert count_reward_calls() == 0
    robot.arm()
    robot.wait_until(count_reward_calls)


def test_deployed_trajectory_stops_if_a_process_is_suspended(probe, start_bpe):
    task_file = write_task_files(policy="dmp", duration=4, homing_speed=1.5, **LONG_TIMEOUTS)
    controller = bpe_ros.learn(task_file, backend="fast", episodes=8, run_dir="run").controller
    end_position = controller.trajectory()[-1]
    command_topic = f"{PRIVATE_NAMESPACE}{DEFAULT_CONTROLLER}/joint_trajectory"
    robot = RobotHarness(probe, command_topic, JointTrajectory)
    robot.record_states(f"{PRIVATE_NAMESPACE}/joint_states")
    robot.process = start_bpe("deploy", "run", "sim_robot:=true", "pair:=p")
    robot.wait_until(lambda: robot.states and "/bpe/arm" in robot.process.output)
    assert not robot.commands

    for stop_count, node_name in enumerate(["controller", "guard"], start=1):
        node = find_node_process(robot.process, node_name)
        # The node must not use the shared memory transport of Fast DDS.
        assert "/dev/shm/fast" not in Path(f"/proc/{node.pid}/maps").read_text()
        robot.commands.clear()
        robot.arm()
        robot.wait_until(
            lambda: robot.commands and len(robot.commands[-1].points) > MIN_MOTION_POINT_COUNT
        )
        node.suspend()
        robot.wait_until(lambda: len(robot.commands[-1].points) <= MAX_BRAKING_POINT_COUNT)
        probe.spin_for(1)
        node.resume()
        stop_position = list(robot.position)
        assert stop_position[ELBOW_INDEX] < 0.8 * end_position[ELBOW_INDEX]  # stopped early
        probe.spin_for(1)  # the resumed node must not move the robot
        assert robot.position == pytest.approx(stop_position, abs=0.01)
        robot.wait_until(lambda expected=stop_count: robot.status.stop_count == expected)
    robot.arm()
    assert "on time" in robot.wait_for_exit()
    assert robot.position == pytest.approx(end_position, abs=0.02)
