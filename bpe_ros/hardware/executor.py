"""The base class of episode executors: resets, control ticks and settling on a robot."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from bpe_ros.commands.homing import compute_homing_speed
from bpe_ros.commands.settling import SettlingDetector
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.core.parameterization import Solution
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.hardware.homing_path import plan_homing_path
from bpe_ros.hardware.messages import RequestKind
from bpe_ros.hardware.monitor_client import MonitorClient
from bpe_ros.hardware.releases import Gripper, ReleaseSchedule
from bpe_ros.signals.tracker import SignalTracker
from bpe_ros.tasks.robot import RobotTask

RESET_CONTEXT = "the reset failed"


@dataclass(frozen=True)
class ExecutorConfig:
    """The timing of resets and episodes.

    Attributes:
        settling_timeout_s: the time allowed for coming to rest, in addition to the travel time.
        passive_settling_timeout_s: replaces `settling_timeout_s` if the robot has passive joints.
        travel_time_factor: the allowed travel time, relative to travel at the homing speed.
        handover_time_s: the wait before the user's reset, so that the safety monitor is notified,
            and after it, so that the joint state shows the result.
        poll_period_s: the period of the checks while the robot moves without streamed commands.
        lateness_timeout_fraction: the fraction of `command_timeout` after which a tick is late,
            unless the tick's period is longer.
    """

    settling_timeout_s: float = 20.0
    passive_settling_timeout_s: float = 300.0
    travel_time_factor: float = 2.0
    handover_time_s: float = 0.1
    poll_period_s: float = 0.02
    lateness_timeout_fraction: float = 0.25


DEFAULT_EXECUTOR_CONFIG = ExecutorConfig()


def _do_nothing() -> None:
    pass


@dataclass(frozen=True)
class EpisodeCallbacks:
    """Called just before the policy takes control of the robot, and just after it has ended."""

    on_start: Callable[[], None] = _do_nothing
    on_end: Callable[[], None] = _do_nothing


@dataclass(frozen=True, eq=False)
class EpisodeOutcome:
    """The recording of an episode, and its fault if it has one.

    Attributes:
        recording: the joint signals up to the end or the fault, or None if the policy never ran.
        start_time: the robot's time at which the recording starts, in s.
        fault: the reason why the episode did not complete.
        is_policy_fault: whether the policy caused `fault`. Any other fault invalidates the episode.
    """

    recording: Trajectory | None = None
    start_time: float = 0.0
    fault: Fault | None = None
    is_policy_fault: bool = False


class EpisodeExecutor(ABC):
    """Resets the robot, and runs a policy on it. The client must have permission first.

    A solution's policy must have its inputs (see `Policy.with_inputs_from`).

    Args:
        homing_speed: the setting of that name, in rad/s.

    Attributes:
        signal_tracker: the buffers of the task's signal sources, which the caller fills.
    """

    def __init__(
        self,
        client: MonitorClient,
        task: RobotTask,
        signal_tracker: SignalTracker,
        gripper: Gripper,
        homing_speed: float,
        config: ExecutorConfig = DEFAULT_EXECUTOR_CONFIG,
    ) -> None:
        self.client = client
        self.task = task
        self.signal_tracker = signal_tracker
        self._robot = task.robot
        self._state = client.state
        self._wiring = client.wiring
        self._limits = task.robot.driven_limits
        self._gripper = gripper
        self._config = config
        self._homing_speed = compute_homing_speed(self._limits, homing_speed)
        self._releases = ReleaseSchedule(
            gripper,
            task.robot.scene.release_times,
            self._wiring.release_lead_time,
            self._state.get_robot_time,
        )
        self._late_tick_count = 0
        self._previous_paths: list[Array] = []  # executed or planned paths, which homing retraces
        task.robot.scene.check_collision(task.robot.home)  # compiles the check before any motion

    def check_prerequisites(self) -> Fault | None:
        """Return a fault if the gripper is not connected, or a critical signal is unavailable."""
        gripper_fault = self._gripper.check_connection()
        now = self._state.get_robot_time()
        return gripper_fault or self.signal_tracker.check_critical_signals(now)

    def check_solution(self, solution: Solution[Any]) -> Fault | None:
        """Return a fault if `solution` is known to violate a limit. Nothing moves."""
        return None

    @abstractmethod
    def run_episode(self, solution: Solution[Any], callbacks: EpisodeCallbacks) -> EpisodeOutcome:
        """Reset the robot, and run one episode.

        Neither the recording nor a policy fault is valid until `verify_response` has returned.
        """

    def verify_response(self) -> None:  # noqa: B027 - a tracked trajectory needs no further proof
        """Raise `FaultError` unless the robot was following the commands of the last episode."""

    @abstractmethod
    def deploy_solution(self, get_latest_solution: Callable[[], Solution[Any]]) -> str:
        """Run the latest solution. If its motion ends, return a summary for the user.

        Raises:
            PolicyFaultError: if the policy violates a limit or fails.
            FaultError: if the robot is stopped for another reason.
        """

    def _start_episode(self, start_time: float) -> None:
        self.signal_tracker.start_episode()
        self._releases.start_episode(start_time)

    def _plan_homing_path(self, start: Array) -> list[Array]:
        return plan_homing_path(self._robot, start, self._previous_paths, self.client.poll_motion)

    def _call_reset_service(self) -> None:
        """Call the user's reset service, if there is one."""
        service = self._wiring.reset_service
        if not service:
            return
        client = self.client
        config = self._config
        client.wait_passively(RequestKind.RESET, config.handover_time_s)
        future = client.connection.call_reset_service()
        if not client.wait_passively(RequestKind.RESET, client.ready_timeout, future.done):
            message = f"the reset service {service} did not answer in {client.ready_timeout:g} s"
            self._abort(Fault(FaultCode.RESET_FAILED, message))
        response = future.result()
        if not response.success:
            message = f"the reset service {service} failed: {response.message or 'no message'}"
            self._abort(Fault(FaultCode.RESET_FAILED, message))
        client.wait_passively(RequestKind.RESET, config.handover_time_s)
        # The reset's own action goal may outlast its response.
        client.wait_passively(RequestKind.RESET, config.settling_timeout_s, self._is_robot_ready)

    def _is_robot_ready(self) -> bool:
        state_fault = self._state.check_validity(is_moving=False)
        return state_fault is None and self.client.connection.status.blocking_fault is None

    def _abort(self, fault: Fault) -> NoReturn:
        """Latch the safety monitor outside a motion, and raise `FaultError`."""
        self.client.stop(fault)
        raise FaultError(fault)

    def _get_max_lateness(self, period: float) -> float:
        return max(period, self._wiring.command_timeout * self._config.lateness_timeout_fraction)

    def _generate_ticks(self, period: float) -> Iterator[float]:
        """Yield the seconds since the first tick on a fixed schedule, with the state up to date."""
        self.client.poll_motion()
        start_time = self._state.get_control_time()
        max_lateness = self._get_max_lateness(period)
        for index in itertools.count():
            self._releases.announce_due_releases(period)
            yield index * period
            due_time = start_time + (index + 1) * period
            self.client.wait_until(due_time)
            if self._state.get_control_time() - due_time > max_lateness:
                self._late_tick_count += 1

    def _wait_for_rest(self) -> None:
        """Wait without commands until the robot is at rest, at any position."""
        self._wait_until_settled(None, self._config.poll_period_s, _do_nothing)

    def _wait_until_settled(
        self, goal: Array | None, period: float, send_command: Callable[[], None]
    ) -> None:
        """Call `send_command` every `period` s, until the robot rests at (driven,) `goal`."""
        state = self._state
        config = self._config
        detector = SettlingDetector(self._robot, state.tolerance, goal)
        timeout = config.settling_timeout_s
        if self._robot.driven_count < self._robot.joint_count:
            timeout = config.passive_settling_timeout_s
        if goal is not None:
            distance = abs(self._limits.compute_displacement(start=state.position, end=goal))
            timeout += config.travel_time_factor * np.max(distance / self._homing_speed)
        for time in self._generate_ticks(period):
            fault = detector.check_settled(time, state.full_position, state.full_velocity)
            if fault is None:
                return
            if time > timeout:
                raise FaultError(fault.with_context(f"{RESET_CONTEXT} after {time:.0f} s"))
            send_command()
