"""Escapes local optima by restarts, each of which ends in a paired comparison."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.optimizers.restart_rules import (
    DEFAULT_RESTART_CONFIG,
    Progress,
    RestartConfig,
    RestartRule,
    is_restart_triggered,
)

RETURN_SCALE = 2**-12  # a factor on returns, so that their sums cannot overflow

RestartFactory = Callable[[Array, Array, int, int], Optimizer]
"""Creates an optimizer from its mean, sigma, restart index and block switch count."""


@dataclass(frozen=True)
class RestartSpec:
    """The arguments from which an inner optimizer is created.

    Attributes:
        restart_index: the number of the restart, or 0 for the original optimizer.
        block_switch_count: the number of times that the optimized block of parameters has changed.
        sigma_factor: the inner optimizer's initial sigma divided by the original optimizer's.
    """

    restart_index: int = 0
    block_switch_count: int = 0
    sigma_factor: float = 1.0


class RestartOptimizer(Optimizer):
    """Applies restart rules in order. A restarted optimizer replaces the incumbent if it is better.

    Attributes:
        initial_mean, initial_sigma: (n,) the initial mean and standard deviations of the original
            optimizer.
        incumbent: the optimizer that determines `mean`.
        restarted: the most recently created optimizer.
        rule_index: the index of the current or next restart rule.
        remaining_iteration_count: the number of iterations left in the current restart, including
            its comparison, or 0 between restarts.
        mean_returns: the scaled mean return in each of the incumbent's iterations.
        max_return: the scaled maximum return of any incumbent's episode.
    """

    state_keys = {
        **Optimizer.state_keys,
        "origin": "initial_mean",
        "unit": "initial_sigma",
        "recipes": "_serialized_specs",
        "stage": "rule_index",
        "left": "remaining_iteration_count",
        "levels": "mean_returns",
        "best": "max_return",
        "champion": "incumbent",
        "challenger": "restarted",
    }

    def __init__(
        self,
        mean: Array,
        sigma: Array,
        create_inner: RestartFactory,
        rules: Sequence[RestartRule],
        *,
        is_stochastic: bool,
        config: RestartConfig = DEFAULT_RESTART_CONFIG,
    ) -> None:
        """Create the original optimizer.

        Args:
            mean, sigma: (n,) the initial parameters and their standard deviations.
            create_inner: creates the original optimizer and each restarted one.
            rules: the possible restarts, in order.
            is_stochastic: whether a candidate's return varies between episodes.
        """
        super().__init__(mean, sigma)
        self.config = config
        self._create_inner = create_inner
        self._rules = rules
        self._comparison_episode_count = config.comparison_episode_count if is_stochastic else 1
        self.initial_mean = self.mean
        self.initial_sigma = self.sigma
        self.incumbent_spec = RestartSpec()
        self.restarted_spec = RestartSpec()
        self._create_optimizers()
        self.rule_index = 0
        self.remaining_iteration_count = 0
        self.mean_returns = np.empty(0)
        self.max_return = -np.inf
        self._copy_inner_state()

    def restore(self, state: Mapping[str, Any], prefix: str = "") -> None:
        self.initial_mean = state[prefix + "origin"]
        self._serialized_specs = state[prefix + "recipes"]
        self._create_optimizers()
        super().restore(state, prefix)

    def get_ensemble(self) -> Array:
        return self.incumbent.get_ensemble()

    def record_observations(self, observations: Array) -> None:
        self._active_optimizer.record_observations(observations)
        self._pending_candidates = None

    @property
    def _serialized_specs(self) -> Array:
        """(2, 3) `incumbent_spec` and `restarted_spec`, in the checkpoint's format."""
        specs = (self.incumbent_spec, self.restarted_spec)
        rows = [[spec.restart_index, spec.block_switch_count, spec.sigma_factor] for spec in specs]
        return np.array(rows, dtype=float)

    @_serialized_specs.setter
    def _serialized_specs(self, rows: Array) -> None:
        self.incumbent_spec = _deserialize_spec(rows[0])
        self.restarted_spec = _deserialize_spec(rows[1])

    @property
    def _is_comparing(self) -> bool:
        return self.remaining_iteration_count == 1

    @property
    def _active_optimizer(self) -> Optimizer:
        return self.restarted if self.remaining_iteration_count > 1 else self.incumbent

    def _create_optimizers(self) -> None:
        self.incumbent = self._create_optimizer(self.incumbent_spec)
        if self.restarted_spec == self.incumbent_spec:
            self.restarted = self.incumbent
        else:
            self.restarted = self._create_optimizer(self.restarted_spec)

    def _create_optimizer(self, spec: RestartSpec) -> Optimizer:
        sigma = spec.sigma_factor * self.initial_sigma
        return self._create_inner(
            self.initial_mean, sigma, spec.restart_index, spec.block_switch_count
        )

    def _propose_candidates(self, rng: np.random.Generator) -> Array:
        if self._is_comparing:
            return np.array([self.incumbent.mean, self.restarted.mean])
        return self._active_optimizer.ask()

    def _update_state(self, candidates: Array, returns: Array) -> None:
        if self._is_comparing:
            self._finish_restart(RETURN_SCALE * returns)
        else:
            self._active_optimizer.tell(returns)
            self.metrics = self._active_optimizer.metrics
        if self.remaining_iteration_count > 0:
            self.remaining_iteration_count -= 1
        elif self.rule_index < len(self._rules) and np.isfinite(returns).any():
            self._record_returns(RETURN_SCALE * returns[np.isfinite(returns)])
            self._apply_rule(self._rules[self.rule_index])
        self._copy_inner_state()

    def _record_returns(self, finite_returns: Array) -> None:
        self.max_return = max(self.max_return, float(finite_returns.max()))
        mean_return = (finite_returns / finite_returns.size).sum()
        self.mean_returns = np.append(self.mean_returns, mean_return)

    def _apply_rule(self, rule: RestartRule) -> None:
        """Start the restart of `rule` or skip it, if the incumbent has had enough iterations."""
        if len(self.mean_returns) < rule.incumbent_iteration_count:
            return
        if not is_restart_triggered(rule.trigger, self._compute_progress(), self.config):
            self.rule_index += 1
            return
        block_switch_count = self.incumbent_spec.block_switch_count
        if rule.has_block_switch:
            block_switch_count += 1
        self.restarted_spec = RestartSpec(
            restart_index=self.restarted_spec.restart_index + 1,
            block_switch_count=block_switch_count,
            sigma_factor=self.incumbent_spec.sigma_factor * rule.sigma_factor,
        )
        self.restarted = self._create_optimizer(self.restarted_spec)
        self.remaining_iteration_count = rule.restart_iteration_count + 1  # with the comparison

    def _compute_progress(self) -> Progress:
        # The mean return in each quarter of the incumbent's iterations.
        quarter_means = self.mean_returns.reshape(4, -1).mean(axis=1)
        initial_return = self.mean_returns[: self.config.baseline_iteration_count].mean()
        midpoint_return = quarter_means[1]
        current_return = quarter_means[3]
        return Progress(
            total_gain=current_return - initial_return,
            recent_gain=current_return - midpoint_return,
            gap=self.max_return - current_return,
        )

    def _finish_restart(self, returns: Array) -> None:
        if self._is_restarted_better(incumbent_returns=returns[0], restarted_returns=returns[1]):
            self.incumbent = self.restarted
            self.incumbent_spec = self.restarted_spec
            self.mean_returns = np.empty(0)
        self.rule_index += 1

    def _is_restarted_better(self, incumbent_returns: Array, restarted_returns: Array) -> bool:
        """Compare the failure counts if any episode failed, and otherwise the paired returns."""
        incumbent_failure_count = np.count_nonzero(~np.isfinite(incumbent_returns))
        restarted_failure_count = np.count_nonzero(~np.isfinite(restarted_returns))
        if incumbent_failure_count or restarted_failure_count:
            return bool(restarted_failure_count < incumbent_failure_count)
        differences = restarted_returns - incumbent_returns
        threshold = self.config.min_z_score * _compute_standard_error(differences)
        if self._rules[self.rule_index].has_block_switch:
            # Another block converges more slowly, so it must also close a fraction of the gap.
            gap = self._compute_progress().gap
            threshold = max(threshold, self.config.stagnation_gap_fraction * gap)
        return bool(differences.mean() > threshold)

    def _copy_inner_state(self) -> None:
        self.mean = self.incumbent.mean
        self.sigma = self._active_optimizer.sigma
        if self._is_comparing:
            self.repeats = self._comparison_episode_count
        else:
            self.repeats = self._active_optimizer.repeats


def _deserialize_spec(row: Array) -> RestartSpec:
    restart_index, block_switch_count, sigma_factor = row
    return RestartSpec(
        restart_index=int(restart_index),
        block_switch_count=int(block_switch_count),
        sigma_factor=float(sigma_factor),
    )


def _compute_standard_error(samples: Array) -> float:
    """Return the standard error of the mean of `samples`, which are scaled to avoid overflow."""
    scale = abs(samples).max()
    if scale == 0:
        return 0.0
    return scale * (samples / scale).std() / np.sqrt(max(samples.size - 1, 1))
