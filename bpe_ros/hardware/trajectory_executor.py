"""Sends whole trajectories to a robot, and monitors how it follows them."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bpe_ros.commands.state import REST_DURATION_S
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.core.parameterization import Solution
from bpe_ros.hardware.errors import PolicyFaultError
from bpe_ros.hardware.executor import (
    RESET_CONTEXT,
    EpisodeCallbacks,
    EpisodeExecutor,
    EpisodeOutcome,
)
from bpe_ros.hardware.recording import resample_state_log
from bpe_ros.hardware.speed_scaling import estimate_speed_fraction
from bpe_ros.hardware.state_log import JointStateLog
from bpe_ros.hardware.tracking_monitor import STALL_ADVICE, EndError, TrackingMonitor
from bpe_ros.robot.joint_trajectory import (
    JointTrajectory,
    compute_spline_delay,
    create_linear_trajectory,
    create_spline_trajectory,
)
from bpe_ros.robot.rest import trim_final_rest

EMPTY_RECORDING_FAULT = Fault(FaultCode.STATE_MISSING, "no joint states were recorded")


@dataclass(frozen=True, eq=False)
class _Execution:
    """The result of executing a trajectory, before its speed is estimated.

    Attributes:
        start_time: the trajectory's start time on the robot's clock, or inf if it was not started.
        end_error: the final error if the robot settled outside the tolerance, and otherwise None.
    """

    outcome: EpisodeOutcome
    log: JointStateLog
    start_time: float
    end_error: EndError | None


class TrajectoryExecutor(EpisodeExecutor):
    """Runs a planned motion. An episode is valid only if the robot kept the planned speed."""

    def check_solution(self, solution: Solution[Any]) -> Fault | None:
        return self._robot.check_path(solution.policy.compute_path(solution.members))

    def run_episode(self, solution: Solution[Any], callbacks: EpisodeCallbacks) -> EpisodeOutcome:
        path = solution.policy.compute_path(solution.members)
        outcome, speed_fraction = self._run_path(path, callbacks)
        if outcome.fault is not None or speed_fraction >= 1:
            return outcome
        fault = Fault(
            FaultCode.SPEED_SCALED,
            f"the robot ran the trajectory at {speed_fraction:.0%} of its speed; "
            "was it paused, or is its speed scaling under 100%?",
        )
        self.client.stop(fault)
        return replace(outcome, fault=fault)

    def deploy_solution(self, get_latest_solution: Callable[[], Solution[Any]]) -> str:
        """End when the motion does, or at the last release of an object if that is later."""
        solution = get_latest_solution()
        last_release_time = max(self._robot.scene.release_times.values(), default=0)
        path = trim_final_rest(
            solution.policy.compute_path(solution.members),
            min_step_count=math.ceil(last_release_time / self._robot.control_period),
        )
        outcome, speed_fraction = self._run_path(path, EpisodeCallbacks())
        if outcome.fault is not None:
            if outcome.is_policy_fault:
                raise PolicyFaultError(outcome.fault)
            raise FaultError(outcome.fault)
        recording = outcome.recording
        assert recording is not None
        if speed_fraction < 1:
            errors = abs(self._state.filtered_position - recording.command[-1])
            timing = f"at {speed_fraction:.0%} of its speed"
            qualifier = "at its end"
        else:
            position = recording.position[1:, : self._robot.driven_count]
            errors = abs(position - recording.command).max(axis=0)
            timing = "on time"
            qualifier = "at most"
        index = (errors / self._limits.unit_scale).argmax()
        return (
            f"the motion is done, {timing}; the tracking error was {errors[index]:.2g} "
            f"{qualifier}, in {self._limits.names[index]}"
        )

    def _create_trajectory(self, path: Array) -> JointTrajectory:
        return create_spline_trajectory(path, self._robot.control_period, self._limits)

    def _run_path(self, path: Array, callbacks: EpisodeCallbacks) -> tuple[EpisodeOutcome, float]:
        """Return the outcome, and the fraction of the planned speed if the motion completed."""
        trajectory = self._create_trajectory(path)
        fault = self._robot.check_trajectory(trajectory)
        if fault is not None:
            return EpisodeOutcome(fault=fault, is_policy_fault=True), math.nan
        self.client.connection.spin(0)  # a backlog from a long check would delay a heartbeat
        execution = self._execute_trajectory(trajectory, path, callbacks)
        if execution.outcome.fault is not None:
            return execution.outcome, math.nan
        speed_fraction = self._estimate_speed_fraction(trajectory, execution)
        if execution.end_error is not None:
            fault = _check_end_error(execution.end_error, speed_fraction)
        if fault is not None:
            self.client.stop(fault)
        return replace(execution.outcome, fault=fault), speed_fraction

    def _execute_trajectory(
        self, trajectory: JointTrajectory, path: Array, callbacks: EpisodeCallbacks
    ) -> _Execution:
        """Reset the robot and run `trajectory`, which follows the (steps + 1, driven) `path`."""
        spline_delay = compute_spline_delay(trajectory)
        log = JointStateLog(self._robot.joint_count)
        start_time = math.inf
        end_error = None
        fault = None
        is_policy_fault = False
        try:
            self._call_reset_service()
            # The log stays open until the safe stop that ends the motion is complete.
            with ExitStack() as log_context, self.client.run_motion():
                self._previous_paths = [*self._previous_paths[-1:], path]
                self._move_home()
                log = log_context.enter_context(self._state.record_states())
                callbacks.on_start()
                try:
                    with self._releases.cancel_on_exit():
                        initial_excess = abs(self._compute_range_excess())
                        start_time = self.client.start_trajectory(trajectory)
                        self._start_episode(start_time + spline_delay)
                        end_error = self._track_trajectory(
                            trajectory, start_time, initial_excess, callbacks
                        )
                except PolicyFaultError as error:
                    fault = error.fault
                    is_policy_fault = True
        except FaultError as error:
            fault = error.fault
            is_policy_fault = False

        time = self._robot.control_period * np.arange(len(path), dtype=float)
        stamps = start_time + (spline_delay + time)
        recording = resample_state_log(self._robot, log, stamps, time, path)
        if recording is None and fault is None:
            fault = EMPTY_RECORDING_FAULT
            is_policy_fault = True
        outcome = EpisodeOutcome(
            recording=recording,
            start_time=start_time + spline_delay,
            fault=fault,
            is_policy_fault=is_policy_fault,
        )
        return _Execution(outcome=outcome, log=log, start_time=start_time, end_error=end_error)

    def _estimate_speed_fraction(self, trajectory: JointTrajectory, execution: _Execution) -> float:
        robot = self._robot
        driven = slice(robot.driven_count)
        time = np.array(execution.log.stamps[0]) - execution.start_time
        position = execution.log.interpolate_position(execution.start_time + time)
        planned_position = robot.append_passive_positions(trajectory.position)
        torque = robot.rigid_body_dynamics.compute_gravity_torque(planned_position)
        return estimate_speed_fraction(
            trajectory, torque[:, driven], time, position[:, driven], self._limits.unit_scale
        )

    def _move_home(self) -> None:
        """Move home, even after the user's reset, because every trajectory starts there."""
        state = self._state
        if state.stationary_duration.min() < REST_DURATION_S:
            self._wait_for_rest()
        state.wrap_angles(self._robot.home)
        start = np.clip(state.filtered_position, self._limits.lower, self._limits.upper)
        for waypoint in self._plan_homing_path(start):
            self._move_to_waypoint(start, waypoint)
            start = waypoint
        if state.check_rest() is not None:  # a passive joint is still moving
            self._wait_for_rest()
            state.wrap_angles(self._robot.home)

    def _move_to_waypoint(self, start: Array, waypoint: Array) -> None:
        trajectory = create_linear_trajectory(
            start, waypoint - start, self._homing_speed, self._limits
        )
        initial_excess = abs(self._compute_range_excess())
        start_time = self.client.start_trajectory(trajectory)
        try:
            end_error = self._track_trajectory(
                trajectory, start_time, initial_excess, EpisodeCallbacks()
            )
        except PolicyFaultError as error:  # no policy is in control
            raise FaultError(error.fault.with_context(RESET_CONTEXT)) from None
        if end_error is not None:
            index = self._limits.names.index(end_error.joint_name)
            unit = "m" if self._limits.is_prismatic[index] else "rad"
            tolerance = self._state.tolerance * self._limits.unit_scale[index]
            message = (
                f"{RESET_CONTEXT}: {end_error.joint_name} settled {end_error.distance:.2g} {unit} "
                f"from its target, and home_tolerance allows it {tolerance:.2g} {unit}. Unless "
                "that joint is blocked, its servo sags or sticks: raise its gains or home_tolerance"
            )
            raise FaultError(Fault(FaultCode.RESET_FAILED, message))

    def _track_trajectory(
        self,
        trajectory: JointTrajectory,
        start_time: float,
        initial_excess: Array,
        callbacks: EpisodeCallbacks,
    ) -> EndError | None:
        """Wait until the robot rests, and return its error if that exceeds the tolerance.

        Args:
            initial_excess: (joints,) each joint's distance outside its limits at the start.
        """
        monitor = TrackingMonitor(trajectory, start_time, self._state)
        has_ended = False
        for _ in self._generate_ticks(self._config.poll_period_s):
            if not has_ended and monitor.elapsed_time >= trajectory.time[-1]:
                has_ended = True
                callbacks.on_end()
            monitor.record_state()
            if monitor.has_arrived():
                break
            if monitor.has_settled_off_target():
                return monitor.compute_end_error()
            stall_fault = monitor.check_stall()
            if stall_fault is not None:
                raise FaultError(stall_fault)
            violation = monitor.check_path_error() or self._check_joint_limits(initial_excess)
            if violation is not None:
                raise PolicyFaultError(violation)
        return None

    def _check_joint_limits(self, initial_excess: Array) -> Fault | None:
        """Check the state, with each joint's position limits widened by `initial_excess`."""
        state = self._state
        allowed_excess = np.clip(self._compute_range_excess(), -initial_excess, initial_excess)
        position = state.full_position - allowed_excess
        return self._robot.limits.check_state(position, state.full_velocity)

    def _compute_range_excess(self) -> Array:
        """Return the (joints,) signed distances outside the position limits."""
        limits = self._robot.limits
        position = self._state.full_position
        return position - np.clip(position, limits.lower, limits.upper)


def _check_end_error(error: EndError, speed_fraction: float) -> Fault | None:
    """Return a fault unless sag or friction explains why the robot ended off its trajectory."""
    summary = f"{error.joint_name} settled {error.distance:.2g} from the end of the trajectory"
    if speed_fraction < 1:
        return Fault(
            FaultCode.SPEED_SCALED,
            f"{summary}, which the robot ran at {speed_fraction:.0%} of its speed; {STALL_ADVICE}",
        )
    if not error.is_within_servo_error:
        return Fault(
            FaultCode.TRACKING_ERROR,
            f"{summary}, although the controller ran all of it; is that joint blocked or its "
            "drive off? If its servo sags or sticks by that much, raise its gains or "
            "home_tolerance",
        )
    return None
