"""Proportional-derivative control of each driven joint, with learned gains."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bpe_ros.commands import get_streamed_interface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import SearchSpace, Solution, Subspace
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.kernels.network import NetworkWeights
from bpe_ros.policies.context import PolicyContext, PolicyProfile, require_driven_goals
from bpe_ros.policies.gain_design import design_pd_gains
from bpe_ros.policies.rounding import NOISE_DECIMALS, Vector, format_vector, round_vector
from bpe_ros.policies.static import StaticFeedbackPolicy
from bpe_ros.settings.tasks import CustomTaskSettings
from bpe_ros.signals.observation import ObservationLayout, ObservationTerm

# The largest ratio between a gain and its initial value. Stored parameters depend on it.
MAX_GAIN_FACTOR = 100.0
PROFILE = PolicyProfile(
    interface_name="effort", default_budget=1_000, unused_settings=frozenset({"hidden", "reach"})
)


@dataclass(frozen=True)
class PdConfig:
    """Hyperparameters of the search for PD gains."""

    log_gain_sigma: float = 0.4  # the initial standard deviation of every parameter


@dataclass(frozen=True)
class PdPolicy(StaticFeedbackPolicy):
    """effort = kp (goal - position) - kd velocity + bias, clipped to `effort_limit`.

    The observation is all joint positions and then all joint velocities. Passive joints are
    ignored. The parameters are the logarithms of factors on `kp` and then on `kd`, so the gains
    stay positive.

    Attributes:
        goal: (driven,) the setpoints, in rad or m.
        kp, kd: (driven,) the initial proportional and derivative gains.
        effort_limit: (driven,) the largest effort magnitudes, in N m or N.
        bias: the efforts that hold the robot at home against gravity, or empty if they are zero.
    """

    stored_kind = "PD"
    stored_keys = {
        "goal": "goal",
        "kp": "kp",
        "kd": "kd",
        "limit": "effort_limit",
        "passive": "passive_count",
        "bias": "bias",
    }

    goal: Vector
    kp: Vector
    kd: Vector
    effort_limit: Vector
    passive_count: int = 0
    bias: Vector = ()
    config: PdConfig = field(default=PdConfig(), compare=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.observation is None:  # the layout follows from the joint count
            terms = [
                ObservationTerm(signal, index)
                for signal in (JOINT_POSITION, JOINT_VELOCITY)
                for index in range(self._joint_count)
            ]
            object.__setattr__(self, "observation", ObservationLayout(tuple(terms)))

    @classmethod
    def get_profile(cls, settings: CustomTaskSettings) -> PolicyProfile:
        if get_streamed_interface(settings.interface).has_servo:
            raise BpeError(f"policy pd commands effort, not interface:={settings.interface}")
        return PROFILE

    @classmethod
    def validate_context(cls, context: PolicyContext) -> None:
        require_driven_goals(context, "pd", "set a position, or use policy mlp or linear")

    @classmethod
    def create(cls, context: PolicyContext) -> Self:
        robot = context.robot
        driven_count = robot.driven_count
        kp, kd = design_pd_gains(robot, context.goal.position)
        home_load = robot.rigid_body_dynamics.compute_gravity_torque(robot.home)
        bias = home_load[:driven_count].round(NOISE_DECIMALS)
        return cls(
            goal=round_vector(context.goal.position[:driven_count]),
            kp=round_vector(kp),
            kd=round_vector(kd),
            effort_limit=round_vector(robot.driven_limits.effort),
            passive_count=robot.joint_count - driven_count,
            bias=round_vector(bias) if bias.any() else (),
        )

    @property
    def kind(self) -> str:
        return "pd"

    @property
    def parameter_count(self) -> int:
        return 2 * len(self.goal)

    @property
    def _joint_count(self) -> int:
        return len(self.goal) + self.passive_count

    def get_search_space(self, rng: np.random.Generator) -> SearchSpace:
        """The smooth basis is a cosine series over the joints, for kp and kd alternately."""
        driven_count = len(self.goal)
        sigma = self.config.log_gain_sigma
        indices = np.arange(driven_count)
        cosines = np.cos(np.pi * np.outer(indices, indices + 0.5) / driven_count)
        basis = sigma * np.hstack([np.kron(np.eye(2), cosine[:, None]) for cosine in cosines])
        return SearchSpace(
            mean=np.zeros(self.parameter_count),
            sigma=np.full(self.parameter_count, sigma),
            smooth_subspace=Subspace(origin=np.zeros(self.parameter_count), basis=basis, rank=2),
        )

    def compute_gains(self, members: Array) -> tuple[Array, Array]:
        """Return the (..., driven) gains kp and kd for the (..., M, n) parameters `members`."""
        max_log_factor = np.log(MAX_GAIN_FACTOR)
        factors = np.exp(np.clip(members, -max_log_factor, max_log_factor)).mean(axis=-2)
        kp_factors, kd_factors = np.split(factors, 2, axis=-1)
        return kp_factors * self.kp, kd_factors * self.kd

    gains = compute_gains  # the documented name

    def compute_weights(self, parameters: Array) -> NetworkWeights:
        driven_count = len(self.goal)
        input_count = 2 * self._joint_count
        driven_indices = np.arange(driven_count)
        kp, kd = self.compute_gains(parameters)
        linear = np.zeros((len(parameters), input_count + 1, driven_count))
        linear[:, driven_indices, driven_indices] = -kp
        linear[:, self._joint_count + driven_indices, driven_indices] = -kd
        if self.bias:
            linear[:, -1] = self.bias
        center = np.zeros(input_count)
        center[driven_indices] = self.goal
        empty_layer = np.empty((len(parameters), 0, 0, 0))
        effort_limit = np.array(self.effort_limit)
        return NetworkWeights(
            linear=linear,
            hidden=empty_layer,
            output=empty_layer,
            center=center,
            scale=np.ones(input_count),
            amplitude=np.zeros(driven_count),
            lower=-effort_limit,
            upper=effort_limit,
        )

    def get_traits(self) -> dict[str, Any]:
        return {"policy": self.stored_kind, "driven joints": len(self.goal)}

    def adopt_solution(self, solution: Solution["PdPolicy"]) -> Solution[Self]:
        """Convert `solution` so that its absolute gains are kept, although `kp` and `kd` differ."""
        single_member_ensembles = solution.members[:, np.newaxis]
        gains = np.concatenate(solution.policy.compute_gains(single_member_ensembles), axis=-1)
        policy = self
        if not any(solution.policy.bias):  # the adopted gains already support the load
            policy = replace(self, bias=())
        return Solution(policy, np.log(gains / (*self.kp, *self.kd)))

    def format_parameters(self, members: Array) -> list[str]:
        kp, kd = self.compute_gains(members)
        vectors = {"kp": kp, "kd": kd}
        if any(self.bias):
            vectors["bias"] = np.array(self.bias)
        return [f"{name}: {format_vector(values)}" for name, values in vectors.items()]
