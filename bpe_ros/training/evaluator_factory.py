"""Creates the simulated evaluator that the settings select."""

from functools import partial

from bpe_ros.settings import Settings
from bpe_ros.simulation.backends import COMPILED_BACKEND, PHYSICS_BACKENDS
from bpe_ros.simulation.evaluator import Evaluator
from bpe_ros.simulation.factory import (
    create_local_evaluator,
    require_simulated_backend,
    select_backend,
)
from bpe_ros.simulation.pool import create_pool
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.simulation.workers import ParallelEvaluator, WorkerContext
from bpe_ros.training.problem import Problem, create_problem


def create_evaluator(problem: Problem, settings: Settings) -> Evaluator:
    """Return the evaluator for the settings `backend`, `workers` and `cluster`.

    Each worker process recreates the problem from `settings`.
    """
    backend_name = select_backend(problem.task, settings)
    require_simulated_backend(backend_name)
    if settings.workers > 1 or settings.cluster:
        worker_settings = settings.replace(workers=1, cluster=None)
        create_context = partial(_create_worker_context, worker_settings)
        return ParallelEvaluator(create_pool(settings), create_context)
    return create_local_evaluator(problem.task, problem.dynamics_model, backend_name)


def create_simulator(problem: Problem, backend_name: str = COMPILED_BACKEND) -> Simulator:
    """Return a simulator of `problem`, whose task must be a `RobotTask`.

    The compiled backend is used if `backend_name` is not in `PHYSICS_BACKENDS`.
    """
    if backend_name not in PHYSICS_BACKENDS:
        backend_name = COMPILED_BACKEND
    return Simulator(problem.robot_task, problem.dynamics_model, backend_name)


def _create_worker_context(settings: Settings) -> WorkerContext:
    problem = create_problem(settings)
    return WorkerContext(evaluator=create_evaluator(problem, settings), local_policy=problem.policy)
