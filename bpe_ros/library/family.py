"""Learns a family of tasks, each initialized from the solutions of the preceding tasks."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.library.config import DEFAULT_FAMILY_CONFIG, DEFAULT_SMOOTHING_CONFIG, FamilyConfig
from bpe_ros.library.contexts import is_real_task_setting
from bpe_ros.policies.serialization import serialize_policy
from bpe_ros.settings import Settings
from bpe_ros.settings.conversion import PARAMS_PREFIX
from bpe_ros.settings.loading import load_settings
from bpe_ros.simulation.factory import select_backend
from bpe_ros.simulation.pool import WorkerPool
from bpe_ros.storage.library import Library, get_context
from bpe_ros.storage.traits import compute_traits
from bpe_ros.tasks import create_task
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.initializers.library import validate_library_policy
from bpe_ros.training.problem import create_problem
from bpe_ros.training.random_streams import offset_seed
from bpe_ros.training.success import create_simulated_success_function
from bpe_ros.training.trainer import Trainer

CONTEXT_DECIMALS = 12  # removes rounding errors, so that a range's ends are exact


class TaskFamily:
    """The tasks of a library, which cover the ranges of `vary` evenly, starting at the center.

    The first few tasks find the directions in which solutions differ. Later tasks search mostly
    along these directions, and so need few episodes. Each batch of tasks starts from the preceding
    batches, so the result does not depend on the number of workers.

    Attributes:
        setting_names: the names of the settings that vary.
        problem: the problem at the lower end of every range.
        task_settings: the settings of each task, including `seed` and `episodes`.
        smoothing_budget: the number of additional episodes for each task in `smooth_library`, or 0
            if the solutions are not to be interpolated.
    """

    def __init__(self, settings: Settings, config: FamilyConfig = DEFAULT_FAMILY_CONFIG) -> None:
        """Validate `settings`, or raise `BpeError`."""
        ranges = _select_ranges(settings)
        self.setting_names = tuple(ranges)
        self._config = config
        self._base_values = settings.get_stored_values()
        lower = self._validate_range_end(ranges, {name: ends[0] for name, ends in ranges.items()})
        upper = self._validate_range_end(ranges, {name: ends[1] for name, ends in ranges.items()})
        self._shapes = {name: np.shape(ends[0]) for name, ends in ranges.items()}
        self.problem = create_problem(self._create_settings(lower))
        create_problem(self._create_settings(upper))  # validates the other end of the ranges
        select_backend(self.problem.task, settings)
        validate_library_policy(self.problem.policy)

        task_count = settings.tasks or self.problem.policy.default_library_task_count
        dimension = int((upper > lower).sum())
        uses_surrogate = OptimizerFactory(settings).uses_surrogate(self.problem)
        varies_only_params = all(name.startswith(PARAMS_PREFIX) for name in self.setting_names)
        self.smoothing_budget = 0
        if varies_only_params and uses_surrogate and not self.problem.is_stochastic:
            self.smoothing_budget = DEFAULT_SMOOTHING_CONFIG.compute_budget(dimension)
        budgets = self._compute_budgets(settings.episodes, task_count, dimension, uses_surrogate)
        self.task_settings = [
            self._create_settings(lower + unit_point * (upper - lower)).replace(
                seed=offset_seed(settings.seed, index),
                episodes=int(budgets[index]),
                init_from=settings.init_from if index == 0 else None,
            )
            for index, unit_point in enumerate(_sample_unit_cube(task_count, len(lower)))
        ]

    def learn_tasks(self, pool: WorkerPool, library: Library | None = None) -> Iterator[Library]:
        """Learn the tasks that `library` lacks, and yield the extended library after each one."""
        batch_start = 0
        while batch_start < len(self.task_settings):
            batch_end = batch_start + min(batch_start + 1, self._config.max_batch_size)
            solved_count = 0 if library is None else len(library)
            preceding_tasks = None
            if library is not None and batch_start > 0:
                preceding_tasks = library.select_tasks(slice(batch_start))
            jobs = [
                _LearningJob(settings, preceding_tasks, self.setting_names)
                for settings in self.task_settings[solved_count:batch_end]
            ]
            for solved_task in pool.map(_learn_task, jobs):
                library = solved_task if library is None else library.append_tasks(solved_task)
                yield library
            batch_start = batch_end

    def _validate_range_end(
        self, ranges: Mapping[str, Any], setting_overrides: dict[str, Any]
    ) -> Array:
        """Return the context of `setting_overrides`, which has one end of each of the `ranges`."""
        settings = load_settings(None, self._base_values | setting_overrides)
        for name, (lower, upper) in ranges.items():
            has_same_shape = np.shape(lower) == np.shape(upper)
            if not has_same_shape or np.greater(lower, upper).any() or lower == upper:
                raise BpeError(f"vary must give {name} as [lowest, highest], not {[lower, upper]}")
            if not is_real_task_setting(settings, name):
                raise BpeError(f"vary accepts task settings that are real numbers, not {name}")
        return get_context(settings, self.setting_names)

    def _create_settings(self, context: Array) -> Settings:
        setting_overrides = {}
        offset = 0
        for name, shape in self._shapes.items():
            size = math.prod(shape)
            setting_value = context[offset : offset + size].round(CONTEXT_DECIMALS)
            setting_overrides[name] = setting_value.reshape(shape).tolist()
            offset += size
        return load_settings(None, self._base_values | setting_overrides)

    def _compute_budgets(
        self, total_budget: int | None, task_count: int, dimension: int, uses_surrogate: bool
    ) -> Array:
        """Return the (task_count,) episode budgets.

        If `total_budget` is set, the parts above the minimum budget are scaled to fit it.
        """
        config = self._config
        fractions = np.full(task_count, config.sampling_budget_fraction)
        if uses_surrogate:
            early_count = config.early_task_count + config.early_tasks_per_dimension * dimension
            fractions[:early_count] = config.early_budget_fraction
            fractions[early_count:] = config.late_budget_fraction
        fractions[0] = 1
        min_budget = config.min_budget + config.min_budget_per_dimension * dimension
        extra_budgets = np.maximum(fractions * self.problem.task.default_budget - min_budget, 1)
        if total_budget:
            min_total = (min_budget + self.smoothing_budget) * task_count
            if total_budget < min_total:
                raise BpeError(
                    f"episodes is {total_budget:,}, but {task_count} tasks take "
                    f"{min_total:,} episodes or more"
                )
            extra_budgets *= (total_budget - min_total) / extra_budgets.sum()
        return min_budget + np.floor(extra_budgets)


@dataclass(frozen=True, eq=False)
class _LearningJob:
    settings: Settings
    preceding_tasks: Library | None
    setting_names: tuple[str, ...]


def _select_ranges(settings: Settings) -> Mapping[str, Any]:
    if settings.is_on_robot:
        raise BpeError("a library is learned in simulation; collect a robot's runs with runs:=")
    if settings.library:
        raise BpeError("library:= is for `bpe learn`; `bpe library` writes to run_dir:=")
    ranges = settings.vary or create_task(settings, reject_unused=False).default_library_ranges
    if not ranges:
        raise BpeError(
            "specify which settings differ between tasks, as in vary:={gravity: [9, 10]}"
        )
    return ranges


def _sample_unit_cube(point_count: int, dimension: int) -> Array:
    """Return (point_count, dimension) points: the center, and then a low-discrepancy sequence."""
    from scipy.stats import qmc

    log2_sample_count = point_count.bit_length()  # Sobol sequences are sampled in powers of 2
    points = qmc.Sobol(dimension, scramble=False).random_base2(log2_sample_count)[:point_count]
    points[[0, 1]] = points[[1, 0]]  # the sequence's second point is the center
    return points


def _learn_task(job: _LearningJob) -> Library:
    """Learn the task of `job`, and return a library with that task as its only row."""
    settings = job.settings
    budget = settings.episodes
    assert budget is not None
    setup = OptimizerFactory(settings).create_setup(
        create_problem(settings), budget, library=job.preceding_tasks
    )
    problem = setup.problem
    success_function = create_simulated_success_function(problem, settings.backend, settings.seed)
    trainer = Trainer(
        problem, setup.optimizer, budget, settings.seed, success_function=success_function
    )
    trainer.require_one_iteration()
    with create_evaluator(problem, settings) as evaluator:
        final_metrics = list(trainer.run_iterations(evaluator))[-1]
    final_return = final_metrics["controller_return"]
    if not problem.task.is_benchmark and not trainer.is_successful(trainer.solution):
        final_return = -math.inf
    return Library(
        traits=compute_traits(problem.task, problem.policy),
        setting_names=job.setting_names,
        contexts=get_context(settings, job.setting_names)[None],
        solutions=trainer.solution.mean_parameters[None],
        returns=np.array([final_return]),
        episode_counts=np.array([final_metrics["episodes"]]),
        policy_json=serialize_policy(problem.policy),
        ranges=settings.vary or {},
    )
