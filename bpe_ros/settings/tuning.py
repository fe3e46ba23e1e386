"""Settings for tuning the parameters of other nodes."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator, Field

from bpe_ros.settings.group import RosName, SettingsGroup


def _convert_boolean(value: object) -> object:
    return {"true": 1, "false": 0}.get(str(value).lower(), value)


def _flatten_names(tree: object) -> object:
    """Join nested keys as a ROS parameter file does: `gains: {p: ..}` is `gains.p`."""
    if not isinstance(tree, dict):
        return tree
    ranges: dict[str, object] = {}
    for name, value in _list_leaves(tree):
        if name in ranges:
            raise ValueError(f"{name} is named twice")
        ranges[name] = value
    return ranges


def _list_leaves(tree: dict, prefix: str = "") -> Iterator[tuple[str, object]]:
    """Yield each dotted parameter name with its range, or with None if the range is empty."""
    for key, value in tree.items():
        if value in ("", [], {}):
            yield f"{prefix}{key}", None
        elif isinstance(value, dict):
            yield from _list_leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


Bound = Annotated[float, BeforeValidator(_convert_boolean)]
ParameterBounds = Annotated[
    dict[str, tuple[Bound, Bound] | None], BeforeValidator(_flatten_names), Field(min_length=1)
]


class TuningSettings(SettingsGroup):
    """Tuning a node's parameters"""

    tune: dict[RosName, ParameterBounds] = Field(default_factory=dict)
    """The parameters of other nodes to learn, and their ranges: `{/node: {gains.p: [1, 1000]}}`."""
    trial_service: RosName | None = None
    """A `std_srvs/Trigger` service that runs a trial, and returns its score as the message."""
    trial_command: list[str] = Field(default_factory=list)
    """A command that runs a trial, and prints its score last. No shell runs it."""
    ask: bool = False
    """Ask a person to score each trial."""
