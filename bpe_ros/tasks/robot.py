"""The base class of tasks for the joints of a URDF."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.trajectory import COMMAND, JOINT_EFFORT, Trajectory
from bpe_ros.policies.base import Policy
from bpe_ros.robot.configurations import JointGoal
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.signals import create_signal_sources
from bpe_ros.signals.base import SignalSource, SimulatedState, simulate_signals
from bpe_ros.tasks.balance import BalanceMetric
from bpe_ros.tasks.base import SEED_COUNT, Task

ROBOT_BACKENDS = ("pybullet", "fast", "robot")
CONTACT_BACKENDS = ("pybullet", "robot")
DELAY_PERIODS_PER_RANDOMIZATION = 3  # as the setting `randomise` documents
MAX_RANDOM_DELAY_PERIODS = 1


@dataclass(frozen=True)
class ItemizedReturn:
    """The return of one episode, and its terms by name if the reward names them."""

    total: float
    terms: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class RestingReturns:
    """The returns of episodes that rest at the goal and at home, without any command."""

    goal: float
    home: float


@dataclass(frozen=True, eq=False, kw_only=True)
class RobotTask(Task):
    """A task that a physics backend or a real robot can run.

    Attributes:
        goal: the target joint positions.
        step_count: the number of control periods in an episode.
        randomization: the relative range of the random mass scale (the setting `randomise`).
        markers: points in the root's frame that renderings show, such as a target.
        is_swing_up: whether the policy has to swing the robot up and balance it. Candidates then
            incur the balance penalty, and simulation samples a narrowed prior.
    """

    robot: CommandedRobot = field()  # required, unlike in the base class
    goal: JointGoal
    step_count: int
    backends: tuple[str, ...] = ROBOT_BACKENDS
    randomization: float = 0.0
    markers: tuple[tuple[float, ...], ...] = ()
    is_swing_up: bool = False

    @abstractmethod
    def create_policy(self, dynamics: DynamicsParameters | None = None) -> Policy: ...

    @abstractmethod
    def compute_returns(self, trajectory: Trajectory) -> Array:
        """Return the summed reward of each episode, with the leading axes of `trajectory`."""

    @property
    def joint_names(self) -> tuple[str, ...]:
        return self.robot.joint_names

    @cached_property
    def signal_sources(self) -> tuple[SignalSource, ...]:
        return create_signal_sources(self.robot)

    @property
    def time(self) -> Array:
        """(steps + 1,) the sample times of an episode, in s."""
        return self.robot.control_period * np.arange(self.step_count + 1.0)

    @property
    def reference_path(self) -> Array | None:
        """(steps + 1, driven) the positions that the robot is to follow, if they are given."""
        return None

    @property
    def scored_samples(self) -> slice:
        """The samples of an episode over which a tracking error is measured."""
        return slice(0, self.step_count + 1)

    @property
    def is_identifiable(self) -> bool:
        """Whether a simulation of the identified dynamics can predict the task's return."""
        return True

    @cached_property
    def balance_metric(self) -> BalanceMetric:
        return BalanceMetric(self.robot, self.goal, self.step_count)

    @property
    def prior_sigma_scale(self) -> float | None:
        """The factor on the prior's standard deviations in a simulation without a fitted model.

        It is None if the default dynamics are simulated. A swing-up samples the prior, because
        its policy would otherwise overfit the default dynamics.
        """
        return self.balance_metric.config.prior_sigma_scale if self.is_swing_up else None

    @property
    def balance_penalty_fraction(self) -> float:
        return self.balance_metric.config.penalty_fraction

    @cached_property
    def resting_returns(self) -> RestingReturns:
        goal_return, home_return = self.compute_returns(self._create_resting_episodes()).tolist()
        return RestingReturns(goal=goal_return, home=home_return)

    @cached_property
    def max_balance_penalty(self) -> float:
        """A fraction of the difference in return between resting at the goal and at home."""
        returns = self.resting_returns
        return_range = float(np.nan_to_num(abs(returns.goal - returns.home), posinf=0))
        return self.balance_penalty_fraction * return_range

    def compute_balance_penalties(self, trajectory: Trajectory) -> Array:
        """Return the penalty on each episode's return under `conditions.apply_balance_penalty`."""
        return self.max_balance_penalty * self.balance_metric.compute_shortfall(trajectory)

    def itemize_return(self, trajectory: Trajectory) -> ItemizedReturn:
        """Score a `trajectory` of one episode."""
        return ItemizedReturn(self.compute_returns(trajectory).item())

    def add_return_noise(
        self, returns: Array, candidates: Array, conditions: EpisodeConditions
    ) -> Array:
        """Add simulated measurement noise to the (J, K) `returns` of (J, M, n) `candidates`."""
        return returns

    def refit_policy(self, policy: Policy, dynamics: DynamicsParameters) -> Policy:
        """Return `policy` for the same parameters, with any stabilizer designed for `dynamics`."""
        return policy

    def sample_conditions(self, rng: np.random.Generator, episode_count: int) -> EpisodeConditions:
        seeds = rng.integers(SEED_COUNT, size=episode_count)
        mass_scale = 1 + self.randomization * rng.uniform(-1, 1, episode_count)
        delay = DELAY_PERIODS_PER_RANDOMIZATION * self.randomization * rng.random(episode_count)
        position, velocity = self.sample_initial_states(rng, episode_count)
        return EpisodeConditions(
            seed=seeds,
            position=position,
            velocity=velocity,
            mass_scale=mass_scale,
            delay_periods=np.minimum(delay, MAX_RANDOM_DELAY_PERIODS),
            posterior_index=seeds,
        )

    def sample_initial_states(
        self, rng: np.random.Generator, episode_count: int
    ) -> tuple[Array, Array]:
        """Return positions and velocities, each (episode_count, joints)."""
        position = np.tile(self.robot.home, (episode_count, 1))
        return position, np.zeros_like(position)

    def create_home_conditions(self) -> EpisodeConditions:
        """Return one episode from rest at home, with the most likely dynamics."""
        return EpisodeConditions.at_rest(self.robot.home)

    def limit_step_count(self, max_step_count: int) -> Self:
        """Return the task with episodes of at most `max_step_count` control periods."""
        return replace(self, step_count=min(max_step_count, self.step_count))

    def with_fitted_robot(self, robot: CommandedRobot, dynamics: DynamicsParameters) -> Self:
        """Return the task for the `robot` and the most likely `dynamics` of a fitted model."""
        return replace(self, robot=robot)

    def get_traits(self) -> dict[str, Any]:
        return {
            "robot": self.robot.model.name,
            "number of joints": self.robot.joint_count,
            "joints": list(self.joint_names),
        }

    def _create_resting_episodes(self) -> Trajectory:
        """Return two episodes without commands: one at rest at the goal, and one at home."""
        robot = self.robot
        sample_count = self.step_count + 1
        position = np.repeat([[self.goal.position], [robot.home]], sample_count, axis=1)
        poses = np.tile(robot.scene.compute_initial_poses(robot.home), (2, sample_count, 1, 1))
        state = SimulatedState(position, np.zeros_like(position), poses if poses.size else None)
        zeros = np.zeros((2, self.step_count, robot.driven_count))
        signals = simulate_signals(self.signal_sources, state)
        signals |= {COMMAND: zeros, JOINT_EFFORT: zeros}
        return Trajectory(self.joint_names, self.time, signals)


def list_backends(robot: CommandedRobot) -> tuple[str, ...]:
    """Return the names of the backends that can run a task of `robot`."""
    return CONTACT_BACKENDS if robot.scene.needs_contact_physics else ROBOT_BACKENDS
