"""Splits delimited text into rows of cells, and parses the numbers in them."""

import csv
import re
import reprlib
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from bpe_ros.core.errors import BpeError

DELIMITERS = (";", "\t", "|", ",")  # in order of precedence, since a comma may be a decimal mark
MAX_SAMPLED_LINE_COUNT = 1000  # for the detection of the delimiter
MAX_NUMBER_MAGNITUDE = 1e100
DATE_ORIGIN = datetime(2020, 1, 1)
MISSING_VALUES = {"", "nan", "-nan", ".nan", "inf", "-inf", "n/a", "#n/a", "na", "null", "none"}

COMMENT_PATTERN = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # excludes spreadsheet errors: #DIV/0!
NUMERIC_LINE_PATTERN = re.compile(r"[\s\"',;|+\-.]*\d")
NUMBER_PATTERN = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
TIMESTAMP_PATTERN = re.compile(
    r"(?:(?P<date>\d{4}-\d\d-\d\d)[ T])?"
    r"(?P<hours>\d\d?):(?P<minutes>\d\d):(?P<seconds>\d\d(?:[.,]\d+)?)"
    r"(?:Z|[-+][\d:]+)?"
)


@dataclass(frozen=True, slots=True)
class TextRow:
    """The cells on one line of a table. A row has at least one cell."""

    line_number: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return COMMENT_PATTERN.match(self.cells[0]) is not None

    @property
    def is_data(self) -> bool:
        """Whether the row has several cells, and starts with a number or has mostly numbers."""
        is_numeric = [_is_number_or_timestamp(cell) for cell in self.cells if cell]
        return len(is_numeric) > 1 and (is_numeric[0] or 2 * sum(is_numeric) > len(is_numeric))

    def parse_number(
        self, column: int, has_decimal_comma: bool = False, is_optional: bool = False
    ) -> float:
        """Return the number in `column`. A time of day, with or without a date, gives seconds.

        Args:
            has_decimal_comma: whether a comma is accepted as the decimal mark.
            is_optional: whether one of the `MISSING_VALUES` gives NaN.

        Raises:
            BpeError: if the cell is not a number, a timestamp or an accepted missing value.
        """
        cell = self.cells[column] if column < len(self.cells) else ""
        if NUMBER_PATTERN.fullmatch(cell) and (has_decimal_comma or "," not in cell):
            number = float(cell.replace(",", "."))
            if abs(number) < MAX_NUMBER_MAGNITUDE:
                return number
        if is_optional and cell.lower() in MISSING_VALUES:
            return np.nan
        seconds = _parse_timestamp(cell)
        if seconds is None:
            raise BpeError(
                f"line {self.line_number}, column {column + 1} is {reprlib.repr(cell)}, "
                "not a valid number"
            )
        return seconds


def split_rows(text: str) -> list[TextRow]:
    """Detect the delimiter of `text`, and return the rows that are not blank."""
    lines = text.replace("\N{MINUS SIGN}", "-").splitlines()
    reader = csv.reader(lines, delimiter=_detect_delimiter(lines), skipinitialspace=True)
    rows = []
    try:
        for raw_cells in reader:
            cells = [cell.strip().strip("'") for cell in raw_cells]
            if any(cells):
                rows.append(TextRow(line_number=reader.line_num, cells=cells))
    except csv.Error as error:
        raise BpeError(f"line {reader.line_num}: {error}") from None
    return rows


def _detect_delimiter(lines: list[str]) -> str:
    sampled_lines = lines[:MAX_SAMPLED_LINE_COUNT]
    numeric_lines = [line for line in sampled_lines if NUMERIC_LINE_PATTERN.match(line)]
    if numeric_lines:
        middle_line = numeric_lines[len(numeric_lines) // 2].strip()
        for delimiter in DELIMITERS:
            if delimiter in middle_line:
                return delimiter
    return " "


def _is_number_or_timestamp(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in (NUMBER_PATTERN, TIMESTAMP_PATTERN))


def _parse_timestamp(cell: str) -> float | None:
    """Return the seconds since `DATE_ORIGIN`, or None if `cell` is not a valid timestamp."""
    match = TIMESTAMP_PATTERN.fullmatch(cell)
    if match is None:
        return None
    days = 0
    if match["date"]:
        try:
            days = (datetime.fromisoformat(match["date"]) - DATE_ORIGIN).days
        except ValueError:
            return None
    hours = 24 * days + int(match["hours"])
    minutes = 60 * hours + int(match["minutes"])
    return 60 * minutes + float(match["seconds"].replace(",", "."))
