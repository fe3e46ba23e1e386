"""Restarts: when they replace the incumbent, and exact restoration in every phase."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bpe_ros.optimizers.bpe import BPE
from bpe_ros.optimizers.restart import RestartOptimizer
from bpe_ros.optimizers.restart_rules import RestartConfig, RestartRule, RestartTrigger
from test.optimizers.helpers import compute_sphere_returns, run_iterations, save_and_load_state

pytestmark = pytest.mark.filterwarnings("error")

STAGNATION_RULES = (
    RestartRule(
        incumbent_iteration_count=128,
        restart_iteration_count=64,
        sigma_factor=3,
        trigger=RestartTrigger.STAGNATION,
    ),
    RestartRule(
        incumbent_iteration_count=256,
        restart_iteration_count=128,
        sigma_factor=0.2,
        trigger=RestartTrigger.STAGNATION,
    ),
)


def create_optimizer(rules, sigma, mean=(0.0, 0.0), is_stochastic=False):
    def create_inner(inner_mean, inner_sigma, restart_index, block_switch_count):
        return BPE(inner_mean, inner_sigma, seed=restart_index)

    return RestartOptimizer(
        np.array(mean), np.full(2, sigma), create_inner, rules, is_stochastic=is_stochastic
    )


def compute_multimodal_returns(points):
    """The returns have a local maximum of 0 at the origin, and maxima of 10 at a distance of 2."""
    return np.maximum(compute_sphere_returns(points), 10 - 10 * (points.max(axis=-1) - 2) ** 2)


@pytest.mark.slow
def test_restart_with_larger_sigma_escapes_local_optimum():
    baseline = run_iterations(create_optimizer((), 0.3), compute_multimodal_returns, 200)
    optimizer = create_optimizer(STAGNATION_RULES, 0.3)
    run_iterations(optimizer, compute_multimodal_returns, 200)
    assert compute_multimodal_returns(baseline.mean) == pytest.approx(0, abs=1e-6)
    assert compute_multimodal_returns(optimizer.mean) == pytest.approx(10, abs=1e-3)


@pytest.mark.slow
def test_worse_restart_does_not_replace_incumbent():
    optimizer = create_optimizer(STAGNATION_RULES, 1.0, mean=(1.0, 1.0))
    run_iterations(optimizer, compute_sphere_returns, 101)
    for _ in range(399):
        optimizer.tell(compute_sphere_returns(optimizer.ask()))
        assert abs(optimizer.mean).max() < 1e-6
    assert optimizer.restarted_spec.restart_index == 2


def test_restart_with_smaller_sigma_finds_narrow_optimum():
    def compute_returns(points):
        """Outside a radius of 2, the gradient leads to a distant local maximum of -3."""
        radius = np.linalg.norm(points - 0.1, axis=-1)
        return np.where(radius < 2, -radius, -3 - np.linalg.norm(points - 60, axis=-1) / 100)

    baseline = run_iterations(create_optimizer((), 15.0), compute_returns, 100)
    optimizer = create_optimizer(RestartConfig().small_sigma_rules, 15.0)
    run_iterations(optimizer, compute_returns, 100)
    assert compute_returns(baseline.mean) < -2.9
    assert compute_returns(optimizer.mean) > -1e-3


@pytest.mark.parametrize(
    ("restarted_returns", "incumbent_return", "expected_index"),
    [
        (np.tile([1.1, -0.9], 10), 0, 0),
        (np.tile([2.0, 0.0], 10), 0, 1),
        (np.append(np.full(19, 5), np.nan), 0, 0),
        (np.full(20, -5), np.nan, 1),
    ],
    ids=["insignificant", "significant", "more failures", "fewer failures"],
)
def test_comparison_requires_fewer_failures_or_significant_gain(
    restarted_returns, incumbent_return, expected_index
):
    (rule,) = RestartConfig().small_sigma_rules
    optimizer = create_optimizer((rule,), 1.0, is_stochastic=True)
    iteration_count = rule.incumbent_iteration_count + rule.restart_iteration_count
    run_iterations(optimizer, compute_sphere_returns, iteration_count)
    assert (len(optimizer.ask()), optimizer.repeats) == (2, 20)  # the paired comparison
    optimizer.tell([np.full(20, incumbent_return), restarted_returns])
    assert optimizer.incumbent_spec.restart_index == expected_index


# The first restart begins after iteration 128, and its comparison is iteration 193.
@pytest.mark.slow
@pytest.mark.parametrize("checkpoint_iteration", [5, 127, 128, 150, 192, 193])
def test_restored_optimizer_continues_exactly(checkpoint_iteration):
    reference = create_optimizer(STAGNATION_RULES, 0.3)
    run_iterations(reference, compute_multimodal_returns, checkpoint_iteration)
    restored = create_optimizer(STAGNATION_RULES, 7.0, mean=(5.0, 5.0))
    restored.restore(save_and_load_state(reference))
    for optimizer in (reference, restored):
        run_iterations(optimizer, compute_multimodal_returns, 200 - checkpoint_iteration)
    assert_array_equal(restored.ask(), reference.ask())
