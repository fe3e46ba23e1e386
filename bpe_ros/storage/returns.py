"""Statistics of episode returns, and their text form."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array

MIN_GROUPED_MAGNITUDE = 1e3  # the range in which numbers have thousands separators
MAX_GROUPED_MAGNITUDE = 1e12


@dataclass(frozen=True)
class ReturnEstimate:
    """A controller's mean return. The default values describe an unevaluated controller.

    Attributes:
        mean: the mean return; -inf if an episode failed.
        standard_error: the standard error of the mean; NaN if unknown.
        episode_count: the number of evaluated episodes; 0 if unknown.
    """

    mean: float = math.nan
    standard_error: float = math.nan
    episode_count: int = 0

    @classmethod
    def from_returns(cls, returns: Array, is_stochastic: bool = True) -> Self:
        """Summarize (K,) `returns`, which count as one episode unless `is_stochastic`."""
        if not returns.size:
            return cls()
        mean, standard_error = compute_mean_and_error(returns)
        if not is_stochastic:
            return cls(mean=mean, standard_error=0.0, episode_count=1)
        return cls(mean=mean, standard_error=standard_error, episode_count=returns.size)

    @classmethod
    def from_stored_values(cls, stored_values: Mapping[str, Any]) -> Self:
        return cls(
            mean=float(stored_values["mean"]),
            standard_error=float(stored_values["error"]),
            episode_count=int(stored_values["episodes"]),
        )

    def to_stored_values(self) -> dict[str, Any]:
        return {"mean": self.mean, "error": self.standard_error, "episodes": self.episode_count}

    def __str__(self) -> str:
        is_exact = self.episode_count == 1 and self.standard_error == 0
        if is_exact or not self.episode_count or not math.isfinite(self.mean):
            return format_return(self.mean)
        text = format_return(self.mean, self.standard_error)
        if self.episode_count == 1:
            return f"{text} in one episode"
        return f"{text} over {self.episode_count:,} episodes"


def compute_mean_and_error(returns: Array) -> tuple[float, float]:
    """Return the mean of `returns` and its standard error. One failed episode gives (-inf, NaN)."""
    if not np.isfinite(returns).all():
        return -math.inf, math.nan
    _, exponent = math.frexp(np.abs(returns).max())
    scale = 2.0 ** (exponent - 1)  # so that squaring huge returns does not overflow
    scaled_returns = returns / scale
    scaled_error = math.nan
    if scaled_returns.size > 1:
        scaled_error = scaled_returns.std(ddof=1) / math.sqrt(scaled_returns.size)
    return float(scaled_returns.mean()) * scale, float(scaled_error) * scale


def format_return(return_value: float, standard_error: float = math.nan) -> str:
    """Return `return_value` as text for the user, followed by a positive `standard_error`."""
    if math.isnan(return_value):
        return "unknown"
    if math.isinf(return_value):
        return "-inf (an episode failed)"
    is_grouped = MIN_GROUPED_MAGNITUDE <= abs(return_value) < MAX_GROUPED_MAGNITUDE
    text = f"{return_value:,.0f}" if is_grouped else f"{return_value:.4g}"
    if standard_error > 0:
        rounded_error = float(f"{standard_error:.2g}")
        return f"{text} ± {format_return(rounded_error)}"
    return text
