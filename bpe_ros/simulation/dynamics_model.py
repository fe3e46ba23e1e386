"""Selects the dynamics parameters and the initial state of each simulated episode."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.robot.prior import create_dynamics_prior
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.simulation.backends.base import BatchConditions
from bpe_ros.tasks.base import Task
from bpe_ros.tasks.robot import RobotTask

# The row count is prime, so that a row is independent of the posterior sample of the same index.
# A row has at least one column for each joint.
HOMING_ERROR_TABLE_SHAPE = (257, 100)


@dataclass(frozen=True)
class DynamicsSamplingConfig:
    """The perturbations of episodes that sample a posterior.

    Attributes:
        homing_position_sigma_rad: the standard deviation of the error in the initial position.
        homing_velocity_factor_hz: the ratio of the initial velocity's standard deviation to the
            initial position's.
    """

    homing_position_sigma_rad: float = 0.015
    homing_velocity_factor_hz: float = 2.0


@dataclass(frozen=True, eq=False)
class DynamicsModel:
    """The distribution of dynamics parameters that a simulation uses.

    Attributes:
        posterior: the posterior that replaces the robot's default dynamics, or None.
        samples_posterior: whether each episode uses the sample at its `posterior_index`, and starts
            with a homing error. Otherwise all episodes use the posterior's mode.
        training_posterior: a wider distribution that replaces `posterior` in the training episodes
            of a swing-up, which are those with the balance penalty; or None.
    """

    posterior: DynamicsPosterior | None = None
    samples_posterior: bool = False
    training_posterior: DynamicsPosterior | None = None
    config: DynamicsSamplingConfig = DynamicsSamplingConfig()

    def get_most_likely_dynamics(self, robot: RobotSpec) -> DynamicsParameters:
        """Return the dynamics before any sampling or randomization."""
        if self.posterior is None:
            return robot.default_dynamics
        return self.posterior.mode

    def resolve_conditions(
        self, robot: RobotSpec, conditions: EpisodeConditions
    ) -> BatchConditions:
        """Return the initial state and the dynamics of each of the K episodes."""
        dynamics = self.get_most_likely_dynamics(robot)
        position = conditions.position
        velocity = conditions.velocity
        indices = conditions.posterior_index
        posterior = self.posterior
        if conditions.apply_balance_penalty and self.training_posterior is not None:
            posterior = self.training_posterior
        if posterior is not None and self.samples_posterior and indices is not None:
            dynamics = posterior.select_samples(indices)
            position, velocity = self._add_homing_error(robot, conditions, indices)
        if (conditions.mass_scale != 1).any() or conditions.delay_periods.any():
            delay = dynamics.delay + robot.control_period * conditions.delay_periods
            dynamics = replace(dynamics.scale_masses(conditions.mass_scale), delay=delay)
        return BatchConditions(
            position=position,
            velocity=velocity,
            dynamics=dynamics,
            holding_effort=robot.holding_effort,
        )

    def _add_homing_error(
        self, robot: RobotSpec, conditions: EpisodeConditions, indices: Indices
    ) -> tuple[Array, Array]:
        """Return perturbed positions and velocities. The error vanishes at a position limit."""
        position = conditions.position
        velocity = conditions.velocity
        if not robot.command_interface.is_streamed:
            # A trajectory starts at home, so an error would be a step in the tracker's reference.
            return position, velocity
        error_table = _sample_homing_errors(self.config.homing_position_sigma_rad)
        errors = error_table[indices % len(error_table)]
        limits = robot.limits
        limit_distance = np.minimum(position - limits.lower, limits.upper - position)
        position_scale = limit_distance.clip(0, limits.unit_scale)
        velocity_scale = self.config.homing_velocity_factor_hz * position_scale
        return (
            position + position_scale * errors[:, : robot.joint_count],
            velocity + velocity_scale * errors[:, -robot.joint_count :],
        )


def create_default_dynamics_model(task: Task) -> DynamicsModel:
    """Return the dynamics model of `task` before any fit. A swing-up samples a narrowed prior."""
    if not isinstance(task, RobotTask) or task.prior_sigma_scale is None:
        return DynamicsModel()
    posterior = create_dynamics_prior(task.robot).create_scaled_posterior(task.prior_sigma_scale)
    return DynamicsModel(posterior=posterior, samples_posterior=True)


@cache
def _sample_homing_errors(sigma: float) -> Array:
    return np.random.default_rng(0).normal(0, sigma, HOMING_ERROR_TABLE_SHAPE)
