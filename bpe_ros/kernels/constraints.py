"""Compiled forward dynamics with one bounded velocity constraint on each joint.

A joint's `constraint_force` is the force between `min_constraint_force` and `max_constraint_force`
that brings the joint closest to `target_velocity` in one step. This models Coulomb friction, a
servo within its effort limit, and an end stop.
"""

import numpy as np

from bpe_ros.kernels.batch_memory import BatchConstants, BatchRecords
from bpe_ros.kernels.compilation import compile_inline, compile_subroutine
from bpe_ros.kernels.lane_arrays import LANE_COUNT
from bpe_ros.kernels.lanes import Lanes, broadcast, extract_lane
from bpe_ros.kernels.rigid_body import add_inverse_dynamics, compute_mass_matrix, solve_cholesky
from bpe_ros.kernels.tables import Table

PENALTY_FACTOR = 1e9  # the penalty weight of an unsaturated constraint, over the joint's inertia
MAX_ACTIVE_SET_ITERATIONS = 12
END_STOP_CORRECTION_FRACTION = 0.2  # the fraction of the distance to an end stop closed per step


@compile_subroutine
def compute_bias_efforts(constants: BatchConstants, block: BatchRecords, is_nominal: bool) -> None:
    """Set each state's `effort` to the gravity, Coriolis and centrifugal terms of the dynamics."""
    for index in range(constants.joint_count):
        block.states[index].acceleration = broadcast(0.0)
        block.states[index].effort = broadcast(0.0)
    add_inverse_dynamics(block.bodies, constants.body_count, block.states, is_nominal)


@compile_inline
def _build_linear_system(
    constants: BatchConstants, block: BatchRecords, diagonal: Table, right_hand_side: Table
) -> None:
    """Write the diagonal to add to the mass matrix and the right-hand side, for the active set."""
    h = constants.time_step
    joint_count = constants.joint_count
    mass_matrix = block.workspace
    for index in range(joint_count):
        state = block.states[index]
        drive = block.drives[index]
        inertia = (
            mass_matrix[index * joint_count + index].value + drive.armature + h * drive.damping
        )
        penalty = PENALTY_FACTOR * inertia
        drive.constraint_force = np.where(
            drive.active_bound > 0.0, drive.max_constraint_force, drive.min_constraint_force
        )
        penalty_force = penalty * (drive.target_velocity - state.velocity) * (1 / h)
        diagonal[index].value = (
            drive.armature + h * drive.damping + penalty * (drive.active_bound == 0.0)
        )
        right_hand_side[index].value = drive.unconstrained_force + np.where(
            drive.active_bound, drive.constraint_force, penalty_force
        )


@compile_inline
def _update_active_set(
    constants: BatchConstants, block: BatchRecords, diagonal: Table, solution: Table
) -> Lanes:
    """Store the accelerations `solution`, update each `active_bound`, and sum their changes."""
    h = constants.time_step
    joint_count = constants.joint_count
    mass_matrix = block.workspace
    total_change = broadcast(0.0)
    for index in range(joint_count):
        state = block.states[index]
        drive = block.drives[index]
        active_bound = drive.active_bound
        drive.acceleration = solution[index].value
        drive.next_velocity = state.velocity + h * drive.acceleration
        if constants.has_constraints:
            drive_inertia = drive.armature + h * drive.damping
            required_force = drive_inertia * drive.acceleration - drive.unconstrained_force
            for column in range(joint_count):
                matrix_element = mass_matrix[
                    max(index, column) * joint_count + min(index, column)
                ].value
                required_force += matrix_element * solution[column].value
        else:
            # Only an end stop can constrain a joint, so this cheaper estimate is adequate.
            weight = diagonal[index].value
            required_force = weight * (drive.target_velocity - drive.next_velocity) * (1 / h)
        drive.constraint_force = np.where(active_bound, drive.constraint_force, required_force)
        has_overshot = active_bound * (drive.target_velocity - drive.next_velocity) < 0.0
        is_released = has_overshot * (drive.min_constraint_force < drive.max_constraint_force)
        is_above_range = required_force > drive.max_constraint_force
        is_below_range = required_force < drive.min_constraint_force
        drive.active_bound = np.where(
            active_bound, active_bound * (1.0 - is_released), is_above_range - is_below_range
        )
        total_change += np.abs(drive.active_bound - active_bound)
    return total_change


@compile_subroutine
def solve_constraints(constants: BatchConstants, block: BatchRecords) -> None:
    """Set each drive's `acceleration`, `next_velocity` and `constraint_force`.

    This is an active-set method that starts from each `active_bound`, and damping is implicit.
    Call `compute_bias_efforts` first.
    """
    joint_count = constants.joint_count
    mass_matrix = block.workspace
    cholesky_factor = block.workspace[joint_count * joint_count]
    diagonal = block.workspace[2 * joint_count * joint_count]
    right_hand_side = block.workspace[(2 * joint_count + 1) * joint_count]
    compute_mass_matrix(block.bodies, constants.body_count, mass_matrix, joint_count)
    for index in range(joint_count):
        state = block.states[index]
        drive = block.drives[index]
        drive.unconstrained_force = drive.force - state.effort - drive.damping * state.velocity
        is_range_empty = drive.min_constraint_force == drive.max_constraint_force
        drive.active_bound = np.where(is_range_empty, 1.0, drive.active_bound)
    for _ in range(MAX_ACTIVE_SET_ITERATIONS):
        _build_linear_system(constants, block, diagonal, right_hand_side)
        solve_cholesky(mass_matrix, joint_count, diagonal, cholesky_factor, right_hand_side)
        change_by_lane = _update_active_set(constants, block, diagonal, right_hand_side)
        total_change = 0.0
        for lane in range(LANE_COUNT):
            total_change += extract_lane(change_by_lane, lane)
        if not total_change:
            break


@compile_inline
def _apply_end_stops(constants: BatchConstants, block: BatchRecords) -> None:
    """Replace the constraint of each joint that would pass an end stop in this step."""
    h = constants.time_step
    for index in range(constants.joint_count):
        state = block.states[index]
        drive = block.drives[index]
        min_velocity = (drive.lower_stop - state.position) * (1 / h)
        max_velocity = (drive.upper_stop - state.position) * (1 / h)
        expected_velocity = state.velocity + h * drive.acceleration
        is_at_lower = np.minimum(expected_velocity, 0.0) < min_velocity
        is_at_upper = np.maximum(expected_velocity, 0.0) > max_velocity
        lower_target = END_STOP_CORRECTION_FRACTION * min_velocity
        upper_target = END_STOP_CORRECTION_FRACTION * max_velocity
        drive.target_velocity = np.where(
            is_at_lower, lower_target, np.where(is_at_upper, upper_target, drive.target_velocity)
        )
        drive.min_constraint_force = np.where(is_at_upper, -np.inf, drive.min_constraint_force)
        drive.max_constraint_force = np.where(is_at_lower, np.inf, drive.max_constraint_force)
        drive.active_bound = drive.active_bound * (1.0 - is_at_upper) * (1.0 - is_at_lower)


@compile_subroutine
def compute_forward_dynamics(constants: BatchConstants, block: BatchRecords) -> None:
    """Solve the constraints of the true model, with end stops. Call `update_kinematics` first."""
    compute_bias_efforts(constants, block, np.bool_(False))
    _apply_end_stops(constants, block)
    solve_constraints(constants, block)
