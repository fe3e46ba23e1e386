"""The JSON form of any `Parameterization`, for files and messages."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization
from bpe_ros.policies import find_stored_class
from bpe_ros.policies.base import FeedbackPolicy
from bpe_ros.signals.observation import ObservationLayout

KIND_KEY = "kind"
OBSERVATION_KEY = "observation"


def serialize_policy(policy: Parameterization, include_inputs: bool = True) -> str:
    """Return `policy` as JSON.

    Args:
        policy: a parameterization whose stored fields are numbers, strings or nested tuples.
        include_inputs: whether to add the observation layout, if `policy` has one. If false, equal
            policies give equal text.
    """
    json_fields: dict[str, Any] = {KIND_KEY: policy.stored_kind}
    for key, field_name in policy.stored_keys.items():
        json_fields[key] = getattr(policy, field_name)
    observation = policy.observation if isinstance(policy, FeedbackPolicy) else None
    if include_inputs and isinstance(observation, ObservationLayout):
        json_fields[OBSERVATION_KEY] = observation.to_json()
    return json.dumps(json_fields)


@lru_cache(maxsize=8)
def deserialize_policy(text: str) -> Parameterization:
    """Invert `serialize_policy`, or raise `BpeError`. Fields that `text` lacks get defaults."""
    try:
        json_fields = json.loads(text)
        policy_class = find_stored_class(json_fields.pop(KIND_KEY))
        field_values: dict[str, Any] = {}
        if issubclass(policy_class, FeedbackPolicy) and OBSERVATION_KEY in json_fields:
            field_values["observation"] = ObservationLayout.from_json(
                json_fields.pop(OBSERVATION_KEY)
            )
        for key, value in json_fields.items():
            field_values[policy_class.stored_keys[key]] = _convert_lists_to_tuples(value)
        return policy_class(**field_values)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BpeError(f"the JSON is not a valid policy ({error!r})") from None


def replace_stored_values[Kind: Parameterization](
    policy: Kind, json_fields: Mapping[str, Any]
) -> Kind:
    """Return a copy of `policy` with its stored fields from `json_fields`, ignoring other keys."""
    changes = {
        field_name: _convert_lists_to_tuples(json_fields[key])
        for key, field_name in policy.stored_keys.items()
        if key in json_fields
    }
    return replace(policy, **changes)  # type: ignore[type-var]


def _convert_lists_to_tuples(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_convert_lists_to_tuples(element) for element in value)
    return value
