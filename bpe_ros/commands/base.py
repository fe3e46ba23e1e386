"""The abstract base classes of the command interfaces."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bpe_ros.commands.homing import HomingController
from bpe_ros.commands.limiter import CommandLimiter
from bpe_ros.commands.linearization import LinearizedDynamics
from bpe_ros.commands.publishing import CommandPublisher, SentCommand
from bpe_ros.commands.response import ResponseMonitor
from bpe_ros.commands.safe_stop import SafeStop
from bpe_ros.commands.state import StateEstimate
from bpe_ros.commands.validation import CommandValidator, StreamValidator
from bpe_ros.core.arrays import Array
from bpe_ros.core.trajectory import JOINT_POSITION
from bpe_ros.kernels.limiter import LIMITER_LAWS, LimiterBounds
from bpe_ros.kernels.model import DriveMode
from bpe_ros.robot.dynamics import DynamicsParameters
from bpe_ros.robot.limits import JointLimits
from bpe_ros.robot.spec import RobotSpec

type CommandedRobot = RobotSpec[CommandInterface]


@dataclass(frozen=True, eq=False)
class CommandRange:
    """The (driven,) commands from `center - amplitude` to `center + amplitude`."""

    center: Array
    amplitude: Array


@dataclass(frozen=True, eq=False)
class CommandBounds:
    """The (driven,) bounds that a limiter puts on a command in any state, and on its change."""

    lower: Array
    upper: Array
    max_change: Array


@dataclass(frozen=True)
class CommandInterface(ABC):
    """One kind of command. Instances have no state, and are equal if their class is the same.

    Attributes:
        name: the identifier of the interface in settings, stored files and messages.
        drive_mode: the control mode of the simulated drives.
        commanded_signal: the joint signal that a command is the set point of.
        is_streamed: whether a command is sent every period, rather than a whole joint trajectory.
        has_servo: whether the robot's controller holds a joint against a load. Without a servo the
            command is the joint's effort, so a robot coasts and may fall after a stop.
        uses_computed_torque: whether the simulated controller uses a nominal dynamics model.
        default_lag_s: the time constant of the servo, until it is identified.
        default_topic: the command topic of the standard ros2_control controller.
        message_type: the ROS message type of the command topic.
        controller_parameter: the controller's ROS parameter, besides `joints`, that determines
            whether the controller is compatible.
        extra_joint_advice: the advice in the error about a controller with more joints than the
            task.
        stop_needs_state: whether the commands of the safe stop depend on the robot's state.
        safe_stop_class: the class that generates the commands of the safe stop.
    """

    name: ClassVar[str]
    drive_mode: ClassVar[DriveMode]
    commanded_signal: ClassVar[str]
    is_streamed: ClassVar[bool]
    has_servo: ClassVar[bool] = True
    uses_computed_torque: ClassVar[bool] = False
    default_lag_s: ClassVar[float] = 0.0
    default_topic: ClassVar[str]
    message_type: ClassVar[str]
    controller_parameter: ClassVar[str]
    extra_joint_advice: ClassVar[str]
    stop_needs_state: ClassVar[bool] = True
    safe_stop_class: ClassVar[type[SafeStop]]

    def __str__(self) -> str:
        return self.name

    @property
    def commands_position(self) -> bool:
        """Whether a command is a joint position, and so depends on angle wrapping."""
        return self.commanded_signal == JOINT_POSITION

    @property
    def setting_advice(self) -> str:
        """The settings to suggest for a recording that contains this kind of command."""
        return f"interface:={self.name}"

    def get_rest_command(self, position: Array) -> Array:
        """Return a new array: the command for no motion at (..., driven) `position`."""
        if self.commands_position:
            return position + 0.0  # copies, and converts integers to floats
        return np.zeros_like(position)

    def matches_controller(self, interface_name: str) -> bool:
        """Return whether a controller with this `interface_name` accepts these commands."""
        return interface_name == self.name

    def start_safe_stop(
        self, state: StateEstimate, publisher: CommandPublisher, last_sent: SentCommand | None
    ) -> SafeStop:
        """Publish the first command of a safe stop, and return the stop for the caller to advance.

        Args:
            last_sent: the last command of the current motion, if there has been one.
        """
        safe_stop = self.safe_stop_class(state, publisher, last_sent)
        safe_stop.publish_due_command()
        return safe_stop

    @abstractmethod
    def create_validator(
        self, robot: CommandedRobot, state: StateEstimate, publisher: CommandPublisher
    ) -> CommandValidator:
        """Return the validator with which the safety monitor checks and publishes commands."""

    @abstractmethod
    def get_command_times(self, time: Array) -> Array:
        """Return the (steps,) times of an episode's commands, given the (steps + 1,) `time`."""

    @abstractmethod
    def resample_commands(self, time: Array, commands: Array, grid: Array) -> Array:
        """Return recorded commands on another time grid.

        Args:
            time: (steps + 1,) the recorded times in s, increasing from 0.
            commands: (steps, driven) the recorded commands.
            grid: (new steps + 1,) the new times, in s.

        Returns:
            (new steps, driven) the resampled commands.
        """

    @abstractmethod
    def to_drive_commands(self, commands: Array, period: float) -> Array:
        """Return the (driven, steps, components) input of a simulation.

        Args:
            commands: (steps, driven) the recorded commands.
            period: the time between two commands, in s.
        """

    def compute_command_span(self, commands: Array, time: Array) -> float:
        """Return the peak-to-peak position that one joint's commands request of its servo.

        Without a servo, return the peak-to-peak effort.

        Args:
            commands: (steps,) the commands of one joint.
            time: (steps + 1,) the sample times, in s.
        """
        return float(np.ptp(commands))


class StreamedInterface(CommandInterface):
    """A command that a feedback policy computes every period.

    Attributes:
        exploration_scale: the initial standard deviation of a network's commands, as a fraction of
            the amplitude of their range. A larger value causes limit violations.
        velocity_input_scale: the multiple of a driven joint's speed limit that a network receives
            as an input of 1.
        limited_history_length: the number of earlier commands that the limiter depends on, or 1.
        homing_class, response_monitor_class, validator_class: the homing controller, response
            monitor and validator for this kind of command.
    """

    is_streamed = True
    message_type = "std_msgs/msg/Float64MultiArray"
    controller_parameter = "interface_name"
    extra_joint_advice = "remove it from that controller"

    exploration_scale: ClassVar[float]
    velocity_input_scale: ClassVar[float] = 0.5
    limited_history_length: ClassVar[int] = 1
    homing_class: ClassVar[type[HomingController]]
    response_monitor_class: ClassVar[type[ResponseMonitor]]
    validator_class: ClassVar[type[StreamValidator]] = StreamValidator

    def create_limiter(self, bounds: LimiterBounds, position: Array) -> CommandLimiter:
        """Return the limiter of a motion that starts at rest at (..., driven) `position`."""
        law = LIMITER_LAWS[self.drive_mode]
        return CommandLimiter(law, bounds, self.get_rest_command(position))

    def create_homing(self, robot: CommandedRobot, max_speed: Array) -> HomingController:
        """Return the controller that moves the robot to a goal at (driven,) `max_speed`."""
        return self.homing_class(robot, max_speed)

    def create_validator(
        self, robot: CommandedRobot, state: StateEstimate, publisher: CommandPublisher
    ) -> CommandValidator:
        response_monitor = self.response_monitor_class(robot, state)
        return self.validator_class(robot, state, publisher, self.create_limiter, response_monitor)

    def get_command_times(self, time: Array) -> Array:
        return time[:-1]

    def resample_commands(self, time: Array, commands: Array, grid: Array) -> Array:
        """Return the mean of the zero-order hold of `commands` over each interval of `grid`."""
        areas = commands * np.diff(time)[:, None]
        integrals = np.cumsum(np.vstack([0 * commands[0], areas]), axis=0)
        clipped_grid = np.minimum(grid, time[-1])
        grid_areas = [np.diff(np.interp(clipped_grid, time, column)) for column in integrals.T]
        return np.column_stack([area / np.diff(clipped_grid) for area in grid_areas])

    def to_drive_commands(self, commands: Array, period: float) -> Array:
        return commands.T[..., None]

    @abstractmethod
    def get_command_range(
        self, limits: JointLimits, home: Array, goal: Array, reach: float
    ) -> CommandRange:
        """Return the range of a network's commands.

        Args:
            limits, home, goal: the limits, home position and goal position of the driven joints.
            reach: the setting `reach`, in rad.
        """

    @abstractmethod
    def get_command_bounds(self, bounds: LimiterBounds) -> CommandBounds:
        """Return the part of the limiter's law that does not depend on the robot's state."""

    @abstractmethod
    def get_command_scale(self, limits: JointLimits, time_constant: float) -> Array:
        """Return the (driven,) command change that is large for a motion of `time_constant` s."""

    @abstractmethod
    def compute_command_utilization(
        self, bounds: LimiterBounds, commands: Array, velocity: Array, effort: Array
    ) -> Array:
        """Return the (samples, limits) signed fractions of the limits on commands and efforts.

        Args:
            commands: (samples, history + 1, driven) consecutive commands, from the newest.
            velocity: (samples, driven) the joint velocities when the newest command is sent.
            effort: (samples, driven) the drives' mean efforts until the next command.
        """

    @abstractmethod
    def compute_equilibrium_command(
        self, position: Array, gravity_torque: Array, gain: Array
    ) -> Array:
        """Return the command that holds the robot at rest. All arrays are (driven,).

        Args:
            gravity_torque: the effort that balances gravity at `position`.
            gain: the ratio of each drive's output to its command.
        """

    @abstractmethod
    def linearize_drives(
        self, model: LinearizedDynamics, dynamics: DynamicsParameters, period: float
    ) -> LinearizedDynamics:
        """Return `model`, whose inputs are efforts, with this kind of command as the input."""

    def get_unmodeled_lag(self, drive_lag: Array) -> float:
        """Return the seconds of (driven,) `drive_lag` that `linearize_drives` does not include."""
        return 0.0
