"""Built-in feedback controllers, in the one form that NumPy, compiled code and ONNX evaluate."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.policy import CompiledPolicy


def _create_empty_matrix() -> Array:
    return np.empty((1, 0, 0))


@dataclass(frozen=True, eq=False)
class NetworkWeights:
    """J controllers, each an ensemble of M members.

    With x = (observation - center) / scale, the action is `linear(x) + amplitude * mean(net(x))`,
    clipped to [lower, upper]. The mean is over the members. A member's net is the tanh layer
    `hidden`, if that has any units, followed by the tanh layer `output`. If there is a `gate`, the
    action is `stabilizer(x)` instead wherever |gate(x)| < 1.

    Each matrix has a row for each input, followed by a row of biases.

    Attributes:
        linear: (J or 1, inputs + 1, outputs) the affine term of the action.
        hidden: (J, M, inputs + 1, units) the hidden layer of each member. M may be 0.
        output: (J, M, (units or inputs) + 1, outputs) the output layer of each member.
        center, scale: (inputs,) the offset and the divisor that normalize the observation.
        amplitude: (outputs,) the scale factor of the members' mean output.
        lower, upper: (outputs,) the bounds of the action.
        stabilizer: (J, inputs + 1, outputs) the affine feedback inside the gate, or empty.
        gate: (J, inputs + 1, gate units) the affine map of the stabilizer's region to the unit
            ball, or empty.
    """

    linear: Array
    hidden: Array
    output: Array
    center: Array
    scale: Array
    amplitude: Array
    lower: Array
    upper: Array
    stabilizer: Array = field(default_factory=_create_empty_matrix)
    gate: Array = field(default_factory=_create_empty_matrix)

    def compute_actions(self, observation: Array) -> Array:
        """Return the (J, K, outputs) actions for (J, K, inputs) observations, using NumPy."""
        inputs = (observation - self.center) / self.scale
        action = _apply_affine(self.linear, inputs)
        member_count = self.output.shape[1]
        if member_count:
            activation = inputs[:, None]
            if self.hidden.size:
                activation = _apply_tanh_layer(self.hidden, activation)
            activation = _apply_tanh_layer(self.output, activation)
            action = action + activation.sum(axis=1) * (self.amplitude / member_count)
        if self.gate.size:
            squared_distance = (_apply_affine(self.gate, inputs) ** 2).sum(axis=-1, keepdims=True)
            action = np.where(squared_distance < 1, _apply_affine(self.stabilizer, inputs), action)
        return np.minimum(np.maximum(action, self.lower), self.upper)


def _apply_affine(matrix: Array, inputs: Array) -> Array:
    return inputs @ matrix[:, :-1] + matrix[:, -1:]


def _apply_tanh_layer(matrix: Array, inputs: Array) -> Array:
    activation = inputs @ matrix[:, :, :-1]
    activation += matrix[:, :, -1:]
    return np.tanh(activation, out=activation)


class JointFeature(IntEnum):
    """A function of one joint's state that compiled code can observe."""

    POSITION = 0
    VELOCITY = 1
    COSINE = 2  # of the position
    SINE = 3


@dataclass(frozen=True)
class ObservationTable:
    """Input i of a policy is `features[i]` of the joint at `joint_indices[i]`."""

    joint_indices: tuple[int, ...]
    features: tuple[JointFeature, ...]


@dataclass(frozen=True, eq=False)
class CompiledNetwork(CompiledPolicy):
    """`NetworkWeights` whose observation is a function of the joint state."""

    weights: NetworkWeights
    observation_table: ObservationTable

    def create_kernel_data(self, episode_count: int) -> Any:
        from bpe_ros.kernels.network_kernel import create_network_data  # imports numba

        return create_network_data(self.weights, self.observation_table, episode_count)
