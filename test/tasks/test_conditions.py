"""Episode conditions: their random stream, their variants and their encoded form."""

from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from bpe_ros.tasks.conditions import (
    create_training_conditions,
    decode_conditions,
    encode_conditions,
    enumerate_posterior_samples,
)


@pytest.fixture
def pendulum():
    return create_task(Settings(randomise=0.5))


def test_encoded_conditions_keep_stored_columns_and_random_stream(pendulum):
    """episodes.csv identifies each episode by a hash of these values."""
    rng = np.random.default_rng(4)
    expected_columns = [
        rng.integers(2**31, size=6),  # seed
        1 + 0.5 * rng.uniform(-1, 1, 6),  # mass scale
        np.minimum(1.5 * rng.random(6), 1),  # delay
        np.pi * (2 * ((np.arange(6) + rng.random()) / 6) - 1),  # position
        rng.uniform(-1, 1, 6),  # velocity
    ]
    conditions = pendulum.sample_conditions(np.random.default_rng(4), 6)
    assert_array_equal(encode_conditions(conditions), np.column_stack(expected_columns))


def test_conditions_round_trip(pendulum):
    sampled = pendulum.sample_conditions(np.random.default_rng(0), 3)
    for conditions in (
        sampled,
        replace(sampled, apply_balance_penalty=True),
        enumerate_posterior_samples(sampled),
        pendulum.create_home_conditions(),
        EpisodeConditions.from_seeds(sampled.seed),
    ):
        np.testing.assert_equal(
            vars(decode_conditions(encode_conditions(conditions))), vars(conditions)
        )


@pytest.mark.parametrize("column_count", [2, 3, 4, 6])
def test_invalid_column_count_is_rejected(column_count):
    with pytest.raises(BpeError, match=f"not {column_count}"):
        decode_conditions(np.zeros((1, column_count)))


def test_stratified_angles_are_evenly_spaced(pendulum):
    conditions = pendulum.sample_conditions(np.random.default_rng(0), 4)
    stratified = pendulum.stratify_conditions(conditions, offset=0.5)
    assert_allclose(stratified.position[:, 0], np.pi / 4 * np.array([-3, -1, 1, 3]))
    assert_array_equal(stratified.velocity, conditions.velocity)


def test_training_conditions_vary_masses_and_penalize_only_swing_up(pendulum):
    conditions = pendulum.sample_conditions(np.random.default_rng(0), 50)
    unchanged = create_training_conditions(pendulum, conditions, samples_posterior=False)
    assert_array_equal(encode_conditions(unchanged), encode_conditions(conditions))
    swing_up = replace(pendulum, is_swing_up=True)
    training_conditions = create_training_conditions(swing_up, conditions, samples_posterior=True)
    assert training_conditions.apply_balance_penalty
    assert 0.09 < abs(training_conditions.mass_scale / conditions.mass_scale - 1).max() <= 0.1


def test_task_is_immutable(pendulum):
    with pytest.raises(FrozenInstanceError):
        pendulum.step_count = 10
    assert len(pendulum.limit_step_count(10).time) == 11
    assert pendulum.limit_step_count(1000).step_count == 200
