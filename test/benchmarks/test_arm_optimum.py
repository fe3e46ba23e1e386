"""The arm's optimal cost, which other tests use as an oracle."""

import pytest

from benchmarks.arm_optimum import compute_optimal_cost
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task


@pytest.mark.parametrize(
    ("joint_count", "end_cost", "expected_cost"),
    [
        (2, False, 47_383.83),
        (2, True, 640_082.73),
        (10, False, 2_602.05),
        (10, True, 28_743.89),
        (50, False, 112.78),
        (50, True, 1_198.55),
    ],
)
def test_optimal_cost_matches_reference_value(joint_count, end_cost, expected_cost):
    task = create_task(Settings(task="arm", joints=joint_count, end_cost=end_cost))
    assert compute_optimal_cost(task) == pytest.approx(expected_cost, abs=0.01, rel=0)
