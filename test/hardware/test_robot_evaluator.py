"""The reset, scoring and recording of episodes by `RobotEvaluator`."""

from types import SimpleNamespace

import numpy as np
import pytest

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.safety import STOP_SERVICE_FAULT
from bpe_ros.hardware.robot_evaluator import RewardBuffer
from test.support.robots import COLLISION_URDF
from test.support.virtual_robot import VirtualRobot, create_virtual_robot

NO_PUBLISHER_FAULT = Fault(FaultCode.PEER_MISSING, "nothing publishes rewards")
BALL_TASK = {
    "urdf": COLLISION_URDF,
    "code": "def reward(episode):\n    return episode.point('ball')[-1, 2]",
    "objects": {"ball": {"sphere": 0.03, "mass": 0.1, "at": [-1, 0, 0]}},
    "reset_service": "/reset",
    "duration": 0.4,
}


def test_return_is_reward_of_recording():
    robot = VirtualRobot(duration=0.4)
    result = robot.evaluate_solution()
    recording = result.get_episode().recording
    assert result.first_fault is None
    assert recording.position.shape == (21, 2)  # 0.4 s at 50 Hz, and the initial state
    assert result.returns.item() == pytest.approx(robot.task.compute_returns(recording))
    assert len(robot.episode_start_times) == 1


def test_stopped_episode_needs_repeat_and_keeps_partial_recording():
    robot = VirtualRobot()
    robot.schedule_event(0.8, lambda: robot.monitor.stop(STOP_SERVICE_FAULT))
    result = robot.evaluate_solution()
    episode = result.get_episode()
    assert result.first_fault == STOP_SERVICE_FAULT
    assert episode.needs_repeat
    assert not episode.is_deadline_missed
    assert 0.1 < episode.recording.time[-1] < 0.8
    assert not robot.warnings


def test_infeasible_trajectory_fails_without_motion():
    robot = create_virtual_robot("trajectory")
    solution = robot.create_solution()
    solution.members[:] = 1e4  # far beyond the joint limits
    result = robot.evaluate_solution(solution)
    assert result.returns.item() == -np.inf
    assert not result.get_episode().needs_repeat
    assert len(robot.warnings) == 1
    assert not robot.commands


@pytest.mark.parametrize(
    ("rewards_by_time", "expected_return", "expected_code"),
    [
        ({0.1: 9.0, 0.6: 1.0, 0.7: 2.0}, 3.0, None),
        ({2.0: 5.0, 2.001: 6.0}, 5.0, None),
        ({0.6: np.nan}, -np.inf, FaultCode.RETURN_NOT_FINITE),
        ({}, -np.inf, FaultCode.REWARD_MISSING),
    ],
    ids=["during_episode", "after_episode", "not_finite", "publisher_exits"],
)
def test_published_rewards_replace_task_reward(rewards_by_time, expected_return, expected_code):
    def check_publisher():
        return NO_PUBLISHER_FAULT if robot.time > exit_time else None

    buffer = RewardBuffer("/reward", check_publisher)
    robot = VirtualRobot(duration=0.5, reward_topic="/reward", reward_buffer=buffer)
    exit_time = robot.time + 3
    for time, reward in rewards_by_time.items():
        robot.schedule_event(time, lambda reward=reward: buffer.add_reward(reward))
    result = robot.evaluate_solution()
    assert result.returns.item() == expected_return
    assert (result.first_fault.code if result.first_fault else None) is expected_code
    assert robot.is_armed == (expected_code is None)


@pytest.mark.parametrize("response", [None, SimpleNamespace(success=False, message="jammed")])
def test_failed_reset_service_disarms_robot(response):
    robot = VirtualRobot(reset_service="/reset", patience=1)
    robot.reset_response = response
    result = robot.evaluate_solution()
    assert result.first_fault.code is FaultCode.RESET_FAILED
    assert result.get_episode().recording is None
    assert not robot.is_armed


@pytest.mark.slow
def test_poses_are_scored_and_recorded():
    robot = VirtualRobot(**BALL_TASK)
    result = robot.evaluate_solution()
    heights = result.get_episode().recording.signals["ball/pose"][:, 2]
    assert heights[-1] < heights[0] - 1
    assert result.returns.item() == pytest.approx(heights[-1])


@pytest.mark.slow
def test_episode_without_any_pose_is_invalid():
    robot = VirtualRobot(**BALL_TASK)
    robot.muted_sources.add("ball")
    result = robot.evaluate_solution()
    assert result.first_fault.code is FaultCode.SIGNAL_MISSING
    assert result.get_episode().needs_repeat
