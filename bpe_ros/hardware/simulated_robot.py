"""A simulated robot with imperfect sensors, which replaces hardware behind the same topics."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import JOINT_EFFORT, JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.hardware.simulated_controller import SimulatedController
from bpe_ros.hardware.simulated_dynamics import create_simulated_dynamics
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.spec import compute_substep_count
from bpe_ros.settings.hardware import SimulatedRobotSettings
from bpe_ros.signals.base import SimulatedState, simulate_signals
from bpe_ros.simulation.backends import create_backend
from bpe_ros.simulation.backends.base import BatchConditions, PhysicsBackend
from bpe_ros.tasks.robot import RobotTask

ROUNDING_TOLERANCE = 1e-9  # so that a rounding error in a whole ratio is not rounded up


@dataclass(frozen=True)
class SimulatedRobotConfig:
    """The rate of the joint states, which is a multiple of the control rate.

    Attributes:
        max_state_period_s: the longest time between two joint states.
        min_control_period_s: the control period above which streamed commands get at least two
            joint states per period. Otherwise the state could be a whole period old.
    """

    max_state_period_s: float = 0.01
    min_control_period_s: float = 0.004


DEFAULT_SIMULATED_ROBOT_CONFIG = SimulatedRobotConfig()


class SimulatedRobot:
    """The physics, the sensors and the gripper of a robot, behind a `controller`.

    Args:
        dynamics: the dynamics parameters of the task's model. See `create_simulated_dynamics`.
        seed: the random seed of the sensor noise and the latencies.
        start_time: the initial time on the simulated clock, in s.
        create_physics: returns the backend for a robot.

    Attributes:
        state_period: the seconds by which `advance_time` advances the simulated clock.
    """

    def __init__(
        self,
        task: RobotTask,
        dynamics: DynamicsParameters,
        settings: SimulatedRobotSettings,
        seed: int | None,
        start_time: float,
        create_physics: Callable[[CommandedRobot], PhysicsBackend] = create_backend,
        config: SimulatedRobotConfig = DEFAULT_SIMULATED_ROBOT_CONFIG,
    ) -> None:
        robot = task.robot
        self.task = task
        self.settings = settings
        self.state_period = _compute_state_period(robot, config)
        self._substep_count = compute_substep_count(self.state_period)
        self._time_step = self.state_period / self._substep_count
        self._start_time = start_time
        self._step_count = 0
        single_step_robot = replace(
            robot,
            control_period=self._time_step,
            substep_count=1,
            max_simulated_speed=math.inf,
            default_dynamics_override=robot.default_dynamics,
        )
        self._physics = create_physics(single_step_robot)
        self._dynamics = create_simulated_dynamics(robot, dynamics, settings)
        self._rng = np.random.default_rng(seed)
        self._frozen_signals: dict[str, Array] = {}
        self.controller = SimulatedController(
            robot, self._time_step, self.get_true_state, self.sample_latency, settings.sim_active
        )
        self.reset()
        self._step_physics()  # compiles the physics before real time starts
        self.reset()

    @property
    def time(self) -> float:
        """The time on the simulated clock, in s."""
        return self._start_time + self._step_count * self._time_step

    def get_true_state(self) -> SimulatedState:
        """Return the state without noise, and without a leading axis."""
        state = self._physics.get_state()
        poses = None if state.poses is None else state.poses[0]
        return SimulatedState(position=state.position[0], velocity=state.velocity[0], poses=poses)

    def reset(self, position: Array | None = None) -> None:
        """Put the robot at rest at (joints,) `position` or at home, with every object held."""
        if position is None:
            position = self.task.robot.home
        conditions = BatchConditions(  # a batch of one episode
            position=position[None], velocity=0 * position[None], dynamics=self._dynamics
        )
        self._physics.reset(conditions)
        self._effort = np.zeros(self.task.robot.joint_count)
        self._reset_time = self.time
        self._release_times: dict[str, float] = {}
        self._physics.set_release_times(self._release_times)
        self.controller.abort_motion()

    def advance_time(self) -> None:
        """Simulate one `state_period`."""
        efforts = []
        for _ in range(self._substep_count):
            efforts.append(self._step_physics())
            self._step_count += 1
        self._effort[: self.task.robot.driven_count] = np.mean(efforts, axis=0)

    def release_object(self, name: str, time: float) -> None:
        """Release an object at `time` on the simulated clock."""
        self._release_times[name] = time - self._reset_time
        self._physics.set_release_times(self._release_times)

    def cancel_release(self, name: str) -> None:
        """Keep holding an object, unless it has been released already."""
        self._release_times.pop(name, None)
        self._physics.set_release_times(self._release_times)

    def set_frozen(self, is_frozen: bool) -> None:
        """Freeze or unfreeze the published joint state. The robot continues to move."""
        if is_frozen:
            self._frozen_signals = self._measure_joints(self.get_true_state())
        else:
            self._frozen_signals = {}

    def read_signals(self) -> dict[str, Array]:
        """Return the (size,) signals of every source of the task, as drivers would publish them.

        `joint/velocity` is empty with `sim_velocity:=none`. `joint/effort` is each drive's true
        mean effort over the last `state_period`, and 0 for a passive joint.
        """
        state = self.get_true_state()
        return simulate_signals(self.task.signal_sources, state) | self._measure_joints(state)

    def sample_latency(self) -> float:
        """Return the seconds by which a message is delayed."""
        return self.settings.sim_jitter * self._rng.random()

    def _measure_joints(self, state: SimulatedState) -> dict[str, Array]:
        settings = self.settings
        position_noise, velocity_noise = self._rng.standard_normal((2, len(state.position)))
        position = state.position + settings.sim_position_noise * position_noise
        velocities_by_setting = {
            "measured": state.velocity + settings.sim_velocity_noise * velocity_noise,
            "zero": np.zeros_like(position),
            "none": np.empty(0),
        }
        velocity = velocities_by_setting[settings.sim_velocity]
        return self._frozen_signals or {
            JOINT_POSITION: position,
            JOINT_VELOCITY: velocity,
            JOINT_EFFORT: self._effort.copy(),
        }

    def _step_physics(self) -> Array:
        """Simulate one time step, and return the (driven,) efforts of the drives."""
        reference = self.controller.advance_reference(self.time)
        commands = reference[None, :, None]  # (1 episode, driven, 1 step, channels)
        return self._physics.step(commands).effort[0, :, 0]


def _compute_state_period(robot: CommandedRobot, config: SimulatedRobotConfig) -> float:
    control_period = robot.control_period
    states_per_command = math.ceil(control_period / config.max_state_period_s - ROUNDING_TOLERANCE)
    if robot.command_interface.is_streamed and control_period > config.min_control_period_s:
        states_per_command = max(states_per_command, 2)
    return control_period / states_per_command
