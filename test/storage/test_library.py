"""Saving, loading, combining and normalizing the tasks in `library.npz`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import load_arrays
from bpe_ros.storage.library import load_library_file, normalize_contexts, save_library_file
from bpe_ros.storage.traits import require_matching_traits
from test.storage.helpers import update_array_file
from test.support.saved_runs import SAVED_DIRECTORY

SAVED_PATH = SAVED_DIRECTORY / "format-2/own/targets/library.npz"


def test_library_is_saved_as_it_was_loaded():
    save_library_file(load_library_file(SAVED_PATH), Path())
    expected_arrays = load_arrays(SAVED_PATH) | {"format": 3}
    np.testing.assert_equal(load_arrays(Path("library.npz")), expected_arrays)


def test_appending_keeps_common_traits_and_failures_can_be_removed():
    library = load_library_file(SAVED_PATH).select_tasks(slice(1))
    failed_library = replace(
        library, traits=library.traits | {"robot": "other"}, returns=np.array([-np.inf])
    )
    combined_library = library.append_tasks(failed_library)
    assert combined_library.traits.keys() == library.traits.keys() - {"robot"}
    assert len(combined_library) == 2
    assert len(combined_library.without_failures()) == len(failed_library.without_failures()) == 1
    with pytest.raises(BpeError, match="robot 'other'"):
        require_matching_traits(failed_library.traits, library.traits, "the library")


@pytest.mark.parametrize(
    "changes",
    [
        {"returns": np.zeros(1)},
        {"contexts": np.full((2, 2), np.nan)},
        {"about": json.dumps({"traits": {}, "names": ["task"]})},
    ],
)
def test_invalid_library_is_rejected(changes):
    save_library_file(load_library_file(SAVED_PATH).select_tasks(slice(2)), Path())
    update_array_file(Path("library.npz"), **changes)
    with pytest.raises(BpeError, match="no valid library"):
        load_library_file(Path())


def test_normalization_omits_constant_columns():
    contexts = np.array([[1.0, 5.0], [3.0, 5.0]])
    normalized = normalize_contexts(contexts, np.array([4.0, 0.0]))
    assert normalized.contexts.tolist() == [[-1], [1]]
    assert normalized.query.tolist() == [2]
    assert normalize_contexts(contexts, np.array([np.nan])).contexts.shape == (2, 0)
