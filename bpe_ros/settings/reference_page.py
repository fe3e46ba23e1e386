"""Generates the manual's settings page from the schema."""

import json
import typing
from typing import Any

from pydantic.fields import FieldInfo

from bpe_ros.settings import GROUPS, Settings

INTRODUCTION = """\
# Settings

Give any of these as `name:=value` to `bpe` or `ros2 launch`, as `name: value` in a YAML file, as a
ROS parameter, or as a keyword of `bpe_ros.learn`. A blank default is chosen to suit the task.
`bpe settings` prints this page.
"""
BOUND_LABELS = {"gt": "over", "ge": "at least", "lt": "under", "le": "at most"}


def render_settings_page() -> str:
    """Return a Markdown table for each group of settings."""
    lines = [INTRODUCTION]
    defaults = Settings().model_dump(mode="json")
    for group in GROUPS:
        lines += [f"## {group.__doc__}\n", "| Setting | Default | Meaning |", "|---|---|---|"]
        for name in group.model_fields:
            field = Settings.model_fields[name]
            meaning = " ".join(f"{field.description} {_format_constraints(field)}".split())
            lines.append(f"| `{name}` | {_format_default(defaults[name])} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


def _format_default(value: Any) -> str:
    if value is None:
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _format_constraints(field: FieldInfo) -> str:
    """Return the field's choices and numeric bounds in parentheses, if it has any."""
    constraints = []
    for annotation in (field.annotation, *typing.get_args(field.annotation)):
        if typing.get_origin(annotation) is typing.Literal:
            constraints += [f"`{choice}`" for choice in typing.get_args(annotation)]
    for bound in field.metadata:
        for attribute, label in BOUND_LABELS.items():
            if hasattr(bound, attribute):
                constraints.append(f"{label} {getattr(bound, attribute):,}")
    return f"({', '.join(constraints)})" if constraints else ""
