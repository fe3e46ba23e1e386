"""Scores from a person, for the setting `ask`."""

import sys
from collections.abc import Sequence

from bpe_ros.core.errors import BpeError
from bpe_ros.ros.tuning.score_sources.base import ScoreSource, ScoreSourceContext, TrialScore
from bpe_ros.ros.tuning.score_sources.topic import ScoreSubscription
from bpe_ros.tuning.score_input import ScoreInput, parse_typed_score

SCORE_TOPIC = "score"
FAILURE_ANSWER = "fail"


class UserScoreSource(ScoreSource):
    """Prompts for a score. Only an answer that is typed or published after the prompt counts.

    The topic is needed under `ros2 launch`, which gives its nodes no standard input.
    """

    def __init__(self, context: ScoreSourceContext) -> None:
        super().__init__(context)
        self._subscription = ScoreSubscription(context, SCORE_TOPIC)
        self._input = ScoreInput(sys.stdin.fileno())

    def measure_score(self, parameter_lines: Sequence[str]) -> TrialScore:
        self._context.report_status("waiting for your score")
        self._subscription.discard_scores()
        if self._input.discard_pending_input():
            print("Ignored the input that was typed before this prompt.", flush=True)
        prompt = (
            f"Score it, higher for better, or type `{FAILURE_ANSWER}`; "
            f"or publish on {self._subscription.topic}:"
        )
        print("", *parameter_lines, prompt, sep="\n", flush=True)
        while True:
            self._context.wait_until(self._has_answer)
            if self._subscription.score is not None:
                return self._subscription.score
            answer = self._input.pop_line()
            if answer.lower() == FAILURE_ANSWER:
                return TrialScore.from_failure("the user marked it as failed")
            try:
                return TrialScore(value=parse_typed_score(answer))
            except BpeError as error:
                print(f"{error}. {prompt}", flush=True)

    def _has_answer(self) -> bool:
        return self._subscription.score is not None or self._input.has_line()
