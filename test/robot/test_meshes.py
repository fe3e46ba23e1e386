"""Mesh files and concave shapes, against closed forms and MuJoCo."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
import trimesh

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.collision.mesh_file import MAX_MESH_TRIANGLES, read_mesh
from bpe_ros.robot.collision.obj_file import write_temporary_obj
from test.robot.helpers import extend_urdf, find_collision
from test.support.robots import COLLISION_URDF
from test.support.scenes import (
    ROD_GEOMETRY,
    ROD_RADIUS_M,
    create_box,
    create_open_box,
    load_collision_robot,
    load_robot,
    write_mesh_object,
)

COLLADA = """<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema" version="1.4.1">
<asset><unit meter="0.001"/><up_axis>Y_UP</up_axis></asset>
<library_materials><material id="paint"><instance_effect url="#missing"/></material>
</library_materials>
<library_geometries><geometry id="plate"><mesh>
<source id="xyz"><float_array id="values" count="12">
0 -100 -50  0 100 -50  0 100 50  0 -100 50</float_array>
<technique_common><accessor source="#values" count="4" stride="3"><param name="X" type="float"/>
<param name="Y" type="float"/><param name="Z" type="float"/></accessor></technique_common></source>
<vertices id="corners"><input semantic="POSITION" source="#xyz"/></vertices>
<polylist count="1"><input semantic="VERTEX" source="#corners" offset="0"/>
<vcount>4</vcount><p>0 1 2 3</p></polylist></mesh></geometry></library_geometries>
<library_nodes><node id="part"><instance_geometry url="#plate"/></node></library_nodes>
<library_visual_scenes><visual_scene id="all">
<node><translate>2000 0 0</translate><instance_node url="#part"/></node>
<node><translate>600 0 300</translate><instance_node url="#part"/></node>
</visual_scene></library_visual_scenes><scene><instance_visual_scene url="#all"/></scene>
</COLLADA>"""
FOREARM_DISTANCE_M = 0.25 - ROD_RADIUS_M  # to a mesh whose lowest face is at z = 0.25 m
BINARY_STL = trimesh.exchange.stl.export_stl(trimesh.creation.box())
ASCII_STL = trimesh.exchange.stl.export_stl_ascii(trimesh.creation.box()).encode()


def compute_forearm_distance(object_settings):
    checker = load_collision_robot({"part": object_settings}).scene.collision_checker
    return checker.compute_distance("fore", "part", np.zeros((1, 2)), None).item()


@pytest.mark.parametrize(
    ("filename", "file_type"),
    [
        ("a.stl", "stl"),
        ("a.STL", "stl_ascii"),
        ("a.ply", "ply"),
        ("a.obj", "obj"),
        ("a.dae", "dae"),
    ],
)
def test_every_mesh_format_gives_same_distance(filename, file_type):
    create_box([0.5, -0.1, 0.25], [0.7, 0.1, 0.4]).export(filename, file_type=file_type)
    distance = compute_forearm_distance(write_mesh_object(filename))
    assert distance == pytest.approx(FOREARM_DISTANCE_M, abs=1e-6)


def test_collada_applies_quads_instances_and_unit_but_not_up_axis():
    Path("a.dae").write_text(COLLADA)
    distance = compute_forearm_distance(write_mesh_object("a.dae"))
    assert distance == pytest.approx(FOREARM_DISTANCE_M, abs=1e-6)


def test_text_mesh_with_latin_1_name_is_read():
    text = trimesh.exchange.stl.export_stl_ascii(create_box([0.5, 0, 0.25], [0.7, 0.1, 0.4]))
    Path("a.stl").write_bytes(text.replace("solid", "solid Gehäuse", 1).encode("latin-1"))
    distance = compute_forearm_distance(write_mesh_object("a.stl"))
    assert distance == pytest.approx(FOREARM_DISTANCE_M, abs=1e-6)


def test_temporary_obj_preserves_triangles_of_each_object():
    objects = [create_box([0, 0, 0], [1, 2, 3]).triangles, create_open_box(1, 5, 6).triangles]
    actual = sorted(read_mesh(Path(write_temporary_obj(objects))), key=len, reverse=True)
    for actual_triangles, expected_triangles in zip(actual, objects, strict=True):
        np.testing.assert_array_equal(actual_triangles, expected_triangles)


@pytest.mark.parametrize(
    ("filename", "contents", "message"),
    [
        ("a.stl", None, "not found"),
        ("a.stl", b"", "no triangles"),
        ("a.stl", BINARY_STL[:-30], "cannot read"),
        ("a.stl", ASCII_STL + ASCII_STL[:400], "truncated"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 nan 0\nf 1 2 3\n", "not finite"),
        ("a.dae", COLLADA.replace('url="#plate"', 'url="#none"').encode(), "cannot read"),
        ("a.dae", COLLADA.replace("instance_geometry", "instance_controller").encode(), "support"),
        ("a.step", b"ISO-10303-21;", "the mesh formats are"),
    ],
    ids=range(8),
)
def test_unreadable_mesh_is_rejected_by_link_name(filename, contents, message):
    if contents is not None:
        Path(filename).write_bytes(contents)
    urdf = COLLISION_URDF.replace(ROD_GEOMETRY, f'<mesh filename="{filename}"/>', 1)
    robot = load_robot(urdf=urdf, objects={"a": {"sphere": 0.1, "at": [0, 0, 1]}})
    with pytest.raises(BpeError, match=f"link upper .*{message}"):
        robot.scene.check_collision(robot.home)


@pytest.mark.slow
def test_mesh_over_triangle_limit_is_rejected():
    faces = np.tile([0, 1, 2], (MAX_MESH_TRIANGLES + 1, 1))
    object_settings = write_mesh_object("a.stl", trimesh.Trimesh(np.eye(3), faces, process=False))
    with pytest.raises(BpeError, match=r"object part .* limit of 200,000 triangles"):
        compute_forearm_distance(object_settings)


@pytest.mark.parametrize(
    "booth",
    [
        create_open_box(1, -0.5, 0.5),
        create_box([-1, -1, -0.5], [1, 1, 0.5]),
        create_open_box(1, -0.5, 0.5).subdivide(iterations=3),
    ],
    ids=["open", "closed", "subdivided"],
)
def test_booth_walls_are_obstacles_for_robot_inside(booth):
    robot = load_collision_robot({"booth": write_mesh_object("booth.stl", booth, at=[0, -0.4, 0])})
    assert find_collision(robot, [1.2, 0]) == ("fore", "booth")
    path = np.linspace([0, 0], [0.7, 0], 50)
    angle = path[:, 0]
    # The arm is 0.8 m long, and the walls are at x = 1 m and y = 0.6 m.
    x_wall_distance = 1 - 0.8 * np.cos(angle) - ROD_RADIUS_M * np.sin(angle)
    y_wall_distance = 0.6 - 0.8 * np.sin(angle) - ROD_RADIUS_M * np.cos(angle)
    clearance = robot.scene.collision_checker.compute_clearance(path, None)
    np.testing.assert_allclose(clearance, np.minimum(x_wall_distance, y_wall_distance), atol=1e-6)


def test_booth_fixed_to_robot_base_is_checked():
    create_open_box(0.35, -0.5, 0.5).export("booth.stl")
    booth = """<link name="booth"><collision><origin xyz="0.3 0 0"/>
      <geometry><mesh filename="booth.stl" scale="2 1 1"/></geometry></collision></link>
      <joint name="mount" type="fixed"><parent link="base"/><child link="booth"/></joint>"""
    robot = load_robot(urdf=extend_urdf(booth, COLLISION_URDF), joints=["shoulder"])
    assert find_collision(robot, [1]) == ("fore", "booth")
    assert find_collision(robot, [0.3]) is None


def write_concave_mesh(filename, center, rng):
    """Write the union of three random convex parts, and return the parts."""
    parts = [
        trimesh.convex.convex_hull(center + offset + rng.normal(0, 0.04, (12, 3)))
        for offset in rng.uniform(-0.12, 0.12, (3, 3))
    ]
    # After subdivision, each part exceeds `max_convex_triangles`, and is treated as concave.
    trimesh.util.concatenate(parts).subdivide(iterations=4).export(filename)
    return parts


def create_mujoco_model(static_parts, moving_parts):
    assets = []
    geoms = []
    for index, part in enumerate([*static_parts, *moving_parts]):
        vertices = " ".join(map(str, part.vertices.ravel()))
        assets.append(f'<mesh name="m{index}" vertex="{vertices}"/>')
        geoms.append(f'<geom type="mesh" mesh="m{index}"/>')
    static_geoms = "".join(geoms[: len(static_parts)])
    moving_geoms = "".join(geoms[len(static_parts) :])
    return mujoco.MjModel.from_xml_string(
        f"""<mujoco><option ccd_tolerance="1e-9"/><asset>{"".join(assets)}</asset>
        <worldbody>{static_geoms}<body mocap="true">{moving_geoms}</body></worldbody></mujoco>"""
    )


@pytest.mark.slow
def test_distance_between_concave_meshes_matches_mujoco():
    rng = np.random.default_rng(0)
    tool_parts = write_concave_mesh("tool.stl", [0, 0, 0], rng)
    rack_parts = write_concave_mesh("rack.stl", [0.5, 0.3, 0.35], rng)
    model = create_mujoco_model(rack_parts, tool_parts)
    mujoco_data = mujoco.MjData(model)
    path = np.linspace([-0.5, 0], [1, 1.5], 25)
    max_distance_m = 9
    expected = []
    for angles in path.cumsum(axis=1):
        # The pose of the hand, for two links of 0.4 m at the absolute `angles`.
        mujoco_data.mocap_pos[0] = 0.4 * np.cos(angles).sum(), 0.4 * np.sin(angles).sum(), 0
        mujoco_data.mocap_quat[0] = np.cos(angles[1] / 2), 0, 0, np.sin(angles[1] / 2)
        mujoco.mj_kinematics(model, mujoco_data)
        part_distances = [
            mujoco.mj_geomDistance(
                model, mujoco_data, rack_index, 3 + tool_index, max_distance_m, None
            )
            for rack_index, tool_index in np.ndindex(3, 3)
        ]
        expected.append(min(part_distances))
    objects = {
        "rack": write_mesh_object("rack.stl"),
        "tool": write_mesh_object("tool.stl", link="hand"),
    }
    checker = load_collision_robot(objects).scene.collision_checker
    actual = checker.compute_distance("tool", "rack", path, None)
    np.testing.assert_allclose(actual, np.maximum(expected, 0), atol=1e-5)
