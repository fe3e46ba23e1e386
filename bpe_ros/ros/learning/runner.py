"""The runner node: evaluates the learner's candidates, in simulation or on a robot."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.msg import ParameterValue
from rcl_interfaces.srv import GetParameters
from std_msgs.msg import Float64MultiArray, String

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.periodic import run_in_background
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH, LATCHED_QOS
from bpe_ros.ros.learning.playback import PlaybackPublisher
from bpe_ros.ros.learning.topic_names import (
    BATCH_TOPIC,
    EPISODE_START_TOPIC,
    RETURNS_SERVICE,
    RUNNER_STATUS_TOPIC,
)
from bpe_ros.ros.serialization.batch import Batch, decode_batch
from bpe_ros.ros.serialization.result import encode_error, encode_missing_batch, encode_result
from bpe_ros.simulation.evaluator import Evaluator, EvaluatorCallbacks
from bpe_ros.simulation.factory import ROBOT_BACKEND, select_backend
from bpe_ros.training.evaluator_factory import create_evaluator, create_simulator
from bpe_ros.training.problem import Problem, create_problem
from bpe_ros.tuning.task import TuningTask

STATUS_PERIOD_S = 0.5
MAX_PENDING_BATCH_COUNT = 4  # so that a stray message cannot displace the learner's batch


@dataclass(frozen=True)
class _CachedResponse:
    batch_id: str
    values: list[ParameterValue]
    is_error: bool = False


class Runner:
    """Evaluates a batch only when its returns are requested.

    The robot therefore does not execute the latched batch of a learner that has exited.

    Attributes:
        evaluator: the evaluator that runs the batches. The caller must close it.
    """

    def __init__(self, node: SettingsNode, problem: Problem) -> None:
        self._node = node
        self._problem = problem
        self._task_hash = node.settings.compute_task_hash()
        example_conditions = problem.task.sample_conditions(np.random.default_rng(0), 1)
        self._joint_count = example_conditions.position.shape[1]
        self._latest_policy: Parameterization = problem.policy
        self._running_batch_id = ""
        self._pending_batches: dict[str, Batch] = {}  # by batch id, oldest first
        self._cached_response: _CachedResponse | None = None
        callbacks = EvaluatorCallbacks(on_episode_start=self._publish_episode_start)
        self.evaluator = _create_evaluator(node, problem, callbacks)

        self._status_publisher = node.create_publisher(
            String, node.get_paired_name(RUNNER_STATUS_TOPIC), 1
        )
        self._episode_start_publisher = node.create_publisher(
            String, node.get_paired_name(EPISODE_START_TOPIC), DEFAULT_QUEUE_DEPTH
        )
        node.create_subscription(
            Float64MultiArray, node.get_paired_name(BATCH_TOPIC), self._handle_batch, LATCHED_QOS
        )
        node.create_service(
            GetParameters, node.get_paired_name(RETURNS_SERVICE), self._handle_request
        )

    def get_latest_policy(self) -> Parameterization:
        """Return the policy of the latest batch, with this node's inputs and code."""
        return self._latest_policy

    def publish_status(self) -> float:
        """Publish the status as a heartbeat to the learner. Return the seconds to the next call."""
        status = self.evaluator.status
        self._status_publisher.publish(String(data=status))
        self._node.publish_diagnostics(status)
        return STATUS_PERIOD_S

    def _publish_episode_start(self) -> None:
        self._episode_start_publisher.publish(String(data=self._running_batch_id))

    def _handle_batch(self, message: Float64MultiArray) -> None:
        try:
            batch = decode_batch(message)
        except BpeError as error:
            self._node.get_logger().warning(f"dropped a batch: {error}", throttle_duration_sec=1)
            return
        self._pending_batches[batch.batch_id] = batch
        if len(self._pending_batches) > MAX_PENDING_BATCH_COUNT:
            oldest_batch_id = next(iter(self._pending_batches))
            del self._pending_batches[oldest_batch_id]

    def _handle_request(
        self, request: GetParameters.Request, response: GetParameters.Response
    ) -> GetParameters.Response:
        if request.names:
            response.values = self._get_response_values(request.names[0])
        return response

    def _get_response_values(self, batch_id: str) -> list[ParameterValue]:
        if not batch_id.startswith(f"{self._task_hash}/"):
            return encode_error(
                "the runner has another task or backend: give both nodes the same settings"
            )
        cached = self._cached_response
        if cached is not None and cached.batch_id != batch_id:
            cached = None
        # After an error, a resumed learner may publish the same batch again.
        needs_evaluation = cached is None or cached.is_error
        if needs_evaluation and batch_id in self._pending_batches:
            cached = self._evaluate_batch(self._pending_batches.pop(batch_id))
            self._cached_response = cached
        if cached is None:
            return encode_missing_batch()
        return cached.values

    def _evaluate_batch(self, batch: Batch) -> _CachedResponse:
        try:
            self._validate_batch(batch)
            # A message never supplies a policy's inputs or code.
            self._latest_policy = self._problem.with_policy(batch.policy).policy
            self._running_batch_id = batch.batch_id
            result = self.evaluator.evaluate_candidates(
                self._latest_policy, batch.candidates, batch.conditions
            )
        except BpeError as error:
            self._node.publish_diagnostics(str(error), DiagnosticStatus.ERROR)
            return _CachedResponse(batch.batch_id, encode_error(str(error)), is_error=True)
        return _CachedResponse(batch.batch_id, encode_result(result))

    def _validate_batch(self, batch: Batch) -> None:
        if not self._problem.task.is_policy_compatible(batch.policy, self._problem.policy):
            raise BpeError("the batch's policy does not match the runner's task")
        parameter_count = batch.candidates.shape[-1]
        if parameter_count != batch.policy.parameter_count:
            raise BpeError(
                f"the batch's candidates have {parameter_count} parameters, "
                f"and its policy has {batch.policy.parameter_count}"
            )
        joint_count = batch.conditions.position.shape[1]
        if joint_count != self._joint_count:
            raise BpeError(
                f"the batch's initial states have {joint_count} joints, "
                f"and the runner's task has {self._joint_count}"
            )


def run_node(node: SettingsNode) -> None:
    """Run the runner. A thread publishes the status, because a batch blocks the node."""
    problem = create_problem(node.settings)
    runner = Runner(node, problem)
    with runner.evaluator, ExitStack() as resources:
        if problem.task.robot is not None and not node.settings.is_on_robot:
            simulator = resources.enter_context(create_simulator(problem))
            playback = PlaybackPublisher(node, simulator, runner.get_latest_policy)
            resources.enter_context(run_in_background(playback.publish_frame))
        resources.enter_context(run_in_background(runner.publish_status))
        node.spin()


def _create_evaluator(
    node: SettingsNode, problem: Problem, callbacks: EvaluatorCallbacks
) -> Evaluator:
    """Return the evaluator for the selected backend, and import only the modules that it needs."""
    task = problem.task
    if select_backend(task, node.settings) != ROBOT_BACKEND:
        return create_evaluator(problem, node.settings)
    if isinstance(task, TuningTask):
        from bpe_ros.ros.tuning.trial_evaluator import TrialEvaluator

        return TrialEvaluator(node, task, callbacks)
    from bpe_ros.hardware.preflight import require_robot_task
    from bpe_ros.ros.robot.clients import create_ros_evaluator

    return create_ros_evaluator(node, require_robot_task(task, node.settings), callbacks)
