"""The policy search problem: a task, a policy, and the dynamics model of the simulation."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bpe_ros.core.parameterization import Parameterization, Solution
from bpe_ros.identification.fitted_model import load_fitted_model
from bpe_ros.identification.model_adaptation import apply_fitted_model
from bpe_ros.planning.model_errors import add_fit_errors, create_urdf_model
from bpe_ros.policies.base import Policy
from bpe_ros.policies.network import NetworkPolicy
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.settings import Settings
from bpe_ros.simulation.dynamics_model import DynamicsModel, create_default_dynamics_model
from bpe_ros.tasks import create_task
from bpe_ros.tasks.base import Task
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.config import DEFAULT_TRAINING_CONFIG, TrainingConfig


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """A policy search problem.

    Attributes:
        policy: the `Parameterization` whose parameters are optimized. It is a `Policy`, unless the
            task tunes the parameters of nodes.
        is_stochastic: whether one candidate's simulated return varies between episodes.
        fitted_posterior: the dynamics posterior that was loaded from the setting `model`, if any.
    """

    task: Task
    policy: Any
    is_stochastic: bool
    dynamics_model: DynamicsModel = field(default_factory=DynamicsModel)
    fitted_posterior: DynamicsPosterior | None = None

    @property
    def robot_task(self) -> RobotTask:
        """The task, which must be a `RobotTask`."""
        assert isinstance(self.task, RobotTask)
        return self.task

    @property
    def has_initial_controller(self) -> bool:
        """Whether the policy's initial parameters are the user's working controller."""
        return isinstance(self.policy, Policy) and self.policy.has_initial_controller

    @property
    def is_planned(self) -> bool:
        """Whether an initializer computes the policy from a model of the dynamics."""
        return isinstance(self.policy, Policy) and self.policy.is_planned

    def with_policy(self, policy: Parameterization) -> Self:
        """Return the problem for another `policy`, which may come from a file or a message."""
        if policy is self.policy:
            return self
        if isinstance(policy, Policy):
            policy = policy.with_inputs_from(self.policy)
        return replace(self, policy=policy)

    def with_posterior(self, posterior: DynamicsPosterior, samples_posterior: bool = True) -> Self:
        """Return a copy that simulates `posterior`: its samples or its mode.

        Args:
            samples_posterior: whether each episode uses a sample instead of the mode.
        """
        training_posterior = None
        if self.is_planned:
            training_posterior = add_fit_errors(self.robot_task.robot, posterior)
        return replace(
            self,
            dynamics_model=DynamicsModel(posterior, samples_posterior, training_posterior),
            is_stochastic=self.is_stochastic or samples_posterior,
        )

    def attach_inputs(self, solution: Solution[Any]) -> Solution[Any]:
        """Return a stored `solution` with the observation layout and code that it needs to run."""
        return Solution(self.with_policy(solution.policy).policy, solution.members)


def create_problem(
    settings: Settings,
    load_user_code: bool = True,
    config: TrainingConfig = DEFAULT_TRAINING_CONFIG,
) -> Problem:
    """Return the problem that `settings` define, with the policy that the task creates.

    Args:
        load_user_code: if false, the reward function's file is not run until an episode is scored.
    """
    task = create_task(settings, load_user_code)
    if settings.model and isinstance(task, RobotTask):
        fitted_robot = apply_fitted_model(task.robot, load_fitted_model(settings.model))
        posterior = fitted_robot.posterior
        fitted_task = task.with_fitted_robot(fitted_robot.robot, posterior.mode)
        problem = _create_fitted_problem(fitted_task, posterior)
    else:
        problem = _create_default_problem(task)
    if config.network is not None and isinstance(problem.policy, NetworkPolicy):
        return problem.with_policy(replace(problem.policy, config=config.network))
    return problem


def has_smooth_subspace(policy: Parameterization) -> bool:
    """Return whether a surrogate can model the returns of `policy` along some directions."""
    return policy.get_search_space(np.random.default_rng(0)).smooth_subspace is not None


def _create_default_problem(task: Task) -> Problem:
    dynamics_model = create_default_dynamics_model(task)
    posterior = dynamics_model.posterior
    problem = Problem(
        task=task,
        policy=task.create_policy(None if posterior is None else posterior.mode),
        is_stochastic=task.is_stochastic,
        dynamics_model=dynamics_model,
    )
    if problem.is_planned:
        return replace(problem, dynamics_model=create_urdf_model(problem.robot_task.robot))
    return problem


def _create_fitted_problem(task: RobotTask, posterior: DynamicsPosterior) -> Problem:
    policy = task.create_policy(posterior.mode)
    problem = Problem(
        task=task, policy=policy, is_stochastic=task.is_stochastic, fitted_posterior=posterior
    )
    # A surrogate needs deterministic returns.
    return problem.with_posterior(posterior, samples_posterior=not has_smooth_subspace(policy))
