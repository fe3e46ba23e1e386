"""A robot among obstacles, and a robot with a floating base."""

import numpy as np
import pytest

from bpe_ros.core.faults import FaultCode, FaultError
from bpe_ros.core.parameterization import Solution
from bpe_ros.hardware.errors import PolicyFaultError
from bpe_ros.robot.joint_trajectory import create_linear_trajectory
from test.hardware.helpers import create_quadruped, deploy_until_fault
from test.support.robots import COLLISION_URDF
from test.support.scenes import create_wall
from test.support.virtual_robot import START_TIME_S, VirtualRobot

pytestmark = pytest.mark.slow

POST = {"post": {"cylinder": [0.03, 1], "at": [0.75, 0, 0]}}
POST_TASK = {"urdf": COLLISION_URDF, "objects": POST, "home": [-0.6, 0], "duration": 4}
WALL = {"wall": create_wall(gap=0.001)}
INITIAL_CLEARANCE_BOUND_M = 0.3  # a robot that has not moved is farther than this from the post


def compute_min_clearance(robot):
    checker = robot.task.robot.scene.collision_checker
    return checker.compute_clearance(robot.get_history().position, None).min()


def create_avoidance_solution(robot):
    """Return a solution that bends the elbow to avoid the post."""
    phase = np.linspace(0, 1, 41)
    elbow = 1.7 * np.sin(np.pi * phase) ** 2
    path = np.column_stack([-0.6 * np.cos(np.pi * phase) - elbow / 2, elbow])
    return Solution(robot.policy, members=robot.policy.fit_parameters(phase, path)[None])


@pytest.mark.parametrize("start_position", [None, [0.6, 0]])
def test_homing_retraces_path_around_obstacle(start_position):
    robot = VirtualRobot(start_position=start_position, policy="dmp", goal=[0.6, 0], **POST_TASK)
    for _ in range(2):
        recording = robot.run_episode(create_avoidance_solution(robot))
        assert recording.position[0] == pytest.approx([-0.6, 0], abs=0.01)
    assert compute_min_clearance(robot) > 0.01


def test_blocked_path_home_is_fault_without_motion():
    robot = VirtualRobot(
        start_position=[0.6, 0], interface="position", policy="linear", goal=None, **POST_TASK
    )
    with pytest.raises(FaultError, match=r"fore .* post") as error:
        robot.run_episode()
    assert error.value.fault.code is FaultCode.RESET_FAILED
    assert compute_min_clearance(robot) > INITIAL_CLEARANCE_BOUND_M


@pytest.mark.parametrize("start_position", [[-0.4, 0], [0.002, 0]])
def test_homing_reaches_home_at_wall_even_from_contact(start_position):
    robot = VirtualRobot(
        start_position=start_position,
        urdf=COLLISION_URDF,
        objects=WALL,
        policy="dmp",
        goal=[-0.5, 0],
    )
    assert robot.run_episode().position[-1] == pytest.approx([-0.5, 0], abs=0.02)


def test_monitor_refuses_trajectory_through_obstacle():
    robot = VirtualRobot(policy="dmp", goal=[0.6, 0], **POST_TASK)
    spec = robot.task.robot
    trajectory = create_linear_trajectory(spec.home, np.array([1.2, 0]), np.ones(2), spec.limits)
    robot.request_trajectory(trajectory)
    robot.run_for(3, send_heartbeats=True)
    assert robot.status.stop_fault.code is FaultCode.COLLISION
    assert compute_min_clearance(robot) > INITIAL_CLEARANCE_BOUND_M


def test_feedback_policy_is_stopped_before_obstacle():
    robot = VirtualRobot(policy="pd", goal=[0.6, 0], **POST_TASK)
    with pytest.raises(PolicyFaultError, match=r"fore .* post") as error:
        robot.run_episode()
    assert error.value.fault.code is FaultCode.COLLISION
    robot.executor.verify_response()
    assert compute_min_clearance(robot) > 0


def test_fall_stops_floating_robot():
    robot = create_quadruped()

    def report_fall():
        upside_down_pose = [0, 0, 0.03, 1, 0, 0, 0]
        robot.signal_overrides["trunk/pose"] = lambda _: np.array(upside_down_pose)

    robot.schedule_event(1, report_fall)
    fault = deploy_until_fault(robot, robot.create_solution())
    assert fault.code is FaultCode.COLLISION
    assert "floor" in fault.message


@pytest.mark.parametrize("reward_topic", [None, "/reward"])
def test_stale_base_pose_stops_floating_robot(reward_topic):
    robot = create_quadruped(reward_topic=reward_topic)
    assert robot.executor.check_prerequisites() is None
    robot.schedule_event(0.5, lambda: robot.muted_sources.add("trunk"))
    fault = deploy_until_fault(robot, robot.create_solution())
    assert fault.code is FaultCode.SIGNAL_STALE
    assert "/trunk/pose" in fault.message
    assert robot.command_times[-1] < START_TIME_S + 2.2
    assert robot.executor.check_prerequisites().code is FaultCode.SIGNAL_STALE
