"""Velocity commands, for a `forward_command_controller` on the joints' velocity interfaces."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandBounds, CommandRange, StreamedInterface
from bpe_ros.commands.braking import BrakingProfile
from bpe_ros.commands.homing import HomingController
from bpe_ros.commands.linearization import LinearizedDynamics
from bpe_ros.commands.publishing import CommandPublisher, SentCommand, StreamedCommand
from bpe_ros.commands.response import ResponseMonitor
from bpe_ros.commands.safe_stop import SafeStop
from bpe_ros.commands.state import StateEstimate
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault
from bpe_ros.core.trajectory import JOINT_VELOCITY
from bpe_ros.kernels.limiter import MIN_VELOCITY_RISE_TIME_S, LimiterBounds
from bpe_ros.kernels.model import DriveMode
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.limits import JointLimits
from bpe_ros.robot.prior import DEFAULT_PRIOR_CONFIG
from bpe_ros.robot.spec import RobotSpec


@dataclass(frozen=True)
class VelocityConfig:
    """How velocity commands are monitored and stopped.

    Attributes:
        min_deadband_rad: the minimum deadband on the integral of the commands to a stationary
            joint.
        deadband_tolerances: the deadband as a multiple of the setting `home_tolerance`, which
            applies if it exceeds `min_deadband_rad`.
        stall_timeout_s: the time for which the integral may exceed the deadband. The default is the
            maximum command delay of a robot.
        stop_latency_factor: the multiple of `SafeStopConfig.latency_s` for which a joint is assumed
            to keep its velocity after a stop.
    """

    min_deadband_rad: float = 0.15
    deadband_tolerances: float = 3.0
    stall_timeout_s: float = DEFAULT_PRIOR_CONFIG.max_delay_s
    stop_latency_factor: float = 5.0


DEFAULT_VELOCITY_CONFIG = VelocityConfig()


class VelocityHoming(HomingController):
    def compute_command(
        self, goal: Array, position: Array, velocity: Array, last_command: Array
    ) -> Array:
        driven_position = position[: self._driven_count]
        return self._advance_desired_velocity(goal, driven_position, position, velocity)


class VelocityResponseMonitor(ResponseMonitor):
    """Integrates the commands that each joint has received since it last moved."""

    def __init__(
        self,
        robot: RobotSpec,
        state: StateEstimate,
        velocity_config: VelocityConfig = DEFAULT_VELOCITY_CONFIG,
    ) -> None:
        super().__init__(robot, state)
        self._stall_timeout = velocity_config.stall_timeout_s
        tolerance_deadband = velocity_config.deadband_tolerances * state.tolerance
        deadband = max(velocity_config.min_deadband_rad, tolerance_deadband)
        self._deadband = deadband * self._limits.unit_scale

    def reset(self) -> None:
        super().reset()
        self._command_integral = np.zeros(self._robot.driven_count)

    def check_response(self, command: Array) -> Fault | None:
        is_stationary = self._state.stationary_duration > self._period
        integral = self._command_integral + self._period * command
        self._command_integral = np.where(is_stationary, integral, 0.0)
        symptom = "does not follow its velocity commands"
        return self._check_stall(
            self._command_integral, self._deadband, self._stall_timeout, symptom
        )


class VelocityRampStop(SafeStop):
    """Ramps the commands down to zero."""

    needs_initial_state = False

    def __init__(
        self,
        state: StateEstimate,
        publisher: CommandPublisher,
        last_sent: SentCommand | None,
        velocity_config: VelocityConfig = DEFAULT_VELOCITY_CONFIG,
    ) -> None:
        super().__init__(state, publisher, last_sent)
        if isinstance(last_sent, StreamedCommand):
            velocity = last_sent.command
        elif self._is_state_valid:
            velocity = self._initial_velocity
        else:
            velocity = np.zeros_like(self._initial_velocity)
        position = np.nan_to_num(self._initial_position)
        if self._is_state_valid:
            # A controller that has stopped following must not start again at speed.
            is_moving = state.stationary_duration < self._config.stall_duration_s
            velocity = np.where(is_moving, velocity, 0.0)
        else:
            position = position + velocity * (state.get_robot_time() - state.stamp)
        coasting_time = velocity_config.stop_latency_factor * self._config.latency_s
        self._profile = BrakingProfile(state.limits, position + coasting_time * velocity, velocity)
        self._ramp_duration = self._profile.duration

    def _publish_command(self, target_time: float) -> None:
        self._publisher.publish_command(self._profile.compute_velocity(target_time))


class VelocityInterface(StreamedInterface):
    """Commands are in rad/s or m/s."""

    name = "velocity"
    drive_mode = DriveMode.VELOCITY
    commanded_signal = JOINT_VELOCITY
    default_topic = "/forward_velocity_controller/commands"
    exploration_scale = 0.03
    homing_class = VelocityHoming
    response_monitor_class = VelocityResponseMonitor
    safe_stop_class = VelocityRampStop

    def compute_command_span(self, commands: Array, time: Array) -> float:
        return float(np.ptp(np.cumsum(commands * np.diff(time))))

    def get_command_range(
        self, limits: JointLimits, home: Array, goal: Array, reach: float
    ) -> CommandRange:
        return CommandRange(center=np.zeros_like(limits.speed), amplitude=limits.speed)

    def get_command_bounds(self, bounds: LimiterBounds) -> CommandBounds:
        max_acceleration = np.minimum(bounds.speed / MIN_VELOCITY_RISE_TIME_S, bounds.acceleration)
        return CommandBounds(-bounds.speed, bounds.speed, max_acceleration * bounds.period)

    def get_command_scale(self, limits: JointLimits, time_constant: float) -> Array:
        return limits.speed

    def compute_command_utilization(
        self, bounds: LimiterBounds, commands: Array, velocity: Array, effort: Array
    ) -> Array:
        change = commands[:, 0] - commands[:, 1]
        max_change = self.get_command_bounds(bounds).max_change
        return np.hstack([change / max_change, effort / bounds.effort])

    def compute_equilibrium_command(
        self, position: Array, gravity_torque: Array, gain: Array
    ) -> Array:
        return np.zeros_like(position)

    def linearize_drives(
        self, model: LinearizedDynamics, dynamics: DynamicsParameters, period: float
    ) -> LinearizedDynamics:
        state_columns = np.zeros((model.driven_count, 2 * model.joint_count))
        command_columns = np.diag(dynamics.gain[: model.driven_count])
        desired_velocity = np.hstack([state_columns, command_columns])
        return model.with_velocity_servos(desired_velocity, model.get_servo_lag(dynamics, period))
