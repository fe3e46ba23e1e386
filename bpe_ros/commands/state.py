"""The protocol through which the command interfaces read a real robot's state."""

from typing import Protocol

from bpe_ros.core.arrays import Array
from bpe_ros.core.faults import Fault
from bpe_ros.robot.limits import JointLimits

REST_DURATION_S = 0.4  # a joint that has not moved for this long is at rest


class StateEstimate(Protocol):
    """The latest state of a robot. Arrays are (driven,), in rad or m and s, unless noted."""

    @property
    def limits(self) -> JointLimits:
        """The limits of the driven joints."""

    @property
    def tolerance(self) -> float:
        """The distance, in rad, within which a joint is at its set point, or stationary."""

    @property
    def max_servo_error(self) -> float:
        """The largest steady-state error, in rad, that is attributed to gravity or friction."""

    @property
    def position(self) -> Array: ...

    @property
    def velocity(self) -> Array: ...

    @property
    def full_position(self) -> Array:
        """(joints,) the positions of all joints, including the passive joints."""

    @property
    def extrapolated_position(self) -> Array:
        """The position extrapolated to the current time, at the last message's velocity."""

    @property
    def filtered_position(self) -> Array:
        """The position after a low-pass filter."""

    @property
    def turn_offset(self) -> Array:
        """The multiples of 2 pi by which the driver's angles exceed `position`."""

    @property
    def stationary_duration(self) -> Array:
        """The time since each joint last moved by half the `tolerance`."""

    @property
    def unchanged_duration(self) -> float:
        """The time for which every published value has been exactly the same."""

    @property
    def last_moving_speed(self) -> Array:
        """The speed of each joint when its position last changed."""

    @property
    def stamp(self) -> float:
        """The oldest of the joints' latest time stamps, on the robot's clock."""

    @property
    def receive_time(self) -> float:
        """The oldest of the joints' latest arrival times, on the monotonic clock."""

    def get_monotonic_time(self) -> float:
        """Return this computer's monotonic time."""

    def get_control_time(self) -> float:
        """Return a time that advances at the rate of the robot's clock, which may be simulated."""

    def get_robot_time(self) -> float:
        """Return the current time on the robot's clock."""

    def check_validity(self, is_moving: bool) -> Fault | None:
        """Return a fault if the state is unusable. The check is stricter if `is_moving`."""
