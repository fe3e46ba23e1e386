"""Settings validation and table formatting for the experiments of `bpe reproduce`."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from bpe_ros.core.errors import BpeError
from bpe_ros.settings import Settings

FIGURE_DPI = 90
COMMON_SETTING_NAMES = ("episodes", "seed", "run_dir", "workers", "cluster", "patience")


def apply_protocol(
    settings: Settings, protocol: Mapping[str, Any], adjustable_names: Collection[str]
) -> Settings:
    """Return the values of `protocol`, overridden by the explicit values of `settings`.

    Raises:
        BpeError: if an explicit setting is not in `adjustable_names` or `COMMON_SETTING_NAMES`.
    """
    explicit_values = settings.get_explicit_values()
    rejected_names = sorted(explicit_values.keys() - {*adjustable_names, *COMMON_SETTING_NAMES})
    if rejected_names:
        raise BpeError(f"the paper's experiment does not accept {', '.join(rejected_names)}")
    return Settings(**{**protocol, **explicit_values})


def format_markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a table whose last line ends with a newline."""
    lines = [_format_row(headings), "|---" * len(headings) + "|", *map(_format_row, rows)]
    return "\n".join(lines) + "\n"


def _format_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
