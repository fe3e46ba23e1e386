"""The discrete dynamics between two knots of a plan, including the drives' delay and lag.

The input of a step is a window: the positions, the velocities, the new command, and then the
earlier commands from the newest to the oldest.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.commands import require_streamed
from bpe_ros.commands.limiter import create_limiter_bounds
from bpe_ros.core.arrays import Array
from bpe_ros.kernels.robot_batch import RobotBatch
from bpe_ros.planning.problem import SwingUpProblem
from bpe_ros.simulation.backends.base import create_batch_model

UNREACHABLE_LIMIT = 1e9  # replaces the effort limits and the end stops, which are not smooth
DIFFERENCE_STEP = 1e-6  # relative to the scale of an input


@dataclass(frozen=True)
class KnotModelConfig:
    """Constants of `KnotModel`.

    Attributes:
        lag_count: the number of the drives' time constants that the command history covers.
        max_history_length: the maximum number of earlier commands in a window.
        look_ahead_s: the time by which a position is extrapolated for its limit. The limiter
            reduces a command at this horizon.
        friction_speed_factor: Coulomb friction is replaced by the damping that equals it at this
            multiple of a passive joint's typical speed.
    """

    lag_count: float = 2.0
    max_history_length: int = 12
    look_ahead_s: float = 0.2
    friction_speed_factor: float = 0.7


@dataclass(frozen=True, eq=False)
class KnotOutputs:
    """The results of steps, or their derivatives with a last axis for the window.

    Attributes:
        next_state: (knots, 2 joints) the positions and the velocities.
        utilization: (knots, limits) signed fractions of the limits, as `KnotModel` orders them.
    """

    next_state: Array
    utilization: Array


class KnotModel:
    """Steps of `period` seconds. The driven joints have no Coulomb friction, and nothing saturates.

    Attributes:
        history_length: the number of earlier commands in a window.
        window_scale: (window,) the typical magnitude of each input.
        relative_period: `period` in units of the problem's time constant.
        command_rate_matrix: (driven, window) the map to the scaled commands' rates of change.
    """

    def __init__(
        self,
        problem: SwingUpProblem,
        period: float,
        substep_count: int,
        config: KnotModelConfig = KnotModelConfig(),
    ) -> None:
        robot = problem.robot
        self.problem = problem
        self.period = period
        self.state_size = 2 * robot.joint_count
        self.driven_count = robot.driven_count
        self._config = config
        self._interface = require_streamed(robot.command_interface)
        bounds = create_limiter_bounds(robot.driven_limits, robot.control_period)
        self._bounds = bounds._replace(period=period)
        self.history_length = self._count_history_length()
        command_scale = self._interface.get_command_scale(
            robot.driven_limits, problem.time_constant
        )
        self.window_scale = np.append(
            problem.state_scale, np.tile(command_scale, self.history_length + 1)
        )
        self.relative_period = period / problem.time_constant
        command_inputs = np.diag(1 / self.window_scale)[self.state_size :]
        new_command, last_command = np.vsplit(command_inputs[: 2 * robot.driven_count], 2)
        self.command_rate_matrix = (new_command - last_command) / self.relative_period
        dynamics = problem.dynamics
        friction_speed = config.friction_speed_factor * problem.state_scale[robot.joint_count :]
        friction_damping = ~robot.model.is_driven * dynamics.friction / friction_speed
        self._dynamics = replace(
            dynamics, friction=0 * dynamics.friction, damping=dynamics.damping + friction_damping
        )
        batch_model = replace(
            create_batch_model(robot),
            control_period=period,
            substep_count=substep_count,
            effort_limit=np.full(robot.joint_count, UNREACHABLE_LIMIT),
            end_stops=np.tile([-UNREACHABLE_LIMIT, UNREACHABLE_LIMIT], (robot.joint_count, 1)),
        )
        self._batch = RobotBatch(batch_model)
        limit_count = self.evaluate_windows(self.window_scale[None]).utilization.shape[1]
        self._command_limit_count = limit_count - self.state_size

    @property
    def command_term_count(self) -> int:
        """The number of limits on each joint's command and effort."""
        return self._command_limit_count // self.driven_count

    def repeat_by_limit(self, *, command: float, speed: float, position: float) -> Array:
        """Return one of the arguments for each utilization, according to its kind."""
        joint_count = self.state_size // 2
        counts = [self._command_limit_count, joint_count, joint_count]
        return np.repeat([command, speed, position], counts)

    def create_rest_window(self, position: Array) -> Array:
        """Return the (window,) input of a robot that rests at the (joints,) `position`."""
        command = self.problem.compute_equilibrium_command(position)
        return np.concatenate([position, 0 * position, np.tile(command, self.history_length + 1)])

    def evaluate_windows(self, windows: Array) -> KnotOutputs:
        """Simulate one step for each of the (knots, window) inputs."""
        position, velocity = np.hsplit(windows[:, : self.state_size], 2)
        commands = windows[:, self.state_size :].reshape(len(windows), -1, self.driven_count)
        drive_commands = commands[:, ::-1].swapaxes(1, 2)[..., None]  # from the oldest
        self._batch.reset(position, velocity, self._dynamics, initial_command=commands[:, -1])
        self._batch.preload_commands(drive_commands[:, :, :-1])
        samples = self._batch.step(drive_commands[:, :, -1:])
        driven_velocity = velocity[:, : self.driven_count]
        utilizations = [
            self._interface.compute_command_utilization(
                self._bounds, commands, driven_velocity, samples.effort[..., 0]
            ),
            self._compute_state_utilization(position, velocity),
        ]
        return KnotOutputs(
            next_state=np.hstack([samples.position[..., 0], samples.velocity[..., 0]]),
            utilization=np.hstack(utilizations),
        )

    def linearize_windows(self, windows: Array, outputs: KnotOutputs) -> KnotOutputs:
        """Return the derivatives of the `outputs` of (knots, window) inputs, in one batch."""
        knot_count, window_size = windows.shape
        steps = DIFFERENCE_STEP * self.window_scale
        perturbed_windows = windows[:, None] + np.diag(steps)
        perturbed = self.evaluate_windows(perturbed_windows.reshape(-1, window_size))

        def differentiate(perturbed_values: Array, values: Array) -> Array:
            changes = perturbed_values.reshape(knot_count, window_size, -1) - values[:, None]
            return changes.swapaxes(1, 2) / steps

        return KnotOutputs(
            next_state=differentiate(perturbed.next_state, outputs.next_state),
            utilization=differentiate(perturbed.utilization, outputs.utilization),
        )

    def _count_history_length(self) -> int:
        dynamics = self.problem.dynamics
        latency = float(dynamics.delay)
        if not self._interface.commands_position:  # a position servo's lag is in the joint's state
            latency += self._config.lag_count * dynamics.lag[: self.driven_count].max()
        length = min(math.ceil(latency / self.period - 1e-9), self._config.max_history_length)
        return max(length, self._interface.limited_history_length)

    def _compute_state_utilization(self, position: Array, velocity: Array) -> Array:
        """Return the (knots, 2 joints) speeds and positions. One without a limit is 0."""
        limits = self.problem.robot.limits
        lower = np.maximum(limits.lower, -UNREACHABLE_LIMIT)
        upper = np.minimum(limits.upper, UNREACHABLE_LIMIT)
        predicted_position = position + self._config.look_ahead_s * velocity
        position_fraction = (2 * predicted_position - lower - upper) / (upper - lower)
        return np.hstack([velocity / limits.speed, position_fraction])
