"""The RealAIGym scorer, against closed forms and MuJoCo."""

from itertools import islice

import numpy as np
import pytest

from benchmarks.ilqr import DiscreteDynamics, IlqrConfig
from benchmarks.realaigym import DRIVEN_INDICES, ControllerCopies, load_realaigym_settings
from benchmarks.realaigym_performance import compute_performance
from benchmarks.realaigym_plant import PERIOD_S, RunConditions, simulate_runs
from benchmarks.realaigym_robustness import RobustnessTest, create_tests, is_at_goal
from benchmarks.swing_up_system import create_trajectory
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.tasks import create_task


class RecordingController:
    """Commands a constant torque, and records the measured positions."""

    def __init__(self, torque):
        self.torque = torque

    def reset(self):
        self.positions = []

    def compute_commands(self, time, signals):
        self.positions.append(signals[JOINT_POSITION])
        return np.full((len(signals[JOINT_POSITION]), 1), self.torque)


class RampController:
    def reset(self):
        self.torque = 0.0

    def compute_command(self, signals):
        self.torque += 1
        return np.array([self.torque])


def simulate_steps(controller, runs, step_count, driven_index=0):
    steps = simulate_runs(controller, driven_index, runs, np.random.default_rng(0))
    torques, states = zip(*islice(steps, step_count), strict=True)
    return np.array(torques), np.array(states)


def create_quarter_second_swing():
    """Return 101 steps of 10 ms, with a torque of ±0.5 and a linear rise in the first 25."""
    position = np.zeros((101, 2))
    position[:, 0] = np.pi * np.minimum(np.arange(101) / 25, 1)
    velocity = np.tile([3.0, 4.0], (101, 1))
    return position, velocity, 0.5 * (-1.0) ** np.arange(101)


def test_performance_matches_closed_form():
    performance = compute_performance(*create_quarter_second_swing(), driven_index=0, period=0.01)
    swing_up_time = 0.01 * np.ceil(25 * np.arccos(-0.9) / np.pi)
    scaled_costs = np.array([swing_up_time / 20, 0.5 * np.pi / 60, 0.25 / 20, 1 / 0.1, 25 / 400])
    assert performance.swing_up_time == pytest.approx(swing_up_time)
    assert performance.score == pytest.approx(1 - np.tanh(np.pi * scaled_costs).mean())


def test_swing_up_time_is_of_last_rise_and_final_fall_scores_zero():
    position, velocity, torque = create_quarter_second_swing()
    position[60, 1] = 1
    assert compute_performance(position, velocity, torque, 0, 0.01).swing_up_time == 0.61
    position[95:, 1] = 1
    assert compute_performance(position, velocity, torque, 0, 0.01).score == 0


def test_acrobot_return_is_its_performance_score():
    position, velocity, torque = create_quarter_second_swing()
    velocity[0] = 0
    task = create_task(load_realaigym_settings("acrobot", rate=100, duration=1.01))
    states = [
        {JOINT_POSITION: position[index, ::-1], JOINT_VELOCITY: velocity[index, ::-1]}
        for index in (*range(101), 100)
    ]
    trajectory = create_trajectory(task, states, torque[:, None], torque[:, None])
    expected_score = compute_performance(position, velocity, torque, 1, 0.01).score
    assert task.compute_returns(trajectory).item() == pytest.approx(expected_score)


@pytest.mark.parametrize(("name", "driven_index"), DRIVEN_INDICES.items())
def test_plant_matches_its_urdf_in_mujoco(name, driven_index):
    controller = RecordingController(1.5)
    simulate_steps(controller, [RunConditions()], 201, driven_index)
    dynamics = DiscreteDynamics(create_task(load_realaigym_settings(name)), PERIOD_S, IlqrConfig())
    state = np.zeros(4)
    for _ in range(200):
        state = dynamics.compute_next_state(state, np.array([1.5]))
    assert controller.positions[-1][0] == pytest.approx(state[:2], abs=1e-5)


def test_torque_response_is_geometric_and_delay_shifts_measurement():
    controller = RecordingController(2.0)
    runs = [RunConditions(responsiveness=0.25), RunConditions(delay_step_count=3)]
    torques, states = simulate_steps(controller, runs, 10)
    assert torques[:, 0] == pytest.approx(2 * (1 - 0.75 ** np.arange(1, 11)))
    measured_positions = np.array(controller.positions)[:, 1]
    assert not measured_positions[:4].any()
    assert measured_positions[4:] == pytest.approx(states[:6, :2, 1])


def test_disturbance_is_added_after_torque_limit():
    runs = [RunConditions(), RunConditions(disturbance=np.full(5000, 2.0))]
    torques, _ = simulate_steps(ControllerCopies(RampController()), runs, 7)
    assert torques.T.tolist() == [[1, 2, 3, 4, 5, 6, 6], [3, 4, 5, 6, 7, 8, 8]]


def test_robustness_has_722_runs():
    tests = create_tests(np.random.default_rng(0))
    assert [len(test.runs) for test in tests.values()] == [210, 210, 210, 21, 21, 50]


def test_noise_level_needs_more_than_half_of_its_runs():
    is_successful = np.concatenate([np.arange(10) < 5, np.arange(10) < 6])
    passed_groups = RobustnessTest([], repetition_count=10).find_passed_groups(is_successful)
    assert passed_groups.tolist() == [False, True]


def test_final_state_is_wrapped_and_must_be_slow():
    states = [
        [0.3 - np.pi, 2 * np.pi, 0, 0.9],
        [np.pi, 0.4, 0, 0],
        [np.pi, 0, 1.1, 0],
        [np.nan] * 4,
    ]
    assert is_at_goal(np.transpose(states)).tolist() == [True, False, False, False]
