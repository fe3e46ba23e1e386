"""The shooting fit and `load_model`, against recordings made in MuJoCo."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bpe_ros.core.errors import BpeError
from bpe_ros.identification.pipeline import IdentificationConfig
from bpe_ros.identification.predictive_model import PredictiveModel, load_model
from bpe_ros.identification.shooting.config import ShootingConfig
from test.identification.helpers import identify_logs
from test.support.arm_recordings import record_two_link
from test.support.robots import TWO_LINK_URDF

SAVED_MODEL_DIRECTORY = Path(__file__).parents[1] / "saved/format-2/own/model"
DEFAULT_AMPLITUDE = 0.5  # the default command amplitude of `record_two_link`
MIN_AMPLITUDE_TO_ERROR_RATIO = 30


def fit_two_link_model(log, **identification_arguments):
    return identify_logs(log, urdf=TWO_LINK_URDF, **identification_arguments).model


def compute_max_prediction_error(fitted_model, interface="effort", amplitude=DEFAULT_AMPLITUDE):
    """Return the maximum position error of a 2 s prediction from rest, on a held-out recording."""
    log = record_two_link(seed=1, interface=interface, duration=2.01, amplitude=amplitude)
    fitted_model.save(Path())
    predicted_position = load_model(".").predict(
        position=[0, 0], velocity=[0, 0], commands=log["command"][:-1], period=0.01
    )
    return abs(predicted_position - log["position"][1:]).max()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("interface", "amplitude"),
    [("effort", 0.5), ("velocity", 0.5), ("position", 0.05)],  # within the servos' effort limits
)
def test_model_predicts_unseen_recording(interface, amplitude):
    model = fit_two_link_model(
        record_two_link(seed=0, interface=interface, amplitude=amplitude), interface=interface
    )
    max_error = compute_max_prediction_error(model, interface, amplitude)
    assert max_error < amplitude / MIN_AMPLITUDE_TO_ERROR_RATIO


@pytest.mark.slow
def test_fit_tolerates_jitter_noise_gap_and_missing_velocities():
    log = record_two_link(seed=0, max_jitter_step_count=4, duration=8)
    del log["velocity"]
    gap_rows = slice(300, 340)
    log = {name: np.delete(signal, gap_rows, axis=0) for name, signal in log.items()}
    log["position"] += np.random.default_rng(0).normal(0, 0.003, log["position"].shape)
    assert compute_max_prediction_error(fit_two_link_model(log)) < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("max_cached_size", [0, 10**7])
def test_fit_is_accurate_with_streamed_or_reused_jacobians(max_cached_size):
    shooting_config = ShootingConfig(
        parameters_per_jacobian_reuse=3, max_cached_jacobian_size=max_cached_size
    )
    model = fit_two_link_model(
        record_two_link(seed=0), config=IdentificationConfig(shooting=shooting_config)
    )
    assert compute_max_prediction_error(model) < DEFAULT_AMPLITUDE / MIN_AMPLITUDE_TO_ERROR_RATIO


def test_unobservable_parameters_keep_their_prior():
    model = fit_two_link_model(record_two_link(seed=0, amplitude=0))
    urdf_inertial = model.robot_model.tree.urdf_dynamics.inertial
    assert_allclose(PredictiveModel(model).dynamics.inertial, urdf_inertial, atol=1e-6)
    sampled_masses = model.posterior.samples.inertial[:, :, 0]
    assert sampled_masses.std(axis=0).min() > 0.2


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ({"commands": [[1, 2, 3]]}, r"commands .* \(steps, \d\), not \(1, 3\)"),
        ({"position": np.zeros(9)}, "position and velocity"),
        ({"commands": "abc"}, "commands must be numbers"),
        ({"period": 0}, "period"),
        ({"period": 1e4}, "3600 s"),
    ],
)
def test_predict_rejects_invalid_arguments(arguments, expected_text):
    model = load_model(SAVED_MODEL_DIRECTORY)
    zero_state = np.zeros(len(model.joints))
    valid_arguments = {
        "position": zero_state,
        "velocity": zero_state,
        "commands": [zero_state],
        "period": 0.01,
    }
    assert model.predict(**valid_arguments).shape == (1, len(zero_state))
    with pytest.raises(BpeError, match=expected_text):
        model.predict(**valid_arguments | arguments)
