"""A swing-up test system as a Gymnasium environment, for the SAC baseline."""

from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from benchmarks.swing_up_system import SwingUpSystem, create_trajectory
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY, Signals
from bpe_ros.policies.network import NetworkPolicy

SURVIVAL_BONUS = 2.0  # added to each step's reward, so that violating a limit is never optimal
INITIAL_POSITION_SIGMA_RAD = 0.3


class SwingUpEnvironment(gymnasium.Env):
    """An environment with a shaped reward per step, and the normalized observation of `policy`.

    Args:
        has_random_initial_states: whether episodes start at random around home or the goal.
    """

    def __init__(
        self, system: SwingUpSystem, policy: NetworkPolicy, has_random_initial_states: bool
    ) -> None:
        self.action_space = gymnasium.spaces.Box(-1, 1, (system.task.robot.driven_count,))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (policy.input_count,))
        self._system = system
        self._task = system.task
        self._policy = policy
        self._has_random_initial_states = has_random_initial_states

    def build_observation(self, signals: Signals) -> Array:
        policy = self._policy
        observation = policy.observation.build_observation(signals)
        return ((observation - policy.center) / policy.scale).astype(np.float32)

    def convert_action_to_effort(self, action: Array) -> Array:
        return action * self._task.robot.driven_limits.effort

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict]:
        robot = self._task.robot
        rng = self._system.rng
        center = (robot.home, self._task.goal.position)[rng.integers(2)]
        position = center + rng.normal(0, INITIAL_POSITION_SIGMA_RAD) * robot.limits.unit_scale
        self._state = self._system.reset(position if self._has_random_initial_states else None)
        self._step_count = 0
        return self.build_observation(self._state), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict]:
        task = self._task
        command, state = self._system.step(self.convert_action_to_effort(action))
        transition = create_trajectory(task, [self._state, state], [command], efforts=[command])
        self._state = state
        self._step_count += 1
        reward = task.compute_returns(transition).item() + SURVIVAL_BONUS
        reward += self._compute_goal_bonus(state[JOINT_POSITION])
        fault = task.robot.check_state(state[JOINT_POSITION], state[JOINT_VELOCITY])
        is_terminated = fault is not None
        is_truncated = self._step_count >= task.step_count
        return self.build_observation(state), reward, is_terminated, is_truncated, {}

    def _compute_goal_bonus(self, position: Array) -> float:
        """Return a Gaussian bonus at the goal, where the task's reward is too flat for SAC."""
        task = self._task
        error = task.robot.limits.compute_displacement(start=position, end=task.goal.position)
        normalized_error = error / self._system.goal_tolerances
        return np.exp(-(normalized_error @ normalized_error) / 4)


@dataclass(frozen=True)
class AgentController:
    """The deterministic policy of a Stable-Baselines3 `agent`, as a `FeedbackController`."""

    agent: Any
    environment: SwingUpEnvironment

    def reset(self) -> None:
        """Do nothing, since the policy has no state."""

    def compute_command(self, signals: Signals) -> Array:
        observation = self.environment.build_observation(signals)
        action, _ = self.agent.predict(observation, deterministic=True)
        return self.environment.convert_action_to_effort(action)
