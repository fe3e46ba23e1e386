"""Decides whether one controller is better than another.

In order of precedence, a controller is better if it meets the success criterion, if it fails less
often, and if its return is higher by more than noise explains.
"""

import math
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.checkpointable import Checkpointable
from bpe_ros.storage.returns import compute_mean_and_error
from bpe_ros.training.config import ComparisonConfig


class Incumbent(Checkpointable):
    """The best controller so far. It is the initial controller until a better one is measured.

    Attributes:
        members: (M, n) the parameters of the incumbent's ensemble.
        returns: (K,) the returns of the incumbent's latest evaluation. Empty before the first.
        initial_returns: (K,) the returns of the latest evaluation of the run's initial controller.
        is_replaced: whether the initial controller has been replaced.
    """

    state_keys = {
        "members": "members",
        "returns": "returns",
        "first": "initial_returns",
        "replaced": "is_replaced",
    }

    def __init__(self, members: Array) -> None:
        self.members = members
        self.returns = np.empty(0)
        self.initial_returns = np.empty(0)
        self.is_replaced = False

    def record_returns(self, returns: Array) -> None:
        self.returns = returns
        if not self.is_replaced:
            self.initial_returns = returns

    def replace_controller(self, members: Array, returns: Array) -> None:
        self.members = members
        self.returns = returns
        self.is_replaced = True


@dataclass(frozen=True)
class ReturnPrediction:
    """A model's prediction for one episode from home, over the samples that violate no limit.

    Attributes:
        mean: the mean return, or -inf if every sample violates a limit.
        sigma: the standard deviation of the return.
        return_scale: the gain over an untrained policy, or the magnitude of `mean` if that is less.
    """

    mean: float
    sigma: float
    return_scale: float

    def compute_tolerance(self, config: ComparisonConfig) -> float:
        """Return how far below `mean` a measurement can be without contradicting the model."""
        return config.tolerance_sigmas * self.sigma + config.tolerance_fraction * self.return_scale

    def is_contradicted_by(self, measured_return: float, config: ComparisonConfig) -> bool:
        """Return whether `measured_return` is too far below `mean`, or a failure was predicted."""
        min_return = self.mean - self.compute_tolerance(config)
        is_consistent = measured_return >= min_return > -math.inf  # False for NaN
        return not is_consistent


def is_significantly_better(
    candidate_returns: Array,
    incumbent_returns: Array,
    is_stochastic: bool,
    config: ComparisonConfig,
) -> bool:
    """Compare two controllers by their (K,) returns under the same conditions."""
    candidate_failure_count = np.count_nonzero(~np.isfinite(candidate_returns))
    incumbent_failure_count = np.count_nonzero(~np.isfinite(incumbent_returns))
    if candidate_failure_count or incumbent_failure_count:
        return bool(candidate_failure_count < incumbent_failure_count)
    # The returns are halved, so that their differences cannot overflow.
    gain, gain_error = compute_mean_and_error(candidate_returns / 2 - incumbent_returns / 2)
    if not is_stochastic:
        return gain > 0
    episode_count = candidate_returns.size
    if episode_count < 2:
        return False
    from scipy.special import stdtrit

    _, candidate_error = compute_mean_and_error(candidate_returns / 2)
    _, incumbent_error = compute_mean_and_error(incumbent_returns / 2)
    sigma = min(candidate_error, incumbent_error) * math.sqrt(episode_count)
    degrees_of_freedom = 2 * episode_count - 2
    t_quantile = stdtrit(degrees_of_freedom, config.confidence)
    return bool(gain > t_quantile * gain_error + config.outlier_sigmas * sigma / episode_count)


def rank_by_success(
    has_higher_return: bool, is_candidate_successful: bool, is_incumbent_successful: bool
) -> bool:
    """Return whether the candidate is better: by success, and by return if success is equal."""
    if is_candidate_successful != is_incumbent_successful:
        return is_candidate_successful
    return has_higher_return


def compute_gain_lower_bound(
    candidate_returns: Array, incumbent_returns: Array, sample_count: int, config: ComparisonConfig
) -> float:
    """Return a lower confidence bound on the gain, from paired (K,) returns in a model.

    The bound is -inf if the candidate violates a limit, and inf if only the incumbent does.

    Args:
        sample_count: the number of distinct posterior samples among the K episodes.
    """
    if not np.isfinite(candidate_returns).all():
        return -math.inf
    if not np.isfinite(incumbent_returns).all():
        return math.inf
    gains = candidate_returns - incumbent_returns
    return float(gains.mean() - config.predicted_gain_z_score * gains.std() / np.sqrt(sample_count))


def is_gain_relevant(
    predicted_gain: float, prediction: ReturnPrediction, config: ComparisonConfig
) -> bool:
    """Return whether `predicted_gain` is large enough to justify an episode on the robot."""
    return predicted_gain > config.min_gain_fraction * prediction.return_scale


def compute_required_gain(
    predicted_gain: float,
    is_prediction_contradicted: bool,
    incumbent_prediction: ReturnPrediction,
    config: ComparisonConfig,
) -> float:
    """Return the measured gain above which one episode on a robot replaces the incumbent.

    One episode is noisy, so the threshold depends on the model's `predicted_gain`.

    Args:
        is_prediction_contradicted: whether the measured return contradicts the model's prediction.
    """
    if not predicted_gain > 0:
        return incumbent_prediction.compute_tolerance(config)
    if is_prediction_contradicted:
        return 0.0
    noise_margin = config.noise_sigmas * incumbent_prediction.sigma
    return -noise_margin - config.min_gain_fraction * incumbent_prediction.return_scale
