"""The triggers and hyperparameters of the restarts of a `RestartOptimizer`."""

from dataclasses import dataclass
from enum import Enum, auto


class RestartTrigger(Enum):
    """The condition on the incumbent's progress that triggers a restart."""

    ALWAYS = auto()
    SLOW_PROGRESS = auto()
    STAGNATION = auto()


@dataclass(frozen=True)
class RestartRule:
    """One possible restart.

    Attributes:
        incumbent_iteration_count: the number of the incumbent's iterations after which `trigger` is
            evaluated. It must be a multiple of 4, since progress is measured in quarters.
        restart_iteration_count: the number of the restarted optimizer's iterations before the
            comparison.
        sigma_factor: the restarted optimizer's initial sigma divided by the incumbent's initial
            sigma.
        has_block_switch: whether the restarted optimizer searches the next block of the parameters.
    """

    incumbent_iteration_count: int
    restart_iteration_count: int
    sigma_factor: float
    trigger: RestartTrigger
    has_block_switch: bool = False


@dataclass(frozen=True)
class Progress:
    """How much an optimizer has improved the mean return of its candidates.

    Attributes:
        total_gain: the improvement since the first iterations.
        recent_gain: the improvement in the second half of the iterations.
        gap: the maximum return of any episode minus the current mean return.
    """

    total_gain: float
    recent_gain: float
    gap: float


@dataclass(frozen=True)
class RestartConfig:
    """Hyperparameters of `RestartOptimizer`. `Progress` defines the gains and the gap.

    Attributes:
        small_sigma_rules: the restart rules for a problem whose initial sigma may be far too large.
        block_switch_rules: the restart rules for a policy with several blocks of parameters.
        sufficient_gain_ratio: the ratio of the total gain to the gap that rules out a poor local
            optimum.
        fast_gain_fraction: the ratio of the recent gain to the total gain below which progress is
            slow.
        stagnation_gap_fraction: the ratio of the recent gain to a large gap below which progress is
            stagnant.
        stagnation_gain_fraction: the ratio of the recent gain to the total gain below which
            progress is stagnant, at any gap.
        baseline_iteration_count: the number of initial iterations from which the total gain is
            measured.
        comparison_episode_count: the number of episodes for each optimizer in a comparison, if
            returns are stochastic.
        min_z_score: the number of standard errors by which the restarted optimizer must be better.
    """

    small_sigma_rules: tuple[RestartRule, ...] = (
        RestartRule(
            incumbent_iteration_count=24,
            restart_iteration_count=6,
            sigma_factor=0.1,
            trigger=RestartTrigger.ALWAYS,
        ),
    )
    block_switch_rules: tuple[RestartRule, ...] = (
        RestartRule(
            incumbent_iteration_count=32,
            restart_iteration_count=24,
            sigma_factor=1.0,
            trigger=RestartTrigger.SLOW_PROGRESS,
            has_block_switch=True,
        ),
        RestartRule(
            incumbent_iteration_count=96,
            restart_iteration_count=64,
            sigma_factor=0.25,
            trigger=RestartTrigger.STAGNATION,
            has_block_switch=True,
        ),
    )
    sufficient_gain_ratio: float = 2.0
    fast_gain_fraction: float = 0.5
    stagnation_gap_fraction: float = 0.15
    stagnation_gain_fraction: float = 0.02
    baseline_iteration_count: int = 3
    comparison_episode_count: int = 20
    min_z_score: float = 2.0


DEFAULT_RESTART_CONFIG = RestartConfig()


def is_restart_triggered(
    trigger: RestartTrigger, progress: Progress, config: RestartConfig
) -> bool:
    """Return whether the incumbent's `progress` satisfies `trigger`."""
    if trigger is RestartTrigger.ALWAYS:
        return True
    has_large_gap = progress.total_gain < config.sufficient_gain_ratio * progress.gap
    if trigger is RestartTrigger.SLOW_PROGRESS:
        is_slow = progress.recent_gain < config.fast_gain_fraction * progress.total_gain
        return has_large_gap and is_slow
    if has_large_gap and progress.recent_gain < config.stagnation_gap_fraction * progress.gap:
        return True
    return progress.recent_gain < config.stagnation_gain_fraction * progress.total_gain
