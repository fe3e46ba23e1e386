"""A library over `params` as a function from targets to controllers."""

from contextlib import chdir

import numpy as np
import pytest

import bpe_ros
from bpe_ros.app.library import build_library
from bpe_ros.core.errors import BpeError
from bpe_ros.library.interpolation import load_interpolator
from bpe_ros.settings.loading import load_settings
from test.support.robots import write_task_files
from test.support.saved_runs import SAVED_DIRECTORY
from test.support.targets import REACH_CODE, REACH_SETTINGS, compute_hand_position

TARGET_RANGE = [[0.25, 0.4], [0.4, 0.6]]


@pytest.fixture(scope="module")
def library_path(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("targets")):
        vary = {"params.target": TARGET_RANGE}
        settings_file = write_task_files(code=REACH_CODE, vary=vary, **REACH_SETTINGS)
        setting_overrides = {"tasks": 24, "episodes": 2400, "run_dir": "library"}
        return build_library(load_settings(settings_file, setting_overrides))


@pytest.mark.slow
def test_controller_reaches_any_target_in_range(library_path):
    library = bpe_ros.load_library(library_path)
    for target in np.random.default_rng(0).uniform(*TARGET_RANGE, (20, 2)):
        hand_position = compute_hand_position(library(target=target).trajectory()[-1])
        np.testing.assert_allclose(hand_position, target, atol=3e-3)
    assert library(target=[0.4, 0.4]).joints == ("shoulder", "elbow")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"target": (0.41, 0.5)}, r"target \[0.41, 0.5\] is outside"),
        ({"target": (0.3,)}, "target has 2 values, not 1"),
        ({"target": (0.3, np.nan)}, "is outside"),
        ({"goal": (0.3, 0.5)}, "target, not goal"),
    ],
)
def test_invalid_target_is_rejected(library_path, params, message):
    with pytest.raises(BpeError, match=message):
        bpe_ros.load_library(library_path)(**params)


def test_interpolation_rejects_library_over_settings_other_than_params():
    with pytest.raises(BpeError, match="varies via_point"):
        load_interpolator(SAVED_DIRECTORY / "format-2/library")


def test_invalid_path_is_rejected():
    with pytest.raises(BpeError, match="int"):
        bpe_ros.load_library(5)
