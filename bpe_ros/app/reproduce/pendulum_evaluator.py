"""Evaluates networks on the pendulum in its dedicated compiled loop."""

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.kernels.pendulum_loop import PendulumModel, compute_pendulum_returns
from bpe_ros.policies.network import NetworkPolicy
from bpe_ros.simulation.evaluator import EvaluationResult, Evaluator
from bpe_ros.tasks.pendulum import PendulumTask


class PendulumLoopEvaluator(Evaluator):
    """A faster replacement for the backend `fast`, for the experiment's 20 million episodes.

    It simulates only the nominal dynamics, and runs the network in single precision.
    """

    def __init__(self, task: PendulumTask) -> None:
        self._model = PendulumModel(
            mass=task.settings.mass,
            length=task.settings.length,
            gravity=task.robot.gravity,
            control_period=task.robot.control_period,
            step_count=task.step_count,
        )

    def evaluate_candidates(
        self, policy: NetworkPolicy, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        returns = compute_pendulum_returns(
            self._model,
            policy.compute_weights(candidates),
            conditions.position,
            conditions.velocity,
        )
        return EvaluationResult(returns=returns)
