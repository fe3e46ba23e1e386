"""A batch of robots with their drives, simulated without contact."""

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.batch_memory import BatchAllocator, BatchConstants
from bpe_ros.kernels.lane_arrays import SCALAR_RECORD, allocate_records, unpack_lanes
from bpe_ros.kernels.limiter import LimiterBounds
from bpe_ros.kernels.model import BatchModel, DynamicsArrays, StepSamples
from bpe_ros.kernels.policy import CompiledPolicy
from bpe_ros.kernels.rollout_loops import (
    SampleArrays,
    create_limiter_records,
    run_closed_loop,
    run_open_loop,
)


class RobotBatch:
    """Simulates episodes of one robot. No episode's result depends on the others, bit for bit."""

    def __init__(self, model: BatchModel) -> None:
        self._model = model
        self._allocator = BatchAllocator(model)

    def reset(
        self, position: Array, velocity: Array, dynamics: DynamicsArrays, initial_command: Array
    ) -> None:
        """Start a batch of episodes.

        Args:
            position, velocity: (episodes, joints) the initial joint states.
            dynamics: the dynamics parameters. An array without an episode axis is shared.
            initial_command: (episodes, driven) the command until the first sent one takes effect.
        """
        self._constants, self._records = self._allocator.initialize_batch(
            position, velocity, dynamics, initial_command
        )
        self._episode_count = len(position)
        self._step_index = 0

    @property
    def position(self) -> Array:
        """(episodes, joints) a copy of the current positions."""
        return unpack_lanes(self._records.states["position"], self._episode_count).copy()

    @property
    def velocity(self) -> Array:
        """(episodes, joints) a copy of the current velocities."""
        return unpack_lanes(self._records.states["velocity"], self._episode_count).copy()

    def step(self, commands: Array) -> StepSamples:
        """Apply (episodes, driven, steps, channels) commands, each for one control period.

        There is one channel, or three for a trajectory's position, velocity and acceleration.
        """
        return self._run_open_loop(self._constants, commands)

    def preload_commands(self, commands: Array) -> None:
        """Pass `commands`, shaped as for `step`, through the delay and lag with frozen joints."""
        self._run_open_loop(self._constants._replace(is_frozen=True), commands)

    def run_policy(
        self, policy: CompiledPolicy, step_count: int, limiter_bounds: LimiterBounds | None
    ) -> StepSamples:
        """Run a feedback policy for `step_count` control periods. Call it right after `reset`.

        With `limiter_bounds` for the driven joints, commands pass through the drive mode's limiter
        law, which starts from the initial command.
        """
        samples = self._allocate_samples(step_count)
        run_closed_loop(
            self._constants,
            self._records,
            policy.create_kernel_data(self._episode_count),
            float(self._model.control_period),
            allocate_records((self._constants.driven_count,), SCALAR_RECORD),
            create_limiter_records(limiter_bounds),
            self._step_index,
            _convert_to_sample_arrays(samples),
        )
        self._step_index += step_count
        return samples

    def _run_open_loop(self, constants: BatchConstants, commands: Array) -> StepSamples:
        step_count = commands.shape[2]
        samples = self._allocate_samples(step_count)
        commands = np.ascontiguousarray(commands)
        sample_arrays = _convert_to_sample_arrays(samples)
        run_open_loop(constants, self._records, commands, self._step_index, sample_arrays)
        self._step_index += step_count
        return samples

    def _allocate_samples(self, step_count: int) -> StepSamples:
        constants = self._constants
        return StepSamples.allocate(
            self._episode_count, constants.joint_count, constants.driven_count, step_count
        )


def _convert_to_sample_arrays(samples: StepSamples) -> SampleArrays:
    return SampleArrays(
        position=samples.position,
        velocity=samples.velocity,
        command=samples.command,
        effort=samples.effort,
    )
