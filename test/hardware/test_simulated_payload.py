"""`sim_payload` loads the simulated robot, whose published efforts show the load."""

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import JOINT_EFFORT, JOINT_POSITION
from bpe_ros.hardware.preflight import load_robot_task
from bpe_ros.hardware.simulated_robot import SimulatedRobot
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.tool import find_tool_link
from bpe_ros.tasks import create_task
from test.support.robots import CART_POLE_URDF, TWO_LINK_URDF, create_task_settings
from test.support.virtual_robot import VirtualRobot

GRAVITY = 9.81
VERTICAL_URDF = (
    TWO_LINK_URDF.replace('<axis xyz="0 0 1"/>', '<axis xyz="0 -1 0"/>')
    .replace('effort="10"', 'effort="40"')
    .replace('effort="5"', 'effort="20"')
)
UNLOADED_EFFORT = GRAVITY * np.array([0.2 + 0.6, 0.2])  # of two horizontal links of 1 kg


def read_resting_signals(mass_scale=1.0, **setting_overrides):
    settings = create_task_settings(urdf=VERTICAL_URDF, **setting_overrides)
    task = create_task(settings)
    dynamics = task.robot.default_dynamics.scale_masses(mass_scale)
    robot = SimulatedRobot(task, dynamics, settings, seed=0, start_time=0)
    for _ in range(100):
        robot.advance_time()
    return robot.read_signals()


@pytest.mark.parametrize("interface", [{"policy": "dmp"}, {"interface": "position"}])
@pytest.mark.parametrize(
    ("payload", "first_moments"),
    [
        (0, [0, 0]),
        (0.5, [0.5 * 0.8, 0.5 * 0.4]),
        ("{mass: 0.5, position: [0.1, 0, 0]}", [0.5 * 0.9, 0.5 * 0.5]),
        ({"mass": 2, "link": "upper", "position": [0.3, 0, 0]}, [2 * 0.3, 0]),
    ],
)
def test_published_effort_holds_payload(interface, payload, first_moments):
    signals = read_resting_signals(sim_payload=payload, **interface)
    expected_effort = UNLOADED_EFFORT + GRAVITY * np.array(first_moments)
    assert signals[JOINT_EFFORT] == pytest.approx(expected_effort, rel=2e-3)


def test_payload_is_added_to_urdf_and_not_to_fitted_dynamics():
    signals = read_resting_signals(mass_scale=1.5, policy="dmp", sim_payload=0.5)
    expected_signals = read_resting_signals(policy="dmp", sim_payload=0.5)
    np.testing.assert_array_equal(signals[JOINT_EFFORT], expected_signals[JOINT_EFFORT])
    assert signals[JOINT_POSITION][1] < -0.005  # the elbow sags


def test_tracking_error_grows_with_payload():
    errors = []
    for mass in (0, 0.25, 0.5):
        robot = VirtualRobot(urdf=VERTICAL_URDF, policy="dmp", duration=1, sim_payload=mass)
        recording = robot.run_episode()
        errors.append(abs(recording.position[1:] - recording.command).max())
    assert errors[0] < 1e-3
    assert errors[1] > 3e-3
    assert errors[2] == pytest.approx(2 * errors[1], rel=0.2)


@pytest.mark.parametrize(
    "payload",
    [
        -1,
        "heavy",
        {"link": "hand"},
        {"mass": 1, "at": [0, 0, 0]},
        {"mass": 1, "link": "foot"},
        {"mass": 1, "link": "base"},
    ],
)
def test_invalid_payload_is_refused(payload):
    with pytest.raises(BpeError, match="sim_payload"):
        load_robot_task(create_task_settings(policy="dmp", sim_robot=True, sim_payload=payload))


def test_tool_defaults_to_end_of_driven_chain():
    assert find_tool_link(RobotModel(TWO_LINK_URDF)) == "hand"
    assert find_tool_link(RobotModel(TWO_LINK_URDF, ["elbow", "shoulder"])) == "hand"
    assert find_tool_link(RobotModel(TWO_LINK_URDF, ["shoulder"], ["elbow"])) == "upper"
    assert find_tool_link(RobotModel(CART_POLE_URDF, None, ["hinge"])) == "cart"
    assert find_tool_link(RobotModel(TWO_LINK_URDF), "fore") == "fore"
    with pytest.raises(BpeError, match="foot"):
        find_tool_link(RobotModel(TWO_LINK_URDF), "foot")
