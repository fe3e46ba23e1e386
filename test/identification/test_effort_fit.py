"""The regression on measured efforts, against inverse dynamics from MuJoCo."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from bpe_ros import BpeError, load_model
from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    Trajectory,
)
from bpe_ros.identification.checks.faults import FitFaultCode, ImplausibleFitError
from bpe_ros.identification.effort_identification import identify_from_efforts
from bpe_ros.identification.fitted_model import load_fitted_model
from bpe_ros.identification.model_adaptation import apply_fitted_model
from bpe_ros.identification.pipeline import identify_dynamics
from bpe_ros.identification.predictive_model import PredictiveModel
from bpe_ros.identification.regression.effort_fit import EffortFitConfig
from bpe_ros.identification.regression.estimates import Support
from bpe_ros.identification.regression.regressor import (
    WindowStates,
    compute_parameter_vector,
    compute_regressor,
)
from bpe_ros.recordings.recording import Recording
from test.identification.helpers import create_robot, read_logs
from test.support.arm_recordings import JOINT_NAMES, create_true_model, record_arm
from test.support.urdf_builder import create_random_tree

FRICTION = np.array([0.6, 0.15])
DAMPING = np.array([0.4, 0.1])
ARMATURE = np.array([0.1, 0.02])
PAYLOAD_CENTER = [0, 0, -0.25]  # of `create_true_model`
TIME = np.arange(0, 12, 0.01)


def sample_states(seed, amplitude=(1, 1)):
    """Return the position, velocity and acceleration of random sinusoids, each (samples, 2)."""
    rng = np.random.default_rng(seed)
    frequencies = rng.uniform(0.8, 1.2, (2, 3)) * [1, 2.3, 4]
    phasors = np.exp(1j * (TIME[:, None, None] * frequencies + rng.uniform(0, 6, (2, 3))))
    return [
        (phasors * (1j * frequencies) ** order).real @ [0.8, 0.3, 0.1] * amplitude
        for order in range(3)
    ]


def compute_true_efforts(states, payload):
    model = create_true_model(payload)
    data = mujoco.MjData(model)
    efforts = np.empty_like(states[0])
    for effort, data.qpos, data.qvel, acceleration in zip(efforts, *states, strict=True):
        mujoco.mj_forward(model, data)
        data.qacc = acceleration
        mujoco.mj_rne(model, data, 1, effort)
    _, velocity, acceleration = states
    return efforts + FRICTION * np.sign(velocity) + DAMPING * velocity + ARMATURE * acceleration


def create_trajectory(seed, payload, amplitude=(1, 1), noise_pole=0.0):
    """Return a recording without commands, whose effort noise is AR(1) with a sigma of 0.05 N m."""
    states = sample_states(seed, amplitude)
    white_noise = np.random.default_rng(seed).normal(0, 0.05, states[0].shape)
    noise = lfilter([np.sqrt(1 - noise_pole**2)], [1, -noise_pole], white_noise, axis=0)
    effort = (compute_true_efforts(states, payload) + noise)[:-1]
    signals = {
        JOINT_POSITION: states[0],
        JOINT_VELOCITY: states[1],
        COMMAND: np.full_like(effort, np.nan),
        JOINT_EFFORT: effort,
    }
    return Trajectory(JOINT_NAMES, TIME, signals)


def identify_trajectory(trajectory, earlier_model=None):
    return identify_dynamics(create_robot(), [Recording("log", [trajectory])], earlier_model)


@pytest.fixture(scope="module")
def loaded_fit():
    return identify_trajectory(create_trajectory(seed=0, payload=1.5))


@pytest.mark.parametrize("seed", range(3))
def test_regressor_equals_the_compiled_inverse_dynamics(seed):
    rng = np.random.default_rng(seed)
    robot = create_robot(create_random_tree(rng, 8))
    states = rng.normal(size=(3, 20, robot.joint_count))
    regressor = compute_regressor(robot.model.tree, 9.81, WindowStates(states[:, :, None]), [1.0])
    expected_efforts = robot.rigid_body_dynamics.compute_inverse_dynamics(*states)
    efforts = regressor @ compute_parameter_vector(robot.nominal_dynamics)
    assert_allclose(efforts, expected_efforts, atol=1e-6)


def test_compute_efforts_predicts_another_motion(loaded_fit):
    loaded_fit.model.save(Path())
    states = sample_states(seed=1)
    error = load_model(".").compute_efforts(*states) - compute_true_efforts(states, payload=1.5)
    assert np.sqrt(np.mean(error**2)) < 0.02
    held_out_error = loaded_fit.efforts.compute_held_out_errors()
    assert held_out_error.fitted < 0.05 < 2 < held_out_error.urdf


def test_posterior_samples_predict_the_same_efforts(loaded_fit):
    states = WindowStates(np.array(sample_states(seed=0))[:, ::20, None])
    regressor = compute_regressor(create_robot().model.tree, 9.81, states, np.ones(1))
    efforts = regressor @ compute_parameter_vector(loaded_fit.model.posterior.samples).T
    assert 1e-3 < efforts.std(axis=-1).mean() < 0.1


def test_intervals_contain_the_true_values(loaded_fit):
    estimates = loaded_fit.efforts.estimates
    for name, joint_values in {"friction": FRICTION, "damping": DAMPING}.items():
        for joint_name, true_value in zip(JOINT_NAMES, joint_values, strict=True):
            estimate = estimates.joints[joint_name][name]
            assert estimate.lower < true_value < estimate.upper
    # The first joint's armature and its link's inertia appear only as a sum.
    assert estimates.joints["shoulder"]["armature"].support is Support.DATA_AND_URDF
    assert estimates.joints["elbow"]["friction"].value == pytest.approx(0.15, rel=0.05)
    assert estimates.joints["elbow"]["friction"].support is Support.DATA
    mass = estimates.payloads["fore"].mass
    assert 0 < mass.lower < 1.5 < mass.upper
    assert mass.support is Support.DATA_AND_URDF  # only the sum with the links is observable


def test_earlier_model_gives_the_added_payload(loaded_fit):
    identify_trajectory(create_trajectory(seed=2, payload=0)).model.save(Path())
    reordered_robot = create_robot(joints=JOINT_NAMES[::-1])
    reordered_model = apply_fitted_model(reordered_robot, load_fitted_model("."))
    earlier_model = apply_fitted_model(create_robot(), load_fitted_model("."))
    assert reordered_model.effort_information[-1, -1] == earlier_model.effort_information[-2, -2]

    estimates = identify_trajectory(create_trajectory(0, 1.5), earlier_model).efforts.estimates
    payload = estimates.payloads["fore"]
    assert estimates.is_relative_to_model
    assert payload.mass.value == pytest.approx(1.5, rel=0.02)
    assert payload.mass.support is Support.DATA
    assert_allclose([axis.value for axis in payload.center], PAYLOAD_CENTER, atol=0.005)
    assert payload.center[1].support is Support.PRIOR  # along the joints' axes


@pytest.mark.slow
def test_removed_payload_is_fitted_from_the_urdf(loaded_fit):
    earlier_model = apply_fitted_model(create_robot(), loaded_fit.model)
    identification = identify_trajectory(create_trajectory(seed=2, payload=0), earlier_model)
    assert not identification.efforts.estimates.is_relative_to_model
    assert identification.efforts.compute_held_out_errors().fitted < 0.05


@pytest.mark.slow
def test_recordings_with_different_payloads_are_refused():
    recordings = [
        Recording(name, [create_trajectory(seed, payload)])
        for seed, (name, payload) in enumerate({"light": 1.0, "heavy": 1.5}.items())
    ]
    with pytest.raises(ImplausibleFitError) as error_info:
        identify_dynamics(create_robot(), recordings)
    assert {fault.code for fault in error_info.value.faults.values()} == {FitFaultCode.INCONSISTENT}


def test_values_of_a_stationary_joint_are_marked():
    identification = identify_trajectory(create_trajectory(seed=0, payload=0, amplitude=(1, 0)))
    elbow_estimates = identification.efforts.estimates.joints["elbow"].values()
    assert {estimate.support for estimate in elbow_estimates} == {Support.PRIOR}


@pytest.mark.slow
def test_intervals_allow_for_colored_noise():
    """Under the assumption of white noise, the intervals would be a third as wide."""
    robot = create_robot()
    is_covered = []
    for seed in range(8):
        trajectory = create_trajectory(seed, payload=1.5, noise_pole=0.98)
        efforts = identify_from_efforts(robot, [trajectory], 9.81, None, EffortFitConfig())
        estimates = efforts.estimates.joints["elbow"]
        is_covered.append(estimates["friction"].lower < FRICTION[1] < estimates["friction"].upper)
        is_covered.append(estimates["damping"].lower < DAMPING[1] < estimates["damping"].upper)
    assert np.mean(is_covered) > 0.8


def test_joint_without_effort_or_command_only_contributes_its_motion():
    log = record_arm("position", payload=1.5, with_efforts=True)
    del log["command"]
    robot = create_robot()
    identification = identify_dynamics(robot, read_logs(robot, log, effort_scale=[1, 0]))
    (errors,) = identification.recording_errors
    assert errors.position is None
    assert errors.effort.fitted < 0.05 * errors.effort.urdf


@pytest.mark.parametrize(
    ("velocity", "expected_text"),
    [(np.zeros((4, 2)), r"velocity has \(4, 2\)"), (np.full((5, 2), np.nan), "must be finite")],
)
def test_compute_efforts_rejects_invalid_arguments(loaded_fit, velocity, expected_text):
    with pytest.raises(BpeError, match=expected_text):
        PredictiveModel(loaded_fit.model).compute_efforts(
            np.ones((5, 2)), velocity, np.ones((5, 2))
        )
