"""Runs the candidates of a policy on a physics backend, and records their signals."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bpe_ros.commands import require_streamed
from bpe_ros.commands.limiter import create_limiter_bounds
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import COMMAND, JOINT_EFFORT, MOTION_DURATION, Trajectory
from bpe_ros.kernels.limiter import LimiterBounds
from bpe_ros.kernels.model import StepSamples
from bpe_ros.policies.base import BoundFeedback, PlannedMotion, Policy
from bpe_ros.signals.base import SimulatedState, simulate_signals
from bpe_ros.simulation.backends.base import BatchConditions, FusedRolloutBackend, PhysicsBackend
from bpe_ros.tasks.robot import RobotTask

ControlLaw = Callable[[float, SimulatedState], Array]
"""Maps the time in seconds and the state of a batch to (episodes, driven) commands."""


def run_rollout(
    backend: PhysicsBackend,
    task: RobotTask,
    policy: Policy,
    candidates: Array,
    conditions: BatchConditions,
) -> Trajectory:
    """Run each of (J, M, n) `candidates` under each of K `conditions`, as one batch.

    Returns:
        The episodes, with leading axes (J, K).
    """
    bound_policy = policy.bind_parameters(candidates)
    return run_bound_rollout(backend, task, bound_policy, len(candidates), conditions)


def run_bound_rollout(
    backend: PhysicsBackend,
    task: RobotTask,
    bound_policy: BoundFeedback | PlannedMotion,
    candidate_count: int,
    conditions: BatchConditions,
) -> Trajectory:
    """Run the `candidate_count` controllers of `bound_policy`, as `run_rollout` does."""
    condition_count = len(conditions.position)
    batch_shape = candidate_count, condition_count
    backend.reset(conditions.select_episodes(np.tile(np.arange(condition_count), candidate_count)))
    initial_state = backend.get_state()
    policy_signals = {}
    if isinstance(bound_policy, PlannedMotion):
        samples = _track_motion(backend, task, bound_policy, condition_count)
        if bound_policy.duration is not None:
            duration = np.broadcast_to(bound_policy.duration[:, None], batch_shape)
            policy_signals[MOTION_DURATION] = duration
    else:
        samples = _run_feedback(backend, task, bound_policy, initial_state)
    states = _concatenate_states(initial_state, samples, batch_shape)
    signals = simulate_signals(task.signal_sources, states)
    signals[COMMAND] = _reshape_time_series(samples.command, batch_shape)
    signals[JOINT_EFFORT] = _reshape_time_series(samples.effort, batch_shape)
    return Trajectory(task.joint_names, task.time, signals | policy_signals)


def _track_motion(
    backend: PhysicsBackend, task: RobotTask, motion: PlannedMotion, condition_count: int
) -> StepSamples:
    position = np.repeat(motion.position, condition_count, axis=0).swapaxes(1, 2)
    velocity = np.repeat(motion.velocity, condition_count, axis=0).swapaxes(1, 2)
    acceleration = np.diff(velocity) / task.robot.control_period
    commands = np.stack([position[..., :-1], velocity[..., :-1], acceleration], axis=-1)
    # A trajectory's recorded command is its position at the end of each step.
    return replace(backend.step(commands), command=position[..., 1:])


def _run_feedback(
    backend: PhysicsBackend, task: RobotTask, policy: BoundFeedback, initial_state: SimulatedState
) -> StepSamples:
    robot = task.robot
    limiter_bounds = None
    if robot.enforces_limits:
        limiter_bounds = create_limiter_bounds(robot.driven_limits, robot.control_period)
    policy.reset()
    if isinstance(backend, FusedRolloutBackend) and policy.compiled_policy is not None:
        return backend.run_policy(policy.compiled_policy, task.step_count, limiter_bounds)
    control_law = _create_control_law(task, policy, episode_count=len(initial_state.position))
    if limiter_bounds is not None:
        control_law = _add_limiter(control_law, task, limiter_bounds, initial_state)
    return _run_control_loop(backend, task, control_law, initial_state)


def _create_control_law(task: RobotTask, policy: BoundFeedback, episode_count: int) -> ControlLaw:
    """Return the control law. It is compiled if possible, so all backends round identically."""
    if policy.compiled_policy is None:
        sources = task.signal_sources
        return lambda time, state: policy.compute_commands(time, simulate_signals(sources, state))

    from bpe_ros.kernels.policy_runner import PolicyRunner  # imports numba

    runner = PolicyRunner(
        policy.compiled_policy, episode_count, task.robot.joint_count, task.robot.driven_count
    )
    return lambda time, state: runner.compute_commands(time, state.position, state.velocity)


def _add_limiter(
    control_law: ControlLaw, task: RobotTask, bounds: LimiterBounds, initial_state: SimulatedState
) -> ControlLaw:
    driven_count = task.robot.driven_count
    interface = require_streamed(task.robot.command_interface)
    limiter = interface.create_limiter(bounds, initial_state.position[:, :driven_count])

    def compute_limited_commands(time: float, state: SimulatedState) -> Array:
        return limiter.limit_command(
            control_law(time, state),
            state.position[:, :driven_count],
            state.velocity[:, :driven_count],
        )

    return compute_limited_commands


def _run_control_loop(
    backend: PhysicsBackend, task: RobotTask, control_law: ControlLaw, state: SimulatedState
) -> StepSamples:
    robot = task.robot
    samples = StepSamples.allocate(
        len(state.position), robot.joint_count, robot.driven_count, task.step_count
    )
    pose_samples = []
    for step in range(task.step_count):
        commands = control_law(step * robot.control_period, state)
        step_commands = commands[:, :, None, None]  # (episodes, driven, 1 step, 1 channel)
        step_samples = _apply_commands(backend, step_commands)
        poses = None
        if step_samples.poses is not None:
            poses = step_samples.poses[:, 0]
            pose_samples.append(poses)
        state = SimulatedState(
            position=step_samples.position[..., 0],
            velocity=step_samples.velocity[..., 0],
            poses=poses,
        )
        samples.position[..., step] = state.position
        samples.velocity[..., step] = state.velocity
        samples.command[..., step] = step_samples.command[..., 0]
        samples.effort[..., step] = step_samples.effort[..., 0]
    if not pose_samples:
        return samples
    return replace(samples, poses=np.stack(pose_samples, axis=1))


def _apply_commands(backend: PhysicsBackend, commands: Array) -> StepSamples:
    """A NaN is recorded but not applied, since in PyBullet it would spread to other episodes."""
    is_nan = np.isnan(commands)
    if not is_nan.any():
        return backend.step(commands)
    samples = backend.step(np.where(is_nan, 0.0, commands))
    return replace(samples, command=np.where(is_nan[..., 0], np.nan, samples.command))


def _concatenate_states(
    initial_state: SimulatedState, samples: StepSamples, batch_shape: tuple[int, int]
) -> SimulatedState:
    """Return the states at all times, with leading axes (J, K, steps + 1)."""
    position = np.concatenate([initial_state.position[..., None], samples.position], axis=-1)
    velocity = np.concatenate([initial_state.velocity[..., None], samples.velocity], axis=-1)
    poses = None
    if initial_state.poses is not None and samples.poses is not None:
        poses = np.concatenate([initial_state.poses[:, None], samples.poses], axis=1)
        poses = poses.reshape(*batch_shape, *poses.shape[1:])
    return SimulatedState(
        position=_reshape_time_series(position, batch_shape),
        velocity=_reshape_time_series(velocity, batch_shape),
        poses=poses,
    )


def _reshape_time_series(signal: Array, batch_shape: tuple[int, int]) -> Array:
    """Return an (episodes, joints, samples) `signal` as a (J, K, samples, joints) view."""
    return signal.reshape(*batch_shape, *signal.shape[1:]).swapaxes(2, 3)
