"""Hyperparameters of the `Surrogate` optimizer."""

from dataclasses import dataclass, field

from bpe_ros.optimizers.quadratic_model import QuadraticModelConfig
from bpe_ros.optimizers.trust_region import SubproblemConfig


@dataclass(frozen=True)
class SurrogateConfig:
    """Hyperparameters of `Surrogate`. Normalized costs have a minimum of 0 and a median of 1."""

    history_cycle_count: int = 6
    """The approximate number of cycles of probes and steps to which the model is fitted."""
    min_history_size: int = 120
    """The lower limit on the number of retained candidates."""
    max_history_size: int = 2100
    """The upper limit on the number of retained candidates, which bounds time and memory."""
    max_normalized_cost: float = 1e9
    """The value to which larger normalized costs are clipped."""
    failure_cost_factor: float = 2.0
    """The normalized cost of a failed candidate, as a multiple of the maximum finite cost."""

    noise_sample_count: int = 7
    """The number of cost differences between repeated evaluations that are retained."""
    noise_bound_factor: float = 2.0
    """The upper bound on the noise's standard deviation, over the median cost difference."""
    single_sample_noise_bound_factor: float = 10.0
    """The value of `noise_bound_factor` while there is only one cost difference."""
    min_noise_bound: float = 0.01
    """The minimum of the noise bound during model selection, as a normalized cost."""
    max_denoising_z_score: float = 3.0
    """The model changes a measured cost by at most this many standard deviations of the noise."""

    max_central_difference_dimension: int = 4
    """The maximum dimension with mirrored probes. Above it, one probe replaces all opposites."""
    reversed_probe_factor: float = -0.7
    """The factor on a probe whose opposite violates the bounds less."""
    infeasible_probe_factors: tuple[float, ...] = (-0.7, 0.5, -0.35, 0.2, -0.1)
    """The factors that are tried in order on a probe whose margin is negative."""
    probe_step_fraction: float = 0.5
    """The length of the next probes over the longest successful step, per dimension."""
    min_probe_signal_to_noise: float = 30.0
    """The quadratic term at a probe is at least this many standard deviations of the noise."""
    min_probe_scale_factor: float = 0.3
    """The minimum factor on the length of the probes in one cycle."""
    max_probe_scale_factor: float = 2.0
    """The maximum factor on the length of the probes in one cycle."""
    min_probe_length: float = 1e-7
    """The minimum length of a probe, in units of the initial sigma."""
    max_probe_length: float = 3.0
    """The maximum length of a probe, in units of the initial sigma."""
    min_warm_start_probe_length: float = 0.05
    """The minimum of the median probe length after `warm_start`, in units of the initial sigma."""
    min_reshaping_curvature: float = 0.5
    """The minimum curvature for reshaping the trust region, relative to the median curvature."""
    max_reshaping_curvature: float = 100.0
    """The maximum curvature for reshaping the trust region, relative to the median curvature."""

    initial_radius_factor: float = 2.0
    """The initial trust-region radius over the square root of the dimension."""
    min_initial_radius: float = 1.0
    """The minimum radius at the start of a later cycle."""
    radius_factor: float = 2.0
    """The factor by which the radius increases or decreases after a step."""
    min_expansion_gain_ratio: float = 0.5
    """The radius increases if the actual gain exceeds this fraction of the predicted gain."""
    min_step_curvature: float = 0.1
    """The minimum curvature of the convexified model, relative to the median curvature."""
    high_dimension: int = 16
    """Each multiple of this dimension adds a shorter candidate to each step iteration."""
    max_step_candidate_count: int = 3
    """The maximum number of candidates in a step iteration."""
    max_step_count: int = 4
    """The maximum number of step iterations in a cycle."""
    high_dimension_max_step_count: int = 2
    """The value of `max_step_count` for `high_dimension` or more parameters."""

    model: QuadraticModelConfig = field(default_factory=QuadraticModelConfig)
    subproblem: SubproblemConfig = field(default_factory=SubproblemConfig)


DEFAULT_SURROGATE_CONFIG = SurrogateConfig()
