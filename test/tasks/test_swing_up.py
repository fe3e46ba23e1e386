"""Swing-ups, and goals by joint name in which a joint is free."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.policies.balancing import BalancingPolicy
from bpe_ros.tasks import create_task
from test.support.episodes import create_resting_trajectory
from test.support.robots import create_task_settings

REACTION_WHEEL_URDF = """<robot name="reaction_wheel">
  <link name="base"/>
  <link name="rod"><inertial><origin xyz="0 0 -0.1"/><mass value="0.2"/>
    <inertia ixx="5e-4" iyy="5e-4" izz="5e-5" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <link name="disk"><inertial><origin xyz="{imbalance} 0 0"/><mass value="0.1"/>
    <inertia ixx="3e-4" iyy="6e-4" izz="3e-4" ixy="0" ixz="0" iyz="0"/></inertial></link>
  <joint name="pivot" type="continuous">
    <parent link="base"/><child link="rod"/><axis xyz="0 1 0"/>
  </joint>
  <joint name="wheel" type="continuous">
    <parent link="rod"/><child link="disk"/><origin xyz="0 0 -0.15"/><axis xyz="0 1 0"/>
    <limit effort="0.1" velocity="300"/>
  </joint>
</robot>"""
REWARD_CODE = "def reward(episode):\n    return -abs(episode.position - episode.goal)[:, 1]"


def create_wheel_task(wheel_goal="free", imbalance=0.0, **setting_overrides):
    settings = create_task_settings(
        urdf=REACTION_WHEEL_URDF.format(imbalance=imbalance),
        code=REWARD_CODE,
        passive=["pivot"],
        goal={"pivot": np.pi, "wheel": wheel_goal},
        rate=100,
        policy="mlp",
        **setting_overrides,
    )
    return create_task(settings)


def bind_initial_policy(task):
    policy = task.create_policy()
    assert isinstance(policy, BalancingPolicy)
    mean = policy.get_search_space(np.random.default_rng(0)).mean
    return policy.bind_parameters(mean[None, None])  # (1 candidate, 1 member, n)


def compute_command(controller, position, velocity=(0, 0)):
    signals = {JOINT_POSITION: np.array([position]), JOINT_VELOCITY: np.array([velocity])}
    return controller.compute_commands(0.0, signals).item()


def test_home_and_goal_by_name_equal_lists():
    task_from_names = create_task(create_task_settings(home={"elbow": 0.3}, goal={"shoulder": 0.5}))
    task_from_lists = create_task(create_task_settings(home=[0, 0.3], goal=[0.5, 0.3]))
    assert task_from_names.robot.home.tolist() == [0, 0.3]
    assert task_from_names.goal.position.tolist() == [0.5, 0.3]
    assert task_from_names.create_policy() == task_from_lists.create_policy()


@pytest.mark.parametrize("setting_name", ["home", "goal"])
def test_unknown_joint_name_is_rejected(setting_name):
    with pytest.raises(BpeError, match=f"{setting_name}.*knee"):
        create_task(create_task_settings(**{setting_name: {"knee": 1}}))


def test_episode_goal_of_free_joint_is_its_home():
    code = (
        "def reward(episode):\n    return {'shoulder': episode.goal[0], 'elbow': episode.goal[1]}"
    )
    goal = {"shoulder": "free", "elbow": 1}
    task = create_task(create_task_settings(code=code, home={"shoulder": 0.25}, goal=goal))
    terms = task.itemize_return(create_resting_trajectory(task, [2, 0])).terms
    assert terms == {"shoulder": 0.25, "elbow": 1}


@pytest.mark.parametrize("policy_kind", ["pd", "dmp"])
def test_setpoint_policy_rejects_only_free_driven_joint(policy_kind):
    goal = {"shoulder": 0.5, "elbow": "free"}
    with pytest.raises(BpeError, match=f"{policy_kind} needs a goal position for elbow"):
        create_task(create_task_settings(policy=policy_kind, goal=goal))
    task = create_task(create_task_settings(policy=policy_kind, goal=goal, passive=["elbow"]))
    assert task.create_policy().goal == (0.5,)


@pytest.mark.parametrize(("wheel_goal", "rotated_wheel_shortfall"), [("free", 0.0), (0.0, 0.5)])
def test_balance_ignores_only_free_joint(wheel_goal, rotated_wheel_shortfall):
    task = create_wheel_task(wheel_goal)
    assert task.is_swing_up
    assert task.prior_sigma_scale == 0.1
    positions = [[0, -np.pi], [2, np.pi], [0, np.pi + 0.14], [0, np.pi + 0.16], [0, 0]]
    episodes = create_resting_trajectory(task, positions)
    shortfalls = np.array([0, rotated_wheel_shortfall, 0.4, 0.6, 1])
    penalty_fraction = 0.15
    return_range = np.pi * task.step_count  # between resting upright and resting at home
    full_penalty = penalty_fraction * return_range
    assert_allclose(task.compute_balance_penalties(episodes), full_penalty * shortfalls, atol=1e-9)
    assert_array_equal(task.success_criterion.classify_episodes(episodes), shortfalls <= 0.5)


def test_free_joint_that_is_unstable_needs_no_swing_up():
    urdf = REACTION_WHEEL_URDF.format(imbalance=0)
    goal = {"pivot": "free", "wheel": 1}
    settings = create_task_settings(urdf=urdf, passive=["pivot"], home={"pivot": np.pi}, goal=goal)
    task = create_task(settings)
    assert not task.is_swing_up
    assert task.success_criterion is None


@pytest.mark.parametrize("interface", ["effort", "velocity"])
@pytest.mark.parametrize("imbalance", [0.0, 2e-4])
def test_stabilizer_is_independent_of_free_angle(interface, imbalance):
    controller = bind_initial_policy(create_wheel_task(imbalance=imbalance, interface=interface))
    commands = [compute_command(controller, [angle, np.pi + 0.01]) for angle in (0, 1.5, np.pi, 40)]
    assert abs(commands[0]) > 1e-3
    assert_allclose(commands, commands[0], rtol=1e-6)
    assert compute_command(controller, [0, 0.01]) == 0  # the untrained network acts at the bottom


def test_free_joint_with_position_commands_keeps_its_stabilizer():
    assert isinstance(create_wheel_task(interface="position").create_policy(), BalancingPolicy)


def test_stabilizer_balances_from_any_wheel_angle():
    task = create_wheel_task()
    controller = bind_initial_policy(task)
    dynamics = task.robot.rigid_body_dynamics
    inverse_mass = np.linalg.inv(dynamics.compute_mass_matrix(task.goal.position))  # constant
    position = np.array([2.5, np.pi + 0.05])
    velocity = np.zeros(2)
    command = 0.0
    period = task.robot.control_period
    for _ in range(500):
        delayed_effort = np.array([command, 0])
        command = compute_command(controller, position, velocity)
        acceleration = inverse_mass @ (delayed_effort - dynamics.compute_gravity_torque(position))
        position = position + period * velocity + period**2 / 2 * acceleration
        velocity = velocity + period * acceleration
    assert_allclose([position[1] - np.pi, *velocity], 0, atol=0.01)
    assert abs(position[0] - 2.5) > 0.1  # the wheel does not return


def test_refit_changes_only_adaptable_values():
    task = create_wheel_task()
    policy = task.create_policy()
    dynamics = task.robot.default_dynamics
    refitted = task.refit_policy(policy, dynamics.scale_masses(1.3))
    assert refitted.gain_matrix != policy.gain_matrix
    assert refitted.get_traits() == policy.get_traits()
    assert refitted.observation == policy.observation
    assert task.refit_policy(policy, replace(dynamics, gain=0 * dynamics.gain)) is policy
