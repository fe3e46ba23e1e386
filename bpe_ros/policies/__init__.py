"""Deterministic, batched policies, and the registries of their classes."""

from bpe_ros.core.errors import BpeError
from bpe_ros.core.parameterization import Parameterization
from bpe_ros.core.registry import Registry
from bpe_ros.core.user_code import CodeReference
from bpe_ros.policies.base import Policy

FUNCTION_KIND = "module:function"  # the key of the class that handles every `policy: MODULE:NAME`

POLICY_KINDS: Registry[type[Policy]] = Registry(
    {
        "mlp": "bpe_ros.policies.network:NetworkPolicy",
        "linear": "bpe_ros.policies.network:NetworkPolicy",
        "pd": "bpe_ros.policies.pd:PdPolicy",
        "dmp": "bpe_ros.policies.dmp:DmpPolicy",
        "swing_up": "bpe_ros.policies.swing_up:SwingUpPolicy",
        "rhythm": "bpe_ros.policies.rhythm:FourierPolicy",
        FUNCTION_KIND: "bpe_ros.policies.function.policy:FunctionPolicy",
    }
)
"""The policy class for each value of the setting `policy`."""

STORED_VARIANTS: Registry[type[Parameterization]] = Registry(
    {
        "Balancing": "bpe_ros.policies.balancing:BalancingPolicy",
        "FreeDMP": "bpe_ros.policies.free_dmp:FreeDmpPolicy",
        "Offset": "bpe_ros.policies.offset:OffsetPolicy",
        "Waypoints": "bpe_ros.policies.waypoints:WaypointPolicy",
        "Tunable": "bpe_ros.tuning.parameterization:TunableParameters",
    }
)
"""The classes that a file may name and that are not in `POLICY_KINDS`, by `stored_kind`."""


def get_policy_class(kind: str) -> type[Policy]:
    """Return the class for a value of the setting `policy`, or raise `BpeError`."""
    key = FUNCTION_KIND if CodeReference.parse(kind).source else kind
    if key not in POLICY_KINDS:
        raise BpeError(f"policy must be one of {', '.join(POLICY_KINDS)}, not {kind}")
    return POLICY_KINDS[key]


def find_stored_class(stored_kind: str) -> type[Parameterization]:
    """Return the class with `stored_kind`, or raise `KeyError`."""
    if stored_kind in STORED_VARIANTS:
        return STORED_VARIANTS[stored_kind]
    for policy_class in POLICY_KINDS.values():
        if policy_class.stored_kind == stored_kind:
            return policy_class
    raise KeyError(stored_kind)
