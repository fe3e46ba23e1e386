"""Scores from the setting `trial_service`."""

from collections.abc import Sequence
from typing import Any

from std_srvs.srv import Trigger

from bpe_ros.core.errors import BpeError
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.ros.tuning.score_sources.base import (
    MatchingTimer,
    ScoreSource,
    ScoreSourceContext,
    TrialScore,
)


class ServiceScoreSource(ScoreSource):
    """Calls a `Trigger` service that runs the trial, and responds with the score as its message."""

    def __init__(self, context: ScoreSourceContext) -> None:
        super().__init__(context)
        service_name = context.main_node.settings.trial_service
        assert service_name is not None
        self._client: Any = context.node.create_client(Trigger, service_name)
        self._matching_timer = MatchingTimer()

    def check_readiness(self) -> Fault | None:
        if self._matching_timer.is_matched(self._client.service_is_ready()):
            return None
        message = f"there is no Trigger service {self._client.service_name}"
        return Fault(FaultCode.PEER_MISSING, message)

    def measure_score(self, parameter_lines: Sequence[str]) -> TrialScore:
        service_name = self._client.service_name
        future = self._client.call_async(Trigger.Request())
        self._context.wait_until(lambda: future.done() or not self._client.service_is_ready())
        if not future.done():
            raise BpeError(f"{service_name} became unavailable during a trial")
        response = future.result()
        if not response.success:
            reason = response.message or "it gave no reason"
            return TrialScore.from_failure(f"{service_name} failed: {reason}")
        return TrialScore.from_text(response.message, f"the message of {service_name}")
