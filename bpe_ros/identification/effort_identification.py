"""Identifies dynamics from measured efforts, and tests the result on held-out efforts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.identification.model_adaptation import FittedRobot
from bpe_ros.identification.prediction_errors import ErrorComparison
from bpe_ros.identification.regression.effort_fit import (
    EffortFit,
    EffortFitConfig,
    EffortPrior,
    exclude_reversals,
    fit_efforts,
    list_effort_priors,
)
from bpe_ros.identification.regression.estimates import DynamicsEstimates, compute_estimates
from bpe_ros.identification.regression.payload_prior import PayloadPrior
from bpe_ros.identification.regression.regressor import (
    compute_parameter_vector,
    compute_regressor,
    select_friction_parameters,
)
from bpe_ros.identification.regression.torques import has_measured_efforts, sample_measured_torques
from bpe_ros.identification.regression.windows import TorqueWindows
from bpe_ros.recordings.recording import Recording
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.prior import create_dynamics_prior

# The last trajectory is held out if its fraction of all windows is in this range.
HELD_OUT_FRACTION_RANGE = (0.1, 0.55)
DEFAULT_HELD_OUT_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class EffortComparison:
    """(windows, joints) efforts in N m or N, each averaged over a window, and NaN if not valid."""

    measured: Array
    urdf: Array
    fitted: Array

    def select_windows(self, is_selected: Mask) -> "EffortComparison":
        """Return the windows that the (windows,) mask selects."""
        return EffortComparison(
            self.measured[is_selected], self.urdf[is_selected], self.fitted[is_selected]
        )

    @property
    def rms_effort(self) -> float:
        """The RMS of the measured efforts, of which at least one must be valid."""
        return float(np.sqrt(np.nanmean(self.measured**2)))

    def compute_rms_errors(self) -> ErrorComparison | None:
        """Return the errors over all joints, or None if no window is valid."""
        if np.isnan(self.measured).all():
            return None
        return ErrorComparison(
            urdf=float(np.sqrt(np.nanmean((self.urdf - self.measured) ** 2))),
            fitted=float(np.sqrt(np.nanmean((self.fitted - self.measured) ** 2))),
        )


@dataclass(frozen=True, eq=False)
class EffortIdentification:
    """The result of `identify_from_efforts`.

    Attributes:
        fit: the posterior given all recordings.
        windows, fitted_windows: the measured efforts, with and without the reversals.
        regressor: the result of `compute_regressor` for `windows`.
        is_held_out: (windows,) whether a window was held out of the fit that `validation` tests.
        validation: all windows, predicted by that fit; or None if there are too few windows.
    """

    fit: EffortFit
    estimates: DynamicsEstimates
    windows: TorqueWindows
    fitted_windows: TorqueWindows
    regressor: Array
    urdf_dynamics: DynamicsParameters
    is_held_out: Mask
    config: EffortFitConfig
    validation: EffortComparison | None = None

    def compare_efforts(self, dynamics: DynamicsParameters, delay: float) -> EffortComparison:
        """Return the efforts of `dynamics`, and those measured `delay` s before the motion."""

        def mask_invalid(efforts: Array) -> Array:
            return np.where(self.windows.is_valid, efforts, np.nan)

        return EffortComparison(
            measured=mask_invalid(self.windows.linearize_torque(delay)[0]),
            urdf=mask_invalid(self.regressor @ compute_parameter_vector(self.urdf_dynamics)),
            fitted=mask_invalid(self.regressor @ compute_parameter_vector(dynamics)),
        )

    def refit_windows(self, is_selected: Mask) -> EffortComparison | None:
        """Fit only the (windows,) selection, and predict all windows; or None if it is empty."""
        is_valid = self.fitted_windows.is_valid & is_selected[:, None]
        if not is_valid.any():
            return None
        windows = replace(self.windows, is_valid=is_valid)
        fit = fit_efforts(windows, self.regressor, [self.fit.prior], self.config)
        return self.compare_efforts(fit.dynamics, fit.delay)

    def select_recordings(self, recordings: Sequence[Recording]) -> list[Mask]:
        """Return the (windows,) mask of each of the `recordings` whose trajectories were fitted."""
        trajectory_counts = [len(recording.trajectories) for recording in recordings]
        recording_indices = np.repeat(np.arange(len(recordings)), trajectory_counts)
        window_recordings = recording_indices[self.windows.trajectory_indices]
        return [window_recordings == index for index in range(len(recordings))]

    def compute_held_out_errors(self) -> ErrorComparison | None:
        if self.validation is None:
            return None
        return self.validation.select_windows(self.is_held_out).compute_rms_errors()

    def compute_lasting_information(self) -> Array:
        """Return the information about the parameter vector that holds at any temperature."""
        matrix = self.fit.likelihood.matrix
        friction_columns = matrix[:, select_friction_parameters(self.regressor)]
        coefficients = np.linalg.lstsq(friction_columns, matrix, rcond=None)[0]
        marginal_matrix = matrix - friction_columns @ coefficients
        information = marginal_matrix.T @ marginal_matrix
        if self.fit.prior.earlier_information is not None:
            information += self.fit.prior.earlier_information
        return information


def identify_from_efforts(
    robot: CommandedRobot,
    trajectories: Sequence[Trajectory],
    sensor_gravity: float,
    earlier_model: FittedRobot | None,
    config: EffortFitConfig,
) -> EffortIdentification | None:
    """Return the regression on the measured efforts, or None if no moving joint has any.

    Args:
        trajectories: the recorded motions, with (steps, joints) commands and measured efforts.
        sensor_gravity: the gravity that the measured efforts include, in m/s².
        earlier_model: a model of the same robot, which may have had a lighter payload.
    """
    if not has_measured_efforts(trajectories):
        return None
    windows = sample_measured_torques(robot, trajectories, config.windows)
    if not windows.is_valid.any():
        return None
    tree = robot.model.tree
    regressor = compute_regressor(tree, sensor_gravity, windows.states, windows.sample_weights)
    priors = _list_priors(robot, earlier_model, config)
    fitted_windows = exclude_reversals(windows, robot.limits.unit_scale, config)
    fit = fit_efforts(fitted_windows, regressor, priors, config)
    is_held_out = _select_held_out_windows(windows)
    identification = EffortIdentification(
        fit=fit,
        estimates=compute_estimates(fit, tree),
        windows=windows,
        fitted_windows=fitted_windows,
        regressor=regressor,
        urdf_dynamics=tree.urdf_dynamics,
        is_held_out=is_held_out,
        config=config,
    )
    return replace(identification, validation=identification.refit_windows(~is_held_out))


def _list_priors(
    robot: CommandedRobot, earlier_model: FittedRobot | None, config: EffortFitConfig
) -> list[EffortPrior]:
    """The URDF remains a candidate, because the earlier model's payload may have been removed."""

    def create_parameterization(center: DynamicsParameters) -> PayloadPrior:
        return PayloadPrior(create_dynamics_prior(robot, center), robot, config.payload_prior)

    priors = list_effort_priors(create_parameterization(robot.model.tree.urdf_dynamics), config)
    if earlier_model is not None:
        priors += list_effort_priors(
            create_parameterization(earlier_model.posterior.mode),
            config,
            earlier_model.effort_information,
            is_relative_to_model=True,
        )
    return priors


def _select_held_out_windows(windows: TorqueWindows) -> Mask:
    is_last_trajectory = windows.trajectory_indices == windows.trajectory_indices[-1]
    min_fraction, max_fraction = HELD_OUT_FRACTION_RANGE
    if min_fraction <= is_last_trajectory.mean() <= max_fraction:
        return is_last_trajectory
    window_count = len(is_last_trajectory)
    return np.arange(window_count) >= (1 - DEFAULT_HELD_OUT_FRACTION) * window_count
