"""The drive models of `RobotBatch`, for a physics engine that integrates the motion itself."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.kernels.batch_memory import BatchAllocator, BatchConstants, BatchRecords, select_block
from bpe_ros.kernels.compilation import compile_kernel
from bpe_ros.kernels.constraints import compute_forward_dynamics
from bpe_ros.kernels.drives import compute_drive_forces
from bpe_ros.kernels.lane_arrays import LANE_COUNT, Records
from bpe_ros.kernels.model import BatchModel, DriveMode, DynamicsArrays
from bpe_ros.kernels.rigid_body import update_kinematics


@dataclass(frozen=True, eq=False)
class VelocityMotors:
    """Joint motors that each track `target_velocity` with a force of at most `max_force`."""

    target_velocity: Array
    max_force: Array


@dataclass(frozen=True, eq=False)
class JointForces:
    """The forces and motor targets that the engine must apply in one physics step.

    Attributes:
        force: (episodes * joints,) the joint forces in N m or N, including damping and armature.
        motors: the motors that model servos and Coulomb friction, or None if no joint has either.
    """

    force: Array
    motors: VelocityMotors | None


class ExternalDrives:
    """Computes the joint forces of a batch of robots from their commands and states.

    In each control period, call `send_commands`. Then, for each physics step, apply the result of
    `compute_forces` and pass the engine's new state to `complete_substep`. Arrays of joints are
    flat, with shape (episodes * joints,).

    Attributes:
        substep_index: the number of physics steps since `reset`.
    """

    def __init__(self, model: BatchModel) -> None:
        self._has_servo = model.drive_mode.has_servo
        self._allocator = BatchAllocator(model)
        self.substep_index = 0

    def reset(
        self, position: Array, velocity: Array, dynamics: DynamicsArrays, initial_command: Array
    ) -> None:
        """Start a batch of episodes. See `RobotBatch.reset` for the arguments."""
        self._constants, self._records = self._allocator.initialize_batch(
            position, velocity, dynamics, initial_command
        )
        self.substep_index = 0
        # An engine's explicit damping is unstable for light links, and it may have no armature.
        # Both are applied as forces instead, computed from the motion that the kernel predicts.
        self._needs_prediction = bool(np.any(dynamics.damping) or np.any(dynamics.armature))
        episode_count = len(position)
        constants = self._constants
        self._states = _FlatFields(self._records.states, episode_count, constants.joint_count)
        self._drives = _FlatFields(self._records.drives, episode_count, constants.joint_count)
        self._queue = _FlatFields(
            self._records.command_queue, episode_count, constants.driven_count
        )

    @property
    def has_motors(self) -> bool:
        """Whether the `JointForces` of this batch have `motors`."""
        return self._constants.has_constraints

    def send_commands(self, commands: Array) -> None:
        """Enqueue the (episodes, driven, channels) commands of the next control period."""
        constants = self._constants
        slot_index = self.substep_index // constants.substep_count % constants.queue_length
        record_offset = slot_index * constants.driven_count
        for channel in range(commands.shape[2]):
            self._queue.write_component(
                "value", channel, record_offset, commands[:, :, channel].ravel()
            )

    def compute_forces(self) -> JointForces:
        """Return the forces of the next physics step. Call it once for each step."""
        drives = self._drives
        _compute_forces(self._constants, self._records, self.substep_index, self._needs_prediction)
        force = drives["force"]
        if self._needs_prediction:
            damping_force = drives["damping"] * drives["next_velocity"]
            force = force - damping_force - drives["armature"] * drives["acceleration"]
        if not self._constants.has_constraints:
            return JointForces(force=force, motors=None)
        # A motor's force range is symmetric, so the center of the range is applied as a force.
        # Infinite bounds belong to end stops, which the engine simulates itself.
        min_force = np.nan_to_num(drives["min_constraint_force"], posinf=0, neginf=0)
        max_force = np.nan_to_num(drives["max_constraint_force"], posinf=0, neginf=0)
        self._motor_bias = (max_force + min_force) / 2
        motors = VelocityMotors(
            target_velocity=drives["target_velocity"], max_force=(max_force - min_force) / 2
        )
        return JointForces(force=force + self._motor_bias, motors=motors)

    def complete_substep(self, position: Array, velocity: Array, motor_force: Array) -> Array:
        """Store the state after a physics step, and return the drives' efforts during that step."""
        self._states["position"] = position
        self._states["velocity"] = velocity
        self.substep_index += 1
        if self._has_servo:
            return motor_force + self._motor_bias + self._drives["servo_friction"]
        return self._drives["force"]


class _FlatFields:
    """Reads and writes the first `record_count` records of each episode, one field at a time."""

    def __init__(self, records: Records, episode_count: int, record_count: int) -> None:
        self._values = records.reshape(-1).view(float)
        self._record_size = records.itemsize // self._values.itemsize
        block_indices, lanes = np.divmod(np.arange(episode_count)[:, None], LANE_COUNT)
        record_indices = block_indices * records[0].size + np.arange(record_count)
        base_indices = (record_indices * self._record_size + lanes).ravel()
        fields: Any = records.dtype.fields
        self._indices_by_field: dict[str, Indices] = {
            name: base_indices + byte_offset // self._values.itemsize
            for name, (_, byte_offset) in fields.items()
        }

    def __getitem__(self, name: str) -> Array:
        return self._values[self._indices_by_field[name]]

    def __setitem__(self, name: str, values: Array) -> None:
        self._values[self._indices_by_field[name]] = values

    def write_component(self, name: str, component: int, record_offset: int, values: Array) -> None:
        """Write one component of a vector field, in the records from `record_offset` on."""
        offset = record_offset * self._record_size + component * LANE_COUNT
        self._values[self._indices_by_field[name] + offset] = values


@compile_kernel
def _compute_forces(
    constants: BatchConstants, records: BatchRecords, substep_index: int, needs_prediction: bool
) -> None:
    for block_index in range(len(records.states)):
        block = select_block(records, block_index)
        if needs_prediction or constants.drive_mode == DriveMode.TRAJECTORY:
            update_kinematics(block.bodies, constants.body_count, block.states)
        compute_drive_forces(constants, block, substep_index)
        if needs_prediction:
            compute_forward_dynamics(constants, block)
