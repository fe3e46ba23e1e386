"""Optimization in a subspace of increasing rank, mostly with the surrogate optimizer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bpe_ros.optimizers.bpe import BPE
from bpe_ros.optimizers.gmds import GMDS
from bpe_ros.optimizers.presampled_subspace import PresampledSubspaceOptimizer
from bpe_ros.optimizers.subspace import SubspaceOptimizer
from bpe_ros.optimizers.surrogate import Surrogate
from test.optimizers.helpers import (
    compute_ellipsoid_returns,
    run_episodes,
    run_iterations,
    save_and_load_state,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

BASIS = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6))).Q
OPTIMIZER_FACTORIES = {
    "surrogate": lambda: Surrogate(np.zeros(6), 1.0),
    "subspace surrogate": lambda: SubspaceOptimizer(np.zeros(6), BASIS, Surrogate, rank=1),
    "subspace bpe": lambda: SubspaceOptimizer(np.zeros(6), BASIS, BPE, rank=2),
}
EXTREME_RETURNS = st.sampled_from([0.0, 1.0, 5e-324, 1.7e308, -1.7e308, np.inf, -np.inf, np.nan])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer_name", "episode_count"), [("subspace surrogate", 500), ("subspace bpe", 8000)]
)
def test_rank_increases_until_optimum_is_reached(optimizer_name, episode_count):
    optimizer = run_episodes(
        OPTIMIZER_FACTORIES[optimizer_name](), compute_ellipsoid_returns, episode_count
    )
    assert compute_ellipsoid_returns(optimizer.mean) > -1e-3


def test_candidates_lie_in_subspace():
    optimizer = SubspaceOptimizer(np.ones(6), BASIS[:, :2], GMDS)
    for _ in range(60):
        assert_allclose((optimizer.ask() - 1) @ BASIS[:, 2:], 0, atol=1e-12)
        optimizer.tell(compute_ellipsoid_returns(optimizer.ask() / 2))


@pytest.mark.slow
def test_margins_constrain_inner_optimizer_at_every_rank():
    def compute_margins(points):
        return 0.5 - points[:, 0]

    optimizer = SubspaceOptimizer(
        np.zeros(6), BASIS, Surrogate, rank=1, sigma=0.3, margins=compute_margins
    )
    for _ in range(80):
        optimizer.tell(compute_ellipsoid_returns(optimizer.ask()))
        assert compute_margins(points=optimizer.mean[None]) > -1e-9
    assert optimizer.rank == 6
    assert (
        compute_ellipsoid_returns(optimizer.mean) > -0.5
    )  # initially -91, and -0.25 at the optimum


def test_presampling_moves_origin_to_best_candidate():
    def sample_candidates(center, scale, rng):
        return center + np.outer([0, -scale, scale / 2], np.ones(6))

    optimizer = PresampledSubspaceOptimizer(
        np.zeros(6), BASIS, Surrogate, sample_candidates=sample_candidates
    )
    run_iterations(optimizer, compute_ellipsoid_returns, 3)
    assert not optimizer.is_presampling
    # In each iteration, the best candidate moves the origin by half of the scale.
    assert_allclose(optimizer.ask()[0], sum(optimizer.config.presampling_scales) / 2)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer_name", OPTIMIZER_FACTORIES)
def test_restored_optimizer_continues_exactly(optimizer_name):
    rng = np.random.default_rng(0)
    reference = OPTIMIZER_FACTORIES[optimizer_name]()
    restored = OPTIMIZER_FACTORIES[optimizer_name]()
    for _ in range(110):
        state = save_and_load_state(restored)
        restored = OPTIMIZER_FACTORIES[optimizer_name]()
        restored.ask()
        restored.restore(state)
        assert_array_equal(restored.ask(), reference.ask())
        returns = rng.normal(compute_ellipsoid_returns(reference.ask()), 0.01)
        reference.tell(returns)
        restored.tell(returns)
    if isinstance(reference, SubspaceOptimizer):
        assert reference.rank > 2


@pytest.mark.slow
@pytest.mark.parametrize("optimizer_name", ["surrogate", "subspace surrogate"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e250, 0), (3.7, -1000), (1, 1e4)])
def test_mean_is_invariant_to_affine_returns(optimizer_name, scale, offset):
    def compute_final_mean(return_scale, return_offset):
        rng = np.random.default_rng(0)

        def sample_returns(points):
            return return_scale * rng.normal(compute_ellipsoid_returns(points), 0.1) + return_offset

        return run_episodes(OPTIMIZER_FACTORIES[optimizer_name](), sample_returns, 100).mean

    assert_allclose(compute_final_mean(scale, offset), compute_final_mean(1, 0), atol=1e-5)


@pytest.mark.slow
@given(
    returns=st.lists(EXTREME_RETURNS | st.floats(), min_size=1, max_size=9),
    seed=st.integers(0, 99),
    has_subspace=st.booleans(),
)
def test_state_is_finite_after_any_returns(returns, seed, has_subspace):
    optimizer = (
        OPTIMIZER_FACTORIES["subspace surrogate"]() if has_subspace else Surrogate([0, 0], 1.0)
    )
    rng = np.random.default_rng(seed)
    repeats = 1 + seed % 2
    for _ in range(25):
        optimizer.tell(rng.choice(returns, (len(optimizer.ask()), repeats)))
        assert np.isfinite([*optimizer.mean, *optimizer.sigma, optimizer.metrics["entropy"]]).all()
        assert np.abs(optimizer.ask() - optimizer.mean).max() < 100
