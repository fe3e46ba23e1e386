"""Evaluates a compiled policy one control period at a time, for a backend that cannot fuse it."""

from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.compilation import compile_kernel
from bpe_ros.kernels.lane_arrays import LANE_COUNT, SCALAR_RECORD, Records, allocate_records
from bpe_ros.kernels.lanes import extract_lane, insert_lane
from bpe_ros.kernels.policy import CompiledPolicy
from bpe_ros.kernels.policy_dispatch import compute_policy_commands, load_policy_block
from bpe_ros.kernels.rigid_body import JOINT_STATE_RECORD
from bpe_ros.kernels.tables import to_table


class PolicyRunner:
    """Runs a policy for one batch of episodes, with the arithmetic of the fused rollout."""

    def __init__(
        self, policy: CompiledPolicy, episode_count: int, joint_count: int, driven_count: int
    ) -> None:
        self._policy_data = policy.create_kernel_data(episode_count)
        self._states = allocate_records((joint_count,), JOINT_STATE_RECORD)
        self._commands = allocate_records((driven_count,), SCALAR_RECORD)

    def compute_commands(self, time: float, position: Array, velocity: Array) -> Array:
        """Return (episodes, driven) commands for (episodes, joints) states at `time` seconds."""
        return _compute_commands(
            self._policy_data,
            float(time),
            np.ascontiguousarray(position),
            np.ascontiguousarray(velocity),
            self._states,
            self._commands,
        )


@compile_kernel
def _compute_commands(
    policy_data: Any,
    time: float,
    position: Array,
    velocity: Array,
    state_records: Records,
    command_records: Records,
) -> Array:
    episode_count = len(position)
    states = to_table(state_records)
    commands = to_table(command_records)
    episode_commands = np.empty((episode_count, len(command_records)))
    for first_episode in range(0, episode_count, LANE_COUNT):
        for index in range(len(state_records)):
            state = states[index]
            for lane in range(LANE_COUNT):
                episode = min(first_episode + lane, episode_count - 1)
                state.position = insert_lane(state.position, position[episode, index], lane)
                state.velocity = insert_lane(state.velocity, velocity[episode, index], lane)
        policy_tables = load_policy_block(policy_data, first_episode // LANE_COUNT)
        compute_policy_commands(policy_tables, time, states, commands)
        for index in range(len(command_records)):
            for lane in range(min(LANE_COUNT, episode_count - first_episode)):
                episode_commands[first_episode + lane, index] = extract_lane(
                    commands[index].value, lane
                )
    return episode_commands
