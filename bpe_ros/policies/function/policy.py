"""`policy: module:function`, with the constants of `policy_parameters` as its parameters."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import yaml

from bpe_ros.commands import get_streamed_interface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization, SearchSpace, Solution
from bpe_ros.core.user_code import CodeReference
from bpe_ros.core.value_range import RangeSearchConfig, create_range_search_space
from bpe_ros.policies import FUNCTION_KIND
from bpe_ros.policies.base import FeedbackPolicy
from bpe_ros.policies.context import PolicyContext, PolicyProfile
from bpe_ros.policies.function import LEARNED_CONSTANTS_FILE
from bpe_ros.policies.function.accelerator import FunctionAccelerator
from bpe_ros.policies.function.bound_function import BoundFunction
from bpe_ros.policies.function.constants import LearnedConstant, group_values, select_constants
from bpe_ros.policies.function.user_function import UserFunction
from bpe_ros.settings.tasks import CustomTaskSettings
from bpe_ros.signals import create_signal_sources
from bpe_ros.signals.base import SimulatedState, simulate_signals


@dataclass(frozen=True)
class FunctionConfig:
    """Hyperparameters of the search for a function's constants.

    Attributes:
        min_budget: the smallest default number of simulated episodes.
        budget_per_argument: the default number of simulated episodes for each learned argument.
    """

    min_budget: int = 4_000
    budget_per_argument: int = 1_000
    search: RangeSearchConfig = field(default_factory=RangeSearchConfig)


DEFAULT_FUNCTION_CONFIG = FunctionConfig()


@dataclass(frozen=True)
class FunctionPolicy(FeedbackPolicy):
    """A user's function, with one parameter for each learned constant. Zero encodes the default.

    An ensemble is decoded at its mean, so each command needs only one call of the function.

    Attributes:
        function_name: the function's name, for messages and comparisons. It is never imported.
        constant_rows: the stored form of `constants`.
        code: the function, or None in a policy from a file, a message or another process.
    """

    stored_kind = "Function"
    stored_keys = {"function": "function_name", "constants": "constant_rows"}
    adaptable_keys = ("constants",)
    has_initial_controller = True

    function_name: str
    constant_rows: tuple[tuple[Any, ...], ...]
    code: FunctionAccelerator | None = field(default=None, compare=False, repr=False, kw_only=True)
    config: FunctionConfig = field(
        default=DEFAULT_FUNCTION_CONFIG, compare=False, repr=False, kw_only=True
    )

    def __post_init__(self) -> None:
        if not isinstance(self.function_name, str) or not self.constants:
            raise ValueError("a function policy needs a name and at least one constant")

    @cached_property
    def constants(self) -> tuple[LearnedConstant, ...]:
        return tuple(LearnedConstant.from_stored_row(row) for row in self.constant_rows)

    @classmethod
    def get_profile(cls, settings: CustomTaskSettings) -> PolicyProfile:
        config = DEFAULT_FUNCTION_CONFIG
        budget = config.budget_per_argument * len(settings.policy_parameters)
        return PolicyProfile(
            interface_name=get_streamed_interface(settings.interface).name,
            default_budget=max(config.min_budget, budget),
            unused_settings=frozenset({"hidden", "reach"}),
            can_swing_up=True,
            uses_policy_parameters=True,
        )

    @classmethod
    def create(cls, context: PolicyContext) -> Self:
        """Import the function, and call it once at home, to raise errors before any motion."""
        robot = context.robot
        settings = context.settings
        reference = CodeReference.parse(settings.policy)
        function = UserFunction(reference, robot.joint_count, robot.model.driven_joint_names)
        constants = select_constants(function.name, function.parameters, settings.policy_parameters)
        policy = cls(
            function_name=function.name,
            constant_rows=tuple(constant.to_stored_row() for constant in constants),
            code=FunctionAccelerator(function, constants),
        )
        poses = robot.scene.compute_initial_poses(robot.home)
        position = robot.home[np.newaxis]  # a batch of one episode
        batch_poses = poses[np.newaxis] if poses.size else None
        state = SimulatedState(position, np.zeros_like(position), batch_poses)
        signals = simulate_signals(create_signal_sources(robot), state)
        default_parameters = np.zeros((1, 1, len(constants)))
        policy.bind_parameters(default_parameters).compute_commands(0.0, signals)
        return policy

    def with_inputs_from(self, local_policy: Parameterization) -> Self:
        """Attach the code of `local_policy`, if its function name and its constants match."""
        if not isinstance(local_policy, FunctionPolicy) or local_policy.code is None:
            return self
        if self._list_signature() != local_policy._list_signature():
            return self
        return replace(self, code=local_policy.code)

    @property
    def kind(self) -> str:
        return FUNCTION_KIND

    @property
    def parameter_count(self) -> int:
        return len(self.constant_rows)

    def get_search_space(self, rng: np.random.Generator) -> SearchSpace:
        return create_range_search_space(self.constants, self.config.search)

    def require_code(self) -> FunctionAccelerator:
        """Return `code`, or raise `BpeError` if it is not attached."""
        if self.code is None:
            labels = ", ".join(constant.label for constant in self.constants)
            raise BpeError(
                f"this controller is for a function {self.function_name} with the constants "
                f"{labels}, which the settings policy and policy_parameters do not name"
            )
        return self.code

    def decode_candidates(self, parameters: Array) -> list[list[Any]]:
        """Return the (J, n) values of the constants for (J, M, n) `parameters`."""
        return [
            [
                constant.decode_coordinate(coordinate)
                for constant, coordinate in zip(self.constants, coordinates, strict=True)
            ]
            for coordinates in parameters.mean(axis=1).tolist()
        ]

    def decode_arguments(self, members: Array) -> dict[str, Any]:
        """Return the keyword arguments of the (M, n) ensemble `members`, by name."""
        return group_values(self.constants, self._decode_ensemble(members))

    def bind_parameters(self, parameters: Array) -> BoundFunction:
        function = self.require_code().function
        return BoundFunction(function, self.constants, self.decode_candidates(parameters))

    def adopt_solution(self, solution: Solution["FunctionPolicy"]) -> Solution[Self]:
        """Match the constants by label. A constant that `solution` lacks starts at its default."""
        source_labels = [constant.label for constant in solution.policy.constants]
        single_member_ensembles = solution.members[:, np.newaxis]
        source_values = solution.policy.decode_candidates(single_member_ensembles)
        members = np.zeros((len(source_values), self.parameter_count))
        for coordinates, constant_values in zip(members, source_values, strict=True):
            values_by_label = dict(zip(source_labels, constant_values, strict=True))
            for index, constant in enumerate(self.constants):
                value = values_by_label.get(constant.label, constant.original)
                if not constant.lower <= value <= constant.upper:
                    raise BpeError(
                        f"the stored value {value} of {constant.label} is outside its range "
                        f"[{constant.lower:g}, {constant.upper:g}] in policy_parameters"
                    )
                coordinates[index] = constant.encode_value(value)
        return Solution(self, members)

    def format_parameters(self, members: Array) -> list[str]:
        constant_values = self._decode_ensemble(members)
        return [
            f"{constant.label}: {value} (the default is {constant.original})"
            for constant, value in zip(self.constants, constant_values, strict=True)
        ]

    def format_result_files(self, members: Array) -> dict[str, str]:
        header = (
            f"# The learned keyword arguments of the function {json.dumps(self.function_name)}\n"
        )
        text = yaml.safe_dump(self.decode_arguments(members), sort_keys=False)
        return {LEARNED_CONSTANTS_FILE: header + text}

    def _decode_ensemble(self, members: Array) -> list[Any]:
        """Return the value of each constant for the (M, n) ensemble `members`."""
        single_candidate = members[np.newaxis]
        return self.decode_candidates(single_candidate)[0]

    def _list_signature(self) -> list[Any]:
        """Return the function name and the constants' labels and types, on which `code` depends."""
        arguments = [(constant.label, constant.value_type) for constant in self.constants]
        return [self.function_name, *arguments]
