"""The PyBullet tasks as Gymnasium environments. Importing this module registers them.

Keywords of `gymnasium.make` are settings: `make("bpe_ros.envs:bpe_ros/Arm-v0", joints=4)`.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray

from bpe_ros.commands.effort import EffortInterface
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.settings.loading import load_settings
from bpe_ros.simulation.backends import PYBULLET_BACKEND, create_backend
from bpe_ros.simulation.backends.base import BatchConditions
from bpe_ros.tasks import pendulum
from bpe_ros.tasks.arm import ArmTask
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.problem import create_problem

MAX_ACCELERATION_RAD_S2 = 1000.0  # the acceleration of an arm's joint for an action of 1

Observation = NDArray[np.float32]
ResetResult = tuple[Observation, dict[str, Any]]
StepResult = tuple[Observation, float, bool, bool, dict[str, Any]]


class RobotEnv[TaskType: RobotTask](gymnasium.Env):
    """One instance of a built-in task's robot in PyBullet, under effort control.

    Attributes:
        position, velocity: (joints,) the current joint state, in rad and rad/s.
    """

    action_space: Box

    def __init__(self, task_name: str, settings: dict[str, Any]) -> None:
        problem: Any = create_problem(load_settings(None, settings | {"task": task_name}))
        self.task: TaskType = problem.task
        if self.task.randomization:
            raise BpeError("the Gymnasium environments do not support the setting randomise")
        self._dynamics = problem.dynamics_model.get_most_likely_dynamics(self.task.robot)
        robot = replace(self.task.robot, command_interface=EffortInterface())
        self._backend = create_backend(robot, PYBULLET_BACKEND)

    def reset(self, *, seed: int | None = None, options: Any = None) -> ResetResult:
        super().reset(seed=seed)
        position, velocity = self.task.sample_initial_states(self.np_random, 1)
        self._backend.reset(
            BatchConditions(position=position, velocity=velocity, dynamics=self._dynamics)
        )
        state = self._backend.get_state()
        self.position = state.position[0].copy()
        self.velocity = state.velocity[0].copy()
        self._start_episode()
        return self._build_observation(), {}

    def close(self) -> None:
        self._backend.close()

    @abstractmethod
    def _build_observation(self) -> Observation: ...

    def _start_episode(self) -> None:
        """Called by `reset`, after the initial state is set."""

    def _apply_effort(self, effort: Array) -> None:
        """Advance the simulation by one control period."""
        commands = effort.reshape(1, -1, 1, 1)  # (episodes, driven, steps, channels)
        samples = self._backend.step(commands)
        self.position = samples.position.ravel()
        self.velocity = samples.velocity.ravel()

    def _clip_action(self, action: ArrayLike) -> Array:
        return np.clip(action, self.action_space.low, self.action_space.high).astype(float)


class PendulumEnv(RobotEnv[pendulum.PendulumTask]):
    """A pendulum with the observation, action, reward and initial states of Pendulum-v1."""

    def __init__(self, **settings: Any) -> None:
        super().__init__("pendulum", settings)
        bound = np.array([1, 1, pendulum.MAX_SPEED_RAD_S], np.float32)  # cos, sin, velocity
        self.observation_space = Box(-bound, bound)
        self.action_space = Box(-pendulum.MAX_TORQUE_NM, pendulum.MAX_TORQUE_NM, (1,))

    def step(self, action: ArrayLike) -> StepResult:
        torque = self._clip_action(action)
        reward = pendulum.compute_rewards(self.position, self.velocity, torque).item()
        self._apply_effort(torque)
        return self._build_observation(), reward, False, False, {}

    def _build_observation(self) -> Observation:
        observation = pendulum.OBSERVATION_LAYOUT.observe_joints(self.position, self.velocity)
        return observation.astype(np.float32)


class ArmEnv(RobotEnv[ArmTask]):
    """The via-point arm. The reward of the final step is the whole return.

    The observation is the positions, the velocities and the elapsed fraction of the episode. The
    action is the joints' acceleration, which is realized by computed-torque control.
    """

    def __init__(self, **settings: Any) -> None:
        super().__init__("arm", settings)
        robot = self.task.robot
        max_position = np.full(robot.joint_count, 2 * np.pi)
        bound = np.hstack([max_position, 2 * robot.limits.speed, 1]).astype(np.float32)
        self.observation_space = Box(-bound, bound)
        self.action_space = Box(-1, 1, (robot.joint_count,))

    def step(self, action: ArrayLike) -> StepResult:
        acceleration = MAX_ACCELERATION_RAD_S2 * self._clip_action(action)
        dynamics = self.task.robot.rigid_body_dynamics
        effort = dynamics.compute_inverse_dynamics(self.position, self.velocity, acceleration)
        self._apply_effort(effort)
        self._positions.append(self.position)
        self._velocities.append(self.velocity)
        if self._step_count < self.task.step_count:
            return self._build_observation(), 0.0, False, False, {}
        positions = np.array(self._positions)
        velocities = np.array(self._velocities)
        episode_return = float(self.task.compute_motion_returns(positions, velocities))
        return self._build_observation(), episode_return, True, False, {}

    @property
    def _step_count(self) -> int:
        return len(self._positions) - 1

    def _start_episode(self) -> None:
        self._positions = [self.position]
        self._velocities = [self.velocity]

    def _build_observation(self) -> Observation:
        elapsed_fraction = self._step_count / self.task.step_count
        return np.hstack([self.position, self.velocity, elapsed_fraction]).astype(np.float32)


gymnasium.register("bpe_ros/Pendulum-v0", PendulumEnv, max_episode_steps=pendulum.STEP_COUNT)
gymnasium.register("bpe_ros/Arm-v0", ArmEnv)
