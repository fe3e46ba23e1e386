"""A swing-up that tracks a plan, balances at its end, and recovers after leaving it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bpe_ros.commands import get_streamed_interface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import SearchSpace, Solution
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY, Signals
from bpe_ros.kernels.plan_tracker import CompiledTracker, TrackerLaw
from bpe_ros.kernels.policy_runner import PolicyRunner
from bpe_ros.policies.base import BoundFeedback, FeedbackPolicy
from bpe_ros.policies.context import PolicyContext, PolicyProfile
from bpe_ros.policies.rounding import Vector, round_vector
from bpe_ros.policies.stabilizer import needs_balance
from bpe_ros.policies.swing_up_design import FROZEN_SIGMA, SwingUpDesign, SwingUpParameters
from bpe_ros.settings.tasks import CustomTaskSettings

DEFAULT_BUDGET = 6_000
# An episode from home shows nothing about recovery, so the reward does not change its parameters.
REWARD_SEARCH_SIGMAS = {"feedforward": 0.07, "swing_gains": 0.1, "blend": 0.5, "friction": 0.3}
PLAN_FIELD_NAMES = ("feedforward", "swing_gains")


@dataclass(frozen=True)
class SwingUpPolicy(FeedbackPolicy):
    """Its few parameters adjust a design that `SwingUpPlanner` computes from a model.

    Attributes:
        goal: (joints,) the goal position, which a stored design must share with a task.
        design_values: `SwingUpDesign.to_tuples`, or empty until the initializer has run.
    """

    stored_kind = "SwingUp"
    stored_keys = {
        "interface": "interface_name",
        "period": "control_period",
        "driven": "driven_count",
        "goal": "goal",
        "design": "design_values",
    }
    adaptable_keys: ClassVar[tuple[str, ...]] = ("design",)
    max_library_parameter_count = 0
    is_planned = True

    interface_name: str
    control_period: float
    driven_count: int
    goal: Vector
    design_values: tuple[Any, ...] = field(default=(), repr=False)

    @classmethod
    def get_profile(cls, settings: CustomTaskSettings) -> PolicyProfile:
        return PolicyProfile(
            interface_name=get_streamed_interface(settings.interface).name,
            default_budget=DEFAULT_BUDGET,
            unused_settings=frozenset({"hidden", "reach"}),
            can_swing_up=True,
        )

    @classmethod
    def validate_context(cls, context: PolicyContext) -> None:
        if not needs_balance(context.robot, context.goal):
            raise BpeError(
                "policy swing_up needs a goal that differs from home, and is an unstable "
                "equilibrium of a joint that is passive or too weak to be lifted directly"
            )

    @classmethod
    def create(cls, context: PolicyContext) -> Self:
        robot = context.robot
        return cls(
            interface_name=robot.command_interface.name,
            control_period=robot.control_period,
            driven_count=robot.driven_count,
            goal=round_vector(context.goal.position),
        )

    @property
    def kind(self) -> str:
        return "swing_up"

    @property
    def parameter_count(self) -> int:
        return sum(self._field_sizes.values())

    @cached_property
    def design(self) -> SwingUpDesign:
        if not self.design_values:
            raise BpeError("the swing-up has not been planned yet")
        return SwingUpDesign.from_tuples(self.design_values)

    def get_search_space(self, rng: np.random.Generator) -> SearchSpace:
        """The mean is the design itself."""
        sigma = self.create_sigma(REWARD_SEARCH_SIGMAS)
        return SearchSpace(mean=np.zeros_like(sigma), sigma=sigma)

    def create_sigma(self, sigmas: Mapping[str, float]) -> Array:
        """Return (n,) standard deviations that search only the named `SwingUpParameters`."""
        sizes = self._field_sizes
        return np.repeat([sigmas.get(name, FROZEN_SIGMA) for name in sizes], list(sizes.values()))

    def reset_plan_parameters(self, parameters: Array) -> Array:
        """Return (n,) `parameters` without the changes that suit only this policy's plan."""
        sizes = self._field_sizes
        is_reset = np.repeat([name in PLAN_FIELD_NAMES for name in sizes], list(sizes.values()))
        return np.where(is_reset, 0, parameters)

    def adopt_solution(self, solution: Solution[Any]) -> Solution[Self]:
        return solution

    def create_law(self, parameters: Array) -> TrackerLaw:
        """Return the J controllers of (J, M, n) `parameters`, whose members are averaged."""
        named_parameters = SwingUpParameters.from_values(parameters.mean(axis=1), self._field_sizes)
        return self.design.create_law(named_parameters)

    def bind_parameters(self, parameters: Array) -> "BoundSwingUp":
        return BoundSwingUp(CompiledTracker(self.create_law(parameters)))

    @property
    def _field_sizes(self) -> dict[str, int]:
        return SwingUpParameters.get_sizes(self.driven_count, joint_count=len(self.goal))


class BoundSwingUp(BoundFeedback):
    """Runs the compiled law, which is the same one that a fused rollout runs."""

    def __init__(self, tracker: CompiledTracker) -> None:
        self._tracker = tracker
        self._runner: PolicyRunner | None = None

    @property
    def compiled_policy(self) -> CompiledTracker:
        return self._tracker

    def warm_up(self) -> None:
        law = self._tracker.law
        zeros = np.zeros((len(law.commands), len(law.is_continuous)))
        self.compute_commands(0, {JOINT_POSITION: zeros, JOINT_VELOCITY: zeros})

    def reset(self) -> None:
        self._runner = None

    def compute_commands(self, time: float, signals: Signals) -> Array:
        for name in (JOINT_POSITION, JOINT_VELOCITY):
            if name not in signals:
                raise BpeError(f"a swing-up needs the signal {name}")
        position = signals[JOINT_POSITION]
        law = self._tracker.law
        if position.shape[1] != len(law.is_continuous):
            raise BpeError(
                f"the swing-up has {len(law.is_continuous)} joints, not {position.shape[1]}"
            )
        if self._runner is None:
            self._runner = PolicyRunner(
                self._tracker, len(position), position.shape[1], len(law.lower)
            )
        return self._runner.compute_commands(time, position, signals[JOINT_VELOCITY])
