"""Everything in a URDF that affects geometry is either applied or rejected."""

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.loading import load_robot_model
from bpe_ros.robot.urdf.reader import MAX_URDF_BYTES, read_urdf
from bpe_ros.settings.loading import load_settings
from test.robot.helpers import (
    add_command_range,
    add_elbow_limit,
    add_finger,
    extend_urdf,
    find_collision,
)
from test.support.robots import COLLISION_URDF, TWO_LINK_URDF, write_task_files
from test.support.scenes import ROD_GEOMETRY, WIRE, load_robot

XACRO_ROOT = '<robot name="two" xmlns:xacro="http://www.ros.org/wiki/xacro">'


def replace_rod(geometry):
    return COLLISION_URDF.replace(ROD_GEOMETRY, geometry)


def test_quaternion_origin_rotates_link():
    rotated_origin = '<origin xyz="0.4 0 0" quat_xyzw="0 0 1 1"/>'
    model = load_robot(
        urdf=TWO_LINK_URDF.replace('<origin xyz="0.4 0 0"/>', rotated_origin, 1)
    ).model
    hand_position = model.compute_link_transform("hand", np.zeros(2))[:3, 3]
    np.testing.assert_allclose(hand_position, [0.4, 0.4, 0], atol=1e-12)


def test_link_without_collision_element_uses_its_visual():
    urdf = COLLISION_URDF.replace("collision>", "visual>")
    robot = load_robot(urdf=urdf, objects={"wire": WIRE})
    assert find_collision(robot, [0.5, 0.8]) == ("fore", "wire")


def test_malformed_visual_is_rejected_only_if_used_for_collision():
    urdf = COLLISION_URDF.replace("collision>", "visual>").replace('radius="0.02"', 'radius="0,02"')
    assert not load_robot(urdf=urdf).scene.can_collide
    with pytest.raises(BpeError, match=r"link upper .*0,02"):
        load_robot(urdf=urdf, objects={"wire": WIRE})


def test_malformed_color_does_not_remove_collision_shape():
    material = '<material name="red"><color rgba="1 0 0"/></material>'
    urdf = COLLISION_URDF.replace("</collision>", f"{material}</collision>")
    robot = load_robot(urdf=urdf, objects={"wire": WIRE})
    assert find_collision(robot, [0.5, 0.8]) == ("fore", "wire")


@pytest.mark.parametrize(
    ("urdf", "message"),
    [
        (replace_rod('<box size="0.04, 0.04, 0.3"/>'), "link upper .*3 numbers"),
        (replace_rod('<cylinder radius="0.02"/>'), "link upper .*lacks .* length"),
        (replace_rod('<sphere radius="-1"/>'), "link upper .*negative"),
        (replace_rod('<cone radius="1"/>'), "link upper .*<cone> is not one of"),
        (replace_rod(ROD_GEOMETRY * 2), "link upper .*one shape"),
        (replace_rod(""), "link upper .*one shape"),
        (COLLISION_URDF.replace("collision>", "colision>"), "link upper .*did you mean collision"),
        (COLLISION_URDF.replace("rpy=", "ryp="), "link upper .*ryp"),
        (COLLISION_URDF.replace("rpy=", 'quat_xyzw="0 0 0 1" rpy='), "link upper .*both"),
        (TWO_LINK_URDF.replace('xyz="0.4 0 0"', 'quat_xyzw="0 0 0 0"'), "joint elbow .*zero"),
        (
            TWO_LINK_URDF.replace("<dynamics", '<origin xyz="1 0 0"/><dynamics'),
            "elbow .*more than one",
        ),
        (TWO_LINK_URDF.replace("<dynamics damping", "<dynamics dampign"), "did you mean damping"),
        (TWO_LINK_URDF.replace('"hand"/>', '"hand"><origin/></link>', 1), "link hand .*no effect"),
        (add_elbow_limit('acceleraton="1"'), "joint elbow .*did you mean acceleration"),
        (add_elbow_limit('jerk="-1"'), "joint elbow .*negative"),
        (add_elbow_limit('jerk="high"'), "joint elbow .*a number"),
        (extend_urdf('<link name="fore"/>'), "link fore 2 times"),
        (extend_urdf('<link name="tool"/>'), "attaches the link tool"),
        (TWO_LINK_URDF.replace('"wrist"', '"elbow"'), "joint elbow 2 times"),
        (add_finger("", "planar"), "grip is planar"),
        (add_finger("", "floating"), "grip is floating"),
        (add_finger("", "spherical"), "grip is spherical"),
        (add_finger('<mimic joint="elbw"/>'), "joint elbw that the URDF lacks"),
        (add_finger('<mimic joint="grip"/>'), "loop at grip"),
        (add_finger('<mimic joint="elbow"/><limit lower="3" upper="4"/>'), "limits of grip"),
        (add_command_range("velocity", min=0, max=1), "elbow's velocity .*both directions"),
        (add_command_range("effort", maximum=1), "elbow's effort .*maximum"),
        (add_command_range("position", "elbw", max=1), "joint elbw that the URDF lacks"),
        (TWO_LINK_URDF.replace('<child link="hand"/>', '<child link="upper"/>'), "loop at wrist"),
        (TWO_LINK_URDF.replace('<link name="hand"/>', ""), "link hand that the URDF lacks"),
        (TWO_LINK_URDF.replace('effort="5"', 'effort="0"'), "elbow no effort limit"),
        (TWO_LINK_URDF.replace(' lower="-2" upper="2"', ""), "elbow no lower and upper"),
        (TWO_LINK_URDF[:-3], "not valid XML"),
        ("<sdf/>", "not a URDF"),
    ],
    ids=lambda value: "" if "<robot" in value else value,
)
def test_invalid_urdf_is_rejected_by_element_name(urdf, message):
    with pytest.raises(BpeError, match=message):
        load_robot(urdf=urdf)


def test_oversized_urdf_is_rejected():
    with pytest.raises(BpeError, match="4 MiB limit"):
        load_robot(urdf=" " * MAX_URDF_BYTES + TWO_LINK_URDF)


def test_vendor_extensions_are_accepted():
    joint_extensions = '<calibration rising="0"/><dynamics D="1" mu_viscous="16"'
    urdf = COLLISION_URDF.replace("<dynamics", joint_extensions)
    urdf = urdf.replace("</link>", '<contact><lateral_friction value="1"/></contact></link>')
    urdf = extend_urdf('<gazebo reference="fore"/><transmission name="a"/>', urdf)
    assert load_robot(urdf=urdf).joint_names == ("shoulder", "elbow")


@pytest.mark.parametrize(
    ("setting_overrides", "message"),
    [
        ({"joints": ["shoulder", "knee"]}, "knee; it has shoulder, elbow"),
        ({"joints": 2}, "joints must list the names"),
        ({"joints": ["elbow"], "passive": ["elbow"]}, "elbow is listed twice"),
        ({"passive": ["shoulder", "elbow"]}, "no movable joint that can be driven"),
    ],
)
def test_invalid_joint_selection_is_rejected(setting_overrides, message):
    with pytest.raises(BpeError, match=message):
        load_robot(**setting_overrides)


def test_locked_end_joint_stays_within_its_range():
    urdf = add_finger('<limit lower="0.02" upper="0.05"/>', "prismatic")
    model = load_robot(urdf=urdf, joints=["shoulder", "elbow"]).model
    finger_x = model.compute_link_transform("finger", np.zeros(2))[0, 3]
    assert finger_x == pytest.approx(0.8 + 0.02)  # the arm's length, plus the lower limit


def test_locked_supporting_joint_outside_its_range_is_rejected():
    urdf = TWO_LINK_URDF.replace('"continuous"', '"revolute"')
    urdf = urdf.replace('"10"', '"10" lower="1" upper="2"')
    with pytest.raises(BpeError, match="shoulder is not in joints"):
        load_robot(urdf=urdf, joints=["elbow"])


def test_unused_xacro_argument_is_rejected():
    with pytest.raises(BpeError, match="not a xacro file"):
        load_robot(xacro_args={"size": "1"})
    declaration = '<xacro:arg name="size" default="1"/>'
    urdf = TWO_LINK_URDF.replace('<robot name="two">', XACRO_ROOT + declaration)
    assert load_robot(urdf=urdf, xacro_args={"size": "2"}).joint_count == 2
    with pytest.raises(BpeError, match="xacro_args has sise"):
        load_robot(urdf=urdf, xacro_args={"sise": "2"})


@pytest.mark.parametrize("is_installed", [False, True])
def test_xacro_includes_and_meshes_resolve_in_packages(is_installed, tmp_path, monkeypatch):
    package = tmp_path / ("install/share/two_description" if is_installed else "src/a checkout")
    (package / "urdf").mkdir(parents=True)
    (package / "package.xml").write_text("<package><name>two_description</name></package>")
    (package / "hand.stl").touch()
    visuals = "".join(
        f'<visual><geometry><mesh filename="package://two_description/{name}"/></geometry></visual>'
        for name in ("hand.stl", "missing.stl")
    )
    body = TWO_LINK_URDF.replace('<robot name="two">', XACRO_ROOT)
    body = body.replace('"5"', '"${2 * $(arg half)}"')
    (package / "body.xacro").write_text(body.replace('"hand"/>', f'"hand">{visuals}</link>', 1))
    include = '<xacro:include filename="$(find two_description)/body.xacro"/>'
    (package / "urdf/two.xacro").write_text(f"{XACRO_ROOT}{include}</robot>")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    location = package / "urdf/two.xacro"
    if is_installed:
        location = "package://two_description/urdf/two.xacro"

    settings = load_settings(write_task_files(), {"urdf": location, "xacro_args": "{half: 3}"})
    model = load_robot_model(settings)
    assert model.limits.effort.tolist() == [10, 6]
    filenames = [shape.filename for shape in model.links["hand"].visuals]
    assert filenames == [f"{package}/hand.stl", "package://two_description/missing.stl"]
    with pytest.raises(BpeError, match=r"xacro cannot expand.*half"):
        read_urdf(location)
