"""A robot's dynamics linearized about an equilibrium, for a linear-quadratic regulator."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.robot.dynamics import DynamicsParameters


@dataclass(frozen=True, eq=False)
class LinearizedDynamics:
    """The linear model `mass_matrix @ acceleration = force_matrix @ x`.

    The vector x concatenates the position errors, the velocity errors and the command errors.

    Attributes:
        mass_matrix: (joints, joints) the coefficients of the joint accelerations.
        force_matrix: (joints, 2 joints + driven) the derivative of the joint forces with respect to
            x.
    """

    mass_matrix: Array
    force_matrix: Array

    @property
    def joint_count(self) -> int:
        return len(self.mass_matrix)

    @property
    def driven_count(self) -> int:
        return self.force_matrix.shape[1] - 2 * self.joint_count

    def get_servo_lag(self, dynamics: DynamicsParameters, period: float) -> Array:
        """Return the (driven, 1) time constants, which are at least `get_min_servo_lag`."""
        return np.maximum(dynamics.lag[: self.driven_count], get_min_servo_lag(period))[:, None]

    def with_velocity_servos(self, desired_velocity: Array, time_constant: Array | float) -> Self:
        """Return a model in which each driven joint tracks a velocity, regardless of load.

        Args:
            desired_velocity: (driven, 2 joints + driven) the matrix that maps x to the desired
                velocities.
            time_constant: the servos' time constant in s, as a scalar or (driven, 1).
        """
        driven_count = self.driven_count
        mass_matrix = np.copy(self.mass_matrix)
        mass_matrix[:driven_count] = np.eye(driven_count, self.joint_count)
        velocity_selection = np.eye(driven_count, self.force_matrix.shape[1], k=self.joint_count)
        force_matrix = np.copy(self.force_matrix)
        force_matrix[:driven_count] = (desired_velocity - velocity_selection) / time_constant
        return type(self)(mass_matrix=mass_matrix, force_matrix=force_matrix)


def get_min_servo_lag(period: float) -> float:
    """Return the time constant, in s, of an ideal servo that is commanded every `period`."""
    return period / 4
