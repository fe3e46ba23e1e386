"""The records that hold a batch of robots and their drives."""

import math
from typing import Any, NamedTuple

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.compilation import compile_subroutine
from bpe_ros.kernels.lane_arrays import (
    SCALAR_RECORD,
    allocate_records,
    count_blocks,
    create_record_dtype,
    pack_lanes,
)
from bpe_ros.kernels.model import BatchModel, DynamicsArrays
from bpe_ros.kernels.rigid_body import JOINT_STATE_RECORD, create_body_records
from bpe_ros.kernels.tables import to_table

MAX_CACHED_ALLOCATIONS = 4
DELAY_TOLERANCE_PERIODS = 1e-9  # so that a whole number of periods is not rounded up

DRIVE_RECORD = create_record_dtype(
    scalars=[
        # Parameters, as in `DynamicsArrays` and `BatchModel`.
        "damping",
        "friction",
        "armature",
        "gain",
        "lag",
        "delay",
        "effort_limit",
        "nominal_damping",
        "nominal_friction",
        "nominal_armature",
        "lower_stop",
        "upper_stop",
        # The inputs of the constraint solver: see `drives`.
        "force",
        "target_velocity",
        "min_constraint_force",
        "max_constraint_force",
        "servo_friction",  # the signed Coulomb friction that a servo has to overcome
        # The state and the results of the constraint solver.
        "unconstrained_force",
        "active_bound",  # -1 or 1 if the constraint force is at its minimum or maximum, or else 0
        "saved_active_bound",  # `active_bound`, while the trajectory tracker uses the solver
        "constraint_force",
        "next_velocity",
        "acceleration",
        "mean_effort",  # the drive's mean effort over the control period
    ],
    vectors={"reference": 3},  # the command and its two derivatives, after the delay and the lag
)
# A command and its first two derivatives, which are zero except for a trajectory.
COMMAND_RECORD = create_record_dtype(vectors={"value": 3})


class BatchConstants(NamedTuple):
    """The scalars that all episodes share, as in `BatchModel`.

    Attributes:
        body_count: the number of bodies, including the base.
        queue_length: the number of recent commands that the longest delay needs.
        time_step: the duration of a physics step, in s.
        has_constraints: whether any joint has a servo or Coulomb friction.
        is_frozen: whether commands propagate through the drives while the joints do not move.
    """

    drive_mode: int
    body_count: int
    joint_count: int
    driven_count: int
    substep_count: int
    queue_length: int
    time_step: float
    max_speed: float
    has_constraints: bool
    is_frozen: bool = False


class BatchRecords(NamedTuple):
    """The record arrays of a batch, or the `Table`s of one of its blocks.

    Attributes:
        bodies: (blocks, bodies) records of type `BODY_RECORD`.
        states, drives: (blocks, joints) records of type `JOINT_STATE_RECORD` and `DRIVE_RECORD`.
        command_queue: (blocks, queue_length, driven) a ring buffer of recent commands.
        workspace: (1, n) the constraint solver's two matrices and two vectors, for all blocks.
    """

    bodies: Any
    states: Any
    drives: Any
    command_queue: Any
    workspace: Any


@compile_subroutine
def select_block(records: BatchRecords, block_index: int) -> BatchRecords:
    """Return the tables of one block."""
    return BatchRecords(
        to_table(records.bodies[block_index]),
        to_table(records.states[block_index]),
        to_table(records.drives[block_index]),
        to_table(records.command_queue[block_index]),
        to_table(records.workspace[0]),
    )


class BatchAllocator:
    """Initializes the records of batches, and reuses the memory of earlier equal-sized batches."""

    def __init__(self, model: BatchModel) -> None:
        self._model = model
        self._records_by_size: dict[tuple[int, int], BatchRecords] = {}

    def initialize_batch(
        self, position: Array, velocity: Array, dynamics: DynamicsArrays, initial_command: Array
    ) -> tuple[BatchConstants, BatchRecords]:
        """Return a new batch, which invalidates the previous one. See `RobotBatch.reset`."""
        constants = self._create_constants(dynamics)
        records = self._get_records(count_blocks(len(position)), constants.queue_length)
        _write_dynamics(records, dynamics)
        records.states["position"] = pack_lanes(position)
        records.states["velocity"] = pack_lanes(velocity)
        packed_command = pack_lanes(initial_command)
        records.command_queue["value"] = 0
        records.command_queue["value"][..., 0, :] = packed_command[:, None]
        records.drives["reference"] = 0
        records.drives["reference"][:, : constants.driven_count, 0] = packed_command
        records.drives["active_bound"] = 0
        records.drives["acceleration"] = 0
        return constants, records

    def _create_constants(self, dynamics: DynamicsArrays) -> BatchConstants:
        model = self._model
        max_delay_periods = float(np.max(dynamics.delay)) / model.control_period
        return BatchConstants(
            drive_mode=int(model.drive_mode),
            body_count=1 + len(model.topology.parent_index),
            joint_count=model.joint_count,
            driven_count=int(model.driven_count),
            substep_count=int(model.substep_count),
            queue_length=1 + math.ceil(max_delay_periods - DELAY_TOLERANCE_PERIODS),
            time_step=model.control_period / model.substep_count,
            max_speed=float(model.max_speed),
            has_constraints=model.drive_mode.has_servo or bool(np.any(dynamics.friction)),
        )

    def _get_records(self, block_count: int, queue_length: int) -> BatchRecords:
        size = block_count, queue_length
        if size not in self._records_by_size:
            if len(self._records_by_size) == MAX_CACHED_ALLOCATIONS:
                oldest_size = next(iter(self._records_by_size))
                del self._records_by_size[oldest_size]
            self._records_by_size[size] = self._create_records(block_count, queue_length)
        return self._records_by_size[size]

    def _create_records(self, block_count: int, queue_length: int) -> BatchRecords:
        model = self._model
        nominal = model.nominal_dynamics
        joint_count = model.joint_count
        drives = allocate_records((block_count, joint_count), DRIVE_RECORD)
        drives["nominal_damping"] = nominal.damping[:, None]
        drives["nominal_friction"] = nominal.friction[:, None]
        drives["nominal_armature"] = nominal.armature[:, None]
        drives["effort_limit"] = model.effort_limit[:, None]
        drives["lower_stop"] = model.end_stops[:, :1]
        drives["upper_stop"] = model.end_stops[:, 1:]
        queue_shape = block_count, queue_length, model.driven_count
        workspace_size = 2 * joint_count * (joint_count + 1)  # two matrices and two vectors
        return BatchRecords(
            bodies=create_body_records(
                model.topology, nominal.inertial, model.gravity, block_count
            ),
            states=allocate_records((block_count, joint_count), JOINT_STATE_RECORD),
            drives=drives,
            command_queue=allocate_records(queue_shape, COMMAND_RECORD),
            workspace=allocate_records((1, workspace_size), SCALAR_RECORD),
        )


def _write_dynamics(records: BatchRecords, dynamics: DynamicsArrays) -> None:
    records.bodies["inertial"][:, 1:] = _pack_parameter(dynamics.inertial, rank=2)
    records.drives["damping"] = _pack_parameter(dynamics.damping, rank=1)
    records.drives["friction"] = _pack_parameter(dynamics.friction, rank=1)
    records.drives["armature"] = _pack_parameter(dynamics.armature, rank=1)
    records.drives["gain"] = _pack_parameter(dynamics.gain, rank=1)
    records.drives["lag"] = _pack_parameter(dynamics.lag, rank=1)
    records.drives["delay"] = _pack_parameter(np.asarray(dynamics.delay)[..., None], rank=1)


def _pack_parameter(parameter: Array, rank: int) -> Array:
    """Add the lane axis to a parameter that has `rank` axes, and possibly one for episodes."""
    if np.ndim(parameter) > rank:
        return pack_lanes(parameter)
    return np.asarray(parameter)[..., None]
