"""Movement primitives and periodic motions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bpe_ros.core.trajectory import JOINT_POSITION
from bpe_ros.policies.dmp import DmpPolicy
from bpe_ros.policies.free_dmp import FreeDmpPolicy
from bpe_ros.policies.rhythm import FourierPolicy
from bpe_ros.settings.loading import load_settings
from bpe_ros.tasks import create_task
from test.support.robots import EXAMPLES_DIRECTORY

FREE_DMP = FreeDmpPolicy(
    start=(0.0, 1.0),
    goal=(0.0, 1.0),
    duration=2.0,
    step_count=400,
    has_free_goal=True,
    min_duration=1.0,
    lower=(-1, 0.9),
    upper=(1, 3),
)


@pytest.mark.parametrize(("duration", "step_count"), [(0.5, 250), (3.0, 30), (2.0, 1000)])
def test_dmp_search_starts_at_minimum_acceleration_path(duration, step_count):
    dmp = DmpPolicy((0.3, -1.0), (1.0, -1.5), duration, step_count)
    mean = dmp.get_search_space(np.random.default_rng(0)).mean
    motion = dmp.bind_parameters(mean.reshape(1, 1, -1))
    phase = np.linspace(0, 1, step_count + 1)[:, None]
    displacement = np.subtract(dmp.goal, dmp.start)
    expected_position = dmp.start + (3 * phase**2 - 2 * phase**3) * displacement
    assert_allclose(motion.position[0], expected_position, atol=1e-4)
    expected_slope = 6 * phase * (1 - phase) * displacement
    assert_allclose(motion.velocity[0] * duration, expected_slope, atol=0.02)
    assert motion.duration is None


def test_dmp_basis_is_whitened_and_keeps_final_position():
    dmp = DmpPolicy((0.0,), (0.0,), amplitude=0.2)
    basis = dmp.compute_basis()
    identity = np.eye(len(dmp.basis_degrees))
    end_direction_indices = [4, 5]  # the degrees 0 and 1, which change the final state
    motion = dmp.bind_parameters(basis.T[:, np.newaxis])  # one candidate for each direction
    position = motion.position[..., 0]
    acceleration = np.diff(motion.velocity[..., 0])
    norms = np.linalg.norm(acceleration, axis=1)
    assert_allclose(acceleration @ acceleration.T / np.outer(norms, norms), identity, atol=0.1)
    assert_allclose(np.delete(norms, end_direction_indices), norms[0], rtol=0.05)
    assert np.abs(position).max() == pytest.approx(dmp.amplitude, rel=0.01)
    assert np.abs(np.delete(position[:, -1], end_direction_indices)).max() < 1e-3
    assert_allclose(dmp.project_onto_basis(basis.T), identity, atol=1e-9)


@pytest.mark.slow
@given(st.integers(0, 1000))
def test_free_dmp_stays_in_range_and_ends_at_rest_after_its_duration(seed):
    rng = np.random.default_rng(seed)
    subspace = FREE_DMP.get_search_space(rng).smooth_subspace
    parameters = subspace.origin + subspace.basis @ rng.normal(0, 5, subspace.basis.shape[1])
    motion = FREE_DMP.bind_parameters(parameters.reshape(1, 1, -1))
    position = motion.position[0]
    velocity = motion.velocity[0]
    assert (position > FREE_DMP.lower).all()
    assert (position < FREE_DMP.upper).all()
    times, time_step = np.linspace(0, FREE_DMP.duration, FREE_DMP.step_count + 1, retstep=True)
    is_finished = times > motion.duration
    assert not velocity[is_finished].any()
    assert np.allclose(position[is_finished], position[-1])
    displacement = np.cumsum(velocity[1:] + velocity[:-1], axis=0) * time_step / 2
    assert_allclose(displacement, position[1:] - position[0], atol=0.03)


def test_free_dmp_projection_inverts_its_basis():
    basis = FREE_DMP.compute_basis()
    assert_allclose(FREE_DMP.project_onto_basis(basis.T), np.eye(basis.shape[1]), atol=1e-6)


def test_free_dmp_fits_final_position_of_demonstration():
    phase = np.linspace(0, 1, 50)
    path = FREE_DMP.start + np.outer(np.sin(np.pi / 2 * phase) ** 2, [0.5, 0.7])
    members = np.array([FREE_DMP.fit_parameters(phase, path)])
    assert_allclose(FREE_DMP.compute_path(members)[-1], path[-1], atol=1e-4)


def test_rhythm_matches_fourier_series_after_ramp():
    policy = FourierPolicy(home=(1.0,), frequency=2.0)
    frequency_factor = 1.5
    members = np.array([[0.1, 0.2, 0.3, 0.4, 0.5, np.log(frequency_factor)]])
    step_index = 70
    time = step_index * policy.duration / policy.step_count
    phase = 2 * np.pi * policy.frequency * frequency_factor * time
    first_harmonic = 0.2 * np.sin(phase) + 0.3 * np.cos(phase)
    second_harmonic = 0.4 * np.sin(2 * phase) + 0.5 * np.cos(2 * phase)
    expected = policy.home[0] + 0.1 + first_harmonic + second_harmonic
    controller = policy.bind_parameters(np.array([members]))
    assert_allclose(controller.compute_commands(time, {}), [[expected]])
    commands = controller.compute_commands(time, {JOINT_POSITION: np.zeros((3, 1))})
    assert_allclose(commands, [[expected]] * 3)
    assert_allclose(policy.compute_path(members)[[0, step_index], 0], [policy.home[0], expected])


def test_quadruped_basis_starts_with_trot():
    policy = create_task(load_settings(EXAMPLES_DIRECTORY / "walk/walk.yaml")).create_policy()
    # Each leg has three joints. The order is front right, front left, rear right and rear left.
    assert policy.is_antiphase == (False,) * 3 + (True,) * 6 + (False,) * 3
    assert policy.symmetry == (1, 2, 3, -1, 2, 3, 1, 2, 3, -1, 2, 3)
    assert np.linalg.matrix_rank(policy.compute_basis()) == policy.parameter_count
