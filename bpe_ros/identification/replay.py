"""Open-loop simulation of recorded commands."""

import math
from dataclasses import replace

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.kernels.model import StepSamples
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.prior import DEFAULT_PRIOR_CONFIG
from bpe_ros.robot.spec import MAX_PHYSICS_STEP_S
from bpe_ros.simulation.backends.base import BatchConditions
from bpe_ros.simulation.backends.compiled import CompiledBackend

PERIOD_ROUNDING_TOLERANCE = 1e-6  # in physics steps, for a period that is read from a file


class CommandReplay:
    """Simulates `robot` without its scene, with one command every `period` seconds.

    Attributes:
        history_step_count: the number of earlier commands that the maximum delay spans.
    """

    def __init__(self, robot: CommandedRobot, period: float) -> None:
        self._command_interface = robot.command_interface
        self._period = period
        self.history_step_count = math.ceil(DEFAULT_PRIOR_CONFIG.max_delay_s / period)
        resampled_robot = replace(
            robot,
            control_period=period,
            substep_count=math.ceil(period / MAX_PHYSICS_STEP_S - PERIOD_ROUNDING_TOLERANCE),
            max_simulated_speed=math.inf,
            nominal_dynamics_override=robot.nominal_dynamics,
        )
        self._backend = CompiledBackend(resampled_robot)

    def encode_commands(self, commands: Array, starts_at_rest: bool) -> Array:
        """Return the (driven, history + steps, channels) input for (steps, driven) `commands`.

        Args:
            starts_at_rest: whether the command history holds the robot at rest, rather than
                repeating `commands[0]`.
        """
        drive_commands = self._command_interface.to_drive_commands(commands, self._period)
        history = np.repeat(drive_commands[:, :1], self.history_step_count, axis=1)
        history[..., 1:] = 0  # the velocity and acceleration channels of a trajectory command
        if starts_at_rest and not self._command_interface.commands_position:
            history[:] = 0
        return np.concatenate([history, drive_commands], axis=1)

    def simulate_commands(
        self, position: Array, velocity: Array, dynamics: DynamicsParameters, commands: Array
    ) -> StepSamples:
        """Return the state after each command that follows the history.

        Args:
            position, velocity: (episodes, joints) the state at the end of the command history.
            dynamics: the parameters of one robot, or a batch with one robot for each episode.
            commands: (episodes, driven, history + steps, channels) the result of `encode_commands`
                for each episode.
        """
        return self._backend.predict_open_loop(
            BatchConditions(position=position, velocity=velocity, dynamics=dynamics),
            preceding_commands=commands[:, :, : self.history_step_count],
            commands=commands[:, :, self.history_step_count :],
        )
