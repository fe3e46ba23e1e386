"""Plans and regulators, against a pendulum's equation and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import solve_discrete_are

from benchmarks.swing_up_system import load_swing_up_settings
from bpe_ros.planning.feedback import FeedbackCost, design_regulators
from bpe_ros.planning.planner import PlannerConfig, SwingUpPlanner
from bpe_ros.planning.problem import create_swing_up_problem
from bpe_ros.tasks import create_task
from test.support.robots import create_task_settings

# A point mass of 1 kg at 0.5 m, which hangs at the angle 0. Lifting it directly takes 4.9 N m.
PENDULUM_URDF = """<robot name="pendulum">
  <link name="base"/>
  <link name="bob"><inertial><origin xyz="0 0 -0.5"/><mass value="1"/>
    <inertia ixx="1e-9" iyy="1e-9" izz="1e-9" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="hinge" type="continuous">
    <parent link="base"/><child link="bob"/><axis xyz="0 1 0"/><limit effort="2.5" velocity="20"/>
  </joint>
</robot>"""
QUICK_CONFIG = PlannerConfig(duration_count=2, guess_count=2)


def create_planner(task, max_duration, **dynamics_changes):
    dynamics = replace(task.robot.default_dynamics, **dynamics_changes)
    problem = create_swing_up_problem(task.robot, task.goal, dynamics)
    return SwingUpPlanner(problem, max_duration, QUICK_CONFIG)


def create_pendulum_task(**setting_overrides):
    return create_task(create_task_settings(urdf=PENDULUM_URDF, goal=[np.pi], **setting_overrides))


@pytest.mark.parametrize("home", [0, 1.5, -3])
def test_scales_and_rest_position_match_closed_forms(home):
    problem = create_planner(create_pendulum_task(home=[home]), 3).fine_model.problem
    assert_allclose(problem.rest_position, 0, atol=1e-6)
    assert problem.time_constant == pytest.approx(np.sqrt(0.5 / 9.81), rel=1e-4)
    assert problem.swing_period == pytest.approx(2 * np.pi * np.sqrt(0.5 / 9.81), rel=1e-4)


@pytest.mark.parametrize("delay", [0.0, 0.03])
def test_plan_satisfies_delayed_pendulum_equation(delay):
    planner = create_planner(create_pendulum_task(), 3, delay=np.array(delay))
    plan = planner.search_plans(np.random.default_rng(0))[0]

    def compute_derivative(time, state):
        index = int(np.floor((time - delay) / plan.period))
        torque = plan.commands[index, 0] if index >= 0 else 0
        return [state[1], (torque - 9.81 * 0.5 * np.sin(state[0])) / 0.25]

    for index in range(0, plan.knot_count - 10, 10):
        time_span = plan.period * np.array([index, index + 10])
        solution = solve_ivp(compute_derivative, time_span, plan.states[index], max_step=0.001)
        assert_allclose(solution.y[:, -1], plan.states[index + 10], atol=0.03)
    assert_allclose(abs(plan.states[[0, -1]]), [[0, 0], [np.pi, 0]], atol=1e-6)
    assert abs(plan.commands).max() < 0.8 * 2.5


def test_plan_keeps_a_short_rail():
    """Without its limits, the cart would travel 0.4 m from the center."""
    urdf = create_task(load_swing_up_settings("cart-pole")).robot.model.urdf.replace("1.2", "0.3")
    settings = create_task_settings(urdf=urdf, passive=["hinge"], goal=[0, np.pi])
    plan = create_planner(create_task(settings), 4).search_plans(np.random.default_rng(0))[0]
    assert abs(plan.states[:, 0]).max() < 0.25
    assert plan.max_defect < 0.01


def test_gains_at_goal_equal_those_of_scipy_for_a_delay_of_one_period():
    model = create_planner(create_pendulum_task(), 3, delay=np.array(0.02)).fine_model
    cost = FeedbackCost(smoothness=0, state_limit=0)
    window = model.create_rest_window(np.array([np.pi]))
    gains = design_regulators(model, window[None], [cost]).gains[0, 0, 0]

    rate = np.sqrt(9.81 / 0.5)
    cosh = np.cosh(0.02 * rate)
    sinh = np.sinh(0.02 * rate)
    a = np.array(
        [[cosh, sinh / rate, (cosh - 1) / 4.905], [rate * sinh, cosh, 4 * sinh / rate], [0, 0, 0]]
    )
    b = np.array([[0], [0], [1]])
    q = np.diag([cost.swinging_position, cost.swinging_velocity / rate**2, 0])
    r = np.array([[cost.command / 2.5**2]])
    p = solve_discrete_are(a, b, q, r)
    assert_allclose(gains, np.linalg.solve(r + b.T @ p @ b, b.T @ p @ a)[0], rtol=0.02)
