"""Cartesian paths, whose results are checked by the forward kinematics of MuJoCo."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import FaultCode
from test.references.helpers import (
    TIME_S,
    compute_min_jerk,
    compute_polyline_distance,
    format_time,
    get_refusal,
    load_motion,
    load_path,
    write_table,
    write_yaml,
)
from test.support.bags import TYPESTORE, create_joint_state, write_bag
from test.support.urdf_builder import create_joint, create_link, create_urdf

TOLERANCE_M = 1e-6
TABLE_POSITION_M = np.array([0.3, 0.1, 0.2])
LINK_NAMES = ["base", *(f"link{number}" for number in range(1, 8))]
ARM_URDF = create_urdf(
    *(create_link(name, mass=0.3) for name in (*LINK_NAMES[1:], "finger", "table")),
    *(
        create_joint(
            name,
            LINK_NAMES[index],
            axis=(0, index % 2, 1 - index % 2),
            xyz=(0, 0, 0.18),
            limit='lower="-2.8" upper="2.8" effort="50" velocity="3"',
        )
        for index, name in enumerate(LINK_NAMES[1:])
    ),
    create_joint("finger", "link7", "prismatic"),
    create_joint("table", kind="fixed", xyz=TABLE_POSITION_M, rpy=(0, 0, np.pi / 2)),
)
ARM = {"urdf": ARM_URDF, "tool": "link7", "home": [0, 0.5, 0, 1.2, 0, 0.9, 0]}
PROGRESS = compute_min_jerk(TIME_S / 2)


def compute_tool_poses(path):
    """Return the (samples, 3) positions and the rotations of the tool."""
    model = mujoco.MjModel.from_xml_string(ARM_URDF)
    data = mujoco.MjData(model)
    positions = []
    matrices = []
    for row in path:
        data.qpos[:7] = row
        mujoco.mj_kinematics(model, data)
        positions.append(data.body("link7").xpos.copy())
        matrices.append(data.body("link7").xmat.reshape(3, 3).copy())
    return np.array(positions), Rotation.from_matrix(matrices)


(HOME_POSITION_M,), HOME_ROTATION = compute_tool_poses([ARM["home"]])


def create_circle(turns):
    angle = 2 * np.pi * turns
    return HOME_POSITION_M + 0.06 * np.column_stack([np.cos(angle) - 1.5, np.sin(angle), 0 * angle])


POSITION_M = create_circle(PROGRESS)
ROTATION = Rotation.from_rotvec(np.outer(PROGRESS, [0.2, 0.3, 0.5])) * HOME_ROTATION


def assert_follows_poses(path, rotation=ROTATION):
    actual_position, actual_rotation = compute_tool_poses(path)
    assert_allclose(actual_position, POSITION_M, atol=TOLERANCE_M)
    assert (actual_rotation * rotation.inv()).magnitude().max() < 1e-5


def create_pose_messages(position, rotation, frame_id=""):
    return [
        {
            "header": {"stamp": format_time(50 + time), "frame_id": frame_id},
            "pose": {
                "position": dict(zip("xyz", point, strict=True)),
                "orientation": dict(zip("xyzw", quaternion, strict=True)),
            },
        }
        for time, point, quaternion in zip(
            TIME_S.tolist(), position.tolist(), rotation.as_quat().tolist(), strict=True
        )
    ]


def test_positions_alone_keep_the_orientation_at_home():
    robot, reference = load_motion(write_table(["time", *"xyz"], TIME_S, POSITION_M), **ARM)
    assert robot.driven_count == 7
    assert reference.tool_link == "link7"
    assert_follows_poses(reference.position, HOME_ROTATION)


def test_quaternions_may_change_sign():
    signs = np.random.default_rng(0).choice([-1, 1], (len(TIME_S), 1))
    headings = ["time", *"xyz", "qw", "qx", "qy", "qz"]
    quaternions = signs * np.roll(ROTATION.as_quat(), 1, axis=1)
    assert_follows_poses(load_path(write_table(headings, TIME_S, POSITION_M, quaternions), **ARM))


def test_units_and_euler_angles():
    headings = ["t", "x (mm)", "y (mm)", "z (mm)", "roll (deg)", "pitch (deg)", "yaw (deg)"]
    write_table(headings, TIME_S, 1000 * POSITION_M, ROTATION.as_euler("xyz", degrees=True))
    assert_follows_poses(load_path("path.csv", **ARM))


def test_path_message_in_a_fixed_frame():
    inverse = Rotation.from_euler("z", -np.pi / 2)
    poses = create_pose_messages(inverse.apply(POSITION_M - TABLE_POSITION_M), inverse * ROTATION)
    name = write_yaml({"header": {"frame_id": "table"}, "poses": poses})
    assert_follows_poses(load_path(name, **ARM))


@pytest.mark.parametrize("frame_id", ["map", "link3"])
def test_other_frames_are_refused(frame_id):
    with pytest.raises(BpeError, match="frame_id"):
        load_path(write_yaml(*create_pose_messages(POSITION_M, ROTATION, frame_id)[::50]), **ARM)


def test_poses_in_a_bag():
    types = {
        name.rpartition("/")[2]: message_type for name, message_type in TYPESTORE.types.items()
    }
    records = []
    for time, point, quaternion in zip(TIME_S, POSITION_M, ROTATION.as_quat(), strict=True):
        pose = types["Pose"](types["Point"](*point), types["Quaternion"](*quaternion))
        header = create_joint_state(1 + time, [], []).header
        records.append((1 + time, "/tool_pose", types["PoseStamped"](header, pose)))
    assert_follows_poses(load_path(write_bag(records), **ARM))


def test_lines_between_waypoints_are_straight_when_retimed():
    vertices = HOME_POSITION_M + np.array([[0, 0, 0], [-0.1, 0.1, 0], [0, 0.1, -0.1]])
    path = load_path(write_table("xyz", vertices), duration="fastest", max_acceleration=5, **ARM)
    assert compute_polyline_distance(compute_tool_poses(path)[0], vertices) < 5e-6


@pytest.mark.slow
def test_redundant_joints_do_not_drift():
    time = np.linspace(0, 24, 601)
    path = load_path(write_table(["time", *"xyz"], time, create_circle(time / 2)), **ARM)
    assert_allclose(path[2100], path[1900], atol=0.01)


@pytest.mark.slow
def test_orientation_is_given_up_before_the_position():
    vertices = [HOME_POSITION_M, [0.87, 0, 0.36]]  # the arm is 0.9 m long from its shoulder
    path = load_path(write_table("xyz", vertices), duration=5, **ARM)
    assert compute_polyline_distance(compute_tool_poses(path)[0], vertices) < 5e-6


@pytest.mark.slow
def test_point_out_of_reach_names_its_time():
    name = write_table(["time", *"xyz"], [0, 4], [[0.6, 0, 0], [1.0, 0, 0]])
    error = get_refusal(name, tool="hand", home=[0, 1])
    assert error.fault.code is FaultCode.OUT_OF_REACH
    assert error.time == pytest.approx(2.0, abs=0.01)


def test_home_selects_the_branch_of_a_planar_arm():
    name = write_table(["time", *"xyz"], [0, 2], [[0.6, 0, 0], [0.4, 0.3, 0]])
    for sign in (1, -1):
        path = load_path(name, tool="hand", home=[0, sign])
        assert_allclose(path[[0, -1], 1], sign * 2 * np.arccos(np.array([0.6, 0.5]) / 0.8))
