"""Classifies the outcome of a run, and describes it for the user."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from bpe_ros.core.arrays import Array
from bpe_ros.storage.outcome import Outcome, Phase, Platform

PLATFORM_PHRASES = {
    Platform.SIMULATION: "in simulation",
    Platform.TUNING_TRIALS: "in trials",
    Platform.SIMULATED_ROBOT: "on the simulated robot",
    Platform.ROBOT: "on the robot",
}
PHASE_NOTES = {
    Phase.MODEL_UNAVAILABLE: "The reward cannot be simulated, so the search is model-free.",
    Phase.MODEL_CONFIRMED: (
        "The robot confirmed the simulated return, and the model predicts no further gain."
    ),
    Phase.MODEL_DROPPED: (
        "The model gave no better controller, so any remaining episodes are used for a "
        "model-free search."
    ),
    Phase.TRACKING_CONVERGED: "The tracking error has stopped decreasing.",
    Phase.TRACKING_LIMITED: "A further correction would violate a limit or cause a collision.",
}


class VerdictKind(StrEnum):
    """The classification of a run. Each value is the label that the user sees."""

    FAILED = "Failed"
    UNFINISHED = "Unfinished"
    SUCCEEDED = "Succeeded"
    NOT_COMPARED = "Not compared"
    NO_GAIN = "No gain"
    HARDLY_CHANGED = "Hardly changed"
    IMPROVED = "Improved"
    STILL_IMPROVING = "Still improving"
    CONVERGED = "Converged"


@dataclass(frozen=True)
class Verdict:
    """A classification of a run.

    Attributes:
        explanation: the text after the label and a colon, ending with a period; or empty.
        note: complete sentences about how the search ended; or empty.
    """

    kind: VerdictKind
    explanation: str = ""
    note: str = ""

    def __str__(self) -> str:
        text = f"{self.kind}: {self.explanation}" if self.explanation else f"{self.kind}."
        return f"{text} {self.note}" if self.note else text


@dataclass(frozen=True)
class VerdictConfig:
    """Thresholds for classifying the gain and the learning curve.

    Attributes:
        min_gain_fraction: the smallest change of the return that is not negligible, as a fraction
            of the initial return. In a learning curve, it is a fraction of the total gain or of
            the final return's magnitude, whichever is smaller.
        min_iteration_count: the minimum length of a learning curve whose trend is classified.
        min_noisy_iteration_count: the minimum length of a noisy curve that counts as converged.
        noise_factor: the ratio of the noise threshold to the standard error of the median return
            of a quarter of the iterations. Only an increase above the threshold is significant.
        min_signal_to_noise_ratio: the ratio of the total gain to the noise threshold below which
            a learning curve is noisy.
    """

    min_gain_fraction: float = 0.01
    min_iteration_count: int = 8
    min_noisy_iteration_count: int = 150
    noise_factor: float = 4.0
    min_signal_to_noise_ratio: float = 10.0


DEFAULT_VERDICT_CONFIG = VerdictConfig()


def format_outcome(outcome: Outcome) -> str:
    """Return a sentence with the returns of the final and the initial controller."""
    platform = PLATFORM_PHRASES[outcome.platform]
    text = f"The controller's return {platform} is {outcome.final_return}"
    if outcome.initial_return.episode_count and outcome.is_replaced:
        text += f"; the initial controller's was {outcome.initial_return}"
    return f"{text}."


def classify_outcome(
    outcome: Outcome, metrics: Mapping[str, Array], config: VerdictConfig = DEFAULT_VERDICT_CONFIG
) -> Verdict:
    """Return the verdict on a run. `metrics` has the columns of its `metrics.csv`."""
    verdict = _classify_success(outcome, metrics["return_mean"], config)
    return Verdict(verdict.kind, verdict.explanation, format_search_note(outcome))


def format_search_note(outcome: Outcome) -> str:
    """Return a sentence about a fallback or an early end of the search, or an empty string."""
    if outcome.backtrack_fraction:
        return (
            "The search ended on a limit, so its controller was moved "
            f"{outcome.backtrack_fraction:.0%} of the distance back to the initial one."
        )
    return PHASE_NOTES.get(outcome.phase, "")


def _classify_success(outcome: Outcome, mean_returns: Array, config: VerdictConfig) -> Verdict:
    fault = outcome.check_measurements()
    if fault is not None:
        return Verdict(VerdictKind.FAILED, f"{fault}.")
    if outcome.has_low_success_rate:
        explanation = f"{outcome.success_rate}. Resume with more episodes."
        return Verdict(VerdictKind.UNFINISHED, explanation)
    if outcome.success_rate is None:
        return _classify_gain(outcome, mean_returns, config)
    if not outcome.is_replaced:
        gain_text = "The initial controller is kept, as no other was significantly better."
    elif _is_gain_negligible(outcome, config):
        gain_text = (
            f"Its return is within {config.min_gain_fraction:.0%} of the initial controller's."
        )
    else:
        gain_text = str(_classify_gain(outcome, mean_returns, config))
    return Verdict(VerdictKind.SUCCEEDED, f"{outcome.success_rate}. {gain_text}")


def _classify_gain(outcome: Outcome, mean_returns: Array, config: VerdictConfig) -> Verdict:
    if not outcome.initial_return.episode_count:
        explanation = "the run has not yet evaluated its initial controller against its latest."
        return Verdict(VerdictKind.NOT_COMPARED, explanation)
    if not outcome.is_replaced:
        explanation = "no controller was significantly better than the initial one, which is kept."
        if outcome.last_fault is not None:
            explanation += f" In the last episode that failed, {outcome.last_fault}."
        return Verdict(VerdictKind.NO_GAIN, explanation)
    if _is_gain_negligible(outcome, config):
        explanation = (
            f"it gained under {config.min_gain_fraction:.0%}. "
            "Unless the initial controller was already good, check the reward."
        )
        return Verdict(VerdictKind.HARDLY_CHANGED, explanation)
    if outcome.backtrack_fraction or outcome.phase in PHASE_NOTES:
        return Verdict(VerdictKind.IMPROVED)  # the note replaces the trend of the learning curve
    return _classify_trend(mean_returns[np.isfinite(mean_returns)], config)


def _is_gain_negligible(outcome: Outcome, config: VerdictConfig) -> bool:
    initial_mean = outcome.initial_return.mean
    change = abs(outcome.final_return.mean - initial_mean)
    return math.isfinite(initial_mean) and change < config.min_gain_fraction * abs(initial_mean)


def _classify_trend(mean_returns: Array, config: VerdictConfig) -> Verdict:
    """Compare the candidates' returns in the last two quarters of the iterations."""
    inconclusive = Verdict(
        VerdictKind.IMPROVED, "the run is too short to show whether more episodes would gain more."
    )
    if len(mean_returns) < config.min_iteration_count:
        return inconclusive
    returns = mean_returns / (np.abs(mean_returns).max() or 1)  # so that nothing overflows
    quarter_length = len(returns) // 4
    second_half = returns[-2 * quarter_length :]
    initial_median = np.median(returns[: max(1, quarter_length // 4)])
    third_quarter_median = np.median(second_half[:quarter_length])
    final_median = np.median(second_half[quarter_length:])
    total_gain = abs(final_median - initial_median)
    median_change = np.median(np.abs(np.diff(second_half)))
    noise_threshold = config.noise_factor * median_change / np.sqrt(quarter_length)
    negligible_gain = config.min_gain_fraction * min(total_gain, abs(final_median))
    if final_median - third_quarter_median > max(negligible_gain, noise_threshold):
        explanation = "resume with more episodes for a better controller."
        return Verdict(VerdictKind.STILL_IMPROVING, explanation)
    is_noisy = noise_threshold > total_gain / config.min_signal_to_noise_ratio
    if is_noisy and len(returns) < config.min_noisy_iteration_count:
        return inconclusive
    return Verdict(VerdictKind.CONVERGED, "it improved, and then reached a plateau.")
