"""Runs sessions in the test's process, and toy problems that need no physics."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bpe_ros.core.parameterization import Parameterization, SearchSpace
from bpe_ros.policies.pd import PdPolicy
from bpe_ros.settings.loading import load_settings
from bpe_ros.simulation.evaluator import EpisodeRecord, EvaluationResult, Evaluator
from bpe_ros.tasks.base import Task
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, TrainingConfig
from bpe_ros.training.evaluator_factory import create_simulator
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.initializers.plan import PlanInitializer, PlanInitializerConfig
from bpe_ros.training.problem import Problem, create_problem
from bpe_ros.training.session import open_local_session


class CrashError(Exception):
    """Ends a run at an arbitrary point."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ToyTask(Task):
    """A task whose conditions are only seeds, and whose policy has four parameters."""

    name: str = "toy"
    backends: tuple[str, ...] = ()
    default_budget: int = 100

    @classmethod
    def from_settings(cls, settings):
        return cls()

    def create_policy(self, dynamics=None):
        return PdPolicy(goal=(0.0, 0.0), kp=(1.0, 1.0), kd=(1.0, 1.0), effort_limit=(1.0, 1.0))


@dataclass(frozen=True)
class VectorParameterization(Parameterization):
    """A parameterization that is not a `Policy`."""

    parameter_count: int = 4

    def get_search_space(self, rng):
        return SearchSpace(mean=np.ones(self.parameter_count), sigma=np.ones(self.parameter_count))


class QuadraticEvaluator(Evaluator):
    """A noisy quadratic that counts its episodes, and raises `CrashError` in a chosen call."""

    def __init__(self, crash_call_number=None, scale=1.0):
        self.episode_count = 0
        self.call_count = 0
        self._crash_call = crash_call_number
        self._scale = scale

    def evaluate_candidates(self, policy, candidates, conditions):
        self.call_count += 1
        if self.call_count == self._crash_call:
            raise CrashError
        self.episode_count += len(candidates) * len(conditions)
        cost = (candidates.mean(axis=1) ** 2).sum(axis=-1)
        return EvaluationResult(-self._scale * (cost[:, None] + np.sin(conditions.seed) ** 2))


class ScaledMassRobot(Evaluator):
    """A mock robot, which simulates `problem` with scaled masses and returns recordings."""

    def __init__(self, problem, mass_scale=1.3):
        self.task = problem.task
        self._simulator = create_simulator(problem)
        home_conditions = self.task.create_home_conditions()
        self._conditions = replace(home_conditions, mass_scale=np.array([mass_scale]))

    def evaluate_candidates(self, policy, candidates, conditions):
        episodes = self._simulator.run_episodes(policy, candidates, self._conditions)
        episode_index = (0, 0)  # the only candidate, under the only condition
        fault = self.task.robot.check_episodes(episodes).get(episode_index)
        episode_return = -np.inf if fault else self.task.compute_returns(episodes).item()
        record = EpisodeRecord(recording=episodes.select_episodes(episode_index))
        return EvaluationResult.from_episode(episode_return, fault, record)


def create_toy_problem(is_stochastic=True):
    task = ToyTask()
    return Problem(task=task, policy=task.create_policy(), is_stochastic=is_stochastic)


def create_setup(
    settings_file=None, budget=100, config=DEFAULT_TRAINING_CONFIG, **setting_overrides
):
    """Return the problem and the optimizer with which a run would start."""
    settings = load_settings(settings_file, setting_overrides)
    problem = create_problem(settings, config=config)
    return OptimizerFactory(settings, config).create_setup(problem, budget)


def run_local_session(settings, config=DEFAULT_TRAINING_CONFIG):
    """Learn in simulation, without a report, and return the closed session."""
    with open_local_session(settings, config) as (session, evaluator):
        session.learn(evaluator)
    return session


def read_run_files(run_path):
    """Return the contents of the files directly in `run_path`, by name."""
    return {path.name: path.read_bytes() for path in Path(run_path).iterdir() if path.is_file()}


def create_quick_swing_up_config():
    """Return a configuration whose searches end after a few iterations."""
    config = PlanInitializerConfig()
    config = replace(
        config,
        first_search=replace(config.first_search, max_iteration_count=8),
        recovery_search=replace(config.recovery_search, max_iteration_count=5),
        planner=replace(config.planner, duration_count=3, guess_count=2),
    )
    return TrainingConfig(initializers={"plan": PlanInitializer(config)})
