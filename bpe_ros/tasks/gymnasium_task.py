"""The task of any Gymnasium environment with `Box` observation and action spaces."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization
from bpe_ros.core.user_code import CodeReference, UserModule
from bpe_ros.kernels.network import NetworkWeights
from bpe_ros.policies.network import NetworkPolicy, get_hidden_count
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.settings.tasks import TaskSettings
from bpe_ros.tasks import BUILT_IN_TASKS
from bpe_ros.tasks.base import EnvironmentTask, Task

MAX_STEP_COUNT = 10_000  # for an environment that is registered without a limit
MAX_INPUT_COUNT = 2_000
DEFAULT_BUDGET = 10_000


@dataclass(frozen=True)
class GymnasiumPolicyConfig:
    """The input normalization and the exploration scale of the network.

    Attributes:
        mlp_exploration_scale: the exploration scale with a hidden layer. A linear policy uses 1.
        input_scale_sigmas: an input's scale, in standard deviations.
        min_relative_sigma: the standard deviation, relative to 1 + |mean|, below which an input is
            considered constant and is not scaled.
    """

    mlp_exploration_scale: float = 0.5
    input_scale_sigmas: float = 2
    min_relative_sigma: float = 1e-9


DEFAULT_POLICY_CONFIG = GymnasiumPolicyConfig()


@dataclass(frozen=True, eq=False, kw_only=True)
class GymnasiumTask(Task, EnvironmentTask):
    """The environment that `task` names, which defines the reward, resets and termination.

    The policy normalizes observations by their mean and standard deviation under random actions.

    Attributes:
        module: the user's module that registers the environment, if there is one.
    """

    settings_group = TaskSettings
    setup_episode_count = 4

    module: UserModule | None
    hidden_count: int
    action_space: Box
    config: GymnasiumPolicyConfig = DEFAULT_POLICY_CONFIG

    @classmethod
    def from_settings(cls, settings: TaskSettings) -> Self:
        reference = CodeReference.parse(settings.task)
        name = reference.attribute
        hidden_count = get_hidden_count(settings)
        module = UserModule(reference.source) if reference.source else None
        with create_environment(name, module) as environment:
            action_space = _validate_spaces(environment, name)
            action_space.seed(0)  # the same in every run, so that runs can share policies
            episodes = [
                _record_observations(environment, seed, lambda _: action_space.sample())
                for seed in range(cls.setup_episode_count)
            ]
        observations = np.vstack(episodes)
        if not len(observations):
            raise BpeError(f"{name} returns no finite observation")
        return cls(
            name=name,
            backends=("gymnasium",),
            default_budget=DEFAULT_BUDGET,
            unused_settings=frozenset() if hidden_count else frozenset({"hidden"}),
            initial_observations=observations,
            module=module,
            hidden_count=hidden_count,
            action_space=action_space,
        )

    def create_policy(self, dynamics: DynamicsParameters | None = None) -> NetworkPolicy:
        config = self.config
        mean = self.initial_observations.mean(axis=0)
        sigma = self.initial_observations.std(axis=0)
        is_varying = sigma > config.min_relative_sigma * (1 + np.abs(mean))
        scale = np.where(is_varying, config.input_scale_sigmas * sigma, 1.0)
        return NetworkPolicy(
            hidden_count=self.hidden_count,
            center=tuple(mean.tolist()),
            scale=tuple(scale.tolist()),
            lower=tuple(self.action_space.low.ravel().astype(float).tolist()),
            upper=tuple(self.action_space.high.ravel().astype(float).tolist()),
            exploration_scale=config.mlp_exploration_scale if self.hidden_count else 1.0,
            has_direct_path=self.hidden_count > 0,
        )

    def is_policy_compatible(
        self, policy: Parameterization, local_policy: Parameterization
    ) -> bool:
        """Ignore `has_direct_path`, because networks stored in run format 1 have none."""
        if isinstance(policy, NetworkPolicy) and isinstance(local_policy, NetworkPolicy):
            policy = replace(policy, has_direct_path=local_policy.has_direct_path)
        return super().is_policy_compatible(policy, local_policy)

    def collect_observations(self, policy: Parameterization, candidates: Array, seed: int) -> Array:
        assert isinstance(policy, NetworkPolicy)
        episodes = []
        with self.create_environment() as environment:
            for candidate in candidates:
                weights = policy.compute_weights(
                    candidate[None, None]
                )  # (1 candidate, 1 member, n)
                compute_action = partial(self._compute_action, weights)
                episodes.append(_record_observations(environment, seed, compute_action))
        return np.vstack(episodes)

    def create_environment(self) -> gymnasium.Env:
        return create_environment(self.name, self.module)

    def _compute_action(self, weights: NetworkWeights, observation: Array) -> Array:
        action = np.nan_to_num(weights.compute_actions(observation[None, None]))
        return action.reshape(self.action_space.shape).astype(self.action_space.dtype)


class DelayedActionWrapper(gymnasium.ActionWrapper):
    """Delays actions by a fraction of a step, by interpolating with the previous action."""

    def __init__(self, environment: gymnasium.Env) -> None:
        super().__init__(environment)
        self.reset_delay(0.0)

    def reset_delay(self, delay_periods: float) -> None:
        """Start an episode whose actions are delayed by `delay_periods`, from 0 to 1."""
        self._delay_periods = delay_periods
        self._previous_action: Any = 0.0

    def action(self, action: Any) -> Any:
        delayed_action = action + self._delay_periods * (self._previous_action - action)
        self._previous_action = action
        return delayed_action


def create_environment(name: str, module: UserModule | None = None) -> gymnasium.Env:
    """Return the environment `name` with a step limit. `module` is the user's module for it."""
    if module is not None:
        with module.isolate_imports():
            return create_environment(name)
    try:
        environment = gymnasium.make(name, disable_env_checker=True)
    except gymnasium.error.UnregisteredEnv:
        similar_names = difflib.get_close_matches(name, [*BUILT_IN_TASKS, *gymnasium.registry])
        hint = "see the setting task"
        if similar_names:
            hint = f"did you mean {' or '.join(similar_names)}?"
        raise BpeError(f"there is no task {name}; {hint}") from None
    except (gymnasium.error.Error, ImportError) as error:
        raise BpeError(f"Gymnasium cannot create {name}: {error}") from None
    if environment.spec and environment.spec.max_episode_steps:
        return environment
    return gymnasium.wrappers.TimeLimit(environment, MAX_STEP_COUNT)


def _validate_spaces(environment: gymnasium.Env, name: str) -> Box:
    """Return the action space, or raise `BpeError` unless a network can control `environment`."""
    observation_space = environment.observation_space
    action_space = environment.action_space
    if not isinstance(observation_space, Box) or not isinstance(action_space, Box):
        raise BpeError(
            f"{name} has {type(observation_space).__name__} observations and "
            f"{type(action_space).__name__} actions; both must be Box"
        )
    input_count = observation_space.low.size
    if input_count > MAX_INPUT_COUNT:
        raise BpeError(f"{name} observes {input_count} numbers; the limit is {MAX_INPUT_COUNT}")
    if not action_space.is_bounded() or not np.issubdtype(action_space.dtype, np.floating):
        raise BpeError(f"the actions of {name} must be real numbers with finite bounds")
    return action_space


def _record_observations(
    environment: gymnasium.Env, seed: int, compute_action: Callable[[Array], Any]
) -> Array:
    """Run one episode, and return its (N, inputs) finite observations."""
    observation, _ = environment.reset(seed=seed)
    observations = [np.array(observation, dtype=float).ravel()]
    is_done = False
    while not is_done:
        observation, _, is_terminated, is_truncated, _ = environment.step(
            compute_action(observations[-1])
        )
        observations.append(np.array(observation, dtype=float).ravel())
        is_done = is_terminated or is_truncated
    return np.array(observations)[np.isfinite(observations).all(axis=1)]
