"""Objects and contact in PyBullet, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bpe_ros.core.faults import FaultCode
from bpe_ros.simulation.backends import create_backend
from bpe_ros.simulation.backends.base import BatchConditions
from test.simulation.helpers import (
    check_initial_episode,
    create_evaluator,
    create_example_task,
    create_scene_task,
    run_initial_episode,
)
from test.support.robots import COLLISION_URDF
from test.support.scenes import BALL, TABLE, create_open_box, write_mesh_object

GRAVITY_M_S2 = 9.81
CONTROL_PERIOD_S = 0.02


def test_released_ball_follows_parabola():
    ball = BALL | {"link": "hand", "at": [0.1, 0, 0], "release": 0.5}
    episode = run_initial_episode(create_scene_task({"ball": ball}, duration=1))
    path = episode.point("ball")
    held_path = (episode.pose("hand") @ [0.1, 0, 0, 1])[:, :3]
    held_step_count = 25  # until the release
    assert_allclose(path[:held_step_count], held_path[:held_step_count], atol=2e-3)
    flight_time = episode.time[held_step_count:, None] - ball["release"]
    before_release, at_release, after_release = held_path[held_step_count - 2 : held_step_count + 1]
    release_velocity = (after_release - before_release) / (2 * CONTROL_PERIOD_S)
    drop = [0, 0, GRAVITY_M_S2 / 2] * flight_time**2
    expected_path = at_release + release_velocity * flight_time - drop
    assert_allclose(path[held_step_count:], expected_path, atol=0.012)
    vertical_velocity = episode.twist("ball")[held_step_count + 1 :, 2]
    assert_allclose(np.diff(vertical_velocity), -GRAVITY_M_S2 * CONTROL_PERIOD_S, rtol=1e-3)


def test_release_times_can_be_replaced_until_reset():
    ball = BALL | {"at": [-1, 0, 1], "release": 0.02}
    robot = create_scene_task({"ball": ball}, policy="pd").robot
    conditions = BatchConditions(np.zeros((1, 2)), np.zeros((1, 2)), robot.default_dynamics)
    with create_backend(robot) as backend:

        def measure_drop_after_100_ms():
            samples = backend.step(np.zeros((1, 2, 5, 1)))
            assert_allclose(backend.get_state().poses, samples.poses[:, -1])
            return 1 - samples.poses[0, -1, 0, 2]

        backend.reset(conditions)
        backend.set_release_times({})
        assert measure_drop_after_100_ms() == pytest.approx(0, abs=1e-4)
        backend.set_release_times({"ball": 0.15})
        assert measure_drop_after_100_ms() == pytest.approx(GRAVITY_M_S2 / 2 * 0.05**2, rel=0.06)
        backend.reset(conditions)
        assert measure_drop_after_100_ms() == pytest.approx(GRAVITY_M_S2 / 2 * 0.08**2, rel=0.06)


@pytest.mark.slow
def test_ball_on_string_has_pendulum_period():
    ball = BALL | {"link": "hand", "at": [0, 0, -0.03], "string": 0.4, "mass": 0.001}
    task = create_scene_task({"ball": ball}, policy="pd", home=[0, 0], goal=[0.1, 0], duration=12)
    episode = run_initial_episode(task)
    offset = episode.point("ball") - episode.point("hand") + [0, 0, 0.03]
    assert_allclose(np.linalg.norm(offset, axis=1), ball["string"], atol=1e-3)
    settled_step = 150  # the arm is at rest after 3 s
    is_upward_crossing = np.diff(np.sign(offset[settled_step:, 1])) > 0
    crossing_times = episode.time[settled_step + 1 :][is_upward_crossing]
    period = 2 * np.pi * (ball["string"] / GRAVITY_M_S2) ** 0.5
    assert np.diff(crossing_times).mean() == pytest.approx(period, rel=0.03)


def test_box_is_pushed_along_table_and_ball_bounces():
    objects = {
        "table": {"box": [3, 3, 0.1], "at": [0, 0, -0.1], "bounce": 1},
        "box": {"box": [0.1] * 3, "mass": 0.2, "at": [0.65, 0.15, 0]},
        "ball": BALL | {"at": [-0.8, 0, 0.48], "bounce": 0.6},
    }
    episode = run_initial_episode(create_scene_task(objects, goal=[0.5, 0]))
    assert episode.touching("fore", "box").any()
    assert episode.touching("box", "table").all()
    assert episode.point("box")[-1, 1] > 0.3
    drop_height = 0.5
    resting_height = -0.02  # of the ball's center on the table
    first_bounce_step = 18
    bounce_height = episode.point("ball")[first_bounce_step:, 2].max() - resting_height
    assert bounce_height == pytest.approx(drop_height * objects["ball"]["bounce"] ** 2, abs=0.05)


@pytest.mark.slow
def test_wall_with_allowed_contact_stops_robot():
    wall = {"box": [0.3, 0.1, 1], "at": [0.6, 0.25, 0]}
    task = create_scene_task(
        {"wall": wall}, policy="pd", goal=[0.8, 0], may_touch={"wall": "fore"}, duration=4
    )
    assert check_initial_episode(task) is None
    assert run_initial_episode(task).point("hand")[:, 1].max() < 0.35


@pytest.mark.parametrize("objects", [{}, {"ball": BALL | {"at": [-1, 0, 0.2]}}], ids=len)
@pytest.mark.parametrize("may_touch", [{}, {"table": "robot"}], ids=len)
def test_links_rotate_while_overlapping_table(objects, may_touch):
    task = create_scene_task({"table": TABLE} | objects, may_touch=may_touch)
    assert check_initial_episode(task) is None
    assert_allclose(run_initial_episode(task).position[-1], [0.5, 0.8], atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("mount", ["fixed", "free", "tool", "link"])
def test_ball_rests_on_bottom_of_concave_tub(mount):
    tub = write_mesh_object("tub.stl", create_open_box(0.1, 0.1, 0.3), at=[0.8, 0, 0])
    objects = {"ball": BALL | {"at": [0.8, 0, 0.4]}, "tub": tub}
    urdf = COLLISION_URDF
    if mount == "free":
        tub["mass"] = 1
        objects["shelf"] = {"box": [1, 1, 0.02], "at": [0.8, 0, 0.09]}
    elif mount == "tool":
        tub |= {"link": "hand", "at": [0, 0, 0]}
    elif mount == "link":
        del objects["tub"]
        create_open_box(0.1, 0.05, 0.15).export("tub.stl")
        mesh = (
            '<collision><geometry><mesh filename="tub.stl" scale="1 1 2"/></geometry></collision>'
        )
        urdf = urdf.replace('<link name="hand"/>', f'<link name="hand">{mesh}</link>')
    task = create_scene_task(objects, urdf=urdf, goal=[0, 0], duration=1)
    height = run_initial_episode(task).point("ball")[-1, 2]
    assert height == pytest.approx(0.1 + BALL["sphere"], abs=0.005)


@pytest.mark.slow
def test_floating_robot_stands_on_feet_and_fails_after_fall():
    episode = run_initial_episode(create_example_task("walk"))
    height = 0.4 * np.cos(0.8) + 0.02  # two 0.2 m leg links at 0.8 rad, and the toe's radius
    assert_allclose(episode.point("trunk"), [[0, 0, height]] * 150, atol=0.015)
    assert episode.touching("FR_toe", "floor").all()
    assert abs(episode.twist("trunk")[-1]).max() < 0.05
    fault = check_initial_episode(create_example_task("walk", home=[0, 1.8, -1.0] * 4))
    assert fault.code is FaultCode.COLLISION
    assert "floor" in fault.message


@pytest.mark.slow
def test_episode_with_contact_is_independent_of_batch():
    task = create_example_task("walk", duration=1.2)
    policy = task.create_policy()
    candidates = 0.03 * np.random.default_rng(0).standard_normal((3, 1, policy.parameter_count))
    conditions = task.create_home_conditions()
    with create_evaluator(task) as simulator:
        batch_returns = simulator.evaluate_candidates(policy, candidates, conditions).returns
        single_returns = simulator.evaluate_candidates(policy, candidates[2:], conditions).returns
    assert batch_returns[2] == single_returns > -np.inf
