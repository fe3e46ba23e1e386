"""The prior distribution of a robot's dynamics parameters."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.robot.dynamics import (
    TENSOR_COLUMNS,
    TENSOR_ROWS,
    DynamicsParameters,
    get_inertia_tensor,
)
from bpe_ros.robot.posterior import DynamicsPosterior
from bpe_ros.robot.rigid_body import RigidBodyDynamics
from bpe_ros.robot.spec import RobotSpec

# A parameter vector has the BODY_LABELS of each body, a gain for each joint, each of the
# NON_NEGATIVE_FIELDS for each joint, and the delay.
BODY_LABELS = ("mass", "center", "center", "center", "tensor", "tensor", "tensor")
NON_NEGATIVE_FIELDS = ("damping", "friction", "armature", "lag")
MASS_EPSILON_KG = 1e-12  # avoids a division by zero for a massless body


@dataclass(frozen=True)
class PriorConfig:
    """The standard deviations and bounds of a `DynamicsPrior`.

    Attributes:
        log_mass_sigma: the standard deviation of the logarithm of a mass.
        center_sigma: the standard deviation of a center of mass, as a fraction of the body's size.
        log_moment_sigma: the standard deviation of the logarithm of a principal second moment of
            mass.
        log_gain_sigma: the standard deviation of the logarithm of a motor's gain.
        friction_sigma: the standard deviation of Coulomb friction, as a fraction of the joint's
            typical effort.
        armature_sigma: the standard deviation of an armature, as a fraction of the joint's
            effective inertia.
        latency_sigma_s: the standard deviation of a lag or of the delay.
        max_delay_s: the upper bound of the delay.
        fixed_sigma_scale: the factor on the standard deviation of a parameter that is not fitted.
        driven_effort_divisor: the ratio of a driven joint's effort limit to its typical effort.
        passive_effort_divisor: the ratio of the effort that displaces a passive joint by one
            radian, against gravity and inertia, to the joint's typical effort.
        sample_count: the number of samples in a posterior, which must be even.
    """

    log_mass_sigma: float = 0.4
    center_sigma: float = 0.2
    log_moment_sigma: float = 0.5
    log_gain_sigma: float = 0.15
    friction_sigma: float = 0.1
    armature_sigma: float = 0.3
    latency_sigma_s: float = 0.02
    max_delay_s: float = 0.15
    fixed_sigma_scale: float = 1e-6
    driven_effort_divisor: float = 2.0
    passive_effort_divisor: float = 5.0
    sample_count: int = 64


DEFAULT_PRIOR_CONFIG = PriorConfig()


@dataclass(frozen=True, eq=False)
class _AffineMap:
    offset: Array
    matrix: Array


@dataclass(frozen=True, eq=False)
class DynamicsPrior:
    """Maps vectors of n standard normal parameters to dynamics. Zeros map to `center`.

    For any parameters, masses are positive and inertia tensors are physically consistent.

    Attributes:
        lower_bounds, upper_bounds: (n,) the values beyond which a parameter has no effect.
        principal_moments: (bodies, 3) the second moments of mass of `center`, in kg m².
        principal_axes: (bodies, 3, 3) the axes of `principal_moments`, as columns.
        body_sizes: (bodies,) the characteristic length of each body, in m.
        non_negative_means, non_negative_sigmas: the means and standard deviations of the joints'
            `NON_NEGATIVE_FIELDS`, followed by the delay.
        reparameterization: an optional affine map, which is applied to the parameters first.
    """

    center: DynamicsParameters
    lower_bounds: Array
    upper_bounds: Array
    principal_moments: Array
    principal_axes: Array
    body_sizes: Array
    non_negative_means: Array
    non_negative_sigmas: Array
    config: PriorConfig
    reparameterization: _AffineMap | None = None

    @property
    def parameter_count(self) -> int:
        return len(self.lower_bounds)

    @property
    def body_count(self) -> int:
        return len(self.body_sizes)

    def compute_dynamics(self, parameters: Array) -> DynamicsParameters:
        """Return the dynamics of (n,) `parameters`, or a batch for (K, n)."""
        parameters = np.clip(parameters, self.lower_bounds, self.upper_bounds)
        if self.reparameterization is not None:
            affine_map = self.reparameterization
            parameters = affine_map.offset + parameters @ affine_map.matrix.T
        gain_start = len(BODY_LABELS) * self.body_count
        gain_end = self.parameter_count - len(self.non_negative_means)
        log_gain = self.config.log_gain_sigma * parameters[..., gain_start:gain_end]
        deviations = self.non_negative_sigmas * parameters[..., gain_end:]
        non_negative_values = np.maximum(self.non_negative_means + deviations, 0)
        joint_values = np.split(non_negative_values[..., :-1], len(NON_NEGATIVE_FIELDS), axis=-1)
        return DynamicsParameters(
            inertial=self._compute_inertial(parameters[..., :gain_start]),
            gain=self.center.gain * np.exp(log_gain),
            delay=non_negative_values[..., -1],
            **dict(zip(NON_NEGATIVE_FIELDS, joint_values, strict=True)),
        )

    def select_parameters(self, *field_names: str) -> Mask:
        """Return the (n,) mask of the parameters that determine fields of `DynamicsParameters`.

        The names `mass`, `center` and `tensor` select parts of `inertial`.
        """
        if "inertial" in field_names:
            field_names += BODY_LABELS
        labels = list(BODY_LABELS) * self.body_count
        for name in ("gain", *NON_NEGATIVE_FIELDS):
            labels += [name] * len(self.center.damping)
        labels.append("delay")
        return np.isin(labels, field_names)

    def with_affine_map(self, mean: Array, covariance_root: Array) -> Self:
        """Return a prior whose parameters `x` map to this prior's `mean + covariance_root @ x`.

        This prior must not have an affine map already. `covariance_root` is (n, n), with a positive
        diagonal, and may couple only the inertial parameters, because the others have bounds.
        """
        return replace(
            self,
            reparameterization=_AffineMap(offset=mean, matrix=covariance_root),
            lower_bounds=(self.lower_bounds - mean) / covariance_root.diagonal(),
            upper_bounds=(self.upper_bounds - mean) / covariance_root.diagonal(),
        )

    def scale_sigmas(self, **factors: float) -> Self:
        """Return the prior with each named field's standard deviation multiplied by a factor."""
        scales = np.ones(self.parameter_count)
        for field_name, factor in factors.items():
            scales[self.select_parameters(field_name)] = factor
        return self.with_affine_map(np.zeros(self.parameter_count), np.diag(scales))

    def create_posterior(self, mean: Array, covariance_root: Array) -> DynamicsPosterior:
        """Return the posterior of a Gaussian over the parameters. Samples are antithetic pairs.

        Args:
            mean: (n,) the mean of the Gaussian.
            covariance_root: (n, n) a matrix whose product with its transpose is the covariance.
        """
        sample_count = self.config.sample_count
        noise_shape = (sample_count // 2, 1, self.parameter_count)
        deviations = np.random.default_rng(0).standard_normal(noise_shape) @ covariance_root.T
        antithetic_deviations = (deviations * [[1], [-1]]).reshape(sample_count, -1)
        return DynamicsPosterior(
            mode=self.compute_dynamics(mean),
            samples=self.compute_dynamics(mean + antithetic_deviations),
        )

    def create_scaled_posterior(self, sigma_scale: float) -> DynamicsPosterior:
        """Return samples of this prior, with every standard deviation times `sigma_scale`."""
        parameter_count = self.parameter_count
        return self.create_posterior(
            np.zeros(parameter_count), sigma_scale * np.eye(parameter_count)
        )

    def _compute_inertial(self, parameters: Array) -> Array:
        config = self.config
        parameters = parameters.reshape(*parameters.shape[:-1], self.body_count, len(BODY_LABELS))
        mass_scale = np.exp(config.log_mass_sigma * parameters[..., :1])
        mass = mass_scale * self.center.inertial[:, :1]

        center_shift = config.center_sigma * self.body_sizes[:, None] * parameters[..., 1:4]
        center_of_mass = self.center.inertial[:, 1:4] + center_shift

        relative_change = np.expm1(config.log_moment_sigma * parameters[..., 4:])
        moment_change = abs(self.principal_moments) * relative_change
        second_moments = mass_scale * (self.principal_moments + moment_change)
        principal_inertias = second_moments.sum(axis=-1, keepdims=True) - second_moments
        axes = self.principal_axes
        tensor = np.einsum("bik,...bk,bjk->...bij", axes, principal_inertias, axes)
        tensor_components = tensor[..., TENSOR_ROWS, TENSOR_COLUMNS]
        return np.concatenate([mass, center_of_mass, tensor_components], axis=-1)


def create_dynamics_prior(
    robot: RobotSpec,
    center: DynamicsParameters | None = None,
    config: PriorConfig = DEFAULT_PRIOR_CONFIG,
) -> DynamicsPrior:
    """Return the prior about `center`, which defaults to the robot's nominal dynamics."""
    if center is None:
        center = robot.nominal_dynamics
    tensor = get_inertia_tensor(center.inertial)
    second_moments = np.trace(tensor, axis1=1, axis2=2)[:, None, None] / 2 * np.eye(3) - tensor
    principal_moments, principal_axes = np.linalg.eigh(second_moments)
    mass = np.maximum(center.inertial[:, 0], MASS_EPSILON_KG)
    gyration_radii = np.sqrt(principal_moments.sum(axis=1).clip(0) / mass)

    means = np.append([getattr(center, name) for name in NON_NEGATIVE_FIELDS], center.delay)
    sigmas = _compute_non_negative_sigmas(robot, center, config)
    unbounded_count = len(BODY_LABELS) * len(center.inertial) + len(center.gain)
    upper_bounds = np.full(unbounded_count + len(means), np.inf)
    upper_bounds[-1] = (config.max_delay_s - center.delay) / config.latency_sigma_s
    return DynamicsPrior(
        center=center,
        lower_bounds=np.append(np.full(unbounded_count, -np.inf), -means / sigmas),
        upper_bounds=upper_bounds,
        principal_moments=principal_moments,
        principal_axes=principal_axes,
        body_sizes=np.linalg.norm(center.inertial[:, 1:4], axis=1) + gyration_radii,
        non_negative_means=means,
        non_negative_sigmas=sigmas,
        config=config,
    )


def _compute_non_negative_sigmas(
    robot: RobotSpec, center: DynamicsParameters, config: PriorConfig
) -> Array:
    rigid_body = RigidBodyDynamics(robot.model.tree, center, robot.gravity)
    stiffness = abs(rigid_body.compute_gravity_stiffness(robot.home).diagonal())
    inertia = rigid_body.compute_effective_inertia(robot.home)
    displacement_effort = (stiffness + inertia) * robot.limits.unit_scale
    typical_effort = np.where(
        robot.model.is_driven,
        robot.limits.effort / config.driven_effort_divisor,
        displacement_effort / config.passive_effort_divisor,
    )
    sigmas = {
        "damping": inertia + center.damping,
        "friction": config.friction_sigma * typical_effort + center.friction,
        "armature": config.armature_sigma * inertia,
        "lag": np.full(len(inertia), config.latency_sigma_s),
    }
    return np.append([sigmas[name] for name in NON_NEGATIVE_FIELDS], config.latency_sigma_s)
