"""The base class of the controllers that move a robot slowly to a goal with streamed commands."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.limiter import create_limiter_bounds
from bpe_ros.core.arrays import Array
from bpe_ros.robot.limits import JointLimits
from bpe_ros.robot.spec import RobotSpec


@dataclass(frozen=True)
class HomingConfig:
    """The velocity profile of homing.

    Attributes:
        approach_gain_hz: the ratio of the speed to the remaining distance, near the goal.
        max_gain_per_period: the maximum product of the approach gain and the control period, for
            stability.
        ramp_time_s: the time in which the speed rises from zero.
        max_speed_fraction: the fraction of a joint's speed limit that homing may use.
        sway_damping_ratio: the desired damping ratio of the sway, which is the oscillation of the
            passive joints.
        sway_lead_periods: the number of control periods by which the sway is predicted, to
            compensate for the drives' delay.
        sway_coupling_cutoff: the relative singular value of the inertial coupling between driven
            and passive joints below which the drives have no effect.
    """

    approach_gain_hz: float = 2.5
    max_gain_per_period: float = 0.3
    ramp_time_s: float = 0.4
    max_speed_fraction: float = 0.5
    sway_damping_ratio: float = 0.35
    sway_lead_periods: float = 2.0
    sway_coupling_cutoff: float = 1e-3


DEFAULT_HOMING_CONFIG = HomingConfig()


def compute_homing_speed(
    limits: JointLimits, speed_setting: float, config: HomingConfig = DEFAULT_HOMING_CONFIG
) -> Array:
    """Return each joint's maximum speed, for the setting `homing_speed` in rad/s."""
    return np.minimum(speed_setting * limits.unit_scale, limits.speed * config.max_speed_fraction)


class HomingController(ABC):
    """Moves the driven joints along a straight line in joint space, at up to (driven,) `max_speed`.

    The controller also damps the oscillation of passive joints, like a crane's anti-sway control.
    """

    def __init__(
        self, robot: RobotSpec, max_speed: Array, config: HomingConfig = DEFAULT_HOMING_CONFIG
    ) -> None:
        self._robot = robot
        self._limits = robot.driven_limits
        self._driven_count = robot.driven_count
        self._period = robot.control_period
        self._max_speed = max_speed
        self._config = config
        self._sway_gain = self._compute_sway_gain()
        max_acceleration = create_limiter_bounds(self._limits, self._period).acceleration
        self._approach_gain = min(
            config.approach_gain_hz,
            config.max_gain_per_period / self._period,
            (max_acceleration / max_speed).min(),
        )
        self.reset()

    def reset(self) -> None:
        """Start a new motion from rest."""
        self._elapsed_time = 0.0

    @abstractmethod
    def compute_command(
        self, goal: Array, position: Array, velocity: Array, last_command: Array
    ) -> Array:
        """Return the (driven,) command of the next period.

        Args:
            goal, last_command: (driven,) the goal position, and the command of the previous period.
            position, velocity: (joints,) the measured state, including the passive joints.
        """

    def compute_braking_command(self, position: Array, velocity: Array) -> Array | None:
        """Return a command that slows the robot, or None if the safe stop brakes it."""
        return None

    def _advance_desired_velocity(
        self, goal: Array, origin: Array, position: Array, velocity: Array
    ) -> Array:
        """Advance the ramp, and return the velocity from (driven,) `origin` to `goal`."""
        self._elapsed_time += self._period
        displacement = self._limits.compute_displacement(start=origin, end=goal)
        desired_velocity = self._limit_speed(self._approach_gain * displacement)
        sway_velocity = self._sway_gain @ self._predict_sway(position, velocity)
        desired_velocity = self._limit_speed(desired_velocity + sway_velocity)
        return desired_velocity * min(1, self._elapsed_time / self._config.ramp_time_s)

    def _predict_sway(self, position: Array, velocity: Array) -> Array:
        """Return the (passive,) deflections from home, as sines for the revolute joints."""
        passive = slice(self._driven_count, None)
        deflection = (position - self._robot.home)[passive]
        is_prismatic = self._robot.limits.is_prismatic[passive]
        deflection = np.where(is_prismatic, deflection, np.sin(deflection))
        return deflection + self._config.sway_lead_periods * self._period * velocity[passive]

    def _compute_sway_gain(self) -> Array:
        """Return the (driven, passive) map from deflections to the velocities that damp them."""
        dynamics = self._robot.rigid_body_dynamics
        mass_matrix = dynamics.compute_mass_matrix(self._robot.home)
        stiffness = dynamics.compute_gravity_stiffness(self._robot.home)
        impedance = np.sqrt(np.clip(stiffness.diagonal() * mass_matrix.diagonal(), 0, None))
        coupling = mass_matrix[self._driven_count :, : self._driven_count]
        inverse_coupling = np.linalg.pinv(coupling, self._config.sway_coupling_cutoff)
        passive_impedance = impedance[self._driven_count :]
        return inverse_coupling * 2 * self._config.sway_damping_ratio * passive_impedance

    def _limit_speed(self, velocity: Array) -> Array:
        """Return `velocity` scaled uniformly to the maximum speed, which preserves direction."""
        return velocity / max(1, (abs(velocity) / self._max_speed).max())
