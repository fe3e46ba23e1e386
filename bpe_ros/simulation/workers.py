"""Divides the candidates of a simulated batch among the workers of a pool."""

import pickle
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.parameterization import Parameterization
from bpe_ros.policies.base import Policy
from bpe_ros.simulation.evaluator import EvaluationResult, Evaluator
from bpe_ros.simulation.pool import WorkerPool

MAX_CACHED_CONTEXT_COUNT = 64  # in a worker, over all its threads and the runs that it serves


@dataclass(frozen=True)
class WorkerContext:
    """The objects that a worker creates once, and caches between batches.

    Attributes:
        evaluator: the evaluator that runs in the worker's process.
        local_policy: the task's policy. It supplies the user's code, which is never pickled.
    """

    evaluator: Evaluator
    local_policy: Parameterization


WorkerContextFactory = Callable[[], WorkerContext]
"""A picklable factory, such as a `functools.partial` of a module-level function."""


@dataclass(frozen=True, eq=False)
class _Job:
    pickled_factory: bytes
    policy: Policy
    candidates: Array
    conditions: EpisodeConditions


class ParallelEvaluator(Evaluator):
    """Evaluates candidates on `pool`, which it closes. Results equal a single process's."""

    def __init__(self, pool: WorkerPool, create_worker_context: WorkerContextFactory) -> None:
        self._pool = pool
        self._pickled_factory = pickle.dumps(create_worker_context)

    def evaluate_candidates(
        self, policy: Policy, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        job_count = min(self._pool.worker_count, len(candidates))
        jobs = [
            _Job(self._pickled_factory, policy, job_candidates, conditions)
            for job_candidates in np.array_split(candidates, job_count)
        ]
        return EvaluationResult.concatenate_candidates(list(self._pool.map(_run_job, jobs)))

    def close(self) -> None:
        self._pool.close()


def _run_job(job: _Job) -> EvaluationResult:
    context = _get_worker_context(job.pickled_factory, threading.get_ident())
    policy = job.policy.with_inputs_from(context.local_policy)
    return context.evaluator.evaluate_candidates(policy, job.candidates, job.conditions)


@lru_cache(maxsize=MAX_CACHED_CONTEXT_COUNT)
def _get_worker_context(pickled_factory: bytes, thread_id: int) -> WorkerContext:
    """`thread_id` is part of the cache key, since evaluators are not thread-safe."""
    create_worker_context: WorkerContextFactory = pickle.loads(pickled_factory)
    return create_worker_context()
