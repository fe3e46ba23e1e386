"""JSON serialization of policies, and compatibility with the files of earlier versions."""

import json
from dataclasses import replace

import numpy as np
import pytest

from bpe_ros.core.errors import BpeError
from bpe_ros.core.trajectory import JOINT_POSITION, JOINT_VELOCITY
from bpe_ros.policies.balancing import BalancingPolicy
from bpe_ros.policies.network import NetworkPolicy
from bpe_ros.policies.rhythm import FourierPolicy
from bpe_ros.policies.serialization import (
    deserialize_policy,
    replace_stored_values,
    serialize_policy,
)
from bpe_ros.settings import Settings
from bpe_ros.tasks import create_task
from test.support.robots import REPOSITORY_ROOT

SAVED_DIRECTORY = REPOSITORY_ROOT / "test/saved"
CONTROLLER_PATHS = [
    str(path.relative_to(SAVED_DIRECTORY))
    for path in sorted(SAVED_DIRECTORY.rglob("controller.npz"))
    if path.parent.name != "tuned"  # that run stores node parameters, and not a policy
]
NETWORK_KEYS = [
    "hidden",
    "centre",
    "scale",
    "low",
    "high",
    "spread",
    "gentleness",
    "hold",
    "direct",
]


def read_stored_text(path):
    with np.load(SAVED_DIRECTORY / path) as arrays:
        return str(arrays["policy"])


@pytest.mark.parametrize("path", CONTROLLER_PATHS)
def test_stored_policy_round_trips(path):
    text = read_stored_text(path)
    policy = deserialize_policy(text)
    with np.load(SAVED_DIRECTORY / path) as arrays:
        assert policy.parameter_count == arrays["members"].shape[1]
    serialized = serialize_policy(policy, include_inputs=False)
    if path.startswith("format-2"):
        assert serialized == text
    else:  # other formats may lack some keys
        assert json.loads(text).items() <= json.loads(serialized).items()
    assert deserialize_policy(serialize_policy(policy)) == policy


@pytest.mark.parametrize(
    ("policy", "kind", "keys"),
    [
        (
            FourierPolicy((0.0,), 1.5, amplitude=(0.1,), symmetry=(1,), is_antiphase=(True,)),
            "Rhythm",
            ["home", "frequency", "duration", "steps", "spread", "roles", "late"],
        ),
        (
            BalancingPolicy(0, (0.0,), (1.0,), (-1.0,), (1.0,), gain_matrix=((2.0,),)),
            "Balancing",
            [*NETWORK_KEYS, "error", "gains", "gate", "resting"],
        ),
    ],
)
def test_kinds_without_saved_run_keep_their_keys(policy, kind, keys):
    text = serialize_policy(policy)
    assert list(json.loads(text)) == ["kind", *keys]
    assert json.loads(text)["kind"] == kind
    assert deserialize_policy(text) == policy


def test_layout_is_stored_ignored_in_comparisons_and_attached_to_old_policy():
    local_policy = create_task(Settings()).create_policy()
    restored_policy = deserialize_policy(serialize_policy(local_policy))
    assert restored_policy.observation == local_policy.observation

    old_policy = deserialize_policy(serialize_policy(local_policy, include_inputs=False))
    assert old_policy.observation is None
    assert old_policy == local_policy
    assert hash(old_policy) == hash(local_policy)
    parameters = np.random.default_rng(0).normal(size=(1, 1, old_policy.parameter_count))
    signals = {JOINT_POSITION: np.array([[0.3]]), JOINT_VELOCITY: np.array([[1.0]])}
    with pytest.raises(BpeError, match="observation"):
        old_policy.bind_parameters(parameters).compute_commands(0.0, signals)

    raw_signals = {"observation": np.array([[np.cos(0.3), np.sin(0.3), 1.0]])}
    expected = old_policy.bind_parameters(parameters).compute_commands(0.0, raw_signals)
    controller = old_policy.with_inputs_from(local_policy).bind_parameters(parameters)
    assert controller.compute_commands(0.0, signals) == pytest.approx(expected)


def test_library_traits_replace_stored_values():
    policy = NetworkPolicy(0, (0.0,), (1.0,), (-1.0,), (1.0,))
    assert list(policy.get_traits()) == ["policy", "hidden", "centre", "scale", "low", "high"]
    traits = {"robot": "two", "hold": [[1.0], [2.0]]}
    assert replace_stored_values(policy, traits) == replace(policy, holding_gains=((1.0,), (2.0,)))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "3",
        '{"kind": "Solution"}',
        '{"kind": "PD"}',
        '{"kind": "DMP", "start": [0], "goal": [1], "config": 1}',
        '{"kind": "Rhythm", "home": [0], "frequency": 1, "observation": [["a", 0, "tan"]]}',
        '{"kind": "Rhythm", "home": [0], "frequency": 1, "observation": [["a", -1, "sin"]]}',
    ],
)
def test_invalid_json_is_rejected(text):
    with pytest.raises(BpeError, match="not a valid policy"):
        deserialize_policy(text)
