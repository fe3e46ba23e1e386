"""Scores a motion by what its efforts would reveal about the dynamics."""

from collections.abc import Sequence

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.identification.excitation.fourier import FourierCycle
from bpe_ros.identification.regression.payload_prior import PayloadPrior
from bpe_ros.identification.regression.regressor import (
    WindowStates,
    compute_parameter_jacobian,
    compute_regressor,
)
from bpe_ros.robot.prior import create_dynamics_prior
from bpe_ros.robot.spec import RobotSpec


class InformationCriterion:
    """The Bayesian D-optimality criterion of the torque regression, linearized at the prior.

    Args:
        sample_count: the number of samples of one cycle.
        noise_fraction: the assumed standard deviation of a sample, over the effort limit.
        payload_sigmas: the assumed payload, in standard deviations of its prior. The center of a
            massless payload would have no effect.
    """

    def __init__(
        self, robot: RobotSpec, sample_count: int, noise_fraction: float, payload_sigmas: float
    ) -> None:
        self._robot = robot
        self._sample_count = sample_count
        self._noise_sigma = noise_fraction * robot.limits.effort
        prior = PayloadPrior(create_dynamics_prior(robot), robot)
        parameters = np.where(prior.is_payload_mass, payload_sigmas, 0.0)
        self._jacobian = compute_parameter_jacobian(prior.compute_dynamics, parameters)

    def compute_gains(self, cycles: Sequence[FourierCycle]) -> Array:
        """Return the (cycles,) expected reductions of the posterior's entropy, in nats."""
        derivatives = [
            [
                cycle.compute_derivative(cycle.sample_times(self._sample_count), order)
                for order in range(3)
            ]
            for cycle in cycles
        ]
        states = WindowStates(np.concatenate(derivatives, axis=1)[:, :, None])  # one sample each
        robot = self._robot
        regressor = compute_regressor(robot.model.tree, robot.gravity, states, np.ones(1))
        sensitivity = (regressor / self._noise_sigma[:, None]) @ self._jacobian
        parameter_count = sensitivity.shape[-1]
        sensitivity = sensitivity.reshape(len(cycles), -1, parameter_count)
        precision = np.eye(parameter_count) + sensitivity.swapaxes(1, 2) @ sensitivity
        return np.linalg.slogdet(precision)[1] / 2
