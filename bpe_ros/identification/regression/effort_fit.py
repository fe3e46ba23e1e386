"""Fits dynamics to measured efforts, by Bayesian regression on torque.

Torque is linear in the parameter vector, so the recordings reduce to an `EffortLikelihood` of fixed
size. The prior's parameters map to that vector nonlinearly, which keeps every body physically
consistent. The accuracy of the URDF is unknown, so several priors are compared by their evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.identification.regression.fit import TorqueFitConfig, propose_candidates
from bpe_ros.identification.regression.likelihood import (
    EffortLikelihood,
    LikelihoodConfig,
    create_likelihood,
)
from bpe_ros.identification.regression.payload_prior import PayloadPrior, PayloadPriorConfig
from bpe_ros.identification.regression.regressor import (
    compute_parameter_jacobian,
    compute_parameter_vector,
)
from bpe_ros.identification.regression.windows import TorqueWindows, WindowConfig
from bpe_ros.robot.dynamics import DynamicsParameters

EFFORT_WINDOW_CONFIG = WindowConfig(min_hop_steps=20, max_window_count=20_000)
EFFORT_PAYLOAD_CONFIG = PayloadPriorConfig(damping_sigma=0.5)  # as in a slow, highly geared drive
EFFORT_SOLVER_CONFIG = TorqueFitConfig(dampings=(0, 10, 1e3, 1e5), min_cost_decrease=0.1)


@dataclass(frozen=True)
class LinkTolerance:
    """Factors on the prior's standard deviations of the links' inertials.

    Attributes:
        inertia: the factor for masses and inertia tensors.
        center: the factor for centers of mass, which gravity torques test most accurately.
    """

    inertia: float
    center: float


@dataclass(frozen=True)
class EffortFitConfig:
    """The hyperparameters of `fit_efforts`.

    Attributes:
        solver: only its steps and its stopping rule apply.
        min_speed_rad_s: the speed that a joint must keep throughout a window. At a reversal,
            backlash and static friction give errors that would bias the armature.
        min_kept_fraction: the fraction of a joint's windows that must have that speed. Otherwise
            the joint oscillates rapidly, and all of its windows are used.
        reweighting_count: the number of times that the noise model is estimated.
        reweighting_step_count: the maximum number of steps between two of those estimates.
        link_tolerances: the priors that are compared, from a rough sketch to a vendor's CAD model.
    """

    windows: WindowConfig = EFFORT_WINDOW_CONFIG
    likelihood: LikelihoodConfig = field(default_factory=LikelihoodConfig)
    payload_prior: PayloadPriorConfig = EFFORT_PAYLOAD_CONFIG
    solver: TorqueFitConfig = EFFORT_SOLVER_CONFIG
    min_speed_rad_s: float = 0.02
    min_kept_fraction: float = 0.25
    reweighting_count: int = 4
    reweighting_step_count: int = 6
    link_tolerances: tuple[LinkTolerance, ...] = (
        LinkTolerance(inertia=1.0, center=1.0),
        LinkTolerance(inertia=0.5, center=0.5),
        LinkTolerance(inertia=0.25, center=0.25),
        LinkTolerance(inertia=0.25, center=0.1),
        LinkTolerance(inertia=0.25, center=0.03),
        LinkTolerance(inertia=0.25, center=0.01),
    )


@dataclass(frozen=True, eq=False)
class EffortPrior:
    """A zero-mean Gaussian over the parameters of `parameterization`.

    Attributes:
        sigmas: (n,) the standard deviations of what is assumed.
        earlier_information: (parameters, parameters) what earlier recordings showed about the
            parameter vector at the prior's center, or None.
        is_relative_to_model: whether the center is an earlier model rather than the URDF.
    """

    parameterization: PayloadPrior
    sigmas: Array
    earlier_information: Array | None = None
    is_relative_to_model: bool = False

    def compute_precision(self, sigma_scale: float = 1.0) -> Array:
        """Return the (n, n) precision, with the assumed `sigmas` multiplied by `sigma_scale`."""
        precision = np.diag((sigma_scale * self.sigmas) ** -2.0)
        if self.earlier_information is not None:
            jacobian = compute_parameter_jacobian(
                self.parameterization.compute_dynamics, np.zeros_like(self.sigmas)
            )
            jacobian[:, self.parameterization.is_payload_mass] = 0  # the payload is new
            precision += jacobian.T @ self.earlier_information @ jacobian
        return precision


@dataclass(frozen=True, eq=False)
class EffortFit:
    """The Laplace approximation of a posterior.

    Attributes:
        parameters: (n,) the mode, in the parameterization of `prior`.
        data_precision: (n, n) the part of the posterior's precision that is due to `likelihood`.
        log_evidence: the logarithm of the marginal likelihood, up to a constant.
    """

    prior: EffortPrior
    likelihood: EffortLikelihood
    parameters: Array
    data_precision: Array
    log_evidence: float

    @property
    def dynamics(self) -> DynamicsParameters:
        """The dynamics at the mode, with the payloads."""
        return self.prior.parameterization.compute_dynamics(self.parameters)

    @property
    def delay(self) -> float:
        """The delay of the motion after the measured effort, in s."""
        return self.likelihood.compute_delay(compute_parameter_vector(self.dynamics))


def exclude_reversals(
    windows: TorqueWindows, unit_scale: Array, config: EffortFitConfig
) -> TorqueWindows:
    """Return `windows`, in which a joint is not valid where it reverses or stops."""
    velocity = windows.states.velocity / unit_scale
    min_speed = np.maximum(velocity.min(axis=1), -velocity.max(axis=1))
    is_kept = windows.is_valid & (min_speed > config.min_speed_rad_s)
    has_enough = is_kept.sum(axis=0) >= config.min_kept_fraction * windows.is_valid.sum(axis=0)
    return replace(windows, is_valid=np.where(has_enough, is_kept, windows.is_valid))


def list_effort_priors(
    parameterization: PayloadPrior,
    config: EffortFitConfig,
    earlier_information: Array | None = None,
    is_relative_to_model: bool = False,
) -> list[EffortPrior]:
    """Return one prior for each of `config.link_tolerances`. See `EffortPrior` for the rest."""
    base_prior = parameterization.base_prior
    priors = []
    for tolerance in config.link_tolerances:
        sigmas = np.ones(len(parameterization.lower_bounds))
        sigmas[np.flatnonzero(base_prior.select_parameters("mass", "tensor"))] = tolerance.inertia
        sigmas[np.flatnonzero(base_prior.select_parameters("center"))] = tolerance.center
        priors.append(
            EffortPrior(parameterization, sigmas, earlier_information, is_relative_to_model)
        )
    return priors


def fit_efforts(
    windows: TorqueWindows, regressor: Array, priors: Sequence[EffortPrior], config: EffortFitConfig
) -> EffortFit:
    """Return the posterior under the prior that has the most evidence.

    Args:
        windows: the measured efforts, of which at least one is valid.
        regressor: the result of `compute_regressor` for `windows`.
        priors: the candidates. The noise model is estimated under the first, which is the widest.
    """
    parameters = np.zeros_like(priors[0].sigmas)
    dynamics = priors[0].parameterization.compute_dynamics(parameters)
    delay = 0.0
    reweighting_solver = replace(config.solver, max_iteration_count=config.reweighting_step_count)
    for _ in range(config.reweighting_count):
        parameter_vector = compute_parameter_vector(dynamics)
        likelihood = create_likelihood(
            windows, regressor, parameter_vector, delay, config.likelihood
        )
        fit = _find_mode(priors[0], likelihood, parameters, reweighting_solver)
        parameters = fit.parameters
        dynamics = fit.dynamics
        delay = float(np.clip(fit.delay, windows.delays[0], windows.delays[-1]))

    fits = []
    for prior in priors:
        parameters = fit.parameters
        if prior.parameterization is not fit.prior.parameterization:
            parameters = np.zeros_like(prior.sigmas)
        fit = _find_mode(prior, likelihood, parameters, config.solver)
        fits.append(fit)
    return max(fits, key=lambda candidate_fit: candidate_fit.log_evidence)


def _find_mode(
    prior: EffortPrior, likelihood: EffortLikelihood, parameters: Array, config: TorqueFitConfig
) -> EffortFit:
    """Minimize the negative log posterior by Levenberg-Marquardt steps from (n,) `parameters`."""
    parameterization = prior.parameterization
    prior_precision = prior.compute_precision()

    def compute_residuals(candidates: Array) -> Array:
        parameter_vectors = compute_parameter_vector(parameterization.compute_dynamics(candidates))
        return parameter_vectors @ likelihood.matrix.T - likelihood.target

    def compute_costs(candidates: Array) -> Array:
        prior_costs = ((candidates @ prior_precision) * candidates).sum(axis=-1)
        return ((compute_residuals(candidates) ** 2).sum(axis=-1) + prior_costs) / 2

    cost = float(compute_costs(parameters))
    for _ in range(config.max_iteration_count):
        jacobian = likelihood.matrix @ compute_parameter_jacobian(
            parameterization.compute_dynamics, parameters
        )
        data_precision = jacobian.T @ jacobian
        precision = data_precision + prior_precision
        gradient = jacobian.T @ compute_residuals(parameters) + prior_precision @ parameters
        candidates = propose_candidates(parameters, gradient, precision, parameterization, config)
        costs = compute_costs(candidates)
        decrease = cost - costs.min()
        if decrease > 0:
            parameters = candidates[costs.argmin()]
            cost = float(costs.min())
        if not decrease > config.min_cost_decrease:  # also if `decrease` is NaN
            break
    log_volume_ratio = np.linalg.slogdet(precision)[1] - np.linalg.slogdet(prior_precision)[1]
    return EffortFit(
        prior=prior,
        likelihood=likelihood,
        parameters=parameters,
        data_precision=data_precision,
        log_evidence=-cost - log_volume_ratio / 2,
    )
