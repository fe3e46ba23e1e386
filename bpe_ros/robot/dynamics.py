"""The dynamics parameters of a robot, which are simulated, randomized and identified.

An inertial is (10,): a mass in kg, a center of mass in m, and the components xx, yy, zz, xy, xz and
yz of the inertia tensor about that center, in kg m².
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bpe_ros.core.arrays import Array, Indices, Mask

# The (row, column) of each tensor component of an inertial, and the inverse mapping.
TENSOR_ROWS = [0, 1, 2, 0, 0, 1]
TENSOR_COLUMNS = [0, 1, 2, 1, 2, 2]
TENSOR_COMPONENT_INDICES = 4 + np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])
SCALES_WITH_MASS = np.array([1, 0, 0, 0, 1, 1, 1, 1, 1, 1], dtype=bool)

JOINT_FIELDS = ("damping", "friction", "armature", "gain", "lag")
# The number of array axes of each field, without a batch axis.
UNBATCHED_RANKS = {"inertial": 2} | dict.fromkeys(JOINT_FIELDS, 1) | {"delay": 0}

# The field that each key of `model.npz` holds. The keys are part of the run format.
STORED_KEYS = {
    "inertial": "inertial",
    "damping": "damping",
    "friction": "friction",
    "rotor": "armature",
    "gain": "gain",
    "lag": "lag",
    "delay": "delay",
}


@dataclass(frozen=True, eq=False)
class DynamicsParameters:
    """The parameters of one robot. For a batch, any of the fields has a leading axis.

    Attributes:
        inertial: (bodies, 10) the inertial of each body, in the frame of that body.
        damping: (joints,) viscous friction, in N m s/rad or N s/m.
        friction: (joints,) Coulomb friction, in N m or N.
        armature: (joints,) the reflected inertia of the drive, in kg m² or kg.
        gain: (joints,) the ratio of a motor's actual effort to its commanded effort.
        lag: (joints,) the time constant with which a drive or servo follows its command, in s.
        delay: () the time before a command acts, in s.
    """

    inertial: Array
    damping: Array
    friction: Array
    armature: Array
    gain: Array
    lag: Array
    delay: Array

    def scale_masses(self, factor: Array | float) -> Self:
        """Return a copy with every mass and inertia multiplied by a scalar or (K,) `factor`."""
        return replace(self, inertial=scale_inertial(self.inertial, np.asarray(factor)[..., None]))

    def normalize_gains(self, is_driven: Mask) -> Self:
        """Return parameters in which the driven joints' gains have a geometric mean of 1.

        The response to effort commands is unchanged: a factor that is common to the gains, the
        masses and the friction is not observable from motion.
        """
        factor = np.exp(-np.log(self.gain[..., is_driven]).mean(axis=-1, keepdims=True))
        return replace(
            self.scale_masses(factor[..., 0]),
            damping=self.damping * factor,
            friction=self.friction * factor,
            armature=self.armature * factor,
            gain=np.where(is_driven, self.gain * factor, self.gain),
        )

    def reorder_indices(self, body_order: Sequence[int], joint_order: Sequence[int]) -> Self:
        """Return the parameters of the bodies at `body_order` and the joints at `joint_order`."""
        joint_values = {name: getattr(self, name)[..., joint_order] for name in JOINT_FIELDS}
        return replace(self, inertial=self.inertial[..., body_order, :], **joint_values)

    def repeat_batch(self, batch_size: int) -> Self:
        """Return `batch_size` copies of one robot, with a leading axis on every field."""
        return self._map_fields(lambda values, _: np.repeat(values[None], batch_size, axis=0))

    def broadcast_batch(self, batch_size: int) -> Self:
        """Return read-only views in which every field has a leading axis of `batch_size`."""

        def broadcast_field(values: Array, rank: int) -> Array:
            unbatched_shape = np.shape(values)[np.ndim(values) - rank :]
            return np.broadcast_to(values, (batch_size, *unbatched_shape))

        return self._map_fields(broadcast_field)

    def select_batch(self, index: Indices | slice | int) -> Self:
        """Return the robots at `index`. A field without a leading axis is unchanged."""
        return self._map_fields(
            lambda values, rank: values[index] if np.ndim(values) > rank else values
        )

    def to_stored_arrays(self, prefix: str) -> dict[str, Array]:
        """Return the fields under their keys in `model.npz`, such as `PREFIX.inertial`."""
        return {f"{prefix}.{key}": getattr(self, name) for key, name in STORED_KEYS.items()}

    @classmethod
    def from_stored_arrays(cls, arrays: Mapping[str, Any], prefix: str) -> Self:
        """The inverse of `to_stored_arrays`. Raises `KeyError` if an array is missing."""
        return cls(**{name: arrays[f"{prefix}.{key}"] for key, name in STORED_KEYS.items()})

    def _map_fields(self, function: Callable[[Array, int], Array]) -> Self:
        """Apply `function` to the values and the unbatched rank of each field."""
        ranks = UNBATCHED_RANKS.items()
        return type(self)(**{name: function(getattr(self, name), rank) for name, rank in ranks})


def pack_inertial(mass: float, center_of_mass: Array, inertia_tensor: Array) -> Array:
    """Return the (10,) inertial of a mass, a (3,) center and a (3, 3) tensor about that center."""
    return np.r_[mass, center_of_mass, inertia_tensor[TENSOR_ROWS, TENSOR_COLUMNS]]


def get_inertia_tensor(inertial: Array) -> Array:
    """Return the (..., 3, 3) tensors of (..., 10) inertials."""
    return inertial[..., TENSOR_COMPONENT_INDICES]


def scale_inertial(inertial: Array, factor: Array | float) -> Array:
    """Return (..., 10) inertials with each mass and tensor multiplied by a (...) `factor`."""
    return inertial * np.where(SCALES_WITH_MASS, np.asarray(factor)[..., None], 1)


def combine_inertials(inertials: Sequence[Array]) -> Array:
    """Return the (10,) total of `inertials` in one frame. Negate mass and tensor to subtract."""
    total_mass = 0.0
    first_moment = np.zeros(3)
    tensor_about_origin = np.zeros((3, 3))
    for inertial in inertials:
        mass = inertial[0]
        center = inertial[1:4]
        total_mass += mass
        first_moment += mass * center
        parallel_axis_term = mass * _compute_point_inertia(center)
        tensor_about_origin += get_inertia_tensor(inertial) + parallel_axis_term
    center = first_moment / total_mass if total_mass else first_moment
    tensor = tensor_about_origin - total_mass * _compute_point_inertia(center)
    return pack_inertial(total_mass, center, tensor)


def _compute_point_inertia(point: Array) -> Array:
    """Return the inertia tensor about the origin of a unit mass at `point`."""
    return point @ point * np.eye(3) - np.outer(point, point)
