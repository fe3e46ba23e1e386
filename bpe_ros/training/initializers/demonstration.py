"""Fits the initial motion to the demonstration that the setting `init_from` names."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Solution
from bpe_ros.policies.base import TrajectoryPolicy
from bpe_ros.policies.dmp import compute_smoothstep
from bpe_ros.recordings.demonstration import read_demonstration
from bpe_ros.recordings.jerk_smoothing import smooth_jerk
from bpe_ros.recordings.reader import is_recording
from bpe_ros.robot.limits import JointLimits
from bpe_ros.settings import Settings
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.initializers.base import Initializer, InitializerContext, InitialSolution
from bpe_ros.training.validation import check_motion

if TYPE_CHECKING:
    from bpe_ros.recordings.smoothing import SmoothPath

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DemonstrationConfig:
    """Tolerances of `DemonstrationInitializer`. Each is multiplied by a joint's `unit_scale`.

    Attributes:
        smooth_resolutions_rad: the smoothing tolerances that are tried in order, for `space:
            smooth`.
        full_resolutions_rad: the smoothing tolerances that are tried in order, for `space: full`.
        jerk_weights: the weights of `smooth_jerk` that are then tried in order, if the robot
            has a jerk limit.
        max_error_rad: the maximum RMS error of the fitted motion, in addition to the recording's
            noise.
        max_noise_rad: the maximum RMS residual of smoothing that is attributed to noise.
        min_reported_shift_rad: the minimum shift of the final position to the goal that is logged.
    """

    smooth_resolutions_rad: tuple[float, ...] = (8e-4, 3e-3, 1e-2, 2e-2, 3e-2)
    full_resolutions_rad: tuple[float, ...] = (2e-5,)
    jerk_weights: tuple[float, ...] = (1e-7, 1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3)
    max_error_rad: float = 0.01
    max_noise_rad: float = 0.05
    min_reported_shift_rad: float = 0.005


@dataclass(frozen=True, eq=False)
class _MotionFit:
    """A policy's fit to a demonstration. Errors and shifts are divided by `unit_scale`.

    Attributes:
        parameters: (n,) the policy parameters.
        noise: (driven,) the RMS residual of smoothing the recording.
        fit_error: (driven,) the RMS error of the motion from the smoothed, shifted recording.
        end_shift: (driven,) the distance by which the final position was shifted to the goal.
    """

    parameters: Array
    noise: Array
    fit_error: Array
    end_shift: Array


@dataclass(frozen=True)
class DemonstrationInitializer(Initializer):
    """Fits a motion from `home` to the goal, or to the recording's end if there is no goal.

    A recording with corners is smoothed further if the motion then satisfies the robot's limits.
    """

    config: DemonstrationConfig = DemonstrationConfig()

    def is_applicable(self, context: InitializerContext, current: InitialSolution) -> bool:
        recording_path = context.settings.init_from
        if recording_path is None or current.is_warm_start or context.settings.tune:
            return False
        return is_recording(recording_path)

    def find_initial_solution(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        recording_path = context.settings.init_from
        assert recording_path is not None
        policy = current.solution.policy
        if not isinstance(policy, TrajectoryPolicy):
            raise BpeError(f"{recording_path} is not a run, and a demonstration needs a dmp policy")
        task = context.problem.robot_task
        motion_fit = self._fit_recording(task, policy, recording_path, context.settings)
        self._report_fit(motion_fit, task.robot.driven_limits, recording_path)
        solution = Solution(policy, members=motion_fit.parameters[None])
        return InitialSolution.from_warm_start(solution, context.config)

    def create_placeholder(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        return replace(current, is_warm_start=True)

    def _fit_recording(
        self, task: RobotTask, policy: TrajectoryPolicy, recording_path: Path, settings: Settings
    ) -> _MotionFit:
        from bpe_ros.recordings.smoothing import fit_smooth_path

        robot = task.robot
        limits = robot.driven_limits
        home = robot.home[: robot.driven_count]
        demonstration = read_demonstration(
            recording_path, limits, home, settings.joint_states_topic
        )
        scaled_position = demonstration.position / limits.unit_scale
        has_fixed_goal = _find_fixed_goals(task, has_goal_setting=settings.goal is not None)
        resolutions = self.config.smooth_resolutions_rad
        if settings.space == "full":
            resolutions = self.config.full_resolutions_rad
        motion_fits = []
        smooth_paths = []
        for resolution in resolutions:
            smooth_path = fit_smooth_path(demonstration.phase, scaled_position, resolution)
            motion_fit = _fit_policy(task, policy, smooth_path, has_fixed_goal)
            solution = Solution(policy, members=motion_fit.parameters[None])
            if check_motion(robot, solution) is None:
                return motion_fit
            motion_fits.append(motion_fit)
            smooth_paths.append(smooth_path)
        if np.isfinite(limits.jerk).any():
            for jerk_weight in self.config.jerk_weights:
                motion_fit = _fit_policy(task, policy, smooth_paths[0], has_fixed_goal, jerk_weight)
                if not self._is_accurate(motion_fit):
                    break
                if check_motion(robot, Solution(policy, motion_fit.parameters[None])) is None:
                    return motion_fit
        return motion_fits[0]  # the most accurate fit, which the optimizer may make feasible

    def _is_accurate(self, motion_fit: _MotionFit) -> bool:
        return not (motion_fit.fit_error > self.config.max_error_rad + motion_fit.noise).any()

    def _report_fit(
        self, motion_fit: _MotionFit, limits: JointLimits, recording_path: Path
    ) -> None:
        """Log the error, or raise `BpeError` if the motion does not follow the recording."""
        config = self.config
        error = np.hypot(motion_fit.fit_error, motion_fit.noise)
        joint_index = error.argmax()
        max_error = error[joint_index] * limits.unit_scale[joint_index]
        summary = f"{max_error:.2g} RMS at most, in {limits.names[joint_index]}"
        if not self._is_accurate(motion_fit) or motion_fit.noise.max() > config.max_noise_rad:
            raise BpeError(
                f"a dmp cannot follow the demonstration {recording_path}: the error is {summary}. "
                "Split it into shorter motions"
            )
        logger.info("The first motion follows the demonstration with an error of %s.", summary)
        joint_index = motion_fit.end_shift.argmax()
        if motion_fit.end_shift[joint_index] > config.min_reported_shift_rad:
            distance = motion_fit.end_shift[joint_index] * limits.unit_scale[joint_index]
            logger.info(
                "The final position was shifted to the goal, by %.2g in %s.",
                distance,
                limits.names[joint_index],
            )


def _find_fixed_goals(task: RobotTask, has_goal_setting: bool) -> Mask:
    """Return whether each driven joint has a goal. The default goal, `home`, counts as no goal."""
    driven_count = task.robot.driven_count
    if has_goal_setting or not np.array_equal(task.goal.position, task.robot.home):
        return ~task.goal.is_free[:driven_count]
    return np.zeros(driven_count, bool)


def _fit_policy(
    task: RobotTask,
    policy: TrajectoryPolicy,
    smooth_path: "SmoothPath",
    has_fixed_goal: Mask,
    jerk_weight: float = 0.0,
) -> _MotionFit:
    """Shift the ends of `smooth_path` to home and to the goal, and fit `policy` to the result."""
    driven_count = task.robot.driven_count
    unit_scale = task.robot.driven_limits.unit_scale
    phase = smooth_path.phase
    desired_position = smooth_path.position * unit_scale
    start_shift = task.robot.home[:driven_count] - desired_position[0]
    end_shift = np.where(
        has_fixed_goal, task.goal.position[:driven_count] - desired_position[-1], 0.0
    )
    blend = compute_smoothstep(phase)[:, None]
    desired_position = desired_position + (1 - blend) * start_shift + blend * end_shift
    fitted_position = desired_position
    if jerk_weight:
        fitted_position = smooth_jerk(phase, desired_position, jerk_weight)
    parameters = policy.fit_parameters(phase, fitted_position)
    solution = Solution(policy, members=parameters[None])
    fit_error = _compute_rms_error(task, solution, phase, desired_position)
    return _MotionFit(
        parameters=parameters,
        noise=smooth_path.noise,
        fit_error=fit_error / unit_scale,
        end_shift=abs(end_shift) / unit_scale,
    )


def _compute_rms_error(
    task: RobotTask, solution: Solution[TrajectoryPolicy], phase: Array, desired_position: Array
) -> Array:
    """Return the (driven,) RMS error from the (N, driven) `desired_position` at (N,) `phase`."""
    candidates = solution.members[None]  # a batch of one
    motion = solution.policy.bind_parameters(candidates)
    duration = task.time[-1] if motion.duration is None else motion.duration[0]
    expected = [np.interp(task.time / duration, phase, column) for column in desired_position.T]
    return np.sqrt(np.mean((motion.position[0] - np.transpose(expected)) ** 2, axis=0))
