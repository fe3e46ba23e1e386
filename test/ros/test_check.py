"""The findings of `bpe check`."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import pytest
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float64MultiArray

from bpe_ros.core.faults import FaultCode
from bpe_ros.ros.check import generate_findings, run_check
from bpe_ros.ros.check.findings import Severity, Subject
from bpe_ros.settings.loading import load_settings
from test.ros.mock_robot import JOINT_NAMES, ConstantStatePublisher, create_effort_controller
from test.support.robots import (
    COLLISION_URDF,
    EXAMPLES_DIRECTORY,
    LONG_TIMEOUTS,
    create_task_settings,
)
from test.support.scenes import TABLE, create_wall

pytestmark = pytest.mark.slow


def list_findings(settings):
    return list(generate_findings(settings))


def list_messages(findings, subject):
    return [finding.message for finding in findings if finding.subject is subject]


def list_errors(findings):
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def test_valid_task_passes_and_policy_is_named_as_in_settings(capsys):
    assert run_check(create_task_settings(policy="pd", duration=0.2)) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "ok    the task loads: policy pd, with 4 parameters"
    assert any(line.startswith("ok    the first candidates") for line in lines)


def test_reward_that_is_not_finite_is_an_error():
    settings = create_task_settings(code="def reward(episode):\n    return float('nan')")
    (error,) = list_errors(list_findings(settings))
    assert error.subject is Subject.FAILED_CANDIDATES
    assert error.fault_code is FaultCode.RETURN_NOT_FINITE


def test_invalid_setting_is_an_error(capsys):
    assert run_check(create_task_settings(goal=[1, 2, 3])) == 1
    assert capsys.readouterr().out.startswith("wrong goal")


def test_initial_contacts_and_exemptions_are_listed():
    objects = {"table": TABLE, "wall": create_wall(0.001)}
    settings = create_task_settings(
        urdf=COLLISION_URDF, objects=objects, policy="dmp", goal=[-0.5, 0]
    )
    findings = list_findings(settings)
    assert not list_errors(findings)
    contacts = "\n".join(list_messages(findings, Subject.INITIAL_CONTACT))
    assert "fore starts 1.0 mm from wall" in contacts
    assert "upper starts 5.0 mm inside table" in contacts

    findings = list_findings(
        load_settings(EXAMPLES_DIRECTORY / "walk/walk.yaml", {"duration": 1.1})
    )
    assert not list_errors(findings)
    assert any("FR_toe" in message for message in list_messages(findings, Subject.EXEMPT_CONTACT))
    assert "FR_lower" in list_messages(findings, Subject.ALLOWED_CONTACT)[0]


@pytest.fixture
def check_robot(probe):
    """Return a function that checks the robot in a worker process, which all calls share."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:

        def list_robot_findings(**setting_overrides):
            settings = create_task_settings(backend="robot", duration=0.2, **LONG_TIMEOUTS)
            future = pool.submit(list_findings, settings.replace(**setting_overrides))
            probe.spin_until(future.done)
            return future.result()

        yield list_robot_findings


def test_valid_robot_passes_and_wrong_controller_or_subscriber_does_not(probe, check_robot):
    logged_commands = probe.record_topic(Float64MultiArray, "/logged/commands")
    driver_node = probe.create_peer_node("driver")
    ConstantStatePublisher(driver_node).start(["elbow", "shoulder"], velocity_scale=None)
    create_effort_controller(probe, "any_name", ["elbow", "shoulder"])
    create_effort_controller(probe, "other", [*JOINT_NAMES, "finger"])

    findings = check_robot()
    assert not list_errors(findings)
    assert list_messages(findings, Subject.ESTIMATED_VELOCITY)
    assert findings[-1].severity is Severity.OK
    assert "/any_name/commands" in list_messages(findings, Subject.CONTROLLER)[0]

    (error,) = list_errors(check_robot(command_topic="/other/commands"))
    assert error.fault_code is FaultCode.CONTROLLER_MISMATCH
    assert "finger" in error.message

    (error,) = list_errors(check_robot(command_topic="/logged/commands"))
    assert error.fault_code is FaultCode.CONTROLLER_MISSING
    assert "/probe" in error.message
    assert not logged_commands


def test_missing_joint_inactive_controller_and_simulated_clock_are_errors(probe, check_robot):
    ConstantStatePublisher(probe, "/left/joint_states").start(["shoulder", "elbow_joint"])
    create_effort_controller(probe, "arm", JOINT_NAMES, "inactive", namespace="/left")
    findings = check_robot(namespace="/left", joint_states_topic="joint_states")
    state_error, controller_error = list_errors(findings)
    assert state_error.fault_code is FaultCode.STATE_MISSING
    assert "elbow_joint" in state_error.message
    assert controller_error.fault_code is FaultCode.CONTROLLER_INACTIVE
    assert "/left/arm" in controller_error.message

    driver_node = probe.create_peer_node("driver", namespace="/right")
    stamp_offset_s = -int(time.time())  # the stamps start near 0, as simulated time does
    ConstantStatePublisher(driver_node, "joint_states", stamp_offset_s).start(JOINT_NAMES)
    create_effort_controller(probe, "arm", JOINT_NAMES, namespace="/right")
    probe.create_publisher(Clock, "/clock", 1)
    (error,) = list_errors(check_robot(joint_states_topic="/right/joint_states"))
    assert error.fault_code is FaultCode.CLOCK_ERROR
    assert "use_sim_time:=true" in error.message
