"""Interpolates a library over `params`, to a controller for any target within its ranges."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from bpe_ros.core.arrays import Array, to_float_array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.optimizers.matern import compute_matern_kernel
from bpe_ros.policies.serialization import deserialize_policy
from bpe_ros.settings.conversion import PARAMS_PREFIX
from bpe_ros.storage.controller import Controller
from bpe_ros.storage.library import Library, load_library_file, normalize_contexts

MIN_SOLVED_TASK_COUNT = 2


@dataclass(frozen=True)
class InterpolationConfig:
    """Hyperparameters of `LibraryInterpolator`.

    Attributes:
        length_scale: the length scale of the kernel, for contexts that are normalized to [-1, 1].
        jitter: the variance that is added to the kernel's unit diagonal, for numerical stability.
        range_tolerance: the rounding error by which a target may exceed a range.
    """

    length_scale: float = 4.0
    jitter: float = 1e-9
    range_tolerance: float = 1e-9


class LibraryInterpolator:
    """The mean of a Gaussian process over a library's solutions. It checks no limits.

    Call it with a value for each of the `params` that the library varies, to get a controller.

    Attributes:
        ranges: the (2, ...) lower and upper bounds of each varying entry of `params`, by name.
    """

    def __init__(
        self, library: Library, source: object, config: InterpolationConfig = InterpolationConfig()
    ) -> None:
        """Raise `BpeError` if `library` cannot be interpolated. The message names `source`."""
        for name in library.setting_names:
            if not name.startswith(PARAMS_PREFIX):
                raise BpeError(f"{source} varies {name}; only a library over params takes targets")
        if library.smoothed_solutions is None:
            solutions = library.solutions
            is_solved = np.isfinite(library.returns)
        else:
            solutions = library.smoothed_solutions
            is_solved = np.isfinite(solutions[:, 0])
        if not library.policy_json or not library.ranges or is_solved.sum() < MIN_SOLVED_TASK_COUNT:
            raise BpeError(
                f"{source} has too few solved tasks to take targets: interpolation needs "
                f"{MIN_SOLVED_TASK_COUNT} or more, with a stored policy and ranges"
            )
        self.ranges = {
            name.removeprefix(PARAMS_PREFIX): np.array(library.ranges[name])
            for name in library.setting_names
        }
        self._config = config
        self._policy = deserialize_policy(library.policy_json)
        self._joint_names = library.traits.get("joints", ())
        self._contexts = library.contexts[is_solved]
        self._mean = solutions[is_solved].mean(axis=0)
        inputs = normalize_contexts(self._contexts, self._contexts[0]).contexts
        covariance = self._compute_kernel(inputs, inputs) + config.jitter * np.eye(len(inputs))
        self._weights = np.linalg.solve(covariance, solutions[is_solved] - self._mean)

    def __call__(self, **params: ArrayLike) -> Controller:
        """Return the controller for the target `params`. Raise `BpeError` if it is out of range."""
        if params.keys() != self.ranges.keys():
            actual_names = ", ".join(params) or "nothing"
            raise BpeError(f"the library takes {', '.join(self.ranges)}, not {actual_names}")
        context = np.hstack([self._validate_value(name, params[name]) for name in self.ranges])
        normalized = normalize_contexts(self._contexts, context)
        query_row = normalized.query[None]  # one row gives an ensemble of one member
        covariance = self._compute_kernel(query_row, normalized.contexts)
        members = self._mean + covariance @ self._weights
        return Controller(Solution(self._policy, members), self._joint_names)

    def _compute_kernel(self, row_contexts: Array, column_contexts: Array) -> Array:
        length_scale = self._config.length_scale
        return compute_matern_kernel(row_contexts / length_scale, column_contexts / length_scale)

    def _validate_value(self, name: str, value: ArrayLike) -> Array:
        """Return `value` as a flat array, or raise `BpeError` if it is outside `ranges[name]`."""
        target_value = to_float_array(value, name)
        lower, upper = self.ranges[name]
        if target_value.size != lower.size:
            raise BpeError(f"{name} has {lower.size} values, not {target_value.size}")
        excess = np.maximum(
            lower.ravel() - target_value.ravel(), target_value.ravel() - upper.ravel()
        )
        if not (excess <= self._config.range_tolerance).all():
            raise BpeError(
                f"{name} {target_value.tolist()} is outside the learned range, "
                f"{lower.tolist()} to {upper.tolist()}"
            )
        return target_value.ravel()


def load_interpolator(path: str | os.PathLike[str]) -> LibraryInterpolator:
    """Load a library over `params` from its directory or its `library.npz`. It runs no code."""
    if not isinstance(path, str | os.PathLike):
        raise BpeError(f"library_path must be a path, not {type(path).__name__}")
    library = load_library_file(Path(path).expanduser())
    return LibraryInterpolator(library, f"the library {path}")
