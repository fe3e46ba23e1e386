"""`library.npz`: solutions of related tasks, and the settings in which those tasks differ."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.errors import BpeError
from bpe_ros.core.files import load_arrays, save_arrays
from bpe_ros.core.parameterization import Parameterization
from bpe_ros.policies.serialization import replace_stored_values
from bpe_ros.settings import Settings
from bpe_ros.storage.file_names import LIBRARY_FILE
from bpe_ros.storage.migrations.library import migrate_library_metadata
from bpe_ros.storage.traits import Traits

TABLE_DIMENSION_COUNTS = {"contexts": 2, "solutions": 2, "returns": 1, "episodes": 1}  # by key


@dataclass(frozen=True, eq=False)
class Library:
    """The solutions of N related tasks.

    Attributes:
        traits: the traits that all the tasks have in common.
        setting_names: the names of the settings that vary between the tasks.
        contexts: (N, m) the values of the varying settings, as `get_context` returns them.
        solutions: (N, n) the policy parameters of each task.
        returns: (N,) the return of each solution; -inf if the solution failed.
        episode_counts: (N,) the number of training episodes of each solution.
        smoothed_solutions: (N, n) the smoothed parameters for interpolation, with a row of NaN for
            a task that has no smoothed solution.
        policy_json: the first task's serialized policy; empty if the policy is unknown.
        ranges: the lower and upper bound of each varying setting; empty if the bounds are unknown.
    """

    traits: Traits
    setting_names: tuple[str, ...]
    contexts: Array
    solutions: Array
    returns: Array
    episode_counts: Array
    smoothed_solutions: Array | None = None
    policy_json: str = ""
    ranges: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.solutions)

    def select_tasks(self, task_selection: slice | Mask) -> Self:
        """Return the library of the tasks at `task_selection`."""
        smoothed_solutions = self.smoothed_solutions
        return replace(
            self,
            contexts=self.contexts[task_selection],
            solutions=self.solutions[task_selection],
            returns=self.returns[task_selection],
            episode_counts=self.episode_counts[task_selection],
            smoothed_solutions=None
            if smoothed_solutions is None
            else smoothed_solutions[task_selection],
        )

    def without_failures(self) -> Self:
        """Return the tasks that have a valid solution, or all tasks if every solution failed."""
        is_valid = ~np.isneginf(self.returns)
        return self.select_tasks(is_valid) if is_valid.any() else self

    def append_tasks(self, other_library: "Library") -> Self:
        """Return the tasks of both libraries, with their common traits and no smoothing."""
        return replace(
            self,
            traits={
                key: value
                for key, value in self.traits.items()
                if other_library.traits.get(key) == value
            },
            contexts=np.concatenate([self.contexts, other_library.contexts]),
            solutions=np.concatenate([self.solutions, other_library.solutions]),
            returns=np.concatenate([self.returns, other_library.returns]),
            episode_counts=np.concatenate([self.episode_counts, other_library.episode_counts]),
            smoothed_solutions=None,
        )

    def reconstruct_policy[Kind: Parameterization](self, local_policy: Kind) -> Kind:
        """Return the policy of `solutions`: `local_policy` with the values stored in `traits`."""
        return replace_stored_values(local_policy, self.traits)


@dataclass(frozen=True, eq=False)
class NormalizedContexts:
    """A library's contexts scaled to [-1, 1], without the columns that are constant.

    Attributes:
        contexts: (N, k) the scaled contexts of the library's tasks.
        query: (k,) the context of the requested task, on the same scale.
    """

    contexts: Array
    query: Array


def get_context(settings: Settings, setting_names: Sequence[str]) -> Array:
    """Return the named settings as one flat array. An unset setting gives a single NaN."""
    setting_values = [np.array(settings.get_value(name), float).ravel() for name in setting_names]
    return np.concatenate([np.empty(0), *setting_values])


def normalize_contexts(contexts: Array, query: Array) -> NormalizedContexts:
    """Scale (N, m) `contexts` and (m,) `query`. An invalid `query` gives no columns at all."""
    if query.shape != contexts.shape[1:] or not np.isfinite(query).all():
        return NormalizedContexts(contexts=contexts[:, :0], query=query[:0])
    lower = contexts.min(axis=0)
    upper = contexts.max(axis=0)
    is_varying = upper > lower
    center = (lower + upper)[is_varying] / 2
    half_range = (upper - lower)[is_varying] / 2
    return NormalizedContexts(
        contexts=(contexts[:, is_varying] - center) / half_range,
        query=(query[is_varying] - center) / half_range,
    )


def save_library_file(library: Library, directory: Path) -> None:
    metadata = {
        "traits": library.traits,
        "names": library.setting_names,
        "policy": library.policy_json,
        "ranges": library.ranges,
    }
    arrays = {
        "about": json.dumps(metadata),
        "contexts": library.contexts,
        "solutions": library.solutions,
        "returns": library.returns,
        "episodes": library.episode_counts,
    }
    if library.smoothed_solutions is not None:
        arrays["smoothed"] = library.smoothed_solutions
    save_arrays(directory / LIBRARY_FILE, arrays)


def load_library_file(path: Path) -> Library:
    """Read and validate a library, given the `path` of its directory or of its `library.npz`."""
    file_path = path if path.is_file() else path / LIBRARY_FILE
    if not file_path.exists():
        raise BpeError(f"{path} is not a library: create one with `bpe library`")
    arrays = load_arrays(file_path)
    try:
        return _parse_library(arrays)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BpeError(f"{file_path} contains no valid library ({error})") from None


def _parse_library(arrays: dict[str, Any]) -> Library:
    metadata = migrate_library_metadata(json.loads(str(arrays["about"])), int(arrays["format"]))
    tables = {key: arrays[key].astype(float) for key in TABLE_DIMENSION_COUNTS}
    _validate_tables(tables)
    smoothed_solutions = None
    if "smoothed" in arrays:
        smoothed_solutions = arrays["smoothed"].astype(float).reshape(tables["solutions"].shape)
    setting_names = tuple(metadata["names"])
    get_context(Settings(), setting_names)  # raises an error for a non-numeric setting
    return Library(
        traits=dict(metadata["traits"]),
        setting_names=setting_names,
        contexts=tables["contexts"],
        solutions=tables["solutions"],
        returns=tables["returns"],
        episode_counts=tables["episodes"],
        smoothed_solutions=smoothed_solutions,
        policy_json=metadata["policy"],
        ranges=metadata["ranges"],
    )


def _validate_tables(tables: dict[str, Array]) -> None:
    task_count = len(tables["solutions"])
    for key, table in tables.items():
        if table.ndim != TABLE_DIMENSION_COUNTS[key] or len(table) != task_count or not task_count:
            raise ValueError(
                f"{key} has the shape {table.shape}, but must be non-empty, with "
                f"{TABLE_DIMENSION_COUNTS[key]} dimensions and a length of {task_count}"
            )
        if table.ndim == 2 and not np.isfinite(table).all():
            raise ValueError(f"the array {key} has values that are not finite")
