"""Static feedback: policies without internal state, which `NetworkWeights` can express."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY, Signals
from bpe_ros.kernels.network import CompiledNetwork, JointFeature, NetworkWeights, ObservationTable
from bpe_ros.policies.base import BoundFeedback, FeedbackPolicy
from bpe_ros.signals.observation import ObservationBuilder, ObservationLayout, Transform

OBSERVATION = "observation"  # a signal that is the input vector of a policy with no builder
JOINT_FEATURES = {
    (JOINT_POSITION, Transform.IDENTITY): JointFeature.POSITION,
    (JOINT_VELOCITY, Transform.IDENTITY): JointFeature.VELOCITY,
    (JOINT_POSITION, Transform.COSINE): JointFeature.COSINE,
    (JOINT_POSITION, Transform.SINE): JointFeature.SINE,
}


@dataclass(frozen=True, eq=False)
class BoundStaticFeedback(BoundFeedback):
    """Applies `weights` to the vector from `observation`, or else to the signal `OBSERVATION`."""

    weights: NetworkWeights
    observation: ObservationBuilder | None
    controller_count: int

    @cached_property
    def compiled_policy(self) -> CompiledNetwork | None:
        """The compiled network, or None unless every input is a function of the joint state."""
        if not isinstance(self.observation, ObservationLayout):
            return None
        terms = self.observation.terms
        if any((term.signal, term.transform) not in JOINT_FEATURES for term in terms):
            return None
        table = ObservationTable(
            joint_indices=tuple(term.index for term in terms),
            features=tuple(JOINT_FEATURES[term.signal, term.transform] for term in terms),
        )
        return CompiledNetwork(self.weights, table)

    def compute_commands(self, time: float, signals: Signals) -> Array:
        observation = self._build_observation(signals)
        batch = observation.reshape(self.controller_count, -1, observation.shape[-1])
        actions = self.weights.compute_actions(batch)
        return actions.reshape(-1, actions.shape[-1])

    def _build_observation(self, signals: Signals) -> Array:
        if self.observation is not None:
            return self.observation.build_observation(signals)
        if OBSERVATION not in signals:
            raise BpeError(
                f"this policy has no observation layout, so it needs the signal {OBSERVATION}"
            )
        return signals[OBSERVATION]


@dataclass(frozen=True)
class StaticFeedbackPolicy(FeedbackPolicy):
    """A policy whose command is a function of the current observation alone."""

    @abstractmethod
    def compute_weights(self, parameters: Array) -> NetworkWeights:
        """Return the J controllers of (J, M, n) `parameters`."""

    def bind_parameters(self, parameters: Array) -> BoundStaticFeedback:
        return BoundStaticFeedback(
            weights=self.compute_weights(parameters),
            observation=self.observation,
            controller_count=len(parameters),
        )
