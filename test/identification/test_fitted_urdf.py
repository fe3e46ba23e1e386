"""The fitted URDF is valid, and reproduces the true robot's gravity torques."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bpe_ros.commands.effort import EffortInterface
from bpe_ros.identification.fitted_urdf import format_fitted_urdf
from bpe_ros.identification.predictive_model import PredictiveModel
from bpe_ros.robot.dynamics import get_inertia_tensor
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.prior import create_dynamics_prior
from bpe_ros.settings.loading import load_settings
from bpe_ros.tasks import load_task_robot
from test.identification.helpers import identify_logs
from test.support.arm_recordings import (
    ARM_URDF,
    compute_gravity_torques,
    create_true_model,
    record_arm,
)
from test.support.robots import EXAMPLES_DIRECTORY

GRAVITY_RELATIVE_TOLERANCE = 0.02


@pytest.fixture(scope="module")
def panda():
    return load_task_robot(load_settings(EXAMPLES_DIRECTORY / "panda/motion.yaml"))


def assert_gravity_matches(identification, expected_model):
    urdf = format_fitted_urdf(identification.model.robot_model, identification.urdf_dynamics)
    torques = compute_gravity_torques(mujoco.MjModel.from_xml_string(urdf))
    expected_torques = compute_gravity_torques(expected_model)
    tolerance = GRAVITY_RELATIVE_TOLERANCE * abs(expected_torques).max(axis=0)
    assert (abs(torques - expected_torques) < tolerance).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recorded_interface", "with_efforts", "interface"),
    [("effort", False, "effort"), ("position", True, "position"), ("position", True, "trajectory")],
)
def test_urdf_includes_payload(recorded_interface, with_efforts, interface):
    log = record_arm(recorded_interface, payload=1.5, with_efforts=with_efforts)
    identification = identify_logs(log, interface=interface)
    assert_gravity_matches(identification, create_true_model(payload=1.5))
    assert (identification.model.controller_dynamics is not None) == (interface == "trajectory")


@pytest.mark.slow
def test_efforts_without_commands_give_effort_model():
    log = record_arm("position", payload=1.5, with_efforts=True)
    del log["command"]
    identification = identify_logs(log, interface="position")
    assert identification.model.command_interface == EffortInterface()
    assert_gravity_matches(identification, create_true_model(payload=1.5))


@pytest.mark.slow
def test_measured_efforts_separate_gains_from_masses():
    log = record_arm(with_efforts=True)
    true_gains = [0.7, 0.8]
    log["command"] /= true_gains
    identification = identify_logs(log)
    assert_allclose(identification.model.posterior.mode.gain, true_gains, rtol=0.05)
    assert_gravity_matches(identification, create_true_model())


@pytest.mark.slow
def test_recorded_torque_of_passive_joint_is_applied():
    identification = identify_logs(record_arm(), passive=["shoulder"])
    assert_gravity_matches(identification, create_true_model())
    assert PredictiveModel(identification.model).joints == ("elbow", "shoulder")


@pytest.mark.slow
def test_servo_commands_without_efforts_keep_urdf_masses():
    identification = identify_logs(record_arm("position", payload=1.5), interface="trajectory")
    assert not identification.has_torques
    assert_gravity_matches(identification, mujoco.MjModel.from_xml_string(ARM_URDF))
    efforts = PredictiveModel(identification.model).compute_efforts([np.pi / 2, 0], [0, 0], [0, 0])
    assert_allclose(efforts, 9.81 * np.array([2 * 0.25 + 0.25 * 0.58, 0.25 * 0.08]))


def test_child_link_of_locked_joint_keeps_its_mass():
    model = RobotModel(ARM_URDF, ["shoulder"])
    dynamics = model.tree.urdf_dynamics.scale_masses(1.3)
    urdf = format_fitted_urdf(model, dynamics)
    original_mass = 0.25  # of the link `fore` in `ARM_URDF`
    assert mujoco.MjModel.from_xml_string(urdf).body("fore").mass == pytest.approx(original_mass)
    parsed_dynamics = RobotModel(urdf, ["shoulder"]).tree.urdf_dynamics
    assert_allclose(parsed_dynamics.inertial, dynamics.inertial, atol=1e-7)


@pytest.mark.slow
@given(seed=st.integers(0, 2**31), scale=st.floats(0, 4))
def test_any_parameters_give_valid_bodies_that_round_trip_through_urdf(panda, seed, scale):
    prior = create_dynamics_prior(panda)
    parameters = scale * np.random.default_rng(seed).uniform(-1, 1, prior.parameter_count)
    dynamics = prior.compute_dynamics(parameters)
    moments = np.linalg.eigvalsh(get_inertia_tensor(dynamics.inertial))
    assert (moments[:, 0] > 0).all()
    assert (moments[:, :2].sum(axis=1) >= moments[:, 2] - 1e-9).all()  # triangle inequality

    urdf = format_fitted_urdf(panda.model, dynamics)
    parsed_dynamics = RobotModel(urdf, panda.joint_names).tree.urdf_dynamics
    for field_name in ("inertial", "damping", "friction"):
        parsed_values = getattr(parsed_dynamics, field_name)
        assert_allclose(parsed_values, getattr(dynamics, field_name), rtol=1e-6, atol=1e-7)
