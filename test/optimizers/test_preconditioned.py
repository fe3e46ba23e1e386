"""Preconditioning by the moments of the observations."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.optimizers.bpe import BPE
from bpe_ros.optimizers.preconditioned import PreconditionedOptimizer
from test.optimizers.helpers import compute_sphere_returns, run_iterations, save_and_load_state

OBSERVATIONS = np.array([[1, 0.1, 10], [-1, -0.1, -10]])


def create_preconditioner(parameters, moments):
    """Return a transform that divides steps by the root mean square of the observations."""
    if not moments.size:
        return np.copy
    return lambda steps: steps / np.sqrt(moments[2] / moments[0])


def create_optimizer():
    inner = BPE(np.zeros(2), 0.5)
    return PreconditionedOptimizer(np.ones(3), create_preconditioner, inner, block=slice(1, 3))


def test_only_block_is_optimized():
    optimizer = run_iterations(create_optimizer(), compute_sphere_returns, 60)
    assert_allclose(optimizer.mean, [1, 0, 0], atol=1e-3)


def test_observations_rescale_steps_and_preserve_mean():
    optimizer = run_iterations(create_optimizer(), compute_sphere_returns, 3)
    ensemble = optimizer.get_ensemble()
    steps = optimizer.ask() - optimizer.mean
    optimizer.record_observations(OBSERVATIONS)
    assert_allclose(optimizer.get_ensemble(), ensemble, atol=1e-12)
    assert_allclose(optimizer.ask() - optimizer.mean, steps / OBSERVATIONS[0], atol=1e-12)


def test_restored_optimizer_continues_exactly():
    reference = run_iterations(create_optimizer(), compute_sphere_returns, 3)
    reference.record_observations(OBSERVATIONS)
    restored = create_optimizer()
    restored.restore(save_and_load_state(reference))
    assert_array_equal(restored.ask(), reference.ask())
