"""Fits dynamics to torques by equation error: inverse dynamics at the recorded states.

The regression needs no simulation, so it is fast, and converges from a poor initial estimate. The
cost is the logarithm of each joint's mean absolute relative residual, which is a Laplace likelihood
of unknown scale, plus a prior.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.identification.active_set import solve_free_step
from bpe_ros.identification.regression.regressor import (
    WindowStates,
    compute_parameter_vector,
    compute_regressor,
)
from bpe_ros.identification.regression.windows import TorqueWindows
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.tree import KinematicTree


@dataclass(frozen=True)
class TorqueFitConfig:
    """The cost and the solver of `fit_torques`. Parameters are in prior standard deviations.

    Attributes:
        min_residual: the relative residual below which a fit counts as exact.
        max_sample_count: the maximum number of independent samples of one joint.
        windows_per_sample: the number of overlapping windows that count as one independent sample.
        delay_sigma_s: the standard deviation of the prior on the delay.
        inertial_torque_fraction: the fraction of a joint's inertial torque that contributes to the
            scale of the joint's residual.
        max_iteration_count: the maximum number of Levenberg-Marquardt steps.
        min_cost_decrease: the cost decrease below which the iteration ends.
        finite_difference_step: the perturbation of a parameter for the Jacobian.
        dampings: the Levenberg dampings that each iteration compares.
        max_parameter_step: the maximum change of a parameter in one step, because masses are
            exponential in the parameters.
    """

    min_residual: float = 0.01
    max_sample_count: float = 100
    windows_per_sample: float = 3
    delay_sigma_s: float = 0.05
    inertial_torque_fraction: float = 0.7
    max_iteration_count: int = 60
    min_cost_decrease: float = 0.02
    finite_difference_step: float = 1e-4
    dampings: tuple[float, ...] = (0, 3, 30, 300, 3e3, 3e4, 1e6)
    max_parameter_step: float = 3.0


DEFAULT_TORQUE_FIT_CONFIG = TorqueFitConfig()


class BoundedPrior(Protocol):
    """Maps (..., n) standard normal parameters, which have (n,) bounds, to dynamics."""

    @property
    def lower_bounds(self) -> Array: ...

    @property
    def upper_bounds(self) -> Array: ...

    def compute_dynamics(self, parameters: Array) -> DynamicsParameters: ...


@dataclass(frozen=True, eq=False)
class TorqueProblem:
    """The equations `regressor @ parameter_vector / gain = torque`, for one of several delays.

    Attributes:
        regressor: (windows, joints, parameters) the result of `compute_regressor`.
        delays: (delays,) the candidate delays of the motion after the torque, in s.
        torque: (delays, windows, joints) the mean torque of each window, in N m or N.
        is_valid: (windows, joints) whether each equation is used.
        inertial_regressor: (joints, parameters) the regressor of the RMS torque that each joint's
            acceleration needs. That torque scales the residual of a joint with a small recorded
            torque, whose residual the fit would otherwise reduce by shrinking the masses.
    """

    regressor: Array
    delays: Array
    torque: Array
    is_valid: Mask
    inertial_regressor: Array


@dataclass(frozen=True, eq=False)
class TorqueFit:
    """The result of `fit_torques`.

    Attributes:
        parameters, precision: the posterior's (n,) mode and (n, n) precision matrix.
        dynamics: the dynamics at the posterior's mode.
        delay_index: the index of the best delay in `TorqueProblem.delays`.
        cost: the negative log posterior, which is 0 for an exact fit at the prior's center.
        residual: (joints,) the mean absolute relative residual, or 0 for a joint with no valid
            window.
        joint_costs: (joints,) the part of `cost` that is due to each joint's residual.
    """

    parameters: Array
    precision: Array
    dynamics: DynamicsParameters
    delay_index: int
    cost: float
    residual: Array
    joint_costs: Array


def create_torque_problem(
    tree: KinematicTree, gravity: float, windows: TorqueWindows
) -> TorqueProblem:
    """Return the regression for `windows`, which must contain at least one window."""
    return TorqueProblem(
        regressor=compute_regressor(tree, gravity, windows.states, windows.sample_weights),
        delays=windows.delays,
        torque=windows.torque,
        is_valid=windows.is_valid,
        inertial_regressor=_compute_inertial_regressor(tree, windows),
    )


def fit_torques(
    problem: TorqueProblem, prior: BoundedPrior, config: TorqueFitConfig = DEFAULT_TORQUE_FIT_CONFIG
) -> TorqueFit:
    """Return the most probable dynamics, by iteratively reweighted Levenberg-Marquardt steps."""
    objective = _TorqueObjective(problem, prior, config)
    parameters = np.zeros(len(prior.lower_bounds))
    for _ in range(config.max_iteration_count):
        delay_costs = objective.compute_costs_by_delay(parameters)
        delay_index = int(delay_costs.argmin())
        cost = float(delay_costs.min() + parameters @ parameters / 2)
        gradient, precision = objective.linearize_cost(parameters, delay_index)
        candidates = propose_candidates(parameters, gradient, precision, prior, config)
        candidate_costs = objective.compute_costs(candidates, delay_index)
        decrease = cost - candidate_costs.min()
        if decrease > 0:
            parameters = candidates[candidate_costs.argmin()]
            cost = float(candidate_costs.min())
        if not decrease > config.min_cost_decrease:  # also if `decrease` is NaN
            break

    residuals = objective.compute_residuals(parameters[None], delay_index)[0]  # a batch of one
    return TorqueFit(
        parameters=parameters,
        precision=precision,
        dynamics=prior.compute_dynamics(parameters),
        delay_index=delay_index,
        cost=cost,
        residual=abs(residuals).sum(axis=0) / problem.is_valid.sum(axis=0).clip(1),
        joint_costs=objective.compute_joint_costs(residuals),
    )


def _compute_inertial_regressor(tree: KinematicTree, windows: TorqueWindows) -> Array:
    """Return the regressor of each joint's RMS acceleration in isolation, at the mean position."""
    joint_count = len(tree.joint_names)
    mean_acceleration = windows.sample_weights @ windows.states.acceleration
    states = WindowStates(np.zeros((3, joint_count, 1, joint_count)))
    states.position[:] = windows.states.position.mean(axis=(0, 1))
    states.acceleration[:, 0] = np.diag(_compute_rms(mean_acceleration, windows.is_valid))
    regressor = compute_regressor(tree, gravity=0.0, states=states, sample_weights=np.ones(1))
    return regressor.diagonal().T


def propose_candidates(
    parameters: Array,
    gradient: Array,
    precision: Array,
    prior: BoundedPrior,
    config: TorqueFitConfig,
) -> Array:
    """Return one candidate for each damping. A parameter that reaches a bound is fixed there."""
    candidates = []
    for damping in config.dampings:
        hessian = precision + damping * np.eye(len(parameters))
        step = np.zeros(len(parameters))
        is_free = np.ones(len(parameters), dtype=bool)
        while is_free.any():
            step[is_free] = solve_free_step(gradient, hessian, step, is_free)
            clipped_step = step.clip(
                prior.lower_bounds - parameters, prior.upper_bounds - parameters
            )
            is_clipped = clipped_step != step
            step = clipped_step
            if not is_clipped.any():
                break
            is_free &= ~is_clipped
        step_divisor = max(1, abs(step).max() / config.max_parameter_step)
        candidates.append(parameters + step / step_divisor)
    return np.array(candidates)


def _compute_rms(signal: Array, is_valid: Mask) -> Array:
    """Return the (joints,) RMS of the valid entries of (windows, joints) `signal`."""
    return np.sqrt((is_valid * signal**2).sum(axis=0) / is_valid.sum(axis=0).clip(1))


class _TorqueObjective:
    def __init__(
        self, problem: TorqueProblem, prior: BoundedPrior, config: TorqueFitConfig
    ) -> None:
        self._problem = problem
        self._prior = prior
        self._config = config
        window_count = problem.is_valid.sum(axis=0)
        sample_count = window_count / config.windows_per_sample
        self._sample_count = np.minimum(sample_count, config.max_sample_count)
        self._window_weights = problem.is_valid / window_count.clip(1)
        undelayed_torque = problem.torque[abs(problem.delays).argmin()]
        self._rms_torque = _compute_rms(undelayed_torque, problem.is_valid)
        self._delay_prior_costs = (problem.delays / config.delay_sigma_s) ** 2 / 2

    def compute_costs_by_delay(self, parameters: Array) -> Array:
        """Return the (delays,) costs of (n,) `parameters`, without the prior on the parameters."""
        residuals = self._compute_relative_errors(parameters[None], self._problem.torque)
        return self.compute_joint_costs(residuals).sum(axis=-1) + self._delay_prior_costs

    def compute_costs(self, candidates: Array, delay_index: int) -> Array:
        """Return the (K,) costs of (K, n) `candidates`."""
        prior_costs = (candidates**2).sum(axis=1) / 2 + self._delay_prior_costs[delay_index]
        residuals = self.compute_residuals(candidates, delay_index)
        return self.compute_joint_costs(residuals).sum(axis=-1) + prior_costs

    def compute_residuals(self, candidates: Array, delay_index: int) -> Array:
        """Return the (K, windows, joints) relative residuals of (K, n) `candidates`."""
        return self._compute_relative_errors(candidates, self._problem.torque[delay_index])

    def compute_joint_costs(self, residuals: Array) -> Array:
        """Return the (..., joints) costs of (..., windows, joints) relative `residuals`."""
        magnitudes = np.hypot(residuals / self._config.min_residual, 1)
        mean_magnitude = (self._window_weights * magnitudes).sum(axis=-2)
        return np.log(mean_magnitude.clip(1)) * self._sample_count

    def linearize_cost(self, parameters: Array, delay_index: int) -> tuple[Array, Array]:
        """Return the gradient and the Gauss-Newton Hessian of the cost."""
        parameter_count = len(parameters)
        difference_step = self._config.finite_difference_step
        # Row 0 is unperturbed, and row i + 1 perturbs parameter i.
        offsets = difference_step * np.eye(parameter_count + 1, parameter_count, -1)
        all_residuals = self.compute_residuals(parameters + offsets, delay_index)
        residuals = all_residuals[0]
        jacobian = (all_residuals[1:] - residuals).reshape(parameter_count, -1) / difference_step

        min_residual = self._config.min_residual
        magnitudes = np.hypot(residuals, min_residual)
        mean_magnitude = (self._window_weights * magnitudes).sum(axis=0).clip(min_residual)
        weights = self._sample_count * self._window_weights / (mean_magnitude * magnitudes)
        weighted_jacobian = jacobian * weights.ravel()
        gradient = weighted_jacobian @ residuals.ravel() + parameters
        hessian = weighted_jacobian @ jacobian.T + np.eye(parameter_count)
        return gradient, hessian

    def _compute_relative_errors(self, candidates: Array, torque: Array) -> Array:
        problem = self._problem
        dynamics = self._prior.compute_dynamics(candidates)
        parameter_vectors = compute_parameter_vector(dynamics)
        gain = np.where(self._rms_torque > 0, dynamics.gain, 1)  # an unforced joint has no gain
        predicted_efforts = np.tensordot(parameter_vectors, problem.regressor, (1, 2))
        predicted_torque = predicted_efforts / gain[:, None]

        inertial_efforts = parameter_vectors @ problem.inertial_regressor.T
        inertial_torque = np.maximum(inertial_efforts, 1e-12) / gain
        scale = np.hypot(self._rms_torque, self._config.inertial_torque_fraction * inertial_torque)
        return (predicted_torque - torque) * problem.is_valid / scale[:, None]
