"""`task: track` on robots whose servos are linear systems."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bpe_ros
from bpe_ros.core.errors import BpeError
from bpe_ros.storage.outcome import Phase
from bpe_ros.training.session import open_session
from test.support.robots import COLLISION_URDF
from test.support.tracking import PATH, LinearServoRobot, create_track_settings
from test.support.training import CrashError

SOFT_SERVO = ([400], [1, 32, 400])
SERVOS = {
    "soft, with sag": {"system": SOFT_SERVO, "sag_rad": 0.02},
    "first order": {"system": ([1], [0.08, 1])},
    "stiff and late": {"system": ([1], [0.002, 1]), "delay_s": 0.15},
    "underdamped, with feedforward": {"system": ([9, 225], [1, 9, 225]), "delay_s": 0.0},
    "third order": {"system": ([27000], [1, 90, 2700, 27000])},
}


def learn_on_robot(settings, episodes=3, **robot_arguments):
    with open_session(settings.replace(backend="robot", episodes=episodes)) as session:
        robot = LinearServoRobot(session.problem.task, **{"system": SOFT_SERVO} | robot_arguments)
        session.learn(robot)
    return session, robot


@pytest.mark.parametrize("servo_name", SERVOS)
def test_third_episode_has_a_twentieth_of_the_error(servo_name):
    session, robot = learn_on_robot(create_track_settings(), **SERVOS[servo_name])
    errors = robot.compute_errors()
    assert errors[2] < errors[0] / 20
    assert_array_equal(robot.commands[0], session.problem.task.reference_path)
    assert_array_equal(session.controller.trajectory(), robot.commands[errors.argmin()])


def test_return_is_tool_error_plus_joint_error():
    session, _ = learn_on_robot(create_track_settings(), episodes=2, failing_episodes=[2])
    task = session.problem.task
    robot = LinearServoRobot(task, SOFT_SERVO)
    candidates = session.controller.members[None]
    result = robot.evaluate_candidates(session.controller.policy, candidates, None)
    position = robot.positions[0][task.scored_samples]
    tips = 0.4 * np.exp(1j * np.cumsum([position, PATH], axis=-1)).sum(axis=-1)
    expected_terms = {
        "tool_error_mm": -1000 * np.sqrt(np.mean(abs(tips[0] - tips[1]) ** 2)),
        "joint_error_mrad": -1000 * np.sqrt(np.mean((position - PATH) ** 2)),
    }
    terms = task.itemize_return(result.get_episode().recording).terms
    assert terms == pytest.approx(expected_terms, rel=1e-3)
    assert result.returns.item() == pytest.approx(sum(terms.values()))


def test_correction_keeps_limits_that_the_reference_nearly_reaches():
    """The peak acceleration of `PATH` is 2.96 rad/s², and it steps to that from rest."""
    _, robot = learn_on_robot(create_track_settings(max_acceleration=3.1))
    commands = np.array(robot.commands)
    assert abs(np.diff(commands, 2, axis=1)).max() <= 3.1 * 0.02**2
    errors = robot.compute_errors()
    assert errors[2] < errors[0] / 20


def test_servo_that_overshoots_keeps_a_speed_limit_that_the_reference_nearly_reaches():
    settings = create_track_settings(max_speed=0.96)
    session, robot = learn_on_robot(settings, system=([100], [1, 4, 100]))
    assert abs(np.diff(robot.commands, axis=1)).max() <= 0.96 * 0.02
    assert abs(np.diff(robot.positions, axis=1)).max() <= 0.96 * 0.02
    assert robot.compute_errors()[2] < 0.001
    uncorrected_robot = LinearServoRobot(session.problem.task, robot.system)
    solution = session.problem.policy.create_solution(session.problem.task.reference_path)
    uncorrected_robot.evaluate_candidates(solution.policy, solution.members[None], None)
    assert abs(np.diff(uncorrected_robot.positions, axis=1)).max() > 1.1 * 0.96 * 0.02


def test_correction_does_not_command_a_collision():
    """The robot sags by 0.05 rad, and the wall is 0.03 rad from the far end of the path."""
    path = PATH * [1, 0]
    angle = path[:, 0].max().item() + 0.03 + 0.03 / 0.6
    center = [0.7 * math.cos(angle), 0.7 * math.sin(angle), 0]
    wall = {"box": [0.2, 0.02, 1], "at": center, "rpy": [0, 0, angle]}
    settings = create_track_settings(path, urdf=COLLISION_URDF, objects={"wall": wall})
    session, robot = learn_on_robot(settings, sag_rad=0.05)
    assert all(session.problem.task.robot.check_path(command) is None for command in robot.commands)
    assert np.array(robot.commands)[..., 0].max() < path[:, 0].max() + 0.04
    assert robot.compute_errors()[-1] < robot.compute_errors()[0] / 2


def test_blocked_joint_is_not_driven_ever_farther():
    session, robot = learn_on_robot(create_track_settings(PATH / 10), 8, system=([1e-9], [1, 1]))
    assert session.trainer.phase is Phase.TRACKING_CONVERGED
    assert len(robot.commands) == 3


def test_failed_episode_halves_the_step():
    session, robot = learn_on_robot(create_track_settings(), failing_episodes=[2])
    steps = np.array(robot.commands[1:]) - robot.commands[0]
    assert_allclose(steps[1], steps[0] / 2, atol=1e-12)
    assert_array_equal(session.controller.trajectory(), robot.commands[2])


def test_failure_of_given_trajectory_ends_the_run():
    with pytest.raises(BpeError, match="too fast"):
        learn_on_robot(create_track_settings(), failing_episodes=[1])


def test_resumed_run_equals_uninterrupted_run():
    settings = create_track_settings()
    expected_session, _ = learn_on_robot(settings.replace(run_dir="uninterrupted"))
    with pytest.raises(CrashError):
        learn_on_robot(settings, crash_at=3)
    session, robot = learn_on_robot(settings.replace(resume=True))
    assert len(robot.commands) == 1
    assert_array_equal(session.controller.members, expected_session.controller.members)


def test_init_from_starts_with_corrected_trajectory():
    settings = create_track_settings()
    session, _ = learn_on_robot(settings, episodes=2)
    _, robot = learn_on_robot(settings.replace(init_from="run", run_dir="second"), episodes=2)
    assert_array_equal(robot.commands[0], session.controller.trajectory())
    other_settings = create_track_settings(PATH + 0.1, init_from="run", run_dir="third")
    with pytest.raises(BpeError, match="another trajectory"):
        learn_on_robot(other_settings)


@pytest.mark.parametrize("name, value", [("algorithm", "bpe"), ("policy", "dmp"), ("corridor", 1)])
def test_setting_without_effect_is_rejected(name, value):
    with pytest.raises(BpeError, match=name):
        learn_on_robot(create_track_settings(**{name: value}))


@pytest.mark.slow
@pytest.mark.parametrize("corridor", [0.005, 0.03])
def test_reward_moves_the_motion_to_the_edge_of_its_corridor(corridor):
    """The reward alone would keep the robot at its start."""
    code = "def reward(episode):\n    return -(episode.velocity**2).sum()\n"
    create_track_settings(task="rewards:reward", code=code, corridor=corridor)
    result = bpe_ros.learn("task.yaml", backend="fast", episodes=100)
    path = result.controller.trajectory()
    tips = 0.4 * np.exp(1j * np.cumsum([path, PATH], axis=-1)).sum(axis=-1)
    assert 0.8 * corridor < abs(tips[0] - tips[1]).max() <= corridor + 1e-4
    assert_allclose(path[[0, -1]], PATH[[0, -1]], atol=1e-9)
