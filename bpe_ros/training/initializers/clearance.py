"""Bends a first motion that passes an obstacle too closely, until it keeps `min_clearance`.

Every episode near such a motion would be refused, so a search would have no return to improve.
"""

import logging
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import FaultCode
from bpe_ros.policies.dmp import DmpPolicy
from bpe_ros.tasks.margins import compute_limit_margins
from bpe_ros.training.initializers.base import Initializer, InitializerContext, InitialSolution
from bpe_ros.training.validation import check_motion

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClearanceInitializerConfig:
    """Hyperparameters of `ClearanceInitializer`. Steps are in smooth-basis coordinates.

    Attributes:
        directions_per_joint: the number of basis directions that are searched, for each joint.
        initial_sigma: the initial standard deviation of the steps.
        candidate_count: the number of candidates in one iteration.
        elite_count: the number of best candidates that the next distribution is fitted to.
        sigma_smoothing: the weight of the previous standard deviation in the next one.
        max_iteration_count: the number of iterations after which the motion is left unchanged.
    """

    directions_per_joint: int = 3
    initial_sigma: float = 1.0
    candidate_count: int = 48
    elite_count: int = 8
    sigma_smoothing: float = 0.8
    max_iteration_count: int = 60


@dataclass(frozen=True)
class ClearanceInitializer(Initializer):
    """Maximizes the margin to all limits by the cross-entropy method. It runs no episode."""

    config: ClearanceInitializerConfig = ClearanceInitializerConfig()

    def is_applicable(self, context: InitializerContext, current: InitialSolution) -> bool:
        robot = context.problem.task.robot
        if robot is None or not robot.scene.min_clearance:
            return False
        return isinstance(current.solution.policy, DmpPolicy)

    def find_initial_solution(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        fault = check_motion(context.problem.robot_task.robot, current.solution)
        if fault is None or fault.code is not FaultCode.CLEARANCE_LIMIT:
            return current
        parameters = self._find_feasible_parameters(context, current)
        if parameters is None:
            return current
        logger.info("The first motion was changed to keep min_clearance.")
        return current.with_parameters(parameters, current.sigma_factor)

    def _find_feasible_parameters(
        self, context: InitializerContext, current: InitialSolution
    ) -> Array | None:
        """Return the nearest of the first feasible candidates, or None if none is found."""
        config = self.config
        robot = context.problem.robot_task.robot
        policy = current.solution.policy
        basis = policy.compute_basis()[:, : config.directions_per_joint * robot.driven_count]
        rng = np.random.default_rng(0)
        mean = np.zeros(basis.shape[1])
        sigma = np.full(basis.shape[1], config.initial_sigma)
        for _ in range(config.max_iteration_count):
            steps = rng.normal(mean, sigma, (config.candidate_count, len(mean)))
            steps = steps[np.argsort(np.linalg.norm(steps, axis=1))]
            candidates = current.parameters + steps @ basis.T
            margins = compute_limit_margins(robot, policy, candidates)
            if (margins >= 0).any():
                return np.asarray(candidates[margins >= 0][0])
            elite_steps = steps[np.argsort(margins)[-config.elite_count :]]
            # The deviation from the previous mean keeps sigma large while the mean is moving.
            elite_sigma = np.sqrt(np.mean((elite_steps - mean) ** 2, axis=0))
            sigma = elite_sigma + config.sigma_smoothing * (sigma - elite_sigma)
            mean = elite_steps.mean(axis=0)
        return None
