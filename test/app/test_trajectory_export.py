"""Exported motions, interpolated by quintics as joint_trajectory_controller does."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose
from scipy.interpolate import BPoly, CubicHermiteSpline

from bpe_ros.app.trajectory_export import format_joint_trajectory, format_motion_table
from bpe_ros.core.parameterization import Solution
from bpe_ros.policies.waypoints import WaypointPolicy
from bpe_ros.recordings.reader import read_series
from bpe_ros.robot.joint_trajectory import create_spline_trajectory
from bpe_ros.storage.controller import Controller
from bpe_ros.tasks import create_task
from bpe_ros.training.problem import create_problem
from test.support.robots import create_task_settings
from test.support.virtual_robot import VirtualRobot

DURATION_S = 0.84


def create_short_motion(rate=100, **setting_overrides):
    """Return the problem and the controller of a dmp that takes 0.84 s of a 2.5 s episode."""
    settings = create_task_settings(
        policy="dmp", rate=rate, duration=[0.5, 2.5], **setting_overrides
    )
    problem = create_problem(settings)
    members = problem.policy.get_search_space(np.random.default_rng(0)).mean[None]
    members[0, -1] = np.arcsin(2 * (DURATION_S - 0.5) / (problem.policy.duration - 0.5) - 1) - 0.5
    return problem, Controller(Solution(problem.policy, members))


def create_waypoint_motion(path):
    problem = create_problem(create_task_settings(policy="dmp", rate=100))
    policy = WaypointPolicy.for_robot(problem.task.robot, len(path) - 1)
    return problem, Controller(policy.create_solution(path))


def interpolate_export(problem, controller):
    points = yaml.safe_load(format_joint_trajectory(controller, problem))["points"]
    durations = [point["time_from_start"] for point in points]
    time = [duration["sec"] + duration["nanosec"] / 1e9 for duration in durations]
    states = [[point["positions"], point["velocities"], point["accelerations"]] for point in points]
    assert states[0][1:] == states[-1][1:] == [[0, 0], [0, 0]]
    return BPoly.from_derivatives(time, np.array(states))


def assert_export_matches_checked_spline(problem, controller):
    robot = problem.task.robot
    period = robot.control_period
    quintic = interpolate_export(problem, controller)
    trajectory = create_spline_trajectory(controller.trajectory(), period, robot.driven_limits)
    checked = CubicHermiteSpline(trajectory.time, trajectory.position, trajectory.velocity)
    time = np.linspace(0, quintic.x[-1], 5000)
    checked_time = (time - period / 2).clip(0, trajectory.time[-1])
    acceleration = np.diff(trajectory.velocity, axis=0) / np.diff(trajectory.time)[:, None]
    peak_acceleration = abs(acceleration).max()
    tolerance = 1.01 * peak_acceleration * period**2 / 24
    assert_allclose(quintic(time), checked(checked_time), rtol=0, atol=tolerance)
    assert_allclose(quintic(quintic.x[-1]), trajectory.position[-1], rtol=0, atol=1e-9)
    assert abs(quintic(time, 1)).max() <= abs(trajectory.velocity).max() * (1 + 1e-6)
    assert abs(quintic(time, 2)).max() <= peak_acceleration * (1 + 1e-6)
    peak_jerk = abs(np.diff(acceleration, axis=0, prepend=0, append=0)).max() / period
    assert abs(quintic(time, 3)).max() <= peak_jerk * (1 + 1e-3)
    return quintic


@pytest.mark.parametrize(("rate", "max_jerk"), [(100, None), (100, 70), (300, 120)])
def test_joint_trajectory_ends_with_motion_and_keeps_limits(rate, max_jerk):
    quintic = assert_export_matches_checked_spline(*create_short_motion(rate, max_jerk=max_jerk))
    assert DURATION_S <= quintic.x[-1] <= DURATION_S + 3.001 / rate


@pytest.mark.parametrize("final_speed", [0.05001, 0.07, 0.63])
def test_joint_trajectory_includes_braking_of_motion_that_ends_at_speed(final_speed):
    time = np.linspace(0, 1, 101)
    ramp = np.minimum(time, 0.5) ** 2 + np.maximum(time - 0.5, 0)
    problem, controller = create_waypoint_motion(np.outer(ramp, [final_speed, 0]))
    quintic = interpolate_export(problem, controller)
    assert quintic.x[-1] == pytest.approx(1.01 + final_speed / 5)
    assert abs(quintic(np.linspace(0, quintic.x[-1], 5000), 2)).max() <= 5.01


def test_waypoints_keep_initial_rest_and_lose_final_rest():
    phase = np.clip(np.linspace(-0.5, 1.5, 201), 0, 1)
    problem, controller = create_waypoint_motion(np.outer(phase**2 * (3 - 2 * phase), [0.5, 0.8]))
    assert assert_export_matches_checked_spline(problem, controller).x[-1] == pytest.approx(1.52)
    assert format_motion_table(controller, problem).splitlines()[-1].startswith("1.5,0.5,0.8,0,0,")


def test_table_has_derivatives_and_is_read_back():
    problem, controller = create_short_motion()
    table_path = Path("motion.csv")
    table_path.write_text(format_motion_table(controller, problem))
    table = np.loadtxt(table_path, delimiter=",", skiprows=1)
    time, position, velocity, acceleration = np.split(table, [1, 3, 5], axis=1)
    assert time[-1, 0] == pytest.approx(DURATION_S, abs=0.0101)
    assert_allclose(position, controller.trajectory()[: len(table)], atol=1e-12)
    phase = time / DURATION_S
    displacement = np.array([0.5, 0.8])
    assert_allclose(velocity, 6 * phase * (1 - phase) * displacement / DURATION_S, atol=0.01)
    expected_acceleration = (6 - 12 * phase) * displacement / DURATION_S**2
    assert_allclose(acceleration[2:-2], expected_acceleration[2:-2], atol=0.3)

    series = read_series(table_path, ("shoulder", "elbow"))
    assert_allclose(series.position, position)
    assert_allclose(series.velocity, velocity)
    settings = create_task_settings(task="track", trajectory="motion.csv", goal=None, rate=100)
    assert_allclose(create_task(settings).reference.position, position, atol=1e-4)


def test_deployment_ends_with_motion():
    _, controller = create_short_motion(rate=50)
    robot = VirtualRobot(policy="dmp", duration=[0.5, 2.5])
    robot.client.wait_for_permission()
    robot.executor.deploy_solution(lambda: controller.solution)
    (motion,) = [command for command in robot.commands if np.ptp(command.position) > 0.5][:1]
    assert motion.time[-1] == pytest.approx(DURATION_S, abs=0.061)
    assert robot.simulation.get_true_state().position == pytest.approx([0.5, 0.8], abs=1e-4)
