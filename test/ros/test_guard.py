"""The guard node alone: controller discovery, and services that several runs share."""

from functools import partial

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import String
from std_srvs.srv import Trigger

from bpe_ros.core.faults import FaultCode
from bpe_ros.hardware.messages import MonitorStatus
from test.ros.mock_robot import (
    JOINT_NAMES,
    ConstantStatePublisher,
    create_controller_manager,
    create_effort_controller,
)
from test.support.robot_harness import RobotHarness
from test.support.robots import LONG_TIMEOUTS, write_task_files

pytestmark = pytest.mark.slow


def test_guard_is_not_ready_until_joints_and_controller_state_are_known(probe, start_node):
    """The harness subscribes to the command topic as a logger would, before the controller."""
    robot = RobotHarness(probe)
    state_publisher = ConstantStatePublisher(probe)
    state_publisher.start(["shoulder", "elbow_joint"])
    robot.process = start_node("guard", config=write_task_files(**LONG_TIMEOUTS), armed=True)
    robot.wait_until(lambda: "lacks elbow; it has elbow_joint, shoulder" in robot.status.message)
    assert robot.status.fault_code is FaultCode.STATE_MISSING

    state_publisher.start(JOINT_NAMES)
    robot.wait_for_fault(FaultCode.CONTROLLER_PENDING)
    controller_name = "forward_effort_controller"
    create_effort_controller(probe, controller_name, JOINT_NAMES, lifecycle_state=None)
    probe.spin_for(3)  # the guard must send no command while the lifecycle state is unknown
    create_controller_manager(probe, controller_name, "inactive")
    robot.wait_for_fault(FaultCode.CONTROLLER_INACTIVE)
    levels = {diagnostics.level for diagnostics in robot.list_diagnostics("/bpe/guard")}
    assert levels == {DiagnosticStatus.WARN}
    assert not robot.commands


def test_arm_reaches_one_run_and_stop_reaches_all(probe, start_node):
    """Two runs share a namespace, which can happen if they are on different computers."""
    task_file = write_task_files()
    armed_by_pair = {}

    def record_status(pair, message):
        armed_by_pair[pair] = MonitorStatus.from_json(message.data).is_armed

    def start_guard(pair):
        status_topic = f"/bpe/{pair}/guard_status"
        probe.create_subscription(String, status_topic, partial(record_status, pair), 1)
        return start_node("guard", config=task_file, sim_robot=True, pair=pair)

    def wait_for_armed_states(**expected_armed_by_pair):
        armed_by_pair.clear()
        probe.spin_until(lambda: armed_by_pair == expected_armed_by_pair, timeout=10)

    guards = {"first": start_guard("first")}
    assert probe.call_service(Trigger, "/bpe/arm").success
    wait_for_armed_states(first=True)
    assert probe.call_service(Trigger, "/bpe/stop").success

    guards["second"] = start_guard("second")
    probe.spin_until(lambda: probe.count_services("/bpe/arm") == 2)
    response = probe.call_service(Trigger, "/bpe/arm")
    assert not response.success
    assert "2 runs" in response.message
    # The request may have reached either guard alone.
    assert any(f"service call /bpe/{pair}/arm " in guard.output for pair, guard in guards.items())
    wait_for_armed_states(first=False, second=False)

    assert probe.call_service(Trigger, "/bpe/second/arm").success
    wait_for_armed_states(first=False, second=True)
    assert probe.call_service(Trigger, "/bpe/first/arm").success
    wait_for_armed_states(first=True, second=True)
    assert probe.call_service(Trigger, "/bpe/stop").success
    wait_for_armed_states(first=False, second=False)
