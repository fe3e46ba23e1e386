"""A stored model keeps its format, and applies only to matching robots."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import load_arrays, save_arrays
from bpe_ros.identification.fitted_model import create_fitted_model, load_fitted_model
from bpe_ros.identification.fitted_urdf import format_fitted_urdf
from bpe_ros.identification.model_adaptation import apply_fitted_model
from bpe_ros.robot.prior import create_dynamics_prior
from test.identification.helpers import create_robot
from test.support.arm_recordings import ARM_URDF
from test.support.robots import CART_POLE_URDF

SAVED_MODEL_FILE = Path(__file__).parents[1] / "saved/format-2/own/model/model.npz"


def create_random_model(robot):
    """Return a model whose parameters all differ from the URDF's values, and between the joints."""
    prior = create_dynamics_prior(robot)
    mean = np.random.default_rng(0).uniform(0.2, 1, prior.parameter_count)
    posterior = prior.create_posterior(mean, 0.1 * np.eye(prior.parameter_count))
    return create_fitted_model(robot, posterior, urdf_dynamics=prior.compute_dynamics(mean / 2))


@pytest.fixture
def fitted_model():
    create_random_model(create_robot()).save(Path())
    return load_fitted_model(".")


def test_stored_model_is_saved_again_with_same_arrays():
    load_fitted_model(SAVED_MODEL_FILE).save(Path())
    expected_arrays = load_arrays(SAVED_MODEL_FILE)
    arrays = load_arrays(Path("model.npz"))
    assert arrays.keys() == expected_arrays.keys()
    for key in arrays.keys() - {"format"}:
        assert_array_equal(arrays[key], expected_arrays[key], strict=True)


def test_missing_and_invalid_model_files_are_rejected():
    with pytest.raises(BpeError, match="missing does not exist"):
        load_fitted_model("missing")
    save_arrays(Path("model.npz"), {"mean": np.zeros(3)})
    with pytest.raises(BpeError, match="is not a model"):
        load_fitted_model("model.npz")


@pytest.mark.parametrize(
    "robot_arguments", [{"joints": ["elbow", "shoulder"]}, {"passive": ["shoulder"]}]
)
def test_model_applies_to_reordered_and_passive_joints(fitted_model, robot_arguments):
    mode = apply_fitted_model(create_robot(**robot_arguments), fitted_model).posterior.mode
    assert_allclose(mode.friction, fitted_model.posterior.mode.friction[::-1])
    assert_allclose(mode.inertial, fitted_model.posterior.mode.inertial)


def test_model_applies_to_its_fitted_urdf(fitted_model):
    urdf = format_fitted_urdf(fitted_model.robot_model, fitted_model.urdf_dynamics)
    mode = apply_fitted_model(create_robot(urdf), fitted_model).posterior.mode
    assert_allclose(mode.gain, fitted_model.posterior.mode.gain)


def test_other_interface_gets_default_drives(fitted_model):
    robot = create_robot(interface="velocity")
    mode = apply_fitted_model(robot, fitted_model).posterior.mode
    assert_allclose(mode.gain, 1)
    assert_allclose(mode.delay, robot.default_dynamics.delay)
    assert_allclose(mode.inertial, fitted_model.posterior.mode.inertial)


def test_trajectory_controller_gets_stored_dynamics():
    robot = create_robot(interface="trajectory")
    heavier_dynamics = robot.default_dynamics.scale_masses(1.5)
    create_random_model(replace(robot, default_dynamics_override=heavier_dynamics)).save(Path())
    fitted_robot = apply_fitted_model(robot, load_fitted_model(".")).robot
    assert_allclose(fitted_robot.nominal_dynamics.inertial, heavier_dynamics.inertial)


@pytest.mark.parametrize(
    ("robot_arguments", "expected_text"),
    [
        ({"urdf": CART_POLE_URDF}, "model is for shoulder, elbow, not"),
        ({"urdf": ARM_URDF.replace("0 0 -0.5", "0 0 -0.6")}, "different kinematics"),
        ({"urdf": ARM_URDF.replace('value="0.25"', 'value="2.25"')}, "inertia of link fore"),
        ({"urdf": ARM_URDF.replace('damping="0.05"', 'damping="0.5"')}, "damping of elbow"),
        ({"gravity": 0}, r"gravity 9\.81, and this task has 0"),
    ],
)
def test_model_of_different_robot_is_rejected(fitted_model, robot_arguments, expected_text):
    with pytest.raises(BpeError, match=expected_text):
        apply_fitted_model(create_robot(**robot_arguments), fitted_model)
