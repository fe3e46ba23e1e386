"""The torque-limited swing-up: Gymnasium's Pendulum-v1 as a URDF."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.commands.effort import EffortInterface
from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY, Trajectory
from bpe_ros.policies.network import NetworkPolicy, get_hidden_count
from bpe_ros.robot.configurations import JointGoal
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.model import RobotModel
from bpe_ros.robot.scene import Scene
from bpe_ros.robot.spec import RobotSpec
from bpe_ros.settings.tasks import PendulumTaskSettings
from bpe_ros.signals.observation import ObservationLayout, ObservationTerm, Transform
from bpe_ros.tasks.base import EnvironmentTask
from bpe_ros.tasks.robot import ROBOT_BACKENDS, RobotTask
from bpe_ros.tasks.success import BalanceCriterion

MAX_TORQUE_NM = 2.0
MAX_SPEED_RAD_S = 8.0
GRAVITY_M_S2 = 10.0
CONTROL_PERIOD_S = 0.05
STEP_COUNT = 200
VELOCITY_SCALE_RAD_S = 3.8  # normalizes a network's input
VELOCITY_COST_WEIGHT = 0.1
TORQUE_COST_WEIGHT = 0.001
DEFAULT_BUDGET = 40_000
OBSERVATION_LAYOUT = ObservationLayout(
    (
        ObservationTerm(JOINT_POSITION, 0, Transform.COSINE),
        ObservationTerm(JOINT_POSITION, 0, Transform.SINE),
        ObservationTerm(JOINT_VELOCITY, 0),
    )
)


def compute_rewards(angle: Array, velocity: Array, torque: Array) -> Array:
    """Return the reward of each step, for an `angle` from upright."""
    wrapped_angle = angle - 2 * np.pi * np.floor(angle * (0.5 / np.pi) + 0.5)
    return -(wrapped_angle**2 + VELOCITY_COST_WEIGHT * velocity**2 + TORQUE_COST_WEIGHT * torque**2)


@dataclass(frozen=True, eq=False, kw_only=True)
class PendulumTask(RobotTask, EnvironmentTask):
    """Swing a rod up from any angle and hold it there for 10 s, with too little torque to lift it.

    The observation is (cos angle, sin angle, velocity), the action is a torque within 2 N m, and
    the reward of a step is -(angle^2 + 0.1 velocity^2 + 0.001 torque^2), with angle 0 upright.
    """

    settings_group = PendulumTaskSettings
    default_library_ranges = {"mass": (0.8, 1.2), "length": (0.8, 1.2)}
    is_benchmark = True

    settings: PendulumTaskSettings
    hidden_count: int

    @classmethod
    def from_settings(cls, settings: PendulumTaskSettings) -> Self:
        model = RobotModel(create_pendulum_urdf(settings.mass, settings.length))
        home = np.array([np.pi])
        robot: CommandedRobot = RobotSpec(
            model=model,
            scene=Scene(model, home),
            home=home,
            command_interface=EffortInterface(),
            control_period=CONTROL_PERIOD_S,
            gravity=GRAVITY_M_S2,
            enforces_limits=False,
            max_simulated_speed=MAX_SPEED_RAD_S,
        )
        hidden_count = get_hidden_count(settings)
        return cls(
            name="pendulum",
            backends=(*ROBOT_BACKENDS, "gymnasium"),
            default_budget=DEFAULT_BUDGET,
            unused_settings=frozenset({"joints"} if hidden_count else {"joints", "hidden"}),
            robot=robot,
            goal=JointGoal(position=np.zeros(1), is_free=np.zeros(1, bool)),
            step_count=STEP_COUNT,
            randomization=settings.randomise,
            settings=settings,
            hidden_count=hidden_count,
        )

    @property
    def success_criterion(self) -> BalanceCriterion:
        return BalanceCriterion(self.balance_metric)

    def create_policy(self, dynamics: DynamicsParameters | None = None) -> NetworkPolicy:
        policy = NetworkPolicy(
            hidden_count=self.hidden_count,
            center=(0.0, 0.0, 0.0),
            scale=(1.0, 1.0, VELOCITY_SCALE_RAD_S),
            lower=(-MAX_TORQUE_NM,),
            upper=(MAX_TORQUE_NM,),
            observation=OBSERVATION_LAYOUT,
        )
        if self.settings.plain_network:
            return replace(policy, scale=(1.0, 1.0, 1.0), exploration_scale=0.0)
        return policy

    def sample_initial_states(
        self, rng: np.random.Generator, episode_count: int
    ) -> tuple[Array, Array]:
        """Sample Pendulum-v1's distribution, with evenly spaced angles."""
        position = _space_angles_evenly(episode_count, offset=rng.random())
        return position, rng.uniform(-1, 1, (episode_count, 1))

    def stratify_conditions(
        self, conditions: EpisodeConditions, offset: float
    ) -> EpisodeConditions:
        return replace(conditions, position=_space_angles_evenly(len(conditions), offset))

    def compute_returns(self, trajectory: Trajectory) -> Array:
        angle = trajectory.position[..., :-1, 0]
        velocity = trajectory.velocity[..., :-1, 0]
        return compute_rewards(angle, velocity, trajectory.command[..., 0]).sum(axis=-1)

    def create_environment(self) -> Any:
        from bpe_ros.tasks.gymnasium_task import DelayedActionWrapper, create_environment

        return DelayedActionWrapper(create_environment("Pendulum-v1"))

    def reset_environment(self, environment: Any, conditions: EpisodeConditions, index: int) -> Any:
        super().reset_environment(environment, conditions, index)
        position = conditions.position[index]
        velocity = conditions.velocity[index]
        pendulum = environment.unwrapped
        pendulum.state = np.concatenate([position, velocity])
        pendulum.m = self.settings.mass * conditions.mass_scale[index]
        pendulum.l = self.settings.length
        environment.reset_delay(float(conditions.delay_periods[index]))
        return OBSERVATION_LAYOUT.observe_joints(position, velocity)


def _space_angles_evenly(episode_count: int, offset: float) -> Array:
    """Return (episode_count, 1) angles, shifted by the fraction `offset` of their spacing."""
    fractions = (np.arange(episode_count) + offset) / episode_count
    return np.pi * (2 * fractions[:, None] - 1)


def create_pendulum_urdf(mass: float, length: float) -> str:
    """Return the URDF of a uniform rod on a hinge, with `mass` in kg and `length` in m."""
    inertia = mass * length**2 / 12
    return f"""\
<?xml version="1.0"?>
<robot name="pendulum">
  <link name="base"/>
  <link name="rod">
    <inertial>
      <origin xyz="0 0 {length / 2}"/>
      <mass value="{mass}"/>
      <inertia ixx="{inertia}" iyy="{inertia}" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 {length / 2}"/>
      <geometry><cylinder radius="0.03" length="{length}"/></geometry>
      <material name="blue"><color rgba="0.15 0.4 0.8 1"/></material>
    </visual>
  </link>
  <link name="tip"/>
  <joint name="hinge" type="continuous">
    <parent link="base"/>
    <child link="rod"/>
    <axis xyz="0 1 0"/>
    <limit effort="{MAX_TORQUE_NM}" velocity="{MAX_SPEED_RAD_S}"/>
  </joint>
  <joint name="rod_end" type="fixed">
    <parent link="rod"/>
    <child link="tip"/>
    <origin xyz="0 0 {length}"/>
  </joint>
</robot>
"""
