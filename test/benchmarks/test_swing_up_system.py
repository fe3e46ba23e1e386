"""The drives, the success criterion and the pushes of the swing-up test systems."""

from dataclasses import dataclass

import numpy as np
import pytest

from benchmarks.swing_up_pushes import PushTrial
from benchmarks.swing_up_system import (
    CART_TOLERANCE_M,
    UPRIGHT_TOLERANCE_RAD,
    Push,
    SwingUpSystem,
    compute_goal_tolerances,
    load_swing_up_settings,
)
from bpe_ros.core.faults import FaultCode
from bpe_ros.tasks import create_task


@dataclass
class ConstantController:
    command: float = 0.0

    def reset(self):
        pass

    def compute_command(self, signals):
        return np.array([self.command])


def create_system(name, seed=None, **overrides):
    return SwingUpSystem(create_task(load_swing_up_settings(name, **overrides)), seed)


@pytest.mark.parametrize(
    ("name", "expected_tolerances"),
    [
        ("cart-pole", [CART_TOLERANCE_M, UPRIGHT_TOLERANCE_RAD]),
        ("Furuta", [np.inf, UPRIGHT_TOLERANCE_RAD]),
        ("pendulum", [UPRIGHT_TOLERANCE_RAD]),
        ("reaction-wheel", [np.inf, UPRIGHT_TOLERANCE_RAD]),
        ("pendubot", [UPRIGHT_TOLERANCE_RAD] * 2),
        ("acrobot", [UPRIGHT_TOLERANCE_RAD] * 2),
        ("double-cart-pole", [CART_TOLERANCE_M, UPRIGHT_TOLERANCE_RAD, UPRIGHT_TOLERANCE_RAD]),
    ],
)
def test_only_poles_and_carts_have_a_goal_tolerance(name, expected_tolerances):
    task = create_task(load_swing_up_settings(name))
    assert compute_goal_tolerances(task).tolist() == expected_tolerances


def test_pendubot_at_lower_equilibrium_is_not_successful():
    """The elbow is at the goal angle, so only the shoulder shows the failure."""
    system = create_system("pendubot", duration=1)
    episode = system.run_episode(ConstantController())
    assert episode.fault is None
    assert abs(episode.true_position[:, 1]).max() < UPRIGHT_TOLERANCE_RAD
    assert not system.is_episode_successful(ConstantController())


def test_goal_errors_are_absolute_link_angles():
    elbow_and_shoulder = np.array([0.1 + 2 * np.pi, 0.15 - np.pi])
    errors = create_system("acrobot").compute_goal_errors(elbow_and_shoulder)
    assert errors == pytest.approx([0.25, 0.15], abs=1e-4)


def test_velocity_servo_reaches_its_command():
    system = create_system("cart-pole-velocity", seed=3)
    episode = system.run_episode(ConstantController(0.3), step_count=40)
    assert episode.true_position[-1, 0] - episode.true_position[-21, 0] == pytest.approx(0.3, 0.02)


def test_position_servo_reaches_its_command():
    system = create_system("cart-pole-position", seed=3)
    episode = system.run_episode(ConstantController(0.05), step_count=150)
    assert episode.true_position[-1, 0] == pytest.approx(0.05, abs=1e-3)
    assert abs(episode.trajectory.effort).max() <= 10 + 1e-9


@pytest.mark.parametrize(("joint_index", "link_jacobian"), [(0, [1, 0]), (1, [1, 1])])
def test_push_changes_absolute_velocity_of_its_link(joint_index, link_jacobian):
    push = Push(step_index=0, joint_index=joint_index, velocity_change=-2.0)
    episode = create_system("pendubot").run_episode(ConstantController(), 1, push)
    assert episode.trajectory.velocity[1] @ link_jacobian == pytest.approx(-2, abs=0.05)


def test_episode_ends_at_limit_violation():
    push = Push(step_index=2, joint_index=0, velocity_change=10.0)
    episode = create_system("pendulum").run_episode(ConstantController(), push=push)
    assert episode.fault.code is FaultCode.SPEED_LIMIT
    assert len(episode.true_position) == 3


class PendulumController:
    """Pumps energy while `has_swing_up` or before the first catch, and balances by PD control."""

    def __init__(self, has_swing_up):
        self.has_swing_up = has_swing_up

    def reset(self):
        self.was_upright = False

    def compute_command(self, signals):
        angle = (signals["joint/position"] + np.pi) % (2 * np.pi) - np.pi
        velocity = signals["joint/velocity"]
        if abs(angle) < 0.35:
            self.was_upright = True
            return -15 * angle - 3 * velocity
        if self.was_upright and not self.has_swing_up:
            return -velocity
        energy = velocity**2 / 6 + 4.905 * (np.cos(angle) - 1)
        return -energy * np.where(velocity < 0, -1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("has_swing_up", [True, False])
def test_push_trial_needs_a_second_swing_up(has_swing_up):
    trial = PushTrial(create_system("pendulum"), PendulumController(has_swing_up), seed=0)
    result = trial.push_in_balance()
    assert np.cos(result.episode.true_position[result.push.step_index :]).min() < 0
    assert result.is_successful == has_swing_up
