"""Speed scaling, pauses and aborts are faults. A servo's lag, sag and friction are not."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from bpe_ros.core.faults import FaultCode, FaultError
from bpe_ros.simulation.backends.compiled import CompiledBackend
from test.support.robots import TWO_LINK_URDF
from test.support.virtual_robot import MODEL_ERRORS, PdServoBackend, create_virtual_robot

pytestmark = pytest.mark.slow

VERTICAL_ARM_URDF = (
    TWO_LINK_URDF.replace('axis xyz="0 0 1"', 'axis xyz="0 1 0"')
    .replace('xyz="0.2 0 0"', 'xyz="0 0 -0.2"')
    .replace('xyz="0.4 0 0"', 'xyz="0 0 -0.4"')
    .replace('effort="10"', 'effort="30"')
)
SCALING_CODES = {FaultCode.SPEED_SCALED}
STALL_CODES = {FaultCode.TRAJECTORY_STALLED}
GRAVITY_M_S2 = 9.81
SHOULDER_EFFORT_LIMIT_NM = 10


def create_servo_robot(stiffness, **setting_overrides):
    create_physics = partial(PdServoBackend, stiffness=stiffness, damping=0.1 * stiffness)
    return create_virtual_robot("trajectory", create_physics=create_physics, **setting_overrides)


def compute_gravity_torque(position):
    """Return the gravity torques of the vertical arm: two uniform links of 1 kg and 0.4 m."""
    elbow_mass_moment = 0.2  # kg m
    shoulder_mass_moment = 0.2 + 0.4  # the upper link at its center, and the forearm at the elbow
    elbow_torque = GRAVITY_M_S2 * elbow_mass_moment * np.sin(position.sum())
    shoulder_torque = GRAVITY_M_S2 * shoulder_mass_moment * np.sin(position[0]) + elbow_torque
    return np.array([shoulder_torque, elbow_torque])


def run_failing_episode(robot, scaling_by_time=None):
    """Return the fault of an episode. A speed scaling of None aborts the trajectory."""

    def schedule_events():
        for time, scaling in (scaling_by_time or {}).items():
            if scaling is None:
                robot.schedule_event(time, robot.controller.abort_motion)
            else:
                action = partial(setattr, robot.controller, "speed_scaling", scaling)
                robot.schedule_event(time, action)

    with pytest.raises(FaultError) as error:
        robot.run_episode(on_start=schedule_events)
    return error.value.fault


@pytest.mark.parametrize(
    "setting_overrides", [{}, MODEL_ERRORS | {"sim_position_noise": 0.002}], ids=["exact", "noisy"]
)
@pytest.mark.parametrize(
    ("scaling_by_time", "expected_codes", "percentage_pattern"),
    [
        ({0: 0.5}, SCALING_CODES, "50%"),
        ({0: 0.95}, SCALING_CODES, "9[456]%"),
        ({1.2: 0.7}, SCALING_CODES, ""),
        ({1: 0, 1.15: 1}, SCALING_CODES, ""),
        ({1: 0}, STALL_CODES, ""),
        ({1: None}, STALL_CODES, ""),
        ({1.9: None}, SCALING_CODES | STALL_CODES, ""),
    ],
    ids=["half", "slight", "late", "short_pause", "pause", "abort", "late_abort"],
)
def test_scaling_pause_or_abort_invalidates_episode(
    scaling_by_time, expected_codes, percentage_pattern, setting_overrides
):
    robot = create_virtual_robot("trajectory", **setting_overrides)
    fault = run_failing_episode(robot, scaling_by_time)
    assert fault.code in expected_codes
    assert re.search(percentage_pattern, fault.message)
    robot.run_for(0.5)
    robot.controller.speed_scaling = 1
    resume_time = robot.time
    robot.run_for(2)
    assert np.ptp(robot.get_history(since=resume_time).position, axis=0).max() < 0.02


@pytest.mark.parametrize("lag", [0.03, 0.15])
def test_servo_lag_is_not_reported_as_speed_scaling(lag):
    class LaggingBackend(CompiledBackend):
        def reset(self, conditions):
            dynamics = replace(conditions.dynamics, lag=np.full(2, lag))
            super().reset(replace(conditions, dynamics=dynamics))

    robot = create_virtual_robot(
        "trajectory", create_physics=LaggingBackend, duration=1, sim_delay=0.05
    )
    halfway_step = 25
    planned_position = [0.25, 0.4]  # half of the goal
    assert abs(robot.run_episode().position[halfway_step] - planned_position).max() > lag


def test_deployment_reports_tracking_error_and_speed():
    robot = create_virtual_robot("trajectory", sim_delay=0.05)
    robot.client.wait_for_permission()
    summary = robot.executor.deploy_solution(robot.create_solution)
    assert re.search(r"on time.* 0\.03 .*elbow", summary)
    robot.controller.speed_scaling = 0.5
    assert re.search("(49|50)%", robot.executor.deploy_solution(robot.create_solution))
    assert robot.get_history().position[-1] == pytest.approx([0.5, 0.8], abs=0.01)


@pytest.mark.parametrize(
    ("stiffness", "goal", "duration"),
    [(30, [0.5, 0.8], 2), (30, [0.3, 0.2], 4), (100, [0.3, 0.2], 4)],
)
def test_sagging_servo_is_scored_and_holds_its_position(stiffness, goal, duration):
    robot = create_servo_robot(stiffness, urdf=VERTICAL_ARM_URDF, goal=goal, duration=duration)
    for _ in range(2):
        robot.run_episode()
        robot.run_for(2)
        position = robot.simulation.get_true_state().position
        expected_sag = compute_gravity_torque(position) / stiffness
        assert goal - position == pytest.approx(expected_sag, abs=0.003)
    assert robot.is_armed


@pytest.mark.parametrize(("friction", "home_tolerance"), [(0.09, 0.05), (0.15, 0.1)])
def test_friction_is_not_reported_as_speed_scaling(friction, home_tolerance):
    stiffness = 20
    goal = [0.3, 0.2]
    robot = create_servo_robot(
        stiffness, sim_friction=friction, goal=goal, duration=4, home_tolerance=home_tolerance
    )
    expected_error = SHOULDER_EFFORT_LIMIT_NM * friction / stiffness
    for _ in range(2):
        recording = robot.run_episode()
        assert goal[0] - recording.position[-1, 0] == pytest.approx(expected_error, abs=0.01)


def test_sticking_servo_is_scored_and_then_fails_homing():
    robot = create_servo_robot(stiffness=20, sim_friction=0.25)
    robot.run_episode()
    fault = run_failing_episode(robot)
    assert fault.code is FaultCode.RESET_FAILED
    assert re.search(r"shoulder settled 0\.1\d", fault.message)


def test_end_error_beyond_servo_range_is_tracking_error():
    robot = create_servo_robot(stiffness=10, urdf=VERTICAL_ARM_URDF)
    fault = run_failing_episode(robot)
    assert fault.code is FaultCode.TRACKING_ERROR
    assert "shoulder" in fault.message
    assert not robot.is_armed


def test_scaling_of_sticking_servo_is_detected():
    fault = run_failing_episode(create_servo_robot(stiffness=100, sim_friction=0.3), {0: 0.9})
    assert fault.code is FaultCode.SPEED_SCALED
    assert re.search("(89|90|91)%", fault.message)


@pytest.mark.parametrize(
    ("scaling_by_time", "expected_codes"), [({0: 0.8}, SCALING_CODES), ({1.5: 0}, STALL_CODES)]
)
def test_scaling_or_pause_of_sagging_servo_is_detected(scaling_by_time, expected_codes):
    robot = create_servo_robot(stiffness=60, urdf=VERTICAL_ARM_URDF)
    assert run_failing_episode(robot, scaling_by_time).code in expected_codes
