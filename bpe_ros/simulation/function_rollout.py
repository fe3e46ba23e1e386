"""Simulates a user's policy function: as a compiled program where possible, or else in Python."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.core.arrays import Array, Mask
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY, Signals, Trajectory
from bpe_ros.kernels.policy import CompiledPolicy
from bpe_ros.policies.base import BoundFeedback
from bpe_ros.policies.function.accelerator import count_finite_steps
from bpe_ros.policies.function.bound_function import BoundFunction
from bpe_ros.policies.function.policy import FunctionPolicy
from bpe_ros.robot.spec import EpisodeFaults, RobotSpec
from bpe_ros.simulation.backends.base import BatchConditions, PhysicsBackend
from bpe_ros.simulation.rollout import run_bound_rollout
from bpe_ros.tasks.robot import RobotTask


@dataclass(frozen=True, eq=False)
class _CompiledFeedback(BoundFeedback):
    program: CompiledPolicy

    @property
    def compiled_policy(self) -> CompiledPolicy:
        return self.program

    def compute_commands(self, time: float, signals: Signals) -> Array:
        raise NotImplementedError("every backend runs compiled_policy")


class _InterpretedFeedback(BoundFeedback):
    """Calls the user's function in Python, until a limit violation or a non-finite command.

    A robot stops at the same point. A state beyond the limits therefore cannot make the function
    raise an exception, which would end the run.
    """

    def __init__(self, function: BoundFunction, robot: RobotSpec, is_selected: Mask) -> None:
        """Run the episodes that the (episodes,) `is_selected` marks. Others get zero commands."""
        self._function = function
        self._robot = robot
        self._is_selected = is_selected

    def reset(self) -> None:
        self._function.reset()
        self._is_running = self._is_selected.copy()

    def compute_commands(self, time: float, signals: Signals) -> Array:
        robot = self._robot
        if time > 0:  # `RobotSpec.check_episodes` does not fail an episode for its initial state
            position = signals[JOINT_POSITION][:, None]  # (episodes, 1 sample, joints)
            velocity = signals[JOINT_VELOCITY][:, None]
            self._is_running &= ~robot.limits.has_violation(position, velocity, robot.is_coasting)
        indices = np.flatnonzero(self._is_running).tolist()
        commands = self._function.compute_episode_commands(time, signals, indices)
        is_finite = np.isfinite(commands).all(axis=1)
        commands[~is_finite] = np.nan  # the limiter would clip an infinity
        self._is_running &= is_finite
        return commands


def run_function_rollout(
    backend: PhysicsBackend,
    task: RobotTask,
    policy: FunctionPolicy,
    candidates: Array,
    conditions: BatchConditions,
) -> Trajectory:
    """Run `candidates` as `run_rollout` does. A command that is not finite is recorded as NaN.

    Raises:
        BpeError: with the user's file and line, if the function raises.
    """
    accelerator = policy.require_code()
    parameter_values = policy.decode_candidates(candidates)
    program = accelerator.compile_candidates(parameter_values)
    if program is not None:
        feedback = _CompiledFeedback(program)
        episodes = run_bound_rollout(backend, task, feedback, len(candidates), conditions)
        if accelerator.verify_batch(parameter_values, episodes):
            return _repeat_failed_episodes(backend, task, policy, candidates, conditions, episodes)
    is_selected = np.ones((len(candidates), len(conditions.position)), bool)
    return _run_in_python(backend, task, policy, candidates, conditions, is_selected)


def check_function_commands(policy: FunctionPolicy, episodes: Trajectory) -> EpisodeFaults:
    """Return the fault of each of the (J, K) `episodes` in which the function returned NaN."""
    function = policy.require_code().function
    step_counts = count_finite_steps(episodes)
    faults: EpisodeFaults = {}
    for row, column in np.argwhere(step_counts < episodes.command.shape[-2]).tolist():
        step = step_counts[row, column]
        if np.isfinite(episodes.velocity[row, column, step]).all():  # else the physics diverged
            message = (
                f"{function.location}: {function.name} returned a command that is not finite "
                f"at {episodes.time[step]:g} s"
            )
            faults[row, column] = Fault(FaultCode.POLICY_ERROR, message)
    return faults


def _repeat_failed_episodes(
    backend: PhysicsBackend,
    task: RobotTask,
    policy: FunctionPolicy,
    candidates: Array,
    conditions: BatchConditions,
    episodes: Trajectory,
) -> Trajectory:
    """Return `episodes`, after rerunning in Python each one whose compiled command was NaN."""
    has_failed = np.isnan(episodes.command[..., 0]).any(axis=-1)
    if not has_failed.any():
        return episodes
    rows = np.flatnonzero(has_failed.any(axis=1))
    is_selected = has_failed[rows]
    repeated = _run_in_python(backend, task, policy, candidates[rows], conditions, is_selected)
    repeated = repeated.select_episodes(is_selected)
    is_valid = ~task.robot.limits.has_violation(
        repeated.position, repeated.velocity, task.robot.is_coasting
    )
    if (is_valid & np.isfinite(repeated.command).all(axis=(-2, -1))).any():
        policy.require_code().report_repeated_episodes()
    signals = {}
    for name, signal in episodes.signals.items():
        signals[name] = signal.copy(order="K")  # the layout decides how a reward's sums are rounded
        signals[name][has_failed] = repeated.signals[name]
    return episodes.with_signals(signals)


def _run_in_python(
    backend: PhysicsBackend,
    task: RobotTask,
    policy: FunctionPolicy,
    candidates: Array,
    conditions: BatchConditions,
    is_selected: Mask,
) -> Trajectory:
    """Return (J, K) episodes. Only the episodes that the (J, K) `is_selected` marks are valid."""
    feedback = _InterpretedFeedback(
        policy.bind_parameters(candidates), task.robot, is_selected.ravel()
    )
    return run_bound_rollout(backend, task, feedback, len(candidates), conditions)
