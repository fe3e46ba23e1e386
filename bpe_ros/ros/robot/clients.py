"""Creates the executor or the evaluator of a robot, with all of its ROS endpoints."""

from functools import partial
from typing import Any

from std_msgs.msg import Float64

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.hardware.executor import EpisodeExecutor
from bpe_ros.hardware.factory import create_executor, create_robot_evaluator
from bpe_ros.hardware.monitor_client import StatusCallback
from bpe_ros.hardware.robot_evaluator import RewardBuffer, RobotEvaluator
from bpe_ros.ros.common.messages import import_message_class
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.polling_node import PollingNode
from bpe_ros.ros.common.qos import STREAM_QUEUE_DEPTH, create_best_effort_qos
from bpe_ros.ros.robot.connection import RosConnection
from bpe_ros.ros.robot.gripper import RosGripper
from bpe_ros.settings import Settings
from bpe_ros.signals.tracker import SignalTracker
from bpe_ros.simulation.evaluator import EvaluatorCallbacks
from bpe_ros.tasks.robot import RobotTask


def create_ros_executor(
    connection: RosConnection, task: RobotTask, settings: Settings, report_status: StatusCallback
) -> EpisodeExecutor:
    """Return an executor that receives the task's signals, and publishes object releases."""
    gripper = RosGripper(connection.node, connection.wiring.release_topics)
    executor = create_executor(connection, task, settings, gripper, report_status)
    _subscribe_to_signals(connection, executor.signal_tracker)
    return executor


def create_ros_evaluator(
    main_node: SettingsNode, task: RobotTask, callbacks: EvaluatorCallbacks
) -> RobotEvaluator:
    """Return an evaluator with a new connection, subscribed to `reward_topic` if it is set."""
    settings = main_node.settings
    connection = RosConnection(main_node, task, settings)
    gripper = RosGripper(connection.node, connection.wiring.release_topics)
    reward_buffer = None
    if settings.reward_topic:
        reward_topic = main_node.resolve_topic_name(settings.reward_topic)
        reward_buffer = _subscribe_to_rewards(connection.node, reward_topic)
    log_warning = main_node.get_logger().warning
    evaluator = create_robot_evaluator(
        connection, task, settings, gripper, callbacks, log_warning, reward_buffer
    )
    _subscribe_to_signals(connection, evaluator.executor.signal_tracker)
    return evaluator


def check_reward_publisher(node: PollingNode, topic: str) -> Fault | None:
    """Return a fault if the absolute reward `topic` has no publisher."""
    if node.count_publishers(topic) > 0:
        return None
    return Fault(FaultCode.REWARD_MISSING, f"no node publishes rewards on {topic}")


def _subscribe_to_signals(connection: RosConnection, tracker: SignalTracker) -> None:
    def handle_message(source_name: str, message: Any) -> None:
        tracker.handle_message(source_name, message, connection.state.get_robot_time())

    for source_name, buffer in tracker.buffers.items():
        connection.node.create_subscription(
            import_message_class(buffer.source.message_type),
            buffer.topic,
            partial(handle_message, source_name),
            create_best_effort_qos(STREAM_QUEUE_DEPTH),
        )


def _subscribe_to_rewards(node: PollingNode, topic: str) -> RewardBuffer:
    buffer = RewardBuffer(topic, partial(check_reward_publisher, node, topic))
    node.create_subscription(
        Float64,
        topic,
        lambda message: buffer.add_reward(message.data),
        create_best_effort_qos(STREAM_QUEUE_DEPTH),
    )
    return buffer
