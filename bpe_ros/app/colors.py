"""The colors of plots, animations and rendered images."""

BLUE = "#2563c9"
ORANGE = "#d9730d"
GREEN = "#1a9158"
RED = "#c2334d"
PURPLE = "#7c4dc4"
TEAL = "#0f8f9e"
BLACK = "#1c2430"
DARK_GRAY = "#6b7280"
GRAY = "#9aa3b0"
LIGHT_GRAY = "#c5ccd6"

RUN_COLORS = (BLUE, ORANGE, GREEN, RED, PURPLE, TEAL, DARK_GRAY)


def get_run_color(run_index: int) -> str:
    """Return the color of one of several compared runs."""
    return RUN_COLORS[run_index % len(RUN_COLORS)]
