"""The tolerances and margins with which a trajectory file becomes a reference motion.

A value in rad is multiplied by each joint's `unit_scale`.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SmoothingConfig:
    """How noise is detected and removed.

    Attributes:
        min_point_count, max_interval_s: a file with fewer points, or with a longer median interval,
            is interpolated exactly.
        difference_order: the order of the divided differences from which noise is estimated.
        min_noise_rad: the standard deviation below which noise is not removed.
        max_rounding_rad: the standard deviation up to which noise is attributed to rounding. The
            first and last points are then kept exactly.
        max_noise_rad: the standard deviation above which a file is refused.
        max_untimed_noise_rad: in a file without times, the standard deviation above which the
            scatter of the points is taken for an intended pattern.
        min_knot_interval_s: the minimum interval between the knots of the smoothing spline.
        min_log_penalty, max_log_penalty: the range of the base-10 logarithm of the jerk penalty's
            weight.
        penalty_count: the number of penalty weights that are compared.
        fixed_point_weight: the weight of a point that must be kept, relative to other points.
        max_rest_speed_fraction: the speed below which the end of a noisy path is at rest, as a
            fraction of the peak speed.
        idle_noise_factor: the displacement that counts as motion in a recording, as a multiple of
            the noise's standard deviation.
        min_motion_rad: the minimum displacement that counts as motion in a recording.
        max_idle_s, idle_margin_s: the idle time at an end of a recording above which it is
            shortened, and the time to which it is shortened.
    """

    min_point_count: int = 20
    max_interval_s: float = 0.075
    difference_order: int = 6
    min_noise_rad: float = 1e-8
    max_rounding_rad: float = 1e-4
    max_noise_rad: float = 0.05
    max_untimed_noise_rad: float = 0.003
    min_knot_interval_s: float = 0.01
    min_log_penalty: float = -4.0
    max_log_penalty: float = 11.0
    penalty_count: int = 31
    fixed_point_weight: float = 1e6
    max_rest_speed_fraction: float = 0.15
    idle_noise_factor: float = 6.0
    min_motion_rad: float = 0.001
    max_idle_s: float = 2.0
    idle_margin_s: float = 0.5


@dataclass(frozen=True)
class CornerConfig:
    """Which points of a file without velocities are corners, at which the robot stops.

    Attributes:
        max_waypoint_count: the number of points up to which they are joined by straight lines.
        waypoint_turn_rad: the median change of direction above which any number of points are.
        min_turn_rad: the change of direction below which a point is never a corner.
        isolation_factor: how many times the change of velocity at a corner exceeds that nearby.
        noise_factor: the minimum deviation of a corner from a straight line, as a multiple of the
            noise's standard deviation.
        gap_factor: the multiple of the median interval above which an interval is a straight line.
    """

    max_waypoint_count: int = 8
    waypoint_turn_rad: float = 0.7
    min_turn_rad: float = 0.02
    isolation_factor: float = 5.0
    noise_factor: float = 15.0
    gap_factor: float = 8.0


@dataclass(frozen=True)
class InterpolationConfig:
    """How points are joined.

    Attributes:
        min_sampled_count, max_sampled_interval_s: a file with at least that many points, at a
            median interval of at most that, samples a motion. Its derivatives are used only if they
            agree with its positions.
        max_velocity_error_fraction: the maximum median disagreement of velocities and positions, as
            a fraction of the median speed.
        max_velocity_error_rad_s2: the same in a file that can be smoothed, divided by its interval.
        rest_speed_fraction: the speed at which a spline's end counts as at rest, as a fraction of
            the mean speed in the adjacent interval.
    """

    min_sampled_count: int = 10
    max_sampled_interval_s: float = 0.25
    max_velocity_error_fraction: float = 0.25
    max_velocity_error_rad_s2: float = 0.5
    rest_speed_fraction: float = 0.5
    smoothing: SmoothingConfig = field(default_factory=SmoothingConfig)
    corners: CornerConfig = field(default_factory=CornerConfig)


@dataclass(frozen=True)
class TimingConfig:
    """How a file's own timing is made feasible.

    Attributes:
        ramp_limit_fraction: the fraction of the acceleration and jerk limits that a ramp uses.
        punctual_ramp_factor: how many times steeper a ramp may be, to reach a waypoint on time.
        min_ramp_s: the minimum duration of a ramp to the peak speed.
        negligible_ramp_s: the duration below which a ramp is omitted, as its end is nearly at rest.
        min_reported_s: the minimum change of the duration that is reported.
        min_deviation_rad, max_deviation_rad: the range of the distance by which a motion may be
            moved to satisfy the limits. Interpolating a time-optimal plan exceeds them slightly.
        deviation_fraction: that distance, as a fraction of the peak acceleration times the square
            of the interval between the file's points.
        deviation_noise_factor: the addition to that distance, as a multiple of a recording's noise.
        min_reported_deviation_rad: the minimum distance that is reported.
    """

    ramp_limit_fraction: float = 0.5
    punctual_ramp_factor: float = 1.9
    min_ramp_s: float = 0.2
    negligible_ramp_s: float = 0.02
    min_reported_s: float = 0.005
    min_deviation_rad: float = 2e-4
    max_deviation_rad: float = 0.005
    deviation_fraction: float = 0.1
    deviation_noise_factor: float = 3.0
    min_reported_deviation_rad: float = 1e-5


@dataclass(frozen=True)
class InteriorPointConfig:
    """How the minimum-time problem is solved.

    Attributes:
        relative_tolerance: the estimated relative excess of the cost at which the solver stops.
        barrier_reduction: the factor on the barrier's weight after a full step.
        boundary_fraction: the fraction of the distance to a constraint that a step may cover.
        max_iteration_count: the number of steps after which the last iterate is the result.
    """

    relative_tolerance: float = 5e-4
    barrier_reduction: float = 0.2
    boundary_fraction: float = 0.95
    max_iteration_count: int = 200


@dataclass(frozen=True)
class RetimingConfig:
    """How `duration: fastest` is computed.

    Attributes:
        kinematic_fraction: the usable fraction of the speed, acceleration and jerk limits.
        look_ahead_s: the time for which a joint could keep accelerating without exceeding its speed
            limit. A servo overshoots a speed at which its command abruptly stops accelerating.
        max_look_ahead_cost: the relative increase in duration above which that time is shortened.
        checked_effort_fraction: the usable fraction of an effort limit, under the dynamics with
            which the safety monitor checks a trajectory.
        fitted_effort_fraction: the same under fitted dynamics. The rest is for feedback.
        unfitted_effort_fraction: without fitted dynamics, the usable fraction of the effort that
            remains after gravity. The rest is for an unknown payload and friction.
        unfitted_armature_s2: without fitted dynamics, the assumed armature in kg m², per N m of the
            effort limit.
        initial_interval_count, max_initial_spacing_rad: the minimum number and the maximum length
            of the grid intervals of the first solution.
        intervals_per_period: the resolution of the final solution.
        max_interval_count: the maximum number of grid intervals.
        stop_turn_rad: the change of direction at a grid point above which the robot stops there.
        max_deviation_rad: the distance by which the sampled motion may be moved, to remove the
            grid's errors in speed, acceleration and jerk.
        slowdown_factors: the factors on the duration that are tried in order, until the sampled
            motion satisfies every limit.
    """

    kinematic_fraction: float = 0.998
    look_ahead_s: float = 0.1
    max_look_ahead_cost: float = 0.022
    checked_effort_fraction: float = 0.99
    fitted_effort_fraction: float = 0.98
    unfitted_effort_fraction: float = 0.5
    unfitted_armature_s2: float = 0.005
    initial_interval_count: int = 100
    max_initial_spacing_rad: float = 0.05
    intervals_per_period: int = 3
    max_interval_count: int = 20_000
    stop_turn_rad: float = 1.0
    max_deviation_rad: float = 2e-4
    slowdown_factors: tuple[float, ...] = (1.0, 1.005, 1.01, 1.02, 1.04, 1.08, 1.15, 1.3, 1.6, 2.0)
    solver: InteriorPointConfig = field(default_factory=InteriorPointConfig)


@dataclass(frozen=True)
class InverseKinematicsConfig:
    """How a tool's path is converted to joint positions.

    Attributes:
        position_tolerance_m, orientation_tolerance_rad: the maximum errors of a reachable pose.
        length_scale_m: the displacement of the tool that counts as one radian.
        orientation_weight_m: the position error that is traded for one radian of orientation error,
            before the position alone is corrected.
        damping_m: the damping of a least-squares step, which bounds it near a singularity.
        error_damping_m: the additional damping at an orientation error of one radian.
        max_step_rad: the maximum change of a joint in one step.
        limit_margin_rad: the distance to a position limit within which a joint is used less.
        continuation_step_rad: the distance between the poses that are solved in sequence.
        sample_step_rad: the distance between the poses through which the joints' spline passes.
        max_jump_rad: the maximum change of a joint between two poses that are solved in sequence.
        posture_gain_per_rad: the rate at which a redundant robot returns to its initial joint
            positions, per distance along the path. Without it, they drift in every cycle of a path.
        relaxed_damping_m, relaxed_iteration_count: `error_damping_m` and the number of the steps
            that correct an orientation which cannot be held exactly.
        max_iteration_count: the maximum number of steps to one pose.
        continuation_iteration_count: the same for a pose that is solved from the previous one.
        seed_count: the number of random configurations that are tried for the first pose, if the
            solution from home fails.
    """

    position_tolerance_m: float = 2e-6
    orientation_tolerance_rad: float = 1e-3
    length_scale_m: float = 0.5
    orientation_weight_m: float = 0.01
    damping_m: float = 1e-4
    error_damping_m: float = 0.0
    max_step_rad: float = 0.3
    limit_margin_rad: float = 0.2
    continuation_step_rad: float = 0.05
    sample_step_rad: float = 0.005
    max_jump_rad: float = 0.2
    posture_gain_per_rad: float = 0.5
    relaxed_damping_m: float = 0.02
    relaxed_iteration_count: int = 3
    max_iteration_count: int = 60
    continuation_iteration_count: int = 12
    seed_count: int = 48


@dataclass(frozen=True)
class ReferenceConfig:
    """All parameters of `load_reference`.

    Attributes:
        max_step_count: the maximum number of control periods in a reference.
        stationary_tolerance_rad: the range within which a joint that is not driven counts as still.
    """

    max_step_count: int = 20_000
    stationary_tolerance_rad: float = 0.005
    interpolation: InterpolationConfig = field(default_factory=InterpolationConfig)
    timing: TimingConfig = field(default_factory=TimingConfig)
    retiming: RetimingConfig = field(default_factory=RetimingConfig)
    inverse_kinematics: InverseKinematicsConfig = field(default_factory=InverseKinematicsConfig)


DEFAULT_REFERENCE_CONFIG = ReferenceConfig()
