"""Evaluates candidates in Gymnasium environments."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.policies.base import FeedbackPolicy
from bpe_ros.policies.static import OBSERVATION
from bpe_ros.simulation.evaluator import EvaluationResult, Evaluator
from bpe_ros.tasks.base import EnvironmentTask

DEFAULT_MAX_ENVIRONMENT_COUNT = 32


class GymnasiumEvaluator(Evaluator):
    """Steps several environments in lockstep, so that one call of the policy serves all of them."""

    def __init__(
        self, task: EnvironmentTask, max_environment_count: int = DEFAULT_MAX_ENVIRONMENT_COUNT
    ) -> None:
        self._task = task
        self._max_environment_count = max_environment_count
        self._environments: list[Any] = []

    def evaluate_candidates(
        self, policy: FeedbackPolicy, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        policy = replace(policy, observation=None)  # the environment builds the observation
        conditions_per_batch = self._max_environment_count
        candidates_per_batch = max(1, conditions_per_batch // len(conditions))
        returns = np.empty((len(candidates), len(conditions)))
        for first_row in range(0, len(candidates), candidates_per_batch):
            rows = slice(first_row, first_row + candidates_per_batch)
            for first_column in range(0, len(conditions), conditions_per_batch):
                columns = slice(first_column, first_column + conditions_per_batch)
                batch_conditions = conditions.select_episodes(columns)
                returns[rows, columns] = self._run_batch(policy, candidates[rows], batch_conditions)
        return EvaluationResult(np.where(np.isfinite(returns), returns, -np.inf))

    def close(self) -> None:
        while self._environments:
            self._environments.pop().close()

    def _run_batch(
        self, policy: FeedbackPolicy, candidates: Array, conditions: EpisodeConditions
    ) -> Array:
        """Return the (J, K) returns. An action that is NaN fails its episode."""
        episode_count = len(candidates) * len(conditions)
        observations = self._reset_environments(episode_count, conditions)
        environments = self._environments
        action_space = environments[0].action_space
        bound_policy = policy.bind_parameters(candidates)
        bound_policy.reset()
        returns = [0.0] * episode_count
        running_episodes = list(range(episode_count))
        while running_episodes:
            # An environment defines no control period, so the time is always 0.
            actions = bound_policy.compute_commands(0.0, {OBSERVATION: observations})
            is_invalid = np.isnan(actions.sum(axis=1))
            actions = actions.astype(action_space.dtype).reshape(episode_count, *action_space.shape)
            for episode in running_episodes.copy():
                if is_invalid[episode]:
                    returns[episode] = -math.inf
                    running_episodes.remove(episode)
                    continue
                transition = environments[episode].step(actions[episode])
                observation, reward, is_terminated, is_truncated, _ = transition
                observations[episode] = np.ravel(observation)
                returns[episode] += np.asarray(reward).item()
                if is_terminated or is_truncated:
                    running_episodes.remove(episode)
        return np.reshape(returns, (len(candidates), len(conditions)))

    def _reset_environments(self, episode_count: int, conditions: EpisodeConditions) -> Array:
        """Return the (episodes, inputs) first observations. The conditions repeat cyclically."""
        while len(self._environments) < episode_count:
            self._environments.append(self._task.create_environment())
        observations = []
        for episode, environment in enumerate(self._environments[:episode_count]):
            index = episode % len(conditions)
            observations.append(
                np.ravel(self._task.reset_environment(environment, conditions, index))
            )
        return np.array(observations, float)
