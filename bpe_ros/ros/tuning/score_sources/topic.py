"""Scores from the setting `reward_topic`."""

from collections.abc import Sequence

from std_msgs.msg import Float64

from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.ros.common.qos import DEFAULT_QUEUE_DEPTH, create_best_effort_qos
from bpe_ros.ros.tuning.score_sources.base import (
    MatchingTimer,
    ScoreSource,
    ScoreSourceContext,
    TrialScore,
)


class ScoreSubscription:
    """Keeps the first score on a topic since the last call of `discard_scores`.

    Attributes:
        topic: the absolute name of the topic.
        score: the first score, or None if no score has been received.
    """

    def __init__(self, context: ScoreSourceContext, topic: str) -> None:
        self.topic = context.main_node.resolve_topic_name(topic)
        self.score: TrialScore | None = None
        self._node = context.node
        qos = create_best_effort_qos(DEFAULT_QUEUE_DEPTH)
        self._node.create_subscription(Float64, self.topic, self._handle_score, qos)

    def discard_scores(self) -> None:
        """Drop `score`, and the messages that are still in the middleware's queue."""
        self._node.drain_queues()
        self.score = None

    def _handle_score(self, message: Float64) -> None:
        if self.score is None:
            self.score = TrialScore.from_number(message.data, self.topic)


class TopicScoreSource(ScoreSource):
    """The score is the first message after the keeper has been asked to set the values."""

    def __init__(self, context: ScoreSourceContext) -> None:
        super().__init__(context)
        topic = context.main_node.settings.reward_topic
        assert topic is not None
        self._subscription = ScoreSubscription(context, topic)
        self._matching_timer = MatchingTimer()

    def check_readiness(self) -> Fault | None:
        topic = self._subscription.topic
        if self._matching_timer.is_matched(self._context.node.count_publishers(topic) > 0):
            return None
        return Fault(FaultCode.REWARD_MISSING, f"no node publishes on {topic}")

    def discard_pending_scores(self) -> None:
        self._subscription.discard_scores()

    def measure_score(self, parameter_lines: Sequence[str]) -> TrialScore:
        subscription = self._subscription
        self._context.report_status(f"waiting for a score on {subscription.topic}")
        self._context.wait_until(lambda: subscription.score is not None)
        assert subscription.score is not None
        return subscription.score
