"""Renders the templates in `templates/`. Every value is escaped, except for a plot's `Markup`."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from bpe_ros.core.files import write_atomically


@dataclass(frozen=True)
class Table:
    """Plain text for the macro `render_table`."""

    headings: list[str]
    rows: list[list[str]]


def write_page(path: Path, template_name: str, **variables: object) -> None:
    """Render the template `template_name` with `variables`, and write it to `path` as UTF-8."""
    text = _get_environment().get_template(template_name).render(variables)
    write_atomically(path, text.encode())


@cache
def _get_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("bpe_ros.app.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
