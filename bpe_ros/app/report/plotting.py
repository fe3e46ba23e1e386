"""The Matplotlib style of reports, and the conversion of a figure to inline SVG."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

FIGURE_WIDTH_IN = 9.6
MAX_POINT_COUNT = 400  # per curve
MAX_JOINT_COUNT = 8  # per figure
MAX_JOINT_LABEL_LENGTH = 16  # per line
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "bpe",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "font.family": "sans-serif",
}


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply `STYLE`. A figure must be both created and rendered in this context."""
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser renders the text with its fonts
        yield


def wrap_joint_label(joint_name: str) -> str:
    """Return the whole name in lines that fit beside a plot, broken at underscores if possible."""
    label = joint_name.replace("_", "_\t")
    lines = textwrap.wrap(
        label, MAX_JOINT_LABEL_LENGTH, expand_tabs=False, replace_whitespace=False
    )
    return "\n".join(lines).replace("\t", "")


def render_svg(figure: Figure) -> Markup:
    """Return the `<svg>` element of `figure`. Matplotlib has escaped the text in it."""
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
    document = buffer.getvalue()
    return Markup(document[document.index("<svg") :])
