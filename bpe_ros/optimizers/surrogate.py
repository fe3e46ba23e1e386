"""A trust-region optimizer on a Bayesian quadratic model of the cost."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bpe_ros.core.arrays import Array, Indices
from bpe_ros.core.errors import BpeError
from bpe_ros.optimizers.base import (
    STANDARD_NORMAL_ENTROPY,
    MarginFunction,
    Optimizer,
    convert_returns_to_costs,
)
from bpe_ros.optimizers.quadratic_model import (
    Hyperparameters,
    QuadraticModel,
    fit_quadratic_model,
    select_quadratic_model,
)
from bpe_ros.optimizers.surrogate_config import DEFAULT_SURROGATE_CONFIG, SurrogateConfig
from bpe_ros.optimizers.surrogate_history import (
    compute_noise_bound,
    get_history_size,
    normalize_costs,
)
from bpe_ros.optimizers.surrogate_steps import StepGenerator
from bpe_ros.optimizers.trust_region import Quadratic

MAX_PARAMETER_COUNT = 1000
MIN_CURVATURE = 1e-9
MIN_NEWTON_STEP_LENGTH = 1e-9


class Surrogate(Optimizer):
    """Finds an optimum in few episodes if the return is smooth, even if it is noisy.

    A cycle first evaluates probes, which are samples along n orthogonal directions. It then steps
    to the model's minimum in the trust region, and refits after each step. The model is fitted to
    the latest cycles. Older data persists in the shape of the trust region, in whose coordinates
    the prior is isotropic.

    >>> optimizer = Surrogate([3.0, -2.0], sigma=1.0)
    >>> for _ in range(4):
    ...     optimizer.tell(-(optimizer.ask() ** 2).sum(axis=1))
    >>> bool(abs(optimizer.mean).max() < 1e-6)
    True

    Attributes:
        shape_matrix: (n, n) the map from a step to an offset from `mean`, in units of
            `initial_sigma`. A probe is a step of length 1.
        radius: the maximum length of the next step.
        max_successful_step_length: the length of the longest step in this cycle that reduced the
            cost.
        remaining_step_count: the number of remaining step iterations in this cycle. At 0 the next
            candidates are probes.
        points, costs: the (N, n) latest candidates and their (N,) costs.
        cost_differences: the absolute differences between repeated evaluations of a point.
        gradient, hessian: the (n,) gradient and (n, n) Hessian of the convexified cost with respect
            to a step, in units of `cost_scale`.
    """

    state_keys = {
        **Optimizer.state_keys,
        "unit": "initial_sigma",
        "shape": "shape_matrix",
        "radius": "radius",
        "stride": "max_successful_step_length",
        "steps": "remaining_step_count",
        "points": "points",
        "costs": "costs",
        "changes": "cost_differences",
        "levels": "_serialized_hyperparameters",
        "scale": "cost_scale",
        "gradient": "gradient",
        "hessian": "hessian",
    }
    is_second_order = True

    def __init__(
        self,
        mean: ArrayLike,
        sigma: ArrayLike,
        seed: int = 0,
        *,
        bounds: ArrayLike | None = None,
        repeats: int = 1,
        margins: MarginFunction | None = None,
        config: SurrogateConfig = DEFAULT_SURROGATE_CONFIG,
    ) -> None:
        """See `Optimizer` for the common arguments.

        Args:
            margins: known constraints, which avoid episodes with infeasible candidates.
        """
        super().__init__(mean, sigma, seed, bounds=bounds, repeats=repeats)
        dimension = self.mean.size
        if dimension > MAX_PARAMETER_COUNT:
            raise BpeError(
                f"the surrogate supports at most {MAX_PARAMETER_COUNT} parameters, not {dimension}"
            )
        self.config = config
        self.margins = margins
        self.initial_sigma = self.sigma.copy()
        self.shape_matrix = np.eye(dimension)
        self.radius = config.initial_radius_factor * dimension**0.5
        self.max_successful_step_length = 0.0
        self.remaining_step_count = 0
        self.points = np.empty((0, dimension))
        self.costs = np.empty(0)
        self.cost_differences = np.empty(0)
        self.hyperparameters = config.model.initial_hyperparameters
        self.cost_scale = 1.0
        self.gradient = np.zeros(dimension)
        self.hessian = np.eye(dimension)

    def warm_start(self, previous: Optimizer) -> None:
        """Reuse the trust region and data of `previous`, padded with the new part of `mean`."""
        if not isinstance(previous, Surrogate):
            return
        old_dimension = previous.mean.size
        new_sigmas = np.full(self.mean.size - old_dimension, previous.initial_sigma.max())
        self.initial_sigma = np.append(previous.initial_sigma, new_sigmas)
        old_length = float(np.median(np.linalg.svd(previous.shape_matrix, compute_uv=False)))
        probe_length = max(old_length, self.config.min_warm_start_probe_length)
        rescaled_shape = previous.shape_matrix * (probe_length / old_length)
        self.shape_matrix *= probe_length
        self.shape_matrix[:old_dimension, :old_dimension] = rescaled_shape
        new_columns = np.tile(self.mean[old_dimension:], (len(previous.points), 1))
        self.points = np.hstack([previous.points, new_columns])
        self.costs = previous.costs
        self.cost_differences = previous.cost_differences
        self.hyperparameters = previous.hyperparameters

    @property
    def _serialized_hyperparameters(self) -> Indices:
        return np.array([self.hyperparameters.length_exponent, self.hyperparameters.noise_exponent])

    @_serialized_hyperparameters.setter
    def _serialized_hyperparameters(self, exponents: Indices) -> None:
        length_exponent, noise_exponent = exponents
        self.hyperparameters = Hyperparameters(
            length_exponent=int(length_exponent), noise_exponent=int(noise_exponent)
        )

    @property
    def _quadratic(self) -> Quadratic:
        return Quadratic(gradient=self.gradient, hessian=self.hessian)

    def _propose_candidates(self, rng: np.random.Generator) -> Array:
        generator = StepGenerator(
            center=self.mean,
            scales=self.initial_sigma,
            shape_matrix=self.shape_matrix,
            bounds=self.bounds if self.is_bounded else None,
            margins=self.margins,
            config=self.config,
        )
        dimension = self.mean.size
        if self.remaining_step_count > 0:
            self._steps = generator.generate_model_steps(self._quadratic, self.radius)
        elif self.iteration == 0:
            self._steps = generator.generate_probes(np.eye(dimension))
        else:
            directions, _ = np.linalg.qr(rng.standard_normal((dimension, dimension)))
            self._steps = generator.generate_probes(directions)
        return generator.convert_to_points(self._steps)

    def _update_state(self, candidates: Array, returns: Array) -> None:
        self._record_evaluations(candidates, convert_returns_to_costs(returns))
        if self.remaining_step_count > 0:
            model = self._evaluate_steps()
        else:
            model = self._fit_model(needs_model_selection=True)
            self._start_steps()
        curvatures, directions = np.linalg.eigh(model.hessian)
        median_curvature = max(float(np.median(np.abs(curvatures))), MIN_CURVATURE)
        min_curvature = self.config.min_step_curvature * median_curvature
        self.gradient = model.gradient
        self.hessian = (directions * np.maximum(curvatures, min_curvature)) @ directions.T
        if np.linalg.norm(self.gradient) < MIN_NEWTON_STEP_LENGTH * median_curvature:
            self.remaining_step_count = 0
        if self.remaining_step_count == 0:
            self._reshape_trust_region(
                curvatures / median_curvature, directions, model.noise_sigma / median_curvature
            )
        self.sigma = self.initial_sigma * np.linalg.norm(self.shape_matrix, axis=1)
        self.metrics = {"entropy": self._compute_entropy()}

    def _record_evaluations(self, candidates: Array, costs: Array) -> None:
        # The first probe of a cycle is `mean`, whose repeated evaluations measure the noise.
        is_repeated = (self.points == candidates[0]).all(axis=1) & np.isfinite(self.costs)
        if is_repeated.any() and np.isfinite(costs[0]):
            difference = abs(costs[0] - self.costs[is_repeated][-1])
            differences = np.append(self.cost_differences, difference)
            self.cost_differences = differences[-self.config.noise_sample_count :]
        history_size = get_history_size(self.mean.size, self.config)
        self.points = np.concatenate([self.points, candidates])[-history_size:]
        self.costs = np.concatenate([self.costs, costs])[-history_size:]

    def _start_steps(self) -> None:
        self.max_successful_step_length = 0.0
        if self.mean.size < self.config.high_dimension:
            self.remaining_step_count = self.config.max_step_count
        else:
            self.remaining_step_count = self.config.high_dimension_max_step_count

    def _evaluate_steps(self) -> QuadraticModel:
        """Adapt the radius to the steps' gain, move to the best point, and return the model."""
        previous_cost_scale = self.cost_scale
        # In high dimensions a few steps, among many probes, hardly change the hyperparameters.
        model = self._fit_model(needs_model_selection=len(self._steps) == 1)
        step_costs = model.denoised_costs[-len(self._steps) :]
        best_step = self._steps[np.argmin(step_costs)]
        unit_ratio = previous_cost_scale / self.cost_scale
        predicted_gain = -self._quadratic.compute_value(best_step) * unit_ratio
        gain = model.value - step_costs.min()
        self._adapt_radius(best_step, gain, predicted_gain)
        has_stopped_improving = gain <= 0 and self.max_successful_step_length > 0
        if predicted_gain < model.noise_sigma or has_stopped_improving:
            self.remaining_step_count = 0
        else:
            self.remaining_step_count -= 1

        best_index = np.argmin(np.where(np.isfinite(self.costs), model.denoised_costs, np.inf))
        best_point = self.points[best_index]
        if model.denoised_costs[best_index] >= model.value or (best_point == self.mean).all():
            return model
        self.mean = best_point.copy()
        return self._fit_model(needs_model_selection=False)

    def _adapt_radius(self, best_step: Array, gain: float, predicted_gain: float) -> None:
        config = self.config
        if gain > 0:
            step_length = float(np.linalg.norm(best_step))
            self.max_successful_step_length = max(self.max_successful_step_length, step_length)
            if step_length != 0:  # an active constraint can reduce a step to zero
                self.radius = step_length
            if gain > config.min_expansion_gain_ratio * predicted_gain:
                self.radius *= config.radius_factor
        else:
            shortest_length = float(np.linalg.norm(self._steps[-1]))
            if shortest_length != 0:
                self.radius = shortest_length
            self.radius /= config.radius_factor

    def _reshape_trust_region(
        self, curvatures: Array, directions: Array, noise_sigma: float
    ) -> None:
        """Make the Hessian isotropic, and scale the next probes to the steps and the noise.

        Args:
            curvatures, directions: the eigenvalues and eigenvectors of the model's Hessian.
            noise_sigma: the standard deviation of the noise. Like `curvatures`, it is divided by
                the median curvature.
        """
        config = self.config
        probe_scale = self._compute_probe_scale(noise_sigma)
        curvatures = curvatures.clip(config.min_reshaping_curvature, config.max_reshaping_curvature)
        factors = probe_scale / np.sqrt(curvatures)
        axes, lengths, _ = np.linalg.svd((self.shape_matrix @ directions) * factors)
        lengths = lengths.clip(config.min_probe_length, config.max_probe_length)
        self.shape_matrix = (axes * lengths) @ axes.T
        self.radius = max(self.radius / probe_scale, config.min_initial_radius)

    def _compute_probe_scale(self, noise_sigma: float) -> float:
        config = self.config
        if np.all(self.costs == self.costs[0]):  # on a plateau only longer probes find a gradient
            return config.max_probe_scale_factor
        step_length = config.probe_step_fraction * self.max_successful_step_length
        noise_length = (2 * config.min_probe_signal_to_noise * noise_sigma) ** 0.5
        scale = max(step_length / self.mean.size**0.5, noise_length)
        return min(max(scale, config.min_probe_scale_factor), config.max_probe_scale_factor)

    def _fit_model(self, *, needs_model_selection: bool) -> QuadraticModel:
        """Return the model around `mean`, and update `cost_scale` and `hyperparameters`."""
        config = self.config
        costs, self.cost_scale = normalize_costs(self.costs, config)
        offsets = (self.points - self.mean) / self.initial_sigma
        steps = np.linalg.solve(self.shape_matrix, offsets.T).T.astype(float)
        noise_bound = compute_noise_bound(self.cost_differences, config) / self.cost_scale
        if needs_model_selection:
            max_noise_sigma = max(noise_bound, config.min_noise_bound)
            model = select_quadratic_model(
                steps, costs, self.hyperparameters, max_noise_sigma, config.model
            )
        else:
            model = fit_quadratic_model(steps, costs, self.hyperparameters, config.model)
        self.hyperparameters = model.hyperparameters

        # Residuals above the noise bound are model error, which must not override a measurement.
        noise_sigma = min(model.noise_sigma, noise_bound)
        max_change = config.max_denoising_z_score * noise_sigma
        denoised_costs = costs + np.clip(model.denoised_costs - costs, -max_change, max_change)
        costs_at_mean = denoised_costs[~steps.any(axis=1)]
        value = float(costs_at_mean.mean()) if len(costs_at_mean) else model.value
        return replace(model, value=value, denoised_costs=denoised_costs, noise_sigma=noise_sigma)

    def _compute_entropy(self) -> float:
        """Return the entropy per parameter of a Gaussian with the shape of the probes."""
        log_determinant = np.linalg.slogdet(self.shape_matrix).logabsdet
        mean_log_sigma = np.log(self.initial_sigma).mean() + log_determinant / self.mean.size
        return float(mean_log_sigma + STANDARD_NORMAL_ENTROPY)
