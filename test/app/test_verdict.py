"""The classification of a run's outcome."""

from dataclasses import replace

import numpy as np
import pytest

from bpe_ros.app.verdict import PHASE_NOTES, VerdictKind, classify_outcome, format_outcome
from bpe_ros.core.faults import Fault, FaultCode
from bpe_ros.storage.outcome import Outcome, Phase, Platform, SuccessRate
from bpe_ros.storage.returns import ReturnEstimate

RISING_METRICS = {"return_mean": np.linspace(-900, -300, 200)}


def create_outcome(final_return=-300.0, **fields):
    outcome = Outcome(
        initial_return=ReturnEstimate(mean=-900.0, standard_error=0.0, episode_count=1),
        final_return=ReturnEstimate(mean=final_return, standard_error=0.0, episode_count=1),
        platform=Platform.SIMULATION,
    )
    return replace(outcome, **fields)


@pytest.mark.parametrize(
    ("mean_returns", "final_return", "expected_kind"),
    [
        (np.linspace(-900, -300, 200), -300, VerdictKind.STILL_IMPROVING),
        (-150 - 900 * np.exp(-np.arange(200) / 10), -150, VerdictKind.CONVERGED),
        (np.full(200, -800.0), -300, VerdictKind.CONVERGED),  # only the controller improved
        (np.full(100, -800.0), -300, VerdictKind.IMPROVED),  # too short for a noisy curve
        (np.linspace(-2000, -900, 200), -899, VerdictKind.HARDLY_CHANGED),  # only candidates gain
        (np.full(200, np.nan), -np.inf, VerdictKind.FAILED),
        (np.linspace(-900, -300, 3), -300, VerdictKind.IMPROVED),
    ],
)
def test_verdict_compares_final_and_initial_controller(mean_returns, final_return, expected_kind):
    noise = np.random.default_rng(0).normal(0, 20, mean_returns.size)
    verdict = classify_outcome(create_outcome(final_return), {"return_mean": mean_returns + noise})
    assert verdict.kind is expected_kind
    assert str(verdict).startswith(f"{expected_kind.value}: ")


@pytest.mark.parametrize(
    ("fields", "expected_kind"),
    [
        ({"success_rate": SuccessRate(8, 10, "balances")}, VerdictKind.SUCCEEDED),
        ({"success_rate": SuccessRate(7, 10, "balances")}, VerdictKind.FAILED),
        (
            {"success_rate": SuccessRate(7, 10, "balances"), "requires_success": False},
            VerdictKind.UNFINISHED,
        ),
        ({"is_replaced": False}, VerdictKind.NO_GAIN),
        ({"initial_return": ReturnEstimate()}, VerdictKind.NOT_COMPARED),
        ({"initial_return": ReturnEstimate(-np.inf, np.nan, 1)}, VerdictKind.STILL_IMPROVING),
        (
            {"initial_return": ReturnEstimate(), "is_success_rate_pending": True},
            VerdictKind.NOT_COMPARED,
        ),
        ({"phase": Phase.MODEL_BASED}, VerdictKind.STILL_IMPROVING),
    ],
)
def test_verdict_follows_typed_state(fields, expected_kind):
    verdict = classify_outcome(create_outcome(**fields), RISING_METRICS)
    assert verdict.kind is expected_kind
    assert not verdict.note


@pytest.mark.parametrize("phase", PHASE_NOTES)
def test_phase_note_replaces_the_trend(phase):
    verdict = classify_outcome(create_outcome(phase=phase), RISING_METRICS)
    assert str(verdict) == f"Improved. {PHASE_NOTES[phase]}"


def test_note_has_the_backtrack_fraction():
    assert "25%" in classify_outcome(create_outcome(backtrack_fraction=0.25), RISING_METRICS).note


def test_verdict_includes_the_last_fault_unless_the_run_improved():
    fault = Fault(FaultCode.SPEED_LIMIT, "elbow exceeds 3 rad/s")
    failed = create_outcome(-np.inf, last_fault=fault)
    unchanged = create_outcome(is_replaced=False, last_fault=fault)
    improved = create_outcome(last_fault=fault)
    assert fault.message in classify_outcome(failed, RISING_METRICS).explanation
    assert fault.message in classify_outcome(unchanged, RISING_METRICS).explanation
    assert fault.message not in str(classify_outcome(improved, RISING_METRICS))


@pytest.mark.parametrize("platform", Platform)
def test_outcome_text_has_the_initial_return_only_if_it_was_replaced(platform):
    assert "-900" in format_outcome(create_outcome(platform=platform))
    assert "-900" not in format_outcome(create_outcome(platform=platform, is_replaced=False))
