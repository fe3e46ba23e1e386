"""Black-box optimizers with an ask/tell interface, independent of robots and tasks.

The registries map the values of the settings `algorithm`, `weighting` and `update` to classes.
"""

from typing import TYPE_CHECKING

from bpe_ros.core.registry import Registry

if TYPE_CHECKING:
    from bpe_ros.optimizers.evolution_strategy import EvolutionStrategy
    from bpe_ros.optimizers.updates import UpdateRule
    from bpe_ros.optimizers.weightings import Weighting

EVOLUTION_STRATEGIES: "Registry[type[EvolutionStrategy]]" = Registry(
    {
        "bpe": "bpe_ros.optimizers.bpe:BPE",
        "ephe": "bpe_ros.optimizers.ephe:EPHE",
        "gmds": "bpe_ros.optimizers.gmds:GMDS",
    }
)
WEIGHTINGS: "Registry[type[Weighting]]" = Registry(
    {
        "bayes": "bpe_ros.optimizers.bayes_weighting:BayesWeighting",
        "paper": "bpe_ros.optimizers.weightings:PaperWeighting",
        "pooled": "bpe_ros.optimizers.weightings:PooledWeighting",
        "reps": "bpe_ros.optimizers.weightings:RepsWeighting",
        "softmax": "bpe_ros.optimizers.weightings:SoftmaxWeighting",
    }
)
UPDATE_RULES: "Registry[type[UpdateRule]]" = Registry(
    {
        "adaptive": "bpe_ros.optimizers.adaptive_update:AdaptiveUpdate",
        "student": "bpe_ros.optimizers.updates:StudentUpdate",
        "likelihood": "bpe_ros.optimizers.updates:LikelihoodUpdate",
        "fixed": "bpe_ros.optimizers.updates:FixedSigmaUpdate",
    }
)
