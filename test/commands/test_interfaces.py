"""The registry of command interfaces, and their conversions of commands."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from bpe_ros.commands import (
    COMMAND_INTERFACES,
    get_command_interface,
    get_streamed_interface,
    require_streamed,
)
from bpe_ros.commands.braking import BrakingProfile
from bpe_ros.commands.linearization import LinearizedDynamics
from bpe_ros.commands.velocity import VelocityInterface
from bpe_ros.core.errors import BpeError
from bpe_ros.robot.model import RobotModel
from test.support.robots import TWO_LINK_URDF
from test.support.virtual_robot import VirtualRobot

MODEL = RobotModel(TWO_LINK_URDF)


class ToyInterface(VelocityInterface):
    name = "toy"
    default_topic = "/toy_controller/commands"


@pytest.mark.parametrize("name", COMMAND_INTERFACES)
def test_interface_is_registered_by_its_name_and_survives_pickling(name):
    interface = get_command_interface(name)
    assert interface.name == name
    assert pickle.loads(pickle.dumps(interface)) == interface
    equal_interface_names = [
        other_name
        for other_name in COMMAND_INTERFACES
        if get_command_interface(other_name) == interface
    ]
    assert equal_interface_names == [name]


def test_unknown_or_unstreamed_interface_is_rejected():
    with pytest.raises(BpeError, match=r"effort, position, velocity, trajectory.*torque"):
        get_command_interface("torque")
    with pytest.raises(BpeError, match="effort, position, velocity, not trajectory"):
        get_streamed_interface("trajectory")
    with pytest.raises(BpeError, match="trajectory"):
        require_streamed(get_command_interface("trajectory"))


@pytest.mark.slow
def test_registered_interface_runs_an_episode_on_a_robot(monkeypatch):
    monkeypatch.setitem(COMMAND_INTERFACES._entries, "toy", ToyInterface)
    robot = VirtualRobot(interface="toy", start_position=[0.3, -0.2], duration=0.5)
    assert robot.state.wiring.command_topic == "/toy_controller/commands"
    assert abs(robot.run_episode().position[0]).max() < 0.05
    assert robot.status.command_layout == "toy commands for shoulder, elbow"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("effort", [0, 0]), ("velocity", [0, 0]), ("position", [1, -2]), ("trajectory", [1, -2])],
)
def test_rest_command_requests_no_motion(name, expected):
    command = get_command_interface(name).get_rest_command(np.array([1.0, -2.0]))
    assert command.tolist() == expected


@pytest.mark.parametrize(("name", "expected"), [("effort", [2, 6]), ("trajectory", [3, 7])])
def test_resampling_averages_held_commands_and_interpolates_trajectories(name, expected):
    commands = np.array([[1.0], [3.0], [5.0], [7.0]])
    resampled = get_command_interface(name).resample_commands(
        np.arange(5.0), commands, grid=np.array([0.0, 2.0, 4.0])
    )
    assert resampled[:, 0] == pytest.approx(expected)


def test_trajectory_drive_commands_have_velocity_and_acceleration():
    time = 0.1 * np.arange(1, 8)
    drive_commands = get_command_interface("trajectory").to_drive_commands(time[:, None] ** 2, 0.1)
    # The position t², the velocity 2 t and the acceleration 2, at t = 0.3 s.
    assert drive_commands[0, 3] == pytest.approx([0.09, 0.6, 2.0])


@pytest.mark.parametrize(
    ("name", "state", "command"), [("velocity", [0.7, 1.0], 0.5), ("position", [0.5, 0.0], 0.5)]
)
def test_linearized_servo_has_no_acceleration_at_its_set_point(name, state, command):
    dynamics = replace(MODEL.tree.urdf_dynamics, gain=np.array([2.0]), lag=np.array([0.05]))
    effort_model = LinearizedDynamics(np.array([[3.0]]), np.array([[-9.0, -1.0, 2.0]]))
    model = get_streamed_interface(name).linearize_drives(effort_model, dynamics, period=0.02)
    assert model.force_matrix @ [*state, command] == pytest.approx([0])
    assert model.force_matrix @ [*state, command + 0.1] > 0
    assert effort_model.mass_matrix.item() == 3


def test_braking_stops_joints_together_unless_one_would_leave_its_range():
    velocity = np.array([3.0, 1.0])
    unconstrained_profile = BrakingProfile(MODEL.limits, np.zeros(2), velocity)
    assert unconstrained_profile.stop_times == pytest.approx([0.6, 0.6])
    near_limit_profile = BrakingProfile(MODEL.limits, np.array([0.0, 1.9]), velocity)
    assert near_limit_profile.compute_position(1.0) == pytest.approx([0.9, 2.0])
    assert not near_limit_profile.compute_velocity(1.0).any()
