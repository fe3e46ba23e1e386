"""The tables of a planned swing-up, and the parameters that adjust them.

The constants of this module define the meaning of stored parameters.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.kernels.plan_tracker import TrackerLaw

HARMONIC_COUNT = 6
GAIN_NODE_COUNT = 4
GAIN_VARIANT_COUNT = 5
REST_FACTOR_COUNT = 5
ENTRY_COST = 0.7
EXIT_COST = 5.0
MAX_LOG_FACTOR = 2.5
FRICTION_FACTORS = (0.5, 0.3)  # under 1 in sum, since too much compensation causes chatter
MAX_FRICTION_FACTOR = 1.5
FROZEN_SIGMA = 1e-9  # for parameters that are not searched, since sigma must be positive


@dataclass(frozen=True, eq=False, kw_only=True)
class SwingUpParameters:
    """The parameters of J controllers, in their stored order. Zeros give the design itself.

    Attributes:
        feedforward: (J, harmonics * driven) sines that are added to the plan's commands.
        swing_gains: (J, nodes * driven * 2 joints) changes to the gains at evenly spaced phases
            before the goal, as fractions of each gain's RMS value.
        blend: (J, variants) the weights of the design's gain variants.
        friction: (J, 2) the changes in the compensation of Coulomb friction and of a dead zone, as
            fractions of the expected friction.
        log_costs: (J, 2) the logarithms of factors on `ENTRY_COST` and `EXIT_COST`.
        log_rest_factors: (J, 5) the logarithms of factors on the resting mode's gains for driven
            and passive positions, for driven and passive velocities, and on its bound.
    """

    feedforward: Array
    swing_gains: Array
    blend: Array
    friction: Array
    log_costs: Array
    log_rest_factors: Array

    @staticmethod
    def get_sizes(driven_count: int, joint_count: int) -> dict[str, int]:
        """Return the number of values in each field."""
        return {
            "feedforward": HARMONIC_COUNT * driven_count,
            "swing_gains": GAIN_NODE_COUNT * driven_count * 2 * joint_count,
            "blend": GAIN_VARIANT_COUNT,
            "friction": 2,
            "log_costs": 2,
            "log_rest_factors": REST_FACTOR_COUNT,
        }

    @classmethod
    def from_values(cls, values: Array, sizes: Mapping[str, int]) -> Self:
        """Split (J, n) `values` into the fields, whose `sizes` are from `get_sizes`."""
        columns = np.hsplit(values, np.cumsum(list(sizes.values()))[:-1])
        return cls(**dict(zip(sizes, columns, strict=True)))


@dataclass(frozen=True, eq=False, kw_only=True)
class SwingUpDesign:
    """A plan and its regulators. `TrackerLaw` describes the fields that it shares.

    The order of the fields is part of the run format.

    Attributes:
        commands: (knots, driven) the plan's commands, relative to its positions if they are such.
        command_scale: (driven,) the unit of the feedforward parameters.
        gains: (1 + variants, knots, driven + 1, state) the default gains, and those of other costs.
        rest_gains: (driven, state).
        max_damping_command, friction: (driven,) the default values.
    """

    knot_period: Array
    stride: Array
    is_continuous: Array
    is_ignored: Array
    commands_position: Array
    states: Array
    cost_to_go: Array
    error_weights: Array
    commands: Array
    command_scale: Array
    gains: Array
    rest_command: Array
    rest_gains: Array
    rest_coupling: Array
    max_damping_command: Array
    friction: Array
    friction_speed: Array
    lower: Array
    upper: Array
    max_change: Array

    def to_tuples(self) -> tuple[Any, ...]:
        """Return the shape and the flattened values of each field."""
        arrays = [np.asarray(getattr(self, field.name), float) for field in fields(self)]
        return tuple((array.shape, tuple(array.ravel().tolist())) for array in arrays)

    @classmethod
    def from_tuples(cls, tuples: tuple[Any, ...]) -> Self:
        """Invert `to_tuples`, or raise `BpeError`."""
        try:
            arrays = [np.reshape(np.array(values, float), shape) for shape, values in tuples]
            names = [field.name for field in fields(cls)]
            design = cls(**dict(zip(names, arrays, strict=True)))
            design._validate_shapes()
        except (TypeError, ValueError) as error:
            raise BpeError(f"the stored swing-up is invalid ({error})") from None
        return design

    @property
    def duration(self) -> float:
        """The seconds from the first knot to the goal."""
        return float(self.knot_period) * (len(self.states) - 1)

    def create_law(self, parameters: SwingUpParameters) -> TrackerLaw:
        phase = np.linspace(0, 1, len(self.states))
        harmonics = np.sin(np.pi * np.outer(phase, np.arange(1, HARMONIC_COUNT + 1)))
        weights = parameters.feedforward.reshape(len(parameters.feedforward), HARMONIC_COUNT, -1)
        costs = np.array([ENTRY_COST, EXIT_COST]) * _convert_to_factors(parameters.log_costs)
        rest_factors = _convert_to_factors(parameters.log_rest_factors)
        friction_factors = np.clip(
            parameters.friction + np.array(FRICTION_FACTORS), 0, MAX_FRICTION_FACTOR
        )
        return TrackerLaw(
            knot_period=float(self.knot_period),
            stride=int(self.stride),
            is_continuous=self.is_continuous.astype(bool),
            is_ignored=self.is_ignored.astype(bool),
            commands_position=bool(self.commands_position),
            states=self.states,
            cost_to_go=self.cost_to_go,
            error_weights=self.error_weights,
            commands=self.commands + self.command_scale * (harmonics @ weights),
            gains=self._adjust_gains(parameters, phase),
            entry_cost=np.ascontiguousarray(costs.min(axis=1)),
            exit_cost=np.ascontiguousarray(costs[:, 1]),
            rest_command=self.rest_command,
            rest_gains=self._scale_rest_gains(rest_factors),
            rest_coupling=self.rest_coupling,
            max_damping_command=np.outer(rest_factors[:, -1], self.max_damping_command),
            friction=np.outer(friction_factors[:, 0], self.friction),
            dead_zone=np.outer(friction_factors[:, 1], self.friction),
            friction_speed=self.friction_speed,
            lower=self.lower,
            upper=self.upper,
            max_change=self.max_change,
        )

    def _adjust_gains(self, parameters: SwingUpParameters, phase: Array) -> Array:
        """At the goal the gains only blend regulators, as one gain that changes alone is unsafe."""
        gains = self.gains[0] + np.tensordot(parameters.blend, self.gains[1:] - self.gains[0], 1)
        adjusted = np.s_[..., : len(self.lower), : len(self.error_weights)]
        gain_scale = np.sqrt(np.mean(self.gains[0][adjusted] ** 2, axis=0))
        node_distances = abs(GAIN_NODE_COUNT * phase[:, None] - np.arange(GAIN_NODE_COUNT))
        node_changes = parameters.swing_gains.reshape(len(gains), GAIN_NODE_COUNT, -1)
        changes = np.maximum(1 - node_distances, 0) @ node_changes
        gains[adjusted] += gain_scale * changes.reshape(*gains.shape[:2], *gain_scale.shape)
        return gains

    def _scale_rest_gains(self, factors: Array) -> Array:
        driven_count, state_size = self.rest_gains.shape
        joint_count = len(self.is_continuous)
        group_sizes = 2 * [driven_count, joint_count - driven_count]
        state_factors = np.ones((len(factors), state_size))
        state_factors[:, : 2 * joint_count] = np.repeat(factors[:, :-1], group_sizes, axis=1)
        return state_factors[:, None] * self.rest_gains

    def _validate_shapes(self) -> None:
        """Raise `ValueError` for an inconsistent design, as the kernel checks no index."""
        knot_count, state_size = self.states.shape
        driven_count, joint_count = self.rest_coupling.shape
        history_size = state_size - 2 * joint_count
        expected_shapes = {
            "knot_period": (),
            "stride": (),
            "commands_position": (),
            "is_continuous": (joint_count,),
            "is_ignored": (joint_count,),
            "states": (knot_count, state_size),
            "cost_to_go": (knot_count, state_size, state_size),
            "error_weights": (2 * joint_count,),
            "commands": (knot_count, driven_count),
            "gains": (1 + GAIN_VARIANT_COUNT, knot_count, driven_count + 1, state_size),
            "rest_gains": (driven_count, state_size),
            "rest_coupling": (driven_count, joint_count),
        }
        for field in fields(self):
            shape = getattr(self, field.name).shape
            if shape != expected_shapes.get(field.name, (driven_count,)):
                raise ValueError(f"{field.name} has the shape {shape}")
        has_history = history_size > 0 and history_size % driven_count == 0
        has_knots = knot_count > 0 and self.stride >= 1 and self.knot_period > 0
        if not (0 < driven_count <= joint_count and has_history and has_knots):
            raise ValueError("its sizes are inconsistent")


def _convert_to_factors(log_factors: Array) -> Array:
    return np.exp(np.clip(log_factors, -MAX_LOG_FACTOR, MAX_LOG_FACTOR))
