"""The state that every trainer has, and that a session saves and reports."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from bpe_ros.core.arrays import Array
from bpe_ros.core.checkpointable import Checkpointable
from bpe_ros.core.faults import Fault
from bpe_ros.core.parameterization import Solution
from bpe_ros.simulation.evaluator import Evaluator
from bpe_ros.storage.metrics import MetricsRow
from bpe_ros.storage.outcome import Phase, SuccessRate
from bpe_ros.training.comparison import Incumbent
from bpe_ros.training.config import TrainingConfig
from bpe_ros.training.problem import Problem
from bpe_ros.training.success import SuccessRateFunction, is_successful


class BaseTrainer(Checkpointable, ABC):
    """Improves a solution of `problem`, within a budget of episodes.

    The state can be checkpointed at each yield of `run_iterations`, and in each evaluator call.

    Attributes:
        keep_incumbent: whether `solution` is the incumbent. Only a subclass sets it to false.
        episode_count: the number of scored episodes, including evaluations and the task's setup.
        repeated_episode_count: the number of episodes that moved a robot, but could not be scored.
        backtrack_fraction: the fraction of the distance to the previous incumbent by which the
            final controller was backtracked to satisfy the limits.
        last_fault: the cause of the latest failed episode.
    """

    state_keys: ClassVar[Mapping[str, str]] = {
        "incumbent": "incumbent",
        "episodes": "episode_count",
        "phase": "phase",
    }

    def __init__(
        self,
        problem: Problem,
        initial_members: Array,
        budget: int,
        *,
        is_on_robot: bool,
        phase: Phase,
        success_function: SuccessRateFunction | None,
        config: TrainingConfig,
    ) -> None:
        """Start from the (M, n) ensemble `initial_members`.

        Args:
            budget: the total number of episodes.
            is_on_robot: whether episodes run on hardware, which implies stochastic returns.
            success_function: measures a solution's success rate. If None, controllers are compared
                by their returns alone.
        """
        self.problem = problem
        self.budget = budget
        self.config = config
        self.is_stochastic = problem.is_stochastic or is_on_robot
        self.incumbent = Incumbent(initial_members)
        self.keep_incumbent = True
        self.phase = phase
        self.backtrack_fraction = 0.0
        self.episode_count = problem.task.setup_episode_count
        self.repeated_episode_count = 0
        self.last_fault: Fault | None = None
        self._is_on_robot = is_on_robot
        self._success_function = success_function

    @property
    def solution(self) -> Solution[Any]:
        """The controller that the run would return now."""
        return self._incumbent_solution

    @property
    def total_episode_count(self) -> int:
        """The number of episodes that count against the budget."""
        return self.episode_count + self.repeated_episode_count

    @abstractmethod
    def run_iterations(self, evaluator: Evaluator) -> Iterator[MetricsRow]:
        """Train until the budget is spent or the run converges. Yield each iteration's metrics."""

    def format_summary(self) -> list[str]:
        """Return the lines that follow the verdict at the end of a run."""
        return []

    def restore(self, state: Mapping[str, Any], prefix: str = "") -> None:
        super().restore(state, prefix)
        self.phase = Phase(self.phase)

    def measure_success_rate(self, solution: Solution[Any]) -> SuccessRate | None:
        """Return the rate, or None without a `success_function` or an episode of `solution`."""
        if self._success_function is None:
            return None
        return self._success_function(solution)

    def is_successful(self, solution: Solution[Any]) -> bool:
        """Return False only if the rate of `solution` is known to be under `MIN_SUCCESS_RATE`."""
        return is_successful(self._success_function, solution)

    @property
    def _incumbent_solution(self) -> Solution[Any]:
        return Solution(self.problem.policy, self.incumbent.members)
