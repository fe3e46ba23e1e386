"""The multilayer perceptron policy, and the linear policy, which has no hidden layer."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from bpe_ros.commands import get_streamed_interface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import SearchSpace, Solution, StepTransform
from bpe_ros.kernels.network import NetworkWeights
from bpe_ros.policies.conditioning import ConditioningConfig, FeatureWhitener, InputNormalizer
from bpe_ros.policies.context import PolicyContext, PolicyProfile
from bpe_ros.policies.rounding import Matrix, Vector
from bpe_ros.policies.static import StaticFeedbackPolicy
from bpe_ros.settings.tasks import CustomTaskSettings, TaskSettings

MLP_BUDGET = 10_000
LINEAR_BUDGET = 3_000


@dataclass(frozen=True)
class NetworkConfig:
    """Hyperparameters of the network search: steep initial features, and small steps for them.

    `feature_weight_norm` to `output_sigma` are in units of a neuron's pre-activation, for inputs of
    unit magnitude.

    Attributes:
        feature_weight_norm: the norm of each hidden unit's initial weights.
        max_feature_bias: the largest magnitude of the evenly spaced initial hidden biases.
        weight_sigma, bias_sigma: the initial standard deviations of the hidden weights and biases.
        output_sigma: the initial standard deviation of the output layer.
        direct_sigma: the initial standard deviation of each weight of the direct path.
        linear_bias_factor: the scale factor of a linear map's bias steps, relative to its gains.
    """

    feature_weight_norm: float = 5.0
    max_feature_bias: float = 4.8
    weight_sigma: float = 1.2
    bias_sigma: float = 0.8
    output_sigma: float = 3.4
    direct_sigma: float = 1.0
    linear_bias_factor: float = 0.2
    conditioning: ConditioningConfig = field(default_factory=ConditioningConfig)


@dataclass(frozen=True)
class NetworkPolicy(StaticFeedbackPolicy):
    """One tanh layer of `hidden_count` units, or none, and a tanh output within [lower, upper].

    Its inputs are `(observation - center) / scale`. Each layer's parameters are a matrix with a row
    for each input, followed by a row of biases.

    Attributes:
        exploration_scale: a factor on the search's initial standard deviations, and on the variance
            of the random features. With 0, the search starts from N(0, 1), as in the paper.
        output_sigma_factors: (outputs,) an additional factor on the initial standard deviations of
            each output's weights, or empty.
        holding_gains: (inputs + 1, outputs) a fixed feedback matrix whose action is added to the
            output, to support a robot against gravity; or empty.
        has_direct_path: whether an additional matrix maps the inputs linearly to the output.
    """

    stored_kind = "Network"
    stored_keys = {
        "hidden": "hidden_count",
        "centre": "center",
        "scale": "scale",
        "low": "lower",
        "high": "upper",
        "spread": "exploration_scale",
        "gentleness": "output_sigma_factors",
        "hold": "holding_gains",
        "direct": "has_direct_path",
    }
    search_keys = ("spread", "gentleness")
    adaptable_keys: ClassVar[tuple[str, ...]] = ("hold", "direct")
    accepts_custom_observation = True

    hidden_count: int
    center: Vector
    scale: Vector
    lower: Vector
    upper: Vector
    exploration_scale: float = 1.0
    output_sigma_factors: Vector = ()
    holding_gains: Matrix = ()
    has_direct_path: bool = False
    config: NetworkConfig = field(
        default_factory=NetworkConfig, compare=False, repr=False, kw_only=True
    )

    @classmethod
    def get_profile(cls, settings: CustomTaskSettings) -> PolicyProfile:
        interface = get_streamed_interface(settings.interface)
        is_linear = get_hidden_count(settings) == 0
        unused_settings = set()
        if is_linear:
            unused_settings.add("hidden")
        if not interface.commands_position:
            unused_settings.add("reach")
        return PolicyProfile(
            interface_name=settings.interface,
            default_budget=LINEAR_BUDGET if is_linear else MLP_BUDGET,
            unused_settings=frozenset(unused_settings),
            can_swing_up=True,
        )

    @classmethod
    def create(cls, context: PolicyContext) -> "NetworkPolicy":
        """Return a `BalancingPolicy` if the goal needs active balance, and can be stabilized."""
        from bpe_ros.policies.network_design import design_network  # avoids a circular import

        return design_network(context)

    @property
    def kind(self) -> str:
        return "mlp" if self.hidden_count else "linear"

    @property
    def input_count(self) -> int:
        return len(self.center)

    @property
    def output_count(self) -> int:
        return len(self.lower)

    @property
    def parameter_count(self) -> int:
        return self.weight_count

    @property
    def weight_count(self) -> int:
        """The number of parameters in the layers and the direct path."""
        return self._direct_offset + self._direct_row_count * self.output_count

    @property
    def has_random_features(self) -> bool:
        return self.hidden_count > 0

    @property
    def _output_offset(self) -> int:
        return (self.input_count + 1) * self.hidden_count

    @property
    def _direct_offset(self) -> int:
        feature_count = self.hidden_count or self.input_count
        return self._output_offset + (feature_count + 1) * self.output_count

    @property
    def _direct_row_count(self) -> int:
        return self.input_count + 1 if self.has_direct_path else 0

    def get_hidden_matrix(self, parameters: Array) -> Array:
        """Return a (..., inputs + 1, units) view of (..., n) `parameters`."""
        shape = (*parameters.shape[:-1], self.input_count + 1, self.hidden_count)
        return parameters[..., : self._output_offset].reshape(shape)

    def get_output_matrix(self, parameters: Array) -> Array:
        """Return a (..., (units or inputs) + 1, outputs) view of (..., n) `parameters`."""
        shape = (*parameters.shape[:-1], -1, self.output_count)
        return parameters[..., self._output_offset : self._direct_offset].reshape(shape)

    def get_direct_matrix(self, parameters: Array) -> Array:
        """Return a (..., inputs + 1, outputs) view, which has no rows without a direct path."""
        shape = (*parameters.shape[:-1], self._direct_row_count, self.output_count)
        return parameters[..., self._direct_offset : self.weight_count].reshape(shape)

    def get_search_space(self, rng: np.random.Generator) -> SearchSpace:
        """The mean has random features and a zero output layer, so its actions are mid-range."""
        find_blocks = self._find_blocks if self.has_direct_path else None
        if not self.exploration_scale:
            mean = np.zeros(self.parameter_count)
            return SearchSpace(mean=mean, sigma=np.ones_like(mean), find_blocks=find_blocks)
        return SearchSpace(
            mean=self._sample_initial_mean(rng),
            sigma=self._compute_initial_sigma(),
            create_preconditioner=self._create_preconditioner,
            find_blocks=find_blocks,
        )

    def compute_weights(self, parameters: Array) -> NetworkWeights:
        lower = np.array(self.lower)
        upper = np.array(self.upper)
        linear = np.zeros((1, self.input_count + 1, self.output_count))
        if self.holding_gains:
            linear += self.holding_gains
        linear[:, -1] += (upper + lower) / 2
        if self.has_direct_path:
            linear = linear + self.get_direct_matrix(parameters).mean(axis=1) * (upper - lower) / 2
        return NetworkWeights(
            linear=linear,
            hidden=self.get_hidden_matrix(parameters),
            output=self.get_output_matrix(parameters),
            center=np.array(self.center),
            scale=np.array(self.scale),
            amplitude=(upper - lower) / 2,
            lower=lower,
            upper=upper,
        )

    def adopt_solution(self, solution: Solution[Self]) -> Solution[Self]:
        """Keep `solution.policy`, because the weights were learned with its `holding_gains`."""
        return Solution(solution.policy.with_inputs_from(self), solution.members)

    def _sample_initial_mean(self, rng: np.random.Generator) -> Array:
        mean = np.zeros(self.parameter_count)
        if self.hidden_count:
            features = self.get_hidden_matrix(mean)
            directions = rng.standard_normal((self.input_count, self.hidden_count))
            norms = np.linalg.norm(directions, axis=0)
            features[:-1] = self.config.feature_weight_norm * directions / norms
            bias_grid = 2 * (np.arange(self.hidden_count) + rng.random()) / self.hidden_count - 1
            features[-1] = self.config.max_feature_bias * bias_grid
        return self.exploration_scale**0.5 * mean

    def _compute_initial_sigma(self) -> Array:
        sigma = np.ones(self.parameter_count)
        output_sigma = self.get_output_matrix(sigma)
        if self.hidden_count:
            hidden_sigma = self.get_hidden_matrix(sigma)
            hidden_sigma[:-1] = self.config.weight_sigma / self.input_count**0.5
            hidden_sigma[-1] = self.config.bias_sigma
            output_sigma[:] = self.config.output_sigma / self.hidden_count**0.5
        if self.output_sigma_factors:
            output_sigma *= self.output_sigma_factors
        sigma *= self.exploration_scale
        self.get_direct_matrix(sigma)[:] = self.config.direct_sigma
        return sigma

    def _find_blocks(self, origin: Array) -> list[slice]:
        """Return the layers first if the output layer is nonzero, or else the direct path first."""
        layers = slice(self._direct_offset)
        direct_path = slice(self._direct_offset, None)
        if self.get_output_matrix(origin).any():
            return [layers, direct_path]
        return [direct_path, layers]

    def _create_preconditioner(self, origin: Array, moments: Array) -> StepTransform:
        """Whiten the output layer, and scale all other weights to their observed inputs."""
        conditioning = self.config.conditioning
        whitener = FeatureWhitener(self.get_hidden_matrix(origin), conditioning)
        normalizer = None
        if moments.size:
            center = np.array(self.center)
            normalizer = InputNormalizer(moments, center, np.array(self.scale), conditioning)

        def transform_steps(steps: Array) -> Array:
            steps = steps.copy()
            if self.hidden_count:
                whitener.whiten_steps(self.get_output_matrix(steps))
            if normalizer is not None:
                self._normalize_steps(normalizer, steps)
            return steps

        return transform_steps

    def _normalize_steps(self, normalizer: InputNormalizer, steps: Array) -> None:
        bias_factor = self.config.linear_bias_factor
        if self.hidden_count:
            normalizer.normalize_steps(self.get_hidden_matrix(steps), bias_factor=1.0)
        if self.has_direct_path:
            normalizer.normalize_steps(self.get_direct_matrix(steps), bias_factor)
        elif not self.hidden_count:
            normalizer.normalize_steps(self.get_output_matrix(steps), bias_factor)


def get_hidden_count(settings: TaskSettings) -> int:
    """Return a network's `hidden_count`, or raise `BpeError` if `settings` name another policy."""
    if settings.policy not in (None, "mlp", "linear"):
        raise BpeError(f"this task's policy is mlp or linear, not policy:={settings.policy}")
    return 0 if settings.policy == "linear" else settings.hidden
