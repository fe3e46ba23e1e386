"""A collision mesh in the wrong unit is rejected by name."""

from pathlib import Path

import pytest

from bpe_ros.core.errors import BpeError
from test.support.robots import COLLISION_URDF
from test.support.scenes import (
    ROD_GEOMETRY,
    create_box,
    load_collision_robot,
    load_robot,
    write_mesh_object,
)

MILLIMETER_SCALE = 'scale="0.001 0.001 0.001"'
UNIT_SCALE = 'scale="1 1 1"'


def load_link_solids(size, scale_attribute):
    create_box([0, 0, 0], [size, size / 10, size / 10]).export("part.stl")
    mesh_element = f'<mesh filename="part.stl" {scale_attribute}/>'
    robot = load_robot(urdf=COLLISION_URDF.replace(ROD_GEOMETRY, mesh_element, 1))
    return robot.scene.load_solids("upper")


def load_obstacle_solids(size, scale_attribute):
    object_settings = write_mesh_object("part.stl", create_box([0, 0, 0], [size] * 3), at=[0, 0, 1])
    urdf_path = Path(object_settings["urdf"])
    urdf_path.write_text(urdf_path.read_text().replace("<mesh", f"<mesh {scale_attribute}"))
    return load_collision_robot({"ring": object_settings}).scene.load_solids("ring")


@pytest.mark.parametrize(
    ("load_solids", "size", "scale_attribute", "expected_text"),
    [
        (load_obstacle_solids, 280, "", "object ring .*part.stl measures 280 m.*millimeters"),
        (load_obstacle_solids, 2, MILLIMETER_SCALE, "object ring .*remove the scale of 0.001"),
        (load_obstacle_solids, 3e-4, "", "object ring .*1000 1000 1000"),
        (load_link_solids, 350, "", "link upper .*millimeters"),
        (load_link_solids, 350, UNIT_SCALE, "link upper .*millimeters"),
        (load_link_solids, 0.35, MILLIMETER_SCALE, "link upper .*remove the scale of 0.001"),
    ],
)
def test_mesh_in_wrong_unit_is_rejected(load_solids, size, scale_attribute, expected_text):
    with pytest.raises(BpeError, match=expected_text):
        load_solids(size, scale_attribute)


@pytest.mark.parametrize(
    ("load_solids", "size", "scale_attribute"),
    [
        (load_obstacle_solids, 280, MILLIMETER_SCALE),
        (load_obstacle_solids, 280, UNIT_SCALE),
        (load_obstacle_solids, 5, ""),
        (load_link_solids, 350, MILLIMETER_SCALE),
        (load_link_solids, 4, MILLIMETER_SCALE),
    ],
)
def test_plausible_or_confirmed_mesh_is_accepted(load_solids, size, scale_attribute):
    assert len(load_solids(size, scale_attribute)) == 1
