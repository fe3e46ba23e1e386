"""The limits of a robot's joints, and the check of measured or simulated states against them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.kernels.limiter import LOOK_AHEAD_S

PRISMATIC_UNIT_SCALE_M = 0.1  # the displacement that is treated like one radian
SPEED_EPSILON = 1e-12  # avoids a division by zero for a joint at rest
LIMIT_FIELDS = ("lower", "upper", "speed", "acceleration", "effort", "jerk")

# The field that each key holds in an exported policy, in the row order of `limits` in
# `rehearsal.npz`. The keys and their order are part of the run format.
STORED_KEYS = {
    "lower": "lower",
    "upper": "upper",
    "speed": "speed",
    "acceleration": "acceleration",
    "effort": "effort",
    "jerk": "jerk",
}

DIVERGENCE_FAULT = Fault(FaultCode.SIMULATION_DIVERGED, "the simulation diverged")


@dataclass(frozen=True)
class LimitsConfig:
    """How limits are applied. A value in rad is multiplied by each joint's `unit_scale`.

    Attributes:
        position_tolerance_rad: the excess over a position limit that is attributed to noise.
        speed_tolerance_factor: the multiple of a speed limit up to which an excess is attributed to
            noise.
        look_ahead_s: the prediction horizon for a coasting joint, which approximates the braking
            time.
        default_acceleration_rad_s2: the acceleration of braking and homing for a joint without an
            acceleration limit. A Panda's lowest limit is 7.5 rad/s².
        max_braking_time_s: the maximum braking time of a joint without an acceleration limit.
        braking_fraction: the fraction of an acceleration limit that braking uses. It is under 1
            because the state from which braking starts is slightly stale.
    """

    position_tolerance_rad: float = 0.01
    speed_tolerance_factor: float = 1.1
    look_ahead_s: float = LOOK_AHEAD_S
    default_acceleration_rad_s2: float = 5.0
    max_braking_time_s: float = 1.0
    braking_fraction: float = 0.8


DEFAULT_LIMITS_CONFIG = LimitsConfig()


@dataclass(frozen=True, eq=False)
class JointLimits:
    """The limits that simulation and the robot share. Each array is (joints,) and read-only.

    A missing limit is infinite. Methods that take `is_coasting`, a boolean or a (joints,) mask,
    also check a coasting joint's position after `look_ahead_s`, because no servo will stop it.

    Attributes:
        lower, upper: the range of positions, in rad or m.
        acceleration: the lower of the acceleration and deceleration limits.
        unit_scale: the displacement that counts as one radian: 1, or 0.1 m for a prismatic joint.
    """

    names: tuple[str, ...]
    lower: Array
    upper: Array
    speed: Array
    acceleration: Array
    effort: Array
    jerk: Array
    unit_scale: Array
    config: LimitsConfig = DEFAULT_LIMITS_CONFIG

    def __post_init__(self) -> None:
        for name in (*LIMIT_FIELDS, "unit_scale"):
            limit_array = np.array(getattr(self, name), dtype=float)
            limit_array.setflags(write=False)
            object.__setattr__(self, name, limit_array)

    @property
    def is_prismatic(self) -> Mask:
        """(joints,) whether a joint translates, so that its position is in m."""
        return self.unit_scale < 1

    @property
    def is_continuous(self) -> Mask:
        """(joints,) whether a joint has no position limit."""
        return np.isinf(self.lower) & np.isinf(self.upper)

    @property
    def position_tolerance(self) -> Array:
        """(joints,) the tolerated excess over a position limit, in rad or m."""
        return self.config.position_tolerance_rad * self.unit_scale

    @property
    def default_acceleration(self) -> Array:
        """(joints,) the acceleration for braking and homing without a limit, in rad/s² or m/s²."""
        return self.config.default_acceleration_rad_s2 * self.unit_scale

    def select_first_joints(self, joint_count: int) -> Self:
        """Return the limits of the first `joint_count` joints, such as the driven joints."""
        field_names = ("names", *LIMIT_FIELDS, "unit_scale")
        return replace(self, **{name: getattr(self, name)[:joint_count] for name in field_names})

    def tighten_bounds(self, **bounds: Array) -> Self:
        """Return the stricter of these limits and (joints,) `bounds`. A NaN bound is ignored."""
        tightened_bounds = {}
        for field_name, bound in bounds.items():
            select_stricter = np.fmax if field_name == "lower" else np.fmin
            tightened_bounds[field_name] = select_stricter(getattr(self, field_name), bound)
        return replace(self, **tightened_bounds)

    def to_stored_arrays(self) -> dict[str, Array]:
        """Return the (joints,) bounds by stored key, in the stored order."""
        return {key: getattr(self, name) for key, name in STORED_KEYS.items()}

    def to_stored_rows(self) -> Array:
        """Return the (6, joints) array `limits` of `rehearsal.npz`."""
        return np.array(list(self.to_stored_arrays().values()))

    def apply_stored_rows(self, rows: Array) -> Self:
        """Return the limits tightened by stored `rows`. Older files have no row for the jerk."""
        return self.tighten_bounds(**dict(zip(STORED_KEYS.values(), rows, strict=False)))

    def validate_completeness(self, driven_count: int) -> None:
        """Raise `BpeError` if a range is empty, or a driven joint has no speed or effort limit."""
        for index, name in enumerate(self.names):
            missing_fields = [
                field for field in ("speed", "effort") if getattr(self, field)[index] == np.inf
            ]
            if missing_fields and index < driven_count:
                setting_names = " and ".join(f"max_{field}" for field in missing_fields)
                raise BpeError(
                    f"the URDF gives {name} no {' or '.join(missing_fields)} limit; "
                    f"set {setting_names}"
                )
            if not self.lower[index] < self.upper[index]:
                raise BpeError(f"the URDF gives {name} no lower and upper limit with lower < upper")

    def check_state(
        self, position: Array, velocity: Array, is_coasting: Mask | bool = False
    ) -> Fault | None:
        """Return a fault for the first violation in (..., joints) states, beyond the tolerances."""
        is_out_of_range = self.is_out_of_range(position)
        is_too_fast = abs(velocity) > self.config.speed_tolerance_factor * self.speed
        is_imminent = self.is_out_of_range(self.predict_position(position, velocity, is_coasting))
        is_violation = is_out_of_range | is_too_fast | is_imminent
        if not is_violation.any():
            return None if np.isfinite(velocity).all() else DIVERGENCE_FAULT
        index = tuple(np.argwhere(is_violation)[0])
        joint_index = index[-1]
        if is_out_of_range[index]:
            return self.create_position_fault(joint_index, position[index])
        name = self.names[joint_index]
        if is_too_fast[index]:
            return Fault(
                FaultCode.SPEED_LIMIT,
                f"{name} at speed {velocity[index]:.3g} is over its limit of "
                f"{self.speed[joint_index]:.3g}",
            )
        return Fault(
            FaultCode.POSITION_LIMIT_IMMINENT,
            f"{name} at {position[index]:.3g} and speed {velocity[index]:.3g} is about to leave "
            f"its range of {self.format_range(joint_index)}",
        )

    def is_out_of_range(self, position: Array) -> Mask:
        """Return whether each of (..., joints) positions exceeds its range and the tolerance."""
        tolerance = self.position_tolerance
        return (position < self.lower - tolerance) | (position > self.upper + tolerance)

    @np.errstate(invalid="ignore", over="ignore")
    def has_violation(self, position: Array, velocity: Array, is_coasting: Mask | bool) -> Mask:
        """Return whether each (..., steps, joints) episode violates a limit or is not finite."""
        tolerance = self.position_tolerance
        is_valid = abs(velocity).max(axis=-2) <= self.config.speed_tolerance_factor * self.speed
        for path in (position, self.predict_position(position, velocity, is_coasting)):
            is_valid &= path.min(axis=-2) >= self.lower - tolerance
            is_valid &= path.max(axis=-2) <= self.upper + tolerance
        return ~is_valid.all(axis=-1)

    def compute_utilization(
        self, position: Array, velocity: Array, is_coasting: Mask | bool
    ) -> Array:
        """Return the (..., joints) peak fraction of a limit in (..., steps, joints) episodes.

        The fraction is of the speed limit, or of the initial distance to a position limit.
        """
        start = position[..., :1, :]
        tolerance = self.position_tolerance
        displacement = self.predict_position(position, velocity, is_coasting) - start
        margin = np.where(
            displacement > 0, self.upper + tolerance - start, start - self.lower + tolerance
        )
        return np.maximum(abs(displacement) / margin, abs(velocity) / self.speed).max(axis=-2)

    def predict_position(self, position: Array, velocity: Array, is_coasting: Mask | bool) -> Array:
        """Return (..., joints) positions, with the coasting joints advanced by `look_ahead_s`."""
        return position + np.where(is_coasting, self.config.look_ahead_s, 0.0) * velocity

    def compute_displacement(self, start: Array, end: Array) -> Array:
        """Return `end - start`, wrapped to [-pi, pi] for the continuous joints."""
        displacement = end - start
        turn_count = np.round(displacement / (2 * np.pi))
        return displacement - np.where(self.is_continuous, 2 * np.pi, 0.0) * turn_count

    def compute_braking_time(self, velocity: Array) -> Array:
        """Return the seconds that each joint takes to stop smoothly from (..., joints) speeds."""
        speed = abs(velocity)
        default_time = np.minimum(speed / self.default_acceleration, self.config.max_braking_time_s)
        limited_time = speed / (self.config.braking_fraction * self.acceleration)
        return np.where(np.isfinite(self.acceleration), limited_time, default_time)

    def compute_max_braking_time(self, position: Array, velocity: Array) -> Array:
        """Return the longest time, in s, of a constant deceleration that ends within the range."""
        margin = np.where(velocity > 0, self.upper - position, position - self.lower)
        return 2 * np.maximum(margin, 0) / np.maximum(abs(velocity), SPEED_EPSILON)

    def create_position_fault(self, joint_index: int | np.intp, position: float) -> Fault:
        """Return the fault of a joint whose `position` is outside its range."""
        return Fault(
            FaultCode.POSITION_LIMIT,
            f"{self.names[joint_index]} at {position:.3g} is outside its range of "
            f"{self.format_range(joint_index)}",
        )

    def format_range(self, joint_index: int | np.intp) -> str:
        return f"{self.lower[joint_index]:.3g} to {self.upper[joint_index]:.3g}"
