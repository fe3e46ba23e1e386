"""The Gaussian likelihood of measured efforts, for residuals that are colored and have outliers."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array, Indices, Mask
from bpe_ros.identification.regression.regressor import select_friction_parameters
from bpe_ros.identification.regression.windows import TorqueWindows

MAD_TO_SIGMA = 1.4826  # for a normal distribution


@dataclass(frozen=True)
class LikelihoodConfig:
    """The noise model of `create_likelihood`.

    Attributes:
        min_noise_fraction: the lower bound on a joint's noise, over its RMS torque. No rigid-body
            model is more accurate.
        min_noise: the lower bound in N m or N, for a joint without torque.
        outlier_sigmas: Huber's threshold, beyond which a residual has a reduced weight.
        correlation_time_s: the longest lag of the residual's autocorrelation that is estimated.
        friction_variation: the relative standard deviation of Coulomb friction and of damping
            between two trajectories, as the temperature of a gearbox changes.
        delay_sigma_s: the standard deviation of the prior on the delay.
    """

    min_noise_fraction: float = 0.001
    min_noise: float = 1e-6
    outlier_sigmas: float = 2.0
    correlation_time_s: float = 1.5
    friction_variation: float = 0.05
    delay_sigma_s: float = 0.05


@dataclass(frozen=True, eq=False)
class EffortLikelihood:
    """The negative log likelihood `|matrix @ parameter_vector - target|² / 2`, up to a constant.

    Its size does not depend on the length of the recordings.

    Attributes:
        matrix: (rows, parameters) a square root of the information about the parameter vector.
        target: (rows,) the right-hand side.
        delay_coefficients: (parameters + 1,) the best delay, in s, is their dot product with the
            parameter vector and a 1.
        is_joint_measured: (joints,) whether any equation is for that joint.
    """

    matrix: Array
    target: Array
    delay_coefficients: Array
    is_joint_measured: Mask

    def compute_delay(self, parameter_vector: Array) -> float:
        """Return the most probable delay of the motion after the torque, in s."""
        return float(self.delay_coefficients @ np.append(parameter_vector, 1))


def create_likelihood(
    windows: TorqueWindows,
    regressor: Array,
    parameter_vector: Array,
    delay: float,
    config: LikelihoodConfig,
) -> EffortLikelihood:
    """Return the likelihood whose noise model fits the residuals of the current estimate.

    The delay, and the friction of each single trajectory, are marginalized.

    Args:
        regressor: (windows, joints, parameters) the result of `compute_regressor` for `windows`.
        parameter_vector, delay: the current estimate.
    """
    joint_count, parameter_count = regressor.shape[1:]
    torque, torque_slope = windows.linearize_torque(delay)
    # The columns multiply the change of the delay, the parameter vector, and -1.
    equations = np.concatenate([-torque_slope[..., None], regressor, torque[..., None]], axis=-1)
    estimate = np.concatenate([[0], parameter_vector, [-1]])
    delay_prior = np.zeros((1, parameter_count + 2))
    delay_prior[0, [0, -1]] = np.array([1, -delay]) / config.delay_sigma_s
    blocks = [delay_prior]
    is_joint_measured = windows.is_valid.any(axis=0)
    for joint_index in np.flatnonzero(is_joint_measured):
        is_valid = windows.is_valid[:, joint_index]
        friction_columns = 1 + select_friction_parameters(regressor)[joint_index::joint_count]
        blocks.append(
            _whiten_equations(
                equations[is_valid, joint_index],
                estimate,
                friction_columns,
                windows.trajectory_indices[is_valid],
                round(config.correlation_time_s / windows.hop_s),
                config,
            )
        )
    triangle = np.linalg.qr(np.concatenate(blocks), mode="r")
    # Only the first row contains the delay, so omitting that row marginalizes the delay.
    delay_row = triangle[0] / triangle[0, 0]
    return EffortLikelihood(
        matrix=triangle[1:, 1:-1],
        target=triangle[1:, -1],
        delay_coefficients=np.append(-delay_row[1:-1], delay + delay_row[-1]),
        is_joint_measured=is_joint_measured,
    )


def _whiten_equations(
    equations: Array,
    estimate: Array,
    friction_columns: Indices,
    trajectory_indices: Indices,
    max_lag: int,
    config: LikelihoodConfig,
) -> Array:
    """Return one joint's (windows, columns) `equations`, scaled to independent unit errors."""
    residual = equations @ estimate
    rms_torque = np.sqrt(np.mean(equations[:, -1] ** 2))
    min_sigma = max(config.min_noise, config.min_noise_fraction * rms_torque)
    threshold = config.outlier_sigmas * max(MAD_TO_SIGMA * np.median(abs(residual)), min_sigma)
    weights = np.sqrt(threshold / np.maximum(abs(residual), threshold))
    variance = _compute_long_run_variance(weights * residual, max_lag)
    whitened = equations * (weights / np.sqrt(variance + min_sigma**2))[:, None]
    boundaries = np.flatnonzero(np.diff(trajectory_indices)) + 1
    for block in np.split(whitened, boundaries):
        for column in friction_columns:
            _marginalize_effect(
                block, config.friction_variation * estimate[column] * block[:, column]
            )
    return whitened


def _compute_long_run_variance(residual: Array, max_lag: int) -> float:
    """Return the variance of white noise that is as informative as `residual` at low frequencies.

    This is the estimator of Newey and West, and at least the variance of `residual`.
    """
    lags = np.arange(1, min(max_lag, len(residual) - 1) + 1)
    covariances = np.array([residual[lag:] @ residual[:-lag] for lag in lags])
    correlated_part = float(2 * covariances @ (1 - lags / (max_lag + 1)))
    return float(residual @ residual + max(correlated_part, 0)) / len(residual)


def _marginalize_effect(equations: Array, effect: Array) -> None:
    """Whiten (rows, columns) `equations` in place for a standard normal multiple of `effect`."""
    root = np.sqrt(1 + effect @ effect)
    equations -= np.outer(effect, effect @ equations) / (root * (1 + root))
