"""Fits a robot's dynamics to recordings, by multiple shooting.

Each segment of a recording is predicted open-loop from an initial state that is also fitted, so
noise and missing velocities cause no bias. The horizon grows in stages as the model improves. The
posterior is a Laplace approximation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Mask
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.shooting.config import DEFAULT_SHOOTING_CONFIG, ShootingConfig
from bpe_ros.identification.shooting.partial_prior import PartialPrior
from bpe_ros.identification.shooting.segments import Segments
from bpe_ros.identification.shooting.solver import ShootingSolver
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.robot.prior import DynamicsPrior


@dataclass(frozen=True, eq=False)
class Predictor:
    """The robot and the dynamics parameters of an open-loop prediction."""

    robot: CommandedRobot
    dynamics: DynamicsParameters

    def create_segments(
        self, trajectories: Sequence[Trajectory], config: ShootingConfig = DEFAULT_SHOOTING_CONFIG
    ) -> Segments:
        """Return `trajectories` in segments of the longest horizon, for reporting errors."""
        return Segments(self.robot, trajectories, config.horizons_s[-1], config.segments)


@dataclass(frozen=True, eq=False)
class ShootingFit:
    """The result of `fit_dynamics`.

    Attributes:
        baseline_error, fitted_error: the RMS position errors of the baseline and of the fitted
            dynamics on held-out segments, in rad. Both are NaN if the recordings are too short to
            hold out a segment.
    """

    posterior: DynamicsPosterior
    baseline_error: float
    fitted_error: float


def fit_dynamics(
    robot: CommandedRobot,
    prior: DynamicsPrior,
    trajectories: Sequence[Trajectory],
    baseline: Predictor | None = None,
    config: ShootingConfig = DEFAULT_SHOOTING_CONFIG,
    is_free: Mask | None = None,
) -> ShootingFit:
    """Return the posterior given `trajectories`. Unobservable parameters stay at `prior.center`.

    Args:
        robot: the robot to simulate. Its scene and its control period are ignored.
        trajectories: the recorded motions, with (steps, driven) commands. Velocities may be NaN.
        baseline: the predictor for `baseline_error`. The default is `robot` with `prior.center`.
        is_free: (n,) the parameters to fit, which include the delay. By default, all.
    """
    if is_free is None:
        is_free = np.ones(prior.parameter_count, dtype=bool)
    free_prior = PartialPrior(prior, is_free)
    parameters = np.zeros(free_prior.parameter_count)
    for horizon in config.horizons_s:
        segments = Segments(robot, trajectories, horizon, config.segments)
        is_held_out = _select_held_out_segments(segments, horizon, config)
        stride = max(1, math.ceil(len(segments) * horizon / config.max_fitted_duration_s))
        training_indices = np.flatnonzero(~is_held_out)[::stride]
        solver = ShootingSolver(segments, free_prior, training_indices, config)
        parameters = solver.minimize_loss(parameters).iterate.parameters

    if baseline is None:
        baseline = Predictor(robot=robot, dynamics=prior.center)
    held_out_indices = np.flatnonzero(is_held_out)
    dynamics = free_prior.compute_dynamics(parameters)
    fitted_error = segments.compute_rms_error(dynamics, held_out_indices)
    baseline_segments = baseline.create_segments(trajectories, config)
    baseline_error = baseline_segments.compute_rms_error(baseline.dynamics, held_out_indices)

    solver = ShootingSolver(segments, free_prior, np.arange(0, len(segments), stride), config)
    solution = solver.minimize_loss(parameters)
    covariance_root = solver.compute_covariance_root(solution)
    return ShootingFit(
        posterior=free_prior.create_posterior(solution.iterate.parameters, covariance_root),
        baseline_error=baseline_error,
        fitted_error=fitted_error,
    )


def _select_held_out_segments(segments: Segments, horizon: float, config: ShootingConfig) -> Mask:
    """Return the (segments,) held-out mask, which covers the same time intervals in every stage."""
    interval_indices = (segments.start_times + horizon / 2) // config.horizons_s[-1]
    return interval_indices % config.fold_count == config.fold_count - 1
