"""The default tuning algorithm on one of the benchmark's control loops."""

import pytest

from benchmarks.tuning import INTERMEDIATE_TRIAL_COUNT, measure_tuning


@pytest.mark.slow
def test_nine_gains_are_tuned_with_few_unstable_trials():
    result = measure_tuning("three PIDs", "bpe_ros", range(100, 103))
    assert result.cost_ratios[INTERMEDIATE_TRIAL_COUNT - 1] < 0.3
    assert result.unstable_trial_count < 2
