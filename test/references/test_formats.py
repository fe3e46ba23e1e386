"""Every format of a joint trajectory gives the same reference, or an error."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.interpolate import BPoly

from bpe_ros.core.errors import BpeError
from bpe_ros.references import files
from test.references.helpers import (
    JOINT_NAMES,
    PATH,
    TIME_S,
    compute_peak,
    create_message,
    format_time,
    load_motion,
    load_path,
    write_joint_table,
    write_table,
    write_yaml,
)
from test.support.bags import TYPESTORE, create_joint_state, write_bag
from test.support.robots import TWO_LINK_URDF
from test.support.urdf_builder import create_joint, create_link

MESSAGE = create_message(TIME_S[::10], positions=PATH[::10])
GRIPPER_URDF = TWO_LINK_URDF.replace(
    "</robot>", create_link("finger") + create_joint("finger", "hand", "prismatic") + "</robot>"
)
WRAPPED_MESSAGES = {
    "plain": [MESSAGE],
    "published twice": [MESSAGE | {"header": {"stamp": format_time(time)}} for time in (1, 2)],
    "ROS 1": [create_message(TIME_S[::10], time_keys=("secs", "nsecs"), positions=PATH[::10])],
    "other order": [create_message(TIME_S[::10], JOINT_NAMES[::-1], positions=PATH[::10, ::-1])],
    "RobotTrajectory": [
        {"joint_trajectory": MESSAGE, "multi_dof_joint_trajectory": {"points": []}}
    ],
    "DisplayTrajectory": [{"model_id": "two", "trajectory": [{"joint_trajectory": MESSAGE}]}],
    "goal": [{"trajectory": MESSAGE, "path_tolerance": []}],
    "two segments": [
        {
            "trajectory": [
                {"joint_trajectory": create_message(TIME_S[:101:10], positions=half)}
                for half in (PATH[:101:10], PATH[100::10])
            ]
        }
    ],
    "zero velocities": [create_message(TIME_S[::10], positions=PATH[::10], velocities=0 * PATH)],
    "joint states": [
        {"header": {"stamp": format_time(1.7e9 + time)}, "name": JOINT_NAMES, "position": row}
        for time, row in zip(TIME_S[::10].tolist(), PATH[::10].tolist(), strict=True)
    ],
}
FIRST_POINT, SECOND_POINT = MESSAGE["points"][:2]
INVALID_MESSAGES = {
    "truncated": [MESSAGE | {"points": [*MESSAGE["points"], "..."]}],
    "unknown field velocity": [MESSAGE | {"points": [FIRST_POINT | {"velocity": [0, 0]}]}],
    "only one point": [MESSAGE | {"points": [SECOND_POINT]}],
    "does not increase": [MESSAGE | {"points": [SECOND_POINT, FIRST_POINT]}],
    "not a valid number": [create_message([0, 1], positions=[[0, 0], [np.nan, 1]])],
    "1 values, for 2 joints": [create_message([0, 1], positions=[[0, 0], [1]])],
    "2 different": [MESSAGE, create_message([0, 1], positions=[[0, 0], [1, 1]])],
    "multi_dof": [{"joint_trajectory": MESSAGE, "multi_dof_joint_trajectory": {"points": [{}]}}],
    "other joints": [MESSAGE | {"joint_names": ["shoulder", "knee"]}],
    "no times": [create_message([0, 0], positions=[[0, 0], [1, 1]])],
    "does not move": [create_message([0, 1], positions=[[1, 1], [1, 1]])],
    "must contain": [{"joint_names": JOINT_NAMES, "points": []}],
}


@pytest.mark.parametrize("name", WRAPPED_MESSAGES)
def test_yaml_variants_give_the_sampled_motion(name):
    assert_allclose(load_path(write_yaml(*WRAPPED_MESSAGES[name])), PATH, atol=2e-5)


def test_json_is_read():
    Path("path.json").write_text(json.dumps(MESSAGE))
    assert_allclose(load_path("path.json"), PATH, atol=2e-5)


@pytest.mark.parametrize("cause", INVALID_MESSAGES)
def test_invalid_yaml_is_refused(cause):
    with pytest.raises(BpeError, match=cause):
        load_path(write_yaml(*INVALID_MESSAGES[cause]))


@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_are_interpolated_as_by_the_controller(order):
    time = [0, 0.7, 2]
    derivatives = {
        "positions": [[0, 0], [0.3, 0.5], [1, -0.2]],
        "velocities": [[0, 0], [0.8, 0.1], [0, 0]],
        "accelerations": [[0, 0], [0.5, -2], [0, 0]],
    }
    derivatives = dict(list(derivatives.items())[: order + 1])
    expected = BPoly.from_derivatives(time, np.stack(list(derivatives.values()), axis=1))
    path = load_path(write_yaml(create_message(time, **derivatives)))
    assert_allclose(path, expected(TIME_S), atol=1e-12)


def test_table_variants_give_the_same_motion():
    degrees = np.degrees(PATH)
    write_table(
        ["elbow (deg)", "t (ms)", "shoulder (deg)"], degrees[:, 1], 1e3 * TIME_S, degrees[:, 0]
    )
    assert_allclose(load_path("path.csv"), PATH, atol=1e-9)
    for headings in ([], ["time", "q1", "q2"], ["Zeit", *JOINT_NAMES]):
        assert_allclose(load_path(write_table(headings, TIME_S, PATH)), PATH, atol=1e-9)


def test_short_last_row_without_a_newline_is_kept():
    position = PATH - PATH[-1]
    text = Path(write_joint_table(position=position)).read_text()
    Path("path.csv").write_text(text.rstrip())
    assert_allclose(load_path("path.csv"), position, atol=1e-9)


@pytest.mark.parametrize(
    ("headings", "cause"),
    [
        (["time", "shoulder", "elbw"], "elbw"),
        (["time", "hip", "knee"], "none of the joints"),
        (["time", "x", "y"], "set tool"),
    ],
)
def test_unknown_columns_are_refused(headings, cause):
    with pytest.raises(BpeError, match=cause):
        load_path(write_table(headings, TIME_S, PATH))


def test_table_without_times_needs_a_duration():
    name = write_table(JOINT_NAMES, PATH)
    with pytest.raises(BpeError, match="no times"):
        load_path(name)
    path = load_path(name, duration=3)
    assert len(path) == 301
    assert_allclose(path[[0, -1]], PATH[[0, -1]], atol=1e-9)
    with pytest.raises(BpeError, match="may be the time"):
        load_path(write_table([], PATH), duration=3)


def test_only_the_joints_of_the_file_are_driven():
    robot, reference = load_motion(write_joint_table(), urdf=GRIPPER_URDF)
    assert robot.joint_names == tuple(JOINT_NAMES)
    assert_allclose(reference.position, PATH, atol=1e-9)
    with pytest.raises(BpeError, match="lacks to_finger"):
        load_path("path.csv", urdf=GRIPPER_URDF, joints=[*JOINT_NAMES, "to_finger"])


def test_joint_that_is_not_driven_must_be_still():
    headings = ["time", *JOINT_NAMES, "to_finger"]
    write_table(headings, TIME_S, PATH, 0 * TIME_S + 0.02)
    assert_allclose(load_path("path.csv", urdf=GRIPPER_URDF, joints=JOINT_NAMES), PATH, atol=1e-9)
    write_table(headings, TIME_S, PATH, 0.02 * TIME_S)
    with pytest.raises(BpeError, match="moves to_finger"):
        load_path("path.csv", urdf=GRIPPER_URDF, joints=JOINT_NAMES)


def test_noise_is_smoothed():
    noise = np.random.default_rng(0).normal(0, 1e-3, PATH.shape)
    path = load_path(write_joint_table(position=PATH + noise), max_acceleration=3)
    assert np.sqrt(np.mean((path[: len(PATH)] - PATH) ** 2)) < 5e-4


def test_taught_bag_is_trimmed_and_smoothed():
    rng = np.random.default_rng(0)
    time = np.arange(0, 8, 0.008)
    sample_time = time + rng.normal(0, 3e-4, len(time))
    sample_time[500] = sample_time[499]  # a stale reading
    position = np.column_stack([np.interp(sample_time - 3, TIME_S, column) for column in PATH.T])
    records = [
        (
            100 + stamp,
            "/joint_states",
            create_joint_state(100 + stamp, JOINT_NAMES[::-1], row[::-1]),
        )
        for stamp, row in zip(time, position.round(5), strict=True)
    ]
    path = load_path(write_bag(records))
    assert 250 < len(path) < 310
    assert_allclose(path[[0, -1]], PATH[[0, -1]], atol=2e-4)
    assert compute_peak(path, 2) < 2 * compute_peak(PATH, 2)


def create_typed_trajectory(types):
    duration_type = types["builtin_interfaces/msg/Duration"]
    empty = np.zeros(0)
    points = [
        types["trajectory_msgs/msg/JointTrajectoryPoint"](
            row, empty, empty, empty, duration_type(**format_time(time))
        )
        for time, row in zip(TIME_S[::10], PATH[::10], strict=True)
    ]
    header = create_joint_state(0, [], []).header
    return types["trajectory_msgs/msg/JointTrajectory"](header, JOINT_NAMES, points)


def test_trajectory_in_a_bag_precedes_its_joint_states():
    records = [(1, "/controller/joint_trajectory", create_typed_trajectory(TYPESTORE.types))]
    records += [
        (time, "/joint_states", create_joint_state(time, JOINT_NAMES, [0, 0])) for time in (1, 2)
    ]
    assert_allclose(load_path(write_bag(records, "MCAP")), PATH, atol=2e-5)


@pytest.mark.slow
def test_display_trajectory_is_read_by_the_definition_in_its_bag():
    typestore = get_typestore(Stores.LATEST)
    definitions = {
        "moveit_msgs/msg/RobotTrajectory": "trajectory_msgs/JointTrajectory joint_trajectory",
        "moveit_msgs/msg/DisplayTrajectory": "string model_id\nRobotTrajectory[] trajectory",
    }
    for name, definition in definitions.items():
        typestore.register(get_types_from_msg(definition, name))
    inner_type, outer_type = (typestore.types[name] for name in definitions)
    message = outer_type("two", [inner_type(create_typed_trajectory(typestore.types))])
    with Writer("bag", version=9) as writer:
        connection = writer.add_connection("/planned", message.__msgtype__, typestore=typestore)
        writer.write(connection, 1, typestore.serialize_cdr(message, message.__msgtype__))
    assert_allclose(load_path("bag"), PATH, atol=2e-5)


def test_size_limits():
    with Path("path.csv").open("wb") as file:
        file.truncate(files.MAX_TEXT_BYTES + 1)
    with pytest.raises(BpeError, match="32 MiB"):
        load_path("path.csv")
    with pytest.raises(BpeError, match="20,000 steps"):
        load_path(write_joint_table(time=1000 * TIME_S))
