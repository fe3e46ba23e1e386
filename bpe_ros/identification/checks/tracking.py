"""Checks that the joints follow the recorded commands as a servo would."""

from dataclasses import dataclass

import numpy as np

from bpe_ros.commands import list_streamed_interfaces
from bpe_ros.commands.base import CommandInterface
from bpe_ros.core.arrays import Array, Indices
from bpe_ros.identification.checks.faults import FitFault, FitFaultCode
from bpe_ros.identification.checks.kinematics import DEGREES_PER_RAD
from bpe_ros.identification.checks.smoothed_signals import SmoothedSignals
from bpe_ros.robot.limits import JointLimits


@dataclass(frozen=True)
class TrackingCheckConfig:
    """The thresholds of `TrackingChecker`.

    A relative error is an RMS error divided by the larger standard deviation of the two signals.

    Attributes:
        max_servo_delay_s: the longest delay of a response that is compensated.
        max_position_error, max_velocity_error: the maximum relative tracking errors of a position
            servo and of a velocity servo.
        min_absolute_error_rad: the smallest tracking error that is not attributed to noise, in rad
            or rad/s.
        max_correction_error: the relative error below which a correction explains the response.
        max_detection_error: the relative error below which commands count as servo commands.
        min_command_sigma_rad: the minimum standard deviation of a command that can indicate a
            servo, in rad or rad/s.
    """

    max_servo_delay_s: float = 0.25
    max_position_error: float = 0.5
    max_velocity_error: float = 0.7
    min_absolute_error_rad: float = 0.06
    max_correction_error: float = 0.5
    max_detection_error: float = 0.25
    min_command_sigma_rad: float = 0.01


DEFAULT_TRACKING_CHECK_CONFIG = TrackingCheckConfig()


class TrackingChecker:
    """Compares the commands in `signals` with the joints' response."""

    def __init__(
        self,
        signals: SmoothedSignals,
        limits: JointLimits,
        config: TrackingCheckConfig = DEFAULT_TRACKING_CHECK_CONFIG,
    ) -> None:
        self._signals = signals
        self._limits = limits
        self._config = config

    def check_tracking(self, interface: CommandInterface) -> FitFault | None:
        """Return a fault if a joint does not follow the servo commands of `interface`."""
        config = self._config
        max_error = config.max_velocity_error
        if interface.commands_position:
            max_error = config.max_position_error
        for joint_index in self._find_commanded_joints():
            response = self._get_response(interface)[:, joint_index]
            command = self._signals.command[:, joint_index]
            relative_error = self._compute_relative_error(response, command)
            absolute_error = relative_error * max(response.std(), command.std())
            noise_threshold = config.min_absolute_error_rad * self._limits.unit_scale[joint_index]
            if relative_error > max_error and absolute_error > noise_threshold:
                return self._diagnose_tracking_error(interface, int(joint_index))
        return None

    def check_other_interface(self, interface: CommandInterface) -> FitFault | None:
        """Return a fault if a position or a velocity closely follows every command that varies.

        Args:
            interface: the configured command interface, which is known or assumed not to match.
        """
        commands = self._signals.command
        min_sigma = self._config.min_command_sigma_rad * self._limits.unit_scale
        joint_indices = np.flatnonzero(commands.std(axis=0) > min_sigma)
        if len(joint_indices) == 0:
            return None
        for candidate_interface in list_streamed_interfaces():
            if not candidate_interface.has_servo:
                continue
            responses = self._get_response(candidate_interface)
            max_error = max(
                self._compute_relative_error(responses[:, joint_index], commands[:, joint_index])
                for joint_index in joint_indices
            )
            if max_error < self._config.max_detection_error:
                return FitFault(
                    FitFaultCode.INTERFACE,
                    f"the commands equal the joints' {candidate_interface.name}, so they are not "
                    f"{interface.name} commands; set {candidate_interface.setting_advice}",
                )
        return None

    def _diagnose_tracking_error(self, interface: CommandInterface, joint_index: int) -> FitFault:
        interface_fault = self.check_other_interface(interface)
        if interface_fault is not None:
            return interface_fault
        response = self._get_response(interface)[:, joint_index]
        best_error = self._config.max_correction_error
        best_fault = FitFault(
            FitFaultCode.INTERFACE,
            f"{self._limits.names[joint_index]} does not follow its commands as a "
            f"{interface.name} servo would; if they are efforts, set interface:=effort",
        )
        for fault, corrected_command in self._list_command_corrections(joint_index):
            error = self._compute_relative_error(response, corrected_command)
            if error < best_error:
                best_error = error
                best_fault = fault
        return best_fault

    def _list_command_corrections(self, joint_index: int) -> list[tuple[FitFault, Array]]:
        """Return each possible logging error, paired with the joint's corrected commands."""
        names = self._limits.names
        name = names[joint_index]
        command = self._signals.command[:, joint_index]
        sign_fault = FitFault(
            FitFaultCode.SIGN, f"{name} moves against its commands, so a sign is flipped"
        )
        unit_fault = FitFault(
            FitFaultCode.ANGLE_UNIT,
            f"either the commands or the positions of {name} are in degrees; "
            "specify the unit: (deg)",
        )
        corrections = [
            (sign_fault, -command),
            (unit_fault, command / DEGREES_PER_RAD),
            (unit_fault, command * DEGREES_PER_RAD),
        ]
        for other_index in self._find_commanded_joints():
            message = f"{name} follows the commands of {names[other_index]}, so they are swapped"
            swap_fault = FitFault(FitFaultCode.SWAPPED_JOINTS, message)
            corrections.append((swap_fault, self._signals.command[:, other_index]))
        return corrections

    def _find_commanded_joints(self) -> Indices:
        return np.flatnonzero(np.isfinite(self._signals.command).all(axis=0))

    def _get_response(self, interface: CommandInterface) -> Array:
        """Return the (samples, joints) signal that the servo of `interface` controls."""
        if interface.commands_position:
            return self._signals.position
        return self._signals.position_derivative

    def _compute_relative_error(self, response: Array, command: Array) -> float:
        """Return the RMS difference at the best delay, divided by the larger standard deviation."""
        max_delay_steps = round(self._config.max_servo_delay_s / self._signals.period)
        max_delay_steps = min(max_delay_steps, len(command) // 2)
        mean_squared_error = min(
            np.mean((response[delay_steps:] - command[: len(command) - delay_steps]) ** 2)
            for delay_steps in range(max_delay_steps + 1)
        )
        return float(np.sqrt(mean_squared_error) / max(response.std(), command.std(), 1e-12))
