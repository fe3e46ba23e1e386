"""Homing and braking with effort commands."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.homing import HomingController
from bpe_ros.core.arrays import Array
from bpe_ros.robot.spec import RobotSpec


@dataclass(frozen=True)
class ComputedTorqueConfig:
    """The gains of the control law, and of its estimate of unmodeled friction.

    Attributes:
        bandwidth_rad_s: the closed-loop bandwidth, which is low so that the law tolerates delay.
        max_bandwidth_per_period: the maximum product of the bandwidth and the control period, in
            rad.
        max_setpoint_error_rad: the maximum lead of the set point over a joint, which bounds the
            effort.
        saturation_decay: the factor on the set point error in each period of effort saturation.
        feedforward_error_fraction: the fraction of the bandwidth times the set point error that is
            added to the velocity of the friction feedforward.
        friction_saturation_fraction: the fraction of the homing speed at which the Coulomb friction
            feedforward saturates.
        stall_distance_rad: the displacement below which motion cannot be distinguished from noise.
        stall_duration_s: the duration of a stall after which the friction estimate grows.
        friction_adaptation_hz: the exponential rate at which the friction estimate grows or decays.
        initial_friction_rad_s2: the acceleration that, times a joint's inertia, gives the effort
            from which the friction estimate starts to grow.
        max_friction_fraction: the maximum friction estimate, as a fraction of the effort limit.
        overspeed_factor: the multiple of the homing speed above which the friction estimate is
            halved in each period. Too high an estimate makes a joint with delay chatter.
    """

    bandwidth_rad_s: float = 8.0
    max_bandwidth_per_period: float = 0.12
    max_setpoint_error_rad: float = 0.5
    saturation_decay: float = 0.9
    feedforward_error_fraction: float = 0.25
    friction_saturation_fraction: float = 0.25
    stall_distance_rad: float = 0.035
    stall_duration_s: float = 0.8
    friction_adaptation_hz: float = 2.0
    initial_friction_rad_s2: float = 2.0
    max_friction_fraction: float = 0.5
    overspeed_factor: float = 2.0


DEFAULT_COMPUTED_TORQUE_CONFIG = ComputedTorqueConfig()


class ComputedTorqueHoming(HomingController):
    """Computed torque, with a set point that advances until it overcomes any model error."""

    def __init__(
        self,
        robot: RobotSpec,
        max_speed: Array,
        torque_config: ComputedTorqueConfig = DEFAULT_COMPUTED_TORQUE_CONFIG,
    ) -> None:
        super().__init__(robot, max_speed)
        self._torque_config = torque_config
        self._bandwidth = min(
            torque_config.bandwidth_rad_s, torque_config.max_bandwidth_per_period / self._period
        )
        unit_scale = self._limits.unit_scale
        inertia = robot.rigid_body_dynamics.compute_effective_inertia(robot.home)
        driven_inertia = inertia[: self._driven_count]
        self._initial_friction = torque_config.initial_friction_rad_s2 * driven_inertia * unit_scale
        self._max_setpoint_error = torque_config.max_setpoint_error_rad * unit_scale

    def reset(self) -> None:
        super().reset()
        self._setpoint_error = np.zeros(self._driven_count)
        self._stall_position = np.zeros(self._driven_count)
        self._stall_duration = np.zeros(self._driven_count)
        self._friction_estimate = np.zeros(self._driven_count)

    def compute_command(
        self, goal: Array, position: Array, velocity: Array, last_command: Array
    ) -> Array:
        driven_position = position[: self._driven_count]
        driven_velocity = velocity[: self._driven_count]
        desired_velocity = self._advance_desired_velocity(goal, driven_position, position, velocity)
        velocity_error = desired_velocity - driven_velocity
        bandwidth = self._bandwidth
        acceleration = bandwidth * (bandwidth * self._setpoint_error + 2 * velocity_error)
        effort = self._compute_compliant_effort(position, velocity, acceleration)
        self._update_friction_estimate(driven_position, driven_velocity, desired_velocity)
        effort = self._add_friction_feedforward(effort, desired_velocity)
        self._update_setpoint_error(velocity_error, effort)
        return effort

    def compute_braking_command(self, position: Array, velocity: Array) -> Array:
        driven_position = position[: self._driven_count]
        driven_velocity = velocity[: self._driven_count]
        time_to_limit = self._limits.compute_max_braking_time(driven_position, driven_velocity) / 2
        braking_time = np.minimum(self._limits.compute_braking_time(driven_velocity), time_to_limit)
        # The velocity gain must not exceed the velocity gain of homing, twice the bandwidth.
        braking_time = np.maximum(braking_time, 0.5 / self._bandwidth)
        return self._compute_effort(position, velocity, -driven_velocity / braking_time)

    def _add_friction_feedforward(self, effort: Array, desired_velocity: Array) -> Array:
        config = self._torque_config
        dynamics = self._robot.nominal_dynamics
        correction = self._bandwidth * self._setpoint_error * config.feedforward_error_fraction
        feedforward_velocity = desired_velocity + correction
        effort = effort + dynamics.damping[: self._driven_count] * feedforward_velocity
        friction = dynamics.friction[: self._driven_count] + self._friction_estimate
        saturation_speed = config.friction_saturation_fraction * self._max_speed
        return effort + friction * np.clip(feedforward_velocity / saturation_speed, -1, 1)

    def _update_setpoint_error(self, velocity_error: Array, effort: Array) -> None:
        integrated_error = np.clip(
            self._setpoint_error + self._period * velocity_error,
            -self._max_setpoint_error,
            self._max_setpoint_error,
        )
        decayed_error = self._torque_config.saturation_decay * self._setpoint_error
        is_within_limit = abs(effort) < self._limits.effort
        self._setpoint_error = np.where(is_within_limit, integrated_error, decayed_error)

    def _update_friction_estimate(
        self, position: Array, velocity: Array, desired_velocity: Array
    ) -> None:
        """Estimate the friction that the URDF omits. The estimate grows during a stall."""
        config = self._torque_config
        unit_scale = self._limits.unit_scale
        is_stationary = (
            abs(position - self._stall_position) < config.stall_distance_rad * unit_scale
        )
        min_desired_speed = self._config.approach_gain_hz * config.stall_distance_rad * unit_scale
        is_stalled = is_stationary & (abs(desired_velocity) > min_desired_speed)
        self._stall_position = np.where(is_stalled, self._stall_position, position)
        self._stall_duration = np.where(is_stalled, self._stall_duration + self._period, 0.0)

        adaptation_step = config.friction_adaptation_hz * self._period
        growth = adaptation_step * (self._friction_estimate + self._initial_friction)
        growth = np.where(self._stall_duration > config.stall_duration_s, growth, 0.0)
        max_friction = self._limits.effort * config.max_friction_fraction
        estimate = np.minimum(self._friction_estimate + growth, max_friction)

        speed_ratio = abs(velocity) / self._max_speed
        divisor = np.where(speed_ratio > 1, 1 + adaptation_step, 1.0)
        divisor = np.where(speed_ratio > config.overspeed_factor, 2.0, divisor)
        self._friction_estimate = estimate / divisor

    def _compute_compliant_effort(
        self, position: Array, velocity: Array, acceleration: Array
    ) -> Array:
        """Return the (driven,) effort that cancels only half of the passive joints' reaction.

        With a delay, canceling the whole reaction would excite the passive joints' oscillation.
        """
        effort = self._compute_effort(position, velocity, acceleration)
        if self._driven_count == self._robot.joint_count:
            return effort
        is_driven = self._robot.model.is_driven
        # The same state, but with the passive joints at rest at home.
        resting_position = np.where(is_driven, position, self._robot.home)
        resting_velocity = np.where(is_driven, velocity, 0.0)
        return (effort + self._compute_effort(resting_position, resting_velocity, acceleration)) / 2

    def _compute_effort(self, position: Array, velocity: Array, acceleration: Array) -> Array:
        """Return the (driven,) effort for a (driven,) `acceleration`, without damping and friction.

        The passive joints accelerate freely.
        """
        dynamics = self._robot.rigid_body_dynamics
        passive = slice(self._driven_count, None)
        joint_count = self._robot.joint_count
        locked_acceleration = np.pad(acceleration, (0, joint_count - self._driven_count))
        perturbed_accelerations = locked_acceleration + np.eye(joint_count)[passive]
        accelerations = np.vstack([locked_acceleration, perturbed_accelerations])
        efforts = dynamics.compute_inverse_dynamics(position, velocity, accelerations)
        locked_effort = efforts[0]
        passive_mass_rows = efforts[1:] - locked_effort
        reaction = np.linalg.solve(passive_mass_rows[:, passive], locked_effort[passive])
        effort = locked_effort - reaction @ passive_mass_rows
        return (effort - dynamics.compute_friction_torque(velocity))[: self._driven_count]
