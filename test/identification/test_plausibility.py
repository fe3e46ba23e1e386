"""Identification rejects a recording that has a common logging error, and reports the cause."""

import re

import numpy as np
import pytest

from bpe_ros.identification.checks.faults import FitFaultCode, ImplausibleFitError
from bpe_ros.identification.checks.plausibility import check_recording
from bpe_ros.identification.checks.zero_offset import estimate_zero_offset
from bpe_ros.identification.pipeline import identify_dynamics
from bpe_ros.robot.prior import create_dynamics_prior
from test.identification.helpers import create_robot, identify_logs, read_logs
from test.support.arm_recordings import record_arm

STATE_QUANTITIES = ("position", "velocity")


def scale_columns(log, quantities, factor):
    return log | {quantity: log[quantity] * factor for quantity in quantities}


def swap_joints(log, quantities):
    return log | {quantity: log[quantity][:, ::-1] for quantity in quantities}


def freeze_state(log, start_row, joint_indices):
    for quantity in STATE_QUANTITIES:
        log[quantity][start_row:, joint_indices] = log[quantity][start_row, joint_indices]
    return log


def drop_velocity(log):
    del log["velocity"]
    return log


def collect_faults(*logs, **robot_arguments):
    with pytest.raises(ImplausibleFitError) as error:
        identify_logs(*logs, **robot_arguments)
    return error.value.faults


def assert_fault(fault, code_name, expected_text):
    assert fault.code is FitFaultCode[code_name]
    assert expected_text in fault.message


@pytest.mark.parametrize(
    ("corrupt_log", "code_name", "expected_text"),
    [
        (lambda log: scale_columns(log, ["velocity"], [1, -1]), "SIGN", "velocity of elbow"),
        (lambda log: scale_columns(log, ["time"], 2), "TIME_UNIT", "2 times"),
        (lambda log: drop_velocity(scale_columns(log, ["time"], 100)), "TIME_UNIT", "1 s apart"),
        (lambda log: drop_velocity(scale_columns(log, ["time"], 1e-3)), "TIME_UNIT", "1e-05 s"),
        (lambda log: scale_columns(log, STATE_QUANTITIES, 180 / np.pi), "ANGLE_UNIT", "degrees"),
        (lambda log: freeze_state(log, 200, [0, 1]), "FROZEN_STATE", "from 2.00 s"),
        (lambda log: drop_velocity(freeze_state(log, 0, [0])), "FROZEN_STATE", "shoulder"),
    ],
)
def test_signal_checks_report_logging_error(corrupt_log, code_name, expected_text):
    assert_fault(collect_faults(corrupt_log(record_arm()))["log0.csv"], code_name, expected_text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("corrupt_log", "code_name", "expected_text"),
    [
        (lambda log: scale_columns(log, ["command"], [-1, 1]), "SIGN", "shoulder"),
        (lambda log: scale_columns(log, STATE_QUANTITIES, [1, -1]), "SIGN", "elbow"),
        (
            lambda log: scale_columns(log, [*STATE_QUANTITIES, "command"], [1, -1]),
            "SIGN",
            "flipped",
        ),
        (lambda log: swap_joints(log, ["command"]), "SWAPPED_JOINTS", "efforts of shoulder"),
        (
            lambda log: swap_joints(log, [*STATE_QUANTITIES, "command"]),
            "SWAPPED_JOINTS",
            "columns of",
        ),
        (lambda log: scale_columns(log, ["command"], 0.1), "EFFORT_UNIT", "effort_scale"),
        (lambda log: scale_columns(log, ["command"], 12), "EFFORT_UNIT", "effort_scale"),
    ],
)
def test_torque_check_reports_logging_error(corrupt_log, code_name, expected_text):
    assert_fault(collect_faults(corrupt_log(record_arm()))["log0.csv"], code_name, expected_text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("log_arguments", "robot_arguments", "code_name", "advice"),
    [
        ({}, {"gravity": 0}, "GRAVITY", "match gravity:=9.81"),
        ({"gravity": 0}, {}, "GRAVITY", "match gravity:=0"),
        ({"interface": "position"}, {}, "INTERFACE", "interface:=position"),
        ({"interface": "position"}, {"interface": "velocity"}, "INTERFACE", "interface:=position"),
        ({}, {"interface": "position"}, "INTERFACE", "interface:=effort"),
    ],
)
def test_wrong_setting_is_reported(log_arguments, robot_arguments, code_name, advice):
    faults = collect_faults(record_arm(**log_arguments), **robot_arguments)
    assert_fault(faults["log0.csv"], code_name, advice)


def test_poor_tracking_is_accepted_only_if_a_run_verified_the_commands():
    log = record_arm(interface="position")
    log["command"][:, 1] += np.sin(9 * log["time"])
    robot = create_robot(interface="position")
    (recording,) = read_logs(robot, log)
    arguments = (robot, create_dynamics_prior(robot), recording.trajectories)
    assert check_recording(*arguments).code.name == "INTERFACE"
    assert check_recording(*arguments, has_verified_commands=True) is None


def check_log(log):
    robot = create_robot()
    (recording,) = read_logs(robot, log)
    return check_recording(robot, create_dynamics_prior(robot), recording.trajectories)


@pytest.mark.parametrize("true_offset", [-2.0, -0.2, 0.1, 0.7])
def test_zero_offset_search_finds_minimum_between_grid_values(true_offset):
    def compute_cost(joint_index, candidate_offset):
        error = candidate_offset - true_offset if joint_index == 1 else true_offset
        return 20 * np.log(np.hypot(error / 0.02, 1))

    estimate = estimate_zero_offset(create_robot().model, compute_cost, compute_cost(1, 0.0))
    assert estimate.joint_index == 1
    assert estimate.offset == pytest.approx(true_offset, abs=0.01)


@pytest.mark.slow
def test_wrong_joint_zero_is_reported_with_its_offset():
    log = record_arm()
    shoulder_offset = 0.5
    log["position"] -= [shoulder_offset, 0]
    fault = check_log(log)
    assert_fault(fault, "ZERO_OFFSET", "zero of shoulder")
    reported_offset = float(re.search(r"(\S+) rad", fault.message)[1])
    assert reported_offset == pytest.approx(shoulder_offset, abs=0.1)


@pytest.mark.slow
def test_systematic_residual_of_one_joint_is_reported():
    log = record_arm()
    unmodeled_torque = 0.15 * np.sin(5 * log["time"])
    log["command"][:, 1] += unmodeled_torque
    assert_fault(check_log(log), "SYSTEMATIC_RESIDUAL", "effort of elbow")


@pytest.mark.slow
def test_noisy_effort_of_one_joint_is_accepted():
    log = record_arm()
    torque_noise = np.random.default_rng(0).normal(0, 0.6, len(log["time"]))
    log["command"][:, 1] += torque_noise
    assert check_log(log) is None


def test_frozen_passive_joint_is_reported():
    log = drop_velocity(freeze_state(record_arm(), start_row=100, joint_indices=[1]))
    log["command"] = log["command"][:, :1]
    assert_fault(collect_faults(log, passive=["elbow"])["log0.csv"], "FROZEN_STATE", "elbow")


@pytest.mark.slow
def test_measured_efforts_are_checked_with_servo_commands():
    log = scale_columns(record_arm("position", with_efforts=True), ["effort"], 0.1)
    assert collect_faults(log, interface="position")["log0.csv"].code is FitFaultCode.EFFORT_UNIT


@pytest.mark.slow
def test_recording_with_different_payload_is_reported_as_inconsistent():
    faults = collect_faults(record_arm(), record_arm(payload=1.5, seed=1), record_arm(seed=2))
    assert list(faults) == ["log1.csv"]
    assert faults["log1.csv"].code is FitFaultCode.INCONSISTENT


@pytest.mark.slow
def test_effort_scale_converts_measured_efforts():
    log = record_arm()
    gear_ratios = [10, 12]
    log["effort"] = log.pop("command") / gear_ratios
    assert collect_faults(log)["log0.csv"].code is FitFaultCode.EFFORT_UNIT
    robot = create_robot()
    assert identify_dynamics(robot, read_logs(robot, log, effort_scale=gear_ratios)).has_torques
