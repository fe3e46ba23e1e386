"""Every limit in a URDF, a limits file or the settings is either applied or rejected."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.loading import find_unused_limit_settings, load_robot_model
from bpe_ros.robot.model import RobotModel
from test.robot.helpers import add_command_range, add_elbow_limit, add_finger
from test.support.robots import TWO_LINK_URDF, create_task_settings
from test.support.scenes import load_robot
from test.support.urdf_builder import create_joint, create_link, create_urdf

ELBOW_LIMIT = '<limit effort="5" velocity="3" lower="-2" upper="2"/>'


def write_limits_file(elbow_limits, **scaling_factors):
    joints = {"shoulder": {"max_acceleration": 8}, "elbow": {"max_acceleration": 8} | elbow_limits}
    Path("limits.yaml").write_text(yaml.safe_dump({"joint_limits": joints} | scaling_factors))
    return "limits.yaml"


def get_elbow_limits(limits, field_names):
    return {name: getattr(limits, name)[1] for name in field_names}


@pytest.mark.parametrize(
    ("urdf", "expected"),
    [
        (add_elbow_limit('acceleration="9" deceleration="4"'), {"acceleration": 4}),
        (add_elbow_limit('xmlns:d="drake" d:acceleration="6"'), {"acceleration": 6}),
        (add_elbow_limit('jerk="70"'), {"jerk": 70}),
        (add_command_range("acceleration", min=3, max=5), {"acceleration": 3}),
        (add_command_range("jerk", max=50), {"jerk": 50}),
        (
            add_finger(
                """<mimic joint="elbow" multiplier="-2" offset="1"/>
                <limit lower="-1" upper="2" velocity="1" effort="0.1"/>"""
            ),
            {"lower": -0.5, "upper": 1, "speed": 0.5, "effort": 5},
        ),
    ],
    ids=range(6),
)
def test_urdf_limits_apply(urdf, expected):
    assert get_elbow_limits(load_robot(urdf=urdf).limits, expected) == expected


def test_tightest_urdf_limit_applies():
    safety = '<safety_controller soft_lower_limit="-0.3" soft_upper_limit="5" k_velocity="1"/>'
    command_ranges = {"position": (-1, 1), "velocity": (-0.5, 2), "effort": (-50, 50)}
    interfaces = "".join(
        f'<command_interface name="{name}"><param name="min">{lower}</param>'
        f'<param name="max">{upper}</param></command_interface>'
        for name, (lower, upper) in command_ranges.items()
    )
    control = f'<ros2_control name="c"><joint name="to_a">{interfaces}</joint></ros2_control>'
    urdf = create_urdf(create_link("a"), create_joint("a", elements=safety), control)
    limits = RobotModel(urdf).limits
    actual = np.ravel([limits.lower, limits.upper, limits.speed, limits.effort])
    assert actual.tolist() == [-0.3, 1, 0.5, 20]


def test_braking_within_limits_satisfies_franka_velocity_envelope():
    envelope = '<position_based_velocity_limits deceleration_limit="6" velocity_offset="0.3"/>'
    limits = load_robot(urdf=TWO_LINK_URDF.replace(ELBOW_LIMIT, ELBOW_LIMIT + envelope)).limits
    position = np.linspace(0, limits.upper[1], 1000)
    max_speed = np.sqrt(2 * limits.acceleration[1] * (limits.upper[1] - position))
    excess = max_speed - (np.sqrt(2 * 6 * (2 - position)) - 0.3)
    assert -1e-3 < excess.max() <= 1e-12


def test_settings_tighten_or_supply_limits_but_do_not_loosen_them():
    urdf = "\ufeff" + TWO_LINK_URDF.replace('effort="5"', 'effort="0"').replace("\n", "\r\n")
    limits = load_robot(urdf=urdf, max_effort=20, max_speed=[1, 9]).limits
    assert limits.effort.tolist() == [10, 20]
    assert limits.speed.tolist() == [1, 3]


def test_setting_that_lowers_no_limit_is_reported_as_unused():
    settings = create_task_settings(max_speed=4, max_effort=[20, 1])
    assert find_unused_limit_settings(settings, load_robot_model(settings)) == {"max_speed"}


@pytest.mark.parametrize(
    ("elbow_limits", "expected"),
    [
        ({"min_position": -1, "max_position": 0.9}, {"lower": -1, "upper": 0.9}),
        ({"max_position": 3, "max_velocity": 2}, {"upper": 2, "speed": 2}),
        ({"has_velocity_limits": False, "max_velocity": 2}, {"speed": 3}),
        ({"has_velocity_limits": True, "max_velocity": 1}, {"speed": 1}),
        ({"has_acceleration_limits": True, "max_acceleration": 2}, {"acceleration": 2}),
        ({"has_deceleration_limits": True, "max_deceleration": -5}, {"acceleration": 5}),
        ({"has_jerk_limits": True, "max_jerk": "1e3"}, {"jerk": 1000}),
        ({"has_soft_limits": True, "soft_upper_limit": 1.5}, {"upper": 1.5}),
    ],
)
@pytest.mark.parametrize("passive", [[], ["elbow"]])
def test_limits_file_applies_to_driven_and_passive_joints(elbow_limits, expected, passive):
    limits = load_robot(max_acceleration=write_limits_file(elbow_limits), passive=passive).limits
    assert get_elbow_limits(limits, expected) == expected
    assert limits.acceleration[0] == 8
    assert limits.speed[0] == 4


def test_limits_file_scaling_factors_apply():
    filename = write_limits_file(
        {"max_velocity": 2},
        default_velocity_scaling_factor=0.5,
        default_acceleration_scaling_factor=0.25,
    )
    limits = load_robot(max_acceleration=filename).limits
    assert limits.speed.tolist() == [2, 1]
    assert limits.acceleration.tolist() == [2, 2]


def test_limits_file_must_limit_acceleration_of_every_driven_joint():
    with pytest.raises(BpeError, match="acceleration limit for elbow"):
        load_robot(max_acceleration=write_limits_file({"has_acceleration_limits": False}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("joint_limits: {elbw: {max_velocity: 1}}", "joint elbw that the URDF lacks"),
        ("joint_limits: {elbow: {max_velocty: 1}}", "elbow has an unknown key max_velocty"),
        ("joint_limits: {elbow: {max_velocity: -1}}", "max_velocity of elbow is negative"),
        ("joint_limits: {elbow: {max_jerk: fast}}", "max_jerk of elbow is not a number"),
        ("joint_limits: {elbow: {has_jerk_limits: 'no'}}", "true or false"),
        ("joint_limits: {elbow: {}, elbow: {}}", "elbow is set twice"),
        ("joint_limits: {elbow: {min_position: !degrees 180}}", "position limits of elbow"),
        ("joint_limits: {}\ncartesian_limits: {}", "cartesian_limits is not supported"),
        ("joint_limits: {}\ndefault_velocity_scaling_factor: 2", "at most 1"),
        ("", "no mapping joint_limits"),
    ],
)
def test_invalid_limits_file_is_rejected(text, message):
    Path("limits.yaml").write_text(text)
    with pytest.raises(BpeError, match=message):
        load_robot(max_acceleration="limits.yaml")
