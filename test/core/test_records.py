"""The shared records, the registry, and checkpoints with explicit keys."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bpe_ros.core.checkpointable import Checkpointable
from bpe_ros.core.conditions import EpisodeConditions
from bpe_ros.core.faults import Fault, FaultCode, FaultError
from bpe_ros.core.registry import Registry
from bpe_ros.core.trajectory import JOINT_POSITION, Trajectory


def test_trajectory_selects_episodes_of_every_signal():
    position = np.arange(24.0).reshape(2, 3, 2, 2)
    batch = Trajectory(("a", "b"), np.array([0, 1.0]), {JOINT_POSITION: position})
    episode = batch.with_signals({"imu/gravity": -position}).select_episodes((1, 2))
    assert (batch.batch_shape, episode.batch_shape) == ((2, 3), ())
    assert_array_equal(episode.signals["imu/gravity"], -position[1, 2])
    assert list(batch.signals) == [JOINT_POSITION]


def test_conditions_select_episodes_of_every_array():
    conditions = EpisodeConditions.from_seeds(np.array([5, 6, 7])).select_episodes(np.s_[1:])
    assert conditions.seed.tolist() == [6, 7]
    assert conditions.position.shape == (2, 0)
    assert conditions.posterior_index is None


def test_fault_round_trips_through_json_and_pickle():
    fault = Fault(FaultCode.COLLISION, "hand collides with wall")
    assert Fault.from_json(json.loads(json.dumps(fault.to_json()))) == fault
    assert pickle.loads(pickle.dumps(FaultError(fault))).fault == fault


def test_registry_imports_entries_on_first_use():
    registry = Registry({"decode": "json:loads", "broken": "no_such_module:name"})
    registry.register("length", len)
    assert list(registry) == ["decode", "broken", "length"]
    assert registry["decode"] is json.loads
    with pytest.raises(ModuleNotFoundError):
        registry["broken"]


def test_checkpoint_uses_stored_keys_and_not_attribute_names():
    class Counter(Checkpointable):
        state_keys = {"n": "step_count", "child": "child"}

        def __init__(self, step_count, child):
            self.step_count = step_count
            self.child = child

    state = Counter(3, Counter(4, np.ones(2))).state()
    assert list(state) == ["n", "child.n", "child.child"]
    restored = Counter(0, Counter(0, None))
    restored.restore(state)
    assert (restored.step_count, restored.child.step_count) == (3, 4)
