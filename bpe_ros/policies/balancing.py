"""A network that swings a robot up to an unstable goal, and a stabilizer that holds it there."""

from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import JOINT_POSITION
from bpe_ros.kernels.network import NetworkWeights
from bpe_ros.policies.context import PolicyContext
from bpe_ros.policies.network import NetworkPolicy
from bpe_ros.policies.network_inputs import compute_state_jacobian, create_network_layout
from bpe_ros.policies.rounding import NOISE_DECIMALS, Matrix, Vector, round_matrix, round_vector
from bpe_ros.policies.stabilizer import Stabilizer, design_stabilizer

# The bound on the logarithms of the region and gain factors. Stored parameters depend on it.
MAX_LOG_FACTOR = 3


@dataclass(frozen=True)
class BalancingConfig:
    """Hyperparameters of the stabilizer's region and of its search.

    Attributes:
        log_region_sigma: the initial standard deviation of the logarithm of the region's size.
        log_gain_sigma: the initial standard deviation of the logarithm of each gain. It is small,
            because a robot with friction drifts from the goal if the gains drift.
        residual_gate_weight: the weight of the inputs' linearization residual in the gate, which
            excludes a continuous joint that is half a turn from its goal.
    """

    log_region_sigma: float = 0.3
    log_gain_sigma: float = 0.005
    residual_gate_weight: float = 2.0


DEFAULT_BALANCING_CONFIG = BalancingConfig()


@dataclass(frozen=True)
class BalancingPolicy(NetworkPolicy):
    """Where |x `gate`| < 1, the action is `equilibrium_command` - x `error_map` `gain_matrix`.

    x is the network's inputs, followed by a 1. The network's parameters are followed by the
    logarithms of a factor on that region's size, and of a factor on each gain. The logarithms are
    averaged over an ensemble.

    Attributes:
        error_map: (inputs + 1, 2 * joints) the map from x to the position and velocity errors.
        gain_matrix: (2 * joints, driven) the initial feedback gains of the stabilizer.
        gate: (inputs + 1, gate units) the map from x to coordinates in which the stabilizer's
            initial region is the unit ball.
        equilibrium_command: (driven,) the command that holds the robot at the goal.
    """

    stored_kind = "Balancing"
    stored_keys = {
        **NetworkPolicy.stored_keys,
        "error": "error_map",
        "gains": "gain_matrix",
        "gate": "gate",
        "resting": "equilibrium_command",
    }
    adaptable_keys = (*NetworkPolicy.adaptable_keys, "gains", "gate", "resting")

    error_map: Matrix = ()
    gain_matrix: Matrix = ()
    gate: Matrix = ()
    equilibrium_command: Vector = ()
    balancing_config: BalancingConfig = field(
        default=DEFAULT_BALANCING_CONFIG, compare=False, repr=False, kw_only=True
    )

    @classmethod
    def from_network(
        cls,
        network: NetworkPolicy,
        context: PolicyContext,
        config: BalancingConfig = DEFAULT_BALANCING_CONFIG,
    ) -> Self | None:
        """Return `network` with a stabilizer, or None if the goal cannot be stabilized."""
        command_amplitude = np.subtract(network.upper, network.lower) / 2
        stabilizer = design_stabilizer(context, command_amplitude)
        if stabilizer is None:
            return None
        error_map, gate = _compute_input_maps(network, stabilizer, context, config)
        return cls(
            **{
                network_field.name: getattr(network, network_field.name)
                for network_field in fields(NetworkPolicy)
            },
            error_map=round_matrix(error_map),
            gain_matrix=round_matrix(stabilizer.gains),
            gate=round_matrix(gate),
            equilibrium_command=round_vector(stabilizer.equilibrium_command),
            balancing_config=config,
        )

    def refit(self, context: PolicyContext) -> Self:
        """Keep the current stabilizer if none can be designed for `context.dynamics`."""
        return self.from_network(self, context, self.balancing_config) or self

    @property
    def gain_count(self) -> int:
        """The number of the stabilizer's gains, whose parameters come last."""
        return np.size(self.gain_matrix)

    @property
    def parameter_count(self) -> int:
        return self.weight_count + 1 + self.gain_count

    def compute_weights(self, parameters: Array) -> NetworkWeights:
        log_factors = parameters[..., self.weight_count :].mean(axis=1)
        factors = np.exp(np.clip(log_factors, -MAX_LOG_FACTOR, MAX_LOG_FACTOR))
        region_factors = factors[:, :1]
        gain_factors = factors[:, 1:]
        gains = gain_factors.reshape(-1, *np.shape(self.gain_matrix)) * self.gain_matrix
        stabilizer = -np.array(self.error_map) @ gains
        stabilizer[:, -1] += self.equilibrium_command
        gate = self.gate / region_factors[..., None]
        return replace(super().compute_weights(parameters), stabilizer=stabilizer, gate=gate)

    def create_stabilizer_parameters(self, log_gain_factors: Array) -> Array:
        """Return (J, n) parameters: a zero network, the largest region and `log_gain_factors`."""
        parameters = np.zeros((len(log_gain_factors), self.parameter_count))
        parameters[:, self.weight_count] = MAX_LOG_FACTOR
        parameters[:, self.weight_count + 1 :] = log_gain_factors
        return parameters

    def _compute_initial_sigma(self) -> Array:
        sigma = super()._compute_initial_sigma()
        sigma[self.weight_count] = self.balancing_config.log_region_sigma
        sigma[self.weight_count + 1 :] = self.balancing_config.log_gain_sigma
        return sigma


def _compute_input_maps(
    network: NetworkPolicy, stabilizer: Stabilizer, context: PolicyContext, config: BalancingConfig
) -> tuple[Array, Array]:
    """Return the error map and the gate, each with a row for each input and a row of biases."""
    goal = context.goal.position
    layout = create_network_layout(context.robot)
    goal_observation = layout.observe_joints(goal, np.zeros_like(goal))
    goal_inputs = (goal_observation - network.center) / network.scale
    jacobian = compute_state_jacobian(layout, network.scale, goal)

    # The linearized error is also zero half a turn from the goal, where the residual is not.
    residual = np.eye(len(goal_inputs)) - jacobian @ np.linalg.pinv(jacobian)
    residual_gate = config.residual_gate_weight * residual.round(NOISE_DECIMALS)
    for input_index, term in enumerate(layout.terms):
        if term.signal == JOINT_POSITION and stabilizer.is_position_ignored[term.index]:
            residual_gate[:, input_index] = 0
    is_nonzero = residual_gate.any(axis=0)
    gate = np.hstack([jacobian @ stabilizer.region, residual_gate[:, is_nonzero]])

    def append_bias(matrix: Array) -> Array:
        return np.vstack([matrix, -goal_inputs @ matrix]).round(NOISE_DECIMALS)

    return append_bias(jacobian), append_bias(gate)
