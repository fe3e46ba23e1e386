"""The visual model of a scene."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bpe_ros.simulation.pybullet_client import PyBulletClient
from bpe_ros.simulation.rendering import VisualModel
from test.support.robots import COLLISION_URDF
from test.support.scenes import BALL, ROD_GEOMETRY, create_box, load_collision_robot, load_robot

FILE_TYPES = {"a.stl": "stl", "a.STL": "stl_ascii", "a.ply": "ply", "a.obj": "obj", "a.dae": "dae"}


def load_mesh_scene(filename):
    urdf = COLLISION_URDF.replace(ROD_GEOMETRY, f'<mesh filename="{filename}"/>')
    return load_robot(urdf=urdf).scene


@pytest.mark.parametrize(("filename", "file_type"), FILE_TYPES.items())
def test_each_mesh_format_is_loaded(filename, file_type):
    create_box([0.5, -0.1, 0.25], [0.7, 0.1, 0.4]).export(filename, file_type=file_type)
    assert VisualModel(PyBulletClient(), load_mesh_scene(filename), []).is_complete


def test_missing_mesh_makes_model_incomplete():
    assert not VisualModel(PyBulletClient(), load_mesh_scene("missing.stl"), []).is_complete


def test_shapes_follow_joints_and_poses():
    client = PyBulletClient()
    model = VisualModel(client, load_collision_robot({"ball": BALL}).scene, ["ball"])
    model.set_configuration(np.array([np.pi / 2, 0]), np.array([[1.0, 2, 3, 0, 0, 0, 1]]))
    positions = [client.getBasePositionAndOrientation(body_id)[0] for body_id in range(3)]
    assert_allclose(positions, [[0, 0.225, 0], [0, 0.625, 0], [1, 2, 3]], atol=1e-9)
