"""Converts the English `note` of an older checkpoint or `result.yaml` to typed values."""

import re
from typing import Any

from bpe_ros.storage.outcome import Phase

PHASES_BY_NOTE = {
    "The robot confirmed the simulated return, and the model promises no more.": (
        Phase.MODEL_CONFIRMED
    ),
    "The model's predictions kept missing, so the search goes on from returns alone.": (
        Phase.MODEL_DROPPED
    ),
    "Only the robot knows this reward, so the search goes by returns alone.": (
        Phase.MODEL_UNAVAILABLE
    ),
}
BACKTRACK_NOTE = re.compile(
    r"The search ended on a limit, so its controller was taken (\d+)% of the way back\."
)


def parse_note(note: str, is_model_based: bool) -> dict[str, Any]:
    """Return the stored values `phase` and `backtrack_fraction`.

    Args:
        note: the stored sentence, which may be empty.
        is_model_based: whether the run fits a model, which an empty `note` does not indicate.

    Raises:
        ValueError: if `note` is not a sentence that a released version wrote.
    """
    phase = Phase.MODEL_BASED if is_model_based else Phase.MODEL_FREE
    backtrack_fraction = 0.0
    backtrack_match = BACKTRACK_NOTE.fullmatch(note)
    if backtrack_match:
        backtrack_fraction = int(backtrack_match[1]) / 100
    elif note in PHASES_BY_NOTE:
        phase = PHASES_BY_NOTE[note]
    elif note:
        raise ValueError(f"the note {note!r} is unknown")
    return {"phase": phase.value, "backtrack_fraction": backtrack_fraction}
