"""Arming, watchdogs and safe stops of the safety monitor."""

import json

import numpy as np
import pytest

from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.core.safety import STOP_SERVICE_FAULT
from bpe_ros.core.trajectory import JOINT_POSITION
from bpe_ros.hardware.messages import MonitorStatus, MotionRequest, RequestKind
from bpe_ros.robot.joint_trajectory import create_linear_trajectory
from test.support.virtual_robot import VirtualRobot, create_virtual_robot

CONTROLLER_FAULT = Fault(FaultCode.CONTROLLER_INACTIVE, "the controller is inactive")
STOP_REPEAT_COUNT = 4  # a safe stop publishes its final command this many times


def test_nothing_is_published_until_armed():
    robot = VirtualRobot(is_armed=False)
    robot.request_command([1, 1])
    robot.run_for(1)
    assert not robot.commands
    assert robot.monitor.arm().is_armed
    robot.controller.handle_command([0.1, 0], robot.time)  # so that the state is not frozen
    robot.run_for(0.05)
    robot.request_command([1, -100])
    assert np.array(robot.commands).tolist() == [[1, -5]]  # clipped to the elbow's effort limit


@pytest.mark.parametrize("rate", [5, 20, 30, 100, 500])
def test_missing_heartbeat_stops_robot_in_time(rate):
    robot = VirtualRobot(rate=rate)
    robot.request_command([1, 1])
    assert robot.commands[-1].any()
    stop_deadline = max(0.1, 3 / rate)  # 100 ms, or three control periods
    robot.run_for(stop_deadline - 0.01)
    assert robot.commands[-1].tolist() == [0, 0]
    assert robot.stop_fault.code is FaultCode.HEARTBEAT_TIMEOUT


def test_request_from_before_stop_or_from_new_client_moves_nothing():
    robot = VirtualRobot()
    robot.monitor.stop(STOP_SERVICE_FAULT)
    robot.monitor.arm()
    robot.request_command([1, 1], stop_count=0)
    robot.request_command([1, 1], client_id="second")
    assert not np.any(robot.commands)
    assert robot.stop_fault.code is FaultCode.CLIENT_REPLACED


@pytest.mark.parametrize("text", ["", "[]", "{}", '["test", 0, "move", [1, 1]]'])
def test_malformed_request_stops_robot(text):
    robot = VirtualRobot()
    robot.send_request(text)
    assert robot.stop_fault.code is FaultCode.INVALID_REQUEST


def test_delayed_monitor_holds_position_from_new_state():
    robot = create_virtual_robot("trajectory")
    limits = robot.task.robot.limits
    robot.request_trajectory(create_linear_trajectory(np.zeros(2), np.ones(2), np.ones(2), limits))
    robot.simulation.reset(np.array([0.2, 0.2]))  # as if the client had stopped the robot there
    for _ in range(500):  # 5 s in which the monitor does not run
        robot.simulation.advance_time()
    robot.time += 5
    robot.monitor.update()
    robot.run_for(0.3)
    assert robot.stop_fault.code is FaultCode.MONITOR_DELAYED
    hold_positions = np.array([trajectory.position[-1] for trajectory in robot.commands[1:]])
    assert len(hold_positions) == STOP_REPEAT_COUNT
    assert hold_positions == pytest.approx(0.2)


def test_joint_far_outside_its_range_prevents_arming():
    robot = VirtualRobot(is_armed=False)
    robot.signal_overrides[JOINT_POSITION] = lambda _: [0, 6.3]
    robot.run_for(0.02)
    arm_result = robot.monitor.arm()
    assert not arm_result.is_armed
    assert arm_result.blocking_fault.code is FaultCode.POSITION_LIMIT
    assert "elbow at 6.3" in arm_result.message


def test_controller_fault_before_first_arming_does_not_prevent_arming():
    robot = VirtualRobot(is_armed=False)
    robot.monitor.set_controller_fault(CONTROLLER_FAULT)
    robot.run_for(0.02)
    assert robot.monitor.arm().is_armed
    robot.run_for(0.02)
    assert robot.is_armed
    robot.request_command([1, 1])
    assert robot.stop_fault == CONTROLLER_FAULT
    assert not robot.commands


def test_client_stops_robot_if_monitor_dies():
    robot = VirtualRobot()

    def kill_monitor():
        robot.is_monitor_alive = False

    with pytest.raises(FaultError) as error:
        robot.run_episode(on_start=lambda: robot.schedule_event(0.3, kill_monitor))
    assert error.value.fault.code is FaultCode.MONITOR_UNRESPONSIVE
    assert robot.commands[-STOP_REPEAT_COUNT - 1].any()
    assert not np.any(robot.commands[-STOP_REPEAT_COUNT:])


def test_messages_are_json_objects_that_carry_faults():
    robot = VirtualRobot()
    request = MotionRequest("test", 0, RequestKind.STOP, fault=CONTROLLER_FAULT)
    assert MotionRequest.from_json(request.to_json()) == request
    robot.send_request(request.to_json())
    status = robot.monitor.get_status()
    assert status.stop_fault == CONTROLLER_FAULT
    assert MonitorStatus.from_json(status.to_json()) == status
    assert json.loads(status.to_json())["stop_fault"]["code"] == "controller_inactive"
