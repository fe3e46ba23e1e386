"""Swing-up robots in MuJoCo, which differ from their URDFs in ways unknown to the learner."""

import copy
from dataclasses import dataclass
from typing import Any, Protocol, Self

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from benchmarks.paths import (
    BENCHMARK_ROBOT_DIRECTORY,
    EXAMPLES_DIRECTORY,
    PENDULUM_URDF_PATH,
    REWARDS_PATH,
)
from benchmarks.swing_up_plant import (
    TIME_STEP_S,
    Imperfections,
    SwingUpPlant,
    compute_link_jacobians,
    create_mujoco_model,
    find_joint_indices,
)
from bpe_ros.commands import require_streamed
from bpe_ros.commands.limiter import create_limiter_bounds
from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.faults import Fault
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import (
    COMMAND,
    JOINT_EFFORT,
    JOINT_POSITION,
    JOINT_VELOCITY,
    Signals,
    Trajectory,
)
from bpe_ros.settings import Settings
from bpe_ros.settings.loading import load_settings
from bpe_ros.simulation.evaluator import EpisodeRecord, EvaluationResult, Evaluator
from bpe_ros.storage.controller import Controller
from bpe_ros.tasks.robot import RobotTask

HOMING_SIGMA_RAD = 0.01
SYSTEM_STREAM = 7  # separates this random stream from others with the same seed

# An episode is successful if its links are this close to the goal for the final HOLD_DURATION_S.
UPRIGHT_TOLERANCE_RAD = np.radians(10)
CART_TOLERANCE_M = 0.1
HOLD_DURATION_S = 1.0

VALIDATION_SEED = 99
VALIDATION_EPISODE_COUNT = 10
MAX_VALIDATION_FAILURE_COUNT = 1

CART_POLE_PATH = EXAMPLES_DIRECTORY / "cartpole/cartpole.yaml"
REACTION_WHEEL_DIRECTORY = EXAMPLES_DIRECTORY / "reaction_wheel"
PENDULUM_SETTINGS = {
    "task": f"{REWARDS_PATH}:compute_pendulum_reward",
    "urdf": PENDULUM_URDF_PATH,
    "home": [np.pi],
    "goal": [0],
    "duration": 6,
    "rate": 20,
}
# The example's settings, without its hand-written policy.
REACTION_WHEEL_SETTINGS = {
    "task": f"{REACTION_WHEEL_DIRECTORY / 'reward.py'}:compute_swing_up_reward",
    "urdf": REACTION_WHEEL_DIRECTORY / "reaction_wheel.urdf",
    "passive": ["pivot"],
    "goal": {"pivot": np.pi, "wheel": "free"},
    "duration": 5,
    "rate": 100,
}
DOUBLE_CART_POLE_SETTINGS = {
    "task": f"{REWARDS_PATH}:compute_double_cart_pole_reward",
    "urdf": BENCHMARK_ROBOT_DIRECTORY / "double_cartpole.urdf",
    "passive": ["shoulder", "elbow"],
    "goal": [0, np.pi, 0],
    "duration": 5,
    "rate": 100,
}
# The settings file of each kind of swing-up, if it has one, and the values that override it.
SWING_UP_SOURCES = {
    "pendulum": (None, PENDULUM_SETTINGS),
    "cart-pole": (CART_POLE_PATH, {}),
    "cart-pole-velocity": (CART_POLE_PATH, {"interface": "velocity"}),
    # At the example's 20 Hz, each step of the command would saturate a position servo.
    "cart-pole-position": (CART_POLE_PATH, {"interface": "position", "rate": 100}),
    "Furuta": (EXAMPLES_DIRECTORY / "furuta/furuta.yaml", {}),
    "reaction-wheel": (None, REACTION_WHEEL_SETTINGS),
    "pendubot": (EXAMPLES_DIRECTORY / "double_pendulum/pendubot.yaml", {}),
    "acrobot": (EXAMPLES_DIRECTORY / "double_pendulum/acrobot.yaml", {}),
    "double-cart-pole": (None, DOUBLE_CART_POLE_SETTINGS),
}
SWING_UP_NAMES = tuple(SWING_UP_SOURCES)


class FeedbackController(Protocol):
    """The part of `Controller` that a `SwingUpSystem` calls."""

    def reset(self) -> None: ...
    def compute_command(self, signals: Signals) -> Array: ...


@dataclass(frozen=True)
class Push:
    """An angular impulse on a link.

    Attributes:
        step_index: the control period at whose start the impulse is applied.
        joint_index: the joint whose child is the link.
        velocity_change: the change of the link's absolute angular velocity, in rad/s.
    """

    step_index: int
    joint_index: int
    velocity_change: float


@dataclass(frozen=True, eq=False)
class SwingUpEpisode:
    """The measured `trajectory`, its fault, and the (steps, joints) position after each step."""

    trajectory: Trajectory
    fault: Fault | None
    true_position: Array


def load_swing_up_settings(name: str, **overrides: Any) -> Settings:
    """Return the settings of one of `SWING_UP_NAMES`, on the compiled backend."""
    settings_path, values = SWING_UP_SOURCES[name]
    return load_settings(settings_path, values | {"backend": "fast"} | overrides)


def compute_goal_tolerances(task: RobotTask) -> Array:
    """Return the (joints,) maximum errors of a successful episode, in rad or m.

    The link of every joint that is unstable at its goal must be upright, and a cart centered.
    The position of any other joint, such as a Furuta pendulum's arm, does not matter.
    """
    is_prismatic = np.array([joint.is_prismatic for joint in task.robot.model.joints])
    tolerances = np.where(task.balance_metric.is_unstable, UPRIGHT_TOLERANCE_RAD, np.inf)
    return np.where(is_prismatic, CART_TOLERANCE_M, tolerances)


class SwingUpSystem(Evaluator):
    """A robot whose masses, centers of mass and inertias differ from the URDF by up to 40%.

    It has friction, delay and noise, and three effects that bpe_ros cannot model: a dead zone,
    cogging, and an effort that decreases with speed. Its commands pass through the guard's limiter.
    Velocity and position commands go to a servo around the same motor.

    Attributes:
        goal_tolerances: (joints,) the maximum errors of a successful episode, in rad or m.
        rng: the generator of the model's errors, and then of the initial states and the noise.
    """

    def __init__(self, task: RobotTask, seed: int | None) -> None:
        """If `seed` is None, the system has exactly the URDF's dynamics."""
        self.task = task
        self.rng = np.random.default_rng([seed or 0, SYSTEM_STREAM])
        self.goal_tolerances = compute_goal_tolerances(task)
        self._link_jacobians = compute_link_jacobians(task.robot, task.goal.position)
        limits = task.robot.limits
        self._joint_bounds = np.column_stack([limits.lower, limits.upper, limits.speed]).tolist()
        self._model = create_mujoco_model(task.robot)
        self._imperfections = Imperfections()
        if seed is not None:
            self._perturb_model()
            self._imperfections = self._sample_imperfections()

    @property
    def hold_step_count(self) -> int:
        """The number of control periods for which a successful episode stays at the goal."""
        return round(HOLD_DURATION_S / self.task.robot.control_period)

    def copy_with_seed(self, seed: int | list[int]) -> Self:
        """Return the same robot, whose initial states and noise are determined by `seed`."""
        system = copy.copy(self)
        system.rng = np.random.default_rng(seed)
        return system

    def evaluate_candidates(
        self, policy: Any, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        """Run one episode of one candidate, as a robot does."""
        controller = Controller.for_robot(Solution(policy, candidates[0]), self.task.robot)
        episode = self.run_episode(controller)
        episode_return = -np.inf
        if episode.fault is None:
            episode_return = self.task.compute_returns(episode.trajectory).item()
        record = EpisodeRecord(episode.trajectory)
        return EvaluationResult.from_episode(episode_return, episode.fault, record)

    def is_episode_successful(self, controller: FeedbackController) -> bool:
        """Run one episode, and return whether it has no fault and ends in balance."""
        return self.is_balanced_at_end(self.run_episode(controller))

    def is_balanced_at_end(self, episode: SwingUpEpisode) -> bool:
        """Return whether `episode` has no fault, and is at the goal for its final second."""
        if episode.fault is not None:
            return False
        errors = self.compute_goal_errors(episode.true_position[-self.hold_step_count :])
        return bool((errors < self.goal_tolerances).all())

    def compute_goal_errors(self, position: Array) -> Array:
        """Return the (..., joints) distances of the links' absolute positions from the goal."""
        link_displacement = (position - self.task.goal.position) @ self._link_jacobians.T
        return abs(self.task.robot.limits.compute_displacement(np.zeros(1), link_displacement))

    def is_controller_reliable(self, controller: FeedbackController) -> bool:
        """Return whether 9 of 10 episodes are successful. The state of `rng` is not changed."""
        system = self.copy_with_seed(VALIDATION_SEED)
        failure_count = 0
        for _ in range(VALIDATION_EPISODE_COUNT):
            if not system.is_episode_successful(controller):
                failure_count += 1
            if failure_count > MAX_VALIDATION_FAILURE_COUNT:
                break
        return failure_count <= MAX_VALIDATION_FAILURE_COUNT

    def run_episode(
        self,
        controller: FeedbackController,
        step_count: int | None = None,
        push: Push | None = None,
    ) -> SwingUpEpisode:
        """Run from home, until the episode ends or the measured state violates a limit.

        Args:
            step_count: the number of control periods, if it differs from the task's.
        """
        if step_count is None:
            step_count = self.task.step_count
        controller.reset()
        states = [self.reset()]
        commands = []
        true_positions = []
        fault = None
        while len(commands) < step_count and fault is None:
            if push is not None and push.step_index == len(commands):
                link_jacobian = self._link_jacobians[push.joint_index]
                self._plant.apply_angular_impulse(link_jacobian, push.velocity_change)
            command, state = self.step(controller.compute_command(states[-1]))
            states.append(state)
            commands.append(command)
            true_positions.append(self._plant.position)
            fault = self._check_state(state[JOINT_POSITION], state[JOINT_VELOCITY])
        return SwingUpEpisode(
            trajectory=create_trajectory(self.task, states, commands, self._reported_efforts),
            fault=fault,
            true_position=np.array(true_positions),
        )

    def reset(self, position: Array | None = None) -> Signals:
        """Start at rest at (joints,) `position`, or else near home. Return the measured state."""
        robot = self.task.robot
        homing_error = self.rng.normal(0, HOMING_SIGMA_RAD, robot.joint_count)
        if position is None:
            position = robot.home + homing_error * robot.limits.unit_scale
        self._plant = SwingUpPlant(robot, self._model, self._imperfections, position)
        self._reported_efforts: list[list[float]] = []
        bounds = create_limiter_bounds(robot.driven_limits, robot.control_period)
        interface = require_streamed(robot.command_interface)
        self._limiter = interface.create_limiter(bounds, position[: robot.driven_count])
        return self._measure_state()

    def step(self, request: Array) -> tuple[Array, Signals]:
        """Advance one control period. Return the limited (driven,) command, and the next state."""
        driven_count = self.task.robot.driven_count
        command = self._limiter.limit_command(
            request,
            self._measured_state[JOINT_POSITION][:driven_count],
            self._measured_state[JOINT_VELOCITY][:driven_count],
        )
        self._reported_efforts.append(self._plant.advance_period(command))
        return command, self._measure_state()

    def _check_state(self, position: Array, velocity: Array) -> Fault | None:
        """Return `robot.check_state`, which is slow and is skipped in a state far from a limit."""
        look_ahead_s = self.task.robot.limits.config.look_ahead_s
        joints = zip(position.tolist(), velocity.tolist(), self._joint_bounds, strict=True)
        for joint_position, joint_velocity, (lower, upper, max_speed) in joints:
            speed = abs(joint_velocity)
            margin = look_ahead_s * speed
            if not (speed < max_speed and lower + margin < joint_position < upper - margin):
                return self.task.robot.check_state(position, velocity)
        return None

    def _measure_state(self) -> Signals:
        imperfections = self._imperfections
        noise = self.rng.standard_normal((2, self.task.robot.joint_count))
        self._measured_state = {
            JOINT_POSITION: self._plant.position + imperfections.position_sigma * noise[0],
            JOINT_VELOCITY: self._plant.velocity + imperfections.velocity_sigma * noise[1],
        }
        return self._measured_state

    def _perturb_model(self) -> None:
        robot = self.task.robot
        model = self._model
        for body_index in model.jnt_bodyid:
            mass_factor, center_factor, inertia_factor = self.rng.uniform(0.6, 1.4, 3)
            model.body_mass[body_index] *= mass_factor
            model.body_ipos[body_index] *= center_factor**0.5
            model.body_inertia[body_index] *= mass_factor * inertia_factor
        stiffness = robot.rigid_body_dynamics.compute_gravity_stiffness(self.task.goal.position)
        passive_stiffness = abs(stiffness.diagonal())[robot.driven_count :]
        driven_friction = self.rng.uniform(0.01, 0.05) * robot.driven_limits.effort
        passive_friction = self.rng.uniform(0, 0.004) * passive_stiffness
        joint_indices = find_joint_indices(model, robot)
        model.dof_frictionloss[joint_indices] = np.append(driven_friction, passive_friction)
        model.dof_damping[:] *= self.rng.uniform(0.5, 3)
        mujoco.mj_setConst(model, mujoco.MjData(model))

    def _sample_imperfections(self) -> Imperfections:
        noise_scale = self.task.robot.limits.unit_scale**0.5
        return Imperfections(
            delay_step_count=round(self.rng.uniform(0.005, 0.03) / TIME_STEP_S),
            lag_s=self.rng.uniform(0.003, 0.015),
            dead_zone_fraction=self.rng.uniform(0.01, 0.03),
            cogging_fraction=self.rng.uniform(0.005, 0.02),
            effort_droop_fraction=self.rng.uniform(0.05, 0.2),
            position_sigma=0.003 * noise_scale,
            velocity_sigma=0.03 * noise_scale,
        )


def create_trajectory(
    task: RobotTask, states: list[Signals], commands: ArrayLike, efforts: ArrayLike
) -> Trajectory:
    """Return the trajectory of measured `states`, with (steps, driven) commands and efforts."""
    signals = {
        JOINT_POSITION: np.array([state[JOINT_POSITION] for state in states]),
        JOINT_VELOCITY: np.array([state[JOINT_VELOCITY] for state in states]),
        COMMAND: np.array(commands),
        JOINT_EFFORT: np.array(efforts),
    }
    time = task.robot.control_period * np.arange(len(states))
    return Trajectory(task.joint_names, time, signals)
