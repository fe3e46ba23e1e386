"""Preconditioners, after which every search step changes a network's action about equally.

Each preconditioner changes the (J, inputs + 1, outputs) steps of one layer in place. The last row
of a layer holds its biases.
"""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array


@dataclass(frozen=True)
class ConditioningConfig:
    """Hyperparameters of the preconditioners.

    Attributes:
        probe_count: the number of random inputs from which the feature correlations are estimated.
        probe_sigma: the standard deviation of the random inputs.
        damping_fraction: the regularization that bounds the steps, as a fraction of the mean
            squared singular value of the features.
        min_input_sigma: the standard deviation below which an input is considered constant.
        constant_input_sigma: the standard deviation that is assumed for a constant input.
    """

    probe_count: int = 200
    probe_sigma: float = 0.7
    damping_fraction: float = 0.05
    min_input_sigma: float = 1e-4
    constant_input_sigma: float = 0.5


class FeatureWhitener:
    """Whitens the output layer's steps for correlated features, and preserves their mean effect."""

    def __init__(self, hidden_matrix: Array, config: ConditioningConfig) -> None:
        """`hidden_matrix` is the (inputs + 1, units) layer that computes the features."""
        probe_shape = (config.probe_count, len(hidden_matrix) - 1)
        probes = config.probe_sigma * np.random.default_rng(0).standard_normal(probe_shape)
        activations = np.tanh(probes @ hidden_matrix[:-1] + hidden_matrix[-1])
        features = np.column_stack([activations, np.ones(config.probe_count)])
        _, singular_values, self._axes = np.linalg.svd(features, full_matrices=False)
        powers = singular_values**2
        gains = (powers + config.damping_fraction * powers.mean()) ** -0.5
        gains *= np.sqrt(powers.sum() / (powers @ gains**2))
        self._base_gain = gains[-1]
        self._gain_offsets = self._axes.T * (gains - self._base_gain)

    def whiten_steps(self, steps: Array) -> None:
        steps[:] = self._base_gain * steps + self._gain_offsets @ (self._axes @ steps)


class InputNormalizer:
    """Transforms a layer's steps as if its inputs had zero mean and equal standard deviations."""

    def __init__(
        self, moments: Array, center: Array, scale: Array, config: ConditioningConfig
    ) -> None:
        """The layer's inputs are `(observation - center) / scale`.

        `moments` has the (3, inputs) count, sum and sum of squares of the observations.
        """
        sample_count, value_sum, square_sum = moments
        mean = value_sum / sample_count
        mean_square = square_sum / sample_count
        sigma = np.sqrt((mean_square - mean**2).clip(0)) / scale
        is_varying = sigma > config.min_input_sigma
        log_sigma = np.log(np.where(is_varying, sigma, config.constant_input_sigma))
        self._input_mean = (mean - center) / scale
        self._gains = np.exp(log_sigma.mean() - log_sigma)[:, None]

    def normalize_steps(self, steps: Array, bias_factor: float) -> None:
        """Transform `steps` in place, and scale the bias steps by `bias_factor`."""
        steps[:, :-1] *= self._gains
        steps[:, -1] = bias_factor * steps[:, -1] - self._input_mean @ steps[:, :-1]
