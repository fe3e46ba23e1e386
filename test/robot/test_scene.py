"""Objects, poses and distances, against PyBullet and closed forms."""

import json
from pathlib import Path

import numpy as np
import pybullet
import pybullet_data
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pybullet_utils.bullet_client import BulletClient
from scipy.spatial.transform import Rotation

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.collision.pair_selection import Exemption
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.transforms import pose_to_transform
from test.robot.helpers import find_collision
from test.support.robots import COLLISION_URDF, TWO_LINK_URDF
from test.support.scenes import (
    BALL,
    GROUND,
    ROD_GEOMETRY,
    ROD_RADIUS_M,
    load_collision_robot,
    load_example_robot,
    load_robot,
)

PANDA_PATH = Path(pybullet_data.getDataPath(), "franka_panda/panda.urdf")
HOME_PATH = np.zeros((1, 2))  # one sample, at home
MAX_QUERY_DISTANCE_M = 9
CONTACT_DISTANCE_INDEX = 8  # in a contact point of PyBullet


@pytest.fixture(scope="module")
def reach_scene():
    return load_example_robot("reach").scene


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_panda_distances_match_pybullet(seed):
    rng = np.random.default_rng(seed)
    sizes = {"box": [0.1, 0.2, 0.3], "sphere": 0.1, "cylinder": [0.05, 0.4]}
    objects = {
        kind: {
            kind: size,
            "at": rng.uniform(0.3, 0.6, 3).tolist(),
            "rpy": rng.normal(size=3).tolist(),
        }
        for kind, size in sizes.items()
    }
    robot = load_example_robot("reach", objects=objects)
    client = BulletClient(pybullet.DIRECT)
    panda_id = client.loadURDF(str(PANDA_PATH), useFixedBase=True)
    shape_ids = {
        "box": client.createCollisionShape(pybullet.GEOM_BOX, halfExtents=[0.05, 0.1, 0.15]),
        "sphere": client.createCollisionShape(pybullet.GEOM_SPHERE, 0.1),
        "cylinder": client.createCollisionShape(pybullet.GEOM_CYLINDER, 0.05, height=0.4),
    }
    path = np.linspace(*rng.uniform(robot.limits.lower, robot.limits.upper, (2, 7)), 60)
    for name, object_settings in objects.items():
        orientation = pybullet.getQuaternionFromEuler(object_settings["rpy"])
        body_id = client.createMultiBody(0, shape_ids[name], -1, object_settings["at"], orientation)
        expected = []
        for position in path:
            client.resetJointStatesMultiDof(panda_id, range(7), position[:, None].tolist())
            contact_points = client.getClosestPoints(panda_id, body_id, MAX_QUERY_DISTANCE_M)
            expected.append(min(point[CONTACT_DISTANCE_INDEX] for point in contact_points))
        actual = robot.scene.collision_checker.compute_distance("robot", name, path, None)
        assert_allclose(actual, np.maximum(expected, 0), atol=0.003)  # PyBullet pads its shapes
    client.disconnect()


def test_clearance_matches_closed_form_and_omits_allowed_collisions():
    objects = {"ball": {"sphere": 0.1, "at": [0.6, 0, 0.3]}, "ground": GROUND}
    checker = load_collision_robot(objects).scene.collision_checker
    ball_distance = 0.3 - 0.1 - ROD_RADIUS_M
    ground_distance = 0.5 - ROD_RADIUS_M
    assert_allclose(checker.compute_clearance(HOME_PATH, None), ball_distance, atol=1e-7)
    assert_allclose(
        checker.compute_distance("upper", "ground", HOME_PATH, None), ground_distance, atol=1e-7
    )
    scene = load_collision_robot(objects, may_touch={"ball": "robot"}).scene
    assert scene.needs_contact_physics
    assert_allclose(
        scene.collision_checker.compute_clearance(HOME_PATH, None), ground_distance, atol=1e-7
    )


def test_path_clearance_is_compared_with_margin():
    scene = load_collision_robot({"ball": {"sphere": 0.1, "at": [0, 0.6, 0.15]}}).scene
    path = np.array([[0.0, 0], [3, 0]])  # the arm passes 0.03 m under the ball
    assert scene.has_clearance(path, margin=0.025)
    assert not scene.has_clearance(path, margin=0.035)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_collision_between_samples_matches_dense_sampling(reach_scene, seed):
    checker = reach_scene.collision_checker
    deviations = np.random.default_rng(seed).normal(0, 0.7, (40, 2, 7)) * [[0.2], [1]]
    segments = reach_scene.home + deviations
    for segment, collision in zip(segments, checker.find_collisions(segments), strict=True):
        dense_path = np.linspace(*segment, 1500)
        min_distance = checker.compute_margins(
            dense_path[np.newaxis], clearance=0, ceiling=1
        ).item()
        if collision is None:
            assert min_distance > 0
        else:
            assert min_distance < 0.003


@pytest.mark.slow
def test_self_collision_is_reported_unless_allowed_or_present_at_home():
    folded_position = [0, 0.9, 0, -3.0, 0, 0.8, 0]

    def find_self_collision(**overrides):
        return find_collision(
            load_example_robot("reach", objects=None, **overrides), folded_position
        )

    assert find_self_collision() is not None
    assert find_self_collision(may_touch={"robot": "robot"}) is None
    assert find_self_collision(home=folded_position) is None


@pytest.mark.slow
def test_floating_robot_stands_on_exempt_feet_and_collides_when_lowered():
    scene = load_example_robot("walk").scene
    poses = scene.compute_initial_poses(scene.home)
    standing_height = 0.4 * np.cos(0.8) + 0.02  # legs of 0.4 m at 0.8 rad, and the toe radius
    assert_allclose(poses, [[0, 0, standing_height, 0, 0, 0, 1]], atol=1e-3)
    exemptions = scene.collision_checker.selection.exemptions
    assert exemptions["FR_toe", "floor"] is Exemption.SUPPORT_CONTACT
    assert scene.check_collision(scene.home, poses) is None
    poses[0, 2] = 0.02
    assert "floor" in scene.check_collision(scene.home, poses).message


def test_pose_conversion_matches_scipy():
    rotations = Rotation.random(20, random_state=0)
    poses = np.column_stack([np.zeros((20, 3)), 3 * rotations.as_quat()])
    assert_allclose(pose_to_transform(poses)[:, :3, :3], rotations.as_matrix(), atol=1e-12)


def test_pose_signals_are_stacked_in_order_of_free_bodies():
    objects = {"b": BALL | {"link": "hand", "string": 0.2}, "a": BALL | {"at": [0, 0, 1]}}
    scene = load_collision_robot(objects).scene
    poses = np.tile(scene.compute_initial_poses(scene.home), (5, 1, 1))
    signals = scene.split_poses(poses)
    assert_allclose(signals["b/pose"], [[0.8, 0, -0.2, 0, 0, 0, 1]] * 5)
    assert_array_equal(scene.stack_poses(dict(sorted(signals.items()))), poses)
    assert scene.stack_poses({"a/pose": signals["a/pose"]}) is None
    assert load_robot().scene.stack_poses(signals) is None
    with pytest.raises(BpeError, match="pose of a"):
        scene.compute_transform("a", scene.home, None)


def test_scene_keeps_stored_format():
    scene = load_collision_robot({"ball": BALL}).scene
    stored_shape = ["sphere", np.eye(4).tolist(), [0.03], "", None]
    stored_scene = {"props": {"ball": [[stored_shape], BALL]}, "floating": False}
    assert json.dumps(scene.to_json()) == json.dumps(stored_scene)
    assert Scene.from_json(scene.model, scene.home, stored_scene).to_json() == stored_scene


@pytest.mark.parametrize(
    ("setting_overrides", "message"),
    [
        ({"objects": {"a": {"at": [0, 0, 1]}}}, "objects.a: .*box"),
        ({"objects": {"a": {"sphere": 1, "mas": 1}}}, "objects.a.mas"),
        ({"objects": {"a": {"sphere": -1}}}, "objects.a.sphere: .*greater"),
        ({"objects": {"a": {"sphere": 1, "string": 1}}}, "needs a mass"),
        ({"objects": {"fore": {"sphere": 1}}}, "fore has the name of the robot or of a link"),
        ({"objects": {"a": {"sphere": 1, "link": "foot"}}}, "no link foot"),
        ({"objects": {"a": {"urdf": "none.urdf"}}}, "no URDF file .*none.urdf"),
        ({"may_touch": {"tabel": "fore"}}, "no link or object tabel"),
        ({"objects": {"ground": GROUND}, "urdf": TWO_LINK_URDF}, "no <collision> shapes"),
        (
            {
                "objects": {"ground": GROUND},
                "urdf": COLLISION_URDF.replace(ROD_GEOMETRY, '<mesh filename="a.stl"/>'),
            },
            "cannot read a.stl",
        ),
    ],
)
def test_invalid_scene_is_rejected_by_name(setting_overrides, message):
    with pytest.raises(BpeError, match=message):
        load_robot(**{"urdf": COLLISION_URDF} | setting_overrides).scene.check_collision(HOME_PATH)
