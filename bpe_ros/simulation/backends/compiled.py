"""The compiled backend: any kinematic tree on a fixed base, without contact."""

from bpe_ros.core.arrays import Array
from bpe_ros.kernels.limiter import LimiterBounds
from bpe_ros.kernels.model import StepSamples
from bpe_ros.kernels.policy import CompiledPolicy
from bpe_ros.kernels.robot_batch import RobotBatch
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.signals.base import SimulatedState
from bpe_ros.simulation.backends.base import (
    BatchConditions,
    FusedRolloutBackend,
    compute_initial_command,
    create_batch_model,
)


class CompiledBackend(FusedRolloutBackend):
    """Simulates the robot with `RobotBatch`, and ignores its scene."""

    def __init__(self, robot: RobotSpec) -> None:
        self._robot = robot
        self._batch = RobotBatch(create_batch_model(robot))

    def reset(self, conditions: BatchConditions) -> None:
        initial_command = compute_initial_command(self._robot, conditions)
        self._batch.reset(
            conditions.position, conditions.velocity, conditions.dynamics, initial_command
        )

    def get_state(self) -> SimulatedState:
        return SimulatedState(position=self._batch.position, velocity=self._batch.velocity)

    def step(self, commands: Array) -> StepSamples:
        return self._batch.step(commands)

    def run_policy(
        self, policy: CompiledPolicy, step_count: int, limiter_bounds: LimiterBounds | None
    ) -> StepSamples:
        return self._batch.run_policy(policy, step_count, limiter_bounds)

    def predict_open_loop(
        self, conditions: BatchConditions, preceding_commands: Array, commands: Array
    ) -> StepSamples:
        """Reset to `conditions`, and apply `commands`. Command arrays are shaped as for `step`.

        `preceding_commands` were sent before the initial state. They only fill the delay and the
        lag of the drives.
        """
        self.reset(conditions)
        self._batch.preload_commands(preceding_commands)
        return self._batch.step(commands)
