"""A user's task: a URDF, some of its joints, and a reward function or a `bpe_ros.Task`."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bpe_ros.commands import get_command_interface, get_streamed_interface
from bpe_ros.commands.base import CommandedRobot
from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.source_files import is_class_reference
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.core.user_code import CodeReference, UserModule
from bpe_ros.policies.base import Policy
from bpe_ros.policies.context import PolicyContext
from bpe_ros.policies.selection import select_policy_class
from bpe_ros.policies.stabilizer import needs_balance
from bpe_ros.robot.configurations import JointGoal, resolve_goal
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.loading import (
    find_unused_limit_settings,
    load_robot_spec,
    validate_limit_support,
)
from bpe_ros.settings.tasks import FREE, CustomTaskSettings
from bpe_ros.signals.observation import CustomObservation
from bpe_ros.tasks import user_task
from bpe_ros.tasks.episode import EpisodeFactory
from bpe_ros.tasks.robot import ItemizedReturn, RobotTask, list_backends
from bpe_ros.tasks.success import BalanceCriterion, FunctionCriterion, SuccessCriterion
from bpe_ros.tasks.user_functions import UNNAMED_TERM, EpisodeFunction, sum_reward_terms

MIN_STEP_COUNT = 2
MAX_STEP_COUNT = 20_000
MARKER_NAME_PATTERN = "target|point|goal"  # of the three-element `params` that renderings show


@dataclass(frozen=True, eq=False)
class UserHooks:
    """The user's code. A hook that the user does not define is None."""

    reward: EpisodeFunction
    start_states: Callable[[np.random.Generator, int], tuple[Array, Array]] | None = None
    observation: CustomObservation | None = None


@dataclass(frozen=True, eq=False)
class EpisodeSetup:
    """The fields of a task that depend on no user code. The policy may change the interface."""

    robot: CommandedRobot
    goal: JointGoal
    step_count: int
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class CustomTask(RobotTask):
    """Start at rest at `home`, and earn the user's reward without violating a limit."""

    settings_group = CustomTaskSettings

    settings: CustomTaskSettings
    hooks: UserHooks
    policy_class: type[Policy]

    @classmethod
    def from_settings(cls, settings: CustomTaskSettings, load_user_code: bool = True) -> Self:
        """Without `load_user_code`, a reward function is not imported until it is needed."""
        reference = CodeReference.parse(settings.task)
        module = None
        if load_user_code or is_class_reference(reference):
            module = UserModule(reference.source)
            _validate_task_callable(module, reference.attribute)

        setup = cls.load_episode_setup(settings)
        robot = setup.robot
        goal = setup.goal
        hooks = _load_hooks(settings, module, robot, goal)
        has_custom_observation = hooks.observation is not None
        policy_class = cls.select_policy_class(settings, setup, has_custom_observation)
        profile = policy_class.get_profile(settings)
        robot = replace(robot, command_interface=get_command_interface(profile.interface_name))
        validate_limit_support(settings, robot.command_interface)
        can_swing_up = profile.can_swing_up and not has_custom_observation
        is_swing_up = can_swing_up and needs_balance(robot, goal)
        unused_settings = profile.unused_settings | find_unused_limit_settings(
            settings, robot.model
        )
        if not profile.uses_policy_parameters:
            unused_settings |= {"policy_parameters"}
        if robot.corridor is None:
            unused_settings |= {"corridor"}
        task = cls(
            name=settings.task,
            backends=list_backends(robot),
            default_budget=profile.default_budget,
            is_stochastic=settings.randomise > 0 or hooks.start_states is not None or is_swing_up,
            unused_settings=unused_settings,
            robot=robot,
            goal=goal,
            step_count=setup.step_count,
            notices=setup.notices,
            randomization=settings.randomise,
            markers=_find_markers(settings),
            is_swing_up=is_swing_up,
            settings=settings,
            hooks=hooks,
            policy_class=policy_class,
        )
        policy_class.validate_context(task.create_policy_context())
        return task

    @classmethod
    def load_episode_setup(cls, settings: CustomTaskSettings) -> EpisodeSetup:
        robot = _load_provisional_robot(settings)
        step_count = _compute_step_count(settings)
        return EpisodeSetup(
            robot, resolve_goal(settings.goal, robot.home, robot.limits), step_count
        )

    @classmethod
    def select_policy_class(
        cls, settings: CustomTaskSettings, setup: EpisodeSetup, has_custom_observation: bool
    ) -> type[Policy]:
        return select_policy_class(settings, setup.robot, setup.goal, has_custom_observation)

    @property
    def is_identifiable(self) -> bool:
        """Identification does not model the ground's forces on a floating robot."""
        return not self.robot.scene.is_floating

    @property
    def balance_penalty_fraction(self) -> float:
        config = self.balance_metric.config
        if self.policy_class.is_planned:
            return config.planned_penalty_fraction
        return config.penalty_fraction

    @cached_property
    def success_criterion(self) -> SuccessCriterion | None:
        if self.settings.success:
            function = EpisodeFunction(CodeReference.parse(self.settings.success))
            return FunctionCriterion(function, self._episode_factory)
        if self.robot.command_interface.is_streamed and needs_balance(self.robot, self.goal):
            return BalanceCriterion(self.balance_metric)
        return None

    @cached_property
    def _episode_factory(self) -> EpisodeFactory:
        goal = None if self.settings.goal == FREE else self.goal.position
        return EpisodeFactory(self.robot.scene, goal, self.settings.params)

    def create_policy_context(self, dynamics: DynamicsParameters | None = None) -> PolicyContext:
        """Return the context for `dynamics`, or for the robot's default dynamics if None."""
        return PolicyContext(
            robot=self.robot,
            goal=self.goal,
            step_count=self.step_count,
            dynamics=self.robot.default_dynamics if dynamics is None else dynamics,
            settings=self.settings,
            custom_observation=self.hooks.observation,
        )

    def create_policy(self, dynamics: DynamicsParameters | None = None) -> Policy:
        # This raises `BpeError` for a robot without mass, whatever the policy.
        self.robot.rigid_body_dynamics.compute_effective_inertia(self.robot.home)
        return self.policy_class.create(self.create_policy_context(dynamics))

    def refit_policy(self, policy: Policy, dynamics: DynamicsParameters) -> Policy:
        return policy.refit(self.create_policy_context(dynamics))

    def sample_initial_states(
        self, rng: np.random.Generator, episode_count: int
    ) -> tuple[Array, Array]:
        if self.hooks.start_states is None:
            return super().sample_initial_states(rng, episode_count)
        states = self.hooks.start_states(rng, episode_count)
        expected_shape = (episode_count, self.robot.joint_count)
        message = f"start_states must return positions and velocities, each {expected_shape}"
        try:
            position, velocity = states
            position = np.column_stack([position]).astype(float)  # one joint may be (count,)
            velocity = np.column_stack([velocity]).astype(float)
        except (TypeError, ValueError):
            raise BpeError(message) from None
        if not position.shape == velocity.shape == expected_shape:
            raise BpeError(f"{message}, not {position.shape} and {velocity.shape}")
        return position, velocity

    def compute_returns(self, trajectory: Trajectory) -> Array:
        returns = [sum(terms.values()) for terms in self._compute_terms(trajectory)]
        return np.reshape(returns, trajectory.batch_shape)

    def itemize_return(self, trajectory: Trajectory) -> ItemizedReturn:
        (terms,) = self._compute_terms(trajectory)
        named_terms = {name: value for name, value in terms.items() if name != UNNAMED_TERM}
        return ItemizedReturn(total=sum(terms.values()), terms=named_terms)

    def _compute_terms(self, trajectory: Trajectory) -> list[dict[str, float]]:
        episodes = self._episode_factory.iterate_episodes(trajectory)
        return self.hooks.reward.evaluate_episodes(episodes, sum_reward_terms)


def load_custom_robot(settings: CustomTaskSettings) -> CommandedRobot:
    """Return the robot, with the command interface of its policy. It runs no user code."""
    robot = _load_provisional_robot(settings)
    goal = resolve_goal(settings.goal, robot.home, robot.limits)
    policy_class = select_policy_class(settings, robot, goal, has_custom_observation=False)
    interface_name = policy_class.get_profile(settings).interface_name
    return replace(robot, command_interface=get_command_interface(interface_name))


def _load_provisional_robot(settings: CustomTaskSettings) -> CommandedRobot:
    """Return the robot with the setting `interface`, which the policy may override."""
    return load_robot_spec(settings, get_streamed_interface(settings.interface))


def _compute_step_count(settings: CustomTaskSettings) -> int:
    step_count = round(settings.get_max_duration() * settings.rate)
    if not MIN_STEP_COUNT <= step_count <= MAX_STEP_COUNT:
        raise BpeError(
            f"duration x rate is {step_count:,} steps; "
            f"the valid range is {MIN_STEP_COUNT} to {MAX_STEP_COUNT:,}"
        )
    return step_count


def _find_markers(settings: CustomTaskSettings) -> tuple[tuple[float, ...], ...]:
    return tuple(
        tuple(np.ravel(value).tolist())
        for name, value in settings.params.items()
        if np.shape(value) == (3,) and re.search(MARKER_NAME_PATTERN, name)
    )


def _validate_task_callable(module: UserModule, name: str) -> None:
    task_callable = module.get_callable(name)
    if inspect.isclass(task_callable) and not issubclass(task_callable, user_task.Task):
        raise BpeError(f"{module.file_name}: {name} must be a subclass of bpe_ros.Task")


def _load_hooks(
    settings: CustomTaskSettings, module: UserModule | None, robot: CommandedRobot, goal: JointGoal
) -> UserHooks:
    """Instantiate the user's class, if `settings.task` names a class in `module`."""
    reference = CodeReference.parse(settings.task)
    if module is None or not inspect.isclass(module.get_callable(reference.attribute)):
        return UserHooks(reward=EpisodeFunction(reference, module))
    task_class = module.get_callable(reference.attribute)
    if not settings.success and callable(getattr(task_class, "success", None)):
        raise BpeError("a Task has no method success; name a function in the setting success")
    attributes = user_task.TaskAttributes(
        home=robot.home.copy(),
        goal=goal.position.copy(),
        params=settings.params,
        limits=robot.limits,
    )
    with module.isolate_imports(), module.wrap_errors(reference.attribute):
        instance = task_class(attributes)
    start_states = None
    if task_class.start_states is not user_task.Task.start_states:
        start_states = module.wrap_errors("start_states")(instance.start_states)
    observation = None
    if task_class.observe is not user_task.Task.observe:
        observation = CustomObservation(module.wrap_errors("observe")(instance.observe))
    return UserHooks(
        reward=EpisodeFunction(reference, module, instance.reward),
        start_states=start_states,
        observation=observation,
    )
