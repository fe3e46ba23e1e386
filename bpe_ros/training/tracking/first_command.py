"""The command of the first episode, which is sent before anything is known about the servos."""

import numpy as np
from scipy.interpolate import CubicSpline

from bpe_ros.core.arrays import Array
from bpe_ros.tasks.track import TrackTask
from bpe_ros.training.tracking.config import IterativeLearningConfig
from bpe_ros.training.tracking.projection import find_feasible_command


def create_first_command(task: TrackTask, config: IterativeLearningConfig) -> Array:
    """Return the (samples, driven) reference, or a slower copy if it is near a speed limit.

    An uncorrected servo overshoots the speed of its command. The slower copy extends into the rests
    before and after the reference, and shows the servos just as well.
    """
    robot = task.robot
    period = robot.control_period
    reference = task.reference_path
    peak_speed = abs(np.diff(reference, axis=0)).max(axis=0) / period
    is_near_limit = (peak_speed > config.max_first_speed_fraction * robot.driven_limits.speed).any()
    if not is_near_limit:
        return reference
    motion_times = task.time[task.scored_samples]
    duration = motion_times[-1] - motion_times[0]
    rest_duration = config.correction.ramp_duration_s
    slow_duration = min(config.max_first_slowdown * duration, task.time[-1] - 2 * rest_duration)
    start_time = (task.time[-1] - slow_duration) / 2
    phase = np.clip((task.time - start_time) / slow_duration, 0, 1)
    spline = CubicSpline(task.time, reference)
    slow_path = spline(motion_times[0] + duration * phase)
    command = find_feasible_command(robot, reference, slow_path, config.projection)
    return reference if command is None else command
