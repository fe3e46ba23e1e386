"""The statistical comparison of a candidate with the incumbent controller."""

import math

import numpy as np
import pytest

from bpe_ros.training.comparison import (
    Incumbent,
    ReturnPrediction,
    compute_gain_lower_bound,
    compute_required_gain,
    is_significantly_better,
)
from bpe_ros.training.config import ComparisonConfig

CONFIG = ComparisonConfig()
PREDICTION = ReturnPrediction(mean=-10.0, sigma=1.0, return_scale=5.0)  # the tolerance is 3.5


@pytest.mark.parametrize(
    ("candidate_returns", "incumbent_returns", "is_stochastic", "expected"),
    [
        ([1.001], [1.0], False, True),
        ([1.0], [1.0], False, False),
        ([100.0], [1.0], True, False),
        ([11.0, 12.0, 13.1], [1.0, 2.0, 3.0], True, True),
        ([1.1, 2.1, 3.1], [1.0, 2.0, 3.0], True, False),  # one outlier would cancel this gain
        ([-9.0, -9.0], [0.0, -np.inf], True, True),
        ([9.0, np.nan], [0.0, 0.0], True, False),
        ([1.7e308], [-1.7e308], False, True),
    ],
)
def test_gain_must_exceed_noise(candidate_returns, incumbent_returns, is_stochastic, expected):
    is_better = is_significantly_better(
        np.array(candidate_returns), np.array(incumbent_returns), is_stochastic, CONFIG
    )
    assert is_better is expected


def test_equal_controllers_are_rarely_distinguished():
    returns = np.random.default_rng(0).standard_normal((1000, 2, 5))
    is_better_flags = [is_significantly_better(*pair, True, CONFIG) for pair in returns]
    false_positive_rate = np.mean(is_better_flags)
    assert false_positive_rate < 0.025  # the significance level of the t-test


def test_initial_returns_are_frozen_by_first_replacement():
    incumbent = Incumbent(np.zeros((1, 2)))
    incumbent.record_returns(np.array([1.0]))
    incumbent.replace_controller(np.ones((1, 2)), np.array([2.0]))
    incumbent.record_returns(np.array([3.0]))
    assert incumbent.initial_returns.tolist() == [1.0]
    assert incumbent.returns.tolist() == [3.0]


@pytest.mark.parametrize(
    ("measured_return", "expected"),
    [(100.0, False), (-13.4, False), (-13.6, True), (-math.inf, True), (math.nan, True)],
)
def test_only_low_return_contradicts_prediction(measured_return, expected):
    assert PREDICTION.is_contradicted_by(measured_return, CONFIG) is expected


def test_any_return_contradicts_predicted_failure():
    prediction = ReturnPrediction(mean=-math.inf, sigma=0.0, return_scale=0.0)
    assert prediction.is_contradicted_by(0.0, CONFIG)


@pytest.mark.parametrize(
    ("candidate_returns", "incumbent_returns", "expected"),
    [
        ([4.0, 6.0], [0.0, 0.0], 4.0),
        ([0.0, 0.0], [9.0, -np.inf], math.inf),
        ([9.0, -np.inf], [0.0, -np.inf], -math.inf),
    ],
)
def test_predicted_gain_is_a_lower_bound(candidate_returns, incumbent_returns, expected):
    gain = compute_gain_lower_bound(
        np.array(candidate_returns), np.array(incumbent_returns), sample_count=4, config=CONFIG
    )
    assert gain == expected


@pytest.mark.parametrize(
    ("predicted_gain", "is_contradicted", "expected"),
    [(1.0, False, -2.1), (1.0, True, 0.0), (-1.0, False, 3.5)],
)
def test_required_gain_depends_on_model(predicted_gain, is_contradicted, expected):
    required_gain = compute_required_gain(predicted_gain, is_contradicted, PREDICTION, CONFIG)
    assert required_gain == pytest.approx(expected)
