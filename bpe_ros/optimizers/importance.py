"""Tests which parameters have an effect on the scores of a set of trials."""

import math
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.gaussian_process import GaussianProcess
from bpe_ros.optimizers.return_warping import warp_returns
from bpe_ros.optimizers.trust_region_bayesian import TrustRegionBayesianConfig


@dataclass(frozen=True)
class ImportanceConfig:
    """Thresholds of `estimate_importance`.

    Attributes:
        min_trial_count: the minimum number of successful trials for reporting any parameter.
        max_trial_count: the number of latest successful trials that are used.
        max_tested_parameter_count: the maximum number of tested parameters. Each test fits Gaussian
            processes.
        min_log_posterior_ratio: the minimum log posterior ratio of the full model to the reduced
            model, which lacks the tested parameter.
        outlier_fraction: the fraction of the trials that are removed for a second, trimmed test.
        min_trimmed_log_posterior_ratio: the minimum log posterior ratio in the trimmed test, which
            favors the reduced model.
    """

    min_trial_count: int = 6
    max_trial_count: int = TrustRegionBayesianConfig.max_trial_count
    max_tested_parameter_count: int = 10
    min_log_posterior_ratio: float = 3.0
    outlier_fraction: float = 0.1
    min_trimmed_log_posterior_ratio: float = 1.0


def estimate_importance(
    points: Array, scores: Array, config: ImportanceConfig = ImportanceConfig()
) -> dict[int, float]:
    """Return the parameters whose effect the trials demonstrate.

    An optimizer often changes several parameters together, so correlation with the score is no
    evidence. A parameter counts only if a Gaussian process without it is much less probable.

    Args:
        points: the (N, n) parameters of N trials, in units of the initial step size.
        scores: the (N,) scores of the trials. Failed trials, whose scores are not finite, are
            ignored.

    Returns:
        For each such parameter's index, its fraction of the modeled variation in the scores.
    """
    is_finite = np.isfinite(scores)
    points = points[is_finite][-config.max_trial_count :]
    scores = scores[is_finite][-config.max_trial_count :]
    if len(scores) < config.min_trial_count or scores.min() == scores.max():
        return {}
    targets = warp_returns(_add_rounding_noise(scores))
    full_model = GaussianProcess(points, targets)
    importance_fractions = full_model.compute_permutation_importance()
    largest_indices = np.argsort(-importance_fractions)[
        : config.max_tested_parameter_count
    ].tolist()
    return {
        parameter_index: float(importance_fractions[parameter_index])
        for parameter_index in largest_indices
        if _has_effect(full_model, targets, parameter_index, config)
    }


def _has_effect(
    full_model: GaussianProcess, targets: Array, parameter_index: int, config: ImportanceConfig
) -> bool:
    """Compare `full_model` with a reduced model that lacks the column `parameter_index`."""
    reduced_points = np.delete(full_model.points, parameter_index, axis=1)
    reduced_model = GaussianProcess(reduced_points, targets)
    if full_model.log_posterior - reduced_model.log_posterior < config.min_log_posterior_ratio:
        return False
    # Any parameter can explain an outlier, so the evidence must remain without the worst fits.
    errors = abs(reduced_model.compute_cross_validation_errors())
    inlier_count = len(errors) - math.ceil(config.outlier_fraction * len(errors))
    inlier_indices = np.argsort(errors)[:inlier_count]
    trimmed_full_model = GaussianProcess(full_model.points[inlier_indices], targets[inlier_indices])
    trimmed_reduced_model = GaussianProcess(reduced_points[inlier_indices], targets[inlier_indices])
    log_ratio = trimmed_full_model.log_posterior - trimmed_reduced_model.log_posterior
    return log_ratio >= config.min_trimmed_log_posterior_ratio


def _add_rounding_noise(scores: Array) -> Array:
    """Dither `scores` by their resolution, so that equal ratings do not imply zero noise."""
    resolution = np.diff(np.unique(scores)).min()
    return scores + resolution * np.random.default_rng(0).uniform(-0.5, 0.5, len(scores))
