"""The public interface of a learned controller."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from bpe_ros.core.arrays import Array, to_float_array
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization, Solution
from bpe_ros.kernels.network import NetworkWeights
from bpe_ros.policies.base import FeedbackPolicy, OpenLoopPolicy, Policy, TrajectoryPolicy
from bpe_ros.policies.static import StaticFeedbackPolicy
from bpe_ros.storage.file_names import PARAMETERS_FILE
from bpe_ros.storage.online_feedback import OnlineFeedback

if TYPE_CHECKING:
    from bpe_ros.robot.spec import RobotSpec


class InputLoader(Protocol):
    """Loads the values that a controller's file may lack. Each method may raise `BpeError`."""

    def load_control_period(self) -> float: ...
    def load_local_policy(self) -> Parameterization: ...


class Controller:
    """A learned, deterministic controller that needs neither ROS nor PyBullet.

    Attributes:
        solution: the policy and its parameters.
        joints: the names of the driven joints and then the passive joints; empty for a task without
            a URDF.
        control_period: the time between two commands in s, or None if the controller's file does
            not store the period.
    """

    def __init__(
        self,
        solution: Solution[Any],
        joints: Sequence[str] = (),
        control_period: float | None = None,
        input_loader: InputLoader | None = None,
    ) -> None:
        """The first `reset` or `compute_command` calls `input_loader` for any missing values."""
        self.solution = solution
        self.joints = tuple(joints)
        self.control_period = control_period
        self._input_loader = input_loader

    @classmethod
    def for_robot(cls, solution: Solution[Any], robot: "RobotSpec[Any] | None") -> Self:
        """Return the controller of a task's `robot`, which is None if the task has no URDF."""
        if robot is None:
            return cls(solution)
        return cls(solution, robot.joint_names, robot.control_period)

    @property
    def policy(self) -> Any:
        """The `Parameterization` that interprets `members`."""
        return self.solution.policy

    @property
    def members(self) -> Array:
        """(M, n) the parameters of the M ensemble members, whose actions are averaged."""
        return self.solution.members

    @cached_property
    def weights(self) -> NetworkWeights:
        """The network weights of a static feedback policy, as a batch of one.

        Raises:
            BpeError: for any other kind of policy.
        """
        if not isinstance(self.policy, StaticFeedbackPolicy):
            raise self._create_usage_error()
        batch_parameters = self.members[None]
        return self.policy.compute_weights(batch_parameters)

    def __call__(self, observation: ArrayLike) -> Array:
        """Return the (..., outputs) actions for a (..., inputs) `observation`."""
        observations = to_float_array(observation, "the observation")
        input_count = len(self.weights.center)
        if observations.shape[-1:] != (input_count,):
            raise BpeError(
                f"the observation must have the shape (..., {input_count}), "
                f"not {observations.shape}"
            )
        if not np.isfinite(observations).all():
            raise BpeError("the observation is not finite")
        actions = self.weights.compute_actions(observations.reshape(1, -1, input_count))
        return actions.reshape(*observations.shape[:-1], actions.shape[-1])

    def reset(self) -> None:
        """Start a new episode: set the time to 0, and clear the policy's memory."""
        self._online_feedback.reset()

    def compute_command(self, signals: Mapping[str, ArrayLike]) -> Array:
        """Return the (driven,) command, and advance the time by one control period.

        Args:
            signals: the (size,) values of each signal, by name. `joint/position` and
                `joint/velocity` are in the order of `joints`. A task without a URDF has only the
                signal `observation`.

        Raises:
            BpeError: if a signal is missing, has the wrong shape or is not finite. The time then
                does not advance.
        """
        return self._online_feedback.compute_command(signals)

    def trajectory(self) -> Array:
        """Return the (steps + 1, driven) positions of an open-loop motion, from its start."""
        if not isinstance(self.policy, OpenLoopPolicy):
            raise self._create_usage_error()
        return self.policy.compute_path(self.members)

    def at(self, time: float, observation: ArrayLike | None = None) -> Array:
        """Return the (driven,) command at `time` in s. A periodic gait needs no `observation`."""
        if isinstance(self.policy, FeedbackPolicy) and isinstance(self.policy, OpenLoopPolicy):
            bound_policy = self.policy.bind_parameters(self.members[None])  # a batch of one
            return bound_policy.compute_commands(time, {})[0]
        if observation is None:
            raise self._create_usage_error()
        return self(to_float_array(observation, "the observation").ravel())

    def validate_joints(self, joint_names: Sequence[str], source: object) -> None:
        """Raise a `BpeError` that names `source` if `joint_names` overlap `joints`, but differ."""
        has_overlap = not set(self.joints).isdisjoint(joint_names)
        if has_overlap and self.joints != tuple(joint_names):
            raise BpeError(
                f"{source} is for the joints {', '.join(self.joints)}, "
                f"and this task has {', '.join(joint_names)}"
            )

    def __getstate__(self) -> dict[str, object]:
        """Omit the episode's state from a copy, because a bound policy may hold the user's code."""
        return {name: value for name, value in vars(self).items() if name != "_online_feedback"}

    @cached_property
    def _online_feedback(self) -> OnlineFeedback:
        if not isinstance(self.policy, FeedbackPolicy):
            raise self._create_usage_error()
        solution = Solution(self._load_complete_policy(self.policy), self.members)
        return OnlineFeedback(solution, self.joints, self._load_control_period())

    def _load_complete_policy(self, policy: FeedbackPolicy) -> FeedbackPolicy:
        """Attach the observation layout or the code that `policy` lacks."""
        is_complete = policy.observation is not None or isinstance(policy, OpenLoopPolicy)
        if is_complete or not self.joints or self._input_loader is None:
            return policy
        return policy.with_inputs_from(self._input_loader.load_local_policy())

    def _load_control_period(self) -> float:
        if self.control_period is not None:
            return self.control_period
        if not self.joints and isinstance(self.policy, StaticFeedbackPolicy):
            return 0.0  # a Gymnasium task has no clock, and its policy ignores the time
        if self._input_loader is None:
            raise BpeError("this controller has no control_period")
        return self._input_loader.load_control_period()

    def _create_usage_error(self) -> BpeError:
        """Return an error that names the methods that apply to this kind of policy."""
        if not isinstance(self.policy, Policy):
            return BpeError(f"this run tuned parameters: see its {PARAMETERS_FILE}")
        if isinstance(self.policy, TrajectoryPolicy):
            return BpeError("this controller is a motion: call trajectory()")
        if isinstance(self.policy, OpenLoopPolicy):
            return BpeError("this controller is a motion: call trajectory() or at(time)")
        advice = "call compute_command(signals)"
        if isinstance(self.policy, StaticFeedbackPolicy):
            advice += ", or call it with an observation"
        return BpeError(f"this is a feedback controller: {advice}")
