"""The errors in a model of the dynamics that a swing-up is trained to tolerate."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.robot.prior import create_dynamics_prior
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.simulation.dynamics_model import DynamicsModel

OMITTED_NAMES = ("friction", "lag", "delay")  # a robot has more of these than its URDF


def _create_sigma_factors() -> dict[str, float]:
    return {
        "mass": 0.6,
        "center": 0.02,  # a center of mass beside its link moves the goal, whatever the controller
        "tensor": 0.7,
        "gain": 0.6,
        "damping": 0.15,
        "friction": 0.5,
        "armature": 0.3,
        "lag": 0.5,
        "delay": 0.7,
    }


@dataclass(frozen=True)
class ModelErrorConfig:
    """The distribution of errors.

    Attributes:
        sigma_factors: the typical errors of a URDF, as factors on the prior's standard deviations.
        min_scale: the smallest fraction of those errors in any sample. Small errors guide the
            search for a robot that can tolerate no large ones.
        fitted_scale: the largest fraction of those errors that is added to a fitted model, for the
            effects that it cannot represent.
        sample_count: the number of samples of each of two groups.
    """

    sigma_factors: Mapping[str, float] = field(default_factory=_create_sigma_factors)
    min_scale: float = 0.05
    fitted_scale: float = 0.4
    sample_count: int = 64


DEFAULT_ERROR_CONFIG = ModelErrorConfig()


def create_urdf_model(
    robot: RobotSpec, config: ModelErrorConfig = DEFAULT_ERROR_CONFIG
) -> DynamicsModel:
    """Return a model that scores with the URDF's dynamics, and trains with errors in them.

    Half of the training samples have the typical errors of a URDF, and the others have less.
    """
    reduced_scales = np.geomspace(config.min_scale, 1, config.sample_count)
    scales = np.append(np.ones(config.sample_count), reduced_scales)
    mode = robot.nominal_dynamics
    return DynamicsModel(
        posterior=DynamicsPosterior(mode, mode.repeat_batch(1)),
        samples_posterior=True,  # for the error in the initial state
        training_posterior=DynamicsPosterior(
            mode, _sample_dynamics(robot, mode, scales, config, OMITTED_NAMES)
        ),
    )


def add_fit_errors(
    robot: RobotSpec, posterior: DynamicsPosterior, config: ModelErrorConfig = DEFAULT_ERROR_CONFIG
) -> DynamicsPosterior:
    """Return the samples of a fitted `posterior`, and as many with other errors."""
    sample_count = posterior.sample_count
    scales = np.linspace(config.min_scale, config.fitted_scale, sample_count)
    batches = (
        posterior.samples.broadcast_batch(sample_count),
        _sample_dynamics(robot, posterior.mode, scales, config),
    )
    samples = {
        field.name: np.concatenate([getattr(batch, field.name) for batch in batches])
        for field in fields(DynamicsParameters)
    }
    return DynamicsPosterior(posterior.mode, DynamicsParameters(**samples))


def _sample_dynamics(
    robot: RobotSpec,
    center: DynamicsParameters,
    scales: Array,
    config: ModelErrorConfig,
    omitted_names: tuple[str, ...] = (),
) -> DynamicsParameters:
    """Return one sample for each of `scales`. The fields `omitted_names` can only increase."""
    prior = create_dynamics_prior(robot, center).scale_sigmas(**config.sigma_factors)
    noise = np.random.default_rng(0).standard_normal((len(scales), prior.parameter_count))
    is_omitted = prior.select_parameters(*omitted_names)
    noise[:, is_omitted] = abs(noise[:, is_omitted])
    return prior.compute_dynamics(scales[:, None] * noise)
