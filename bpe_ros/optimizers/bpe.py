"""BPE, after Hoshino, "Bayesian Parameter-Based Exploration"."""

from bpe_ros.optimizers.adaptive_update import AdaptiveUpdate
from bpe_ros.optimizers.bayes_weighting import BayesWeighting
from bpe_ros.optimizers.evolution_strategy import EvolutionStrategy


class BPE(EvolutionStrategy):
    """Bayesian parameter-based exploration, the default evolution strategy.

    >>> optimizer = BPE([3.0, -2.0], sigma=1.0, seed=0)
    >>> for _ in range(100):
    ...     optimizer.tell(-(optimizer.ask() ** 2).sum(axis=1))
    >>> bool(abs(optimizer.mean).max() < 1e-3)
    True
    """

    default_population = 16
    default_weighting = BayesWeighting
    default_update = AdaptiveUpdate
