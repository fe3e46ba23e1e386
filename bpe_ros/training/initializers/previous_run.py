"""Starts from the controller of the run that the setting `init_from` names."""

from dataclasses import replace

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.policies.base import Policy
from bpe_ros.recordings.reader import is_recording
from bpe_ros.storage.controller_file import load_controller
from bpe_ros.storage.traits import require_matching_traits
from bpe_ros.training.initializers.base import Initializer, InitializerContext, InitialSolution


class PreviousRunInitializer(Initializer):
    """Loads the mean parameters of a stored controller.

    It does not apply with the setting `tune`, where `init_from` is the controller of the trials.
    """

    def is_applicable(self, context: InitializerContext, current: InitialSolution) -> bool:
        path = context.settings.init_from
        if path is None or current.is_warm_start or context.settings.tune:
            return False
        return not is_recording(path)

    def find_initial_solution(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        path = context.settings.init_from
        assert path is not None
        local_policy = current.solution.policy
        controller = load_controller(path)
        if not isinstance(controller.policy, Policy):
            raise BpeError(f"init_from is {path}, which tuned parameters and has no policy")
        require_matching_traits(controller.policy.get_traits(), local_policy.get_traits(), path)
        controller.validate_joints(context.problem.task.joint_names, path)
        members = controller.solution.mean_parameters[None]  # an ensemble of one
        mean_solution = Solution(controller.policy, members)
        solution = local_policy.adopt_solution(mean_solution)
        return InitialSolution.from_warm_start(solution, context.config)

    def create_placeholder(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        return replace(current, is_warm_start=True)
