"""Delivers a trajectory that is too long for one datagram to the robot's controller.

joint_trajectory_controller subscribes best-effort, so it loses a whole message if one fragment
overflows its socket buffer. A long trajectory is therefore published repeatedly before it starts.
It cannot be sent in parts, as a controller that scales its speed would skip ahead at each part.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from bpe_ros.commands.publishing import CommandPublisher
from bpe_ros.core.arrays import Array
from bpe_ros.robot.joint_trajectory import JointTrajectory


@dataclass(frozen=True)
class DeliveryConfig:
    """The schedule of the copies. A value is one joint's state at one point, of about 20 bytes.

    Attributes:
        min_copy_count, max_copy_count: the range of the number of copies.
        values_per_copy: the number of values for which one more copy is published.
        values_per_second: the maximum rate at which values are published.
        min_copy_interval_s: the minimum time between two copies.
        min_margin_s: the minimum time from the last copy to the start of the motion.
        margin_interval_count: the number of copy intervals that are added to `min_margin_s`.
    """

    min_copy_count: int = 8
    max_copy_count: int = 40
    values_per_copy: int = 4000
    values_per_second: float = 1e6
    min_copy_interval_s: float = 0.03
    min_margin_s: float = 0.2
    margin_interval_count: int = 3


DEFAULT_DELIVERY_CONFIG = DeliveryConfig()


class TrajectoryDelivery:
    """Builds one message slice by slice, and then publishes copies of it.

    The message holds its first point for `hold_time`, and the copies arrive during that hold. The
    controller then continues from the message's own points. If its first point were still in the
    future, each copy would restart from the measured position, and a soft servo would keep sagging.

    Args:
        point_count, joint_count: the size of the whole trajectory.
        period: the control period in s, of which `hold_time` is a multiple.

    Attributes:
        hold_time: the seconds from the message's stamp to the start of the trajectory.
    """

    def __init__(
        self,
        publisher: CommandPublisher,
        point_count: int,
        joint_count: int,
        period: float,
        config: DeliveryConfig = DEFAULT_DELIVERY_CONFIG,
    ) -> None:
        value_count = point_count * joint_count
        copy_count = config.min_copy_count + value_count // config.values_per_copy
        self._interval = max(config.min_copy_interval_s, value_count / config.values_per_second)
        self._duration = min(copy_count, config.max_copy_count) * self._interval
        margin = config.min_margin_s + config.margin_interval_count * self._interval
        self.hold_time = period * math.ceil((self._duration + margin) / period)
        self._publisher = publisher
        self._message = publisher.create_trajectory_buffer()
        self._hold: JointTrajectory | None = None
        self._next_copy_time = math.inf
        self._end_time = math.inf

    def append_points(self, points: JointTrajectory) -> None:
        """Add the next points of the trajectory, which must have been checked."""
        if self._hold is None:
            self._hold = _create_hold(points.position[0])
            self._message.append_points(self._hold)
        self._message.append_points(replace(points, time=points.time + self.hold_time))

    def start_publishing(self, stamp: float) -> None:
        """Have the controller move to the first point by the robot's time `stamp`."""
        assert self._hold is not None
        self._publisher.publish_trajectory(self._hold, stamp)
        self._message.seal_message(stamp)
        self._next_copy_time = stamp
        self._end_time = stamp + self._duration

    def publish_due_copy(self, robot_time: float) -> None:
        """Publish a copy if one is due. None is published so late that it could miss the start."""
        if self._next_copy_time <= robot_time < self._end_time:
            self._message.publish_message()
            self._next_copy_time = robot_time + self._interval


def _create_hold(position: Array) -> JointTrajectory:
    positions = position[np.newaxis].copy()
    return JointTrajectory(time=np.zeros(1), position=positions, velocity=np.zeros_like(positions))
