"""The base class of the monitors that detect a robot that does not follow streamed commands."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from bpe_ros.commands.state import StateEstimate
from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.robot.spec import RobotSpec

UNRESPONSIVE_ADVICE = "is its controller active, and are its drives on and its state live?"


@dataclass(frozen=True)
class ResponseConfig:
    """The timeout after which a joint counts as stalled.

    Attributes:
        timeout_s: the time that a joint has to start moving.
        extra_periods: the number of control periods that are added to every timeout.
    """

    timeout_s: float = 0.4
    extra_periods: int = 2


DEFAULT_RESPONSE_CONFIG = ResponseConfig()


class ResponseMonitor(ABC):
    """Checks the response to each command. A robot at rest, or held by friction, is no fault."""

    def __init__(
        self,
        robot: RobotSpec,
        state: StateEstimate,
        config: ResponseConfig = DEFAULT_RESPONSE_CONFIG,
    ) -> None:
        self._robot = robot
        self._state = state
        self._limits = state.limits
        self._period = robot.control_period
        self._config = config
        self.reset()

    def reset(self) -> None:
        """Start a new motion."""
        self._error_direction = np.zeros(self._robot.driven_count)
        self._direction_start_stamp = np.zeros(self._robot.driven_count)

    @abstractmethod
    def check_response(self, command: Array) -> Fault | None:
        """Return a fault if the robot is not following, given its next (driven,) `command`."""

    def select_command(self, command: Array) -> Array:
        """Return the command to publish: `command`, or a test signal that replaces it.

        Raises:
            FaultError: if the robot has not responded to the test signal.
        """
        return command

    def _check_stall(
        self, error: Array, deadband: Array, timeout: float, symptom: str
    ) -> Fault | None:
        """Return a fault if a joint is stationary for `timeout` s while `error` exceeds `deadband`.

        `error` must keep its sign throughout. The message is the joint's name and `symptom`.
        """
        stamp = self._state.stamp
        direction = np.where(abs(error) > deadband, np.sign(error), 0)
        is_sustained = direction * self._error_direction > 0
        self._direction_start_stamp = np.where(is_sustained, self._direction_start_stamp, stamp)
        self._error_direction = direction
        error_duration = stamp - self._direction_start_stamp
        stall_duration = np.minimum(error_duration, self._state.stationary_duration)
        if stall_duration.max() > timeout + self._config.extra_periods * self._period:
            joint_name = self._limits.names[stall_duration.argmax()]
            return create_stall_fault(f"{joint_name} {symptom}")
        return None


def create_stall_fault(symptom: str) -> Fault:
    return Fault(FaultCode.JOINT_STALLED, f"{symptom}; {UNRESPONSIVE_ADVICE}")
