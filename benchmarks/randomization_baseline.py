"""Domain randomization of a network policy, as a baseline for the swing-up test systems."""

import math
from dataclasses import dataclass
from pathlib import Path

from benchmarks.adaptation import adapt_controller, learn_in_simulation
from benchmarks.swing_up_system import SwingUpSystem
from bpe_ros.settings import Settings
from bpe_ros.storage.controller import Controller
from bpe_ros.training.factory import OptimizerFactory
from bpe_ros.training.model_search import ModelPolicySearch, create_initial_posterior

BASELINE_RANDOMIZATION = 0.2  # the setting `randomise`


@dataclass(frozen=True)
class RandomizationResult:
    """The robot episodes that each baseline required, or infinity.

    Attributes:
        randomization_count: 0 if domain randomization alone succeeds, and otherwise infinity.
        model_free_count: the number of episodes of model-free learning after domain randomization.
    """

    randomization_count: float
    model_free_count: float


class RandomizationBaseline:
    """Two variants of domain randomization. The baseline succeeds if either of them does.

    The first improves the controller of a nominal run on samples of the prior. The second is a run
    with the setting `randomise`.
    """

    def __init__(self, settings: Settings, directory: Path) -> None:
        """Learn both variants in simulation, with their runs in `directory`."""
        settings = settings.replace(policy="mlp")
        session = learn_in_simulation(settings, directory / "network")
        problem = session.problem
        prior = create_initial_posterior(problem)
        search = ModelPolicySearch(problem, OptimizerFactory(settings), prior)
        prior_solution = search.improve_solution(session.controller.solution, settings.seed)
        prior_controller = session.controller
        if prior_solution is not None:
            prior_controller = Controller.for_robot(prior_solution, problem.robot_task.robot)
        randomized_settings = settings.replace(randomise=BASELINE_RANDOMIZATION)
        randomized_session = learn_in_simulation(randomized_settings, directory / "randomized")
        self._settings = settings
        self._task = problem.robot_task
        self._controllers = (prior_controller, randomized_session.controller)

    def measure_system(self, seed: int) -> RandomizationResult:
        """Try both controllers on the test system of `seed`, and then learn model-free on it."""
        system = SwingUpSystem(self._task, seed)
        initial_controller = self._controllers[0]
        randomization_count = math.inf
        for controller in self._controllers:
            if system.is_controller_reliable(controller):
                initial_controller = controller
                randomization_count = 0
                break
        settings = self._settings.replace(model_based=False, seed=seed)
        run = adapt_controller(settings, initial_controller, system)
        return RandomizationResult(
            randomization_count=randomization_count,
            model_free_count=run.count_required_episodes(system.is_controller_reliable),
        )
