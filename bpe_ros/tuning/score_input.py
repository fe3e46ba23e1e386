"""Scores that the user types on standard input."""

import math
import os
import re
import select
import termios

from bpe_ros.core.errors import BpeError

READ_SIZE_BYTES = 65536
# In "1,000" the comma may be a decimal separator or a thousands separator.
AMBIGUOUS_COMMA_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def parse_typed_score(text: str) -> float:
    """Return the finite number in `text`, which may have a decimal comma, or raise `BpeError`."""
    decimal_text = text.replace(",", ".")
    if AMBIGUOUS_COMMA_PATTERN.fullmatch(text):
        raise BpeError(f"{text!r} is ambiguous: type {text.replace(',', '')} or {decimal_text}")
    try:
        score = float(decimal_text)
    except ValueError:
        raise BpeError(f"{text!r} is not a number") from None
    if not math.isfinite(score):
        raise BpeError(f"{text!r} is not a finite number")
    return score


class ScoreInput:
    """Reads lines from the file descriptor `descriptor` without blocking."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._buffer = b""
        self._is_at_eof = False
        self._was_prompted = False

    def discard_pending_input(self) -> bool:
        """Discard the input that precedes a prompt, and return whether it contained text.

        Raises:
            BpeError: if a pipe or a file supplies scores before the first prompt. Such scores
                cannot describe the trials, and discarding them would block the run forever.
        """
        is_terminal = os.isatty(self._descriptor)
        while self._read_available_bytes() and len(self._buffer) < READ_SIZE_BYTES:
            pass
        if is_terminal:
            termios.tcflush(self._descriptor, termios.TCIFLUSH)  # discards an unterminated line
        has_text = bool(self._buffer.strip())
        self._buffer = b""
        if has_text and not is_terminal and not self._was_prompted:
            raise BpeError(
                "ask:=true reads each score after its prompt, but standard input already has "
                "text. To score trials from a script, use trial_command"
            )
        self._was_prompted = True
        return has_text

    def has_line(self) -> bool:
        """Return whether `pop_line` has a complete line to return."""
        self._read_available_bytes()
        return b"\n" in self._buffer or (self._is_at_eof and bool(self._buffer))

    def pop_line(self) -> str:
        """Remove and return the next line, without surrounding whitespace."""
        line, _, self._buffer = self._buffer.partition(b"\n")
        return line.decode(errors="replace").strip()

    def _read_available_bytes(self) -> bool:
        """Append to the buffer without blocking, and return whether anything was read."""
        if self._is_at_eof:
            return False
        readable_descriptors, _, _ = select.select([self._descriptor], [], [], 0)
        if not readable_descriptors:
            return False
        chunk = os.read(self._descriptor, READ_SIZE_BYTES)
        self._buffer += chunk
        self._is_at_eof = not chunk and not os.isatty(self._descriptor)
        return bool(chunk)
