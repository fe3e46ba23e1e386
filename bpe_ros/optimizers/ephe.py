"""EPHE-RW, the baseline in Hoshino, "Bayesian Parameter-Based Exploration"."""

from bpe_ros.optimizers.evolution_strategy import EvolutionStrategy
from bpe_ros.optimizers.updates import LikelihoodUpdate
from bpe_ros.optimizers.weightings import RepsWeighting


class EPHE(EvolutionStrategy):
    """Policy hyperparameter exploration by expectation maximization, with `RepsWeighting`."""

    default_population = 26
    default_weighting = RepsWeighting
    default_update = LikelihoodUpdate
