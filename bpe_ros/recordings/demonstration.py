"""Reads a demonstration: a recorded motion from which the initial policy is fitted."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.recordings.reader import DEFAULT_STATE_TOPIC, read_series
from bpe_ros.recordings.series import JointSeries
from bpe_ros.recordings.unwrapping import unwrap_angles
from bpe_ros.robot.limits import JointLimits

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DemonstrationConfig:
    """How a demonstration is validated, and how the idle time at its ends is detected.

    Attributes:
        start_tolerance_rad: the maximum distance between the initial position and home.
        onset_fraction: the displacement that counts as motion, as a fraction of the maximum
            displacement.
        onset_noise_factor: the minimum displacement that counts as motion, as a multiple of the
            noise's standard deviation.
        min_noise_row_count: the minimum number of rows for a noise estimate. With fewer rows, the
            noise is assumed to be 0.
        min_idle_fraction: the shortest idle time that is trimmed, as a fraction of the duration.
    """

    start_tolerance_rad: float = 0.2
    onset_fraction: float = 0.002
    onset_noise_factor: float = 6.0
    min_noise_row_count: int = 31
    min_idle_fraction: float = 0.05


DEFAULT_DEMONSTRATION_CONFIG = DemonstrationConfig()


@dataclass(frozen=True, eq=False)
class Demonstration:
    """A recorded path, without the idle time at its ends.

    Attributes:
        phase: (rows,) the times, scaled to run from 0 to 1.
        position: (rows, joints) the joint positions in rad or m, starting near home.
    """

    phase: Array
    position: Array


def read_demonstration(
    path: Path,
    limits: JointLimits,
    home: Array,
    state_topic: str = DEFAULT_STATE_TOPIC,
    config: DemonstrationConfig = DEFAULT_DEMONSTRATION_CONFIG,
) -> Demonstration:
    """Read the joints of `limits` from a table or a bag, and log the applied repairs.

    Raises:
        BpeError: if the recording is unreadable, exceeds `limits`, or starts far from the (joints,)
            `home`.
    """
    try:
        series = read_series(path, limits.names, state_topic)
        series = unwrap_angles(series, limits, reference_position=home)
        _validate_range(series, limits)
        _validate_start(series.position[0], limits, home, config)
    except BpeError as error:
        raise BpeError(f"the demonstration {path}: {error}") from None
    for repair in series.repairs:
        logger.info("%s: %s", path.name, repair)

    time = series.time - series.time[0]
    position = series.position
    scaled_position = position / limits.unit_scale
    start_time = _estimate_onset_time(time, scaled_position, config)
    end_time = time[-1] - _estimate_onset_time(time[-1] - time[::-1], scaled_position[::-1], config)
    is_moving = (time >= start_time - 1e-9) & (time <= end_time + 1e-9)
    if is_moving.sum() > 1:
        time = time[is_moving]
        position = position[is_moving]
    return Demonstration(phase=(time - time[0]) / (time[-1] - time[0]), position=position)


def _estimate_onset_time(time: Array, position: Array, config: DemonstrationConfig) -> float:
    """Return the time at which the motion starts, or 0 if the initial idle time is negligible."""
    noise_sigma = 0.0
    if len(time) >= config.min_noise_row_count:
        # For white noise, the median absolute third difference is about 3 standard deviations.
        noise_sigma = np.median(abs(np.diff(position, 3, axis=0))) / 3
    displacement = abs(position - position[0]).max(axis=1)
    threshold = max(
        config.onset_fraction * displacement.max(), config.onset_noise_factor * noise_sigma
    )
    if displacement.max() <= 4 * threshold:
        return 0.0

    # At a constant acceleration, 4 times the displacement is reached in twice the time.
    threshold_time = time[np.argmax(displacement > threshold) - 1]
    quadruple_threshold_time = time[np.argmax(displacement > 4 * threshold) - 1]
    onset_time = 2 * threshold_time - quadruple_threshold_time
    if onset_time > config.min_idle_fraction * time[-1]:
        return float(onset_time)
    return 0.0


def _validate_range(series: JointSeries, limits: JointLimits) -> None:
    violations = np.argwhere(limits.is_out_of_range(series.position))
    if len(violations):
        row_index, joint_index = violations[0]
        raise BpeError(
            f"{limits.names[joint_index]} is at {series.position[row_index, joint_index]:g} "
            f"{series.format_location(row_index)}, beyond its limits; "
            "if that is in degrees, end each joint's heading with (deg)"
        )


def _validate_start(
    initial_position: Array, limits: JointLimits, home: Array, config: DemonstrationConfig
) -> None:
    distance = abs(initial_position - home)
    joint_index = distance.argmax()
    if distance[joint_index] > config.start_tolerance_rad:
        raise BpeError(
            f"{limits.names[joint_index]} starts at {initial_position[joint_index]:g}, "
            f"but every episode starts at {home[joint_index]:g}"
        )
