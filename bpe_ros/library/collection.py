"""Collects finished runs into a library."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.library.contexts import is_real_task_setting
from bpe_ros.policies.base import Policy
from bpe_ros.policies.serialization import serialize_policy
from bpe_ros.settings import TASK_SETTING_NAMES, Settings
from bpe_ros.settings.conversion import PARAMS_PREFIX
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.library import Library, get_context
from bpe_ros.storage.metrics import get_latest_return
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.storage.run_settings import load_task_settings
from bpe_ros.storage.traits import compute_traits, require_matching_traits
from bpe_ros.tasks import create_task
from bpe_ros.training.initializers.library import validate_library_policy

GOAL_TRAIT = "goal"  # the runs of a library may have different goals


@dataclass(frozen=True, eq=False)
class CollectedLibrary:
    """A library that was collected from runs, and the settings of the first run."""

    library: Library
    example_settings: Settings


def collect_runs(run_paths: Sequence[Path], trust_code: bool = False) -> CollectedLibrary:
    """Return the library of finished runs, or raise `BpeError` if they cannot be combined.

    The library's contexts are the real-valued task settings in which the runs differ.
    """
    runs = [RunDirectory(path) for path in run_paths]
    run_settings = [load_task_settings(run, trust_code) for run in runs]
    reference_task = create_task(run_settings[0], load_user_code=False)
    policy = _load_solution(runs[0]).policy
    validate_library_policy(policy)
    traits = compute_traits(reference_task, policy)
    traits.pop(GOAL_TRAIT, None)
    required_keys = reference_task.get_traits() | policy.get_traits()
    required_traits = {key: traits[key] for key in required_keys if key in traits}
    solutions = []
    returns = []
    episode_counts = []
    for run, settings in zip(runs, run_settings, strict=True):
        solution = _load_solution(run)
        metrics = run.load_metrics()
        task = create_task(settings, load_user_code=False)
        run_traits = compute_traits(task, solution.policy)
        compared_traits = {key: run_traits.get(key) for key in required_traits}
        require_matching_traits(compared_traits, required_traits, run.path)
        solution = policy.adopt_solution(solution)
        adopted_traits = compute_traits(task, solution.policy)
        traits = {key: value for key, value in traits.items() if adopted_traits[key] == value}
        fault = run.load_outcome().check_controller()
        if fault is not None:
            raise BpeError(f"the run {run.path} cannot be added to a library: {fault}")
        solutions.append(solution.members[0])
        returns.append(get_latest_return(metrics).mean)
        episode_counts.append(metrics["episodes"][-1])
    _validate_seeds(policy, run_settings)
    setting_names = _find_varying_names(run_settings)
    library = Library(
        traits=traits,
        setting_names=setting_names,
        contexts=np.array([get_context(settings, setting_names) for settings in run_settings]),
        solutions=np.array(solutions),
        returns=np.array(returns),
        episode_counts=np.array(episode_counts),
        policy_json=serialize_policy(policy),
        ranges={name: _compute_range(run_settings, name) for name in setting_names},
    )
    return CollectedLibrary(library=library, example_settings=run_settings[0])


def _load_solution(run: RunDirectory) -> Solution[Policy]:
    """Return the mean of the run's ensemble, as an ensemble of one member."""
    solution = load_controller(run.path).solution
    if not isinstance(solution.policy, Policy):
        raise BpeError(f"the run {run.path} tuned parameters, so it cannot be added to a library")
    return Solution(solution.policy, solution.mean_parameters[None])


def _validate_seeds(policy: Policy, run_settings: Sequence[Settings]) -> None:
    seeds = {
        settings.seed for settings in run_settings if not (settings.init_from or settings.library)
    }
    if policy.has_random_features and len(seeds) > 1:
        raise BpeError(
            "networks that were trained from different seeds cannot be interpolated: "
            "learn the runs with one seed, or with init_from set to the first run"
        )


def _find_varying_names(run_settings: Sequence[Settings]) -> tuple[str, ...]:
    reference_settings = run_settings[0]
    param_names = [PARAMS_PREFIX + name for name in reference_settings.params]
    return tuple(
        name
        for name in (*TASK_SETTING_NAMES, *param_names)
        if all(is_real_task_setting(settings, name) for settings in run_settings)
        and any(
            settings.get_value(name) != reference_settings.get_value(name)
            for settings in run_settings
        )
    )


def _compute_range(run_settings: Sequence[Settings], name: str) -> list[Any]:
    setting_values = [settings.get_value(name) for settings in run_settings]
    return [np.min(setting_values, axis=0).tolist(), np.max(setting_values, axis=0).tolist()]
