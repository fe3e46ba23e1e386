"""Evaluates the candidates of a robot's task on a physics backend."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.faults import Fault
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.policies.base import Policy
from bpe_ros.policies.function.policy import FunctionPolicy
from bpe_ros.robot.spec import EpisodeFaults
from bpe_ros.simulation.backends import COMPILED_BACKEND, create_backend
from bpe_ros.simulation.backends.base import PhysicsBackend
from bpe_ros.simulation.dynamics_model import DynamicsModel
from bpe_ros.simulation.evaluator import EpisodeIndex, EvaluationResult, Evaluator
from bpe_ros.simulation.function_rollout import check_function_commands, run_function_rollout
from bpe_ros.simulation.rollout import run_rollout
from bpe_ros.tasks.robot import RobotTask


@dataclass(frozen=True)
class SimulatorConfig:
    """The memory limit of `Simulator`.

    Attributes:
        max_sample_count: the maximum of episodes x steps x joints in a batch of several episodes.
    """

    max_sample_count: int = 1_200_000


DEFAULT_SIMULATOR_CONFIG = SimulatorConfig()


class Simulator(Evaluator):
    """Simulates `task`. An episode that the safety monitor would refuse or stop returns -inf."""

    def __init__(
        self,
        task: RobotTask,
        dynamics_model: DynamicsModel,
        backend_name: str = COMPILED_BACKEND,
        config: SimulatorConfig = DEFAULT_SIMULATOR_CONFIG,
    ) -> None:
        self.task = task
        self.dynamics_model = dynamics_model
        self._backend_name = backend_name
        self._config = config
        self._backend: PhysicsBackend | None = None

    def evaluate_candidates(
        self, policy: Policy, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        task = self.task
        conditions_per_batch = self.get_max_batch_size()
        candidates_per_batch = max(1, conditions_per_batch // len(conditions))
        returns = np.empty((len(candidates), len(conditions)))
        faults: dict[EpisodeIndex, Fault] = {}
        for first_row in range(0, len(candidates), candidates_per_batch):
            rows = slice(first_row, first_row + candidates_per_batch)
            for first_column in range(0, len(conditions), conditions_per_batch):
                columns = slice(first_column, first_column + conditions_per_batch)
                batch_conditions = conditions.select_episodes(columns)
                episodes = self.run_episodes(policy, candidates[rows], batch_conditions)
                batch_faults = task.robot.check_episodes(episodes)
                if isinstance(policy, FunctionPolicy):
                    batch_faults |= check_function_commands(policy, episodes)
                returns[rows, columns] = self._compute_returns(episodes, batch_faults)
                if task.is_swing_up and conditions.apply_balance_penalty:
                    returns[rows, columns] -= task.compute_balance_penalties(episodes)
                for (row, column), fault in batch_faults.items():
                    faults[first_row + row, first_column + column] = fault
        return EvaluationResult(task.add_return_noise(returns, candidates, conditions), faults)

    def run_episodes(
        self, policy: Policy, candidates: Array, conditions: EpisodeConditions
    ) -> Trajectory:
        """Return the unchecked (J, K) episodes of (J, M, n) `candidates`, run as one batch."""
        batch_conditions = self.dynamics_model.resolve_conditions(self.task.robot, conditions)
        backend = self._get_backend()
        if isinstance(policy, FunctionPolicy):
            return run_function_rollout(backend, self.task, policy, candidates, batch_conditions)
        return run_rollout(backend, self.task, policy, candidates, batch_conditions)

    def run_nominal_episode(self, solution: Solution) -> Trajectory:
        """Return one unchecked episode from rest at home, with the most likely dynamics."""
        conditions = self.task.create_home_conditions()
        candidates = solution.members[None]  # a batch of one candidate
        episodes = self.run_episodes(solution.policy, candidates, conditions)
        return episodes.select_episodes((0, 0))

    def get_max_batch_size(self) -> int:
        """Return the maximum number of episodes for one call of `run_episodes`."""
        samples_per_episode = self.task.step_count * self.task.robot.joint_count
        max_episode_count = max(1, self._config.max_sample_count // samples_per_episode)
        return min(max_episode_count, self._get_backend().max_batch_size)

    def close(self) -> None:
        if self._backend is not None:
            self._backend.close()

    def _get_backend(self) -> PhysicsBackend:
        """Return the backend, which is created on first use because its import is slow."""
        if self._backend is None:
            self._backend = create_backend(self.task.robot, self._backend_name)
        return self._backend

    def _compute_returns(self, episodes: Trajectory, faults: EpisodeFaults) -> Array:
        """Return the (J, K) returns. An episode with a fault gets -inf, without a reward call."""
        if not faults:
            return self.task.compute_returns(episodes)
        is_valid = np.ones(episodes.batch_shape, bool)
        for index in faults:
            is_valid[index] = False
        returns = np.full(episodes.batch_shape, -np.inf)
        if is_valid.any():
            returns[is_valid] = self.task.compute_returns(episodes.select_episodes(is_valid))
        return returns
