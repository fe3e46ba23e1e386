"""Trains a network in simulation before its first episode on a robot."""

from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.initializers import create_untrained_solution
from bpe_ros.training.initializers.base import Initializer, InitializerContext, InitialSolution
from bpe_ros.training.model_search import ModelPolicySearch, create_initial_posterior
from bpe_ros.training.problem import has_smooth_subspace


class PretrainingInitializer(Initializer):
    """Trains an untrained network in the prior model, for a model-based run.

    An untrained network would not excite the robot enough for system identification.
    """

    def is_applicable(self, context: InitializerContext, current: InitialSolution) -> bool:
        if not context.is_model_based or current.is_warm_start:
            return False
        policy = current.solution.policy
        return not (policy.has_initial_controller or has_smooth_subspace(policy))

    def find_initial_solution(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        factory = OptimizerFactory(context.settings, context.config)
        posterior = create_initial_posterior(context.problem, context.config.model_search)
        model = ModelPolicySearch(context.problem, factory, posterior)
        solution = model.improve_solution(current.solution, context.settings.seed)
        if solution is None:  # every result violates a limit in some posterior sample
            solution = create_untrained_solution(context).solution
        return InitialSolution.from_warm_start(solution, context.config)
