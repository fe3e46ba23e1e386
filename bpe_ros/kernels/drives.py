"""Compiled drive models, and the time stepping of a block.

Every physics backend takes its forces from `compute_drive_forces`, so delay, lag, servos and
friction are the same in all. Each joint gets a `force`, and a constraint as in `constraints`.
"""

import numpy as np
from numba.extending import register_jitable

from bpe_ros.kernels.batch_memory import BatchConstants, BatchRecords
from bpe_ros.kernels.compilation import compile_inline, compile_subroutine
from bpe_ros.kernels.constraints import (
    compute_bias_efforts,
    compute_forward_dynamics,
    solve_constraints,
)
from bpe_ros.kernels.lanes import Lanes, broadcast
from bpe_ros.kernels.limiter import clip
from bpe_ros.kernels.model import DriveMode
from bpe_ros.kernels.rigid_body import add_inverse_dynamics, update_kinematics
from bpe_ros.kernels.tables import Table

TRACKING_BANDWIDTH_RAD_S = 60.0  # the decay rate of the critically damped tracking error
# The largest product of bandwidth and time step. Tracking is then stable down to a fifth of the
# nominal mass.
MAX_BANDWIDTH_PER_STEP = 0.12
FRICTION_FADE_SPEED_RAD_S = 1e-3  # below this speed, friction compensation is scaled down linearly

register_jitable(forceinline=True)(clip)


@compile_inline
def _compute_delayed_command(
    constants: BatchConstants, queue: Table, delay: Lanes, substep_index: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the mean of one joint's delayed command over a physics step, with its derivatives."""
    h = constants.time_step
    newest_index = substep_index // constants.substep_count
    command = broadcast(0.0)
    rate = broadcast(0.0)
    acceleration = broadcast(0.0)
    for age in range(constants.queue_length):
        command_index = newest_index - age
        elapsed_time = (substep_index - command_index * constants.substep_count) * h - delay
        duration = np.inf if age == 0 else constants.substep_count * h
        if age < constants.queue_length - 1:
            fraction_after_start: Lanes = clip(elapsed_time * (1 / h) + 1.0, 0.0, 1.0)
        else:
            fraction_after_start = broadcast(1.0)
        fraction_after_end = clip((elapsed_time - duration) * (1 / h) + 1.0, 0.0, 1.0)
        weight = fraction_after_start - fraction_after_end
        q, v, a = queue[command_index % constants.queue_length * constants.driven_count].value
        command += weight * (q + elapsed_time * (v + a * (elapsed_time + h) / 2))
        rate += weight * (v + elapsed_time * a)
        acceleration += weight * a
    return command, rate, acceleration


@compile_subroutine
def _update_references(constants: BatchConstants, block: BatchRecords, substep_index: int) -> None:
    """Pass each command through its delay and its first-order lag, into `reference` and `force`."""
    h = constants.time_step
    for index in range(constants.driven_count):
        drive = block.drives[index]
        queue = block.command_queue[index]
        q, v, a = _compute_delayed_command(constants, queue, drive.delay, substep_index)
        previous_q, previous_v, previous_a = drive.reference
        # The lag of a position servo is in its feedback loop, and not in its reference.
        is_position_servo = constants.drive_mode == DriveMode.POSITION
        decay = broadcast(0.0) if is_position_servo else drive.lag / (drive.lag + h)
        drive.reference = (
            q + decay * (previous_q - q),
            v + decay * (previous_v - v),
            a + decay * (previous_a - a),
        )
        drive.force = drive.reference[0]


@compile_inline
def _compute_time_constant(constants: BatchConstants, drive: Table) -> Lanes:
    """Return the decay time of a tracking error in seconds. Lag also lowers the stiffness."""
    min_time_constant = constants.time_step / MAX_BANDWIDTH_PER_STEP
    return max(1 / TRACKING_BANDWIDTH_RAD_S, min_time_constant) + drive.lag / 2


@compile_inline
def _compute_tracking_acceleration(constants: BatchConstants, state: Table, drive: Table) -> Lanes:
    """Return the acceleration at which a joint's tracking error decays, critically damped."""
    position, velocity, acceleration = drive.reference
    rate = 1.0 / _compute_time_constant(constants, drive)
    position_error = position - state.position
    velocity_error = velocity - state.velocity
    return acceleration + rate * (rate * position_error + 2.0 * velocity_error)


@compile_subroutine
def _predict_passive_accelerations(constants: BatchConstants, block: BatchRecords) -> None:
    """Set each passive joint's `acceleration`, given the driven joints' tracking accelerations.

    The previous step's value is not usable. It depends on the driven joints' accelerations, and
    that delayed loop is unstable if a passive load is heavier than its parent link. End stops are
    omitted, since a feedforward effort for an impact that comes a step late would be as harmful.
    """
    compute_bias_efforts(constants, block, np.bool_(True))
    for index in range(constants.joint_count):
        state = block.states[index]
        drive = block.drives[index]
        drive.force = broadcast(0.0)
        if index < constants.driven_count:
            acceleration = _compute_tracking_acceleration(constants, state, drive)
            drive.target_velocity = state.velocity + constants.time_step * acceleration
            drive.min_constraint_force = broadcast(-np.inf)
            drive.max_constraint_force = broadcast(np.inf)
            drive.saved_active_bound = drive.active_bound
            drive.active_bound = broadcast(0.0)
        else:
            drive.target_velocity = broadcast(0.0)
            drive.min_constraint_force = -drive.friction
            drive.max_constraint_force = drive.friction
    solve_constraints(constants, block)
    for index in range(constants.driven_count):
        block.drives[index].active_bound = block.drives[index].saved_active_bound


@compile_subroutine
def _compute_tracking_efforts(constants: BatchConstants, block: BatchRecords) -> None:
    """Set each `force` by computed-torque control, using the nominal dynamics."""
    h = constants.time_step
    if constants.driven_count < constants.joint_count:
        _predict_passive_accelerations(constants, block)
    for index in range(constants.joint_count):
        state = block.states[index]
        drive = block.drives[index]
        if index < constants.driven_count:
            state.acceleration = _compute_tracking_acceleration(constants, state, drive)
        else:
            state.acceleration = drive.acceleration
        state.effort = broadcast(0.0)
    add_inverse_dynamics(block.bodies, constants.body_count, block.states, np.bool_(True))
    for index in range(constants.driven_count):
        state = block.states[index]
        drive = block.drives[index]
        q, v, a = drive.reference
        damping = drive.nominal_damping
        friction = drive.nominal_friction
        armature = drive.nominal_armature
        desired_velocity = (
            v + h * a + (q - state.position) / _compute_time_constant(constants, drive)
        )
        viscous_effort = damping * desired_velocity
        direction = clip(desired_velocity / FRICTION_FADE_SPEED_RAD_S, -1.0, 1.0)
        friction_effort = viscous_effort + friction * direction
        drive.force = state.effort + armature * state.acceleration + friction_effort


@compile_inline
def _has_servo(constants: BatchConstants) -> bool:
    return constants.drive_mode == DriveMode.VELOCITY or constants.drive_mode == DriveMode.POSITION


@compile_subroutine
def compute_drive_forces(
    constants: BatchConstants, block: BatchRecords, substep_index: int
) -> None:
    """Set each joint's force and constraint. For a trajectory, call `update_kinematics` first."""
    h = constants.time_step
    zero = broadcast(0.0)
    _update_references(constants, block, substep_index)
    if constants.drive_mode == DriveMode.TRAJECTORY:
        _compute_tracking_efforts(constants, block)
    for index in range(constants.joint_count):
        drive = block.drives[index]
        position = block.states[index].position
        command = drive.force
        max_force = drive.effort_limit * drive.gain
        friction = drive.friction
        drive.force = zero
        drive.target_velocity = zero
        drive.min_constraint_force = -friction
        drive.max_constraint_force = friction
        if index >= constants.driven_count:
            continue
        if not _has_servo(constants):
            drive.force = clip(drive.gain * command, -max_force, max_force)
            continue
        if constants.drive_mode == DriveMode.POSITION:
            drive.target_velocity = (command - position) / np.maximum(drive.lag, h)
        else:
            drive.target_velocity = drive.gain * command
        drive.servo_friction = friction * np.sign(drive.target_velocity)
        drive.min_constraint_force = np.minimum(-drive.effort_limit - drive.servo_friction, 0.0)
        drive.max_constraint_force = np.maximum(drive.effort_limit - drive.servo_friction, 0.0)


@compile_subroutine
def advance_block(constants: BatchConstants, block: BatchRecords, step_index: int) -> None:
    """Integrate one control period by semi-implicit Euler steps, and set each `mean_effort`."""
    substep_count = constants.substep_count
    for index in range(constants.driven_count):
        block.drives[index].mean_effort = broadcast(0.0)
    for substep_index in range(step_index * substep_count, (step_index + 1) * substep_count):
        if constants.is_frozen:
            _update_references(constants, block, substep_index)
            continue
        update_kinematics(block.bodies, constants.body_count, block.states)
        compute_drive_forces(constants, block, substep_index)
        compute_forward_dynamics(constants, block)
        has_servo = _has_servo(constants)
        for index in range(constants.joint_count):
            state = block.states[index]
            drive = block.drives[index]
            state.velocity = clip(drive.next_velocity, -constants.max_speed, constants.max_speed)
            state.position += constants.time_step * state.velocity
            servo_effort = drive.constraint_force + drive.servo_friction
            servo_effort = clip(servo_effort, -drive.effort_limit, drive.effort_limit)
            effort = servo_effort if has_servo else drive.force
            drive.mean_effort += effort * (1 / substep_count)
