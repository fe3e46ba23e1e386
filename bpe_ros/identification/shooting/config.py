"""Hyperparameters of the multiple shooting fit."""

import math
from dataclasses import dataclass

from bpe_ros.identification.shooting.segments import DEFAULT_SEGMENT_CONFIG, SegmentConfig


@dataclass(frozen=True)
class ShootingConfig:
    """The hyperparameters of `fit_dynamics`.

    The fitted parameters are in units of the prior's standard deviations.
    """

    horizons_s: tuple[float, ...] = (0.1, 0.25, 0.5)
    """The duration of a segment in each stage. Errors are reported for the final duration."""
    fold_count: int = 4
    """The number of folds of time intervals. One fold is held out until the final refit."""
    max_fitted_duration_s: float = math.inf
    """The total duration of the fitted segments, above which evenly spaced ones are selected."""
    segments: SegmentConfig = DEFAULT_SEGMENT_CONFIG

    max_reweighting_count: int = 6
    """The maximum number of times that one stage rescales the loss to the current errors."""
    min_reweighting_decrease: float = 0.003
    """The relative decrease of the loss below which no further reweighting follows."""
    max_step_count: int = 8
    """The maximum number of Gauss-Newton steps after each reweighting."""
    absolute_tolerance: float = 0.05
    """The absolute term of the loss decrease below which the Gauss-Newton iteration ends."""
    relative_tolerance: float = 1e-3
    """The fraction of the loss that is added to `absolute_tolerance`."""
    step_lengths: tuple[float, ...] = (1.0, 0.5, 0.2, 0.05)
    """The fractions of a step that the line search compares."""
    initial_state_damping: float = 1e-2
    """The Levenberg damping of each segment's initial state."""

    min_position_sigma_rad: float = 1e-4
    """The lower limit of the scale of position errors, since no model is more accurate."""
    min_velocity_sigma_rad_s: float = 2e-3
    """The lower limit of the scale of velocity errors."""
    min_effective_sample_count: float = 3.0
    """The lower limit of the effective sample size of one signal in one segment."""

    finite_difference_step: float = 1e-3
    """The perturbation of a parameter, or of an initial state in rad or rad/s."""
    max_jacobian_batch_size: int = 1_500_000
    """The number of Jacobian elements that are computed at once."""
    max_cached_jacobian_size: int = 25_000_000
    """The maximum number of elements of a Jacobian that is cached for reuse."""
    parameters_per_jacobian_reuse: int = 32
    """The divisor of the parameter count that gives the number of reuses of a cached Jacobian."""

    posterior_sigma_factor: float = 2.0
    """The inflation of the posterior's standard deviations, for unmodeled effects."""
    posterior_sigma_limits: tuple[float, ...] = (1.0, 0.5, 0.3, 0.2, 0.12)
    """The upper limits of the posterior's standard deviations, in the order of testing."""
    posterior_test_sample_count: int = 12
    """The number of posterior samples with which each of `posterior_sigma_limits` is tested."""


DEFAULT_SHOOTING_CONFIG = ShootingConfig()
