"""Finds in simulation a controller that swings the robot up, and then balances it.

The objective is the distance to the goal, and not the reward: most rewards of a swing-up have
poor local optima, such as a continuous rotation with the pole extended.
"""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.status import PROGRESS
from bpe_ros.optimizers.base import Optimizer
from bpe_ros.optimizers.bpe import BPE
from bpe_ros.policies.balancing import BalancingPolicy
from bpe_ros.simulation.simulator import Simulator
from bpe_ros.tasks.base import SEED_COUNT
from bpe_ros.tasks.conditions import create_training_conditions
from bpe_ros.training.algorithms import create_preconditioned_optimizer
from bpe_ros.training.initializers.base import Initializer, InitializerContext, InitialSolution

FROZEN_SIGMA = 1e-9  # for parameters that are not searched, since sigma must be positive

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SwingUpConfig:
    """Hyperparameters of `SwingUpInitializer`.

    A distance is a weighted norm of the state error, in units of the policy's input scales.

    Attributes:
        max_duration_s: the maximum simulated duration of an episode.
        stable_joint_weight: the weight in the squared distance of a joint that is stable at the
            goal.
        failure_distance: the distance that is assigned to each step of an episode that violates a
            limit.
        balanced_distance: the maximum distance in the final part of an episode that ends balanced.
        final_part_divisor: the length of an episode divided by the length of its final part.
        population: the number of candidates in an iteration.
        repeats: the number of episodes for each candidate.
        iterations_per_validation: the number of iterations between validations of the optimizer's
            mean.
        validation_episode_count: the number of episodes in a validation.
        max_validation_count: the maximum total number of validations in all restarts.
        sufficient_balanced_fraction: the fraction of balanced validation episodes that ends the
            search.
        min_improvement: the minimum increase of the validation score that is not stagnation.
        max_stagnation_count: the number of consecutive stagnant validations that cause a restart.
        promising_balanced_fraction: the fraction of balanced validation episodes above which
            `max_stagnation_count` is multiplied by `extension_factor`.
        gain_iteration_count: the number of iterations of the gain search, which first optimizes the
            stabilizer's gains.
        gain_sigma: the initial standard deviation of the logarithms of the gains.
        perturbation_distance: the maximum initial error of each state variable in the gain search.
        distance_offset: the offset in the gain search's cost, `log(mean distance + offset)`.
        gain_regularization: the weight in the gain search's cost of the squared logarithmic changes
            of the gains.
    """

    max_duration_s: float = 20.0
    stable_joint_weight: float = 0.3
    failure_distance: float = 100.0
    balanced_distance: float = 0.4
    final_part_divisor: int = 3
    population: int = 30
    repeats: int = 4
    iterations_per_validation: int = 4
    validation_episode_count: int = 64
    max_validation_count: int = 200
    sufficient_balanced_fraction: float = 0.97
    min_improvement: float = 0.03
    max_stagnation_count: int = 5
    promising_balanced_fraction: float = 0.2
    extension_factor: int = 3
    gain_iteration_count: int = 25
    gain_sigma: float = 0.2
    perturbation_distance: float = 0.08
    distance_offset: float = 0.02
    gain_regularization: float = 0.02


@dataclass(frozen=True)
class SwingUpInitializer(Initializer):
    """Returns the first sufficient solution, or else the best one of several restarts."""

    config: SwingUpConfig = SwingUpConfig()

    def is_applicable(self, context: InitializerContext, current: InitialSolution) -> bool:
        return isinstance(current.solution.policy, BalancingPolicy) and not current.is_warm_start

    def find_initial_solution(
        self, context: InitializerContext, current: InitialSolution
    ) -> InitialSolution:
        """If `current` is a warm start, the search begins at its parameters."""
        task = context.problem.robot_task
        step_count = round(self.config.max_duration_s / task.robot.control_period)
        rng = np.random.default_rng(context.settings.seed)
        initial_parameters = current.parameters if current.is_warm_start else None
        dynamics_model = context.problem.dynamics_model
        with Simulator(task.limit_step_count(step_count), dynamics_model) as simulator:
            search = _SwingUpSearch(simulator, current.solution.policy, rng, self.config)
            parameters = search.find_parameters(initial_parameters)
        return current.with_parameters(parameters, context.config.optimizer.warm_start_sigma_factor)


@dataclass(frozen=True, eq=False)
class _EpisodeScores:
    """(J, K) scores, and whether each episode ends balanced."""

    scores: Array
    is_balanced: Mask


@dataclass(frozen=True, eq=False)
class _Validation:
    parameters: Array
    score: float
    balanced_fraction: float
    is_sufficient: bool


class _SwingUpSearch:
    def __init__(
        self,
        simulator: Simulator,
        policy: BalancingPolicy,
        rng: np.random.Generator,
        config: SwingUpConfig,
    ) -> None:
        self._simulator = simulator
        self._task = simulator.task
        self._policy = policy
        self._rng = rng
        self._config = config
        self._state_scale = np.array(policy.scale[: 2 * self._task.robot.joint_count])
        is_unstable = self._task.balance_metric.is_unstable
        velocity_weights = np.where(is_unstable, 1, config.stable_joint_weight)
        position_weights = np.where(self._task.goal.is_free, 0, velocity_weights)
        weights = np.concatenate([position_weights, velocity_weights])
        self._state_weights = weights / self._state_scale**2

    def find_parameters(self, initial_parameters: Array | None) -> Array:
        """Return (n,) parameters. The first restart begins at `initial_parameters`, unless None."""
        max_count = self._config.max_validation_count
        validations = []
        for validation in itertools.islice(self._run_restarts(initial_parameters), max_count):
            if validation.is_sufficient:
                return validation.parameters
            validations.append(validation)
            max_balanced_fraction = max(validation.balanced_fraction for validation in validations)
            logger.log(
                PROGRESS,
                "Searching for a swing-up in simulation: step %d of at most %d, %.0f%% balanced",
                len(validations),
                max_count,
                100 * max_balanced_fraction,
            )
        return max(validations, key=lambda validation: validation.score).parameters

    def _run_restarts(self, initial_parameters: Array | None) -> Iterator[_Validation]:
        log_gains = self._optimize_gains()
        conditions = self._task.sample_conditions(self._rng, self._config.validation_episode_count)
        gain_block = slice(-len(log_gains), None)
        for restart_index in itertools.count():
            space = self._policy.get_search_space(self._rng)
            is_warm_start = restart_index == 0 and initial_parameters is not None
            mean = np.array(initial_parameters if is_warm_start else space.mean)
            mean[gain_block] = log_gains
            sigma = space.sigma.copy()
            sigma[gain_block] = FROZEN_SIGMA
            create_inner = partial(
                BPE, seed=self._sample_seed(), population=self._config.population
            )
            optimizer = create_preconditioned_optimizer(space, create_inner, mean, sigma)
            yield from self._run_until_stagnation(optimizer, conditions)

    def _run_until_stagnation(
        self, optimizer: Optimizer, validation_conditions: EpisodeConditions
    ) -> Iterator[_Validation]:
        config = self._config
        best_score = -np.inf
        stagnation_count = 0
        while True:
            validation = self._validate_parameters(optimizer.mean, validation_conditions)
            yield validation
            if validation.score > best_score + config.min_improvement:
                best_score = validation.score
                stagnation_count = 0
            else:
                stagnation_count += 1
            max_stagnation_count = config.max_stagnation_count
            if validation.balanced_fraction > config.promising_balanced_fraction:
                max_stagnation_count *= config.extension_factor
            if stagnation_count >= max_stagnation_count:
                return
            repeats = config.repeats if validation.balanced_fraction > 0 else 1
            for _ in range(config.iterations_per_validation):
                conditions = self._task.sample_conditions(self._rng, repeats)
                optimizer.tell(self._score_candidates(optimizer.ask(), conditions).scores)

    def _validate_parameters(self, parameters: Array, conditions: EpisodeConditions) -> _Validation:
        candidates = parameters[None]  # a batch of one
        episode_scores = self._score_candidates(candidates, conditions)
        balanced_fraction = float(episode_scores.is_balanced.mean())
        has_no_failure = bool(episode_scores.scores.min() > -self._config.failure_distance)
        is_reliable = balanced_fraction >= self._config.sufficient_balanced_fraction
        return _Validation(
            parameters=parameters,
            score=episode_scores.scores.mean() + balanced_fraction,
            balanced_fraction=balanced_fraction,
            is_sufficient=is_reliable and has_no_failure,
        )

    def _score_candidates(self, candidates: Array, conditions: EpisodeConditions) -> _EpisodeScores:
        samples_posterior = self._simulator.dynamics_model.samples_posterior
        conditions = create_training_conditions(self._task, conditions, samples_posterior)
        distance = self._compute_distances(candidates, conditions)
        final_part = slice(-distance.shape[-1] // self._config.final_part_divisor, None)
        return _EpisodeScores(
            scores=-distance.min(axis=-1) - np.minimum(distance, 1).mean(axis=-1),
            is_balanced=distance[..., final_part].max(axis=-1) < self._config.balanced_distance,
        )

    def _optimize_gains(self) -> Array:
        """Return the stabilizer's parameters that balance best despite friction and delay."""
        config = self._config
        optimizer = BPE(
            np.zeros(self._policy.gain_count),
            config.gain_sigma,
            self._sample_seed(),
            population=config.population,
        )
        for _ in range(config.gain_iteration_count):
            log_gains = optimizer.ask()
            candidates = self._policy.create_stabilizer_parameters(log_gains)
            distance = self._compute_distances(candidates, self._sample_conditions_near_goal())
            mean_distance = distance.clip(0, 1).mean(axis=-1)
            penalty = config.gain_regularization * (log_gains**2).sum(axis=1, keepdims=True)
            optimizer.tell(-np.log(mean_distance + config.distance_offset) - penalty)
        return optimizer.mean

    def _sample_conditions_near_goal(self) -> EpisodeConditions:
        config = self._config
        conditions = self._task.sample_conditions(self._rng, config.repeats)
        noise = self._rng.uniform(-1, 1, (config.repeats, len(self._state_scale)))
        state_error = config.perturbation_distance * self._state_scale * noise
        position_error, velocity = np.hsplit(state_error, 2)
        position = position_error + self._task.goal.position
        return replace(conditions, position=position, velocity=velocity)

    def _sample_seed(self) -> int:
        return int(self._rng.integers(SEED_COUNT))

    @np.errstate(invalid="ignore", over="ignore")
    def _compute_distances(self, candidates: Array, conditions: EpisodeConditions) -> Array:
        """Return the (J, K, steps + 1) distances of (J, n) `candidates` from rest at the goal."""
        robot = self._task.robot
        ensembles = candidates[:, None]  # each has one member
        episodes = self._simulator.run_episodes(self._policy, ensembles, conditions)
        position_error = robot.limits.compute_displacement(
            start=episodes.position, end=self._task.goal.position
        )
        state_error = np.concatenate([position_error, episodes.velocity], axis=-1)
        has_violation = robot.limits.has_violation(
            episodes.position, episodes.velocity, robot.is_coasting
        )
        distance = np.sqrt(state_error**2 @ self._state_weights)
        return np.where(has_violation[..., None], self._config.failure_distance, distance)
