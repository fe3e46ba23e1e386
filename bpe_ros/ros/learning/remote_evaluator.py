"""The learner's evaluator, which delegates each batch to the runner node."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rcl_interfaces.srv import GetParameters
from std_msgs.msg import Float64MultiArray, String

from bpe_ros.core.arrays import Array
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization
from bpe_ros.ros.common.node import SettingsNode
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH, LATCHED_QOS
from bpe_ros.ros.learning.topic_names import (
    BATCH_TOPIC,
    EPISODE_START_TOPIC,
    RETURNS_SERVICE,
    RUNNER_STATUS_TOPIC,
)
from bpe_ros.ros.serialization.batch import Batch, encode_batch
from bpe_ros.ros.serialization.result import decode_result
from bpe_ros.simulation.evaluator import EvaluationResult, Evaluator, EvaluatorCallbacks


@dataclass(frozen=True)
class RemoteEvaluatorConfig:
    """The timing of requests to the runner.

    Attributes:
        response_timeout_s: the timeout after which a request is repeated. A request or a response
            can be lost, and the runner answers a repeated request from its cache.
        missing_batch_delay_s: the delay before repeating a request that arrived before its batch.
        poll_period_s: the polling interval while waiting for the service or for a response.
        status_warning_delay_s: the age of the runner's last status at which a warning is shown.
    """

    response_timeout_s: float = 1.0
    missing_batch_delay_s: float = 0.001
    poll_period_s: float = 0.02
    status_warning_delay_s: float = 3.0


DEFAULT_REMOTE_CONFIG = RemoteEvaluatorConfig()


class RemoteEvaluator(Evaluator):
    """Publishes a batch, and calls the runner's service until the response has the result.

    Args:
        node: the node that owns the endpoints. `evaluate_candidates` spins it.
        is_paused: a function that returns True while no batch may be published.
        callbacks: the handlers for the runner's status, and for each episode's start on a robot.
    """

    def __init__(
        self,
        node: SettingsNode,
        is_paused: Callable[[], bool],
        callbacks: EvaluatorCallbacks,
        config: RemoteEvaluatorConfig = DEFAULT_REMOTE_CONFIG,
    ) -> None:
        self._node = node
        self._is_paused = is_paused
        self._callbacks = callbacks
        self._config = config
        self._task_hash = node.settings.compute_task_hash()
        self._last_status_time = time.monotonic()
        self._pending_batch_id: str | None = None
        self._last_content_id: str | None = None  # the last batch's id, computed with attempt=0
        self._attempt = 0
        # The batch topic is latched, so that a runner that starts later receives the batch.
        self._batch_publisher = node.create_publisher(
            Float64MultiArray, node.get_paired_name(BATCH_TOPIC), LATCHED_QOS
        )
        self._client: Any = node.create_client(GetParameters, node.get_paired_name(RETURNS_SERVICE))
        node.create_subscription(
            String, node.get_paired_name(RUNNER_STATUS_TOPIC), self._handle_status, 1
        )
        node.create_subscription(
            String,
            node.get_paired_name(EPISODE_START_TOPIC),
            self._handle_episode_start,
            DEFAULT_QUEUE_DEPTH,
        )

    def evaluate_candidates(
        self, policy: Parameterization, candidates: Array, conditions: EpisodeConditions
    ) -> EvaluationResult:
        """Run new episodes, even if the previous call had the same arguments."""
        while self._is_paused():
            self._node.spin_once()
        batch = self._create_batch(policy, candidates, conditions)
        self._batch_publisher.publish(encode_batch(batch))
        self._last_status_time = time.monotonic()
        self._pending_batch_id = batch.batch_id
        while (result := self._request_result(batch)) is None:
            self._spin_once(self._config.missing_batch_delay_s)
        self._pending_batch_id = None
        return result

    def _create_batch(
        self, policy: Parameterization, candidates: Array, conditions: EpisodeConditions
    ) -> Batch:
        batch = Batch(
            task_hash=self._task_hash, policy=policy, candidates=candidates, conditions=conditions
        )
        if batch.batch_id == self._last_content_id:
            self._attempt += 1
            return replace(batch, attempt=self._attempt)
        self._last_content_id = batch.batch_id
        self._attempt = 0
        return batch

    def _request_result(self, batch: Batch) -> EvaluationResult | None:
        """Return None after a timeout, or if the runner has not received `batch`."""
        while not self._client.service_is_ready():
            self._spin_once(self._config.poll_period_s)
        future = self._client.call_async(GetParameters.Request(names=[batch.batch_id]))
        deadline = time.monotonic() + self._config.response_timeout_s
        while not future.done() and time.monotonic() < deadline:
            self._spin_once(self._config.poll_period_s)
        if not future.done():
            self._client.remove_pending_request(future)
            return None
        return decode_result(future.result().values, batch.returns_shape)

    def _spin_once(self, timeout_s: float) -> None:
        self._node.spin_once(timeout_s)
        status_age_s = time.monotonic() - self._last_status_time
        if status_age_s > self._node.settings.patience:
            raise BpeError(
                f"no status from a runner at {self._client.service_name} for {status_age_s:.0f} s"
            )
        if status_age_s > self._config.status_warning_delay_s:
            self._callbacks.on_status("waiting for the runner")

    def _handle_episode_start(self, message: String) -> None:
        if message.data == self._pending_batch_id:
            self._callbacks.on_episode_start()

    def _handle_status(self, message: String) -> None:
        self._last_status_time = time.monotonic()
        self._callbacks.on_status(message.data)
