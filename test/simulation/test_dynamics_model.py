"""The dynamics parameters and the initial state of each simulated episode."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.robot.prior import create_dynamics_prior
from bpe_ros.simulation.dynamics_model import DynamicsModel, create_default_dynamics_model
from test.simulation.helpers import create_custom_task, create_example_task


def create_sampling_model(task):
    posterior = create_dynamics_prior(task.robot).create_scaled_posterior(0.5)
    return DynamicsModel(posterior, samples_posterior=True)


def test_randomization_scales_masses_and_adds_delay():
    task = create_custom_task(randomise=0.2)
    conditions = task.sample_conditions(np.random.default_rng(0), 5)
    dynamics = DynamicsModel().resolve_conditions(task.robot, conditions).dynamics
    first_link_mass = dynamics.inertial[:, 0, 0]  # 1 kg in the URDF
    assert_allclose(first_link_mass, conditions.mass_scale)
    default_delay = 0.01
    control_period = 0.02
    assert_allclose(dynamics.delay, default_delay + control_period * conditions.delay_periods)


@pytest.mark.parametrize(("policy", "has_homing_error"), [("pd", True), ("dmp", False)])
def test_sampling_selects_posterior_samples_by_index(policy, has_homing_error):
    task = create_custom_task(policy=policy)
    model = create_sampling_model(task)
    conditions = task.sample_conditions(np.random.default_rng(0), 5)
    batch = model.resolve_conditions(task.robot, conditions)
    indices = conditions.posterior_index % model.posterior.sample_count
    assert_array_equal(batch.dynamics.inertial, model.posterior.samples.inertial[indices])
    assert batch.position.any() == has_homing_error
    assert abs(batch.position).max() < 0.06  # four standard deviations of the homing error


def test_mode_is_used_without_sampling_or_posterior_index():
    task = create_custom_task()
    sampling_model = create_sampling_model(task)
    mode_model = replace(sampling_model, samples_posterior=False)
    for model, conditions in [
        (sampling_model, task.create_home_conditions()),
        (mode_model, task.sample_conditions(np.random.default_rng(0), 5)),
    ]:
        batch = model.resolve_conditions(task.robot, conditions)
        assert batch.dynamics is sampling_model.posterior.mode
        assert not batch.position.any()


def test_only_swing_up_samples_prior_by_default():
    assert create_default_dynamics_model(create_example_task("cartpole")).samples_posterior
    assert create_default_dynamics_model(create_custom_task()).posterior is None
