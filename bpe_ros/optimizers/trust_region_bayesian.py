"""Bayesian optimization with one trial in each iteration, close to the best trial so far."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from bpe_ros.core.arrays import Array
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.optimizers.gaussian_process import GaussianProcess, GaussianProcessConfig
from bpe_ros.optimizers.return_warping import WarpingConfig, warp_returns


@dataclass(frozen=True)
class TrustRegionBayesianConfig:
    """Hyperparameters of `TrustRegionBayesianOptimizer`. Steps and radii are in units of sigma.

    Attributes:
        initial_trial_count: the number of trials before the first model is fitted.
        initial_step: the step of the second trial in each parameter.
        initial_step_exponent: the exponent of the trial count in the length of later random steps.
        min_radius, max_radius: the bounds on the radius of the trust region, a box around the best
            trial.
        radius_increase_factor: the factor on the radius after a trial that is the best so far.
        radius_decrease_factor: the factor on the radius after a trial whose warped return is more
            than `max_target_drop` below the best.
        safety_exponent: the exponent, in the acquisition function, of the probability that a trial
            is not much worse than the best.
        acquisition_iteration_count: the number of iterations of the random search that maximizes
            the acquisition function.
        acquisition_sample_count: the number of samples in each iteration of the random search.
        acquisition_elite_count: the number of best samples, around which the next iteration
            samples.
        acquisition_sigma_decay: the factor on the random search's standard deviation in each
            iteration.
        max_trial_count: the maximum number of retained trials: the first, the latest, and the best
            of the rest.
    """

    initial_trial_count: int = 3
    initial_step: float = 0.7
    initial_step_exponent: float = 0.25
    min_radius: float = 0.375
    max_radius: float = 1.5
    radius_increase_factor: float = 1.2
    radius_decrease_factor: float = 0.5
    max_target_drop: float = 1.0
    safety_exponent: float = 6.0
    acquisition_iteration_count: int = 5
    acquisition_sample_count: int = 400
    acquisition_elite_count: int = 5
    acquisition_sigma_decay: float = 0.6
    max_trial_count: int = 150
    warping: WarpingConfig = field(default_factory=WarpingConfig)
    gaussian_process: GaussianProcessConfig = field(default_factory=GaussianProcessConfig)


class TrustRegionBayesianOptimizer(Optimizer):
    """Maximizes the expected improvement, weighted by the probability of no large regression.

    The first trial is the initial mean.

    Attributes:
        points, returns: the (N, n) parameters and (N,) returns of the retained trials.
    """

    state_keys = {**Optimizer.state_keys, "points": "points", "returns": "returns"}

    def __init__(
        self,
        mean: ArrayLike,
        sigma: ArrayLike,
        seed: int = 0,
        *,
        bounds: ArrayLike | None = None,
        repeats: int = 1,
        quantize: Callable[[Array], Array] | None = None,
        config: TrustRegionBayesianConfig = TrustRegionBayesianConfig(),
    ) -> None:
        """See `Optimizer` for the common arguments.

        Args:
            quantize: maps (N, n) points to their effective values, if some parameters are discrete.
        """
        super().__init__(mean, sigma, seed, bounds=bounds, repeats=repeats)
        self.config = config
        self.points = np.empty((0, self.mean.size))
        self.returns = np.empty(0)
        self._quantize = quantize
        self._cached_model: GaussianProcess | None = None
        self._cache_key = b""

    def _propose_candidates(self, rng: np.random.Generator) -> Array:
        config = self.config
        trial_count = len(self.points)
        if trial_count >= config.initial_trial_count and np.ptp(self._compute_targets()) != 0:
            return self._maximize_acquisition(rng)
        step_size = config.initial_step * trial_count**config.initial_step_exponent
        signs = rng.choice([-1, 1], (1, self.mean.size))
        return self._project_points(self.mean + step_size * self.sigma * signs)

    def _maximize_acquisition(self, rng: np.random.Generator) -> Array:
        """Return the (1, n) best point of a random search in the trust region."""
        config = self.config
        sample_count = config.acquisition_sample_count
        model = self._get_model()
        elites = self.mean[None]  # initially only the incumbent
        incumbent_target = model.predict_mean(elites / self.sigma)[0]
        radius = self._compute_radius()
        lower = self.mean - radius * self.sigma
        upper = self.mean + radius * self.sigma
        decays = config.acquisition_sigma_decay ** np.arange(config.acquisition_iteration_count)
        for step_sigma in radius * decays:
            steps = rng.normal(0, step_sigma, (sample_count, self.mean.size))
            offsets = steps * rng.random((sample_count, 1)) * self.sigma
            samples = elites[rng.integers(len(elites), size=sample_count)] + offsets
            points = self._project_points(np.clip(np.vstack([elites, samples]), lower, upper))
            acquisition = self._compute_acquisition(model, points, incumbent_target)
            elites = points[np.argsort(-acquisition)[: config.acquisition_elite_count]]
        return elites[:1]

    def _compute_acquisition(
        self, model: GaussianProcess, points: Array, incumbent_target: float
    ) -> Array:
        prediction = model.predict_distribution(points / self.sigma)
        improvement = prediction.mean - incumbent_target
        z = improvement / prediction.sigma
        density = np.exp(-(z**2) / 2) / (2 * np.pi) ** 0.5
        expected_improvement = prediction.sigma * (z * ndtr(z) + density)
        # A trial is safe if it is at most one standard deviation of the targets below the best.
        safe_probability = ndtr((improvement + model.target_sigma) / prediction.sigma)
        return expected_improvement * safe_probability**self.config.safety_exponent

    def _update_state(self, candidates: Array, returns: Array) -> None:
        self.points = np.vstack([self.points, candidates])
        self.returns = np.append(self.returns, (returns / returns.shape[1]).sum(axis=1))
        targets = self._compute_targets()
        if len(targets) > self.config.max_trial_count:
            worst_index = 1 + targets[1:-1].argmin()  # never the first or the latest trial
            is_retained = np.arange(len(targets)) != worst_index
            self.points = self.points[is_retained]
            self.returns = self.returns[is_retained]
            targets = targets[is_retained]
        if len(targets) >= self.config.initial_trial_count:
            targets = self._get_model().predict_mean(self.points / self.sigma)
        best_index = np.where(np.isfinite(self.returns), targets, -np.inf).argmax()
        self.mean = self.points[best_index].copy()

    def _compute_radius(self) -> float:
        """Return the trust-region radius that results from the retained trials, in order."""
        config = self.config
        targets = self._compute_targets()
        radius = config.max_radius
        for improvement in targets[1:] - np.maximum.accumulate(targets)[:-1]:
            if improvement > 0:
                radius *= config.radius_increase_factor
            elif improvement < -config.max_target_drop:
                radius *= config.radius_decrease_factor
            radius = min(max(radius, config.min_radius), config.max_radius)
        return radius

    def _compute_targets(self) -> Array:
        return warp_returns(self.returns, self.config.warping)

    def _project_points(self, points: Array) -> Array:
        """Return `points` clipped to the bounds, and quantized."""
        points = np.clip(points, *self.bounds)
        if self._quantize is None:
            return points
        return self._quantize(points)

    def _get_model(self) -> GaussianProcess:
        """Return the model of the trials, which is refitted only if the returns have changed."""
        cache_key = self.returns.tobytes()
        if self._cached_model is None or cache_key != self._cache_key:
            self._cached_model = GaussianProcess(
                self.points / self.sigma, self._compute_targets(), self.config.gaussian_process
            )
            self._cache_key = cache_key
        return self._cached_model
