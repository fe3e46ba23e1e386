"""Scores that the user types."""

import os

import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.tuning.score_input import ScoreInput, parse_typed_score


@pytest.mark.parametrize(
    ("text", "expected"), [("2,5", 2.5), ("0,125", 0.125), ("-1.000", -1), ("1e3", 1000)]
)
def test_score_may_have_decimal_comma(text, expected):
    assert parse_typed_score(text) == expected


@pytest.mark.parametrize("text", ["1,000", "-12,500", "1,000.5", "1,000,000", "3 4", "inf", ""])
def test_ambiguous_or_invalid_score_is_rejected(text):
    with pytest.raises(BpeError, match=repr(text)):
        parse_typed_score(text)


def test_pipe_may_answer_a_prompt_but_not_precede_the_first():
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"1\n2\n")
    with pytest.raises(BpeError, match="use trial_command"):
        ScoreInput(read_descriptor).discard_pending_input()
    score_input = ScoreInput(read_descriptor)
    assert not score_input.discard_pending_input()
    os.write(write_descriptor, b"3\n4\n")
    assert score_input.has_line()
    assert score_input.pop_line() == "3"
    assert score_input.discard_pending_input()
    assert not score_input.has_line()
    os.close(read_descriptor)
    os.close(write_descriptor)
