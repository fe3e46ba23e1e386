"""Position commands, for a `forward_command_controller` on the joints' position interfaces."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandBounds, CommandRange, StreamedInterface
from bpe_ros.commands.braking import BrakingProfile
from bpe_ros.commands.homing import HomingController
from bpe_ros.commands.limiter import create_limiter_bounds
from bpe_ros.commands.linearization import LinearizedDynamics, get_min_servo_lag
from bpe_ros.commands.publishing import CommandPublisher, SentCommand, StreamedCommand
from bpe_ros.commands.response import ResponseMonitor
from bpe_ros.commands.safe_stop import SafeStop
from bpe_ros.commands.state import StateEstimate
from bpe_ros.commands.validation import LimiterFactory, StreamValidator
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.faults import Fault
from bpe_ros.core.trajectory import JOINT_POSITION
from bpe_ros.kernels.limiter import (
    POSITION_RATE_FRACTION,
    RATE_EXCESS_FRACTION,
    LimiterBounds,
    compute_lead_range,
)
from bpe_ros.kernels.model import DriveMode
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.limits import JointLimits
from bpe_ros.robot.spec import RobotSpec


@dataclass(frozen=True)
class PositionConfig:
    """How position commands are monitored and stopped.

    Attributes:
        stall_lead_fraction: the fraction of the maximum lead by which a command must lead a
            stationary joint for the joint to count as stalled.
        min_overdue_time_s: the minimum lateness of an overdue command.
        overdue_period_fraction: the minimum lateness of an overdue command, as a fraction of the
            control period.
        min_following_rate_fraction: the fraction of its command's rate below which a joint is not
            following. A stop holds such a joint at its measured position.
        velocity_noise_tolerances: the speed below which a stationary joint is not following, as a
            multiple of the setting `home_tolerance` per second.
        max_command_age_periods: the maximum number of control periods over which a stop
            extrapolates the last command.
    """

    stall_lead_fraction: float = 0.95
    min_overdue_time_s: float = 0.005
    overdue_period_fraction: float = 0.25
    min_following_rate_fraction: float = 0.25
    velocity_noise_tolerances: float = 3.0
    max_command_age_periods: float = 2.0


DEFAULT_POSITION_CONFIG = PositionConfig()


class PositionHoming(HomingController):
    def compute_command(
        self, goal: Array, position: Array, velocity: Array, last_command: Array
    ) -> Array:
        desired_velocity = self._advance_desired_velocity(goal, last_command, position, velocity)
        return last_command + self._period * desired_velocity


class PositionResponseMonitor(ResponseMonitor):
    """Detects a joint that is stationary while its command has the limiter's maximum lead."""

    def __init__(
        self,
        robot: RobotSpec,
        state: StateEstimate,
        position_config: PositionConfig = DEFAULT_POSITION_CONFIG,
    ) -> None:
        super().__init__(robot, state)
        max_lead = create_limiter_bounds(self._limits, self._period, state.tolerance).max_lead
        self._deadband = position_config.stall_lead_fraction * max_lead

    def check_response(self, command: Array) -> Fault | None:
        error = command - self._state.filtered_position
        symptom = (
            "does not follow its position commands, "
            "unless its servo sags or sticks by more than home_tolerance"
        )
        return self._check_stall(error, self._deadband, self._config.timeout_s, symptom)


class PositionValidator(StreamValidator):
    """Replaces overdue commands by braking, since a joint stops abruptly if commands cease."""

    def __init__(
        self,
        robot: RobotSpec,
        state: StateEstimate,
        publisher: CommandPublisher,
        create_limiter: LimiterFactory,
        response_monitor: ResponseMonitor,
        config: PositionConfig = DEFAULT_POSITION_CONFIG,
    ) -> None:
        super().__init__(robot, state, publisher, create_limiter, response_monitor)
        period_based_time = self._period * config.overdue_period_fraction
        self._overdue_time = max(config.min_overdue_time_s, period_based_time)

    def publish_due_command(self) -> None:
        period = self._period
        substitute_command = None
        while isinstance(self._last_sent, StreamedCommand) and self._last_sent.rate.any():
            last_sent = self._last_sent
            due_time = last_sent.send_time + period
            if self._state.get_monotonic_time() < due_time + self._overdue_time:
                break
            profile = BrakingProfile(self._state.limits, last_sent.command, last_sent.rate)
            step = profile.compute_velocity(period) * period
            substitute_command = self._limit_command(last_sent.command + step, due_time)
        if substitute_command is not None:
            self._publisher.publish_command(substitute_command)


class PositionRampStop(SafeStop):
    """Continues the commands along a braking profile, near the measured positions."""

    def __init__(
        self,
        state: StateEstimate,
        publisher: CommandPublisher,
        last_sent: SentCommand | None,
        position_config: PositionConfig = DEFAULT_POSITION_CONFIG,
    ) -> None:
        super().__init__(state, publisher, last_sent)
        self._position_config = position_config
        stop_period = self._config.command_period_s
        position = self._initial_position
        velocity = self._initial_velocity
        self._profile_time_offset = 0.0
        if isinstance(last_sent, StreamedCommand):
            is_stalled = self._find_stalled_joints(last_sent)
            position = np.where(is_stalled, position, last_sent.command)
            velocity = np.where(is_stalled, 0.0, last_sent.rate)
            max_age = position_config.max_command_age_periods * last_sent.period
            command_age = min(state.get_monotonic_time() - last_sent.send_time, max_age)
            # Each command is the position at the middle of its period.
            self._profile_time_offset = command_age - (last_sent.period + stop_period) / 2
        self._profile = BrakingProfile(state.limits, position, velocity)
        self._bounds = create_limiter_bounds(state.limits, stop_period, state.tolerance)
        self._ramp_duration = self._profile.duration - self._profile_time_offset

    def _find_stalled_joints(self, last_sent: StreamedCommand) -> Mask:
        """Return the joints that a valid state shows not to be following their commands."""
        state = self._state
        config = self._position_config
        noise_speed = config.velocity_noise_tolerances * state.tolerance * state.limits.unit_scale
        is_stationary = state.stationary_duration > self._config.stall_duration_s
        min_speed = np.maximum(
            abs(last_sent.rate) * config.min_following_rate_fraction,
            np.where(is_stationary, noise_speed, 0.0),
        )
        return self._is_state_valid & (abs(state.velocity) < min_speed)

    def _publish_command(self, target_time: float) -> None:
        state = self._state
        command = self._profile.compute_position(target_time + self._profile_time_offset)
        if state.check_validity(is_moving=True) is None:
            position = state.extrapolated_position + state.turn_offset
            lower, upper = compute_lead_range(self._bounds, position, state.velocity)
            command = np.clip(command, lower, upper)
        self._publisher.publish_command(command)


class PositionInterface(StreamedInterface):
    """Commands are in rad or m."""

    name = "position"
    drive_mode = DriveMode.POSITION
    commanded_signal = JOINT_POSITION
    default_lag_s = 0.025
    default_topic = "/forward_position_controller/commands"
    exploration_scale = 0.05
    # A position command that depends strongly on the velocity makes the servo chatter.
    velocity_input_scale = 10.0
    limited_history_length = 2
    homing_class = PositionHoming
    response_monitor_class = PositionResponseMonitor
    validator_class = PositionValidator
    safe_stop_class = PositionRampStop

    @property
    def setting_advice(self) -> str:
        return f"{super().setting_advice}, or policy:=dmp for a trajectory controller"

    def get_command_range(
        self, limits: JointLimits, home: Array, goal: Array, reach: float
    ) -> CommandRange:
        return CommandRange(center=home, amplitude=abs(goal - home) + reach * limits.unit_scale)

    def get_command_bounds(self, bounds: LimiterBounds) -> CommandBounds:
        max_change = POSITION_RATE_FRACTION * bounds.speed * bounds.period
        return CommandBounds(bounds.lower, bounds.upper, max_change)

    def get_command_scale(self, limits: JointLimits, time_constant: float) -> Array:
        return limits.speed * time_constant

    def compute_command_utilization(
        self, bounds: LimiterBounds, commands: Array, velocity: Array, effort: Array
    ) -> Array:
        rates = (commands[:, :2] - commands[:, 1:3]) / bounds.period
        rate = rates[:, 0]
        acceleration = (rate - rates[:, 1]) / bounds.period
        return np.hstack(
            [
                rate / (POSITION_RATE_FRACTION * bounds.speed),
                (rate - velocity) / (RATE_EXCESS_FRACTION * bounds.speed),
                acceleration / bounds.acceleration,
                effort / bounds.effort,
            ]
        )

    def compute_equilibrium_command(
        self, position: Array, gravity_torque: Array, gain: Array
    ) -> Array:
        return position

    def linearize_drives(
        self, model: LinearizedDynamics, dynamics: DynamicsParameters, period: float
    ) -> LinearizedDynamics:
        selection = np.eye(model.driven_count, model.joint_count)
        position_error = np.hstack([-selection, 0 * selection, np.eye(model.driven_count)])
        desired_velocity = position_error / model.get_servo_lag(dynamics, period)
        return model.with_velocity_servos(desired_velocity, get_min_servo_lag(period))
