"""The learner node: runs a training session, and publishes its metrics and its controller."""

import math
import time

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.duration import Duration
from std_msgs.msg import Float64, Float64MultiArray
from std_srvs.srv import Trigger

from bpe_ros.app.progress import LearningProgress, open_progress
from bpe_ros.app.verdict import format_search_note
from bpe_ros.core.errors import BpeError
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH, LATCHED_QOS
from bpe_ros.ros.common.services import (
    create_broadcast_service,
    create_exclusive_service,
    create_trigger_service,
)
from bpe_ros.ros.learning.remote_evaluator import RemoteEvaluator
from bpe_ros.ros.learning.topic_names import CONTROLLER_TOPIC, METRICS_NAMESPACE
from bpe_ros.ros.serialization.solution import encode_solution
from bpe_ros.ros.tuning.parameter_client import discover_parameters
from bpe_ros.simulation.evaluator import EvaluatorCallbacks
from bpe_ros.storage.metrics import METRIC_NAMES, MetricsRow
from bpe_ros.tasks.robot import RobotTask
from bpe_ros.training.session import Session, open_session

CONTROLLER_PERIOD_S = 1.0  # the minimum interval for publishing the controller, in simulation
ACKNOWLEDGMENT_TIMEOUT_S = 1  # the timeout for subscribers to receive the final controller


class Learner:
    """The topics and services of a session. Services are handled while a batch is awaited."""

    def __init__(self, node: SettingsNode, session: Session, progress: LearningProgress) -> None:
        self._node = node
        self._session = session
        self._progress = progress
        self._is_paused = False
        self._has_controller_failed = False
        self._next_controller_time = 0.0
        self._metric_publishers = {
            name: node.create_publisher(Float64, f"{METRICS_NAMESPACE}/{name}", DEFAULT_QUEUE_DEPTH)
            for name in METRIC_NAMES
        }
        self._controller_publisher = node.create_publisher(
            Float64MultiArray, CONTROLLER_TOPIC, LATCHED_QOS
        )
        create_broadcast_service(node, "pause", self._handle_pause)
        create_exclusive_service(node, "resume", self._handle_resume)
        create_trigger_service(node, "save", self._handle_save)

    def run_session(self) -> None:
        """Train until the episode budget is exhausted, and publish the final controller."""
        try:
            self._session.learn(self._create_evaluator, self._report_iteration)
        except BpeError as error:
            self._node.publish_diagnostics(str(error), DiagnosticStatus.ERROR)
            raise
        fault = self._session.outcome.check_controller()
        self._has_controller_failed = fault is not None
        self._publish_controller()
        self._node.publish_diagnostics("finished", fault=fault, values=self._get_progress_values())
        self._controller_publisher.wait_for_all_acked(Duration(seconds=ACKNOWLEDGMENT_TIMEOUT_S))

    def report_status(self, status: str) -> None:
        """Display `status`, unless it is already shown or the run is paused."""
        if self._is_paused:
            status = "paused"
        if status != self._progress.status:
            self._progress.show_status(status)
            self._node.publish_diagnostics(status, values=self._get_progress_values())

    def _create_evaluator(self, callbacks: EvaluatorCallbacks) -> RemoteEvaluator:
        return RemoteEvaluator(self._node, lambda: self._is_paused, callbacks)

    def _get_progress_values(self) -> dict[str, int]:
        return {"episodes": self._session.trainer.episode_count}

    def _report_iteration(self, row: MetricsRow) -> None:
        self._progress.show_iteration(row)
        if not math.isnan(row["controller_return"]):
            self._has_controller_failed = row["controller_return"] == -math.inf
        for name, value in row.items():
            if math.isfinite(value):
                self._metric_publishers[name].publish(Float64(data=value))
        if self._node.settings.is_on_robot or time.monotonic() >= self._next_controller_time:
            self._publish_controller()
            self._node.publish_diagnostics("learning", values=row)
            self._next_controller_time = time.monotonic() + CONTROLLER_PERIOD_S

    def _publish_controller(self) -> None:
        if self._has_controller_failed:  # a node that follows the topic would deploy it
            return
        controller = self._session.controller
        self._controller_publisher.publish(encode_solution(controller.solution, controller.joints))

    def _handle_pause(self) -> Trigger.Response:
        self._is_paused = True
        self.report_status("paused")
        return Trigger.Response(success=True, message="pausing after the current episodes")

    def _handle_resume(self) -> Trigger.Response:
        self._is_paused = False
        return Trigger.Response(success=True, message="learning")

    def _handle_save(self) -> Trigger.Response:
        self._session.save_checkpoint()
        return Trigger.Response(success=True, message=f"saved in {self._session.run.path}")


def run_node(node: SettingsNode) -> None:
    """Run the learner until the session's episode budget is exhausted."""

    def report_status(status: str) -> None:
        learner.report_status(status)  # called only after `learner` is assigned below

    with (
        open_session(node.settings, discover_parameters, on_status=report_status) as session,
        open_progress(session, _format_notice(session)) as progress,
    ):
        learner = Learner(node, session, progress)
        learner.run_session()


def _format_notice(session: Session) -> str:
    """Return the estimated duration and search method of a run on a robot, or "" in simulation."""
    problem = session.problem
    if not (session.settings.is_on_robot and isinstance(problem.task, RobotTask)):
        return ""
    from bpe_ros.hardware.duration_estimate import format_duration_notice

    trainer = session.trainer
    remaining_budget = trainer.budget - trainer.episode_count
    notice = format_duration_notice(
        problem.task, problem.dynamics_model, trainer.solution, session.settings, remaining_budget
    )
    search_note = format_search_note(session.outcome)
    return f"{notice} {search_note}" if search_note else notice
