"""Settings of the optimizer."""

from typing import Literal

from pydantic import Field

from bpe_ros.settings.group import SettingsGroup


class OptimizerSettings(SettingsGroup):
    """The optimiser"""

    algorithm: Literal["bpe", "ephe", "gmds", "surrogate", "cautious"] | None = None
    """An evolution strategy, or a search on a surrogate model. The default suits the task."""
    weighting: Literal["bayes", "paper", "pooled", "reps", "softmax"] | None = None
    """How returns become weights, instead of the algorithm's default."""
    update: Literal["adaptive", "student", "likelihood", "fixed"] | None = None
    """How weights update the search distribution, instead of the algorithm's default."""
    population: int | None = Field(None, ge=2, le=10_000)
    """Candidates in an iteration, J. The default suits the algorithm and the budget."""
    repeats: int | None = Field(None, ge=1, le=10_000)
    """Episodes for each candidate, K. By default BPE uses more as the returns grow noisy."""
    sigma: float | None = Field(None, gt=0, le=1e6)
    """The initial step size, a standard deviation. The default suits the policy."""
    kl: float | None = Field(None, gt=0, le=100)
    """The maximum KL divergence of the weights from uniform. The default suits the weighting."""
    ess: float | None = Field(None, ge=0, lt=1)
    """The minimum effective sample size, as a fraction of J. The default suits the weighting."""
    noise_scaling: bool = False
    """Divide the step size by the square root of the number of parameters searched."""
