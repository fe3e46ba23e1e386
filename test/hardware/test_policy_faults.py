"""The inputs of a feedback policy on a robot, and the stops that its failures cause."""

from dataclasses import dataclass

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.parameterization import Solution
from bpe_ros.hardware.errors import PolicyFaultError
from bpe_ros.policies.base import BoundFeedback
from test.support.robots import COLLISION_URDF
from test.support.virtual_robot import VirtualRobot

CODE_LOCATION = "controller.py:7"
FAILURE_TIME_S = 0.1
COMMAND = np.array([[0.3, 0.1]])


class ScriptedFeedback(BoundFeedback):
    """Returns `COMMAND`, except that from `FAILURE_TIME_S` it returns `compute_failure()`."""

    def __init__(self, compute_failure=lambda: COMMAND, code_location=CODE_LOCATION):
        self.call_times = []
        self.last_signals = {}
        self._compute_failure = compute_failure
        self._code_location = code_location

    @property
    def user_code_location(self):
        return self._code_location

    def reset(self):
        self.call_times = []

    def compute_commands(self, time, signals):
        self.call_times.append(time)
        self.last_signals = signals
        return self._compute_failure() if time >= FAILURE_TIME_S else COMMAND


@dataclass(frozen=True)
class ScriptedPolicy:
    feedback: ScriptedFeedback
    parameter_count = 1

    def bind_parameters(self, parameters):
        return self.feedback


def create_solution(feedback):
    return Solution(ScriptedPolicy(feedback), np.zeros((1, 1)))


def raise_user_error():
    raise BpeError("controller.py:9: division by zero")


def create_slow_call(robot, duration):
    """Return a function that takes `duration` s, during which the robot and the monitor run."""

    def compute_slowly():
        robot.run_for(duration)
        return COMMAND

    return compute_slowly


@pytest.mark.slow
def test_policy_is_reset_and_receives_every_signal():
    ball = {"sphere": 0.03, "mass": 0.1, "at": [-1, 0, 0.2]}
    robot = VirtualRobot(urdf=COLLISION_URDF, objects={"ball": ball}, duration=0.2)
    feedback = ScriptedFeedback()
    for _ in range(2):
        robot.run_episode(create_solution(feedback))
        assert feedback.call_times == pytest.approx(robot.task.time[:-1])
    shapes = {name: signal.shape for name, signal in feedback.last_signals.items()}
    assert shapes == {"joint/position": (1, 2), "joint/velocity": (1, 2), "ball/pose": (1, 7)}


@pytest.mark.parametrize(
    ("compute_failure", "location"),
    [(raise_user_error, "controller.py:9"), (lambda: np.array([[0, np.nan]]), CODE_LOCATION)],
)
def test_exception_or_non_finite_command_fails_candidate(compute_failure, location):
    robot = VirtualRobot()
    result = robot.evaluate_solution(create_solution(ScriptedFeedback(compute_failure)))
    assert result.returns.item() == -np.inf
    assert result.first_fault.code is FaultCode.POLICY_ERROR
    assert location in result.first_fault.message
    assert not result.get_episode().needs_repeat
    assert result.get_episode().recording.time[-1] < FAILURE_TIME_S
    assert np.isfinite(robot.commands).all()
    assert not robot.commands[-1].any()


def test_exception_stops_and_disarms_deployment():
    robot = VirtualRobot()
    solution = create_solution(ScriptedFeedback(raise_user_error))
    robot.client.wait_for_permission()
    with pytest.raises(PolicyFaultError) as error:
        robot.executor.deploy_solution(lambda: solution)
    robot.run_for(0.1)
    assert error.value.fault.code is FaultCode.POLICY_ERROR
    assert robot.status.stop_fault == error.value.fault
    assert not robot.commands[-1].any()


@pytest.mark.parametrize(
    ("rate", "call_time", "slow_call_count", "stays_armed"),
    [(50, 0.03, 1, True), (200, 0.008, 3, True), (50, 0.2, 1, False)],
    ids=["one_slow_call", "repeated_overruns", "missed_heartbeat"],
)
def test_slow_user_code_is_policy_timeout(rate, call_time, slow_call_count, stays_armed):
    robot = VirtualRobot(rate=rate)
    feedback = ScriptedFeedback(create_slow_call(robot, call_time))
    result = robot.evaluate_solution(create_solution(feedback))
    assert result.first_fault.code is FaultCode.POLICY_TIMEOUT
    assert CODE_LOCATION in result.first_fault.message
    assert not result.get_episode().needs_repeat
    assert sum(time >= FAILURE_TIME_S for time in feedback.call_times) == slow_call_count
    assert not robot.commands[-1].any()
    assert robot.is_armed == stays_armed


def test_stop_by_slow_user_code_is_reported_as_policy_timeout():
    robot = VirtualRobot()
    robot.evaluate_solution(create_solution(ScriptedFeedback(create_slow_call(robot, 0.2))))
    robot.schedule_event(0.1, robot.monitor.arm)
    robot.evaluator.wait_until_ready()

    assert robot.evaluator.status_report.fault.code is FaultCode.POLICY_TIMEOUT


def test_slow_built_in_policy_is_missed_deadline():
    robot = VirtualRobot(duration=0.5)
    feedback = ScriptedFeedback(create_slow_call(robot, 0.03), code_location=None)
    result = robot.evaluate_solution(create_solution(feedback))
    assert result.first_fault.code is FaultCode.DEADLINE_MISSED
    assert result.get_episode().needs_repeat
    assert result.get_episode().is_deadline_missed
