"""`max_jerk` and `min_clearance`, checked against SciPy splines and closed-form distances."""

import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline

import bpe_ros
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from bpe_ros.core.parameterization import Solution
from bpe_ros.hardware.homing_path import plan_homing_path
from bpe_ros.policies.waypoints import WaypointPolicy
from bpe_ros.robot.joint_trajectory import create_linear_trajectory, create_spline_trajectory
from bpe_ros.simulation.dynamics_model import DynamicsModel
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.tasks import create_task
from bpe_ros.tasks.margins import compute_limit_margins
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG
from bpe_ros.training.initializers import find_initial_solution
from bpe_ros.training.initializers.base import InitializerContext
from bpe_ros.training.problem import create_problem
from bpe_ros.training.validation import check_motion
from test.support.robots import COLLISION_URDF, create_task_settings, write_task_files
from test.support.virtual_robot import VirtualRobot

PERIOD_S = 0.02
PHASE = np.linspace(0, 1, 101)
SMOOTHSTEP = PHASE**2 * (3 - 2 * PHASE)
POST_CENTER = np.array([0.75, 0.5])
POST_RADIUS = 0.03
POST = {"post": {"sphere": POST_RADIUS, "at": [*POST_CENTER.tolist(), 0]}}
STRAIGHT_CLEARANCE = np.linalg.norm(POST_CENTER) - np.hypot(0.8, 0.02) - POST_RADIUS
SWEEP = np.outer(SMOOTHSTEP, [1.2, 0])


def compute_peak_jerk(path, period=PERIOD_S):
    padded_path = np.pad(path, ((2, 2), (0, 0)), mode="edge")
    return abs(np.diff(padded_path, 3, axis=0)).max(axis=0) / period**3


def compute_post_distance(path):
    """Return the distance from the forearm's cylinder to the post."""
    elbow = 0.4 * np.exp(1j * path[:, 0])
    center = (complex(*POST_CENTER) - elbow) * np.exp(-1j * path.sum(axis=1))
    axial_gap = np.maximum(abs(center.real - 0.225) - 0.175, 0)
    radial_gap = np.maximum(abs(center.imag) - 0.02, 0)
    return np.hypot(axial_gap, radial_gap) - POST_RADIUS


def create_motion_task(**setting_overrides):
    return create_task(create_task_settings(policy="dmp", **setting_overrides))


def create_post_task(min_clearance, **setting_overrides):
    setting_values = {"urdf": COLLISION_URDF, "objects": POST} | setting_overrides
    return create_motion_task(min_clearance=min_clearance, **setting_values)


def find_first_path(**setting_overrides):
    settings = create_task_settings(policy="dmp", **setting_overrides)
    problem = create_problem(settings)
    context = InitializerContext(problem=problem, settings=settings, config=DEFAULT_TRAINING_CONFIG)
    solution = find_initial_solution(context).solution
    assert check_motion(problem.task.robot, solution) is None
    return solution.policy.compute_path(solution.members)


@pytest.mark.parametrize(
    "overrides",
    [
        {"max_jerk": 3.5},  # the lowest possible jerk is 32 * 0.8 / 2³ = 3.2
        {"max_jerk": [3, 5], "duration": [1, 2.2]},
        {"max_jerk": 12, "rate": 500},
        {"max_jerk": 20, "max_speed": 0.6},
    ],
)
def test_first_motion_keeps_jerk_limit(overrides):
    path = find_first_path(**overrides)
    assert (compute_peak_jerk(path, 1 / overrides.get("rate", 50)) <= overrides["max_jerk"]).all()
    assert path[-1] == pytest.approx([0.5, 0.8], abs=1e-4)


def test_demonstration_is_smoothed_to_keep_jerk_limit():
    demonstration = np.outer(SMOOTHSTEP, [0.5, 0.8])
    np.savetxt("taught.csv", np.column_stack([2 * PHASE, demonstration]), delimiter=",")
    path = find_first_path(max_jerk=20, init_from="taught.csv")
    assert compute_peak_jerk(path).max() <= 20 < compute_peak_jerk(demonstration).max()
    assert abs(path - demonstration).max() < 0.02


def test_goal_directions_of_basis_keep_jerk_low():
    policy = create_motion_task(goal="free", max_jerk=5).create_policy()
    basis = policy.compute_basis()
    mean = policy.get_search_space(np.random.default_rng(0)).mean
    path = policy.compute_path((mean + 8 * basis[:, 0])[None])
    assert path[-1] == pytest.approx([0.8, 0], abs=1e-4)
    assert compute_peak_jerk(path).max() < 5
    coordinates = policy.project_onto_basis(basis.T)
    np.testing.assert_allclose(coordinates, np.eye(len(coordinates)), atol=1e-6)


@pytest.mark.parametrize(("factor", "is_valid"), [(1.02, True), (0.98, False)])
def test_check_and_margin_agree_with_jerk_of_waypoints(factor, is_valid):
    path = np.outer(PHASE**3 * (10 - 15 * PHASE + 6 * PHASE**2), [0.5, 0.8])
    robot = create_motion_task(max_jerk=[100, float(factor * compute_peak_jerk(path)[1])]).robot
    policy = WaypointPolicy.for_robot(robot, 100)
    solution = policy.create_solution(path)
    fault = check_motion(robot, solution)
    assert (fault is None) if is_valid else (fault.code is FaultCode.JERK_LIMIT)
    assert (compute_limit_margins(robot, policy, solution.members)[0] > 0) == is_valid


def test_homing_and_final_braking_keep_jerk_limit():
    robot = create_motion_task(max_jerk=4).robot
    limits = robot.driven_limits
    homing = create_linear_trajectory(np.zeros(2), np.array([0.1, -0.3]), np.full(2, 0.5), limits)
    half_path = np.outer(PHASE**3 * (10 - 15 * PHASE + 6 * PHASE**2), [0.2, 0.4])[:51]
    braking = create_spline_trajectory(half_path, PERIOD_S, limits)
    for trajectory, period in ((homing, 0.001), (braking, PERIOD_S)):
        assert robot.check_trajectory(trajectory) is None
        spline = CubicHermiteSpline(trajectory.time, trajectory.position, trajectory.velocity)
        time = np.arange(0, trajectory.time[-1] + period, period).clip(max=trajectory.time[-1])
        assert 2 < compute_peak_jerk(spline(time), period).max() <= 4.001


@pytest.mark.parametrize("interface", ["position", "velocity"])
def test_streamed_commands_keep_jerk_limit(interface):
    task = create_task(create_task_settings(interface=interface, policy="linear", max_jerk=200))
    policy = task.create_policy()
    members = np.random.default_rng(0).normal(size=(1, policy.parameter_count))
    with Simulator(task, DynamicsModel()) as simulator:
        command = simulator.run_nominal_episode(Solution(policy, members)).command
    order = 3 if interface == "position" else 2
    assert 20 < abs(np.diff(command, order, axis=0)).max() / PERIOD_S**order <= 200.001


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ({"max_jerk": 10}, "max_jerk"),
        ({"max_jerk": [1, 2, 3], "policy": "dmp"}, "max_jerk"),
        ({"min_clearance": 0.05, "objects": POST, "interface": "position"}, "min_clearance"),
        ({"min_clearance": 0.05, "policy": "dmp"}, "min_clearance"),
    ],
)
def test_limit_that_cannot_apply_is_refused(overrides, name):
    with pytest.raises(BpeError, match=name):
        create_task(create_task_settings(urdf=COLLISION_URDF, **overrides))


def test_clearance_is_checked_at_its_closed_form_value():
    assert compute_post_distance(SWEEP).min() == pytest.approx(STRAIGHT_CLEARANCE, abs=1e-4)
    assert create_post_task(float(STRAIGHT_CLEARANCE) - 0.001).robot.check_path(SWEEP) is None
    fault = create_post_task(float(STRAIGHT_CLEARANCE) + 0.001).robot.check_path(SWEEP)
    assert fault.code is FaultCode.CLEARANCE_LIMIT


def test_clearance_omits_allowed_pairs_and_holds_near_pairs_at_their_home_distance():
    allowed_task = create_post_task(0.1, may_touch={"post": "fore"})
    assert allowed_task.robot.check_path(SWEEP) is None
    table = {"table": {"box": [2, 2, 0.1], "at": [0, 0, -0.08]}}  # 1 cm below the links
    assert create_post_task(0.1, objects=table).robot.check_path(SWEEP) is None
    home = np.array([0.45, 0])
    assert STRAIGHT_CLEARANCE < compute_post_distance(home[None])[0] < 0.15
    robot = create_post_task(0.15, home=home.tolist()).robot
    assert robot.check_path(home - 0.1 * SWEEP) is None
    assert robot.check_path(home + 0.1 * SWEEP).code is FaultCode.CLEARANCE_LIMIT


def test_simulation_checks_clearance_of_executed_path():
    task = create_post_task(0.1)
    safe_path = 0.1 * SWEEP
    solution = WaypointPolicy.for_robot(task.robot, 100).create_solution(safe_path)
    with Simulator(task, DynamicsModel()) as simulator:
        episodes = simulator.run_episodes(
            solution.policy, solution.members[None], task.create_home_conditions()
        )
    assert not task.robot.check_episodes(episodes)
    episodes.position[0, 0] = SWEEP
    assert task.robot.check_episodes(episodes)[0, 0].code is FaultCode.CLEARANCE_LIMIT


def test_first_motion_and_homing_detour_to_keep_clearance():
    path = find_first_path(urdf=COLLISION_URDF, objects=POST, goal=[1.2, 0], min_clearance=0.1)
    assert compute_post_distance(path).min() >= 0.1
    waypoints = plan_homing_path(create_post_task(0.1).robot, path[-1], [path], lambda: None)
    corners = np.vstack([path[-1], waypoints])
    homing_path = np.vstack(np.linspace(corners[:-1], corners[1:], 100))
    assert compute_post_distance(homing_path).min() >= 0.1 - 1e-3


@pytest.mark.parametrize(
    ("overrides", "code"),
    [({"max_jerk": 10}, FaultCode.JERK_LIMIT), ({"min_clearance": 0.1}, FaultCode.CLEARANCE_LIMIT)],
)
def test_safety_monitor_refuses_violation(overrides, code):
    robot = VirtualRobot(policy="dmp", urdf=COLLISION_URDF, objects=POST, **overrides)
    trajectory = create_spline_trajectory(SWEEP, PERIOD_S, robot.task.robot.driven_limits)
    robot.request_trajectory(trajectory)
    assert robot.stop_fault.code is code


@pytest.mark.slow
def test_learned_fastest_motion_approaches_jerk_optimum():
    code = "def reward(episode):\n    return -episode.duration"
    settings_file = write_task_files(code=code, policy="dmp", duration=[0.4, 2], max_jerk=30)
    result = bpe_ros.learn(settings_file, backend="fast", episodes=60, seed=0)
    controller = result.controller
    assert compute_peak_jerk(controller.trajectory()).max() <= 30
    (duration,) = controller.policy.bind_parameters(controller.members[None]).duration
    assert duration == pytest.approx((32 * 0.8 / 30) ** (1 / 3), rel=0.05)


@pytest.mark.slow
def test_episodes_with_homing_pass_safety_monitor_under_both_limits():
    limits = {"max_jerk": 40, "min_clearance": 0.1, "objects": POST, "goal": [1.2, 0]}
    path = find_first_path(urdf=COLLISION_URDF, **limits)
    robot = VirtualRobot(policy="dmp", urdf=COLLISION_URDF, **limits)
    solution = WaypointPolicy.for_robot(robot.task.robot, 100).create_solution(path)
    for _ in range(2):
        robot.run_episode(solution)
    assert compute_post_distance(robot.get_history().position).min() >= 0.1 - 1e-3
