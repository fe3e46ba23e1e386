"""A new kind of compiled policy, with a memory, needs no change to the compiled loops."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from bpe_ros.kernels import policy_runner
from bpe_ros.kernels.lane_arrays import SCALAR_RECORD, allocate_records, count_blocks
from bpe_ros.kernels.policy import CompiledPolicy
from bpe_ros.kernels.policy_dispatch import register_block_loader, register_command_function
from bpe_ros.kernels.tables import to_table


class IntegratorData(NamedTuple):
    integrals: Any


class IntegratorTables(NamedTuple):
    integral: Any


class IntegratorPolicy(CompiledPolicy):
    """Commands the time plus the sum of the positions so far."""

    def create_kernel_data(self, episode_count):
        return IntegratorData(allocate_records((count_blocks(episode_count), 1), SCALAR_RECORD))


@register_block_loader(IntegratorData)
def load_integrator_block(policy_data, block_index):
    return IntegratorTables(to_table(policy_data.integrals[block_index]))


@register_command_function(IntegratorTables)
def compute_integrator_commands(tables, time, states, commands):
    integral = tables.integral
    integral.value += states[0].position
    commands[0].value = integral.value + time


@pytest.mark.slow
def test_registered_policy_kind_keeps_memory_for_each_episode(monkeypatch):
    # Without the disk cache, whose index would otherwise refer to the classes of this test.
    uncached_kernel = njit(policy_runner._compute_commands.py_func)
    monkeypatch.setattr(policy_runner, "_compute_commands", uncached_kernel)
    runner = policy_runner.PolicyRunner(
        IntegratorPolicy(), episode_count=11, joint_count=1, driven_count=1
    )
    positions = np.random.default_rng(0).normal(size=(3, 11, 1))
    for step, position in enumerate(positions):
        commands = runner.compute_commands(0.1 * step, position, np.zeros_like(position))
        assert_allclose(commands, positions[: step + 1].sum(axis=0) + 0.1 * step)
