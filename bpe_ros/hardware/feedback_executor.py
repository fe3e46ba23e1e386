"""Runs a feedback policy on a robot, with one command in each control period."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bpe_ros.commands import require_streamed
from bpe_ros.commands.limiter import create_limiter_bounds
from bpe_ros.commands.response import create_stall_fault
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.hardware.errors import PolicyFaultError
from bpe_ros.hardware.executor import EpisodeCallbacks, EpisodeExecutor, EpisodeOutcome
from bpe_ros.hardware.monitor_client import MonitorClient
from bpe_ros.hardware.recording import ControlStep, StepRecorder
from bpe_ros.hardware.releases import Gripper
from bpe_ros.hardware.response_probe import DEFAULT_PROBE_CONFIG, plan_response_probe
from bpe_ros.hardware.supervised_policy import PolicyDeadline, SupervisedPolicy
from bpe_ros.signals.tracker import SignalTracker
from bpe_ros.tasks.robot import RobotTask

MIN_GRAVITY_TORQUE_NM = 1e-9  # a smaller torque is a rounding error


@dataclass(frozen=True)
class FeedbackExecutorConfig:
    """Thresholds and sample counts of `FeedbackExecutor`.

    Attributes:
        max_late_fraction: the fraction of an episode's commands that may miss their period.
        rest_speed_fraction: the fraction of the homing speed below which braking ends.
        braking_timeout_factor: the timeout of braking, as a multiple of `max_braking_time_s`.
        gravity_sample_count: the number of configurations that are tested for a gravity load.
        initial_state_sample_count: the number of samples that estimate the range of initial states.
    """

    max_late_fraction: float = 0.1
    rest_speed_fraction: float = 0.1
    braking_timeout_factor: float = 2.0
    gravity_sample_count: int = 8
    initial_state_sample_count: int = 256


DEFAULT_FEEDBACK_CONFIG = FeedbackExecutorConfig()


class FeedbackExecutor(EpisodeExecutor):
    """Streams the commands of a feedback policy.

    An episode is valid only if the robot responds afterwards, to homing or to a test motion.
    """

    def __init__(
        self,
        client: MonitorClient,
        task: RobotTask,
        signal_tracker: SignalTracker,
        gripper: Gripper,
        homing_speed: float,
        feedback_config: FeedbackExecutorConfig = DEFAULT_FEEDBACK_CONFIG,
    ) -> None:
        super().__init__(client, task, signal_tracker, gripper, homing_speed)
        robot = task.robot
        self._feedback_config = feedback_config
        self._interface = require_streamed(robot.command_interface)
        self._period = robot.control_period
        self._homing = self._interface.create_homing(robot, self._homing_speed)
        self._bounds = create_limiter_bounds(self._limits, self._period, self._state.tolerance)
        self._initial_poses = robot.scene.split_poses(robot.scene.compute_initial_poses(robot.home))
        # A robot that can fall may reach home without following any command.
        self._can_fall = not self._interface.has_servo and self._has_gravity_load()
        self._verified_stop_count = -1  # `client.stop_count` when the robot last responded

    def run_episode(self, solution: Solution[Any], callbacks: EpisodeCallbacks) -> EpisodeOutcome:
        recorder = StepRecorder(self._robot)
        fault = None
        is_policy_fault = False
        try:
            self._run_episode(self._bind_policy(solution), callbacks, recorder)
        except (FaultError, PolicyFaultError) as error:
            fault = error.fault
            is_policy_fault = isinstance(error, PolicyFaultError)
        return EpisodeOutcome(
            recording=recorder.build_trajectory(),
            start_time=recorder.start_time,
            fault=fault,
            is_policy_fault=is_policy_fault,
        )

    def verify_response(self) -> None:
        home = self._robot.home[: self._robot.driven_count]
        displacement = self._limits.compute_displacement(self._state.filtered_position, home)
        min_distance = DEFAULT_PROBE_CONFIG.goal_distance_factor * self._state.tolerance
        is_near_home = (abs(displacement) / self._limits.unit_scale).max() < min_distance
        with self._run_motion():
            if not self._wiring.reset_service:
                self._move_home()
            if self._wiring.reset_service or self._can_fall or is_near_home:
                self._run_test_motion()
        self._verified_stop_count = self.client.stop_count

    def deploy_solution(self, get_latest_solution: Callable[[], Solution[Any]]) -> str:
        """A feedback policy has no end, so this only returns by raising an exception."""
        policy = self._bind_policy(get_latest_solution())
        self._verify_controller_active()
        needs_reset = not self._is_in_initial_state_range()
        if needs_reset:
            self._call_reset_service()
        with self._run_motion():
            if needs_reset:
                self._move_to_start()
            try:
                with self._releases.cancel_on_exit():
                    self._start_control()
                    for time in self._generate_control_ticks():
                        if get_latest_solution() is not policy.solution:
                            policy = self._bind_policy(get_latest_solution())
                        self._run_control_step(policy, time, recorder=None)
            except PolicyFaultError as error:
                self._brake_after_policy(error.fault)
                raise
        return ""

    def _bind_policy(self, solution: Solution[Any]) -> SupervisedPolicy:
        max_call_time = self._get_max_lateness(self._period)
        deadline = PolicyDeadline(period_s=self._period, max_call_time_s=max_call_time)
        return SupervisedPolicy(solution, deadline, self._state.get_monotonic_time)

    def _run_episode(
        self, policy: SupervisedPolicy, callbacks: EpisodeCallbacks, recorder: StepRecorder
    ) -> None:
        self._verify_controller_active()
        self._call_reset_service()
        policy_fault = None
        with self._run_motion():
            self._move_to_start()
            self._late_tick_count = 0
            callbacks.on_start()
            try:
                with self._releases.cancel_on_exit():
                    self._run_episode_steps(policy, recorder)
            except PolicyFaultError as error:
                policy_fault = error.fault
            callbacks.on_end()
            max_late_count = self._feedback_config.max_late_fraction * self.task.step_count
            is_late = self._late_tick_count > max_late_count
            self._brake_after_policy(policy_fault)
        if is_late and not _is_policy_timeout(policy_fault):
            message = f"this computer did not sustain the control rate of {1 / self._period:g} Hz"
            raise FaultError(Fault(FaultCode.DEADLINE_MISSED, message))
        if policy_fault is not None:
            raise PolicyFaultError(policy_fault)

    def _run_episode_steps(self, policy: SupervisedPolicy, recorder: StepRecorder) -> None:
        """Run all control steps, and then record and check the final state."""
        state = self._state
        recorder.start_time = self._start_control()
        for step_index, time in enumerate(self._generate_control_ticks()):
            if step_index == self.task.step_count:
                break
            self._run_control_step(policy, time, recorder)
        self._record_step(recorder, state.full_position, state.full_velocity)
        fault = self._check_state(state.full_position, state.full_velocity)
        if fault is not None:
            raise PolicyFaultError(fault)

    def _start_control(self) -> float:
        """Wrap the angles as in simulation, and return the robot's time of the episode's start."""
        offset_change = self._state.wrap_angles(self._robot.home)
        if self._interface.commands_position:
            self._limiter.subtract_offset(offset_change)
        start_time = self._state.get_robot_time()
        self._start_episode(start_time)
        return start_time

    def _generate_control_ticks(self) -> Iterator[float]:
        """Yield each tick's time, after recording the path and checking the critical signals."""
        state = self._state
        step_count = self.task.step_count
        path = np.empty((step_count + 1, self._robot.driven_count))
        for step_index, time in enumerate(self._generate_ticks(self._period)):
            path[min(step_index, step_count)] = state.position
            self._previous_paths = [path[: step_index + 1]]
            fault = self.signal_tracker.check_critical_signals(state.get_robot_time())
            if fault is not None:
                raise FaultError(fault)
            yield time

    def _run_control_step(
        self, policy: SupervisedPolicy, time: float, recorder: StepRecorder | None
    ) -> None:
        state = self._state
        position = state.full_position
        velocity = state.full_velocity
        fault = self._check_state(position, velocity)
        if fault is not None:
            self._record_step(recorder, position, velocity)
            raise PolicyFaultError(fault)
        signals = {JOINT_POSITION: position, JOINT_VELOCITY: velocity}
        signals |= self.signal_tracker.get_latest_signals(state.get_robot_time())
        self._limit_command(policy.compute_command(time, signals))
        self._record_step(recorder, position, velocity)
        self.client.send_command(self._limiter.state)

    def _check_state(self, position: Array, velocity: Array) -> Fault | None:
        limit_fault = self._robot.check_state(position, velocity)
        return limit_fault or self._check_predicted_collision(position, velocity)

    def _check_predicted_collision(self, position: Array, velocity: Array) -> Fault | None:
        """Check with a floating base at its measured pose, and free objects at initial poses."""
        scene = self._robot.scene
        now = self._state.get_robot_time()
        critical_signals = self.signal_tracker.get_latest_signals(now, critical_only=True)
        poses = None
        if critical_signals:
            poses = scene.stack_poses(self._initial_poses | critical_signals)
        return scene.check_collision(self._robot.predict_position(position, velocity), poses)

    def _record_step(self, recorder: StepRecorder | None, position: Array, velocity: Array) -> None:
        if recorder is None:
            return
        step = ControlStep(
            time=self._state.get_control_time(),
            position=position,
            velocity=velocity,
            command=self._limiter.state.command,
            effort=self._state.effort,
        )
        recorder.add_step(step)

    @contextmanager
    def _run_motion(self) -> Iterator[None]:
        with self.client.run_motion():
            self._limiter = self._interface.create_limiter(self._bounds, self._state.position)
            yield

    def _limit_command(self, request: Array) -> None:
        state = self._state
        self._limiter.limit_command(request, state.extrapolated_position, state.velocity)

    def _send_command(self, request: Array) -> None:
        self._limit_command(request)
        self.client.send_command(self._limiter.state)

    def _move_to_start(self) -> None:
        if self._wiring.reset_service:
            self._wait_for_rest()
        else:
            self._move_home()

    def _move_home(self) -> None:
        for waypoint in self._plan_homing_path(self._state.filtered_position):
            self._homing.reset()
            send_command = partial(self._send_homing_command, waypoint)
            self._wait_until_settled(waypoint, self._period, send_command)

    def _send_homing_command(self, goal: Array) -> None:
        state = self._state
        request = self._homing.compute_command(
            goal, state.full_position, state.full_velocity, self._limiter.state.command
        )
        self._send_command(request)

    def _brake(self) -> None:
        """Slow the robot with commands, if its safe stop would let it coast."""
        state = self._state
        config = self._feedback_config
        timeout = config.braking_timeout_factor * self._limits.config.max_braking_time_s
        rest_speed = self._homing_speed * config.rest_speed_fraction
        for time in self._generate_ticks(self._period):
            request = self._homing.compute_braking_command(state.full_position, state.full_velocity)
            if request is None or (abs(state.velocity) < rest_speed).all() or time > timeout:
                return
            self._send_command(request)

    def _brake_after_policy(self, policy_fault: Fault | None) -> None:
        """Brake. If a policy timeout has tripped the safety monitor, report that timeout."""
        try:
            self._brake()
        except FaultError as error:
            if policy_fault is not None and _is_policy_timeout(policy_fault):
                raise PolicyFaultError(policy_fault) from error
            raise

    def _verify_controller_active(self) -> None:
        """Run a test motion, unless the controller is reported active or has responded before."""
        is_verified = self._verified_stop_count == self.client.stop_count
        if not is_verified and not self.client.connection.status.route.is_active:
            with self._run_motion():
                self._run_test_motion()

    def _run_test_motion(self) -> None:
        state = self._state
        probe = plan_response_probe(
            self._robot, state.filtered_position, state.tolerance, self._homing_speed
        )
        self._homing.reset()
        for time in self._generate_ticks(self._period):
            if probe.has_responded(state.filtered_position):
                break
            if time > probe.timeout:
                raise FaultError(create_stall_fault("the robot does not respond to its commands"))
            self._send_homing_command(probe.goal)
        self._brake()

    def _has_gravity_load(self) -> bool:
        robot = self._robot
        shape = (self._feedback_config.gravity_sample_count, robot.joint_count)
        positions = robot.home + np.random.default_rng(0).uniform(-1, 1, shape)
        torque = robot.rigid_body_dynamics.compute_gravity_torque(positions)
        return bool(abs(torque[:, : robot.driven_count]).max() > MIN_GRAVITY_TORQUE_NM)

    def _is_in_initial_state_range(self) -> bool:
        """Return whether the policy was trained from positions like the current one."""
        limits = self._robot.limits
        home = self._robot.home
        sample_count = self._feedback_config.initial_state_sample_count
        positions, _ = self.task.sample_initial_states(np.random.default_rng(0), sample_count)
        initial_offsets = limits.compute_displacement(start=home, end=positions)
        offset = limits.compute_displacement(start=home, end=self._state.full_position)
        tolerance = self._state.tolerance * limits.unit_scale
        lower = initial_offsets.min(axis=0) - tolerance
        upper = initial_offsets.max(axis=0) + tolerance
        return bool(((offset > lower) & (offset < upper)).all())


def _is_policy_timeout(fault: Fault | None) -> bool:
    return fault is not None and fault.code is FaultCode.POLICY_TIMEOUT
