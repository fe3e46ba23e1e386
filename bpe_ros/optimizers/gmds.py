"""Gaussian mirror descent search (G-MDS), after Murata, Miyashita, Yano and Kondo."""

from bpe_ros.optimizers.evolution_strategy import EvolutionStrategy
from bpe_ros.optimizers.updates import FixedSigmaUpdate
from bpe_ros.optimizers.weightings import SoftmaxWeighting


class GMDS(EvolutionStrategy):
    """Mirror descent search with a Gaussian of constant standard deviation."""

    default_population = 15
    default_weighting = SoftmaxWeighting
    default_update = FixedSigmaUpdate
