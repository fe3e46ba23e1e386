"""The Gauss-Newton solver of the multiple shooting fit, for segments of one duration."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.identification.active_set import solve_free_step
from bpe_ros.identification.shooting.config import ShootingConfig
from bpe_ros.identification.shooting.loss import ShootingLoss, estimate_loss
from bpe_ros.identification.shooting.partial_prior import PartialPrior
from bpe_ros.identification.shooting.segments import Segments, clip_diverged_states, split_indices


@dataclass(frozen=True, eq=False)
class ShootingIterate:
    """The unknowns of the fit, and the errors of their predictions.

    Attributes:
        parameters: (n,) the standard normal parameters of the prior.
        initial_states: (segments, 2, joints) the initial position and velocity of each segment.
        errors: (segments, 2, joints, steps + 1) the prediction errors, which are 0 where nothing
            was measured.
        loss_value: the value of the current `ShootingLoss`.
    """

    parameters: Array
    initial_states: Array
    errors: Array
    loss_value: float


@dataclass(frozen=True, eq=False)
class ShootingSolution:
    """The final iterate, the minimized loss, and the (n, n) precision matrix of the parameters."""

    iterate: ShootingIterate
    loss: ShootingLoss
    precision: Array


@dataclass(frozen=True, eq=False)
class _NewtonStep:
    parameter_step: Array
    state_step: Array
    precision: Array


@dataclass(frozen=True, eq=False)
class _JacobianBlock:
    """The derivatives of a batch of segments' errors: first by parameter, then by initial state."""

    batch_indices: Indices
    derivatives: Array


class ShootingSolver:
    """Fits the parameters of `prior`, and an initial state for each segment at `indices`."""

    def __init__(
        self, segments: Segments, prior: PartialPrior, indices: Indices, config: ShootingConfig
    ) -> None:
        self._segments = segments
        self._prior = prior
        self._indices = indices
        self._config = config
        self._is_measured = ~np.isnan(segments.measured_states[indices])
        self._cached_jacobian: list[_JacobianBlock] = []
        self._jacobian_reuse_count = 0

    def minimize_loss(self, parameters: Array) -> ShootingSolution:
        """Return the posterior mode, starting from (n,) `parameters`."""
        segments = self._segments
        initial_states = segments.initial_states[self._indices]
        trajectory_indices = segments.trajectory_indices[self._indices]
        for _ in range(self._config.max_reweighting_count):
            errors = self._compute_errors(parameters[None], initial_states[None])[0]  # one variant
            loss = estimate_loss(
                errors, self._is_measured, trajectory_indices, segments.unit_scale, self._config
            )
            initial_iterate = ShootingIterate(
                parameters=parameters,
                initial_states=initial_states,
                errors=errors,
                loss_value=loss.compute_value(parameters, errors),
            )
            solution = self._run_gauss_newton(initial_iterate, loss)
            parameters = solution.iterate.parameters
            initial_states = solution.iterate.initial_states
            decrease = initial_iterate.loss_value - solution.iterate.loss_value
            if decrease < self._config.min_reweighting_decrease * initial_iterate.loss_value:
                break
        return solution

    def compute_covariance_root(self, solution: ShootingSolution) -> Array:
        """Return an (n, n) square root of the posterior's covariance.

        The parameters with a low loss lie on curved manifolds, from which Gaussian samples deviate.
        The largest standard deviations are therefore reduced until the loss of the samples agrees
        with the quadratic approximation.
        """
        config = self._config
        parameters = solution.iterate.parameters
        eigenvalues, eigenvectors = np.linalg.eigh(solution.precision)
        noise_shape = (1 + config.posterior_test_sample_count, len(parameters))
        noise = np.random.default_rng(0).standard_normal(noise_shape)
        noise[0] = 0  # the mode, as the reference
        initial_states = np.repeat(solution.iterate.initial_states[None], len(noise), axis=0)
        unlimited_sigmas = config.posterior_sigma_factor / np.sqrt(eigenvalues.clip(1))
        for max_sigma in config.posterior_sigma_limits:
            sigmas = np.minimum(unlimited_sigmas, max_sigma)
            samples = parameters + (noise * sigmas) @ eigenvectors.T
            loss_values = [
                solution.loss.compute_value(parameters, errors)
                for errors in self._compute_errors(samples, initial_states)
            ]
            max_increase = 1 + sigmas**2 @ (eigenvalues - 1)
            if np.median(loss_values[1:]) - loss_values[0] <= max_increase:
                break
        return eigenvectors * sigmas

    def _run_gauss_newton(self, iterate: ShootingIterate, loss: ShootingLoss) -> ShootingSolution:
        config = self._config
        for _ in range(config.max_step_count):
            step = self._compute_newton_step(iterate, loss)
            candidate = self._search_line(iterate, step, loss)
            decrease = iterate.loss_value - candidate.loss_value
            if decrease > 0:
                iterate = candidate
            elif self._jacobian_reuse_count > 0:
                self._cached_jacobian.clear()  # retry with a current Jacobian
                continue
            tolerance = config.absolute_tolerance + config.relative_tolerance * iterate.loss_value
            if decrease < tolerance:
                break
        return ShootingSolution(iterate=iterate, loss=loss, precision=step.precision)

    def _search_line(
        self, iterate: ShootingIterate, step: _NewtonStep, loss: ShootingLoss
    ) -> ShootingIterate:
        """Return the candidate with the lowest loss, among one candidate for each step length."""
        step_lengths = np.array(self._config.step_lengths)
        parameters = self._clip_to_bounds(
            iterate.parameters + step_lengths[:, None] * step.parameter_step
        )
        initial_states = (
            iterate.initial_states + step_lengths[:, None, None, None] * step.state_step
        )
        errors = self._compute_errors(parameters, initial_states)
        loss_values = list(map(loss.compute_value, parameters, errors))
        best_index = int(np.argmin(loss_values))
        return ShootingIterate(
            parameters=parameters[best_index],
            initial_states=initial_states[best_index],
            errors=errors[best_index],
            loss_value=loss_values[best_index],
        )

    def _compute_newton_step(self, iterate: ShootingIterate, loss: ShootingLoss) -> _NewtonStep:
        """Eliminate the initial states by a Schur complement, and solve for the parameter step."""
        parameter_count = len(iterate.parameters)
        gram = self._compute_gram_matrices(iterate, loss)
        shared_block = slice(0, 1 + parameter_count)  # the errors and the parameters
        state_block = slice(1 + parameter_count, None)
        damping = self._config.initial_state_damping * np.eye(iterate.initial_states[0].size)
        state_sensitivity = np.linalg.solve(
            gram[:, state_block, state_block] + damping, gram[:, state_block, shared_block]
        )
        state_terms = gram[:, shared_block, state_block] @ state_sensitivity
        schur_complement = (gram[:, shared_block, shared_block] - state_terms).sum(axis=0)

        # The identity matrix and `iterate.parameters` are the terms of the standard normal prior.
        precision = schur_complement[1:, 1:] + np.eye(parameter_count)
        gradient = schur_complement[1:, 0] + iterate.parameters
        parameter_step = self._solve_bounded_step(iterate.parameters, gradient, precision)
        state_step = -(state_sensitivity @ np.append(1, parameter_step))
        state_step = state_step.reshape(iterate.initial_states.shape) * self._segments.unit_scale
        return _NewtonStep(
            parameter_step=parameter_step, state_step=state_step, precision=precision
        )

    def _compute_gram_matrices(self, iterate: ShootingIterate, loss: ShootingLoss) -> Array:
        """Return each segment's Gram matrix of the weighted columns [errors, error derivatives]."""
        residual_factors = loss.compute_residual_factors(iterate.errors)
        gram_matrices = []
        for block in self._get_jacobian(iterate):
            batch_indices = block.batch_indices
            columns = np.concatenate([iterate.errors[None, batch_indices], block.derivatives])
            columns = columns * residual_factors[batch_indices]
            matrices = columns.reshape(len(columns), len(batch_indices), -1).swapaxes(0, 1)
            gram_matrices.append(matrices @ matrices.swapaxes(1, 2))
        return np.concatenate(gram_matrices)

    def _solve_bounded_step(self, parameters: Array, gradient: Array, precision: Array) -> Array:
        """Return the Newton step. A parameter that would cross a bound is fixed at the bound."""
        step = np.zeros(len(parameters))
        is_free = np.ones(len(parameters), dtype=bool)
        for _ in range(len(parameters)):
            step[is_free] = solve_free_step(gradient, precision, step, is_free)
            clipped_step = self._clip_to_bounds(parameters + step) - parameters
            is_clipped = is_free & (abs(clipped_step - step) > 1e-9)
            if not is_clipped.any():
                break
            step = clipped_step
            is_free &= ~is_clipped
        return step

    def _get_jacobian(self, iterate: ShootingIterate) -> Iterable[_JacobianBlock]:
        """Return a recent Jacobian if one is cached, as in Shamanskii's method."""
        config = self._config
        parameter_count = len(iterate.parameters)
        if self._is_measured.size * parameter_count > config.max_cached_jacobian_size:
            return self._compute_jacobian(iterate)
        self._jacobian_reuse_count += 1
        max_reuse_count = parameter_count // config.parameters_per_jacobian_reuse
        if not self._cached_jacobian or self._jacobian_reuse_count > max_reuse_count:
            self._cached_jacobian.clear()  # release its memory first
            self._cached_jacobian = list(self._compute_jacobian(iterate))
            self._jacobian_reuse_count = 0
        return self._cached_jacobian

    def _compute_jacobian(self, iterate: ShootingIterate) -> Iterator[_JacobianBlock]:
        """Yield forward differences, for one batch of segments at a time."""
        parameter_count = len(iterate.parameters)
        state_shape = iterate.initial_states.shape[1:]
        unknown_count = parameter_count + iterate.initial_states[0].size
        difference_step = self._config.finite_difference_step
        # Row 0 is unperturbed, and row i + 1 perturbs unknown i.
        offsets = difference_step * np.eye(1 + unknown_count, unknown_count, -1)
        delay_index = parameter_count - 1  # the only parameter with an upper bound
        max_delay = self._prior.upper_bounds[delay_index]
        if iterate.parameters[delay_index] + difference_step > max_delay:
            offsets[:, delay_index] *= -1
        signed_steps = offsets.sum(axis=0).reshape(-1, 1, 1, 1, 1)

        parameters = iterate.parameters + offsets[:, :parameter_count]
        state_offsets = offsets[:, parameter_count:].reshape(-1, 1, *state_shape)
        state_offsets = state_offsets * self._segments.unit_scale
        elements_per_segment = len(offsets) * self._is_measured[0].size
        batch_size = max(1, self._config.max_jacobian_batch_size // elements_per_segment)
        for batch_indices in split_indices(len(self._indices), batch_size):
            initial_states = iterate.initial_states[batch_indices] + state_offsets
            errors = self._compute_errors(parameters, initial_states, batch_indices)
            derivatives = (errors[1:] - errors[0]) / signed_steps
            yield _JacobianBlock(batch_indices=batch_indices, derivatives=derivatives)

    def _compute_errors(
        self, parameters: Array, initial_states: Array, batch_indices: Indices | None = None
    ) -> Array:
        """Return the (variants, batch, 2, joints, steps + 1) errors of (variants, n) parameters.

        `batch_indices` selects among the fitted segments, and defaults to all fitted segments.
        """
        if batch_indices is None:
            batch_indices = np.arange(len(self._indices))
        indices = self._indices[batch_indices]
        dynamics = self._prior.compute_dynamics(parameters)
        predicted_states = self._segments.predict_variants(dynamics, initial_states, indices)
        errors = clip_diverged_states(predicted_states) - self._segments.measured_states[indices]
        return np.where(self._is_measured[batch_indices], errors, 0)

    def _clip_to_bounds(self, parameters: Array) -> Array:
        return np.clip(parameters, self._prior.lower_bounds, self._prior.upper_bounds)
