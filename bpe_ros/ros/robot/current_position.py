"""Reads a robot's joint positions, without commanding it."""

import time

from bpe_ros.core.arrays import Array
from bpe_ros.core.errors import BpeError
from bpe_ros.ros.common.node import open_node
from bpe_ros.ros.robot.topics import RobotTopics
from bpe_ros.settings import Settings
from bpe_ros.tasks.robot import RobotTask

POLL_PERIOD_S = 0.02


def read_current_position(task: RobotTask, settings: Settings) -> Array:
    """Initialize rclpy, and return the (joints,) position once the robot is at rest.

    Raises:
        BpeError: if the robot has no valid state at rest within the timeout `patience`.
    """
    deadline = time.monotonic() + settings.patience
    with open_node("position_reader", settings) as main_node:
        topics = RobotTopics(main_node, task, settings)
        state = topics.state
        while fault := state.check_validity(is_moving=False) or state.check_rest():
            if time.monotonic() > deadline:
                raise BpeError(
                    f"the robot's position was unknown for {settings.patience:g} s: {fault}"
                )
            topics.node.spin_once(POLL_PERIOD_S)
        return state.filtered_position
