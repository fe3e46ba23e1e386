"""One run of one method on the arm, until its controller's cost is within 1% of the optimum."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from benchmarks.arm_optimum import compute_optimal_cost
from benchmarks.baselines import PycmaOptimizer, compute_default_cma_population
from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.optimizers.subspace import SubspaceOptimizer
from bpe_ros.settings import Settings
from bpe_ros.simulation.evaluator import Evaluator
from bpe_ros.training.evaluator_factory import create_evaluator
from bpe_ros.training.factory import OptimizerFactory, TrainingSetup
from bpe_ros.training.problem import create_problem
from bpe_ros.training.trainer import Trainer

TARGET_COST_RATIO = 1.01
CONDITION_STREAM = 2  # separates this random stream from others with the same seed


@dataclass(frozen=True)
class ArmTrialResult:
    """The result of one run.

    Attributes:
        episode_count: the number of episodes until the target was first reached, or infinity.
        cost_ratio: the last controller's cost, divided by the optimal cost.
    """

    episode_count: float = math.inf
    cost_ratio: float = math.inf


class TrialFinishedError(Exception):
    """Stops a baseline that has reached the target or exhausted the budget."""


class ArmTrial:
    """Runs a method's episodes, and scores its controllers without noise and outside the budget.

    Attributes:
        optimizer: the optimizer of bpe_ros, whose initial subspace the baselines use too.
        episode_count: the number of episodes used so far, at most `budget`.
    """

    def __init__(self, settings: Settings, setup: TrainingSetup, evaluator: Evaluator) -> None:
        self.seed = settings.seed
        self.budget = settings.episodes
        self.problem = setup.problem
        self.optimizer = setup.optimizer
        self.evaluator = evaluator
        self.episode_count = 0
        self.result = ArmTrialResult()
        self._rng = np.random.default_rng([settings.seed, CONDITION_STREAM])
        self._optimal_cost = compute_optimal_cost(self.problem.task)

    @property
    def is_at_target(self) -> bool:
        """Whether the last recorded controller is within 1% of the optimum."""
        return self.result.cost_ratio <= TARGET_COST_RATIO

    def evaluate_candidates(self, candidates: Array) -> Array:
        """Return the (J,) returns of (J, n) `candidates`, or raise `TrialFinishedError`."""
        if self.episode_count + len(candidates) > self.budget:
            raise TrialFinishedError
        self.episode_count += len(candidates)
        policy = self.problem.policy
        conditions = self.problem.task.sample_conditions(self._rng, 1)
        result = self.evaluator.evaluate_candidates(policy, candidates[:, None], conditions)
        return result.returns[:, 0]

    def record_controller(self, parameters: Array) -> None:
        """Update `result` with the method's current (n,) `parameters`."""
        candidates = parameters[None, None]  # one candidate with one member
        cost = -self.problem.task.compute_ideal_returns(candidates).item()
        cost_ratio = cost / self._optimal_cost
        episode_count = self.result.episode_count
        if cost_ratio <= TARGET_COST_RATIO:
            episode_count = min(episode_count, self.episode_count)
        self.result = ArmTrialResult(episode_count=episode_count, cost_ratio=cost_ratio)

    def get_subspace(self, rank: int | None) -> tuple[Array, Array]:
        """Return the origin and first `rank` (or `optimizer.rank`) directions of `optimizer`."""
        optimizer = self.optimizer
        assert isinstance(optimizer, SubspaceOptimizer)
        return optimizer.origin, optimizer.basis[:, : rank or optimizer.rank]


ArmMethod = Callable[[ArmTrial], None]


def run_arm_trial(method: ArmMethod, settings: Settings) -> ArmTrialResult:
    """Run `method` on the arm of `settings`, for at most `settings.episodes`."""
    setup = OptimizerFactory(settings).create_setup(create_problem(settings), settings.episodes)
    with create_evaluator(setup.problem, settings) as evaluator:
        trial = ArmTrial(settings, setup, evaluator)
        with suppress(TrialFinishedError):
            method(trial)
    return trial.result


def optimize_with_bpe_ros(trial: ArmTrial, stop_at_target: bool = True) -> None:
    """Run the trainer of bpe_ros. Its evaluations of the controller count as episodes."""
    trainer = Trainer(trial.problem, trial.optimizer, trial.budget, trial.seed)
    for _ in trainer.run_iterations(trial.evaluator):
        trial.episode_count = trainer.episode_count
        trial.record_controller(trial.optimizer.mean)
        if stop_at_target and trial.is_at_target:
            return


def optimize_with_pycma(
    trial: ArmTrial, sigma: float, rank: int | None = None, population_factor: int = 1
) -> None:
    """Run full-covariance CMA-ES, with `population_factor` times its default population."""

    def create_inner_optimizer(mean: Array, inner_sigma: Array) -> Optimizer:
        population = population_factor * compute_default_cma_population(len(mean))
        return PycmaOptimizer(
            mean, inner_sigma, trial.seed, is_diagonal=False, population=population
        )

    origin, basis = trial.get_subspace(rank)
    optimizer = SubspaceOptimizer(origin, basis, create_inner_optimizer, sigma=sigma)
    trial.record_controller(optimizer.mean)
    while not trial.is_at_target:
        optimizer.tell(trial.evaluate_candidates(optimizer.ask()))
        trial.record_controller(optimizer.mean)


def optimize_with_scipy(
    trial: ArmTrial,
    method: str,
    rank: int | None = None,
    cost_scale: float = 1.0,
    difference_step: float = 0.0,
    **options: Any,
) -> None:
    """Run `scipy.optimize.minimize`. The controller is the best candidate so far.

    Args:
        cost_scale: the value to which the first cost is scaled.
        difference_step: the step of central differences, or 0 for SciPy's default gradient.
        options: the solver options of `method`.
    """
    origin, basis = trial.get_subspace(rank)
    best_costs: list[float] = []

    def compute_cost(coordinates: Array) -> float:
        candidate = origin + basis @ coordinates
        cost = -trial.evaluate_candidates(candidate[None]).item()
        if not best_costs or cost < best_costs[-1]:
            best_costs.append(cost)
            trial.record_controller(candidate)
            if trial.is_at_target:
                raise TrialFinishedError
        return cost_scale * cost / best_costs[0]

    def compute_gradient(coordinates: Array) -> Array:
        differences = [
            compute_cost(coordinates + step) - compute_cost(coordinates - step)
            for step in difference_step * np.eye(len(coordinates))
        ]
        return np.array(differences) / (2 * difference_step)

    jacobian = compute_gradient if difference_step else None
    coordinates = np.zeros(basis.shape[1])
    while True:  # restarts wherever the method terminates, until the trial is finished
        result = minimize(compute_cost, coordinates, method=method, jac=jacobian, options=options)
        coordinates = result.x
