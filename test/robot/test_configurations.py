"""The settings `home` and `goal`, in order and by joint name."""

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.robot.configurations import resolve_goal, resolve_home
from bpe_ros.robot.model import RobotModel
from test.support.robots import TWO_LINK_URDF

LIMITS = RobotModel(TWO_LINK_URDF.replace('lower="-2"', 'lower="1"')).limits
HOME = np.array([0.3, 1.2])


@pytest.mark.parametrize(
    ("home", "expected"),
    [
        (None, [0, 1.5]),
        ([-7, 2], [-7, 2]),
        ({"shoulder": 0.2}, [0.2, 1.5]),
        ({"elbow": 1.1, "shoulder": 0.2}, [0.2, 1.1]),
    ],
)
def test_home_defaults_to_zero_or_middle_of_range(home, expected):
    assert resolve_home(home, LIMITS).tolist() == expected


@pytest.mark.parametrize(
    ("goal", "expected_position", "expected_free"),
    [
        (None, [0.3, 1.2], [False, False]),
        ([1, 2], [1, 2], [False, False]),
        ({"elbow": 1.7}, [0.3, 1.7], [False, False]),
        ({"elbow": 1.7, "shoulder": "free"}, [0.3, 1.7], [True, False]),
        ("free", [0.3, 1.2], [True, True]),
    ],
)
def test_goal_defaults_to_home(goal, expected_position, expected_free):
    joint_goal = resolve_goal(goal, HOME, LIMITS)
    assert joint_goal.position.tolist() == expected_position
    assert joint_goal.is_free.tolist() == expected_free
    assert not np.shares_memory(joint_goal.position, HOME)


@pytest.mark.parametrize(
    ("setting_value", "message"),
    [
        ({"knee": 1}, "knee.*shoulder, elbow"),
        ([0], "1 values.*shoulder, elbow"),
        ([0, 3], "elbow at 3 .* 1 to 2"),
        ({"elbow": 0}, "elbow at 0 .* 1 to 2"),
    ],
)
def test_invalid_configuration_is_rejected(setting_value, message):
    with pytest.raises(BpeError, match=f"home .*{message}"):
        resolve_home(setting_value, LIMITS)
    with pytest.raises(BpeError, match=f"goal .*{message}"):
        resolve_goal(setting_value, HOME, LIMITS)


def test_unknown_free_joint_is_rejected():
    with pytest.raises(BpeError, match=r"wheel.*shoulder, elbow"):
        resolve_goal({"wheel": "free"}, HOME, LIMITS)
