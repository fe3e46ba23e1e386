"""Inverse dynamics of a tree of rigid bodies."""

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.compilation import compile_kernel
from bpe_ros.kernels.lane_arrays import Records, allocate_records, pack_lanes, unpack_lanes
from bpe_ros.kernels.model import TreeTopology
from bpe_ros.kernels.rigid_body import (
    JOINT_STATE_RECORD,
    add_inverse_dynamics,
    create_body_records,
    update_kinematics,
)
from bpe_ros.kernels.tables import to_table


class InverseDynamics:
    """Computes the joint efforts of rigid bodies, without friction or armature.

    The first call of `compute_efforts` in a process compiles the kernel or loads it from the cache.
    """

    def __init__(self, topology: TreeTopology, inertial: Array, gravity: float) -> None:
        """`inertial` is (bodies, 10) as in `DynamicsArrays`, and `gravity` is in m/s^2."""
        self._bodies = create_body_records(topology, inertial, gravity, block_count=1)[0]

    def compute_efforts(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        """Return the efforts in N m or N. The arguments are (..., joints), and are broadcast."""
        stacked_states = np.stack(np.broadcast_arrays(position, velocity, acceleration), axis=-1)
        shape = stacked_states.shape[:-1]
        samples = stacked_states.reshape(-1, shape[-1], 3)
        packed_states = pack_lanes(samples)
        states = allocate_records(packed_states.shape[:2], JOINT_STATE_RECORD)
        states["position"] = packed_states[:, :, 0]
        states["velocity"] = packed_states[:, :, 1]
        states["acceleration"] = packed_states[:, :, 2]
        _compute_efforts(self._bodies, states)
        return unpack_lanes(states["effort"], len(samples)).reshape(shape)


@compile_kernel
def _compute_efforts(bodies: Records, states: Records) -> None:
    """Set the efforts of (blocks, joints) states, which must be zero on entry."""
    for block in range(len(states)):
        update_kinematics(to_table(bodies), len(bodies), to_table(states[block]))
        add_inverse_dynamics(to_table(bodies), len(bodies), to_table(states[block]), np.bool_(True))
