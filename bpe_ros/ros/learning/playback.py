"""Publishes a simulation of the newest controller in real time, for RViz. It commands no robot."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization, Solution
from bpe_ros.core.trajectory import Trajectory
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH, LATCHED_QOS
from bpe_ros.ros.learning.topic_names import (
    CONTROLLER_TOPIC,
    PLAYBACK_STATE_TOPIC,
    ROBOT_DESCRIPTION_TOPIC,
)
from bpe_ros.ros.serialization.solution import decode_solution
from bpe_ros.simulation.simulator import Simulator


@dataclass(frozen=True)
class PlaybackConfig:
    """The timing of the playback.

    Attributes:
        min_frame_period_s: the minimum interval between two published joint states.
        idle_period_s: the interval between two checks for a controller and a subscriber.
        end_pause_s: the duration for which an episode's last state is shown.
    """

    min_frame_period_s: float = 1 / 30
    idle_period_s: float = 1 / 3
    end_pause_s: float = 1.0


DEFAULT_PLAYBACK_CONFIG = PlaybackConfig()


class PlaybackPublisher:
    """Simulates one episode of the newest controller, publishes it frame by frame, and repeats.

    Args:
        node: the node that owns the topics. The caller must spin it.
        simulator: a simulator for `publish_frame` alone, which may run in another thread.
        get_policy: a function that returns the expected policy of the learner's controllers.
    """

    def __init__(
        self,
        node: SettingsNode,
        simulator: Simulator,
        get_policy: Callable[[], Parameterization],
        config: PlaybackConfig = DEFAULT_PLAYBACK_CONFIG,
    ) -> None:
        self._node = node
        self._simulator = simulator
        self._get_policy = get_policy
        self._config = config
        self._robot = simulator.task.robot
        self._step_count = simulator.task.step_count
        self._solution: Solution | None = None
        self._episode: Trajectory | None = None
        self._episode_start_time = 0.0
        self._state_publisher = node.create_publisher(
            JointState, PLAYBACK_STATE_TOPIC, DEFAULT_QUEUE_DEPTH
        )
        description_publisher = node.create_publisher(String, ROBOT_DESCRIPTION_TOPIC, LATCHED_QOS)
        description_publisher.publish(String(data=self._robot.model.urdf))
        node.create_subscription(
            Float64MultiArray, CONTROLLER_TOPIC, self._handle_controller, LATCHED_QOS
        )

    def publish_frame(self) -> float:
        """Publish a joint state if there is a subscriber. Return the seconds to the next call."""
        if self._solution is None or self._state_publisher.get_subscription_count() == 0:
            return self._config.idle_period_s
        period = self._robot.control_period
        end_time = self._episode_start_time + self._step_count * period + self._config.end_pause_s
        if self._episode is None or time.monotonic() > end_time:
            self._episode = self._simulator.run_nominal_episode(self._solution)
            self._episode_start_time = time.monotonic()
        elapsed_s = time.monotonic() - self._episode_start_time
        step_index = min(int(elapsed_s / period), self._step_count)
        message = JointState(
            name=list(self._robot.joint_names),
            position=self._episode.position[step_index].tolist(),
            velocity=self._episode.velocity[step_index].tolist(),
        )
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._state_publisher.publish(message)
        return max(self._config.min_frame_period_s, period)

    def _handle_controller(self, message: Float64MultiArray) -> None:
        try:
            self._solution = decode_solution(message, [self._get_policy()], self._robot.joint_names)
        except BpeError as error:
            self._node.get_logger().warning(str(error), once=True)
