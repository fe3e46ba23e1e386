"""Links that start in contact are still checked, and may come no closer."""

import numpy as np
import pytest

from bpe_ros.core.faults import FaultCode
from bpe_ros.robot.collision.pair_selection import BodyContact
from test.robot.helpers import create_episodes, find_collision
from test.support.robots import COLLISION_URDF
from test.support.scenes import (
    EFFORT_STUB,
    TABLE,
    TRAJECTORY_STUB,
    create_box,
    create_wall,
    load_collision_robot,
    load_robot,
    write_mesh_object,
)

TIP_RADIUS_M = 0.8  # the distance from the shoulder to the tip of the arm


@pytest.mark.parametrize("gap", [0.003, 0.001, 0, -0.005])
@pytest.mark.parametrize("thickness", [0.001, 0.1])
@pytest.mark.parametrize("interface", [TRAJECTORY_STUB, EFFORT_STUB])
def test_link_at_wall_can_retreat_but_not_penetrate(gap, thickness, interface):
    robot = load_collision_robot({"wall": create_wall(gap, thickness)}, command_interface=interface)
    faults = robot.check_episodes(create_episodes(robot, [[0.5, 0], [-0.5, -0.3]]))
    assert list(faults) == [(0, 0)]
    assert faults[0, 0].code is FaultCode.COLLISION
    assert find_collision(robot, [0.5, 0]) == ("fore", "wall")


@pytest.mark.parametrize("is_mesh", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("gap", [0.001, -0.005])
def test_initial_distance_and_tolerance_match_closed_form(gap, is_mesh):
    wall = create_wall(gap)
    if is_mesh:
        mesh = create_box([-0.1, -0.05, -0.5], [0.1, 0.05, 0.5]).subdivide(iterations=4)
        wall = write_mesh_object("wall.stl", mesh, at=wall["at"])
    scene = load_collision_robot({"wall": wall}).scene
    initial_contacts = scene.collision_checker.selection.initial_contacts
    assert initial_contacts == {("fore", "wall"): pytest.approx(gap, abs=1e-5)}
    # The tip moves by 0.4 mm and by 0.6 mm, and the approach tolerance is 0.5 mm.
    assert scene.check_collision(np.array([0.0004 / TIP_RADIUS_M, 0])) is None
    assert scene.check_collision(np.array([0.0006 / TIP_RADIUS_M, 0])).code is FaultCode.COLLISION


def test_path_that_starts_too_close_may_retreat():
    scene = load_collision_robot({"wall": create_wall(0.001)}).scene
    start = np.array([0.002, 0])
    retreat = np.array([start, [-0.5, 0]])
    assert scene.check_collision(retreat).code is FaultCode.COLLISION
    assert scene.check_collision(retreat, start=start) is None
    approach = np.array([start, [0.004, 0]])
    assert scene.check_collision(approach, start=start).code is FaultCode.COLLISION


@pytest.mark.parametrize("may_touch", [{}, {"table": "robot"}])
def test_overlap_with_table_disables_contact_but_not_check(may_touch):
    robot = load_collision_robot({"table": TABLE}, may_touch=may_touch)
    selection = robot.scene.collision_checker.selection
    assert selection.obstacle_pairs == (("upper", "table"), ("fore", "table"))
    assert selection.disabled_contacts == {
        BodyContact(body_index=index, obstacle_name="table") for index in (1, 2)
    }
    assert find_collision(robot, [0.5, 0.8]) is None


def test_clearance_omits_only_pairs_in_permanent_contact():
    scene = load_collision_robot({"table": TABLE, "wall": create_wall(0.001)}).scene
    path = np.linspace([0, 0], [-0.5, 0], 20)
    clearance = scene.collision_checker.compute_clearance(path, None)
    wall_distance = scene.collision_checker.compute_distance("robot", "wall", path, None)
    np.testing.assert_allclose(clearance, wall_distance, atol=1e-7)
    assert clearance[0] < 0.002
    assert clearance[-1] > 0.1


def test_link_that_overlaps_another_link_cannot_pass_through():
    mast = '<origin xyz="0.7 0.036 0"/><geometry><cylinder radius="0.02" length="1"/></geometry>'
    urdf = COLLISION_URDF.replace('"base"/>', f'"base"><collision>{mast}</collision></link>', 1)
    robot = load_robot(urdf=urdf)
    assert find_collision(robot, [0.5, 0]) == ("base", "fore")
    assert find_collision(robot, [-0.5, 0]) is None
