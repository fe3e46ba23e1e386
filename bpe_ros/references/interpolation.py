"""Joins the points of a file to a continuous curve."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline, PPoly

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.references import corners, smoothing
from bpe_ros.references.config import InterpolationConfig
from bpe_ros.references.curve import Curve, concatenate_splines
from bpe_ros.references.points import Points

MIN_CHORD_RAD = 1e-9  # a point that is closer to the previous one repeats it
MIN_MOTION_RAD = 1e-5


def fit_curve(points: Points, unit_scale: Array, config: InterpolationConfig) -> Curve:
    """Return the curve through `points`, or through their smoothed positions if they are noisy.

    With velocities, the curve is that of `joint_trajectory_controller`: cubic, or quintic with
    accelerations. Otherwise straight lines join sparse waypoints, and a spline joins samples.

    Args:
        unit_scale: (coordinates,) the displacement that counts as one radian.
    """
    position = points.position / unit_scale
    if np.ptp(position, axis=0).max() <= MIN_MOTION_RAD:
        raise BpeError("the trajectory does not move: all its points are the same")
    if points.time is None:
        curve = _fit_untimed_points(position, config)
    else:
        curve = _fit_timed_points(points, unit_scale, config)
    spline = PPoly(curve.spline.c * unit_scale, curve.spline.x)
    notes = [*points.notes, *curve.notes]
    if curve.noise > config.smoothing.max_rounding_rad:
        notes.append(
            f"Smoothed the path, whose noise is about {curve.noise * unit_scale.max():.1g}."
        )
    return replace(curve, spline=spline, notes=tuple(notes))


def _fit_untimed_points(position: Array, config: InterpolationConfig) -> Curve:
    """Return the curve whose parameter is the length of the path, as if moving at 1 rad/s."""
    chords = np.linalg.norm(np.diff(position, axis=0), axis=1)
    parameters = np.append(0, np.cumsum(chords))
    is_distinct = np.append(True, chords > MIN_CHORD_RAD)
    time = parameters[is_distinct]
    position = position[is_distinct]
    noise = smoothing.estimate_noise(time, position, config.smoothing)
    if noise > config.smoothing.max_untimed_noise_rad:
        config = replace(config, smoothing=replace(config.smoothing, max_interval_s=0.0))
    curve = _fit_positions(time, position, config)
    return replace(curve, has_time=False, point_parameters=parameters)


def _fit_timed_points(points: Points, unit_scale: Array, config: InterpolationConfig) -> Curve:
    """Return a curve whose coordinates are divided by `unit_scale`."""
    time = np.asarray(points.time)
    position = points.position / unit_scale
    notes = []
    if points.velocity is not None:
        velocity = points.velocity / unit_scale
        if _is_derivative(time, position, velocity, config):
            spline = CubicHermiteSpline(time, position, velocity)
            if points.acceleration is not None:
                acceleration = points.acceleration / unit_scale
                if acceleration.any() or not _is_sampled_motion(time, config):
                    spline = _create_quintic_spline(time, position, velocity, acceleration)
                else:
                    notes.append("The accelerations are all zero, and are not used.")
            return Curve(
                spline=spline,
                stops=time[[0, -1]],
                point_parameters=time,
                has_time=True,
                notes=tuple(notes),
            )
        notes.append("The velocities disagree with the positions, and are not used.")
    elif points.acceleration is not None:
        notes.append("The accelerations are not used, as there are no velocities.")

    noise = smoothing.estimate_noise(time, position, config.smoothing)
    if points.is_recording or noise > config.smoothing.max_rounding_rad:
        is_moving = smoothing.find_motion(time, position, noise, config.smoothing)
        if not is_moving.all():
            time = time[is_moving]
            position = position[is_moving]
            notes.append(
                f"Skipped the idle time before {time[0]:.2f} s and after {time[-1]:.2f} s."
            )
    curve = _fit_positions(time, position, config, points.is_recording)
    return replace(curve, notes=tuple(notes))


def _is_sampled_motion(time: Array, config: InterpolationConfig) -> bool:
    interval = float(np.median(np.diff(time)))
    return len(time) >= config.min_sampled_count and interval <= config.max_sampled_interval_s


def _is_derivative(
    time: Array, position: Array, velocity: Array, config: InterpolationConfig
) -> bool:
    """Return False for the velocities of a noisy recording, and for zeros as placeholders."""
    if not _is_sampled_motion(time, config):
        return True
    intervals = np.diff(time)
    mean_velocity = np.diff(position, axis=0) / intervals[:, None]
    mean_speed = abs(mean_velocity).max(axis=1)
    errors = abs(mean_velocity - (velocity[1:] + velocity[:-1]) / 2).max(axis=1)
    is_moving = mean_speed > 0
    max_error = config.max_velocity_error_fraction * np.median(mean_speed[is_moving])
    if smoothing.is_densely_sampled(time, config.smoothing):
        max_error = min(max_error, config.max_velocity_error_rad_s2 * np.median(intervals))
    return bool(np.median(errors[is_moving]) <= max_error)


def _create_quintic_spline(
    time: Array, position: Array, velocity: Array, acceleration: Array
) -> PPoly:
    """Return the quintic polynomials that match all three (points, coordinates) arrays."""
    interval = np.diff(time)[:, None]
    # The remainders of the second-order Taylor expansion, in units of acceleration.
    mean_velocity = np.diff(position, axis=0) / interval
    position_term = (mean_velocity - velocity[:-1]) / interval - acceleration[:-1] / 2
    velocity_term = np.diff(velocity, axis=0) / interval - acceleration[:-1]
    acceleration_term = np.diff(acceleration, axis=0)
    coefficients = [
        (6 * position_term - 3 * velocity_term + acceleration_term / 2) / interval**3,
        (-15 * position_term + 7 * velocity_term - acceleration_term) / interval**2,
        (10 * position_term - 4 * velocity_term + acceleration_term / 2) / interval,
        acceleration[:-1] / 2,
        velocity[:-1],
        position[:-1],
    ]
    return PPoly(np.array(coefficients), time)


def _fit_positions(
    time: Array, position: Array, config: InterpolationConfig, is_recording: bool = False
) -> Curve:
    """Return straight lines between waypoints, or else a spline between each pair of corners."""
    noise = smoothing.estimate_noise(time, position, config.smoothing)
    if noise > config.smoothing.max_noise_rad:
        raise BpeError(
            f"the trajectory's points scatter by {noise:.2g} rad, which is too much to smooth; "
            "check its units and times"
        )
    is_noisy = noise > config.smoothing.max_rounding_rad
    is_dense = smoothing.is_densely_sampled(time, config.smoothing)
    is_polyline = not (is_dense or is_recording) and corners.is_waypoint_list(
        position, config.corners
    )
    if is_recording:  # a motion that has happened has no corners
        is_stop = np.zeros(len(time), bool)
    elif is_polyline:
        is_stop = corners.find_velocity_changes(time, position)
    else:
        is_stop = corners.find_corners(time, position, noise, is_dense, config.corners)
        if not is_noisy:
            is_stop |= corners.find_gap_ends(time, config.corners)
    is_stop[[0, -1]] = True
    stop_indices = np.flatnonzero(is_stop)

    splines = []
    for first, last in itertools.pairwise(stop_indices):
        piece_time = time[first : last + 1]
        piece_position = position[first : last + 1]
        if noise and len(piece_time) >= config.smoothing.min_point_count:
            is_end_fixed = np.array([first > 0, last < len(time) - 1]) | (not is_noisy)
            piece_time, piece_position = smoothing.smooth_points(
                piece_time, piece_position, is_end_fixed, config.smoothing
            )
        splines.append(_create_cubic_spline(piece_time, piece_position, config))
    return Curve(
        spline=concatenate_splines(splines),
        stops=time[stop_indices],
        point_parameters=time,
        has_time=True,
        is_polyline=is_polyline,
        noise=noise,
    )


def _create_cubic_spline(time: Array, position: Array, config: InterpolationConfig) -> PPoly:
    """Return the interpolating spline, with zero velocity at each end that is nearly at rest."""
    spline = CubicSpline(time, position)
    mean_speeds = np.linalg.norm(np.diff(position, axis=0), axis=1) / np.diff(time)
    end_velocities = spline(time[[0, -1]], 1)
    max_rest_speeds = config.rest_speed_fraction * mean_speeds[[0, -1]]
    is_at_rest = np.linalg.norm(end_velocities, axis=1) <= max_rest_speeds
    end_velocities[is_at_rest] = 0
    return CubicSpline(time, position, bc_type=[(1, velocity) for velocity in end_velocities])
