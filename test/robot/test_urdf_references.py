"""A URDF that is written to another directory keeps portable references to its meshes."""

from pathlib import Path

import mujoco
import pytest

from bpe_ros.robot.urdf.reader import read_urdf, relocate_urdf
from test.support.robots import COLLISION_URDF
from test.support.scenes import ROD_GEOMETRY, create_box


def write_relocated_urdf(mesh_reference, output_directory):
    """Write a package in `project/arm`, and return the path of its URDF's relocated copy."""
    source_path = Path("project/arm/arm.urdf")
    source_path.parent.mkdir(parents=True)
    create_box([0, 0, 0], [0.3, 0.02, 0.02]).export("project/arm/rod.stl")
    mesh_element = f'<mesh filename="{mesh_reference}"/>'
    source_path.write_text(COLLISION_URDF.replace(ROD_GEOMETRY, mesh_element, 1))
    output_path = Path(output_directory, "fitted.urdf")
    output_path.parent.mkdir()
    output_path.write_text(relocate_urdf(read_urdf(source_path), output_path.parent, source_path))
    return output_path


def test_mujoco_loads_relocated_urdf_after_project_is_moved():
    write_relocated_urdf("rod.stl", "project/model")
    Path("project").rename("moved")
    assert mujoco.MjModel.from_xml_path("moved/model/fitted.urdf").nmesh == 1


@pytest.mark.parametrize(
    ("output_directory", "expected_reference"),
    [("project/model", "package://arm/rod.stl"), ("model", "../project/arm/rod.stl")],
)
def test_package_url_is_kept_if_it_still_resolves(output_directory, expected_reference):
    output_path = write_relocated_urdf("package://arm/rod.stl", output_directory)
    assert f'filename="{expected_reference}"' in output_path.read_text()
    assert "file://" in read_urdf(output_path)
