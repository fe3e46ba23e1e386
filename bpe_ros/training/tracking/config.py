"""Hyperparameters of iterative learning control."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class DisturbanceConfig:
    """How the torques that disturb a servo are computed from positions.

    Attributes:
        smoothing_sigma_s: the width of the Gaussian filter that precedes differentiation.
        friction_saturation_rad_s: the speed at which Coulomb friction is nearly constant.
        friction_fraction: a typical Coulomb friction, as a fraction of the effort limit.
    """

    smoothing_sigma_s: float = 0.015
    friction_saturation_rad_s: float = 0.02
    friction_fraction: float = 0.03


@dataclass(frozen=True)
class ServoFitConfig:
    """How a servo model is fitted.

    Attributes:
        error_sigma_rad: the standard deviation of the model's position error.
        error_correlation_time_s: the interval at which samples of that error are independent.
        difference_weight: the weight of the differences between episodes, relative to their mean.
            An error that repeats in every episode cancels in them.
        prior_weight: the factor on the prior's residuals.
        compliance_sigma_rad: the prior standard deviation of the error that a disturbance of the
            size of the effort limit causes.
        rest_duration_s: the initial interval whose mean is a joint's position at rest.
        settling_time_s: the zero padding that keeps a response from wrapping around in the FFT.
        max_evaluation_count: the maximum number of solver steps from each initial guess.
        cost_tolerance: the relative decrease in cost at which the solver stops.
    """

    error_sigma_rad: float = 0.001
    error_correlation_time_s: float = 0.1
    difference_weight: float = 3.0
    prior_weight: float = 0.3
    compliance_sigma_rad: float = 0.1
    rest_duration_s: float = 0.1
    settling_time_s: float = 4.0
    max_evaluation_count: int = 25
    cost_tolerance: float = 1e-3


@dataclass(frozen=True)
class CorrectionConfig:
    """How a servo model is inverted.

    Attributes:
        cutoff_hz: the frequency above which no error of a stiff servo is corrected. A soft servo's
            cutoff is lower.
        ramp_duration_s: the time in which a correction is faded in and out.
        max_step_factor: the maximum change of a joint's command, as a multiple of its peak error.
        negligible_fraction: the fraction of the first episode's RMS error below which a correction
            before or after the reference motion is omitted.
    """

    cutoff_hz: float = 14.0
    ramp_duration_s: float = 0.15
    max_step_factor: float = 4.0
    negligible_fraction: float = 0.02


@dataclass(frozen=True)
class ProjectionConfig:
    """How a command is made to satisfy the limits.

    Attributes:
        usable_fraction: the fraction of a limit that a correction may use.
        cutoff_hz: the frequency above which changes to a command are penalized by their curvature.
        collision_window_s: the length of the intervals in which a step is shortened separately.
        backtracking_fractions: the fractions of a step that are tried in order, until the command
            passes the safety monitor's check.
    """

    usable_fraction: float = 0.995
    cutoff_hz: float = 14.0
    collision_window_s: float = 0.2
    backtracking_fractions: tuple[float, ...] = (1.0, 0.95, 0.8, 0.6, 0.4, 0.2, 0.1)


@dataclass(frozen=True)
class IterativeLearningConfig:
    """Hyperparameters of `TrackingTrainer`.

    Attributes:
        max_first_speed_fraction: the fraction of a speed limit above which the first episode runs
            the reference more slowly, by at most the factor `max_first_slowdown`.
        max_fitted_episode_count: the number of episodes that the servo models are fitted to. They
            are the first and the latest ones.
        min_gain_fraction: the relative decrease in error that counts as progress.
        max_stalled_count: the number of consecutive episodes without progress that end the run.
        step_decay: the factor on the step after each episode that was not the best so far.
    """

    max_first_speed_fraction: float = 0.75
    max_first_slowdown: float = 1.4
    max_fitted_episode_count: int = 4
    min_gain_fraction: float = 0.1
    max_stalled_count: int = 2
    step_decay: float = 0.5
    disturbance: DisturbanceConfig = field(default_factory=DisturbanceConfig)
    servo_fit: ServoFitConfig = field(default_factory=ServoFitConfig)
    correction: CorrectionConfig = field(default_factory=CorrectionConfig)
    projection: ProjectionConfig = field(default_factory=ProjectionConfig)
