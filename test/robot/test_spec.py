"""The defaults that `RobotSpec` derives from its command interface, and its checks of motions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline

from bpe_ros.core.faults import FaultCode
from bpe_ros.robot.joint_trajectory import JointTrajectory
from test.robot.helpers import add_elbow_limit, create_episodes, create_trajectory_to_goal
from test.support.robots import TWO_LINK_URDF
from test.support.scenes import (
    BALL,
    EFFORT_STUB,
    POSITION_STUB,
    TRAJECTORY_STUB,
    WIRE,
    load_collision_robot,
    load_robot,
)

VERTICAL_URDF = TWO_LINK_URDF.replace('<axis xyz="0 0 1"/>', '<axis xyz="0 1 0"/>')


def get_fault_codes(faults):
    return {index: fault.code for index, fault in faults.items()}


@pytest.mark.parametrize(
    ("interface", "expected_delay", "expected_lag", "expected_coasting"),
    [
        (EFFORT_STUB, 0.01, 0, [True, False]),
        (POSITION_STUB, 0.01, 0.025, [False, False]),
        (TRAJECTORY_STUB, 0, 0, [False, False]),
    ],
)
def test_defaults_follow_command_interface(
    interface, expected_delay, expected_lag, expected_coasting
):
    robot = load_robot(interface, passive=["elbow"])
    assert robot.default_dynamics.delay == expected_delay
    assert robot.default_dynamics.lag.tolist() == [expected_lag] * 2
    assert robot.is_coasting.tolist() == expected_coasting


def test_holding_effort_balances_gravity_without_servo():
    robot = load_robot(EFFORT_STUB, urdf=VERTICAL_URDF)
    mass_moments = np.array([0.8, 0.2])  # about the shoulder and the elbow, in kg m
    np.testing.assert_allclose(robot.holding_effort, -9.81 * mass_moments)
    assert not replace(robot, command_interface=POSITION_STUB).holding_effort.any()


def test_robot_without_enforced_limits_has_no_delay_or_faults():
    robot = replace(load_robot(EFFORT_STUB, urdf=VERTICAL_URDF), enforces_limits=False)
    assert robot.default_dynamics.delay == 0
    assert not robot.holding_effort.any()
    assert robot.check_episodes(create_episodes(robot, [[0, 9]])) == {}


def test_dynamics_overrides_reach_inverse_dynamics():
    robot = load_robot(EFFORT_STUB, urdf=VERTICAL_URDF)
    doubled_dynamics = robot.default_dynamics.scale_masses(2)
    identified_robot = replace(robot, default_dynamics_override=doubled_dynamics)
    np.testing.assert_allclose(identified_robot.holding_effort, 2 * robot.holding_effort)
    loaded_robot = replace(identified_robot, nominal_dynamics_override=robot.default_dynamics)
    assert loaded_robot.default_dynamics is doubled_dynamics
    np.testing.assert_allclose(loaded_robot.holding_effort, robot.holding_effort)


@pytest.mark.parametrize(
    ("goal", "duration", "expected_code", "expected_text"),
    [
        ([0, 2.001], 3, FaultCode.POSITION_LIMIT, "elbow at 2"),
        ([0, 1.9], 0.94, FaultCode.SPEED_LIMIT, "elbow needs speed 3.03"),
        ([np.nan, 0], 1, FaultCode.INVALID_TRAJECTORY, "not finite"),
        ([0, 0], 0, FaultCode.INVALID_TRAJECTORY, "times"),
    ],
)
def test_trajectory_is_checked_between_points_without_tolerance(
    goal, duration, expected_code, expected_text
):
    trajectory = JointTrajectory(
        time=np.array([0, duration]), position=np.array([[0, 0], goal]), velocity=np.zeros((2, 2))
    )
    fault = load_robot().check_trajectory(trajectory)
    assert fault.code is expected_code
    assert expected_text in fault.message


@pytest.mark.parametrize("passive", [[], ["elbow"]])
def test_trajectory_over_effort_limit_is_rejected(passive):
    robot = load_robot(passive=passive)
    endpoints = np.array([[0, 0], [1.2, 0]])[:, : robot.driven_count]
    duration = 0.46  # within the speed limit, but over the effort limit
    spline = CubicHermiteSpline([0, duration], endpoints, np.zeros_like(endpoints))
    time = np.linspace(0, duration, 21)
    trajectory = JointTrajectory(
        time=time, position=spline(time), velocity=spline(time, 1).round(9)
    )
    fault = robot.check_trajectory(trajectory)
    assert fault.code is FaultCode.EFFORT_LIMIT
    assert "shoulder" in fault.message


def test_trajectory_must_end_at_rest():
    robot = load_robot()
    trajectory = create_trajectory_to_goal(robot, np.ones(2))
    trajectory.velocity[-1] = 0.1
    assert robot.check_trajectory(trajectory).code is FaultCode.INVALID_TRAJECTORY


def test_linear_trajectory_respects_jerk_limit_only_if_planned_with_it():
    robot = load_robot(urdf=add_elbow_limit('jerk="1"'))
    assert robot.check_trajectory(create_trajectory_to_goal(robot, np.ones(2))) is None
    fault = robot.check_trajectory(create_trajectory_to_goal(load_robot(), np.ones(2)))
    assert fault.code is FaultCode.JERK_LIMIT
    assert "elbow" in fault.message


def test_trajectory_through_obstacle_is_rejected():
    robot = load_collision_robot({"wire": WIRE})
    fault = robot.check_trajectory(create_trajectory_to_goal(robot, np.array([0.5, 0.8])))
    assert fault.code is FaultCode.COLLISION
    assert "fore" in fault.message
    assert "wire" in fault.message


def test_episode_check_reports_each_failed_episode_by_index():
    robot = load_collision_robot({"wire": WIRE}, command_interface=POSITION_STUB)
    episodes = create_episodes(robot, [[-0.5, 0], [0, -2.5], [0.5, 0.8]], condition_count=2)
    episodes.position[0, 1, -1] = np.nan
    assert get_fault_codes(robot.check_episodes(episodes)) == {
        (0, 1): FaultCode.SIMULATION_DIVERGED,
        (1, 0): FaultCode.POSITION_LIMIT,
        (1, 1): FaultCode.POSITION_LIMIT,
        (2, 0): FaultCode.COLLISION,
        (2, 1): FaultCode.COLLISION,
    }


def test_invalid_commanded_trajectory_fails_under_all_conditions():
    robot = load_robot()
    episodes = create_episodes(robot, [[0, 1], [0, 2.005]], condition_count=2)
    assert get_fault_codes(robot.check_episodes(episodes)) == {
        (1, 0): FaultCode.POSITION_LIMIT,
        (1, 1): FaultCode.POSITION_LIMIT,
    }
    assert replace(robot, command_interface=POSITION_STUB).check_episodes(episodes) == {}


def test_episode_check_accepts_pose_signals():
    objects = {"wire": WIRE, "ball": BALL | {"at": [0, 0, 1]}}
    robot = load_collision_robot(objects, command_interface=POSITION_STUB)
    episodes = create_episodes(robot, [[-0.5, 0], [0.5, 0.8]])
    poses = np.tile(robot.scene.compute_initial_poses(robot.home), (2, 1, len(episodes.time), 1, 1))
    episodes = episodes.with_signals(robot.scene.split_poses(poses))
    assert get_fault_codes(robot.check_episodes(episodes)) == {(1, 0): FaultCode.COLLISION}


def test_collision_prediction_looks_ahead_for_streamed_commands_only():
    position = np.zeros(2)
    velocity = np.ones(2)
    assert load_robot(POSITION_STUB).predict_position(position, velocity).tolist() == [0.1, 0.1]
    assert load_robot(TRAJECTORY_STUB).predict_position(position, velocity).tolist() == [0, 0]
