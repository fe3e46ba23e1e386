"""Makes a library's solutions a smooth function of their targets, so they can be interpolated.

If many motions solve a task equally well, each search finds a different motion, and their mean
misses the target. So each task is solved again from a regression over the library, and only along
the derivatives of that regression.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.library.config import DEFAULT_SMOOTHING_CONFIG, SmoothingConfig
from bpe_ros.optimizers.regression import fit_polynomial
from bpe_ros.optimizers.subspace import SubspaceOptimizer
from bpe_ros.optimizers.surrogate import Surrogate
from bpe_ros.policies.base import Policy
from bpe_ros.settings import Settings
from bpe_ros.simulation.pool import WorkerPool
from bpe_ros.storage.library import Library, normalize_contexts
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.problem import create_problem
from bpe_ros.training.success import create_simulated_success_function, is_successful
from bpe_ros.training.trainer import Trainer

MIN_SOLVED_TASK_COUNT = 2


@dataclass(frozen=True, eq=False)
class _SmoothingJob:
    """A search from the (n,) `origin` along the columns of the (n, dimension) `basis`."""

    settings: Settings
    origin: Array
    basis: Array
    budget: int


@dataclass(frozen=True, eq=False)
class _SmoothingResult:
    """The (n,) `parameters` of a task, which are NaN if the search found no valid solution."""

    parameters: Array
    episode_count: int


def smooth_library(
    library: Library,
    policy: Policy,
    task_settings: Sequence[Settings],
    pool: WorkerPool,
    config: SmoothingConfig = DEFAULT_SMOOTHING_CONFIG,
) -> Library:
    """Return `library` with `smoothed_solutions`, unless too few of its tasks are solved.

    Args:
        policy: the policy of the library's solutions.
        task_settings: the settings of each of the library's tasks.
    """
    is_solved = np.isfinite(library.returns)
    if is_solved.sum() < MIN_SOLVED_TASK_COUNT:
        return library
    contexts = normalize_contexts(library.contexts, library.contexts[0]).contexts
    task_count, dimension = contexts.shape
    solutions = library.solutions[is_solved]
    coordinates = policy.project_onto_basis(solutions - solutions[0])
    # The queries are each task's context, followed by one step along each dimension.
    offsets = config.context_step * np.eye(dimension + 1, dimension, -1)
    queries = (contexts[:, None] + offsets).reshape(-1, dimension)
    regression = fit_polynomial(contexts[is_solved], coordinates, queries, config.max_degree)
    task_weights = regression.weights.reshape(task_count, dimension + 1, -1)
    jobs = []
    for settings, weights in zip(task_settings, task_weights, strict=True):
        predictions = weights @ solutions
        origin = predictions[0]
        basis = (predictions[1:] - origin).T
        jobs.append(_SmoothingJob(settings, origin, basis, config.compute_budget(dimension)))
    smoothing_results = list(pool.map(_solve_task, jobs))
    return replace(
        library,
        smoothed_solutions=np.array(
            [smoothing_result.parameters for smoothing_result in smoothing_results]
        ),
        episode_counts=library.episode_counts
        + [smoothing_result.episode_count for smoothing_result in smoothing_results],
    )


def _solve_task(job: _SmoothingJob) -> _SmoothingResult:
    settings = job.settings
    problem = create_problem(settings)
    optimizer = SubspaceOptimizer(job.origin, job.basis, partial(Surrogate, seed=settings.seed))
    trainer = Trainer(problem, optimizer, job.budget, settings.seed)
    with create_evaluator(problem, settings) as evaluator:
        final_metrics = list(trainer.run_iterations(evaluator, tolerate_failures=True))[-1]
    success_function = create_simulated_success_function(problem, settings.backend, settings.seed)
    parameters = trainer.solution.mean_parameters
    has_failed = not np.isfinite(final_metrics["controller_return"])
    if has_failed or not is_successful(success_function, trainer.solution):
        parameters = np.full_like(parameters, np.nan)
    return _SmoothingResult(parameters=parameters, episode_count=trainer.episode_count)
