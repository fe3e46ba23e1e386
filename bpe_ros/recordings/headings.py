"""Parses a column heading, such as `Joint 1 (deg)` or `/joint_states/joint1/position`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

# Each table maps a lowercase unit to the factor that converts it to SI.
POSITION_UNITS = {
    "rad": 1.0,
    "radians": 1.0,
    "m": 1.0,
    "mm": 1e-3,
    "cm": 1e-2,
    "deg": math.pi / 180,
    "degrees": math.pi / 180,
    "°": math.pi / 180,
}
VELOCITY_UNITS = {
    **{f"{unit}/s": factor for unit, factor in POSITION_UNITS.items()},
    "rpm": math.pi / 30,
}
NANOSECOND_UNITS = ("ns", "nsec", "nsecs", "nanosec", "nanoseconds")
TIME_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    "ms": 1e-3,
    "us": 1e-6,
    "µs": 1e-6,
    **dict.fromkeys(NANOSECOND_UNITS, 1e-9),
}
EFFORT_UNITS = dict.fromkeys(("n", "nm", "n m", "n·m"), 1.0)
ALL_UNITS = POSITION_UNITS | VELOCITY_UNITS | TIME_UNITS | EFFORT_UNITS

AMBIGUOUS_UNITS = ("m", "n")  # without brackets, these units may be part of a name
TIME_KEYWORDS = {"time", "t", "stamp", "timestamp", "datetime", "date"}
ROW_INDEX_TOKENS = ((), ("index",), ("unnamed", "0"))  # the index headings of pandas
QUANTITY_KEYWORDS = {
    "command": {"command", "cmd", "commanded", "reference", "desired", "setpoint", "target"},
    "velocity": {"velocity", "velocities", "vel", "speed"},
    "effort": {"effort", "torque", "force", "tau"},
    "position": {"position", "positions", "pos", "angle"},
}
BRACKETED_SUFFIX_PATTERN = re.compile(r"[(\[]([^()\[\]]*)[)\]]$")
TOKEN_PATTERN = re.compile(r"[^\W\d_]+|\d+")


@dataclass(frozen=True)
class Heading:
    """The lowercase tokens of a heading, and its unit, which is empty if none is specified."""

    tokens: tuple[str, ...] = ()
    unit: str = ""

    @property
    def is_time(self) -> bool:
        if not TIME_KEYWORDS.isdisjoint(self.tokens):
            return True
        return self.unit in TIME_UNITS and self.tokens[-1:] == (self.unit,)

    @property
    def is_row_index(self) -> bool:
        return self.tokens in ROW_INDEX_TOKENS


@dataclass(frozen=True)
class JointMatch:
    """The joint that a heading names.

    Attributes:
        quantity: the recorded quantity, as a key of `QUANTITY_KEYWORDS`. The default is `position`.
        is_ambiguous: whether the heading has tokens besides the joint name, but none names a
            quantity.
    """

    joint_name: str
    quantity: str
    is_ambiguous: bool


def parse_heading(cell: str, unit_cell: str = "") -> Heading:
    """Return the heading in `cell`. `unit_cell` is the cell below `cell` in a row of units."""
    text = cell.lower()
    unit = _normalize_unit(unit_cell)
    bracket_match = BRACKETED_SUFFIX_PATTERN.search(text)
    if bracket_match:
        text = text[: bracket_match.start()]
        unit = bracket_match[1].strip()
    tokens = split_tokens(text)
    if not unit and tokens and tokens[-1] in ALL_UNITS and tokens[-1] not in AMBIGUOUS_UNITS:
        unit = tokens[-1]
    return Heading(tokens=tokens, unit=unit)


def split_tokens(text: str) -> tuple[str, ...]:
    """Return the lowercase sequences of letters and of digits in `text`."""
    return tuple(TOKEN_PATTERN.findall(text.lower()))


def is_unit_row(cells: Sequence[str]) -> bool:
    """Return whether every non-empty cell is a unit."""
    return all(_normalize_unit(cell) in ALL_UNITS for cell in cells if cell)


def has_joint_name(cells: Sequence[str], joint_names: Sequence[str]) -> bool:
    """Return whether any of `cells` contains one of `joint_names`."""
    return any(match_joint(split_tokens(cell), joint_names) is not None for cell in cells)


def match_joint(tokens: tuple[str, ...], joint_names: Sequence[str]) -> JointMatch | None:
    """Return the longest of `joint_names` that consecutive `tokens` spell, or None."""
    for joint_name in sorted(joint_names, key=len, reverse=True):
        remaining_tokens = _remove_name(tokens, "".join(split_tokens(joint_name)))
        if remaining_tokens is None:
            continue
        remaining_tokens -= ALL_UNITS.keys()
        for quantity, keywords in QUANTITY_KEYWORDS.items():
            if remaining_tokens & keywords:
                return JointMatch(joint_name=joint_name, quantity=quantity, is_ambiguous=False)
        is_ambiguous = bool(remaining_tokens)
        return JointMatch(joint_name=joint_name, quantity="position", is_ambiguous=is_ambiguous)
    return None


def _remove_name(tokens: tuple[str, ...], name: str) -> set[str] | None:
    """Return `tokens` without the consecutive tokens that spell `name`, or None without a match."""
    for start in range(len(tokens)):
        max_end = min(start + len(name), len(tokens))
        for end in range(start + 1, max_end + 1):
            if "".join(tokens[start:end]) == name:
                return {*tokens[:start], *tokens[end:]}
    return None


def _normalize_unit(cell: str) -> str:
    return cell.lower().strip("()[]")
