"""Detects when a robot has settled at a goal."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.state import REST_DURATION_S
from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.robot.spec import RobotSpec

MIN_RESTORING_STIFFNESS = 1e-9  # N m/rad; less is a rounding error


@dataclass(frozen=True)
class SettlingConfig:
    """How rest is detected.

    Attributes:
        window_s: the duration over which states are averaged.
        max_window_samples: the maximum number of states in a window. States that arrive faster are
            skipped.
        min_window_samples: the minimum number of states in a window, which is extended to hold
            them.
        passive_speed_factor: the ratio of a passive joint's speed tolerance at a goal to a driven
            joint's. Drives with static friction cannot damp a small oscillation.
    """

    window_s: float = REST_DURATION_S
    max_window_samples: int = 20
    min_window_samples: int = 4
    passive_speed_factor: float = 3.0


DEFAULT_SETTLING_CONFIG = SettlingConfig()


@dataclass(frozen=True, eq=False)
class _StateSample:
    time: float
    position: Array
    velocity: Array


class SettlingDetector:
    """Averages states over a short window, so that sensor noise does not count as motion.

    Args:
        tolerance: the maximum distance from the goal in rad, and the maximum speed in rad/s.
        goal: (driven,) the goal position, or None if the robot may rest anywhere. A passive joint
            may rest anywhere, but if the goal is home and gravity restores the joint there, it must
            not be inverted.
    """

    def __init__(
        self,
        robot: RobotSpec,
        tolerance: float,
        goal: Array | None,
        config: SettlingConfig = DEFAULT_SETTLING_CONFIG,
    ) -> None:
        self._robot = robot
        self._tolerance = tolerance * robot.limits.unit_scale
        self._goal = goal
        self._config = config
        self._is_gravity_restored = self._find_gravity_restored_joints()
        self._samples: deque[_StateSample] = deque()
        message = (
            f"too few joint states have been received: settling needs {config.min_window_samples} "
            f"states that span {config.window_s:g} s"
        )
        self._last_fault = Fault(FaultCode.RESET_FAILED, message)

    def check_settled(self, time: float, position: Array, velocity: Array) -> Fault | None:
        """Add a (joints,) state at `time` seconds, and return None if the robot has settled."""
        config = self._config
        samples = self._samples
        if samples and time < samples[-1].time + config.window_s / config.max_window_samples:
            return self._last_fault
        samples.append(_StateSample(time=time, position=position, velocity=velocity))
        window_start = time - config.window_s
        while len(samples) > config.min_window_samples and samples[1].time <= window_start:
            samples.popleft()
        if len(samples) < config.min_window_samples or samples[0].time > window_start:
            return self._last_fault
        fault = self._check_window()
        if fault is not None:
            self._last_fault = fault
        return fault

    def _check_window(self) -> Fault | None:
        positions = np.array([sample.position for sample in self._samples])
        velocities = np.array([sample.velocity for sample in self._samples])
        half_windows = np.array_split(velocities, 2)
        speed = np.max([abs(half_window.mean(axis=0)) for half_window in half_windows], axis=0)
        if self._goal is not None:
            speed[self._robot.driven_count :] /= self._config.passive_speed_factor
        is_moving = (speed > self._tolerance) | (positions.std(axis=0) > self._tolerance / 2)
        distance = self._compute_goal_distance(positions.mean(axis=0))
        for index, name in enumerate(self._robot.joint_names):
            if is_moving[index]:
                return Fault(FaultCode.RESET_FAILED, f"{name} still moves")
            if distance[index] > self._tolerance[index]:
                return Fault(FaultCode.RESET_FAILED, f"{name} is {distance[index]:.2g} from home")
        return None

    def _compute_goal_distance(self, position: Array) -> Array:
        home = self._robot.home
        goal = position
        if self._goal is not None:
            goal = np.append(self._goal, position[self._robot.driven_count :])
        is_inverted = self._is_gravity_restored & (np.cos(position - home) < 0)
        goal = np.where(is_inverted, home, goal)
        return abs(self._robot.limits.compute_displacement(start=position, end=goal))

    def _find_gravity_restored_joints(self) -> Mask:
        """Return the passive revolute joints that gravity restores, if the goal is home."""
        robot = self._robot
        if self._goal is None or not np.array_equal(self._goal, robot.home[: robot.driven_count]):
            return np.zeros(robot.joint_count, bool)
        stiffness = robot.rigid_body_dynamics.compute_gravity_stiffness(robot.home).diagonal()
        is_revolute = ~robot.limits.is_prismatic
        return (stiffness > MIN_RESTORING_STIFFNESS) & is_revolute & ~robot.model.is_driven
