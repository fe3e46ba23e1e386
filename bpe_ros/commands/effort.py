"""Effort commands, for a `forward_command_controller` on the joints' effort interfaces."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.base import CommandBounds, CommandRange, StreamedInterface
from bpe_ros.commands.computed_torque import ComputedTorqueHoming
from bpe_ros.commands.linearization import LinearizedDynamics
from bpe_ros.commands.response import ResponseMonitor, create_stall_fault
from bpe_ros.commands.safe_stop import SafeStop
from bpe_ros.commands.state import StateEstimate
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultError
from bpe_ros.core.trajectory import JOINT_EFFORT
from bpe_ros.kernels.limiter import LimiterBounds
from bpe_ros.kernels.model import DriveMode
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.limits import JointLimits
from bpe_ros.robot.spec import RobotSpec

TEST_PULSE_SIGNS = (1, -1, -1, 1)  # this sequence returns a free joint to its start, at rest


@dataclass(frozen=True)
class EffortResponseConfig:
    """How the response to effort commands is monitored.

    Attributes:
        stall_effort_fraction: the fraction of the effort limit above which unmodeled friction
            cannot explain a stall.
        frozen_duration_s: the duration without any change after which a state may be frozen.
        abrupt_stop_speed_rad_s: the speed from which no joint physically stops between two
            messages.
        pulse_effort_fractions: the amplitudes of the test pulses, as fractions of the effort limit.
        pulse_duration_s: the duration of each pulse, which is rounded to whole control periods.
        pulse_pause_s: the pause after the pulses of each amplitude, in which the response can
            arrive.
        max_pulse_displacement_rad: the maximum displacement of a free joint by a pulse.
    """

    stall_effort_fraction: float = 0.7
    frozen_duration_s: float = 0.06
    abrupt_stop_speed_rad_s: float = 0.1
    pulse_effort_fractions: tuple[float, ...] = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64)
    pulse_duration_s: float = 0.01
    pulse_pause_s: float = 0.06
    max_pulse_displacement_rad: float = 0.05


DEFAULT_EFFORT_RESPONSE_CONFIG = EffortResponseConfig()


class EffortResponseMonitor(ResponseMonitor):
    """Detects stalls, and distinguishes a frozen state from a joint that static friction holds.

    A frozen state hides the effect of an effort. So while no published value changes, commands are
    replaced by test pulses of increasing amplitude, until a value changes.
    """

    def __init__(
        self,
        robot: RobotSpec,
        state: StateEstimate,
        effort_config: EffortResponseConfig = DEFAULT_EFFORT_RESPONSE_CONFIG,
    ) -> None:
        super().__init__(robot, state)
        self._effort_config = effort_config
        self._periods_per_pulse = max(1, round(effort_config.pulse_duration_s / self._period))
        self._pulse_duration = self._periods_per_pulse * self._period
        driven_count = robot.driven_count
        friction = robot.nominal_dynamics.friction[:driven_count]
        self._stall_effort = effort_config.stall_effort_fraction * self._limits.effort + friction
        inertia = robot.rigid_body_dynamics.compute_effective_inertia(robot.home)[:driven_count]
        max_displacement = effort_config.max_pulse_displacement_rad * self._limits.unit_scale
        self._max_pulse_effort = max_displacement * inertia / self._pulse_duration**2 + 2 * friction

    def reset(self) -> None:
        super().reset()
        self._test_pulses: Iterator[Array] | None = None
        self._verified_stamp: float | None = None  # when the state was last seen to change

    def check_response(self, command: Array) -> Fault | None:
        timeout = self._config.timeout_s
        if self._state.stationary_duration.min() > timeout / 2:
            net_effort = command - self._compute_gravity_torque()
            symptom = "does not move under effort"
            return self._check_stall(net_effort, self._stall_effort, timeout, symptom)
        return None

    def select_command(self, command: Array) -> Array:
        state = self._state
        frozen_duration = self._effort_config.frozen_duration_s
        if state.unchanged_duration < frozen_duration:
            if self._test_pulses is not None or self._verified_stamp is None:
                self._test_pulses = None
                self._verified_stamp = state.stamp
            return command
        if self._test_pulses is None:
            if not self._needs_test_pulses():
                return command
            self._test_pulses = self._generate_test_pulses()
        if state.get_monotonic_time() - state.receive_time < frozen_duration:
            return next(self._test_pulses)
        return self._compute_gravity_torque()  # without new messages, a pulse would prove nothing

    def _needs_test_pulses(self) -> bool:
        """Return whether the state has not been verified, or a joint has since stopped abruptly."""
        if self._verified_stamp is None:
            return True
        state = self._state
        has_moved = state.stationary_duration < state.stamp - self._verified_stamp
        abrupt_stop_speed = self._effort_config.abrupt_stop_speed_rad_s * self._limits.unit_scale
        return bool((has_moved & (state.last_moving_speed > abrupt_stop_speed)).any())

    def _compute_gravity_torque(self) -> Array:
        torque = self._robot.rigid_body_dynamics.compute_gravity_torque(self._state.full_position)
        return torque[: self._robot.driven_count]

    def _generate_test_pulses(self) -> Iterator[Array]:
        """Yield one command for each period, and raise `FaultError` after the last."""
        effort_limit = self._limits.effort
        gravity_torque = self._compute_gravity_torque()
        pause_pulse_count = max(1, round(self._effort_config.pulse_pause_s / self._pulse_duration))
        signs = np.append(TEST_PULSE_SIGNS, np.zeros(pause_pulse_count))
        for fraction in self._effort_config.pulse_effort_fractions:
            amplitude = np.minimum(fraction * effort_limit, self._max_pulse_effort)
            for sign in np.repeat(signs, self._periods_per_pulse):
                yield np.clip(gravity_torque + sign * amplitude, -effort_limit, effort_limit)
        raise FaultError(create_stall_fault("the robot's state does not change under effort"))


class ZeroEffortStop(SafeStop):
    """Commands zero effort immediately."""

    needs_initial_state = False

    def _publish_command(self, target_time: float) -> None:
        self._publisher.publish_command(np.zeros_like(self._initial_position))


class EffortInterface(StreamedInterface):
    """Commands are in N m or N."""

    name = "effort"
    drive_mode = DriveMode.EFFORT
    commanded_signal = JOINT_EFFORT
    has_servo = False
    default_topic = "/forward_effort_controller/commands"
    stop_needs_state = False
    exploration_scale = 0.003
    homing_class = ComputedTorqueHoming
    response_monitor_class = EffortResponseMonitor
    safe_stop_class = ZeroEffortStop

    def get_command_range(
        self, limits: JointLimits, home: Array, goal: Array, reach: float
    ) -> CommandRange:
        return CommandRange(center=np.zeros_like(limits.effort), amplitude=limits.effort)

    def get_command_bounds(self, bounds: LimiterBounds) -> CommandBounds:
        return CommandBounds(-bounds.effort, bounds.effort, max_change=2 * bounds.effort)

    def get_command_scale(self, limits: JointLimits, time_constant: float) -> Array:
        return limits.effort

    def compute_command_utilization(
        self, bounds: LimiterBounds, commands: Array, velocity: Array, effort: Array
    ) -> Array:
        return commands[:, 0] / bounds.effort

    def compute_equilibrium_command(
        self, position: Array, gravity_torque: Array, gain: Array
    ) -> Array:
        return gravity_torque / gain

    def linearize_drives(
        self, model: LinearizedDynamics, dynamics: DynamicsParameters, period: float
    ) -> LinearizedDynamics:
        return model

    def get_unmodeled_lag(self, drive_lag: Array) -> float:
        return float(drive_lag.mean())
