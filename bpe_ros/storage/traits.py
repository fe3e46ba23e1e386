"""Traits: the task and policy properties that define a library's parameter vectors."""

import json
import reprlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from bpe_ros.core.errors import BpeError

if TYPE_CHECKING:
    from bpe_ros.policies.base import Policy
    from bpe_ros.tasks.base import Task

Traits = dict[str, Any]
"""JSON values by stored key."""


def compute_traits(task: "Task", policy: "Policy") -> Traits:
    """Return the traits of `policy` in `task`.

    Masses and lengths are not traits, because a library adapts its solutions to changes in both.
    """
    traits = task.get_traits() | policy.get_traits() | policy.get_defining_values()
    return json.loads(json.dumps(traits))  # with lists in place of tuples, as in a file


def require_matching_traits(
    stored_traits: Mapping[str, Any], local_traits: Mapping[str, Any], source: object
) -> None:
    """Raise a `BpeError` that names `source` if a stored trait differs from `local_traits`."""
    for key, stored_value in stored_traits.items():
        local_value = local_traits.get(key)
        if local_value != stored_value:
            raise BpeError(
                f"{source} is for another robot or policy: it has {key} "
                f"{reprlib.repr(stored_value)}, and this task has {reprlib.repr(local_value)}"
            )
