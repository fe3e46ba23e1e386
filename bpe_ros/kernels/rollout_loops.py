"""The compiled loops over control periods: open loop, and closed loop with a compiled policy."""

from typing import Any, NamedTuple

from numba.extending import register_jitable

from bpe_ros.core.arrays import Array
from bpe_ros.kernels import limiter
from bpe_ros.kernels.batch_memory import BatchConstants, BatchRecords, select_block
from bpe_ros.kernels.compilation import compile_inline, compile_kernel, compile_subroutine
from bpe_ros.kernels.drives import advance_block
from bpe_ros.kernels.lane_arrays import LANE_COUNT, Records, allocate_records, create_record_dtype
from bpe_ros.kernels.lanes import Lanes, broadcast, extract_lane, insert_lane
from bpe_ros.kernels.limiter import LimiterBounds, LimiterState
from bpe_ros.kernels.model import DriveMode
from bpe_ros.kernels.policy_dispatch import compute_policy_commands, load_policy_block
from bpe_ros.kernels.tables import Table, to_table

_BOUND_FIELDS = ("lower", "upper", "speed", "acceleration", "effort", "max_lead")
LIMITER_RECORD = create_record_dtype(scalars=[*_BOUND_FIELDS, *LimiterState._fields])

register_jitable(forceinline=True)(limiter.compute_approach_speed)
register_jitable(forceinline=True)(limiter.compute_velocity_range)
register_jitable(forceinline=True)(limiter.compute_lead_range)
register_jitable(forceinline=True)(limiter.compute_tracking_rate)
register_jitable(limiter.limit_effort)
register_jitable(limiter.limit_velocity)
register_jitable(limiter.limit_position)


class SampleArrays(NamedTuple):
    """`StepSamples`, in a form that numba accepts."""

    position: Array
    velocity: Array
    command: Array
    effort: Array


def create_limiter_records(bounds: LimiterBounds | None) -> Records:
    """Return one record for each driven joint, or none if there are no `bounds`."""
    if bounds is None:
        return allocate_records((0,), LIMITER_RECORD)
    records = allocate_records(bounds.lower.shape, LIMITER_RECORD)
    for name in _BOUND_FIELDS:
        records[name] = getattr(bounds, name)[:, None]
    return records


@compile_subroutine
def _limit_command(constants: BatchConstants, record: Table, state: Table, request: Lanes) -> Lanes:
    """Apply the drive mode's limiter law to one joint, and update the limiter's state."""
    period = constants.time_step * constants.substep_count
    bounds = LimiterBounds(
        record.lower,
        record.upper,
        record.speed,
        record.acceleration,
        record.effort,
        record.max_lead,
        period,
    )
    previous = LimiterState(record.command, record.rate, record.request)
    position = state.position
    velocity = state.velocity
    if constants.drive_mode == DriveMode.EFFORT:
        command = limiter.limit_effort(bounds, request, position, velocity, previous)
    elif constants.drive_mode == DriveMode.VELOCITY:
        command = limiter.limit_velocity(bounds, request, position, velocity, previous)
    else:
        command = limiter.limit_position(bounds, request, position, velocity, previous)
    record.command = command
    record.rate = (command - previous.command) / period
    record.request = request
    return command


@compile_inline
def _get_queue_slot(constants: BatchConstants, block: BatchRecords, step_index: int) -> Table:
    return block.command_queue[step_index % constants.queue_length * constants.driven_count]


@compile_inline
def _record_samples(
    constants: BatchConstants,
    block: BatchRecords,
    commands: Table,
    samples: SampleArrays,
    first_episode: int,
    step: int,
) -> None:
    lane_count = min(LANE_COUNT, len(samples.position) - first_episode)
    for index in range(constants.joint_count):
        state = block.states[index]
        for lane in range(lane_count):
            episode = first_episode + lane
            samples.position[episode, index, step] = extract_lane(state.position, lane)
            samples.velocity[episode, index, step] = extract_lane(state.velocity, lane)
    for index in range(constants.driven_count):
        drive = block.drives[index]
        for lane in range(lane_count):
            episode = first_episode + lane
            samples.command[episode, index, step] = extract_lane(commands[index].value[0], lane)
            samples.effort[episode, index, step] = extract_lane(drive.mean_effort, lane)


@compile_kernel
def run_open_loop(
    constants: BatchConstants,
    records: BatchRecords,
    commands: Array,
    first_step: int,
    samples: SampleArrays,
) -> None:
    """Apply (episodes, driven, steps, 1 or 3) `commands`, and fill `samples`."""
    episode_count, _, step_count, channel_count = commands.shape
    for block_index in range(len(records.states)):
        block = select_block(records, block_index)
        first_episode = block_index * LANE_COUNT
        for step in range(step_count):
            slot = _get_queue_slot(constants, block, first_step + step)
            for index in range(constants.driven_count):
                q = broadcast(0.0)
                v = broadcast(0.0)
                a = broadcast(0.0)
                for lane in range(LANE_COUNT):
                    episode = min(first_episode + lane, episode_count - 1)
                    q = insert_lane(q, commands[episode, index, step, 0], lane)
                    if channel_count > 1:
                        v = insert_lane(v, commands[episode, index, step, 1], lane)
                        a = insert_lane(a, commands[episode, index, step, 2], lane)
                slot[index].value = q, v, a
            advance_block(constants, block, first_step + step)
            _record_samples(constants, block, slot, samples, first_episode, step)


@compile_kernel
def run_closed_loop(
    constants: BatchConstants,
    records: BatchRecords,
    policy_data: Any,
    control_period: float,
    request_records: Records,
    limiter_records: Records,
    first_step: int,
    samples: SampleArrays,
) -> None:
    """Apply a policy's commands, and fill `samples`. Empty `limiter_records` disable limiting."""
    zero = broadcast(0.0)
    requests = to_table(request_records)
    limiters = to_table(limiter_records)
    has_limiter = len(limiter_records) > 0
    for block_index in range(len(records.states)):
        block = select_block(records, block_index)
        policy_tables = load_policy_block(policy_data, block_index)
        for index in range(len(limiter_records)):
            initial_command = block.command_queue[index].value[0]
            limiters[index].command = initial_command
            limiters[index].rate = zero
            limiters[index].request = initial_command
        for step in range(samples.position.shape[2]):
            slot = _get_queue_slot(constants, block, first_step + step)
            compute_policy_commands(policy_tables, step * control_period, block.states, requests)
            for index in range(constants.driven_count):
                command = requests[index].value
                if has_limiter:
                    state = block.states[index]
                    command = _limit_command(constants, limiters[index], state, command)
                slot[index].value = command, zero, zero
            advance_block(constants, block, first_step + step)
            _record_samples(constants, block, slot, samples, block_index * LANE_COUNT, step)
