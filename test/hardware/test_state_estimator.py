"""The estimate of a robot's state, and the faults of joint states that cannot be used."""

import itertools
import math

import pytest

from bpe_ros.core.faults import FaultCode, FaultError
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.hardware.messages import RequestKind
from bpe_ros.hardware.state_estimator import StateEstimator
from bpe_ros.hardware.wiring import create_wiring
from bpe_ros.tasks import load_task_robot
from test.support.robots import TWO_LINK_URDF, create_task_settings
from test.support.virtual_robot import (
    FAR_POSITION,
    START_TIME_S,
    VirtualRobot,
    create_virtual_robot,
)

JOINT_NAMES = ["shoulder", "elbow"]
DEGREES_PER_RADIAN = 57.3


def create_estimator(clock, **setting_overrides):
    settings = create_task_settings(**setting_overrides)
    robot = load_task_robot(settings)
    return StateEstimator(robot, create_wiring(robot, (), settings), clock)


def publish_state(state, stamp, positions=(0, 0), velocities=(0, 0), publisher_id="driver"):
    state.handle_joint_state(JOINT_NAMES, positions, velocities, [], stamp, publisher_id)


def test_joints_of_one_message_become_stale_together():
    ticks = itertools.count()
    state = create_estimator(lambda: next(ticks) / 1000)
    publish_state(state, stamp=1.0)
    faults = {state.check_validity(is_moving=False) for _ in range(300)} - {None}
    assert [fault.code for fault in faults] == [FaultCode.STATE_STALE]
    assert not any(name in fault.message for fault in faults for name in JOINT_NAMES)


def test_missing_joint_is_named():
    state = create_estimator(lambda: 1.0)
    assert state.check_validity(is_moving=False).code is FaultCode.STATE_MISSING
    state.handle_joint_state(["shoulder", "finger"], [0, 0], [], [], 1.0, "driver")
    fault = state.check_validity(is_moving=False)
    assert fault.code is FaultCode.STATE_MISSING
    assert "lacks elbow" in fault.message


@pytest.mark.parametrize(
    ("positions", "velocities"),
    [([0, math.nan], [0, 0]), ([0, 0], [0, math.inf]), ([0, 0], [0, math.nan])],
)
def test_non_finite_value_is_a_fault_and_is_not_used(positions, velocities):
    state = create_estimator(lambda: 1.0)
    publish_state(state, 1.0)
    publish_state(state, 1.01, positions, velocities)
    assert state.check_validity(is_moving=False).code is FaultCode.STATE_NOT_FINITE
    assert not state.position.any()
    assert not state.velocity.any()


def test_alternating_publishers_conflict_but_a_replacement_does_not():
    state = create_estimator(lambda: 1.0)
    publish_state(state, 1.0, publisher_id="first")
    publish_state(state, 1.01, publisher_id="second")
    assert state.check_validity(is_moving=False) is None
    publish_state(state, 1.02, publisher_id="first")
    assert state.check_validity(is_moving=False).code is FaultCode.STATE_PUBLISHER_CONFLICT


def test_backward_clock_jump_is_a_fault_only_during_a_motion():
    state = create_estimator(lambda: 1.0, use_sim_time=True)
    publish_state(state, 5.0)
    assert state.check_validity(is_moving=False).code is FaultCode.CLOCK_ERROR
    state.handle_clock(5.0)
    state.handle_clock(4.0)
    assert state.check_validity(is_moving=False) is None
    assert state.check_validity(is_moving=True).code is FaultCode.CLOCK_ERROR
    state.start_motion()
    assert state.check_validity(is_moving=True) is None


@pytest.mark.parametrize(("stamp_rate", "expected_fragment"), [(0.2, "s late"), (0, "0.15 s")])
def test_increasingly_late_or_repeated_stamps_are_stale(stamp_rate, expected_fragment):
    robot = VirtualRobot()
    robot.is_publishing = False
    initial_stamp = robot.state.stamp
    for step_index in range(1, 100):
        robot.run_for(0.005, send_heartbeats=True)
        publish_state(robot.monitor.state, initial_stamp + 0.005 * stamp_rate * step_index)
    assert robot.stop_fault.code is FaultCode.STATE_STALE
    assert expected_fragment in robot.stop_fault.message


def test_wrapped_angle_is_unwrapped_and_differentiated():
    robot = VirtualRobot(sim_velocity="none")

    start_time = START_TIME_S + 0.5  # `VirtualRobot` runs for 0.5 s on construction

    def rotate_shoulder(_):
        return [math.remainder(2 * (robot.simulation.time - start_time), math.tau), 0]

    robot.signal_overrides[JOINT_POSITION] = rotate_shoulder
    robot.run_for(4, send_heartbeats=True)
    assert robot.is_armed
    assert robot.monitor.state.position == pytest.approx([8, 0], abs=0.03)
    assert robot.monitor.state.velocity == pytest.approx([2, 0])


def test_velocity_resolves_whole_turns_of_fast_joint():
    stamp = 1.0
    urdf = TWO_LINK_URDF.replace('velocity="4"', 'velocity="300"')
    state = create_estimator(lambda: stamp, urdf=urdf)
    for index in range(20):
        stamp = 1.0 + 0.02 * index
        angle = math.remainder(5.0 * index, math.tau)  # 250 rad/s, over half a turn per sample
        publish_state(state, stamp, positions=(angle, 0), velocities=(250, 0))
    assert state.position[0] == pytest.approx(5.0 * 19)
    assert state.check_validity(is_moving=True) is None


def test_position_jump_stops_motion():
    robot = VirtualRobot()
    robot.send_test_request(RequestKind.HEARTBEAT)
    robot.signal_overrides[JOINT_POSITION] = lambda _: [0, 1]
    robot.run_for(0.02)
    assert robot.stop_fault.code is FaultCode.STATE_DISCONTINUOUS
    assert "elbow" in robot.stop_fault.message


def test_velocity_in_wrong_unit_is_a_fault():
    robot = create_virtual_robot("velocity", start_position=FAR_POSITION)
    robot.signal_overrides[JOINT_VELOCITY] = lambda velocity: velocity / DEGREES_PER_RADIAN
    with pytest.raises(FaultError) as error:
        robot.run_episode()
    assert error.value.fault.code is FaultCode.STATE_INCONSISTENT
