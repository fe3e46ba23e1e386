"""Builds the executor and the evaluator of a robot from the settings."""

from collections.abc import Callable
from functools import partial

from bpe_ros.hardware.connection import RobotConnection
from bpe_ros.hardware.executor import EpisodeExecutor
from bpe_ros.hardware.feedback_executor import FeedbackExecutor
from bpe_ros.hardware.monitor_client import MonitorClient, StatusCallback
from bpe_ros.hardware.releases import Gripper
from bpe_ros.hardware.robot_evaluator import RewardBuffer, RobotEvaluator
from bpe_ros.hardware.trajectory_executor import TrajectoryExecutor
from bpe_ros.settings import Settings
from bpe_ros.signals.tracker import SignalTracker
from bpe_ros.simulation.evaluator import EvaluatorCallbacks
from bpe_ros.tasks.robot import RobotTask


def create_executor(
    connection: RobotConnection,
    task: RobotTask,
    settings: Settings,
    gripper: Gripper,
    report_status: StatusCallback,
) -> EpisodeExecutor:
    """Return the executor for the task's command interface, with a new client and tracker."""
    client = MonitorClient(connection, task.robot, settings.patience, report_status)
    tracker = SignalTracker(
        task.signal_sources, client.wiring.signal_topics, is_required=not settings.reward_topic
    )
    if task.robot.command_interface.is_streamed:
        return FeedbackExecutor(client, task, tracker, gripper, settings.homing_speed)
    return TrajectoryExecutor(client, task, tracker, gripper, settings.homing_speed)


def create_robot_evaluator(
    connection: RobotConnection,
    task: RobotTask,
    settings: Settings,
    gripper: Gripper,
    callbacks: EvaluatorCallbacks,
    log_warning: Callable[[str], object],
    reward_buffer: RewardBuffer | None = None,
) -> RobotEvaluator:
    """Pass a `reward_buffer` if and only if the setting `reward_topic` is set."""
    executor_factory = partial(create_executor, connection, task, settings, gripper)
    return RobotEvaluator(executor_factory, callbacks, log_warning, reward_buffer)
