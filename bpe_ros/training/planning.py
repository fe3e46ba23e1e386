"""Validates the settings of a run and prepares its trainer, before anything is written."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from bpe_ros.core.parameterization import Parameterization, Solution
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.settings import Settings
from bpe_ros.simulation.factory import select_backend
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.outcome import Phase
from bpe_ros.storage.run_directory import RunDirectory
from bpe_ros.tasks.custom import CustomTask
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.base_trainer import BaseTrainer
from bpe_ros.training.budget import BudgetSchedule
from bpe_ros.training.config import TrainingConfig
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.model_based_trainer import ModelBasedTrainer
from bpe_ros.training.problem import Problem, create_problem
from bpe_ros.training.sequential_trainer import (
    SEQUENTIAL_TRAINERS,
    SequentialTrainer,
    TrainerContext,
)
from bpe_ros.training.success import (
    create_recorded_success_function,
    create_simulated_success_function,
)
from bpe_ros.training.trainer import Trainer

ParameterDiscovery = Callable[[Any], Parameterization]
"""Returns the parameterization of a tuning task, by querying the nodes that it tunes."""


class TrainingPlan(Protocol):
    """The inputs from which a run's trainer is created, except the run directory."""

    @property
    def budget(self) -> int: ...

    def run_user_code(self) -> None:
        """Reveal the errors of the user's functions, and the data files that they read."""

    def create_trainer(self, run_path: Path, on_status: Callable[[str], None]) -> BaseTrainer:
        """Return a trainer that logs in `run_path`, and reports its steps to `on_status`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SequentialPlan:
    """The plan of a task that names its trainer."""

    trainer_class: type[SequentialTrainer]
    problem: Problem
    initial_solution: Solution[Any]
    budget: int
    settings: Settings
    config: TrainingConfig

    def run_user_code(self) -> None:
        """Such a task has no user code."""

    def create_trainer(self, run_path: Path, on_status: Callable[[str], None]) -> BaseTrainer:
        context = TrainerContext(
            problem=self.problem,
            initial_solution=self.initial_solution,
            budget=self.budget,
            settings=self.settings,
            config=self.config,
            run_path=run_path,
            on_status=on_status,
        )
        return self.trainer_class.create(context)


@dataclass(frozen=True, eq=False, kw_only=True)
class SearchPlan:
    """The plan of a policy search.

    Attributes:
        optimizer: the initial optimizer, or a placeholder if the run has a checkpoint.
        phase: the initial training phase.
    """

    problem: Problem
    optimizer: Optimizer
    budget: int
    phase: Phase
    factory: OptimizerFactory

    def run_user_code(self) -> None:
        """Run a custom task's reward and success criterion on one simulated episode."""
        problem = self.problem
        task = problem.task
        if not isinstance(task, CustomTask):
            return
        settings = self.factory.settings
        initial_path = RunDirectory(settings.run_dir or "").initial_controller_path
        if settings.resume and initial_path.exists():
            solution = problem.attach_inputs(load_controller(initial_path).solution)
        else:
            solution = Solution(problem.policy, self.optimizer.get_ensemble())
        with create_simulator(problem) as simulator:
            episode = simulator.run_nominal_episode(solution)
        if not np.isfinite(episode.velocity).all():
            return
        # The reward of a model-free hardware run may need signals that only the robot provides.
        if not settings.is_on_robot or self.phase is Phase.MODEL_BASED:
            task.compute_returns(episode)
        if task.success_criterion is not None:
            task.success_criterion.classify_episodes(episode)

    def create_trainer(self, run_path: Path, on_status: Callable[[str], None]) -> BaseTrainer:
        settings = self.factory.settings
        config = self.factory.config
        if self.phase is Phase.MODEL_BASED:
            return ModelBasedTrainer(
                self.problem,
                self.optimizer,
                self.budget,
                factory=self.factory,
                run_path=run_path,
                on_status=on_status,
            )
        if settings.is_on_robot:
            success_function = create_recorded_success_function(self.problem, run_path)
        else:
            success_function = create_simulated_success_function(
                self.problem, settings.backend, settings.seed, config
            )
        has_initial_controller = self.problem.has_initial_controller
        return Trainer(
            self.problem,
            self.optimizer,
            self.budget,
            settings.seed,
            keep_incumbent=bool(settings.init_from or settings.library or has_initial_controller),
            is_on_robot=settings.is_on_robot,
            phase=self.phase,
            success_function=success_function,
            config=config,
        )


def plan_training(
    settings: Settings, discover_parameters: ParameterDiscovery | None, config: TrainingConfig
) -> TrainingPlan:
    """Return the plan of a new or resumed run, or raise `BpeError`."""
    problem = create_problem(settings, config=config)
    select_backend(problem.task, settings)
    if problem.task.trainer_name is not None:
        return _plan_sequential_training(problem, settings, config, problem.task.trainer_name)
    factory = OptimizerFactory(settings, config)
    phase = _select_initial_phase(problem, settings)
    run = RunDirectory(settings.run_dir or "")
    if settings.resume and settings.episodes and run.checkpoint_path.exists():
        budget = settings.episodes
        problem = problem.with_policy(load_controller(run.initial_controller_path).policy)
        optimizer = factory.create_placeholder_optimizer(problem, budget)
    else:
        if settings.tune and discover_parameters is not None:
            problem = problem.with_policy(discover_parameters(problem.task))
        budget = _select_budget(problem, factory)
        is_model_based = phase is Phase.MODEL_BASED
        setup = factory.create_setup(problem, budget, is_model_based=is_model_based)
        problem = setup.problem
        optimizer = setup.optimizer
        if not is_model_based:
            is_stochastic = problem.is_stochastic or settings.is_on_robot
            schedule = BudgetSchedule(problem.task, budget, is_stochastic, config.budget)
            schedule.require_one_iteration(optimizer)
    return SearchPlan(
        problem=problem, optimizer=optimizer, budget=budget, phase=phase, factory=factory
    )


def _plan_sequential_training(
    problem: Problem, settings: Settings, config: TrainingConfig, trainer_name: str
) -> SequentialPlan:
    trainer_class = SEQUENTIAL_TRAINERS[trainer_name]
    return SequentialPlan(
        trainer_class=trainer_class,
        problem=problem,
        initial_solution=trainer_class.create_initial_solution(problem, settings),
        budget=settings.episodes or problem.task.default_budget,
        settings=settings,
        config=config,
    )


def _select_initial_phase(problem: Problem, settings: Settings) -> Phase:
    task = problem.task
    if not (settings.is_on_robot and settings.model_based and isinstance(task, RobotTask)):
        return Phase.MODEL_FREE
    if settings.reward_topic or not task.is_identifiable:
        return Phase.MODEL_UNAVAILABLE
    return Phase.MODEL_BASED


def _select_budget(problem: Problem, factory: OptimizerFactory) -> int:
    if factory.settings.episodes:
        return factory.settings.episodes
    if factory.settings.is_on_robot:
        return factory.config.budget.robot_budget
    return factory.compute_default_budget(problem)
